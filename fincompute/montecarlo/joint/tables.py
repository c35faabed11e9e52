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
    GEOMETRIC,
    SPREAD,
    WORST,
    JointSteps,
    Levels,
    Options,
)
from fincompute.montecarlo.statistics import EXERCISE, ExerciseTerms
from fincompute.montecarlo.task import PricingTask
from fincompute.montecarlo.views import Scenario

EXERCISED = -1
"""In place of the form of a group that needs no levels."""


def kinds_of(task: PricingTask) -> tuple[list[type], list[int]]:
    """The classes that define the assets' steps, in a fixed order, and each asset's number among them."""
    own: list[type] = [
        next(kind for kind in type(model).__mro__ if "path_step" in vars(kind)) for model, _ in task.assets
    ]
    kinds = sorted(set(own), key=lambda kind: kind.__name__)
    return kinds, [kinds.index(each) for each in own]


def joint_steps(task: PricingTask, scenarios: Sequence[Scenario]) -> tuple[JointSteps, Array]:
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


def levels_of(task: PricingTask, factors: Array, mixing: Array, in_turn: bool) -> Levels:
    """`factors` are on the spots, by group, view and asset. A CPU takes a group's views `in_turn`."""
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
    scenarios = _scenarios(task)
    repeats = np.zeros(forms.shape, np.int32)
    if in_turn:
        is_alike = np.isclose(weights[:, 1:], weights[:, :-1], rtol=0, atol=1e-14).all(axis=2)
        is_relative = np.isin(forms, (BEST, WORST, BASKET))
        repeats[:, 1:] = (
            is_alike & is_relative[:, 1:] & (np.diff(forms) == 0) & ~np.diff(scenarios, axis=0).any(axis=1)
        )
    dates = [_dates_of(task, each) for each in monitorings]
    counts = [(0, 0), *((len(own), len(each.fixings)) for own, each in zip(dates, monitorings, strict=True))]
    return Levels(
        scenarios=scenarios,
        forms=forms,
        repeats=repeats,
        weights=weights.astype(dtype),
        bumps=bumps,
        sizes=np.array([each.underlying.size for each in monitorings], dtype),
        starts=np.cumsum(counts, axis=0),
        dates=np.concatenate(dates),
        fixings=np.array([price for each in monitorings for price in each.fixings], dtype),
        mixing=mixing,
    )


def _level(underlying: Underlying, legs: Array, dtype: str) -> tuple[int, Array, Array | float]:
    """Its form and, by view, its weights and its bump. The first view's legs are as they stand."""
    if underlying.on == "each":
        return EACH, legs, 1.0
    if underlying.size:
        return SPREAD, legs / underlying.size, 1 + (legs - legs[0]).sum(axis=1) / underlying.size
    is_basket = isinstance(underlying.on, tuple)
    levels = (
        legs.sum(axis=1) if is_basket else legs.min(axis=1) if underlying.on == "worst" else legs.max(axis=1)
    )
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


def options_of(task: PricingTask, factors: Array, forwards: Array, discounts: Array) -> Options:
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
