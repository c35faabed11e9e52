"""A portfolio at one moment's prices: what each position is worth, and its terms at a horizon."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fincompute.device.choice import CPU
from fincompute.device.jit import Array
from fincompute.errors import InputError
from fincompute.market.portfolio import Portfolio
from fincompute.models import Model
from fincompute.montecarlo.curve import Calibrated, Curve
from fincompute.risk.diffusions import TRADING_DAYS
from fincompute.risk.revaluation import Options, Stocks, Valuation, losses
from fincompute.risk.slabs import Workspace

CLOSE = np.timedelta64(21, "h")
"""When, in UTC, a day's prices are taken to be set and its options to expire."""
SMILE_NODES, SMILE_DEVIATIONS = 513, 10.0
TAIL_DEVIATIONS = 2.33


class Sensitivities(NamedTuple):
    """For each stock, a gain of `slope r + curvature r^2 / 2` from its simple return r."""

    slope: Array
    curvature: Array


class Book:
    """`spots` has an entry for each of the portfolio's symbols, NaN where none is needed."""

    def __init__(
        self, portfolio: Portfolio, spots: Array, moment: np.datetime64, fits: Mapping[str, Calibrated]
    ) -> None:
        self.portfolio, self.stocks, self._fits = portfolio, len(spots), fits
        self.row = portfolio.rows
        self.spot, is_option = spots[self.row], portfolio.kind != "stock"
        self._stocks, self._options = np.flatnonzero(~is_option), np.flatnonzero(is_option)
        self._refuse(
            np.isnan(self.spot) & (is_option | np.isnan(portfolio.value)),
            "needs the stock's price. Give a price history, or a column 'spot'",
        )
        self._refuse(
            portfolio.expiry < moment.astype("datetime64[D]"),
            f"expired before {moment.astype('datetime64[D]')}. Remove it, or set the date",
        )
        self._refuse(
            is_option & np.isnan(portfolio.vol) & ~np.isin(portfolio.symbol, list(fits)),
            "needs a vol. Give it in a column 'vol', or give a calibration of its underlying",
        )
        until_expiry = (portfolio.expiry + CLOSE - moment) / np.timedelta64(365, "D")
        self._tau = np.where(np.isnat(portfolio.expiry), portfolio.tau, until_expiry)
        unit_value = self._unit_values()
        by_value = ~np.isnan(portfolio.value)
        self._refuse(
            by_value & (unit_value <= 1e-9 * self.spot), "is worthless. Give its quantity, not a value"
        )
        self.value = np.where(by_value, portfolio.value, portfolio.quantity * unit_value)
        self._quantity = np.divide(self.value, unit_value, out=portfolio.quantity.copy(), where=by_value)

    def _refuse(self, faulty: Array, remedy: str) -> None:
        if faulty.any():
            raise InputError(f"Position {self.labels[faulty.argmax()]!r} {remedy}.")

    @cached_property
    def labels(self) -> list[str]:
        held, labels = self.portfolio, list(self.portfolio.symbol)
        for place in self._options:
            expiry = f"{held.tau[place]:g}y" if np.isnat(held.expiry[place]) else held.expiry[place]
            labels[place] += f" {expiry} {held.strike[place]:g} {held.kind[place]}"
        return labels

    def valuation(
        self, horizon: int, scale: float = 1.0, drift: Any = 0.0, dtype: str = "float64"
    ) -> Valuation:
        """The terms in `horizon` trading days, when log returns are `scale` times the shocks plus `drift`."""
        drifts, stocks, options = np.broadcast_to(drift, self.stocks)[self.row], self._stocks, self._options
        real = np.dtype(dtype).type
        units = self._unit_options(horizon)
        return Valuation(
            Stocks(stocks, self.row[stocks], real(scale), real(drifts[stocks]), real(self.value[stocks])),
            units._replace(
                scale=float(scale),
                drift=drifts[options],
                value=self.value[options],
                prepaid_forward=units.prepaid_forward * self._quantity[options],
            ),
        )

    def sensitivities(self, spread: Array) -> Sensitivities:
        """Across a tail-sized move of each stock, so that a far option counts before its delta does."""
        if not len(self._options):
            return Sensitivities(np.bincount(self.row, self.value, self.stocks), np.zeros(self.stocks))
        move = np.clip(TAIL_DEVIATIONS * spread, 1e-4, 0.9)
        gains = -position_losses(self.valuation(0), np.log1p(np.stack([move, -move], axis=1)))
        up, down = (np.bincount(self.row, each, self.stocks) for each in gains.T)
        return Sensitivities((up - down) / (2 * move), (up + down) / move**2)

    def _unit_values(self) -> Array:
        if not len(self._options):
            return self.spot
        no_stocks = Stocks(self._stocks, self.row[self._stocks], 1.0, *np.zeros((2, len(self._stocks))))
        prices = -position_losses(Valuation(no_stocks, self._unit_options(0)), np.zeros((self.stocks, 1)))
        return np.where(self.portfolio.kind == "stock", self.spot, prices[:, 0])

    def _unit_options(self, horizon: int) -> Options:
        """One of each option, as if got for nothing."""
        places, held = self._options, self.portfolio.take(self._options)
        tau = np.maximum(self._tau[places] - horizon / TRADING_DAYS, 0.0)
        rate, dividend = np.nan_to_num([held.rate, held.dividend])
        growth, discount = (rate - dividend) * tau, np.exp(-rate * tau)
        fitted, step = np.isnan(held.vol), np.zeros(len(places))
        smile = np.outer(held.vol * np.sqrt(tau), np.ones(SMILE_NODES if fitted.any() else 2))
        for symbol, years in set(zip(held.symbol[fitted], tau[fitted], strict=True)):
            alike, fit = fitted & (held.symbol == symbol) & (tau == years), self._fits[symbol]
            curve = Curve.of(fit, None)
            growth[alike], discount[alike] = curve.growth(years), curve.discount(years)
            smile[alike], step[alike] = model_smile(fit.model, years)
        forward, zeros = self.spot[places] * np.exp(growth), np.zeros(len(places))
        terms = (discount * forward, np.log(held.strike / forward), np.where(held.kind == "call", 1.0, -1.0))
        return Options(places, self.row[places], 1.0, zeros, zeros, *terms, smile, step)


