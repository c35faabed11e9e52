"""Greeks and ladders under a surface. Its smile moves with the forward, so each spot takes its own solve."""

import numpy as np

from fincompute.device.jit import Array
from fincompute.pde.batch import Batch
from fincompute.pde.lines import DECAY, DELTA, GAMMA, LADDER, PRICE
from fincompute.pde.problems import Problems
from fincompute.pde.schemes import Scheme

NO_LADDER = np.empty(0)
SPOT_BUMP = 0.1
"""Of the width over which a value bends."""
WIDEST = 0.1
LAG = 0.01
"""Of an option's life."""


def with_moving_smile(
    results: Array, scheme: Scheme, problems: Problems, refinement: Array, ladder: Array, greeks: bool
) -> Array:
    """Rows of results, from those with no ladder and a local vol that stays where it is."""
    options = problems.options
    spot = problems.market.spot
    moved = np.full((len(spot), LADDER + len(ladder)), np.nan)
    price = moved[:, PRICE] = results[:, PRICE]

    bump = SPOT_BUMP * np.minimum(scheme.spread(problems).core, WIDEST) * spot
    distance = np.abs(options.barrier - spot)
    is_near = problems.sees_today & (options.side != 0) & (distance > 0)
    bump = np.where(is_near, np.minimum(bump, distance / 2), bump)
    lag = LAG * scheme.clock.at(options.tau)
    variants = [(multiple * spot, problems.lag) for multiple in ladder]
    if greeks:
        variants += [(spot - bump, problems.lag), (spot + bump, problems.lag), (spot, lag)]
    if not variants:
        return moved

    spots, lags = np.hstack(variants)
    places = np.tile(np.arange(len(spot)), len(variants))
    others = problems.taken(places)
    others = others._replace(market=others.market._replace(spot=spots), lag=lags)
    prices = Batch(scheme, others, NO_LADDER).refined(spots, refinement[places]).results[:, PRICE]
    prices = prices.reshape(len(variants), -1)
    moved[:, LADDER:] = prices[: len(ladder)].T
    if greeks:
        down, up, later = prices[len(ladder) :]
        moved[:, DELTA] = (up - down) / (2 * bump)
        moved[:, GAMMA] = (up - 2 * price + down) / bump**2
        moved[:, DECAY] = (price - later) / lag
    return moved
