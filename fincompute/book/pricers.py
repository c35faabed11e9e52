"""One contract's value, and how it changes in other markets, by finite differences or Monte Carlo."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from fincompute import pde
from fincompute.book.settings import USUAL_PATHS, GreekSettings
from fincompute.book.sliding import SlidingLocalVol, Tables
from fincompute.book.trades import Unvalued
from fincompute.book.underlyings import Underlying
from fincompute.core.settings import Precision
from fincompute.core.statuses import Status
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.montecarlo.contracts import Barrier, Bermudan, Contract, Monitoring
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.local_vol import LocalVol
from fincompute.montecarlo.method import SimulationSettings
from fincompute.montecarlo.scenarios import Revaluation, Scenario, View, revalue
from fincompute.surface import Surface

RISK_PATHS = (1 / 32, 1 / 4)
"""The fewest and the most behind changes, as shares of those behind a value."""
RISK_LOOKS = 4
"""That share, times the dates and the underlyings."""
FEWEST_RISK_PATHS = 2**10
RISK_STEPS = 32
MOST_ROUGH_PATHS = 2**18
FLAT_REFINEMENT = 2
"""Of the grids behind changes under a flat vol. Other models start with grids as fine."""
AVERAGE_LAPSE = 0.02
"""The most, as a share of the time left."""
AVERAGE_RUNS = 4


class Position(NamedTuple):
    """A contract in its market."""

    contract: Contract
    underlyings: Sequence[Underlying]
    correlation: Array | None = None

    @property
    def tau(self) -> float:
        return float(self.contract.tau)

    @property
    def spots(self) -> list[float]:
        return [underlying.spot for underlying in self.underlyings]

    @property
    def monitoring(self) -> Monitoring:
        return self.contract.terms(self.spots)[0]

    def dates(self) -> Array:
        """All on which it looks at prices after now, with its expiry."""
        monitoring = self.monitoring
        dates = np.union1d(monitoring.times(), [*monitoring.schedule_times(), self.tau])
        return np.asarray(dates[dates > 0])


class Move(NamedTuple):
    """Another market, perhaps so many years later."""

    underlyings: Sequence[Underlying]
    years: float = 0.0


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

    def _dynamics(self, underlying: Underlying) -> Any:
        model = underlying.model
        return (
            SlidingLocalVol(model, underlying.stretch, self._tables) if isinstance(model, Surface) else model
        )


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
        refinement = 0 if self.position.underlyings[0].has_smile else FLAT_REFINEMENT
        values = np.empty(len(views))
        for number in np.unique(scenarios):
            is_rung = (scenarios == number) & (factors != 1)
            solution = self._solve(moves[number], factors[is_rung], refinement)
            values[scenarios == number] = solution.price[0]
            values[is_rung] = solution.ladder[0]
        return Estimate(weights @ (values[1:] - values[0]), np.zeros(len(weights)))

    def _solve(self, move: Move, ladder: Array, refinement: int | None) -> pde.Solution:
        contract: Any = self.position.contract
        [underlying] = move.underlyings
        options = pde.Options(contract.strike, max(contract.tau - move.years, 0.0), contract.kind == "call")
        if contract.dates is not None:
            options = options._replace(
                dates=[np.unique(np.maximum(np.subtract(contract.dates, move.years), 0.0))]
            )
        if isinstance(contract, Barrier):
            side = 1 if contract.style.startswith("up") else -1
            terms: dict[str, Any] = {"barrier": contract.barrier, "rebate": contract.rebate}
            options = options._replace(**terms, side=side, knocks_in=contract.style.endswith("in"))
        market = pde.Market(underlying.spot, curve=underlying.whole_curve())
        model = self._dynamics(underlying)
        return pde.solve(model, options, market, self.device, ladder, refinement=refinement, greeks=False)


class MonteCarlo(Pricer):
    name = "monte carlo"

    def value(self) -> Estimate:
        """On the steps that `fc.simulate_price` takes."""
        underlyings = self.position.underlyings
        models: list[Any] = [
            LocalVol(each.model) if isinstance(each.model, Surface) else each.model for each in underlyings
        ]
        assets = [Asset(model, each.whole_curve()) for model, each in zip(models, underlyings, strict=True)]
        method = self._method(self.settings.paths, self.settings.seed)
        found = self._revalue([self.position.contract], [Scenario(assets)], [], method)
        return Estimate(found.price[0], found.stderr[0], found.status[0])

    def changes(self, moves: Sequence[Move], views: Sequence[View], weights: Array) -> Estimate:
        method = self._coarse_method(self.settings.seed)
        found = self._revalue(
            [self.position.contract], list(map(self._scenario, moves)), views, method, weights
        )
        return Estimate(found.change[0], found.change_stderr[0])

    def theta_of_average(self, pace: float) -> Estimate:
        """From an Asian option beside itself a little later in its life, on the same paths.

        Those paths serve both, where a move of the clock would draw them apart.
        """
        contract: Any = self.position.contract
        underlyings = self.position.underlyings
        clock = underlyings[0].clock
        dates = self.position.dates()
        years = self.position.tau * min(AVERAGE_LAPSE, 0.5 / len(dates))
        if clock.at(dates[0]) < 1.5 * pace * years:  # it is about to fix, so look back
            years = -years
        moved = clock.inverse.at(clock.at(dates) - pace * years)
        later = replace(contract, tau=moved[-1], dates=np.interp(contract.dates, dates, moved).tolist())
        scenario = self._scenario(Move([each.carried_to(dates, moved, years) for each in underlyings]))
        thetas = []
        for seed in np.random.SeedSequence(self.settings.seed).generate_state(AVERAGE_RUNS).tolist():
            method = self._coarse_method(seed, 2 / AVERAGE_RUNS)
            now, then = self._revalue([contract, later], [scenario], [], method).price
            thetas.append((then - now) / years)
        return Estimate(np.mean(thetas), np.std(thetas, ddof=1) / np.sqrt(AVERAGE_RUNS))

    def _scenario(self, move: Move) -> Scenario:
        return Scenario(
            [Asset(self._dynamics(each), each.whole_curve()) for each in move.underlyings], move.years
        )

    def _coarse_method(self, seed: int, factor: float = 1.0) -> SimulationSettings:
        """A contract that looks at many prices takes fewer paths, so that each costs about the same.

        More paths than usual take more steps, to keep their bias below the error.
        """
        looks = RISK_STEPS if self.position.monitoring.dates is None else len(self.position.dates())
        share = np.clip(RISK_LOOKS / looks / len(self.position.underlyings), *RISK_PATHS)
        paths = factor * max(self.settings.paths * 2.0 ** np.floor(np.log2(share)), FEWEST_RISK_PATHS)
        has_smile = any(underlying.has_smile for underlying in self.position.underlyings)
        steps = int(RISK_STEPS * max(1.0, self.settings.paths / USUAL_PATHS) ** 0.5) if has_smile else None
        return self._method(int(paths), seed, steps)

    def _method(self, paths: int, seed: int, steps: int | None = None) -> SimulationSettings:
        """float32 is twice as fast, and its rounding is far below the error of the usual number of paths."""
        is_rough = self.position.tau > 0 and self.settings.paths <= MOST_ROUGH_PATHS
        dtype: Precision = "float32" if is_rough else "float64"
        return SimulationSettings(paths=paths, steps=steps, seed=seed, sampling="sobol", dtype=dtype)

    def _revalue(
        self,
        contracts: list[Contract],
        scenarios: list[Scenario],
        views: Sequence[View],
        method: SimulationSettings,
        weights: Array | None = None,
    ) -> Revaluation:
        return revalue(
            contracts, scenarios, views, method, weights, self.device.kind, self.position.correlation
        )


def best_pricer(position: Position, settings: GreekSettings, device: Device) -> Pricer:
    models = [underlying.model for underlying in position.underlyings]
    has_grid = len(models) == 1 and pde.can_solve(models[0])
    if has_grid and isinstance(position.contract, Barrier | Bermudan):
        return FiniteDifferences(position, settings, device)
    for model in models:
        if not isinstance(model, Surface) and not hasattr(model, "path_step"):
            raise Unvalued(f"The model {getattr(model, 'name', '')} cannot be simulated. Fit a surface too.")
    return MonteCarlo(position, settings, device)
