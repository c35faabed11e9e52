"""Tiny jobs that reach the kernels of daily forecasts."""

import pandas as pd

from fincompute.core.registry import WarmUp
from fincompute.device.choice import DeviceName
from fincompute.jobs.var.warm import MADE_MARKET, made_portfolio
from fincompute.jobs.var_backtest.api import backtest_var
from fincompute.risk.synthetic import garch_market


def _forecast(device: DeviceName) -> None:
    for with_options in (False, True):
        for model in ("historical", "t"):
            portfolio = made_portfolio(with_options)
            backtest_var(portfolio, model=model, generated=MADE_MARKET, window=250, last=5, device=device)


def _with_gaps(device: DeviceName) -> None:
    """A DataFrame's prices are read-only, which makes other kernels."""
    market = garch_market(stocks=2, days=300)
    prices = pd.DataFrame(market.prices, market.dates, ["S0000", "S0001"])
    for history in (market, prices, prices.drop(prices.index[100:120])):
        backtest_var({"S0000": 1e6, "S0001": 5e5}, history, window=250, device=device)


WARM_UPS: dict[str, WarmUp] = {"stocks and options": _forecast, "fixed values, and gaps": _with_gaps}
