"""One solved economy along a course of events: households' policies, and what comes of them.

An unusual start, or a shock, makes the rule's forecasts wrong. They are mended by a shift of the state in
each period, such that they are as right as they usually are if the first regime lasts. With no aggregate risk
that is perfect foresight, and with it nobody learns anything of the regimes to come.
"""

from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fincompute.core.errors import AccuracyError
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.economy.budgets import INCOME, PAYOFF, PRICE, SUPPLY, evaluate, fit_table, table_points
from fincompute.economy.choices import Occasions, Solutions
from fincompute.economy.cohort import Cohort, check_size, risks_of
from fincompute.economy.cross_sections import consumption_moments, wealth_moments
from fincompute.economy.grid import move_mass, on_grids
from fincompute.economy.household import Outlook
from fincompute.economy.model import Calibrations, EconomyModel
from fincompute.economy.nodes import Law, iterate_law, look_ahead
from fincompute.economy.passes import Journeys, follow, iterate_policies, outlook_of, with_no_move
from fincompute.economy.questions import shocked
from fincompute.economy.simulation import Records
from fincompute.economy.statistics import Equilibria

MOST_ITERATIONS = 80
MEMORY = 20  # of Anderson's method, in steps
PROBE = 1e-6
CLEARING = 1e-8  # a tolerance that leaves the probe clear of noise
TOLERANCE = 1e-5  # of the largest shift
LASTING_SURPLUS = 0.01
TABLE_SIZE = 2**11  # about how many numbers a regime's takes
NOISE = 2e-9  # in a log aggregate


class Start(NamedTuple):
    """Households in a course's first period."""

    wealth: Array
    mass: Array
    """By income state and holding. It sums to one."""

    @property
    def mean(self) -> float:
        return float(self.mass.sum(axis=0) @ self.wealth)


class Course(NamedTuple):
    """Its arrays' regimes are the economy's own, over again for each period in which anything is unusual."""

    solved: Solutions
    calibrations: Calibrations
    beta: Array
    """By period and income state."""
    shifts: Array
    """Of the state, by period. The last is 0, and that period's arrays hold for ever."""
    slack: Array
    """By period, how much looser than usual the limit on its wealth was. The grid holds wealth plus this."""
    mass: Array
    """At the start, on the grid."""


class Trip(NamedTuple):
    """What came of a course along some regimes, by journey and period."""

    occasions: Occasions
    """In the course's regimes, and all in one row."""
    records: Records


def usual_start(equilibrium: Equilibria, regime: int) -> Start:
    mass = equilibrium.outcome.distribution[0, min(regime, equilibrium.cohort.regimes - 1)]
    return Start(equilibrium.wealth[0], mass / mass.sum())


def usual_course(equilibrium: Equilibria, regime: int) -> Course:
    cohort = equilibrium.cohort
    mass = usual_start(equilibrium, regime).mass
    return Course(equilibrium.solved, cohort.calibrations, cohort.beta, np.zeros(1), np.zeros(1), mass)


def lasting(equilibrium: Equilibria, regime: int, periods: int) -> Array:
    """The regimes if this one lasts. One that cannot gives way to its likeliest successor."""
    chances = equilibrium.cohort.risk.regime_transition[0]
    following = np.where(chances.diagonal() > 0, np.arange(len(chances)), chances.argmax(axis=1))
    return np.fromiter(accumulate(range(periods - 1), lambda last, _: following[last], initial=regime), int)


def travel(equilibrium: Equilibria, course: Course, regimes: Array, device: Device) -> Trip:
    """Along each row of regimes, which is two periods long or more."""
    cohort = equilibrium.cohort
    count, periods = regimes.shape
    check_size("periods, wealth_points and the states", regimes.size * course.mass.size)
    regimes = regimes.astype(np.uint16)
    stage = np.minimum(np.arange(periods), len(course.shifts) - 1)
    states = np.empty(regimes.shape)
    states[:, 0] = equilibrium.typical.states[0, regimes[:, 0]]
    iterate_law(Law(*(each.repeat(count, axis=0) for each in equilibrium.beliefs.law)), regimes, 0, states)
    states += course.shifts[stage]
    moves = np.full(regimes.shape, cohort.regimes**2)
    moves[:, 1:] = regimes[:, :-1] * cohort.regimes + regimes[:, 1:]
    start = np.broadcast_to(course.mass, (count, *course.mass.shape))
    journeys = Journeys(stage * cohort.regimes + regimes, moves, states, np.exp(states), start)
    records = follow(
        device, *course.solved, with_no_move(cohort.risk.income_transition), journeys, keeps=True
    )
    states = np.log(records.aggregates) if cohort.predetermined else states
    return Trip(Occasions.of(journeys.regimes[None], states[None], records.aggregates[None]), records)


