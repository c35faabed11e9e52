"""Tiny jobs that reach the kernels of each way to value a trade."""

from functools import partial

import pandas as pd
import xarray as xr

from fincompute.core.registry import WarmUp
from fincompute.device.choice import DeviceName
from fincompute.jobs.book.api import value_book
from fincompute.jobs.calibration.api import calibrate
from fincompute.market.synthetic import OPENING, made_series

SYMBOLS = ("SPX", "XSP")
ONE_SHOCK = {"spot_shocks": [0.1], "vol_shocks": [0.0]}


def made_trades() -> pd.DataFrame:
    trades: list[dict[str, object]] = [
        {"product": "european call"},
        {"product": "american put"},
        {"product": "down-and-out call", "barrier": 4500},
        {"product": "asian call", "schedule": "monthly"},
        {"product": "worst-of put", "symbol": ";".join(SYMBOLS), "strike": 1, "initial": "5000;5000"},
    ]
    shared = {"symbol": SYMBOLS[0], "strike": 5000, "expiry": "2025-05-09", "trade date": "2025-03-03"}
    return pd.DataFrame([shared | trade for trade in trades]).assign(quantity=1)


def made_fits(model: str, days: int, device: DeviceName) -> xr.Dataset:
    quotes = pd.concat(made_series(days, "B", symbol=symbol)[0] for symbol in SYMBOLS)
    return calibrate(quotes, model, device=device)


def _on_fits(model: str, device: DeviceName) -> None:
    value_book(made_trades(), made_fits(model, 1, device), correlation=0.5, **ONE_SHOCK, device=device)


def _on_own_vols(device: DeviceName) -> None:
    stocks = pd.DataFrame({"product": "stock", "symbol": SYMBOLS, "quantity": 1, "spot": 5000})
    trades = pd.concat([stocks, made_trades().assign(vol=0.2, rate=0.04)], ignore_index=True)
    market = {"time": OPENING.date(), "correlation": 0.5, "cash_dividends": {SYMBOLS[0]: {"2025-04-15": 20}}}
    value_book(trades, **market, **ONE_SHOCK, device=device)


WARM_UPS: dict[str, WarmUp] = {
    "on surfaces": partial(_on_fits, "surface"),
    "on Heston fits": partial(_on_fits, "heston"),
    "on the trades' own vols": _on_own_vols,
}
