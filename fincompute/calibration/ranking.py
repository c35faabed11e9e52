"""From a backtest's scores to its result, which ends in a ranking of the models."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.calibration.backtest import EXPIRIES, MEASURES, MONEYNESS
from fincompute.calibration.settings import FitSettings
from fincompute.calibration.variables import attributes

BASELINE = "bs"
"""One flat vol a snapshot."""

MEANINGS = {
    "rank": "place by the error on the next snapshot; 1 is best",
    **MEASURES,
    "instability": "median relative change of a parameter between fits, averaged over the parameters",
    "failed_fits": "snapshots with no good fit, which are left out of every model's totals",
    "parameter_change": "median relative change of each parameter between one fit and the next",
    "snapshot_error": "each measure, a snapshot at a time",
    "bucket_error": "each measure, by expiry and moneyness",
    "bucket_quotes": "quotes behind each bucket's error",
}


def rank_models(scores: xr.Dataset, models: Sequence[FitSettings]) -> xr.Dataset:
    """The result, from the scores of every batch laid end to end."""
    names = [settings.model for settings in models]
    scores = scores.assign_coords(
        model=names, measure=[*MEASURES], expiry=[*EXPIRIES], moneyness=[*MONEYNESS]
    )
    squares, quotes = scores["squares"].sum("batch"), scores["quotes"].sum("batch")
    buckets = ["expiry", "moneyness"]
    overall = (squares.sum(buckets) / quotes.sum(buckets)) ** 0.5
    rows = scores.drop_dims("batch").sortby(["symbol", "time"])
    change = _parameter_change(rows, models)
    result = rows.assign({measure: overall.sel(measure=measure, drop=True) for measure in MEASURES}).assign(
        rank=("model", overall.sel(measure="next_snapshot").values.argsort(kind="stable").argsort() + 1),
        instability=("model", change.mean(axis=1).to_numpy()),
        failed_fits=(rows["status"] != "ok").sum("snapshot"),
        parameter_change=xr.DataArray(change, dims=("model", "parameter")),
        bucket_error=(squares / quotes) ** 0.5,
        bucket_quotes=quotes.astype(np.int64),
    )
    for name in map(str, result.data_vars):
        result[name].attrs = (
            {"long_name": MEANINGS[name], "units": "1"} if name in MEANINGS else attributes(name)
        )
    return result.assign_attrs(baseline=BASELINE)


def _parameter_change(rows: xr.Dataset, models: Sequence[FitSettings]) -> pd.DataFrame:
    changes = {}
    for settings in models:
        fits = rows.sel(model=settings.model)
        values = pd.DataFrame({name: fits[name].values for name in settings.model_type.parameter_names()})
        before = values.groupby(fits["symbol"].values).shift()
        changes[settings.model] = ((values - before).abs() / ((values.abs() + before.abs()) / 2)).median()
    return pd.concat(changes, axis=1).T