def series_of(equilibrium: Equilibria, course: Course, trip: Trip) -> dict[str, Array]:
    """By journey and period."""
    cohort = equilibrium.cohort._replace(calibrations=course.calibrations)
    regimes, _, aggregates = trip.occasions
    slack = course.slack[regimes // cohort.regimes]
    aggregates = aggregates - cohort.predetermined * slack
    budgets, reported = cohort.budgets_along(regimes, aggregates)
    mass = trip.records.bins.reshape(-1, *course.mass.shape)
    spending = consumption_moments(course.solved, trip.occasions, mass[None])
    series = {
        "aggregate": aggregates,
        "interest_rate": budgets[..., PAYOFF] / budgets[..., PRICE] - 1,
        "consumption": spending["consumption"],
        "equivalent_consumption": spending["consumption"] * np.exp(spending["welfare_gap"]),
        "share_constrained": trip.records.constrained,
        "wealth_gini": wealth_moments(equilibrium.wealth - slack.T, mass.sum(axis=1)[:, None])["wealth_gini"],
    }
    return {name: each.reshape(trip.records.aggregates.shape) for name, each in (series | reported).items()}


def unusual_course(
    equilibrium: Equilibria,
    economy: EconomyModel,
    regime: int,
    start: Start,
    shocks: Mapping[str, Array],
    horizon: int,
    device: Device,
) -> Course | None:
    """From this start in this regime, with the shocks of each period. It is None if no shifts are found."""
    check_size("periods, wealth_points and the states", horizon * equilibrium.outcome.policy.size)
    check_size(
        "periods and the regimes", (horizon + 1) * max(4 * horizon, TABLE_SIZE * equilibrium.cohort.regimes)
    )
    regimes = lasting(equilibrium, regime, horizon)[None]
    course = _without_policies(equilibrium, economy, regimes[0], start, shocks)
    usual_trip = travel(equilibrium, usual_course(equilibrium, regime), regimes, device)
    usual = np.log(usual_trip.records.aggregates[0])
    outlook = outlook_of(equilibrium.cohort, equilibrium.beliefs.law, equilibrium.solved.markets)

    def misses(shifts: Array) -> Array:
        expected = _foreseeing(equilibrium, course, outlook, shifts, device)
        records = travel(equilibrium, expected, regimes, device).records
        return np.where(
            np.isnan(records.clearing_error), np.nan, np.log(records.aggregates[0]) - usual - shifts
        )

    shifts = np.zeros(horizon)
    if equilibrium.cohort.predetermined:
        if start.mean <= 0:
            raise AccuracyError("mean wealth must be above 0 at the start.")
        first = np.log(start.mean + course.slack[0]) - usual[0]
        shifts = first * equilibrium.cohort.first.slope[0] ** np.arange(horizon)
    found = _find_root(misses, shifts)
    return None if found is None else _foreseeing(equilibrium, course, outlook, found, device)


def _without_policies(
    equilibrium: Equilibria, economy: EconomyModel, regimes: Array, start: Start, shocks: Mapping[str, Array]
) -> Course:
    """Its tables. Wealth is counted from each period's own limit, so that one grid serves throughout."""
    cohort = equilibrium.cohort
    horizon = len(regimes)
    usual = usual_start(equilibrium, regimes[0])
    changes = [
        {name: each[t] for name, each in shocks.items() if t < min(len(each), horizon)}
        for t in range(horizon + 1)
    ]
    economies = [shocked(economy, each) if each else economy for each in changes]
    _, calibrations, beta = risks_of(economies)
    surplus = start.mass.sum(axis=1) - usual.mass.sum(axis=1)
    calibrations.shares[:horizon] += _surpluses(cohort, regimes, surplus)[:, None]
    limits = [max(economy.borrowing_limit, -start.wealth[start.mass.any(axis=0)].min())]
    slack = np.array([*limits, *(each.borrowing_limit for each in economies)]) - economy.borrowing_limit
    brought, saved = slack[:-1, None, None, None], slack[1:, None, None, None]

    points = table_points(cohort.origin) - cohort.predetermined * brought
    columns, _ = evaluate(economy.as_batch(calibrations), points)
    price, payoff, supply = (columns[:, :, place : place + 1] for place in (PRICE, PAYOFF, SUPPLY))
    columns[:, :, INCOME:] += price * saved - payoff * brought
    if not cohort.predetermined:
        # An equal transfer makes up for any wealth that the supply does not account for.
        planned = supply[..., supply.shape[-1] // 2, None]
        owned = np.concatenate([planned[-1:] + start.mean - usual.mean, planned[:-1]])
        columns[:, :, INCOME:] += payoff * (planned - owned)
        supply += saved
    table = fit_table(columns)

    markets = equilibrium.solved.markets._replace(table=table.reshape(1, -1, *table.shape[2:]))
    return Course(
        solved=equilibrium.solved._replace(markets=markets),
        calibrations=Calibrations(*(each.reshape(1, -1, each.shape[2]) for each in calibrations)),
        beta=beta,
        shifts=np.zeros(horizon + 1),
        slack=slack[:-1],
        mass=on_grids(move_mass, start.mass[None], start.wealth[None] + slack[0], equilibrium.wealth)[0],
    )


def _surpluses(cohort: Cohort, regimes: Array, first: Array) -> Array:
    """By period, how many more than usual are in each income state. That moves labour and taxes."""
    surpluses = [first]
    for last, regime in pairwise(regimes):
        surpluses.append(surpluses[-1] @ cohort.risk.income_transition[0, last, regime])
    if np.abs(surpluses[-1]).max() > LASTING_SURPLUS:
        raise AccuracyError("the start's shares of the income states, or types, never become the economy's.")
    return np.array(surpluses)


def _foreseeing(
    equilibrium: Equilibria, course: Course, outlook: Outlook, shifts: Array, device: Device
) -> Course:
    """With the policies of households who expect these shifts, each a step back from the next period's."""
    households, markets = equilibrium.solved
    shifts = np.append(shifts, 0.0)
    periods = len(shifts)
    nodes = markets.nodes + shifts[:, None, None] * [1, 0]
    tables = course.solved.markets.table.reshape(periods, *markets.table.shape[1:])
    budgets, unused = (each.repeat(periods, axis=0) for each in (outlook.budgets, outlook.weights))
    law = Law(*(each.repeat(periods, axis=0) for each in equilibrium.beliefs.law))
    look_ahead(law, nodes, tables, markets.origin.repeat(periods), budgets, unused)

    policy = households.policy.repeat(periods, axis=0)
    policy, beta, budgets, errors = device.put((policy, course.beta, budgets, np.zeros(1)))
    there, outlook = device.put((households, outlook._replace(iterations=1)))
    for t in reversed(range(periods - 1)):
        policy[t] = policy[t + 1]
        tomorrow = outlook._replace(beta=beta[t : t + 1], budgets=budgets[t + 1 : t + 2])
        iterate_policies(device, there._replace(policy=policy[t : t + 1]), tomorrow, errors)
    policy = device.get(policy).reshape(1, -1, *households.policy.shape[2:])
    households = households._replace(policy=policy, tolerance=np.minimum(households.tolerance, CLEARING))
    markets = course.solved.markets._replace(nodes=nodes.reshape(1, -1, 2))
    return course._replace(solved=Solutions(households, markets), shifts=shifts)


def _find_root(misses: Callable[[Array], Array], point: Array) -> Array | None:
    """Anderson's method on Newton's steps, which take each date's effects to be like the middle one's."""
    size = len(point)
    residual = misses(point)
    middle = size // 2
    column = (misses(point + PROBE * (np.arange(size) == middle)) - residual) / PROBE
    if not np.isfinite(column).all():
        return None
    jacobian = np.pad(column, size)[size + middle + np.arange(size)[:, None] - np.arange(size)]
    newton = -np.linalg.inv(jacobian)
    points = [point]
    steps = [newton @ residual]
    for _ in range(MOST_ITERATIONS):
        if np.abs(residual).max() < max(TOLERANCE * np.abs(point).max(), NOISE):
            return point
        changes = np.diff(steps, axis=0).T
        mixture = np.linalg.lstsq(changes, steps[-1])[0]
        step = steps[-1] - (np.diff(points, axis=0).T + changes) @ mixture
        for _ in range(8):
            if np.isfinite(residual := misses(point + step)).all():
                break
            step /= 4
        else:
            return None
        point = point + step
        points = [*points[-MEMORY:], point]
        steps = [*steps[-MEMORY:], newton @ residual]
    return None
