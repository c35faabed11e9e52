"""Transitions from any distribution along any regimes, with who gains and who loses."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from fincompute.core.errors import AccuracyError
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.economy.choices import Occasions, choices_at
from fincompute.economy.cohort import Specification, form_cohort
from fincompute.economy.courses import (
    Course,
    Start,
    Trip,
    lasting,
    series_of,
    travel,
    unusual_course,
    usual_course,
    usual_start,
)
from fincompute.economy.fixed_point import find_rules
from fincompute.economy.grid import on_grids, resample
from fincompute.economy.questions import Path
from fincompute.economy.statistics import Equilibria, Values, solved_only
from fincompute.economy.values import Valuation

SETTLING_PERIODS = 200  # beyond those asked for, by when the economy is taken to be back to its rule
MOST_ATTEMPTS = 6  # with a longer horizon or a wider grid
UNSETTLED = 0.01  # of the largest shift, at the horizon
NEGLIGIBLE_SHIFT = 1e-5
BINDING_MASS = 1e-6


class Events(NamedTuple):
    """What is unusual."""

    start: Start | None
    """None is the economy's own long run."""
    shocks: Callable[[int], Mapping[str, Array]]
    """What is added to parameters in each of so many periods."""
    least_horizon: int


def solve_alone(specification: Specification, device: Device, what: str) -> Equilibria:
    cohort = form_cohort([specification])
    iterates = find_rules(cohort, device)
    if not (equilibrium := solved_only(cohort, iterates)[1]):
        raise AccuracyError(f"{what} was not solved: {iterates.reason[0]}")
    return equilibrium


def settle(
    equilibrium: Equilibria, specification: Specification, events: Events, regimes: Array, device: Device
) -> tuple[Equilibria, Course, Trip]:
    """The course, on a grid that is wide enough and to a horizon that is far enough, along these regimes."""
    economy, solver = specification
    horizon = events.least_horizon + SETTLING_PERIODS
    shorter = None
    for _ in range(MOST_ATTEMPTS):
        start = events.start or usual_start(equilibrium, regimes[0])
        bottom, top = equilibrium.wealth[0, [0, -1]]
        if start.mass[:, start.wealth > top].sum() > 1e-3 * BINDING_MASS:
            top = bottom + 1.2 * (start.wealth[start.mass.any(axis=0)].max() - bottom)
        else:
            course = usual_course(equilibrium, regimes[0])
            if events.start or events.shocks(1):
                found = unusual_course(
                    equilibrium, economy, regimes[0], start, events.shocks(horizon), horizon, device
                )
                if found is None:
                    raise AccuracyError(
                        "no forecasts were found that come true. Try a smaller or slower change."
                    )
                course = found
            trip = travel(equilibrium, course, regimes[None], device)
            if np.isnan(trip.records.clearing_error).any():
                raise AccuracyError("the market does not clear along these regimes.")
            if trip.records.bins[0, :, :, -1].sum(axis=1).max() > BINDING_MASS:
                top = bottom + 2 * (top - bottom)
            elif not _has_settled(course.shifts, shorter, events.least_horizon):
                shorter = course.shifts
                horizon *= 2
                continue
            else:
                _check_consumption(course, trip)
                return equilibrium, course, trip
        wider = Specification(economy, solver.model_copy(update={"wealth_max": top}))
        equilibrium = solve_alone(wider, device, "on a wider grid, the economy")
    raise AccuracyError(f"the economy has not settled within {horizon:,} periods, or wealth has no bound.")


