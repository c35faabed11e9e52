"""Made fits, and books of trades on them."""

from functools import cache

import numpy as np
import pandas as pd

import fincompute as fc
from fincompute.market.synthetic import made_quotes

HESTON = fc.Heston(0.04, 2.0, 0.05, 0.6, -0.7)
CLOSE = pd.Timestamp("2025-03-03 16:00", tz="America/New_York")
EXPIRY = "2025-10-10"
"""One of the made quotes'."""
FEW = {"paths": 2**13, "spot_shocks": [0], "vol_shocks": [0]}
GREEKS = ["delta", "gamma", "vega", "theta", "rho"]


@cache
def made_fits():
    """An index at 5,000 and a stock at 100."""
    quotes = [made_quotes(HESTON, CLOSE), made_quotes(HESTON, CLOSE, 100.0, "AAA", tick=0.001)]
    return fc.calibrate(pd.concat(quotes), ["surface", "heston"])


@cache
def fit_of(symbol, model="surface"):
    return fc.fitted_model(made_fits(), symbol, model)


def book_of(*rows, **common):
    return pd.DataFrame([{"symbol": "AAA", "quantity": 1, "expiry": EXPIRY} | common | row for row in rows])


def years_until(days, start=CLOSE):
    """To the close of each."""
    closes = pd.DatetimeIndex(np.atleast_1d(days)).tz_localize(CLOSE.tz).tz_localize(None) + pd.Timedelta(
        hours=16
    )
    return ((closes.tz_localize(CLOSE.tz) - start) / pd.Timedelta(days=365)).to_numpy()
