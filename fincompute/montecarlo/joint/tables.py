"""A task, laid out as the arrays that only the joint kernels read."""

import math
from collections.abc import Sequence

import numpy as np

from fincompute.device.jit import Array
from fincompute.montecarlo.contracts import Monitoring, Underlying
from fincompute.montecarlo.controls import is_geometric
from fincompute.montecarlo.drivers import mixing_of
from fincompute.montecarlo.exercise.policy import direction_of
from fincompute.montecarlo.exercise.rule import RULE_WIDTH, Policy
from fincompute.montecarlo.joint.rows import (
    BASKET,
    BEST,
    EACH,
    EXERCISED,
    GEOMETRIC,
    SPREAD,
    WORST,
    JointSteps,
    Levels,
    Options,
    Tables,
)
from fincompute.montecarlo.statistics import EXERCISE, ExerciseTerms
from fincompute.montecarlo.task import PricingTask
from fincompute.montecarlo.views import Scenario


def tables_of(task: PricingTask, bump: float, in_turn: bool) -> Tables:
    """A CPU takes a group's views `in_turn`, so one can use the rows of the one before."""
    scenarios = task.views.scenarios(task.assets, bump)
    joint, forwards = _joint_steps(task, scenarios)
    factors = task.spot_factors(scenarios, bump)
    payoffs = task.payoffs(scenarios, bump)
    levels = _levels(task, factors, joint.mixing)
    if in_turn:
        levels.repeats[:, 1:] = _repeats(levels)
    options = _options(task, factors, forwards, payoffs.discounts)
    return Tables(joint, task.bridge(), task.view_table(factors), payoffs, levels, options)


def kinds_of(task: PricingTask) -> tuple[list[type], list[int]]:
    """The classes that define the assets' steps, in a fixed order, and each asset's number among them."""
    own: list[type] = [
        next(kind for kind in type(model).__mro__ if "path_step" in vars(kind)) for model, _ in task.assets
    ]
    kinds = sorted(set(own), key=lambda kind: kind.__name__)
    return kinds, [kinds.index(each) for each in own]


def _joint_steps(task: PricingTask, scenarios: Sequence[Scenario]) -> tuple[JointSteps, Array]:
    """And the forwards over the spots, by scenario, asset and date."""
    dtype = task.method.dtype
    steps, growths, compensations = task.moves(scenarios)
    usual = mixing_of(task.correlation)
    mixing = np.array([usual if each.mixing is None else each.mixing for each in scenarios])
    if task.method.replicates > 1:
        mixing = mixing @ _market_first(usual)
    path_steps = [model.path_step for model, _ in task.assets]
    kinds = [
        (kind, step.state_width, step.row_count)
        for kind, step in zip(kinds_of(task)[1], path_steps, strict=True)
    ]
    joint = JointSteps(
        steps, mixing.astype(dtype), compensations.astype(dtype), _twins(scenarios, mixing), np.array(kinds)
    )
    return joint, np.exp(growths).astype(dtype)


def _twins(scenarios: Sequence[Scenario], mixing: Array) -> Array:
    firsts: dict[tuple[object, ...], int] = {}
    return np.array(
        [
            [
                firsts.setdefault((asset, id(model), each.elapsed, mixing[number, asset].tobytes()), number)
                for asset, (model, _) in enumerate(each.assets)
            ]
            for number, each in enumerate(scenarios)
        ]
    )


def _market_first(mixing: Array) -> Array:
    """A reflection after which the first Brownian motion, which has the best Sobol points, is their mean."""
    mean = mixing.sum(axis=0)
    mean[0] -= np.linalg.norm(mean)
    length = mean @ mean
    return np.asarray(np.eye(len(mean)) - (2 * np.outer(mean, mean) / length if length > 1e-12 else 0))


