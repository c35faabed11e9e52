"""What is to be priced, laid out as the arrays that the kernels read."""

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from fincompute.core.errors import InputError
from fincompute.core.settings import draw_seed
from fincompute.device.choice import DeviceName, Work, settle_device
from fincompute.device.jit import Array
from fincompute.montecarlo.columns import TILE
from fincompute.montecarlo.contracts import Contract
from fincompute.montecarlo.controls import control_for
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.drivers import checked_correlation
from fincompute.montecarlo.exercise.policy import schedule_of
from fincompute.montecarlo.exercise.rule import PREMIUM, Policy
from fincompute.montecarlo.greeks import Greeks
from fincompute.montecarlo.grid import DECIMALS, build_grid
from fincompute.montecarlo.groups import Groups, Valuation
from fincompute.montecarlo.kernel import ViewTable
from fincompute.montecarlo.method import SimulationSettings
from fincompute.montecarlo.readings import readings_of
from fincompute.montecarlo.scratch import SPARE_ROWS
from fincompute.montecarlo.sobol import NO_BRIDGE, Bridge, build_bridge, segment_count
from fincompute.montecarlo.statistics import EXERCISE, FINAL, ExerciseTerms
from fincompute.montecarlo.together import Together, as_asset, curve_through
from fincompute.montecarlo.valuing import Payoffs
from fincompute.montecarlo.views import Scenario, Views
from fincompute.montecarlo.walk import Steps, step_of

MOST_CONTRACTS = 10_000
ALONE = np.ones((1, 1))
FEWEST_REGRESSIONS = 8
MIXES_A_STEP = 32
DECISION_LOOKS = 4
"""To decide on exercise costs as much as so many looks at a price, and one more for each asset."""

# In float64: the seconds for a step on one core and on a GPU, and how many times faster float32 is.
LOGNORMAL_STEP_SECONDS = (1.4e-9, 5e-12)
OTHER_STEP_SECONDS = (5e-9, 2e-11)
FLOAT32_GAIN = 2.5


