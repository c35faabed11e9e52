"""Greeks and ladders under a surface. Its smile moves with the forward, so each spot takes its own solve."""

import numpy as np

from fincompute.device.jit import Array
from fincompute.pde.batch import Batch
from fincompute.pde.lines import DECAY, DELTA, GAMMA, LADDER, PRICE
from fincompute.pde.problems import Problems
from fincompute.pde.schemes import Scheme
from fincompute.pde.timeline import READING, list_events

NO_LADDER = np.empty(0)
SPOT_BUMP = 0.25
"""Of the width over which a value bends. It is wide, since nodes that move sample a local vol anew."""
WIDEST_BUMP = 0.05
STENCILS = np.array([[-2, -1, 1, 2], [1, 2, 3, 4]])
"""Bumps to both sides, and away from a barrier that is near."""
SLOPES = np.array([[1, -8, 8, -1], [48, -36, 16, -3]]) / 12
BENDS = np.array([[-1, 16, 16, -1], [-104, 114, -56, 11]]) / 12
"""The weights of the changes in the price at each stencil's bumps."""
LAG = 0.02
"""Of the time to an option's first event."""


def with_moving_smile(
    results: Array, scheme: Scheme, problems: Problems, refinement: Array, ladder: Array, greeks: bool
) -> Array:
    """Rows of results, from those with no ladder and a local vol that stays where it is."""
    options = problems.options
    spot = problems.market.spot
    moved = np.full((len(spot), LADDER + len(ladder)), np.nan)
    moved[:, PRICE] = results[:, PRICE]

    events = list_events(problems, scheme.clock, scheme.steps)
    first, last = events.table[[events.first, events.last], READING]
    distance = np.abs(options.barrier / spot - 1)
    width = scheme.spread(problems).core
    before_first_date = np.hypot(width * np.sqrt(first / last), distance / 3)
    has_dates = (options.side != 0) & (problems.date_count > 0)
    width = np.where(has_dates, np.minimum(width, before_first_date), width)
    bump = np.minimum(SPOT_BUMP * width, WIDEST_BUMP)
    is_near = problems.sees_today & (options.side != 0) & (distance <= 2 * bump)
    away = np.where(options.is_beyond(spot), options.side, -options.side)
    bump = spot * bump * np.where(is_near, away, 1.0)
    stencil = is_near.astype(int)
    lag = LAG * first
    variants = [(multiple * spot, problems.lag) for multiple in ladder]
    if greeks:
        variants += [(spot + bump * each, problems.lag) for each in STENCILS[stencil].T]
        variants += [(spot, problems.lag), (spot, lag)]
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
        *bumped, price, later = prices[len(ladder) :]
        changes = np.array(bumped) - price
        moved[:, DELTA] = (SLOPES[stencil].T * changes).sum(axis=0) / bump
        moved[:, GAMMA] = (BENDS[stencil].T * changes).sum(axis=0) / bump**2
        moved[:, DECAY] = (price - later) / lag
    return moved
