"""One contract's value, and how it changes in other markets, by finite differences or Monte Carlo."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fincompute import pde
from fincompute.book.settings import GreekSettings
from fincompute.book.trades import Unvalued
from fincompute.book.underlyings import Underlying
from fincompute.core.statuses import Status
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.models import BlackScholes, Heston
from fincompute.montecarlo.contracts import Barrier, Bermudan, Contract
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.local_vol import LocalVol
from fincompute.montecarlo.method import SimulationSettings
from fincompute.montecarlo.scenarios import Revaluation, Scenario, View, revalue
from fincompute.montecarlo.tables import nodes_for
from fincompute.surface import Surface

RISK_PATHS = 1 / 8
"""Of those behind a value. Changes are taken path by path, so their errors are small."""
RISK_REFINEMENT = 1


class Position(NamedTuple):
    """A contract in its market."""

    contract: Contract
    underlyings: Sequence[Underlying]
    correlation: Array | None = None

    @property
    def tau(self) -> float:
        return float(self.contract.tau)  # type: ignore[attr-defined]


class Move(NamedTuple):
    """Another market, perhaps so many years later."""

    underlyings: Sequence[Underlying]
    years: float = 0.0


class Estimate(NamedTuple):
    value: Any
    error: Any
    status: str = Status.OK.value


class FiniteDifferences(NamedTuple):
    """For a barrier or a Bermudan on one underlying."""

    position: Position
    device: Device

    name = "finite differences"

    def value(self) -> Estimate:
        solution = self._solve(Move(self.position.underlyings), np.ones(1), None)
        return Estimate(solution.price[0], solution.error[0], solution.status[0])

    def changes(self, moves: Sequence[Move], views: Sequence[View], weights: Array) -> Estimate:
        """Sums of each view's value less that in the first move, by a row of weights each."""
        views = [View(0, (1.0,)), *views]
        factors = np.array([view.spot_factors[0] if view.spot_factors else 1.0 for view in views])
        values = np.empty(len(views))
        for number, move in enumerate(moves):
            if (own := np.array([view.scenario == number for view in views])).any():
                values[own] = self._solve(move, factors[own], RISK_REFINEMENT).price
        return Estimate(weights @ (values[1:] - values[0]), np.zeros(len(weights)))

    def _solve(self, move: Move, factors: Array, refinement: int | None) -> pde.Solution:
        contract: Any = self.position.contract
        [underlying] = move.underlyings
        options = pde.Options(contract.strike, max(contract.tau - move.years, 0.0), contract.kind == "call")
        if contract.dates is not None:
            dates = np.unique(np.maximum(np.subtract(contract.dates, move.years), 0.0))
            options = options._replace(dates=[dates] * len(factors))
        if isinstance(contract, Barrier):
            side = 1 if contract.style.startswith("up") else -1
            terms = {"barrier": contract.barrier, "rebate": contract.rebate}
            options = options._replace(**terms, side=side, knocks_in=contract.style.endswith("in"))
        ex_dates = np.tile(underlying.ex_dates, (len(factors), 1))
        cash = pde.CashDividends(ex_dates, np.outer(factors, underlying.dividends()))
        market = pde.Market(underlying.spot * factors, curve=underlying.curve, cash_dividends=cash, escrowed=True)
        model = _dynamics(underlying, LocalVol)
        model = model.sigma if type(model) is BlackScholes else model
        return pde.solve(model, options, market, self.device, refinement=refinement)


class MonteCarlo(NamedTuple):
    position: Position
    device: Device
    settings: GreekSettings

    name = "monte carlo"

    def value(self) -> Estimate:
        scenario = Scenario(_assets(self.position.underlyings, LocalVol))
        found = self._revalue([scenario], [], np.empty((0, 0)), self.settings.paths)
        return Estimate(found.price[0], found.stderr[0], found.status[0])

    def changes(self, moves: Sequence[Move], views: Sequence[View], weights: Array) -> Estimate:
        scenarios = [Scenario(_assets(move.underlyings, AveragedLocalVol), move.years) for move in moves]
        found = self._revalue(scenarios, views, weights, int(RISK_PATHS * self.settings.paths))
        return Estimate(found.change[0], found.change_stderr[0])

    def _revalue(self, scenarios: list[Scenario], views: Sequence[View], weights: Array, paths: int) -> Revaluation:
        method = SimulationSettings(paths=paths, seed=self.settings.seed, sampling="sobol")
        contract, _, correlation = self.position
        several = {} if correlation is None else {"correlation": correlation}
        return revalue([contract], scenarios, views, method, weights, device=self.device.kind, **several)


def best_pricer(position: Position, settings: GreekSettings, device: Device) -> FiniteDifferences | MonteCarlo:
    models = [underlying.model for underlying in position.underlyings]
    has_grid = len(models) == 1 and type(models[0]) in (Surface, BlackScholes, Heston)
    if has_grid and isinstance(position.contract, Barrier | Bermudan):
        return FiniteDifferences(position, device)
    for model in models:
        if not isinstance(model, Surface) and not hasattr(model, "path_step"):
            raise Unvalued(f"The model {getattr(model, 'name', '')} cannot be simulated. Fit a surface too.")
    return MonteCarlo(position, device, settings)


@dataclass(frozen=True, repr=False)
class AveragedLocalVol(LocalVol):
    """A step takes the mean of the local variance on each side of any expiry within it.

    So prices move smoothly and rightly when a scenario's clock slides the expiries past the steps.
    """

    def breaks(self, reading: float) -> Array:
        return np.empty(0)

    def local_variances(self, dt: Array) -> Array:
        ends = np.append(0.0, dt.cumsum())
        expiries = self.surface.extended(ends[-1])[0]
        edges = np.sort(np.append(ends, expiries[1:][expiries[1:] < ends[-1]]))
        lengths = np.diff(edges)
        steps = np.clip(ends.searchsorted(edges[:-1], side="right") - 1, 0, len(dt) - 1)
        variances = self.at(edges[:-1] + lengths / 2, nodes_for(self.scales(dt))[steps])
        return np.asarray((np.eye(len(dt))[:, steps] * lengths / dt[:, None]) @ variances)


def _dynamics(underlying: Underlying, local_vol: type[LocalVol]) -> Any:
    model = underlying.model
    return local_vol(model, underlying.stretch) if isinstance(model, Surface) else model


def _assets(underlyings: Sequence[Underlying], local_vol: type[LocalVol]) -> list[Asset]:
    return [Asset(_dynamics(each, local_vol), each.whole_curve()) for each in underlyings]
