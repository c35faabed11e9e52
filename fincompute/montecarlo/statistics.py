"""What contracts see of a tile of paths: prices, averages, extremes, returns and the survival of barriers."""

import math
from typing import NamedTuple

from fincompute.device.jit import Array, formula, routine
from fincompute.device.philox import random_words, uniform
from fincompute.device.precision import Real, exp, log, quotient, sqrt
from fincompute.device.team import lanes
from fincompute.montecarlo.columns import TILE
from fincompute.montecarlo.draws import EXTREME_STREAM
from fincompute.montecarlo.payoffs import smooth_step
from fincompute.montecarlo.scratch import fill
from fincompute.montecarlo.watched import Interval, WatchedPaths, growth_to_expiry, over_dates, price_at

FINAL, AVERAGE, GEOMETRIC_AVERAGE, EXTREME, RANGE, FUNCTION, KNOCK_OUT, KNOCK_IN = range(8)
CASH_FLOWS, CLIPPED_RETURNS, SQUARED_RETURNS, AUTOCALL, EXERCISE = range(8, 13)
ON_RATIOS = frozenset({GEOMETRIC_AVERAGE, CLIPPED_RETURNS, SQUARED_RETURNS, AUTOCALL})
"""Those that need an underlying which stays above 0."""


class ExerciseTerms(NamedTuple):
    """The `Monitoring.terms` of an option that may be exercised early."""

    strike: float
    at_any_time: float
    """1 if its dates only stand for that, and else 0."""


class ReturnTerms(NamedTuple):
    """The `WatchedPaths.terms` of a sum over returns."""

    accrued: Real
    cap: Real
    """On the whole sum."""
    lowest: Real = -math.inf
    """This and the next clip each return."""
    highest: Real = math.inf
    last: Real = 0.0
    """The log return from which the first return is measured."""
    has_started: Real = 1.0
    """0 if the first date only starts the first return."""

    def reach(self, statistic: int, dates: int) -> tuple[float, float]:
        """The least and the most that the sum can come to, over so many dates."""
        count = dates - 1 + self.has_started
        least = 0.0 if statistic == SQUARED_RETURNS else max(self.lowest, -1.0)
        return min(self.accrued + count * least, self.cap), min(self.accrued + count * self.highest, self.cap)


@formula
def read_return_terms(terms: Array) -> ReturnTerms:
    return ReturnTerms(terms[0], terms[1], terms[2], terms[3], terms[4], terms[5])


@formula
def bridge_of(paths: WatchedPaths, interval: Interval, path: int) -> tuple[Real, Real, Real]:
    """A Brownian bridge's first and last log returns, and its variance."""
    variance = paths.variances[interval.middle, path] + paths.variances[interval.end, path]
    return paths.log_returns[interval.start, path], paths.log_returns[interval.end, path], variance


@over_dates
@formula
def sum_prices(total: Real, paths: WatchedPaths, interval: Interval, path: int) -> Real:
    return total + price_at(paths, paths.log_returns[interval.end, path])


@over_dates
@formula
def sum_log_returns(total: Real, paths: WatchedPaths, interval: Interval, path: int) -> Real:
    return total + paths.log_returns[interval.end, path]


@formula
def clipped_return(log_return: Real, terms: ReturnTerms) -> Real:
    return min(max(exp(log_return) - type(log_return)(1), terms.lowest), terms.highest)


@formula
def move_over(paths: WatchedPaths, interval: Interval, path: int) -> Real:
    return paths.log_returns[interval.end, path] - paths.log_returns[interval.start, path]


@over_dates
@formula
def sum_clipped_returns(total: Real, paths: WatchedPaths, interval: Interval, path: int) -> Real:
    """After the first, which alone depends on the spot."""
    clipped = clipped_return(move_over(paths, interval, path), read_return_terms(paths.terms))
    return total + clipped if interval.number else total


@over_dates
@formula
def sum_squared_returns(total: Real, paths: WatchedPaths, interval: Interval, path: int) -> Real:
    """Likewise."""
    move = move_over(paths, interval, path)
    return total + move * move if interval.number else total


@over_dates
@formula
def discrete_extreme(extreme: Real, paths: WatchedPaths, interval: Interval, path: int) -> Real:
    """The largest log return times the side."""
    return max(extreme, paths.side * paths.log_returns[interval.end, path])


@over_dates
@formula
def continuous_extreme(extreme: Real, paths: WatchedPaths, interval: Interval, path: int) -> Real:
    """Likewise, with the extreme of a Brownian bridge drawn from its own law."""
    real = type(paths.spot)
    key = paths.key
    before, after, variance = bridge_of(paths, interval, path)
    word = random_words(key.seed, key.path + path, interval.end, key.stream + EXTREME_STREAM)[0]
    move = after - before
    exponential = abs(log(uniform(real, word)))
    gain = exponential * interval.lean
    journey = max(gain + sqrt(gain * gain + move * move + real(2) * variance * exponential), abs(move))
    return max(extreme, real(0.5) * (paths.side * (before + after) + journey))


@over_dates
@formula
def discrete_survival(alive: Real, paths: WatchedPaths, interval: Interval, path: int) -> Real:
    real = type(paths.spot)
    room = paths.side * (paths.level - paths.log_returns[interval.end, path])
    return alive * smooth_step(room, paths.sharpness[interval.number] if paths.smooth else real(0))