def _has_settled(shifts: Array, shorter: Array | None, least_horizon: int) -> bool:
    """Whether the shifts die away, or else start as those found with a shorter horizon did.

    With aggregate risk they may never die away, since they also take up the rule's own small error.
    """
    negligible = max(UNSETTLED * np.abs(shifts).max(), NEGLIGIBLE_SHIFT)
    if np.abs(shifts[-10:]).max() <= negligible:
        return True
    if shorter is None:
        return False
    start = max(least_horizon, len(shorter) // 2)
    return bool(np.abs(shifts[:start] - shorter[:start]).max() <= negligible)


def _check_consumption(course: Course, trip: Trip) -> None:
    limit = course.solved.households.wealth[:1, :1].reshape(1, 1, 1, 1)
    poorest = choices_at(course.solved, trip.occasions, limit).consumption[0, :, :, 0]
    starves = (poorest < -1e-9 * np.abs(poorest).max()) & (trip.records.bins[0, :, :, 0] > 0)
    if len(periods := starves.nonzero()[0]):
        raise AccuracyError(
            f"in period {periods[0]} the poorest cannot repay. Phase the change in, by shocks."
        )


def transition(equilibrium: Equilibria, specification: Specification, path: Path, device: Device) -> Values:
    """Of one economy."""
    cohort = equilibrium.cohort
    given = path.regimes or (int(cohort.history.regimes[0, 0]),)
    # One more period is looked ahead to.
    regimes = np.array([*given[:-1], *lasting(equilibrium, given[-1], path.length + 2 - len(given))])
    if (impossible := cohort.risk.regime_transition[0, regimes[:-1], regimes[1:]] == 0).any():
        period = impossible.argmax()
        raise AccuracyError(f"regime {regimes[period + 1]} never follows regime {regimes[period]}.")

    earlier = equilibrium
    if path.before:
        before = Specification(specification.economy.model_copy(update=path.before), specification.solver)
        earlier = solve_alone(before, device, "the economy of path.before")
    start = _start_of(path, earlier, regimes[0])
    shocks = {name: np.atleast_1d(changes) for name, changes in (path.shocks or {}).items()}
    is_usual = not (path.before or path.wealth) and path.wealth_scale == 1
    horizon = max([path.length, *map(len, shocks.values())])
    events = Events(
        None if is_usual else start._replace(wealth=path.wealth_scale * start.wealth),
        lambda _: shocks,
        horizon,
    )
    equilibrium, course, trip = settle(equilibrium, specification, events, regimes, device)

    states = trip.occasions.states[0] - course.shifts[trip.occasions.regimes[0] // cohort.regimes]
    law = equilibrium.beliefs.law
    moves = 0, regimes[:-1], regimes[1:]
    forecasts = (
        law.intercept[moves] + law.slope[moves] * states[:-1] + (trip.occasions.states[0] - states)[1:]
    )
    return {
        **{name: each[0, :-1] for name, each in series_of(equilibrium, course, trip).items()},
        "regime": regimes[:-1].astype(float),
        "forecast_error_percent": 100 * np.abs(np.log(trip.occasions.aggregates[0, 1:]) - forecasts).max(),
        **_gains(equilibrium, earlier if path.before else equilibrium, course, trip, start, path),
    }


def _start_of(path: Path, earlier: Equilibria, regime: int) -> Start:
    usual = usual_start(earlier, regime)
    if path.wealth is None:
        return usual
    order = np.argsort(path.wealth)
    mass = np.array(path.distribution or np.outer(usual.mass.sum(axis=1), np.ones(len(order))))
    return Start(np.array(path.wealth)[order], mass[:, order] / mass.sum())


def _gains(
    equilibrium: Equilibria, earlier: Equilibria, course: Course, trip: Trip, start: Start, path: Path
) -> Values:
    """Each household's life through the path's regimes and by chance after, against the earlier economy."""
    cohort = equilibrium.cohort
    valuation = Valuation(equilibrium)
    outlook = valuation.outlook._replace(iterations=1)
    stages, regimes = np.divmod(trip.occasions.regimes[0, : max(len(path.regimes), 1)], cohort.regimes)
    values = valuation.values
    annuity = valuation.annuity
    for stage in reversed(range(stages[-1], len(course.shifts) - 1)):
        beta = course.beta[stage : stage + 1]
        values = valuation.step_back(
            course.solved, valuation.at_nodes(course.solved, stage), values, outlook._replace(beta=beta)
        )
        annuity = 1 + beta * (cohort.risk.transition[0] * annuity).sum(axis=(2, 3))

    last = len(regimes) - 1
    nodes = course.solved.markets.nodes[0, trip.occasions.regimes[0, last]]
    values = valuation.between_nodes(values[regimes[last]], nodes, trip.occasions.states[0, last])[None, None]
    annuity = annuity[regimes[last]]
    for t in reversed(range(last)):
        chances = cohort.risk.income_transition[0, regimes[t], regimes[t + 1]]
        beta = course.beta[stages[t]]
        certain = outlook._replace(
            beta=beta[None], transition=chances[None, None, :, None].copy(), weights=np.ones((1,) * 5)
        )
        values = valuation.step_back(
            course.solved, Occasions(*(each[:, t : t + 1].copy() for each in trip.occasions)), values, certain
        )
        annuity = 1 + beta * (chances @ annuity)

    def at_start(rows: Array, grid: Array, holdings: Array) -> Array:
        return np.asarray(on_grids(resample, rows[None], grid, holdings[None])[0])

    after = at_start(values[0, 0], equilibrium.wealth, path.wealth_scale * start.wealth + course.slack[0])
    reference = valuation if earlier is equilibrium else Valuation(earlier)
    regime = min(regimes[0], earlier.cohort.regimes - 1)
    before = at_start(reference.typical()[regime], earlier.wealth, start.wealth)
    annuities = annuity[:, None], reference.annuity[regime][:, None]
    gain = valuation.as_consumption(after, annuities[0]) / reference.as_consumption(before, annuities[1]) - 1
    means = [
        each.as_consumption((start.mass * value).sum(), (start.mass * weight).sum())
        for each, value, weight in zip((valuation, reference), (after, before), annuities, strict=True)
    ]
    return {
        "start_wealth": start.wealth,
        "start_distribution": start.mass,
        "value": after,
        "welfare_gain": gain,
        "mean_welfare_gain": means[0] / means[1] - 1,
        "share_better_off": start.mass[gain > 0].sum(),
    }
