"""Today's book under what really happened between past dates."""

import numpy as np

from fincompute.device.jit import Array
from fincompute.market.prices import PriceHistory
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.vols.rule import LARGEST_MOVE, expected_moves, surprises_of, tenor_scale

REMEMBERED_DAYS = 300
"""An earlier return has no weight in a stock's vol."""


def past_losses(book: MarkedBook, history: PriceHistory, starts: Array, ends: Array, days: int = 0) -> Array:
    """Each position's loss under the moves from rows of the history to later ones, with a column a pair.

    A stock keeps its last price across a gap. So many trading days pass as well.
    """
    first = max(0, np.min(starts) - REMEMBERED_DAYS)
    log_prices = np.log(history.prices[: np.max(ends) + 1].T)
    latest = np.maximum.accumulate(np.isfinite(log_prices) * np.arange(log_prices.shape[1]), axis=1)
    log_prices = np.take_along_axis(log_prices, latest, axis=1)
    log_returns = np.nan_to_num(log_prices[:, ends] - log_prices[:, starts])

    moves = np.empty((len(book.vol_row), len(starts)))
    scale = tenor_scale(book.points.tau, days)[:, None]
    for stock, symbol, own in book.underlyings():
        daily = expected_moves(surprises_of(np.diff(log_prices[None, stock, first:])))[0]
        so_far = np.append(np.zeros(first + 1), daily.cumsum())
        moves[own] = np.clip(scale[own] * (so_far[ends] - so_far[starts]), -LARGEST_MOVE, LARGEST_MOVE)
        if vols := book.vols.get(symbol):
            quoted = vols.between(history.dates[starts], history.dates[ends], book.points.take(own), days)
            moves[own] = np.where(np.isnan(quoted), moves[own], scale[own] * quoted)
    return book.losses_given(log_returns, moves, days)