def _levels(task: PricingTask, factors: Array, mixing: Array) -> Levels:
    """`factors` are on the spots, by group, view and asset."""
    dtype = task.method.dtype
    monitorings = task.groups.monitorings
    forms = np.full(factors.shape[:2], EXERCISED)
    weights = np.zeros(factors.shape)
    bumps = np.ones(forms.shape, dtype)
    controls = [view.control for view in task.views.views]
    for number, monitoring in enumerate(monitorings):
        if monitoring.statistic != EXERCISE:
            underlying = monitoring.underlying
            legs = underlying.legs(factors[number] * task.spots)
            forms[number], weights[number], bumps[number] = _level(underlying, legs, dtype)
            if any(controls) and not isinstance(underlying.on, int):
                form = SPREAD if underlying.size else BASKET
                forms[number, controls] = GEOMETRIC if is_geometric(underlying, task.assets) else form
                weights[number, controls] = underlying.shares(task.spots)
    dates = [_dates_of(task, each) for each in monitorings]
    counts = [(0, 0), *((len(own), len(each.fixings)) for own, each in zip(dates, monitorings, strict=True))]
    return Levels(
        scenarios=_scenarios(task),
        forms=forms,
        repeats=np.zeros(forms.shape, np.int32),
        weights=weights.astype(dtype),
        bumps=bumps,
        sizes=np.array([each.underlying.size for each in monitorings], dtype),
        starts=np.cumsum(counts, axis=0),
        dates=np.concatenate(dates),
        fixings=np.array([price for each in monitorings for price in each.fixings], dtype),
        mixing=mixing,
    )


def _repeats(levels: Levels) -> Array:
    """By group and view after the first."""
    is_alike = np.isclose(levels.weights[:, 1:], levels.weights[:, :-1], rtol=0, atol=1e-14).all(axis=2)
    is_alike &= (np.diff(levels.forms) == 0) & ~np.diff(levels.scenarios, axis=0).any(axis=1)
    return np.asarray(is_alike & np.isin(levels.forms[:, 1:], (BEST, WORST, BASKET)))


def _level(underlying: Underlying, legs: Array, dtype: str) -> tuple[int, Array, Array | float]:
    """Its form and, by view, its weights and its bump. The first view's legs are as they stand."""
    if underlying.on == "each":
        return EACH, legs, 1.0
    if underlying.size:
        return SPREAD, legs / underlying.size, 1 + (legs - legs[0]).sum(axis=1) / underlying.size
    is_basket = isinstance(underlying.on, tuple)
    levels = (np.sum if is_basket else np.min if underlying.on == "worst" else np.max)(legs, axis=1)
    bumps = (levels / levels[0]).astype(dtype)  # the weights make up for its rounding
    shares = legs / (levels[0] * bumps.astype(float))[:, None]
    if is_basket:
        return BASKET, shares, bumps
    offsets = np.log(shares, out=np.full(shares.shape, -math.inf), where=shares > 0)
    return WORST if underlying.on == "worst" else BEST, offsets, bumps


def _dates_of(task: PricingTask, monitoring: Monitoring) -> Array:
    grid = task.grid
    if monitoring.statistic == EXERCISE:
        return np.empty(0, int)
    others = grid.dates(np.append(monitoring.schedule_times(), monitoring.tau))
    dates = np.union1d(grid.monitored_dates(monitoring), others)
    return dates[dates > 0]


def _scenarios(task: PricingTask) -> Array:
    return np.array([np.broadcast_to(view.scenario, len(task.assets)) for view in task.views.views])


def _options(task: PricingTask, factors: Array, forwards: Array, discounts: Array) -> Options:
    dtype = task.method.dtype
    monitorings = task.groups.monitorings
    weights = np.zeros(factors.shape, dtype)
    entries = np.zeros((len(monitorings), 3), int)
    claims = np.zeros((len(monitorings), 2), dtype)
    end = 0
    for number, schedule in task.schedules.items():
        monitoring = monitorings[number]
        weights[number] = direction_of(monitoring) * monitoring.underlying.legs(factors[number] * task.spots)
        entries[number] = end, end + len(schedule.dates), isinstance(monitoring.underlying.on, str)
        claims[number] = monitoring.side, ExerciseTerms(*monitoring.terms).strike
        end += len(schedule.dates)
    none = Policy(np.empty((0, RULE_WIDTH)), np.empty((0, len(task.assets), 3)))
    policies = [none, *(task.policies.get(number, each.blank) for number, each in task.schedules.items())]
    return Options(
        scenarios=_scenarios(task),
        weights=weights,
        entries=entries,
        claims=claims,
        dates=np.concatenate([np.empty(0, int), *(each.dates for each in task.schedules.values())]),
        policies=Policy(*(np.concatenate(each, dtype=dtype) for each in zip(*policies, strict=True))),
        forwards=forwards,
        discounts=discounts,
        priced=np.array([not view.control for view in task.views.views], np.int32),
    )