@over_dates
@formula
def continuous_survival(alive: Real, paths: WatchedPaths, interval: Interval, path: int) -> Real:
    """The chance that a Brownian bridge stays short of the level."""
    real = type(paths.spot)
    before, after, variance = bridge_of(paths, interval, path)
    room = (paths.level - before) * (paths.level - after)
    journey = abs((paths.level - before) + (paths.level - after))
    missed = real(1) - exp(quotient(real(-2) * room, max(variance + interval.lean * journey, real(0))))
    return alive * missed if room > real(0) else real(0)


@routine
def set_prices(paths: WatchedPaths, log_returns: Array, out: Array) -> None:
    for i in lanes(TILE):
        out[i] = paths.bump * price_at(paths, log_returns[i])


@formula
def list_prices(paths: WatchedPaths, has_payments: bool, spare: Array, out: Array) -> int:
    """Give a user's function a row a path: the fixings and the prices to come, then room for any payments.

    Return how many prices there are.
    """
    past = len(paths.terms)
    count = past + len(paths.dates)
    for number in range(count):
        if number < past:
            fill(spare, paths.terms[number])
        else:
            set_prices(paths, paths.log_returns[paths.dates[number - past]], spare)
        for i in lanes(TILE):
            out[i, number] = spare[i]
            if has_payments:
                out[i, count + number] = 0
    return count


@formula
def add_payments(paths: WatchedPaths, listed: Array, out: Array) -> None:
    """Add what a user's function pays on the dates to come, as of expiry."""
    first = 2 * len(paths.terms) + len(paths.dates)
    for number in range(len(paths.dates)):
        growth = growth_to_expiry(paths, paths.dates[number])
        for i in lanes(TILE):
            out[i] += growth * listed[i, first + number]


@routine
def gather(statistic: int, paths: WatchedPaths, out: Array) -> None:
    """The pass over the dates behind a statistic. It is the same whatever the bump."""
    is_extreme = statistic in (EXTREME, RANGE)
    fill(out, -math.inf if is_extreme else 0.0)
    if statistic == AVERAGE:
        sum_prices(paths, out)
    elif statistic == GEOMETRIC_AVERAGE:
        sum_log_returns(paths, out)
    elif statistic == CLIPPED_RETURNS:
        sum_clipped_returns(paths, out)
    elif statistic == SQUARED_RETURNS:
        sum_squared_returns(paths, out)
    elif is_extreme and paths.continuous:
        continuous_extreme(paths, out)
    elif is_extreme:
        discrete_extreme(paths, out)


@routine
def observe(statistic: int, paths: WatchedPaths, gathered: Array, out: Array) -> None:
    """Set `out` to each path's statistic, with its past. A barrier's is the final price."""
    real = out.dtype.type
    count = real(len(paths.dates))
    final = paths.log_returns[paths.expiry]
    has_past = len(paths.terms) > 0
    if statistic == AVERAGE:
        for i in lanes(TILE):
            out[i] = paths.bump * (gathered[i] / count)
    elif statistic == GEOMETRIC_AVERAGE:  # its terms are the number of fixings, and their sum
        fixings = paths.terms[0] if has_past else real(0)
        past = paths.terms[1] - fixings * paths.log_bump if has_past else real(0)
        share = real(1) / (fixings + count)
        for i in lanes(TILE):
            out[i] = paths.bump * price_at(paths, share * (gathered[i] + past))
    elif statistic in (EXTREME, RANGE):  # its term is the extreme so far, times the side
        past = paths.terms[0] - paths.side * paths.log_bump if has_past else real(0)
        for i in lanes(TILE):
            out[i] = paths.bump * price_at(paths, paths.side * max(gathered[i], past))
        if statistic == RANGE:
            for i in lanes(TILE):
                out[i] = paths.side * (out[i] - paths.bump * price_at(paths, final[i]))
    elif statistic in (CLIPPED_RETURNS, SQUARED_RETURNS):
        terms = read_return_terms(paths.terms)
        first = paths.log_returns[paths.dates[0] if count else 0]
        weight = terms.has_started if count else real(0)
        for i in lanes(TILE):
            move = first[i] + (paths.log_bump - terms.last)
            own = clipped_return(move, terms) if statistic == CLIPPED_RETURNS else move * move
            out[i] = min(gathered[i] + (terms.accrued + weight * own), terms.cap)
    else:
        set_prices(paths, final, out)


@routine
def chance_in_force(statistic: int, paths: WatchedPaths, out: Array) -> None:
    """Set `out` to the chance that no barrier has made the option void, given the path on its dates.

    For an autocallable, it is the chance that it has not knocked in.
    """
    if statistic not in (KNOCK_OUT, KNOCK_IN, AUTOCALL):
        fill(out, 1.0)
        return
    is_crossed = paths.side * paths.level <= (0 if paths.continuous else -math.inf)
    fill(out, 0.0 if is_crossed else 1.0)
    if not paths.continuous:
        discrete_survival(paths, out)
    elif not is_crossed:
        continuous_survival(paths, out)
    if statistic == KNOCK_IN:
        for i in lanes(TILE):
            out[i] = out.dtype.type(1) - out[i]
