"""The moves of a book's vols beside each past day that is replayed."""

import math
import zlib
from functools import cache
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.market.symbols import spelling_key
from fincompute.risk.book.drivers import VolWeights
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.vols.history import NO_HISTORY
from fincompute.risk.vols.rule import (
    COMMON_WEIGHT,
    NOISES,
    OWN_WEIGHT,
    surprises_of,
    tenor_scale,
)

COPIES = 4
"""Scenarios for each past day, which differ in the noise of their vols."""
NOISE_POOL = 2**17


class ReplayedVols(NamedTuple):
    moves: Array
    """A row for each node of the underlyings' grids that the book needs, and `COPIES` columns a day."""
    weights: VolWeights
    """For a three-month option and one day. Rows count from the first of `moves`."""

    def weights_at(self, book: MarkedBook, horizon: int) -> VolWeights:
        """In shocks that have these rows after the stocks'."""
        scale = tenor_scale(book.points.tau, horizon)[:, None]
        return VolWeights(book.stock_count + self.weights.row, scale * self.weights.weight)


def replayed_vols(book: MarkedBook, dates: Array, returns: Array, is_filtered: bool) -> ReplayedVols:
    """For the days that end on these dates. `returns` has a row a stock, and may start earlier."""
    weights = VolWeights(np.empty((len(book.vol_row), 4), np.intp), np.empty((len(book.vol_row), 4)))
    common = _noise("", dates)
    tables: list[Array] = []
    for stock, symbol, own in book.underlyings():
        history = book.vols.get(symbol, NO_HISTORY)
        corners = history.corners(book.points.take(own))
        nodes, rows = np.unique(corners.nodes, return_inverse=True)
        weights.row[own] = sum(map(len, tables)) + rows.reshape(-1, 4)
        weights.weight[own] = corners.weights

        surprises = surprises_of(np.log1p(returns[None, stock]))[0, -len(dates) :]
        known, *sizes = history.daily_moves(nodes, dates, surprises, is_filtered)
        level, twist, skew = (_noise(f"{spelling_key(symbol)} {noise}", dates) for noise in range(NOISES))
        noises = COMMON_WEIGHT * common + OWN_WEIGHT * level, twist, skew
        moves = known[:, :, None] + sum(
            size[:, :, None] * noise for size, noise in zip(sizes, noises, strict=True)
        )
        tables.append(moves.reshape(len(nodes), -1).astype(np.float32))
    return ReplayedVols(np.vstack(tables), weights)


def _noise(name: str, dates: Array) -> Array:
    """A row a date. It depends on nothing else, so that neither other positions nor later days change it."""
    first = zlib.crc32(name.encode()) + COPIES * dates.astype("datetime64[D]").astype(np.int64)
    return _noise_pool()[(first[:, None] + np.arange(COPIES)) % NOISE_POOL]


@cache
def _noise_pool() -> Array:
    return np.random.default_rng(0).standard_t(4, NOISE_POOL) * math.sqrt(0.5)
