"""The shocks to a book's vols under a diffusion, from its stocks' shocks and further normals."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula
from fincompute.device.launch import TeamKernel
from fincompute.device.precision import Real, approximation, exp
from fincompute.device.team import lanes
from fincompute.risk.book.drivers import VolWeights
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.vols.history import NO_HISTORY, VolHistory
from fincompute.risk.vols.rule import (
    COMMON_WEIGHT,
    LEVEL_NOISE,
    LEVERAGE,
    NOISES,
    OWN_WEIGHT,
    TURMOIL,
    USUAL_SIZE,
    skew_noise,
    surprises_of,
    tenor_scale,
    twist_noise,
)
from fincompute.risk.vols.sources import VolPoints

FEWEST_FITTED = 60
"""Returns, for vols to be fitted to their history."""
FURTHEST_NORMAL = 6.0


class DiffusedVols(NamedTuple):
    """Each vol follows its stock's return in standard deviations, that return's size, and three noises."""

    stocks: Array
    """Those that have options."""
    underlying: Array
    """Each vol's place among them."""
    loadings: Array
    """A row a vol and a column for each of the five, for a three-month option and one day."""

    @property
    def normals(self) -> int:
        """The first is common to all the stocks' levels."""
        return 1 + NOISES * len(self.stocks)

    @property
    def rows(self) -> int:
        """Of the shocks that `derive_vol_shocks` adds."""
        return (1 + NOISES) * len(self.stocks)

    def weights_at(self, book: MarkedBook, horizon: int, layout: "VolLayout") -> VolWeights:
        """Days' returns and noises add up, but a long return's size says no more than one day's does."""
        own = layout.first_shock + (1 + NOISES) * self.underlying[:, None] + np.arange(1 + NOISES)
        weight = self.loadings * tenor_scale(book.points.tau, horizon)[:, None]
        weight[:, [0, 2, 3, 4]] *= math.sqrt(horizon)
        weight[:, 0] *= layout.per_vol[self.underlying]
        return VolWeights(np.column_stack([layout.stock_rows[self.underlying], own]), weight)

    def exposures(self, book: MarkedBook, horizon: int, layout: "VolLayout") -> tuple[Array, Array]:
        """The book's gains through its vols: from the shock of each of the `stocks`, and from each normal."""
        gains = np.zeros((len(self.stocks), 2 + NOISES))
        np.add.at(
            gains, self.underlying, book.vegas()[:, None] * self.weights_at(book, horizon, layout).weight
        )
        own = gains[:, 2:] * [OWN_WEIGHT, 1, 1]
        return gains[:, 0], np.append(COMMON_WEIGHT * gains[:, 2].sum(), own)


def diffused_vols(book: MarkedBook, window: int) -> DiffusedVols:
    stocks, underlying = np.unique(book.vol_row, return_inverse=True)
    tau, moneyness, _ = book.points
    constants = np.broadcast_to([LEVERAGE, TURMOIL, LEVEL_NOISE], (len(tau), 3))
    loadings = np.column_stack([constants, twist_noise(tau), skew_noise(moneyness)])
    for _, symbol, own in book.underlyings():
        history = book.vols.get(symbol, NO_HISTORY)
        dates = fitted_days(book, symbol, window)
        if any(history.days_by_source(dates)):
            closes = history.closes[None, history.dates <= book.day]
            surprises = surprises_of(np.diff(np.log(closes)))[0, -len(dates) :]
            loadings[own] = _fitted_loadings(history, book.points.take(own), dates, surprises)
    return DiffusedVols(stocks, underlying, loadings)


def fitted_days(book: MarkedBook, symbol: str, window: int) -> Array:
    """The dates of the moves to which a diffusion's vols are fitted. None are, if too few are known."""
    known = book.vols.get(symbol, NO_HISTORY).dates[1:]
    dates: Array = known[known <= book.day][-window:]
    return dates if len(dates) >= FEWEST_FITTED else dates[:0]


def _fitted_loadings(history: VolHistory, points: VolPoints, dates: Array, surprises: Array) -> Array:
    """A regression of the moves that a replay would take, and the principal components of what it leaves."""
    corners = history.corners(points)
    nodes, rows = np.unique(corners.nodes, return_inverse=True)
    known, *sizes = history.daily_moves(nodes, dates, surprises, is_filtered=True)
    regressors = np.array([surprises, np.abs(surprises) - USUAL_SIZE])
    slopes = np.linalg.lstsq(regressors.T, known.T)[0].T
    left = np.hstack([known - slopes @ regressors, *sizes]) / math.sqrt(len(dates))

    interpolation = np.zeros((len(points.tau), len(nodes)))
    np.put_along_axis(interpolation, rows.reshape(-1, 4), corners.weights, axis=1)
    root = interpolation @ np.linalg.qr(left.T).R.T
    components = root @ np.linalg.svd(root, full_matrices=False).Vh[:NOISES].T
    components *= np.where(components.sum(axis=0) < 0, -1, 1)  # the first is the level, which stocks share
    return np.hstack(
        [interpolation @ slopes, np.pad(components, [(0, 0), (0, NOISES - components.shape[1])])]
    )


class VolLayout(NamedTuple):
    """Where a slab has what the vols need. The arrays have an entry for each stock that has options."""

    stock_rows: Array
    per_vol: Array
    """One over the stock's vol."""
    first_normal: int
    first_shock: int


def _log_stretch(square: float) -> float:
    """Of Student's t with four degrees of freedom and unit variance, over the normal of the same quantile."""
    normal = math.sqrt(square)
    tail = NormalDist().cdf(-normal)
    root = 2 * math.sqrt(tail * (1 - tail))
    return math.log(math.sqrt(2 * (math.cos(math.acos(root) / 3) / root - 1)) / normal)


_stretch_exponent = approximation(_log_stretch, 0.0, FURTHEST_NORMAL**2, 9)


@formula
def _heavy(normal: Real) -> Real:
    square = min(normal * normal, type(normal)(FURTHEST_NORMAL**2))
    return normal * exp(_stretch_exponent(square))


@TeamKernel
def derive_vol_shocks(slab: int, _slot: int, layout: VolLayout, normals: Array, shocks: Array) -> None:
    """For each stock, a row for its return's size and then one for each noise."""
    real = shocks.dtype.type
    common = normals[slab, layout.first_normal]
    for i in lanes(len(common)):
        common[i] = real(COMMON_WEIGHT) * _heavy(common[i])
    for stock in range(len(layout.stock_rows)):
        first = layout.first_shock + (1 + NOISES) * stock
        shock = shocks[slab, layout.stock_rows[stock]]
        per_vol = layout.per_vol[stock]
        size = shocks[slab, first]
        for i in lanes(len(common)):
            size[i] = abs(shock[i]) * per_vol - real(USUAL_SIZE)
        for noise in range(NOISES):
            normal = normals[slab, layout.first_normal + 1 + NOISES * stock + noise]
            heavy = shocks[slab, first + 1 + noise]
            for i in lanes(len(common)):
                heavy[i] = _heavy(normal[i])
        level = shocks[slab, first + 1]
        for i in lanes(len(common)):
            level[i] = common[i] + real(OWN_WEIGHT) * level[i]
