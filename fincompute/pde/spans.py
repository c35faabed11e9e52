"""How far each option's grid reaches, and where its nodes crowd. All of it is continuous in the inputs."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.pde.problems import Problems

LEAST_SPREAD = 1e-5
MOST_REACH = 25.0
"""A price rises by exp(x) with a chance of at most exp(-x), whatever its vol."""
MARGIN = 0.75
"""Of the reach, around a spot. Values are all but linear at a grid's ends, so a few paths may get there."""
LEAST_LEFT = 0.02
"""However large the dividends, a grid reaches down only to this share of what it would without them."""


class Spread(NamedTuple):
    """What a model says of ln(price / forward) at each option's expiry."""

    core: Array
    """The width over which an option's value bends."""
    reach: Array
    """A path strays further with a chance of about one in a million."""
    moves_with_spot: bool = False
    """Whether the vols do, as a surface's."""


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
    reach = np.clip(spread.reach, 5 * LEAST_SPREAD, MOST_REACH)
    growth = market.growth(options.tau)
    due = market.dividends_due(options.tau) / market.spot
    lowest = np.log(ladder.min(initial=1.0)) - MARGIN * reach
    highest = np.log(ladder.max(initial=1.0)) + MARGIN * reach

    # Nodes are tied to the strike, so another spot is read off the same grid, and its price is smooth.
    # But if the vols move with the spot, it is smoother for the nodes to move with them.
    strike = np.log(options.strike * np.exp(-growth) / market.spot + due / 2 + 1e-300)
    centre = np.zeros_like(strike) if spread.moves_with_spot else np.clip(strike, lowest, highest)
    fall = -np.log(np.maximum(1 - due * np.exp(-centre), LEAST_LEFT))
    low = np.minimum(centre - 2 * MARGIN * reach, lowest) - fall
    high = np.maximum(centre + 2 * MARGIN * reach, highest)
    free = Span(low, high, centre, np.hypot(core, fall / 2))
    if not options.side.any():
        return free

    barrier = np.log(np.where(options.side != 0, options.barrier, market.spot) / market.spot)
    low = lowest - (1 - MARGIN) * reach + np.minimum(growth, 0.0) + np.log(np.maximum(1 - due, LEAST_LEFT))
    high = highest + (1 - MARGIN) * reach + np.maximum(growth, 0.0)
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
