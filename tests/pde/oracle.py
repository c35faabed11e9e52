"""Under Black-Scholes, what happens only on dates: sums over the normal law from each to the next."""

import numpy as np
from scipy.signal import fftconvolve

NODES = 2**14


def by_quadrature(vol, spot, rate, dividend, payoff, tau, on_dates=(), dividends=None, before_dividend=None):
    """`on_dates` is `(dates, function)`, where `function(prices, values)` gives those just before one."""
    dates, on_date = on_dates or ((), None)
    dividends = dividends or {}
    x, pitch = np.linspace(-1, 1, NODES + 1, retstep=True)
    reach = 11 * vol * np.sqrt(tau) + 0.3
    x, pitch = reach * x, reach * pitch
    prices = spot * np.exp(x)
    values = payoff(prices)
    times = sorted({0.0, tau, *dates, *dividends})
    for later, earlier in zip(times[:0:-1], times[-2::-1], strict=True):
        if later in dates:
            values = on_date(prices, values)
        if later in dividends:
            values = np.interp(prices - dividends[later], prices, values)
            values = before_dividend(prices, values) if before_dividend else values
        years = later - earlier
        mean = (rate - dividend - vol**2 / 2) * years
        density = np.exp(-((x + mean) ** 2) / (2 * vol**2 * years))
        padded = np.pad(values, NODES // 2, "edge")
        values = np.exp(-rate * years) * fftconvolve(padded, density / density.sum(), "valid")
    return values[NODES // 2]


def share_beyond(prices, level, side):
    """Of each node's cell, so that a jump counts where it lies."""
    return np.clip(0.5 + side * np.log(prices / level) / np.log(prices[1] / prices[0]), 0, 1)
