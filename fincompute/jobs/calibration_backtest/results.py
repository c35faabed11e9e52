"""From a backtest's scores to its result, which ends in a ranking of the models."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.calibration.scores import EXPIRIES, MEASURES, MONEYNESS, parameter_names
from fincompute.calibration.settings import FitSettings
from fincompute.core.checkpoints import Arrays, Checkpoint
from fincompute.core.results import Schema, Unit, Variable
from fincompute.jobs.calibration.results import VARIABLES, WithParameters
from fincompute.market import Chain

BASELINE = "bs"
"""One flat vol a snapshot."""

FIT = ("snapshot", "model")
BUCKET = ("measure", "expiry", "moneyness")
REFUSALS = {"symbol": "object", "time": "datetime64[ns]", "status": "object", "reason": "object"}

MEANINGS = {
    "rank": "place by the error on the next snapshot; 1 is best",
    **MEASURES,
    "instability": "median relative change of a parameter between fits, averaged over the parameters",
    "failed_fits": "snapshots with no fit to score, which are left out of every model's totals",
    "parameter_change": "median relative change of each parameter between one fit and the next",
    "snapshot_error": "each measure, a snapshot at a time",
    "bucket_error": "each measure, by expiry and moneyness",
    "bucket_quotes": "quotes behind each bucket's error",
}
RANKING = Schema(
    "calibration-backtest",
    WithParameters(
        {name: Variable(meaning, Unit.NUMBER) for name, meaning in MEANINGS.items()}
        | {name: VARIABLES[name] for name in ("symbol", "time", "device", "status", "model")}
        | {name: Variable(name) for name in ("parameter", *BUCKET)}
        | {f"refused_{name}": Variable(f"{name} of each snapshot that was left out") for name in REFUSALS}
    ),
)


def scores_checkpoint(models: Sequence[FitSettings]) -> Checkpoint:
    dims: dict[str, tuple[str, ...]] = dict.fromkeys(("symbol", "time", "device"), ("snapshot",))
    dims |= dict.fromkeys(("status", *parameter_names(models)), FIT)
    dims |= {
        "snapshot_error": (*FIT, "measure"),
        "squares": ("run", "model", *BUCKET),
        "quotes": ("run", *BUCKET),
    }
    return Checkpoint("scores", dims)


def rank_models(joined: Arrays, models: Sequence[FitSettings], refused: Sequence[Chain]) -> xr.Dataset:
    """The result, from the scores of every batch laid end to end."""
    labels = {
        "model": [each.model for each in models],
        "measure": MEASURES,
        "expiry": EXPIRIES,
        "moneyness": MONEYNESS,
    }
    scores = xr.Dataset(
        {name: (dims, joined[name]) for name, dims in scores_checkpoint(models).dims.items()},
        {dim: list(names) for dim, names in labels.items()},
    )
    squares = scores["squares"].sum("run")
    quotes = scores["quotes"].sum("run")
    buckets = ["expiry", "moneyness"]
    overall = (squares.sum(buckets) / quotes.sum(buckets)) ** 0.5
    rows = scores.drop_dims("run").sortby(["symbol", "time"])
    change = _parameter_change(rows, models)
    result = rows.assign({measure: overall.sel(measure=measure, drop=True) for measure in MEASURES}).assign(
        rank=("model", overall.sel(measure="next_snapshot").values.argsort(kind="stable").argsort() + 1),
        instability=("model", change.mean(axis=1).to_numpy()),
        failed_fits=rows["snapshot_error"].sel(measure="in_sample", drop=True).isnull().sum("snapshot"),
        parameter_change=xr.DataArray(change, dims=("model", "parameter")),
        bucket_error=(squares / quotes) ** 0.5,
        bucket_quotes=quotes.astype(np.int64),
    )
    for name, kind in REFUSALS.items():
        result[f"refused_{name}"] = ("refused", np.array([getattr(chain, name) for chain in refused], kind))
    return RANKING.describe(
        result.set_coords(["symbol", "time"]).assign_attrs(
            baseline=BASELINE, snapshots=rows.sizes["snapshot"]
        )
    )


def _parameter_change(rows: xr.Dataset, models: Sequence[FitSettings]) -> pd.DataFrame:
    changes = {}
    for settings in models:
        fits = rows.sel(model=settings.model)
        values = pd.DataFrame({name: fits[name].values for name in settings.names})
        before = values.groupby(fits["symbol"].values).shift()
        changes[settings.model] = ((values - before).abs() / ((values.abs() + before.abs()) / 2)).median()
    return pd.concat(changes, axis=1).T
