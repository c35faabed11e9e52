"""What is known of an exercise rule before any regression: when it is fitted, and how it measures a path."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.models.model import Dynamics
from fincompute.montecarlo.contracts import Monitoring
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.exercise.rule import (
    CARRY,
    INTEREST,
    PREMIUM,
    RULE_WIDTH,
    SIGN,
    STRIKE,
    USUAL_SPREAD,
    Policy,
)
from fincompute.montecarlo.grid import TimeGrid
from fincompute.montecarlo.statistics import ExerciseTerms
from fincompute.montecarlo.views import SMALLEST_VOL

NEAR_EXPIRY = 1 / 4
"""In this last share of an option's variance, regressions crowd ever closer."""
CARRY_CHANGE = 0.25
RATE_CHANGE = 0.01
"""A rule is also fitted anew where the carry or the interest differs by that share, plus this rate."""


class Schedule(NamedTuple):
    """An option's dates. While it is learnt, the rule of a knot holds back to the one before."""

    dates: Array
    """Their numbers on the grid, from today to expiry."""
    knots: Array
    """The entries at which the rule is fitted, from today's on, and then expiry's."""
    blank: Policy
    """It exercises only at expiry."""
    nearest: Array
    """By entry, the knot whose rule it follows when it is priced."""
    may_exercise_today: bool

    def served_by(self, knot: int) -> slice:
        """The entries that are exercised by its rule: it, and those back to the knot before."""
        place = self.knots.searchsorted(knot)
        return slice(self.knots[place - 1] + 1 if place else 0, knot + 1)

    def hedged_by(self, knot: int) -> slice:
        """The entries whose hedge is fitted with it: it, and those up to the next knot."""
        return slice(knot, self.knots[self.knots.searchsorted(knot) + 1])


def direction_of(monitoring: Monitoring) -> int:
    """-1 if prices are negated, so that the worst asset is the leader."""
    return -1 if monitoring.underlying.on == "worst" else 1


def schedule_of(
    monitoring: Monitoring, assets: Sequence[Asset], correlation: Array, grid: TimeGrid, regressions: float
) -> Schedule:
    """`regressions` is about how many are to be spread over the option's life, if it has more dates."""
    dates = np.union1d(grid.monitored_dates(monitoring), [0, grid.dates(monitoring.tau)])
    times = grid.kept[dates]
    underlying = monitoring.underlying
    spots = [curve.spot for _, curve in assets]
    steady, by_vol, usual = np.array([_spreads(model, times) for model, _ in assets]).transpose(1, 2, 0)
    carries = np.expm1(np.diff([curve.growth(times) for _, curve in assets], append=np.nan).T)
    interest = -np.expm1(np.diff(np.log(assets[0].curve.discount(times)), append=np.nan))
    dates_left = np.arange(len(dates))[::-1]

    legs = direction_of(monitoring) * underlying.legs(spots)
    if isinstance(underlying.on, str):
        parts = np.sign(legs)
        usual_spread = usual @ np.abs(legs) / len(legs)
    else:  # each asset's part of a basket's spread is its own, times its correlation with the basket
        risks = legs * usual[0]
        spread = np.sqrt(max(risks @ correlation @ risks, 1e-30))
        parts = np.sign(legs) * np.clip(np.abs(correlation @ risks) / spread, 0.05, 1.0)
        usual_spread = usual @ (parts * legs)

    terms = ExerciseTerms(*monitoring.terms)
    sign = monitoring.side * direction_of(monitoring)
    rules = np.zeros((len(dates), RULE_WIDTH))
    rules[:, SIGN] = sign
    rules[:, STRIKE] = monitoring.side * terms.strike
    rules[:, USUAL_SPREAD] = usual_spread
    rules[:, INTEREST] = 1.0
    if sign > 0 or not isinstance(underlying.on, str):  # the payoff is convex, so waiting earns the forward's
        rules[:-1, INTEREST] = interest[:-1]
        rules[:-1, CARRY] = sign * (1 - interest[:-1]) / dates_left[:-1]
    rules[-1, [USUAL_SPREAD, PREMIUM]] = 1.0, -1.0
    outlooks = np.stack(
        [steady * parts, by_vol * parts, np.nan_to_num(carries) * dates_left[:, None]], axis=-1
    )

    rates = np.column_stack([carries[:, underlying.members], interest])
    knots, nearest = _knots(usual_spread**2, rates, np.diff(times), regressions)
    schedule = Schedule(
        dates, knots, Policy(rules, outlooks), nearest, bool(terms.at_any_time or monitoring.sees_today)
    )
    for knot in knots[:-1] if len(knots) < len(dates) else ():
        for table in schedule.blank:
            table[schedule.served_by(knot)] = table[knot]
    return schedule


def _spreads(model: Dynamics, times: Array) -> tuple[Array, Array, Array]:
    """Of the log price, from each time to the last: at no vol, for each unit of vol, and at a usual vol."""
    readings = model.own_time(times)
    left = readings[-1] - readings
    steady, by_variance = model.variance_ahead(left)
    steady = steady + SMALLEST_VOL**2 * left
    vol = max(*model.vols().values(), SMALLEST_VOL)
    usual = np.sqrt(steady + by_variance * vol**2)
    return np.sqrt(steady), (usual - np.sqrt(steady)) / vol, usual


def _knots(variances: Array, rates: Array, gaps: Array, regressions: float) -> tuple[Array, Array]:
    """And the `nearest`, from the variance left on each date, and the growth and interest to the next."""
    nearest = np.arange(len(variances))
    if len(gaps) <= 3 * regressions:
        return nearest, nearest
    knots = [len(gaps), len(gaps) - 1]
    while (knot := knots[-1]) > 0:
        most = variances[knot] + min(variances[knot] / NEAR_EXPIRY, variances[0]) / regressions
        room = CARRY_CHANGE * np.abs(rates[knot]) + RATE_CHANGE * gaps[knot]
        differs = (np.abs(rates[:knot] - rates[knot]) > room).any(axis=1)
        knots.append(earlier := int(np.flatnonzero(differs | (variances[:knot] > most)).max(initial=0)))
        # A later rule exercises too soon and an earlier one too late, so their biases cancel.
        between = slice(earlier + 1, knot)
        is_nearer = 2 * variances[between] > variances[earlier] + variances[knot]
        nearest[between] = np.where(is_nearer & bool(earlier and not differs[earlier]), earlier, knot)
    return np.array(knots[::-1]), nearest
