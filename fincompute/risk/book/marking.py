"""A portfolio at one moment's prices: what each position is worth, now and after any moves."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.market.portfolio import Portfolio
from fincompute.market.portfolio.positions import AT_HOME
from fincompute.market.prices import PriceHistory
from fincompute.market.symbols import listing
from fincompute.montecarlo.curve import Calibrated
from fincompute.risk.book.derivatives import Amounts, Costly, option_positions
from fincompute.risk.book.drivers import Drivers, VolWeights
from fincompute.risk.book.exotics import ExoticMarket, Exotics
from fincompute.risk.book.moves import Moves
from fincompute.risk.book.premiums import Premiums, may_pay_to_exercise, premiums_of
from fincompute.risk.book.revaluation import StockPositions, Valuation, scenario_losses
from fincompute.risk.book.terms import LEAST_VOL, NO_OPTIONS, option_terms
from fincompute.risk.vols.history import VolHistory
from fincompute.risk.vols.sources import VolPoints

TAIL_DEVIATIONS = 2.33
"""A move of so many standard deviations is the normal's 99% quantile."""
VOL_BUMP = 0.1
NO_HISTORIES: Mapping[str, VolHistory] = MappingProxyType({})


class Sensitivities(NamedTuple):
    """For each stock, a gain of `slope r + curvature r^2 / 2` from its simple return r."""

    slope: Array
    curvature: Array


