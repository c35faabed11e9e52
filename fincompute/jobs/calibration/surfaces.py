"""Each day's last good surface, from which value at risk learns how vols move."""

from collections.abc import Collection
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.calibration.columns import Columns
from fincompute.calibration.fitted import Fitted
from fincompute.core.statuses import Status
from fincompute.core.times import span_of
from fincompute.device.jit import Array
from fincompute.jobs.calibration.cautions import present
from fincompute.jobs.calibration.fitted import held_fits
from fincompute.jobs.calibration.results import as_columns
from fincompute.surface import Surface


def daily_surfaces(
    fits: xr.Dataset | str | PathLike[str],
    symbols: Collection[str] | None,
    until: Any,
    most: int | None = None,
) -> list[Fitted]:
    """In order of time, from a calibration's result or store, and at most the latest so many a symbol."""
    if isinstance(fits, xr.Dataset):
        rows = held_fits(fits).rows
        chosen = _last_of_days(rows, ~np.asarray(rows.get("superseded", False), bool), until, most)
    else:
        from fincompute.jobs.calibration.history import find_rows, history_at, standing_of  # slow to import

        store = history_at(fits)
        if not len(found := find_rows(store, symbols, Surface.name)):
            return []
        labels = as_columns(store.read(names=["symbol", "time", "model", "status"], rows={"snapshot": found}))
        kept = np.sort(found[_last_of_days(labels, ~np.logical_or(*standing_of(store, found)), until, most)])
        if not len(kept):
            return []
        rows = as_columns(store.read(rows={"snapshot": kept}))
        chosen = np.argsort(rows["time"], kind="stable")
    return [Fitted.of({name: column[row] for name, column in rows.items()}, {}) for row in chosen]


def _last_of_days(rows: Columns, stands: Array, until: Any, most: int | None) -> Array:
    is_good = stands & (rows["model"] == Surface.name) & (rows["status"] == Status.OK.value)
    is_good &= rows["time"] <= min(span_of(until).last, present())
    good = pd.DataFrame({name: rows[name] for name in ("symbol", "time")})[is_good].sort_values(
        "time", kind="stable"
    )
    last = good.assign(day=good["time"].dt.normalize()).drop_duplicates(["symbol", "day"], keep="last")
    return np.asarray(last.groupby("symbol").tail(most or len(last)).index)
