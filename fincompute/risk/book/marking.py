"""A portfolio at one moment's prices: what each position is worth, and its terms at a horizon."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.market.portfolio import Portfolio
from fincompute.models.curve import Curve
from fincompute.montecarlo.curve import Calibrated
from fincompute.risk.book.revaluation import OptionPositions, StockPositions, Valuation, scenario_losses
from fincompute.risk.book.smiles import SMILE_NODES, model_smile
from fincompute.risk.book.spots import CLOSE

TRADING_DAYS = 252
TAIL_DEVIATIONS = 2.33
"""A move of so many standard deviations is the normal's 99% quantile."""


class Sensitivities(NamedTuple):
    """For each stock, a gain of `slope r + curvature r^2 / 2` from its simple return r."""

    slope: Array
    curvature: Array


def years_to_expiry(portfolio: Portfolio, moment: np.datetime64) -> Array:
    until_expiry = (portfolio.expiry + CLOSE - moment) / np.timedelta64(365, "D")
    return np.where(np.isnat(portfolio.expiry), portfolio.tau, until_expiry)


class MarkedBook:
    """A portfolio marked to market. `spots` has an entry a symbol, NaN where none is needed."""

    def __init__(
        self, portfolio: Portfolio, spots: Array, moment: np.datetime64, fits: Mapping[str, Calibrated]
    ) -> None:
        self.portfolio = portfolio
        self.as_written: Array | slice = slice(None)
        """The order in which a result lists the positions."""
        self.day = moment.astype("datetime64[D]")
        self.stock_count = len(spots)
        self._fits = fits
        self.row = (
            np.arange(self.stock_count) if self.stock_count == len(portfolio.symbol) else portfolio.rows
        )
        """Each position's place among the stocks."""
        self.spot = spots[self.row]
        is_option = portfolio.is_option
        self._stock_places = np.flatnonzero(~is_option)
        self._option_places = np.flatnonzero(is_option)
        self.has_options = bool(len(self._option_places))
        self._refuse(
            np.isnan(self.spot) & (is_option | np.isnan(portfolio.value)),
            "needs the stock's price. Give a price history, or a column 'spot'",
        )
        self._refuse(portfolio.expiry < self.day, f"expired before {self.day}. Remove it, or set the date")
        unit_value = self.spot
        if self.has_options:
            self._refuse(
                is_option & np.isnan(portfolio.vol) & ~np.isin(portfolio.symbol, list(fits)),
                "needs a vol. Give a column 'vol' or 'price', or a calibration of its underlying",
            )
            self._tau = years_to_expiry(portfolio, moment)
            unit_value = np.where(is_option, self._option_prices(), self.spot)
        self.unit_value = unit_value
        """Of each position, for one unit of its underlying."""
        by_value = ~np.isnan(portfolio.value)
        self._refuse(
            by_value & (unit_value <= 1e-9 * self.spot), "is worthless. Give its quantity, not a value"
        )
        self.value = np.where(by_value, portfolio.value, portfolio.quantity * unit_value)
        self._quantity = np.divide(self.value, unit_value, out=portfolio.quantity.copy(), where=by_value)

    def _refuse(self, faulty: Array, remedy: str) -> None:
        if faulty.any():
            raise InputError(f"Position {self.portfolio.labels[faulty.argmax()]!r} {remedy}.")

    def doubts(self) -> Iterator[str]:
        """Sentences on fits that may be the wrong ones, or that value options far beyond their quotes."""
        held = self.portfolio
        for symbol, fit in self._fits.items():
            yield from getattr(fit, "cautions", ())
            own = (held.symbol == symbol) & held.is_option & np.isnan(held.vol)
            if own.any() and hasattr(fit, "doubt"):
                yield from filter(None, [fit.doubt(self._tau[own], held.strike[own], self.spot[own])])

    def valuation(
        self, horizon: int, scale: float = 1.0, drift: Any = 0.0, dtype: str = "float64", first_row: int = 0
    ) -> Valuation:
        """The terms in `horizon` trading days, when log returns are `scale` times the shocks plus `drift`.

        The stocks' shocks start at `first_row`.
        """
        drifts = np.broadcast_to(drift, self.stock_count)[self.row]
        rows = first_row + self.row
        real = np.dtype(dtype).type
        places = self._stock_places
        stocks = StockPositions(
            places, rows[places], real(scale), real(drifts[places]), real(self.value[places])
        )
        if not self.has_options:
            return Valuation(stocks, None)
        places = self._option_places
        units = self._unit_options(horizon)
        options = units._replace(
            row=rows[places],
            scale=float(scale),
            drift=drifts[places],
            value=self.value[places],
            prepaid_forward=units.prepaid_forward * self._quantity[places],
        )
        return Valuation(stocks, options)

    def sensitivities(self, spread: Array) -> Sensitivities:
        """Across a tail-sized move of each stock, so that a far option counts before its delta does."""
        if not self.has_options:
            return Sensitivities(
                np.bincount(self.row, self.value, self.stock_count), np.zeros(self.stock_count)
            )
        move = np.clip(TAIL_DEVIATIONS * spread, 1e-4, 0.9)
        gains = -scenario_losses(self.valuation(0), np.log1p(np.stack([move, -move], axis=1)))
        up, down = (np.bincount(self.row, each, self.stock_count) for each in gains.T)
        return Sensitivities((up - down) / (2 * move), (up + down) / move**2)

    def _option_prices(self) -> Array:
        """Of one unit of each position, with zero for a stock."""
        places = self._stock_places
        worthless = StockPositions(places, self.row[places], 1.0, *np.zeros((2, len(places))))
        no_moves = np.zeros((self.stock_count, 1))
        return -scenario_losses(Valuation(worthless, self._unit_options(0)), no_moves)[:, 0]

    def _unit_options(self, horizon: int) -> OptionPositions:
        """One of each option, with a value today of zero, so that its gain in a scenario is its price."""
        places = self._option_places
        held = self.portfolio.take(places)
        tau = np.maximum(self._tau[places] - horizon / TRADING_DAYS, 0.0)
        rate, dividend = np.nan_to_num([held.rate, held.dividend])
        growth = (rate - dividend) * tau
        discount = np.exp(-rate * tau)
        fitted = np.isnan(held.vol)
        smile = np.outer(held.vol * np.sqrt(tau), np.ones(SMILE_NODES if fitted.any() else 2))
        step = np.zeros(len(places))
        for symbol, years in set(zip(held.symbol[fitted], tau[fitted], strict=True)):
            alike = fitted & (held.symbol == symbol) & (tau == years)
            curve = Curve.of(self._fits[symbol], None)
            growth[alike] = curve.growth(years)
            discount[alike] = curve.discount(years)
            smile[alike], step[alike] = model_smile(self._fits[symbol].model, years)
        forward = self.spot[places] * np.exp(growth)
        return OptionPositions(
            position=places,
            row=self.row[places],
            scale=1.0,
            drift=np.zeros(len(places)),
            value=np.zeros(len(places)),
            prepaid_forward=discount * forward,
            log_moneyness=np.log(held.strike / forward),
            sign=np.where(held.kind == "call", 1.0, -1.0),
            smile=smile,
            smile_step=step,
        )
