"""Opening a store of any kind."""

from collections.abc import Collection
from typing import Any

import xarray as xr

from fincompute.errors import InputError
from fincompute.store import history
from fincompute.store.files import Location
from fincompute.store.reader import Reader


def open_results(
    path: Location,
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
        A folder or an `s3://` address. The other parameters are for a calibration history.
    quotes
        Add the per-quote variables, on `quote`: `quotes_used` entries for each row, in row order.
    superseded
        Keep the rows that a correction replaced, and mark them in the variable `superseded`.
    symbol, model
        Only these: a name or several.
    time
        Only this time, or those in `slice(first, last)`, both included.

    Returns
    -------
    xarray.Dataset
        For a calibration history, the latest row of each symbol, time, model and settings, sorted in that
        order. For any other job, its result; until it has one, `status` is `unfinished`.
        The attribute `fincompute_kind` names the kind of job.
    """
    store = Reader(path)
    if store.kind == history.KIND:
        return history.read_fits(store, history.find_rows(store, symbol, model, time), quotes, superseded)
    if any(choice is not None for choice in (symbol, model, time)):
        raise InputError(
            f"{path} holds {store.kind} results; symbol, model and time select calibrations only."
        )
    result = store.read()
    return result.assign(status="unfinished") if result.attrs["job_state"] == "unfinished" else result