class PricingTask:
    """Contracts on one time grid. It travels to workers.

    The assets share a currency, and the first one's curve discounts. `correlation` is a number or a matrix,
    and 0 if left out. `views` replaces those that the method's Greeks and control variates need.
    """

    def __init__(
        self,
        assets: Sequence[Asset],
        contracts: Sequence[Contract],
        method: SimulationSettings,
        device: DeviceName = "cpu",
        views: Views | None = None,
        correlation: Any = None,
    ) -> None:
        if not 1 <= len(contracts) <= MOST_CONTRACTS:
            raise InputError(
                f"the number of contracts must be from 1 to {MOST_CONTRACTS:,}, not {len(contracts):,}"
            )
        models = tuple(model for model, _ in assets)
        for model in models:
            if not hasattr(model, "path_step"):
                raise InputError(
                    f"{model} cannot be simulated. The Fourier pricer gives its European options."
                )
        self.assets = assets
        self.is_lognormal = all(model.lognormal for model in models)
        self.is_driven = len(assets) > 1
        """Whether the steps take each price's Brownian move as given."""
        self.correlation = ALONE
        if self.is_driven:
            self.correlation = checked_correlation(0.0 if correlation is None else correlation, models)
        self.spots = [curve.spot for _, curve in assets]
        self.contracts = tuple(contracts)
        self.method = method
        self.seed = draw_seed() if method.seed is None else method.seed
        terms = [contract.terms(self.spots) for contract in contracts]
        underlyings = dict.fromkeys(monitoring.underlying for monitoring, _ in terms)
        watched = {each: as_asset(each, assets, self.correlation) for each in underlyings}
        self.groups = groups = Groups(terms, watched, method.replicates > 1)
        self.spread = max(outlook.spread() for outlook in groups.outlooks)
        if self.is_driven:  # every asset takes every step
            watched = dict.fromkeys(watched, Asset(Together(models), curve_through(assets)))
        self.grid = build_grid(watched, groups.clearances(), method.steps, method.refinement(self.spread))
        self.step_count = len(self.grid.times) - 1
        taus = np.array([monitoring.tau for monitoring, _ in terms])
        self.discounts = assets[0].curve.discount(taus)
        """By contract."""

        self.schedules = {
            number: schedule_of(each, assets, self.correlation, self.grid, self._regressions())
            for number, each in enumerate(groups.monitorings)
            if each.statistic == EXERCISE
        }
        """By group, of those that may be exercised early."""
        self.policies: dict[int, Policy] = {}
        """Likewise, once `regression` has learnt them."""
        self.regression_paths = 0
        """On how many."""
        self.is_joint = self.is_driven or bool(self.schedules)
        self.has_levels = len(self.schedules) < len(groups.monitorings)
        """Whether some contract cannot be exercised early."""

        if views is None and method.greek_names:
            views = Greeks(assets, self.correlation, groups, self._fixed_times(), method)
        self._take_views(views or Views(method.controlled))
        self.device = settle_device(device, self.work())

        self.controls = []
        self.control_means = None
        if method.controlled:
            found = [control_for(outlook, assets, self.correlation) for outlook in groups.outlooks]
            self.controls = [(each.statistic, each.claim) for each in found]
            self.control_means = self.discounts * [each.mean for each in found]

    def for_regression(self) -> Self:
        """The same, on plain paths and with only the price's view."""
        task = copy.copy(self)
        task.method = self.method.model_copy(update={"sampling": "plain"})
        task.policies = {}
        task._take_views(Views(controlled=False))
        return task

    def bump(self, paths: int) -> float:
        return self.method.bump(paths, smooth=not self.schedules)

    def work(self) -> Work:
        """A user's function may do what only a CPU can, so with one a GPU is never thought to pay."""
        paths = self.method.likely_paths(self.spread)
        steps = paths * self.path_work / (FLOAT32_GAIN if self.method.dtype == "float32" else 1)
        on_cpu, on_gpu = LOGNORMAL_STEP_SECONDS if self.is_lognormal else OTHER_STEP_SECONDS
        return Work(steps * on_cpu, paths / TILE, math.inf if self.groups.functions else steps * on_gpu)

    @property
    def is_terminal(self) -> bool:
        """Whether a `lognormal.Terminal` is all there is to price."""
        simple = self.is_lognormal and self.method.sampling == "plain" and self.view_count == 1
        alone = len(self.contracts) == len(self.assets) == self.step_count == 1
        return simple and alone and self.groups.monitorings[0].statistic == FINAL

    def moves(self, scenarios: Sequence[Scenario]) -> tuple[Steps, Array, Array]:
        """The models on the grid, and the parts of their drifts: the forwards' growth, and compensators."""
        dtype = self.method.dtype
        path_steps = [model.path_step for model, _ in self.assets]
        shape = len(scenarios), len(self.assets)
        start_states = np.zeros((shape[1], max(step.state_width for step in path_steps), shape[0]), dtype)
        growths, compensations = np.empty((2, *shape, len(self.grid.kept)))
        known: dict[tuple[int, float], Array] = {}
        constants = {}
        kept = self.grid.times.searchsorted(self.grid.kept)
        for number, scenario in enumerate(scenarios):
            grid = self.grid.after(scenario.elapsed, scenario.fixed)
            for asset, (model, curve) in enumerate(scenario.assets):
                readings = readings_of(model, scenario, self.grid)
                if (key := (id(model), scenario.elapsed)) not in known:
                    known[key] = np.array(model.step_constants(np.diff(readings))).T
                constants[number, asset] = known[key]
                start_states[asset, : model.path_step.state_width, number] = model.start_state()
                growths[number, asset] = curve.growth(grid.kept)
                compensations[number, asset] = model.compensator() * readings[kept]
        # A model's row may be longer or shorter with its parameters. None reads past the end of its own.
        rows = np.zeros((*shape, self.step_count, max(each.shape[-1] for each in known.values())), dtype)
        for place, own in constants.items():
            rows[place][:, : own.shape[-1]] = own
        ends = self.grid.times[1:]
        dates = self.grid.kept.searchsorted(ends)
        dates = np.where(self.grid.kept[dates] == ends, dates, 0)
        return (
            Steps(rows, start_states, dates, (growths + compensations).astype(dtype)),
            growths,
            compensations,
        )

    def bridge(self) -> Bridge:
        bridge = NO_BRIDGE
        if self.method.replicates > 1:
            bridge = build_bridge(self.grid.times, len(self.assets) * self._factor_count())
        return bridge._replace(turns=bridge.turns.astype(self.method.dtype))

    def spot_factors(self, scenarios: Sequence[Scenario], bump: float) -> Array:
        """By group, view and asset."""
        views = self.views.views
        factors = np.ones((len(self.groups.monitorings), len(views), len(self.assets)))
        if len(views) == 1:
            return factors
        nudges = self.views.nudges(bump)
        for number, view in enumerate(views):
            own = factors[:, number]
            own *= [
                scenarios[view.scenario_of(asset)].assets[asset].curve.spot / spot
                for asset, spot in enumerate(self.spots)
            ]
            if view.spot_factors is not None:
                own *= view.spot_factors
            if view.nudge:
                own[:, view.nudged] *= 1 + nudges[:, number]
        return factors

    def view_table(self, spot_factors: Array) -> ViewTable:
        rows = self.views.rows()
        differences = self.views.differences
        places = [(each.quantity, rows[each.view], rows[each.base]) for each in differences]
        return ViewTable(
            scenarios=np.array([view.scenario_of(0) for view in self.views.views]),
            bumps=np.ascontiguousarray(spot_factors[..., 0], self.method.dtype),
            rows=rows,
            differences=np.array(places, np.int64).reshape(-1, 3),
            weights=np.array([each.weight for each in differences], self.method.dtype),
        )

    def payoffs(self, scenarios: Sequence[Scenario], bump: float) -> Payoffs:
        views = self.views.views
        by_scenario = [
            each.assets[0].curve.discount(self.grid.after(each.elapsed, each.fixed).kept)
            for each in scenarios
        ]
        discounts = np.array([by_scenario[view.scenario_of(0)] for view in views])
        return self.groups.payoffs(
            Valuation(self.grid, views, discounts, self.controls, bump, self.method.dtype)
        )

    def row_shapes(self) -> dict[str, tuple[int, ...]]:
        """Those of the fields of `TileRows`, for one tile."""
        assets = len(self.assets)
        factors = self._factor_count()
        walks = self.scenario_count, assets
        dates = len(self.grid.kept)
        segments = segment_count(self.step_count, assets * factors) if self.method.replicates > 1 else 0
        looks = self.view_count * (1 + self.grid.continuous)
        return {
            "normals": (assets, factors, TILE),
            "outline": (segments, assets * factors, TILE),
            "state": (*walks, max(model.path_step.row_count for model, _ in self.assets), TILE),
            "log_returns": (*walks, dates, TILE),
            "variances": (*walks, dates if self.grid.continuous else 0, TILE),
            "statistics": (looks, TILE),
            "alive": (looks, TILE),
            "values": (self.quantity_count + self.view_count - self.views.direct, TILE),
            "spare": (SPARE_ROWS, TILE),
            "prices": (TILE, self.groups.listed_count(self.grid)),
        }

    def factors(self, bump: float) -> Array:
        """By contract and quantity: what turns the kernel's payoffs and differences into results."""
        factors = self.discounts[:, None].repeat(self.quantity_count, axis=1)
        if self.views.differences:
            factors[:, self.views.direct :] /= self.views.spans(bump)
        return factors

    def is_certain(self, contract: int) -> bool:
        """Whether every path is bound to give it the same payoff, as when it is exercised today."""
        policy = self.policies.get(self.groups.group_of[contract])
        is_exercised = policy is not None and policy.rules[0, PREMIUM] < 0
        return is_exercised or self.groups.outlooks[contract].is_certain(self.method.controlled)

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

    def _take_views(self, views: Views) -> None:
        self.views = views
        self.scenario_count = views.scenario_count
        self.view_count = len(views.views)
        self.quantity_count = views.quantity_count
        assets = len(self.assets)
        dates = sum(self.grid.date_count(each) + len(each.schedule) - 1 for each in self.groups.monitorings)
        looks = (dates + len(self.contracts)) * assets
        decisions = sum(len(each.dates) for each in self.schedules.values()) * (DECISION_LOOKS + assets)
        steps = self.step_count * self.scenario_count * (assets + assets**2 // MIXES_A_STEP)
        self.path_work = max(1, steps + (looks + decisions) * self.view_count // 4)
        """The cost of a path, in steps."""

    def _factor_count(self) -> int:
        """The most normals that an asset's step takes."""
        kinds: set[type] = {type(model) for model, _ in self.assets}
        return max(step_of(kind, self.is_driven).normals for kind in kinds)

    def _regressions(self) -> float:
        """What a rule loses falls as the square of the time between two regressions."""
        return float(FEWEST_REGRESSIONS * max(1.0, self.method.plain_paths(self.spread) / 2**15) ** 0.25)

    def _fixed_times(self) -> Array:
        """0, and those that the contracts name. The dates of an American option only divide its life."""
        times = [np.zeros(1)]
        for each in self.groups.monitorings:
            is_american = each.statistic == EXERCISE and ExerciseTerms(*each.terms).at_any_time
            times += [np.array([each.tau]), each.schedule_times(), each.times()[: 0 if is_american else None]]
        return np.unique(np.concatenate(times).round(DECIMALS))
