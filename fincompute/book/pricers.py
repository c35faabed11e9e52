"""One contract's value, and how it changes in other markets, by finite differences or Monte Carlo."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fincompute import pde
from fincompute.book.settings import GreekSettings
from fincompute.book.sliding import SlidingLocalVol, Tables
from fincompute.book.trades import Unvalued
from fincompute.book.underlyings import Underlying
from fincompute.core.statuses import Status
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.models import BlackScholes
from fincompute.montecarlo.contracts import Barrier, Bermudan, Contract
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.local_vol import LocalVol
from fincompute.montecarlo.method import SimulationSettings
from fincompute.montecarlo.scenarios import Revaluation, Scenario, View, revalue
from fincompute.surface import Surface

RISK_PATHS = 1 / 16
"""Of those behind a value. Changes are taken path by path, so their errors are small."""
RISK_STEPS = 32
USUAL_RISK_PATHS = 2**12
"""More paths than this take more steps, to keep their bias below the error."""
RISK_REFINEMENTS: dict[type, int] = {BlackScholes: 2, Surface: 3}
"""Of the grids behind changes, for each model that has them. A local vol is rough, and needs the finest."""


class Position(NamedTuple):
    """A contract in its market."""

    contract: Contract
    underlyings: Sequence[Underlying]
    correlation: Array | None = None

    @property
    def tau(self) -> float:
        return float(self.contract.tau)  # type: ignore[attr-defined]

    def dates(self) -> Array:
        """All on which it looks at prices after now, with its expiry."""
        monitoring, _ = self.contract.terms([underlying.spot for underlying in self.underlyings])
        dates = np.union1d(monitoring.times(), [*monitoring.schedule_times(), self.tau])
        return np.asarray(dates[dates > 0])


class Move(NamedTuple):
    """Another market, perhaps so many years later."""

    underlyings: Sequence[Underlying]
    years: float = 0.0
    mirrored_until: float = 0.0
    """Up to this date, paths under a surface take the opposites of their normals."""


class Estimate(NamedTuple):
    value: Any
    error: Any
    status: str = Status.OK.value


class Pricer:
    name: ClassVar[str]

    def __init__(self, position: Position, settings: GreekSettings, device: Device) -> None:
        self.position = position
        self.settings = settings
        self.device = device
        self._tables: Tables = {}

    def value(self) -> Estimate:
        raise NotImplementedError

    def changes(self, moves: Sequence[Move], views: Sequence[View], weights: Array) -> Estimate:
        """Sums of each view's value less that in the first move, by a row of weights each."""
        raise NotImplementedError

    def lapse(self, years: float, paces: Sequence[float]) -> list[tuple[Move, float]]:
        """Moves whose changes, so weighted, add up to what these years do. Each clock runs at its pace."""
        terms = zip(self.position.underlyings, paces, strict=True)
        return [(Move([each.later(years, pace, self.position.tau) for each, pace in terms], years), 1.0)]

    def _dynamics(self, underlying: Underlying, mirrored_until: float = 0.0) -> Any:
        if not isinstance(surface := underlying.model, Surface):
            return underlying.model
        return SlidingLocalVol(surface, underlying.stretch, self._tables, float(surface.clock.at(mirrored_until)))


