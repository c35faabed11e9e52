"""A made market, for examples and tests: clustered vols, heavy tails, and a market factor."""

import numpy as np

from fincompute.core.times import TRADING_DAYS
from fincompute.market.prices import PriceHistory

REACTION = 0.08
PERSISTENCE = 0.90
DOF = 6


def made_symbols(stocks: int) -> list[str]:
    return [f"S{stock:04}" for stock in range(stocks)]


def garch_market(stocks: int, days: int, seed: int = 0) -> PriceHistory:
    """Daily prices. The factor and each stock's own part follow GARCH(1, 1) with Student-t shocks."""
    random = np.random.default_rng(seed)
    shocks = random.standard_t(DOF, (days, stocks + 1)) * np.sqrt((DOF - 2) / DOF)
    variance = np.ones(stocks + 1)
    for day in shocks:
        day *= np.sqrt(variance)
        variance = 1 - REACTION - PERSISTENCE + REACTION * day**2 + PERSISTENCE * variance
    common = random.uniform(0.1, 0.25, stocks)
    own = random.uniform(0.1, 0.3, stocks)
    log_returns = (shocks[:, :1] * common + shocks[:, 1:] * own) / np.sqrt(TRADING_DAYS)
    dates = np.busday_offset(np.datetime64("2000-01-03"), np.arange(days))
    symbols = made_symbols(stocks)
    prices = 100 * np.exp(log_returns.cumsum(axis=0))
    return PriceHistory(dates, symbols, prices, "the made market", adjusted=frozenset(symbols))
