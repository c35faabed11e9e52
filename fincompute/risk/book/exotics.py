"""A book's exotic trades, valued by the pricers of `fincompute book` at a few moves and interpolated between.

A trade has a table for each underlying's spot and vol together. One on several underlyings has a further
table for each pair of spots, and for each vol with another spot, of what the two moves add to each alone.
"""

from collections.abc import Iterator, Mapping
from itertools import combinations, permutations
from typing import Any, NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.market.portfolio import Portfolio
from fincompute.market.prices import PriceHistory
from fincompute.risk.book.smiles import fitted_vols
from fincompute.risk.book.tables import Axis, Tables
from fincompute.risk.book.terms import LEAST_VOL, years_to_expiry
from fincompute.risk.vols.rule import SHORTEST_TENOR
from fincompute.risk.vols.sources import VolPoints

NODES = 65
"""Along each side of a table."""
OWN_PRICED = (5, 17)
PAIR_PRICED = (9, 9)
CROSS_PRICED = (5, 9)
"""The nodes at which a trade is priced, down and across."""
CORRELATED_DAYS = 1000


class ExoticMarket(NamedTuple):
    moment: np.datetime64
    spots: Mapping[str, float]
    fits: Mapping[str, Any]
    history: PriceHistory | None
    covariance: Any
    """From places among the portfolio's symbols to a given model's covariances. None takes the history's."""


class _Trade(NamedTuple):
    place: int
    spots: Array
    vols: Array
    """These two are places among the `Drivers`, with one for each underlying."""
    correlation: Array | None


class Exotics:
    """Their vols are the drivers from `first_vol` on."""

    exact_scenarios = 64

    def __init__(self, portfolio: Portfolio, market: ExoticMarket, first_vol: int) -> None:
        self.places = np.flatnonzero(portfolio.is_exotic)
        self._portfolio = portfolio
        self._market = market._replace(covariance=None)
        self._first_vol = first_vol
        stocks = [
            list(map(portfolio.symbols.index, each.underlyings)) for each in portfolio.exotic[self.places]
        ]
        counts = list(map(len, stocks))
        self.vol_row = np.concatenate(stocks)
        self.vol_position = self.places.repeat(counts)
        vols = np.split(first_vol + np.arange(sum(counts)), np.cumsum(counts)[:-1])
        self._trades = [
            _Trade(place, np.array(own), its_vols, _correlation(market, own))
            for place, own, its_vols in zip(self.places.tolist(), stocks, vols, strict=True)
        ]
        self.points = self._points()

    def _points(self) -> VolPoints:
        """A trade's vols move as those at the money at its expiry."""
        tau = np.maximum(
            years_to_expiry(self._portfolio, self._market.moment)[self.vol_position], SHORTEST_TENOR
        )
        vol = self._portfolio.vol[self.vol_position]
        for leg in np.flatnonzero(np.isnan(vol)):
            if fit := self._market.fits.get(self._portfolio.symbols[self.vol_row[leg]]):
                [vol[leg]] = fitted_vols(fit.model, tau[[leg]], np.zeros(1))
        return VolPoints(tau, np.zeros(len(tau)), np.fmax(vol, LEAST_VOL))

    def worth(self, moves: Array, days: int) -> Array:
        return np.array(
            [self._values(each, moves[each.spots], moves[each.vols], days) for each in self._trades]
        )

    def tables(self, days: int, reach: Array | None = None) -> Tables:
        parts = [table for trade in self._trades for table in self._tables_of(trade, days, reach)]
        places, downs, acrosses, worth = zip(*parts, strict=True)
        down, across = (Axis(*map(np.concatenate, zip(*each, strict=True))) for each in (downs, acrosses))
        return Tables(
            np.array(places), self._portfolio.rate_rows[list(places)], down, across, np.array(worth)
        )

    def _tables_of(
        self, trade: _Trade, days: int, reach: Array | None
    ) -> Iterator[tuple[int, Axis, Axis, Array]]:
        """All its scenarios are priced in one call, so that they share their random numbers."""
        count = len(trade.spots)
        axes = self._axes(trade, days, reach)
        sides = [(count + each, each, OWN_PRICED) for each in range(count)]
        sides += [(*pair, PAIR_PRICED) for pair in combinations(range(count), 2)]
        sides += [(count + vol, spot, CROSS_PRICED) for vol, spot in permutations(range(count), 2)]
        scenarios = []
        for down, across, (height, breadth) in sides:
            moves = np.zeros((2 * count, height, breadth))
            moves[down] = axes[down].nodes(height).T
            moves[across] = axes[across].nodes(breadth)
            scenarios.append(moves.reshape(2 * count, -1))
        every = np.hstack(scenarios)
        values = self._values(trade, every[:count], every[count:], days)

        ends = np.cumsum([each.shape[1] for each in scenarios])
        for number, ((down, across, shape), flat) in enumerate(
            zip(sides, np.split(values, ends), strict=False)
        ):
            priced = flat.reshape(shape)
            row, column = shape[0] // 2, shape[1] // 2
            if number >= count:
                priced = priced - priced[[row]] - priced[:, [column]] + priced[row, column]
            elif number:
                priced = priced - priced[row, column]
            yield trade.place, axes[down], axes[across], _refined(priced, axes[down], axes[across])

    def _axes(self, trade: _Trade, days: int, reach: Array | None) -> list[Axis]:
        """Of its spots, and then of its vols."""
        tau, _, vol = self.points.take(trade.vols - self._first_vol)
        both = Axis.of_spots(trade.spots, vol, days), Axis.of_vols(trade.vols, tau, days)
        return [
            Axis(*each).reaching(reach)
            for axis in both
            for each in zip(*(column[:, None] for column in axis), strict=True)
        ]

    def _values(self, trade: _Trade, spot_moves: Array, vol_moves: Array, days: int) -> Array:
        from fincompute.book.scenarios import trade_values  # slow to import

        moment, spots, fits, history, _ = self._market
        terms = self._portfolio, trade.place, moment, spots, fits, spot_moves, vol_moves, days
        return trade_values(*terms, history=history, correlation=trade.correlation)


def _correlation(market: ExoticMarket, stocks: list[int]) -> Array | None:
    if len(stocks) == 1:
        return None
    if market.covariance:
        covariance = market.covariance(stocks)
    elif market.history:
        returns = np.diff(np.log(market.history.prices[-CORRELATED_DAYS - 1 :, stocks]), axis=0)
        returns = returns[np.isfinite(returns).all(axis=1)]
        covariance = returns.T @ returns
    else:
        return None
    vols = np.sqrt(np.diag(covariance))
    return covariance / np.outer(vols, vols) if vols.all() else None


def _refined(priced: Array, down: Axis, across: Axis) -> Array:
    """By Akima's cubics, since a spline would ring beside a barrier."""
    from scipy.interpolate import Akima1DInterpolator

    for axis, side in enumerate((down, across)):
        [coarse], [fine] = side.nodes(priced.shape[axis]), side.nodes(NODES)
        priced = Akima1DInterpolator(coarse, priced, axis, method="makima", extrapolate=True)(fine)
    return priced