class MarkedBook:
    """A portfolio marked to market. `spots` has an entry a symbol, NaN where none is needed.

    Only exotics need the `history`, for their past, and a given model's `covariance` of some of the stocks.
    """

    def __init__(
        self,
        portfolio: Portfolio,
        spots: Array,
        moment: np.datetime64,
        fits: Mapping[str, Calibrated],
        vols: Mapping[str, VolHistory] = NO_HISTORIES,
        history: PriceHistory | None = None,
        covariance: Callable[[list[int]], Array] | None = None,
    ) -> None:
        if portfolio.needs_rates:
            portfolio = _converted(portfolio, spots)
        self.portfolio = portfolio
        self.as_written: Array | slice = slice(None)
        """The order in which a result lists the positions."""
        self.day = moment.astype("datetime64[D]")
        self.stock_count = len(spots)
        """Exchange rates count as stocks."""
        self._fits = fits
        self.vols = dict(vols)
        """The histories of those underlyings' vols that have one."""
        is_one_each = self.stock_count == len(portfolio.symbol) == len(set(portfolio.symbol))
        self.row = np.arange(self.stock_count) if is_one_each else portfolio.rows
        """Each position's place among the stocks."""
        self.spot = spots[self.row]
        is_option = portfolio.is_option
        is_plain = ~(is_option | portfolio.is_exotic) & (portfolio.rate_rows == AT_HOME)
        self._stock_places = np.flatnonzero(is_plain)
        self._other_places = np.flatnonzero(~is_plain)
        self._option_places = np.flatnonzero(is_option)
        self.has_options = bool((is_option | portfolio.is_exotic).any())
        self._refuse(
            np.isnan(self.spot) & (is_option | np.isnan(portfolio.value)),
            "needs the stock's price. Give a price history, or a column 'spot'",
        )
        self._refuse(portfolio.expiry < self.day, f"expired before {self.day}. Remove it, or set the date")

        self._terms = NO_OPTIONS
        self.unit_value = self.spot.copy()
        """Of each position, for one unit of its underlying. A future's is its price."""
        self._exercisable = np.empty(0, np.intp)
        if is_option.any():
            self._price_options(moment)
        by_value = ~np.isnan(portfolio.value)
        self._refuse(
            by_value & (self.unit_value <= 1e-9 * self.spot), "is worthless. Give its quantity, not a value"
        )
        self.exposure = np.where(by_value, portfolio.value, portfolio.quantity * self.unit_value)
        """Each position's value, or a future's quantity times its price."""
        self._quantity = np.divide(
            self.exposure, self.unit_value, out=portfolio.quantity.copy(), where=by_value
        )

        self.points = self._terms.points
        """The vols on which the book depends: its plain options' in order, and then its exotics'."""
        self.vol_row = self.row[self._option_places]
        """The stock of each of those vols."""
        self._vol_position = self._option_places
        self._costly: list[Costly] = [self._premiums()] if len(self._exercisable) else []
        if portfolio.is_exotic.any():
            known = {symbol: spot for symbol, spot in zip(portfolio.symbols, spots, strict=True) if spot > 0}
            self._add_exotics(ExoticMarket(moment, known, fits, history, covariance))
        self.value = np.where(portfolio.is_future, 0.0, self.exposure)

    def _refuse(self, faulty: Array, remedy: str) -> None:
        if faulty.any():
            raise InputError(f"Position {self.portfolio.labels[faulty.argmax()]!r} {remedy}.")

    def _price_options(self, moment: np.datetime64) -> None:
        places = self._option_places
        held = self.portfolio.take(places)
        self._terms = option_terms(held, self.spot[places], moment, self._fits, self.vols)
        self.unit_value[places] = self._terms.european_price
        self._refuse(
            self.portfolio.is_option & np.isnan(self.unit_value),
            "needs a vol. Give a column 'vol' or 'price', a calibration of its underlying, or its `vols`",
        )
        self._exercisable = np.flatnonzero(held.is_american & may_pay_to_exercise(self._terms))
        if len(self._exercisable):
            self.unit_value[places[self._exercisable]] += premiums_of(self._terms.take(self._exercisable))

    def _premiums(self) -> Premiums:
        own = self._exercisable
        places = self._option_places[own]
        drivers = np.array([self.row[places], self.stock_count + own, self.portfolio.rate_rows[places]])
        return Premiums(places, self._terms.take(own), self._quantity[places], drivers)

    def _add_exotics(self, market: ExoticMarket) -> None:
        exotics = Exotics(self.portfolio, market, self.stock_count + len(self.vol_row))
        self.points = VolPoints(*map(np.append, self.points, exotics.points))
        self.vol_row = np.append(self.vol_row, exotics.vol_row)
        self._vol_position = np.append(self._vol_position, exotics.vol_position)
        self._costly.append(exotics)
        no_moves = np.zeros((self.stock_count + len(self.vol_row), 1))
        self.exposure[exotics.places] = exotics.worth(no_moves, 0)[:, 0]

    @property
    def currencies(self) -> dict[str, int]:
        """For each foreign currency whose exchange rate moves, that rate's place among the stocks."""
        return {rate[:3]: self.portfolio.symbols.index(rate) for rate in self.portfolio.exchange_rates}

    def underlyings(self) -> Iterator[tuple[int, str, Array]]:
        """Each stock whose vols matter: its row, its symbol, and which of the `points` are its own."""
        for stock in np.unique(self.vol_row).tolist():
            yield stock, self.portfolio.symbols[stock], self.vol_row == stock

    def doubts(self) -> Iterator[str]:
        """Sentences on fits that may be the wrong ones, and on vols that were not given."""
        held = self.portfolio
        lacks_vol = held.is_option & np.isnan(held.vol)
        for symbol, fit in self._fits.items():
            yield from getattr(fit, "cautions", ())
            own = lacks_vol & (held.symbol == symbol)
            if own.any() and hasattr(fit, "doubt"):
                terms = self._terms.take(own[self._option_places])
                yield from filter(None, [fit.doubt(terms.tau, terms.strike, terms.spot)])
        if borrowed := sorted(set(held.symbol[lacks_vol]) - set(self._fits)):
            yield f"Options with no vol took theirs from the history of vols of {listing(borrowed)}"

    def valuation(
        self,
        horizon: int,
        vols: VolWeights | None = None,
        *,
        scale: float = 1.0,
        drift: Any = 0.0,
        dtype: str = "float64",
        first_row: int = 0,
    ) -> Valuation:
        """The terms in `horizon` trading days, when log returns are `scale` times the shocks plus `drift`.

        The stocks' shocks start at `first_row`. Without `vols`, no vol moves.
        """
        valuation = self._european_valuation(horizon, vols, scale, drift, dtype, first_row)
        return valuation._replace(tables=tuple(each.tables(horizon).astype(dtype) for each in self._costly))

    def _european_valuation(
        self, horizon: int, vols: VolWeights | None, scale: float, drift: Any, dtype: str, first_row: int
    ) -> Valuation:
        drifts = np.broadcast_to(drift, self.stock_count)
        real = np.dtype(dtype).type
        places = self._stock_places
        rows = self.row[places]
        stocks = StockPositions(
            places, first_row + rows, real(scale), real(drifts[rows]), real(self.exposure[places])
        )
        if not len(self._other_places):
            return Valuation(stocks)
        still = VolWeights(np.zeros((len(self.vol_row), 1), np.intp), np.zeros((len(self.vol_row), 1)))
        drivers = Drivers.of(first_row + np.arange(self.stock_count), scale, drifts, vols or still, dtype)
        amounts = Amounts(self._quantity, self.exposure, self.value)
        options = option_positions(
            self.portfolio, self._other_places, self._terms.after(horizon), amounts, dtype
        )
        return Valuation(stocks, options, drivers)

    def losses(self, moves: Moves, days: int = 0) -> Array:
        """Each position's loss in each scenario, when so many trading days pass as well."""
        vol_moves = np.zeros((len(self.vol_row), moves.spot.shape[1]))
        if moves.vol is not None:
            vol_moves += moves.vol[self.vol_row]
        if moves.vol_points is not None:
            vols = self.points.vol[:, None]
            moved = vols * np.exp(vol_moves) + moves.vol_points[self.vol_row]
            vol_moves = np.log(np.maximum(moved, LEAST_VOL) / vols)
        return self.losses_given(moves.spot, vol_moves, days)

    def losses_given(self, log_returns: Array, vol_moves: Array, days: int = 0) -> Array:
        """As `losses`, with a log change of its own for each of the `points`. No change is too large."""
        moves = np.vstack([log_returns, vol_moves])
        own_rows = np.arange(self.stock_count, len(moves))[:, None]
        vols = VolWeights(own_rows, np.ones(own_rows.shape))
        valuation = self._european_valuation(days, vols, 1.0, 0.0, "float64", 0)
        exact = [each for each in self._costly if moves.shape[1] <= each.exact_scenarios]
        valuation = valuation._replace(
            options=valuation.options and valuation.options._replace(largest_move=np.float64(np.inf)),
            tables=tuple(
                each.tables(days, np.abs(moves).max(axis=1)).astype("float64")
                for each in self._costly
                if each not in exact
            ),
        )
        losses = scenario_losses(valuation, moves)
        for each in exact:
            rate = self.portfolio.rate_rows[each.places]
            losses[each.places] -= each.worth(moves, days) * np.exp(moves[rate] * (rate != AT_HOME)[:, None])
        return losses

    def sensitivities(self, spread: Array) -> Sensitivities:
        """Across a tail-sized move of each stock, so that a far option counts before its delta does."""
        if not len(self._other_places):
            slope = np.bincount(self.row, self.exposure, self.stock_count)
            return Sensitivities(slope, np.zeros(self.stock_count))
        move = np.clip(TAIL_DEVIATIONS * spread, 1e-4, 0.9)
        rates = self.portfolio.rate_rows
        is_rate = np.isin(np.arange(self.stock_count), rates)
        bumps = [np.log1p(side * move) * moved for moved in (~is_rate, is_rate) for side in (1, -1)]
        gains = -self.losses(Moves(np.stack(bumps, axis=1))).T
        by_rate = np.where(rates == AT_HOME, self.row, rates)
        up, down = (
            np.bincount(self.row, gains[side], len(move)) + np.bincount(by_rate, gains[2 + side], len(move))
            for side in (0, 1)
        )
        return Sensitivities((up - down) / (2 * move), (up + down) / move**2)

    def vegas(self) -> Array:
        """The gain from a log change in each of the `points`. Those of one exotic count alike."""
        bumps = np.broadcast_to([-VOL_BUMP, VOL_BUMP], (len(self.vol_row), 2))
        down, up = self.losses_given(np.zeros((self.stock_count, 2)), bumps)[self._vol_position].T
        vegas: Array = (down - up) / (2 * VOL_BUMP * np.bincount(self._vol_position)[self._vol_position])
        return vegas


def _converted(portfolio: Portfolio, spots: Array) -> Portfolio:
    """At these prices of its exchange rates."""
    rate = np.where(portfolio.is_foreign, spots[portfolio.rate_rows], 1.0)
    if np.isnan(rate).any():
        name = portfolio.rate_symbol[np.isnan(rate)][0]
        raise InputError(f"{name} needs its price. Give a price history, or a column 'fx rate to base'.")
    value = rate * portfolio.value
    return replace(
        portfolio, value=value, quantity=rate * portfolio.quantity, rate_to_base=rate, needs_rates=False
    )
