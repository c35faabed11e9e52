"""How far each option's grid reaches, and where its nodes crowd. All of it is continuous in the inputs."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.pde.problems import Problems

LEAST_SPREAD = 1e-5
LEAST_LEFT = 0.02
"""However large the dividends, a grid reaches down only to this share of what it would without them."""


class Spread(NamedTuple):
    """What a model says of ln(price / forward) at each option's expiry."""

    core: Array
    """The width over which an option's value bends."""
    reach: Array
    """A path strays further with a chance of about one in a million."""


class Span(NamedTuple):
    """The fields of `Terms`."""

    low: Array
    high: Array
    centre: Array
    core: Array


def span_of(problems: Problems, spread: Spread, ladder: Array) -> Span:
    options = problems.options
    market = problems.market
    core = np.maximum(spread.core, LEAST_SPREAD)
    reach = np.maximum(spread.reach, 5 * LEAST_SPREAD)
    growth = market.growth(options.tau)
    due = market.dividends_due(options.tau) / market.spot
    lowest = np.log(ladder.min(initial=1.0))
    highest = np.log(ladder.max(initial=1.0))
    fall = -np.log(np.maximum(1 - due, LEAST_LEFT))

    strike = np.log(options.strike * np.exp(-growth) / market.spot + due / 2 + 1e-300)
    near_strike = np.clip(strike, lowest - 3 * core, highest + 3 * core)
    centre = (near_strike + np.clip(strike, lowest, highest)) / 2
    free = Span(lowest - reach - fall, highest + reach, centre, np.hypot(core, fall / 2))
    if not options.side.any():
        return free

    barrier = np.log(np.where(options.side != 0, options.barrier, market.spot) / market.spot)
    low = free.low + np.minimum(growth, 0.0)
    high = free.high + np.maximum(growth, 0.0)
    centre = np.clip(barrier, low, high)
    # The grid ends at a barrier that is always watched, even if the spot is already beyond it.
    is_above = problems.is_continuous & (options.side > 0)
    is_below = problems.is_continuous & (options.side < 0)
    low = np.where(is_below, centre, np.where(is_above, np.minimum(low, centre - reach), low))
    high = np.where(is_above, centre, np.where(is_below, np.maximum(high, centre + reach), high))
    # Between a barrier's dates, a value bends only as far as the price moves in that time.
    bend = core / np.sqrt(np.maximum(problems.date_count, 4))
    fixed = Span(low, high, centre, np.hypot(bend, centre / 2))
    return Span(*np.where(options.side == 0, free, fixed))
