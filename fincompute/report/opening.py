"""From a store, or a Dataset, to the report of its kind."""

from collections.abc import Collection
from os import PathLike
from pathlib import PurePath
from typing import Any

import xarray as xr

from fincompute.core.errors import InputError
from fincompute.core.labels import labelled
from fincompute.core.registry import find_workload
from fincompute.core.results import KIND
from fincompute.core.statuses import Status
from fincompute.report.arrays import ArraysReport
from fincompute.report.base import Report, Selection, UnfinishedReport

EVERY_ROW = Selection()


def report_of(result: xr.Dataset | str | PathLike[str], selection: Selection = EVERY_ROW) -> Report:
    origin: Any = result
    name = ""
    if not isinstance(result, xr.Dataset):
        from fincompute.store import Reader  # its codecs are slow to import

        origin = Reader(result)
        name = PurePath(result).name
    if KIND not in origin.attrs:
        raise InputError(
            f"This Dataset does not say what it is, by the attribute {KIND}. "
            "Give a store's path, or what a call or a job returned."
        )
    if origin.attrs.get("job_state") == Status.UNFINISHED:
        return UnfinishedReport(origin, selection, name)
    workload = find_workload(origin.attrs[KIND])
    kind: type[Report] = workload.report() if workload else ArraysReport
    return kind(origin, selection, name).narrowed()


def open_results(
    path: str | PathLike[str],
    *,
    quotes: bool = False,
    superseded: bool = False,
    symbol: str | Collection[str] | None = None,
    model: str | Collection[str] | None = None,
    time: Any = None,
) -> xr.Dataset:
    """Read a store's results into memory. It is safe while a run writes to the store.

    Parameters
    ----------
    path
        A folder or an `s3://` address. The other parameters are for a history of fits, but `time` and
        `superseded` also choose among a value at risk's days.
    quotes
        Add the per-quote variables, on `quote`: `quotes_used` entries for each row, whose `fit_key` is
        their `quote_key`.
    superseded
        Keep the rows that a correction replaced, and mark them in the variable `superseded`.
    symbol, model
        Only these: a name or several.
    time
        Only this UTC month, day, minute or other time, or those in `slice(first, last)`, both included.

    Returns
    -------
    xarray.Dataset
        For a history, the latest row of each symbol, time, model and settings, sorted in that order. For any
        other job, its result; until it has one, `status` is `unfinished`. The attribute `fincompute_kind`
        names the kind of job.
    """
    return labelled(report_of(path, Selection(symbol, model, time)).opened(quotes, superseded))
