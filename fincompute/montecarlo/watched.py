"""A tile's paths as one contract sees them, and the loops over its dates."""

from collections.abc import Callable
from typing import NamedTuple

from fincompute.device.jit import Array, formula, on_gpu
from fincompute.device.precision import Real, exp, quotient
from fincompute.device.team import lanes, unsigned
from fincompute.models.model import Key
from fincompute.montecarlo.columns import HALF, QUARTER, TILE, read_lane, write_lane


class WatchedPaths(NamedTuple):
    """Those of its underlying, in one view."""

    key: Key
    log_returns: Array
    """This and the variances are those of `TileRows`, with a row a date and a column a path."""
    variances: Array
    discounts: Array
    """By date."""
    dates: Array
    """The contract's own."""
    leans: Array
    """For each of them, the `lean` of the interval that it ends."""
    sharpness: Array
    """For each of them, that of the `smooth_step` at its barrier."""
    smooth: bool
    """Whether jumps in the payoff are smoothed, as they are for Greeks."""
    terms: Array
    """Those of its `Monitoring`, and then its schedule."""
    expiry: int
    continuous: bool
    side: Real
    """1 looks up, and -1 down."""
    level: Real
    """The log return at which a barrier is touched."""
    spot: Real
    size: Real
    """0, unless it is a spread. That has no logarithm, so its "log returns" are changes in units of this."""
    bump: Real
    """A factor on every price. It is kept apart from the spot, where rounding would spoil a gamma."""
    log_bump: Real
    """What to take off a log return among the `terms`, so that the price it stands for does not move."""


class Interval(NamedTuple):
    """From one of a contract's dates to the next. Under continuous monitoring it is one step or two."""

    number: int
    start: int
    middle: int
    """The date between two steps, or else 0, whose variance is 0."""
    end: int
    lean: Real
    """What a bridge's variance gains for each unit of log price that it travels to a level and back.

    The variance moves with the price, so a path that reaches the level does not keep that of its two ends.
    On average it is a quarter of that journey away from them.
    """


@formula
def price_at(paths: WatchedPaths, log_return: Real) -> Real:
    """Before the bump."""
    return paths.spot + paths.size * log_return if paths.size else paths.spot * exp(log_return)


@formula
def growth_to_expiry(paths: WatchedPaths, date: int) -> Real:
    """What a payment on that date is worth at expiry."""
    return quotient(paths.discounts[unsigned(date)], paths.discounts[paths.expiry])


@formula
def interval_to(paths: WatchedPaths, number: int) -> Interval:
    start = paths.dates[unsigned(number - 1)] if number else 0
    end = paths.dates[unsigned(number)]
    middle = end - 1 if end - start == 2 else 0
    lean = paths.leans[unsigned(number)]
    return Interval(unsigned(number), unsigned(start), unsigned(middle), unsigned(end), lean)


def over_dates(
    update: Callable[[Real, WatchedPaths, Interval, int], Real],
) -> Callable[[WatchedPaths, Array], None]:
    """`(paths, out)` sets `out[path] = update(out[path], paths, interval, path)` for every interval."""

    @formula
    def in_registers(paths: WatchedPaths, out: Array) -> None:
        for lane in lanes(QUARTER):
            a, b, c, d = read_lane(out, lane)
            for number in range(len(paths.dates)):
                interval = interval_to(paths, number)
                a = update(a, paths, interval, lane)
                b = update(b, paths, interval, lane + QUARTER)
                c = update(c, paths, interval, lane + HALF)
                d = update(d, paths, interval, lane + HALF + QUARTER)
            write_lane(out, lane, (a, b, c, d))

    @on_gpu(in_registers)
    @formula
    def over_rows(paths: WatchedPaths, out: Array) -> None:
        for number in range(len(paths.dates)):
            interval = interval_to(paths, number)
            for path in lanes(TILE):
                out[path] = update(out[path], paths, interval, path)

    return over_rows
