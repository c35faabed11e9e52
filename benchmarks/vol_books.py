"""Option books that are struck anew each day on a history of vols, and what they then really made.

The profits come from SciPy and the market's own vols alone. The tests use these too.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline
from scipy.signal import lfilter
from scipy.special import ndtr

import fincompute as fc
from fincompute.market.portfolio import read_portfolio

MONTH = 1 / 12


class Book(NamedTuple):
    legs: list[tuple[str, float, float, float]]
    """Each one's kind, quantity, strike over spot, and years."""
    is_hedged: bool = True

    def reversed(self):
        return self._replace(legs=[(kind, -quantity, *terms) for kind, quantity, *terms in self.legs])


def straddle(years):
    return Book([("call", 1, 1, years), ("put", 1, 1, years)])


def straddles(**tenors):
    long = {f"{name.lstrip('_')} straddle": straddle(years) for name, years in tenors.items()}
    return {f"long {name}": book for name, book in long.items()} | {
        f"short {name}": book.reversed() for name, book in long.items()
    }


SURFACE_BOOKS = straddles(_2m=2 * MONTH, _3m=3 * MONTH, _12m=1) | {
    "calendar": Book(straddle(2 * MONTH).reversed().legs + straddle(6 * MONTH).legs),
    "risk reversal": Book([("put", 1, 0.95, 3 * MONTH), ("call", -1, 1.05, 3 * MONTH)]),
    "short put": Book([("put", -1, 0.9, 3 * MONTH)], is_hedged=False),
}


class VolMarket(NamedTuple):
    prices: pd.Series
    """Named for the underlying."""
    vols: pd.DataFrame
    """As the product is given them."""
    vol_at: Callable
    """From days of the prices, strikes over spot and years, to vols. It is NaN on a day that has none."""

    @classmethod
    def of_indices(cls, prices, indices, days=(30,)):
        """At every strike, the vol is that of indices with tenors of so many days."""
        grid = indices.reindex(prices.index).to_numpy()[:, :, None]
        return cls(prices, indices, _interpolator(grid, np.array(days) / 365, [0.0]))

    @classmethod
    def of_surface(cls, prices, surface):
        """From columns such as 3m_95."""
        months, strikes = map(np.unique, np.array([name.split("m_") for name in surface], float).T)
        grid = surface.reindex(prices.index).to_numpy().reshape(len(prices), len(months), len(strikes))
        return cls(prices, surface, _interpolator(grid, months * MONTH, np.log(strikes / 100)))

    def days(self, horizon, skipped=250):
        """Those with vols, and with vols a horizon later, after the first so many."""
        days = np.flatnonzero(np.isfinite(self.vol_at(np.arange(len(self.prices)), 1.0, 0.25)))
        return np.intersect1d(days[skipped:], days - horizon)


def _interpolator(percent, tenors, log_strikes):
    """Linear in log strike, with the end segments extended, and in total variance between tenors."""
    by_strike, by_tenor = (
        make_interp_spline(knots, np.eye(len(knots)), k=min(1, len(knots) - 1))
        for knots in (log_strikes, tenors)
    )

    def vol_at(days, strike, tau):
        strike, tau, _ = np.broadcast_arrays(strike, np.clip(tau, tenors[0], tenors[-1]), days)
        smiles = np.einsum("dtk,dk->dt", percent[days] / 100, by_strike(np.log(strike)))
        return np.sqrt((by_tenor(tau) * tenors * smiles**2).sum(axis=1) / tau)

    return vol_at


def made_market(days, seed=0):
    """Prices whose vol follows its own index, which jumps with falls, and a surface that twists about it."""
    random = np.random.default_rng(seed)
    returns, level, twist, skew = random.standard_t(5, (4, days)) * np.sqrt(3 / 5)
    index = 20 * np.exp(lfilter([1], [1, -0.98], -0.05 * returns + 0.045 * level))
    closes = 100 * np.exp(np.cumsum(0.85 * np.append(20, index[:-1]) / 100 / np.sqrt(252) * returns))
    twist, skew = lfilter([0.008], [1, -0.95], [twist, skew])
    dates = pd.bdate_range("2010-01-04", periods=days, name="date")
    surface = {
        f"{months}m_{strike}": 20
        * (index / 20) ** (months**-0.4)
        * np.exp(twist * np.log(months) + (0.7 + 10 * skew) * np.log(100 / strike) / np.sqrt(months))
        for months in (1, 3, 6, 12)
        for strike in (90, 100, 110)
    }
    market = VolMarket.of_surface(pd.Series(closes, dates, name="SPX"), pd.DataFrame(surface, dates))
    return market._replace(vols=market.vols.assign(VIX=index))


def black(kind, spot, strike, tau, vol):
    """The price and the delta, at zero rates."""
    sign = 1 if kind == "call" else -1
    total_vol = vol * np.sqrt(np.maximum(tau, 1e-12))
    d = np.log(spot / strike) / total_vol + total_vol / 2
    return sign * (spot * ndtr(sign * d) - strike * ndtr(sign * (d - total_vol))), sign * ndtr(sign * d)


def struck_daily(market, book, days, horizon):
    """Each day's portfolio, and its profit over the horizon. Options decay by the calendar."""
    dates = market.prices.index
    spot, later = market.prices.to_numpy()[[days, days + horizon]]
    elapsed = (dates[days + horizon] - dates[days]).days.to_numpy() / 365
    profit, hedge, vols = 0, np.zeros(len(days)), []
    for kind, quantity, strike, tau in book.legs:
        vols.append(market.vol_at(days, strike, tau))
        price, delta = black(kind, spot, strike * spot, tau, vols[-1])
        vol = market.vol_at(days + horizon, strike * spot / later, tau - elapsed)
        profit += quantity * (black(kind, later, strike * spot, tau - elapsed, vol)[0] - price)
        hedge -= quantity * delta * book.is_hedged
    rows = pd.DataFrame([*book.legs, ("stock", 1, None, None)], columns=["kind", "quantity", "strike", "tau"])
    shape = read_portfolio(rows.assign(symbol=market.prices.name))
    positions = {
        dates[day]: replace(
            shape,
            strike=shape.strike * spot[at],
            quantity=np.append(shape.quantity[:-1], hedge[at]),
            vol=np.append([each[at] for each in vols], np.nan),
        )
        for at, day in enumerate(days)
    }
    return positions, pd.Series(profit + hedge * (later - spot), dates[days + horizon])


def loss_ratios(market, book, horizon=1, days=None, **settings):
    """Each real loss over its forecast VaR. Horizons do not overlap."""
    days = market.days(horizon) if days is None else days
    days = days[(days - days[0]) % horizon == 0]
    positions, profit = struck_daily(market, book, days, horizon)
    prices = market.prices.iloc[: days[-1] + horizon + 1].to_frame()
    settings = {"vols": market.vols, "real_moves": "all", "device": "cpu"} | settings
    result = fc.backtest_var(positions=positions, prices=prices, start=days[0], horizon=horizon, **settings)
    return (-profit / result["var"].to_series()).dropna()