def position_losses(valuation: Valuation, log_returns: Array) -> Array:
    """Each position's loss in a few scenarios, which are the columns."""
    workspace, (stocks, scenarios) = Workspace(CPU), log_returns.shape
    shocks = workspace.slabs("shocks", 1, stocks, np.float64)
    shocks[0] = 0.0
    shocks[0, :, :scenarios] = log_returns
    return losses(workspace, valuation, shocks, by_position=True)[0, :, :scenarios]


def model_smile(model: Model, tau: float) -> tuple[Array, float]:
    """A model's total vols on a grid of log-moneyness, and the grid's step.

    A model's price depends on the spot only through moneyness, so this prices every scenario.
    """
    from fincompute.fourier import implied_vol, price

    if tau == 0:
        return np.zeros(SMILE_NODES), 0.0
    unit: dict[str, Any] = {"spot": 1.0, "tau": tau, "device": "cpu"}
    at_the_money = implied_vol(price(model, strike=1.0, **unit), strike=1.0, **unit) * np.sqrt(tau)
    if not at_the_money > 0:
        return np.zeros(SMILE_NODES), 0.0
    step = float(SMILE_DEVIATIONS * at_the_money / (SMILE_NODES // 2))
    grid = step * (np.arange(SMILE_NODES) - SMILE_NODES // 2)
    wings: dict[str, Any] = unit | {"strike": np.exp(grid), "kind": np.where(grid < 0, "put", "call")}
    prices = price(model, **wings)
    vols = implied_vol(prices, **wings) * np.sqrt(tau)
    known = (prices > 1e-7) & np.isfinite(vols) | (grid == 0)  # above the pricer's error
    return np.interp(grid, grid[known], vols[known]), step