class FiniteDifferences(Pricer):
    """For a barrier or a Bermudan on one underlying."""

    name = "finite differences"

    def value(self) -> Estimate:
        solution = self._solve(Move(self.position.underlyings), np.empty(0), None)
        return Estimate(solution.price[0], solution.error[0], solution.status[0])

    def changes(self, moves: Sequence[Move], views: Sequence[View], weights: Array) -> Estimate:
        views = [View(0, (1.0,)), *views]
        factors = np.array([view.spot_factors[0] if view.spot_factors else 1.0 for view in views])
        scenarios = np.array([view.scenario for view in views])
        finest = RISK_REFINEMENTS[type(self.position.underlyings[0].model)]
        refinement = max(1, finest - int(math.log(len(self.position.dates()), 8)))  # each date adds steps
        values = np.empty(len(views))
        for number in np.unique(scenarios):
            own = scenarios == number
            values[own] = self._solve(moves[number], factors[own], refinement).ladder[0]
        return Estimate(weights @ (values[1:] - values[0]), np.zeros(len(weights)))

    def _solve(self, move: Move, ladder: Array, refinement: int | None) -> pde.Solution:
        contract: Any = self.position.contract
        [underlying] = move.underlyings
        options = pde.Options(contract.strike, max(contract.tau - move.years, 0.0), contract.kind == "call")
        if contract.dates is not None:
            options = options._replace(dates=[np.unique(np.maximum(np.subtract(contract.dates, move.years), 0.0))])
        if isinstance(contract, Barrier):
            side = 1 if contract.style.startswith("up") else -1
            terms = {"barrier": contract.barrier, "rebate": contract.rebate}
            options = options._replace(**terms, side=side, knocks_in=contract.style.endswith("in"))
        market = pde.Market(underlying.spot, curve=underlying.whole_curve())
        model = self._dynamics(underlying)
        model = model.sigma if type(model) is BlackScholes else model
        return pde.solve(model, options, market, self.device, ladder, refinement=refinement)


class MonteCarlo(Pricer):
    name = "monte carlo"

    def value(self) -> Estimate:
        """On the steps that `fc.simulate_price` takes."""
        underlyings = self.position.underlyings
        models = [LocalVol(each.model) if isinstance(each.model, Surface) else each.model for each in underlyings]
        assets = [Asset(model, each.whole_curve()) for model, each in zip(models, underlyings, strict=True)]
        found = self._revalue([Scenario(assets)], [], np.empty((0, 0)), paths=self.settings.paths)
        return Estimate(found.price[0], found.stderr[0], found.status[0])

    def changes(self, moves: Sequence[Move], views: Sequence[View], weights: Array) -> Estimate:
        scenarios = [
            Scenario([Asset(self._dynamics(each, mirrored), each.whole_curve()) for each in underlyings], years)
            for underlyings, years, mirrored in moves
        ]
        paths = int(RISK_PATHS * self.settings.paths)
        is_exact = all(asset.model.lognormal for asset in scenarios[0].assets)
        steps = None if is_exact else int(RISK_STEPS * max(1.0, paths / USUAL_RISK_PATHS) ** 0.25)
        found = self._revalue(scenarios, views, weights, paths=paths, steps=steps)
        return Estimate(found.change[0], found.change_stderr[0])

    def lapse(self, years: float, paces: Sequence[float]) -> list[tuple[Move, float]]:
        """The dates stay and the clock is put back, so only the first steps change.

        What those steps lose is mostly noise, which cancels with that of their mirror images.
        """
        now = self.position.underlyings
        dates = self.position.dates()
        later = [each.nearer(dates, years, pace) for each, pace in zip(now, paces, strict=True)]
        if len(dates) == 1 or not any(isinstance(each.model, Surface) for each in now):
            return [(Move(later), 1.0)]
        first = dates[(now[0].clock.at(dates) > 1.5 * paces[0] * years).argmax()]
        return [(Move(later), 0.5), (Move(later, 0.0, first), 0.5), (Move(now, 0.0, first), -0.5)]

    def _revalue(self, scenarios: list[Scenario], views: Sequence[View], weights: Array, **size: Any) -> Revaluation:
        method = SimulationSettings(**size, seed=self.settings.seed, sampling="sobol")
        contract, _, correlation = self.position
        several = {} if correlation is None else {"correlation": correlation}
        return revalue([contract], scenarios, views, method, weights, device=self.device.kind, **several)


def best_pricer(position: Position, settings: GreekSettings, device: Device) -> Pricer:
    models = [underlying.model for underlying in position.underlyings]
    has_grid = len(models) == 1 and type(models[0]) in RISK_REFINEMENTS
    if has_grid and isinstance(position.contract, Barrier | Bermudan):
        return FiniteDifferences(position, settings, device)
    for model in models:
        if not isinstance(model, Surface) and not hasattr(model, "path_step"):
            raise Unvalued(f"The model {getattr(model, 'name', '')} cannot be simulated. Fit a surface too.")
    return MonteCarlo(position, settings, device)
