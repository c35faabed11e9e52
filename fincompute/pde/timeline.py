"""Time, from an option's expiry back to now: its events, and the steps between them."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula, routine
from fincompute.device.maths import exp, sqrt
from fincompute.device.team import unsigned
from fincompute.models.clock import Clock
from fincompute.pde.market import NO_CURVE, Market
from fincompute.pde.problems import Problems
from fincompute.pde.terms import Terms

READING, BEFORE, DIVIDEND, STEPS = range(4)
"""An event's columns: the clock's reading at it and at the event before; its cash dividend, or 0 for a date;
and the coarsest grid's steps between the two."""
KNOT, GROWTH, LOG_DISCOUNT, YEARS = range(4)
"""The rows of a timeline, all of which are linear in the clock's reading between knots."""
FOREVER = 1e6
SAME_TIME = 1e-12


class Events(NamedTuple):
    """The options' dividends, dates and expiries, laid end to end. Each option's are in order of time."""

    table: Array
    first: Array
    last: Array
    """By option: its expiry."""
    steps: Array
    """By option, on the coarsest grid."""


def list_events(problems: Problems, clock: Clock, steps: int) -> Events:
    """On the same date a dividend comes first. A date that is now is left to whoever reads the grid.

    `steps` is for an option's whole life. A part of it takes these by the root of its share.
    """
    options = problems.options
    market = problems.market
    count = len(options.tau)
    amounts = market.cash_dividends.due_by(options.tau)
    payers, columns = np.nonzero(amounts > 0)
    owners = [payers]
    times = [np.broadcast_to(market.cash_dividends.tau, amounts.shape)[payers, columns]]
    for place, dates in options.dated().items():
        tau = options.tau[place]
        counts = (dates > 0) & ((dates < tau - SAME_TIME) | (options.side[place] != 0))
        times.append(np.minimum(dates[counts], tau))
        owners.append(np.full(counts.sum(), place))
    owner = np.concatenate([*owners, np.arange(count)])
    time = np.concatenate([*times, options.tau])
    dividend = np.zeros(len(time))
    dividend[: len(payers)] = amounts[payers, columns]

    order = np.lexsort((time, owner))
    owner = owner[order]
    reading = clock.at(time[order])
    first = owner.searchsorted(np.arange(count))
    last = np.append(first[1:], len(owner)) - 1
    before = np.roll(reading, 1)
    before[first] = 0.0
    share = (reading - before) / reading[last][owner]
    counts = np.ceil((steps - 1e-6) * np.sqrt(share))
    lag = problems.lag[owner]
    table = np.column_stack([reading - lag, np.maximum(before - lag, 0.0), dividend[order], counts])
    return Events(table, first, last, np.add.reduceat(counts, first).astype(int))


def make_timeline(market: Market, clock: Clock) -> Array:
    curve = market.curve or NO_CURVE
    years = np.union1d(np.append(curve.nodes, FOREVER), clock.tau)
    return np.array([clock.at(years), curve.growth(years), curve.log_discount(years), years])


class Moment(NamedTuple):
    growth: float
    """ln(forward / spot), before cash dividends."""
    discount: float
    frame: float
    """What a node's price has grown by."""


@routine
def knot_before(knots: Array, reading: float) -> int:
    """The start of the interval that holds it, or of the nearest one."""
    low = 0
    high = len(knots) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        if knots[unsigned(middle)] <= reading:
            low = middle
        else:
            high = middle
    return low


@formula
def _between(timeline: Array, row: int, knot: int, share: float) -> float:
    start: float = timeline[row, unsigned(knot)]
    end: float = timeline[row, unsigned(knot + 1)]
    return start + share * (end - start)


@routine
def moment_at(reading: float, terms: Terms, timeline: Array) -> Moment:
    reading += terms.lag if reading > 0.0 else 0.0
    knot = knot_before(timeline[KNOT], reading)
    share = (reading - timeline[KNOT, knot]) / (timeline[KNOT, knot + 1] - timeline[KNOT, knot])
    years = _between(timeline, YEARS, knot, share)
    growth = _between(timeline, GROWTH, knot, share) + terms.carry * years
    discount = exp(_between(timeline, LOG_DISCOUNT, knot, share) - terms.rate * years)
    return Moment(growth, discount, exp(growth) if terms.side == 0 else 1.0)


@formula
def steps_before(event: Array, level: int) -> int:
    return int(event[STEPS]) << level


class Step(NamedTuple):
    """It goes back in time, from the later reading of the clock to the earlier."""

    later: float
    earlier: float
    start: Moment
    end: Moment
    drift: float
    """Of the logarithm of a price, against the nodes."""


@routine
def step_from(event: Array, taken: int, level: int, terms: Terms, timeline: Array) -> Step:
    """The next after so many back from an event."""
    later = _reading_after(taken, event, level)
    earlier = _reading_after(taken + 1, event, level)
    start = moment_at(later, terms, timeline)
    end = moment_at(earlier, terms, timeline)
    return Step(later, earlier, start, end, start.growth - end.growth if terms.side else 0.0)


@formula
def _reading_after(taken: int, event: Array, level: int) -> float:
    """Steps start short, since an event leaves a kink or a jump.

    They are laid out in the root of time, so they are short near now too, where local vols change fastest.
    """
    share = (taken / steps_before(event, level)) ** 2
    root = (1.0 - share) * sqrt(event[READING]) + share * sqrt(event[BEFORE])
    return root * root


@formula
def node_growth(step: Step, terms: Terms) -> float:
    """Half way through a step, what an amount that grows with the forward has grown by against the nodes."""
    return exp(0.5 * (step.start.growth + step.end.growth)) if terms.side else 1.0
