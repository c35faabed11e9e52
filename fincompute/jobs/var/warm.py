"""Tiny jobs that reach the kernels of each market model, with and without options."""

from functools import partial

import pandas as pd

from fincompute.core.registry import WarmUp
from fincompute.device.choice import DeviceName
from fincompute.jobs.var.api import value_at_risk

MADE_MARKET = {"stocks": 3, "days": 400}


def made_portfolio(with_options: bool) -> pd.DataFrame:
    """Of the made market's stocks."""
    positions: list[dict[str, object]] = [{"symbol": "S0000"}, {"symbol": "S0001"}]
    if with_options:
        put = {"symbol": "S0000", "kind": "put", "strike": 100, "tau": 0.5, "vol": 0.3, "rate": 0.04}
        positions += [put | {"exercise": "european"}, put | {"exercise": "american"}]
    return pd.DataFrame(positions).assign(quantity=100, desk="Flow")


def _simulate(with_options: bool, dtype: str, device: DeviceName) -> None:
    portfolio = made_portfolio(with_options)
    risk = partial(value_at_risk, portfolio, generated=MADE_MARKET, dtype=dtype, device=device)
    risk("historical", backtest=20, stress=True, group_by="desk")
    for model in ("historical", "gbm", "t"):
        risk(model, horizon=[1, 5], trials=4096, scenarios=True)
    for model in ("gbm", "t"):
        risk(model, trials=4096, sampling="importance")


WARM_UPS: dict[str, WarmUp] = {
    "stocks": partial(_simulate, False, "float32"),
    "options": partial(_simulate, True, "float32"),
    "stocks in float64": partial(_simulate, False, "float64"),
    "options in float64": partial(_simulate, True, "float64"),
}
