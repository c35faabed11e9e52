"""Tiny jobs that reach the kernels of reading option files and of fitting them."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from fincompute.calibration.settings import fittable_models
from fincompute.core.registry import WarmUp
from fincompute.device.choice import DeviceName
from fincompute.jobs.calibration.api import calibrate
from fincompute.market.synthetic import made_series


def _fit(model: str, device: DeviceName) -> None:
    calibrate(model=model, generated={"snapshots": 2}, device=device)


def _read_in_parts(device: DeviceName) -> None:
    calibrate(model="bs", generated={"snapshots": 78}, device=device)


def _fit_with_options(device: DeviceName) -> None:
    calibrate(generated={"snapshots": 2}, loss="price", feller=True, tie=0.01, device=device)
    calibrate(generated={"snapshots": 1}, terms=128, search="local", device=device)


def _read(device: DeviceName) -> None:
    """A file with OCC symbols and some rows twice, read in each way that changes its quotes."""
    quotes = made_series(snapshots=2)[0]
    expiry = pd.to_datetime(quotes["maturity"], unit="s").dt.strftime("%y%m%d")
    strike = (1000 * quotes["strike"]).map("{:08.0f}".format)
    quotes["contractSymbol"] = quotes["symbol"] + expiry + quotes["type"] + strike
    dividends = {"rate": 0.04, "cash_dividends": {"2025-05-15": 20}}
    with TemporaryDirectory(prefix="fincompute-") as folder:
        file = Path(folder, "quotes.csv")
        pd.concat([quotes, quotes[::50]]).drop(columns="symbol").to_csv(file, index=False)
        for read in ({}, {"exercise": "american"}, {"exercise": "american", **dividends}):
            calibrate(file, "bs", read=read, device=device)


WARM_UPS: dict[str, WarmUp] = {
    "European and American quotes": _read,
    "a large file": _read_in_parts,
    **{model: partial(_fit, model) for model in fittable_models()},
    "other losses and limits": _fit_with_options,
}
