"""What is to be priced, laid out as the arrays that the kernels read."""

import math
from collections.abc import Sequence

import numpy as np

from fincompute.core.errors import InputError
from fincompute.core.settings import draw_seed
from fincompute.device.choice import DeviceName, Work, settle_device
from fincompute.device.jit import Array
from fincompute.montecarlo.columns import TILE
from fincompute.montecarlo.contracts import Contract, Underlying
from fincompute.montecarlo.controls import control_claim, control_statistic
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.grid import build_grid
from fincompute.montecarlo.groups import Groups, Valuation
from fincompute.montecarlo.kernel import ViewTable
from fincompute.montecarlo.method import SimulationSettings
from fincompute.montecarlo.statistics import EXERCISE, FINAL
from fincompute.montecarlo.valuing import Payoffs
from fincompute.montecarlo.views import Scenario, Views, vol_shifts
from fincompute.montecarlo.walk import Steps

MOST_CONTRACTS = 10_000

# In float64: the seconds for a step on one core and on a GPU, and how many times faster float32 is.
LOGNORMAL_STEP_SECONDS = (1.4e-9, 5e-12)
OTHER_STEP_SECONDS = (5e-9, 2e-11)
FLOAT32_GAIN = 2.5


class PricingTask:
    """Contracts on one time grid. It travels to workers.

    Its assets have models of one class, and move independently. Each contract watches one of them.
    `views` replaces those that the method's Greeks and control variates need.
    """

    def __init__(
        self,
        assets: Sequence[Asset],
        contracts: Sequence[Contract],
        method: SimulationSettings,
        device: DeviceName = "cpu",
        views: Views | None = None,
    ) -> None:
        if not 1 <= len(contracts) <= MOST_CONTRACTS:
            raise InputError(
                f"the number of contracts must be from 1 to {MOST_CONTRACTS:,}, not {len(contracts):,}"
            )
        self.model_type = type(assets[0].model)
        if not hasattr(self.model_type, "path_step"):
            raise InputError(
                f"{assets[0].model} cannot be simulated. The Fourier pricer gives its European options."
            )
        if any(type(model) is not self.model_type for model, _ in assets):
            raise InputError("the assets of one simulation must have the same kind of model")
        self.assets = assets
        self.spots = [curve.spot for _, curve in assets]
        self.contracts = tuple(contracts)
        self.method = method
        self.seed = draw_seed() if method.seed is None else method.seed
        terms = [contract.terms(self.spots) for contract in contracts]
        if any(monitoring.statistic == EXERCISE for monitoring, _ in terms):
            raise InputError("Monte Carlo does not price early exercise")
        underlyings = dict.fromkeys(monitoring.underlying for monitoring, _ in terms)
        self.groups = groups = Groups(
            terms, {each: self._watched(each) for each in underlyings}, method.replicates > 1
        )
        self.spread = max(outlook.spread() for outlook in groups.outlooks)
        self.grid = build_grid(
            groups.watched, groups.clearances(), method.steps, method.refinement(self.spread)
        )
        taus = np.array([monitoring.tau for monitoring, _ in terms])
        self.discounts = assets[0].curve.discount(taus)
        """By contract. The assets share a currency."""

        self.views = views or Views(method.controlled, method.greeks, groups.has_jumps)
        self.step_count = len(self.grid.times) - 1
        self.scenario_count = self.views.scenario_count
        self.view_count = len(self.views.views)
        self.quantity_count = self.views.quantity_count
        steps = self.step_count * self.scenario_count * len(assets)
        dates = sum(self.grid.date_count(each) + len(each.schedule) - 1 for each in groups.monitorings)
        looks = dates + len(contracts)
        self.path_work = max(1, steps + looks * self.view_count // 4)
        """The cost of a path, in steps."""
        self.device = settle_device(device, self.work())

        self.controls = []
        self.control_means = None
        if method.controlled:
            found = [control_claim(asset, monitoring, claim) for monitoring, claim, asset in groups.outlooks]
            statistics = [control_statistic(each.asset.model, each.monitoring) for each in groups.outlooks]
            self.controls = [(each, claim) for each, (claim, _) in zip(statistics, found, strict=True)]
            self.control_means = self.discounts * [mean for _, mean in found]

    def work(self) -> Work:
        """A user's function may do what only a CPU can, so with one a GPU is never thought to pay."""
        paths = self.method.likely_paths(self.spread)
        steps = paths * self.path_work / (FLOAT32_GAIN if self.method.dtype == "float32" else 1)
        on_cpu, on_gpu = LOGNORMAL_STEP_SECONDS if self.model_type.lognormal else OTHER_STEP_SECONDS
        return Work(steps * on_cpu, paths / TILE, math.inf if self.groups.functions else steps * on_gpu)

    @property
    def is_terminal(self) -> bool:
        """Whether a `lognormal.Terminal` is all there is to price."""
        simple = self.model_type.lognormal and self.method.sampling == "plain" and self.view_count == 1
        alone = len(self.contracts) == len(self.assets) == self.step_count == 1
        return simple and alone and self.groups.monitorings[0].statistic == FINAL

    def terminal(self) -> Array:
        """The fields of that `Terminal`."""
        [(monitoring, claim, (model, curve))] = self.groups.outlooks
        total_vol = model.vol() * math.sqrt(monitoring.tau)
        drift = curve.growth(monitoring.tau) - total_vol**2 / 2
        return np.array([curve.spot, drift, total_vol, *claim], self.method.dtype)

    def steps(self, scenarios: Sequence[Scenario]) -> Steps:
        """The models on the grid."""
        dtype = self.method.dtype
        constants = {}
        start_states = []
        drifts = []
        for number, (assets, elapsed) in enumerate(scenarios):
            grid = self.grid.after(elapsed)
            for asset, (model, _) in enumerate(assets):
                constants[number, asset] = np.array(
                    model.step_constants(np.diff(model.own_time(grid.times)))
                ).T
            start_states.append([model.start_state() for model, _ in assets])
            drifts.append(
                [
                    curve.growth(grid.kept) + model.compensator() * model.own_time(grid.kept)
                    for model, curve in assets
                ]
            )
        # A model's row may be longer or shorter with its parameters. None reads past the end of its own.
        width = max(each.shape[-1] for each in constants.values())
        rows = np.zeros((len(scenarios), len(self.assets), self.step_count, width), dtype)
        for place, own in constants.items():
            rows[place][:, : own.shape[-1]] = own
        ends = self.grid.times[1:]
        dates = self.grid.kept.searchsorted(ends)
        return Steps(
            constants=rows,
            start_states=np.array(start_states, dtype).transpose(1, 2, 0).copy(),
            dates=np.where(self.grid.kept[dates] == ends, dates, 0),
            drifts=np.array(drifts, dtype),
        )

    def view_table(self, scenarios: Sequence[Scenario], bump: float) -> ViewTable:
        views = self.views.views
        assets = np.array([each.underlying.on for each in self.groups.monitorings])
        factors = np.array([[curve.spot for _, curve in scenarios[view.scenario].assets] for view in views])
        factors /= self.spots
        for number, view in enumerate(views):
            if view.spot_factors is not None:
                factors[number] *= view.spot_factors
        bumps = factors.T[assets]
        if self.views.has_greeks:
            bumps *= 1 + np.outer(self.groups.spot_bumps(bump), [view.nudge for view in views])
        rows = self.views.rows()
        differences = self.views.differences
        places = [(each.quantity, rows[each.view], rows[each.base]) for each in differences]
        return ViewTable(
            assets=assets,
            scenarios=np.array([view.scenario for view in views]),
            bumps=np.ascontiguousarray(bumps, self.method.dtype),
            rows=rows,
            differences=np.array(places, np.int64).reshape(-1, 3),
            weights=np.array([each.weight for each in differences], self.method.dtype),
        )

    def payoffs(self, scenarios: Sequence[Scenario], bump: float) -> Payoffs:
        views = self.views.views
        by_scenario = [
            assets[0].curve.discount(self.grid.after(elapsed).kept) for assets, elapsed in scenarios
        ]
        discounts = np.array([by_scenario[view.scenario] for view in views])
        return self.groups.payoffs(
            Valuation(self.grid, views, discounts, self.controls, bump, self.method.dtype)
        )

    def factors(self, bump: float) -> Array:
        """By contract and quantity: what turns the kernel's payoffs and differences into results."""
        factors = self.discounts[:, None].repeat(self.quantity_count, axis=1)
        if self.views.has_greeks:
            groups = self.groups
            spots = [self.spots[each.underlying.members[0]] for each in groups.monitorings]
            moves = (spots * groups.spot_bumps(bump))[groups.group_of]
            shifts = np.array([np.subtract(*vol_shifts(each[0].asset, bump)) for each in groups.members])
            delta, gamma, vega = factors.T[-3:]
            delta /= 2 * moves
            gamma /= moves**2
            vega /= shifts[groups.group_of]
        return factors

    def rounding_errors(self) -> Array:
        """By contract, the error that float32 leaves however many paths there are.

        It is the last place of the payoff's size, and eight more for each unit of drift that jumps or noise
        must cancel, since the rate of jumps is that much coarser than a normal.
        """
        outlooks = self.groups.outlooks
        sizes = [each.size() + each.claim.cash + each.claim.rebate for each in outlooks]
        drifts = np.array([abs(each.asset.model.compensator()) * each.monitoring.tau for each in outlooks])
        errors: Array = 2.0**-23 * np.array(sizes) * (1 + 8 * drifts)
        return errors

    def _watched(self, underlying: Underlying) -> Asset:
        """The underlying as an asset, whose spot is its level today."""
        if not isinstance(underlying.on, int):
            raise InputError("a contract must watch one of the assets")
        model, curve = self.assets[underlying.on]
        return Asset(model, curve._replace(spot=underlying.level(self.spots)))
