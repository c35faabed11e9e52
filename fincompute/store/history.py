"""The calibration history, which many runs append to.

The root has one row a snapshot and model, along `snapshot`, in order of arrival. The group `quotes` has
`quotes_used` entries for each row, along `quote`.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from fincompute.store.files import Location
from fincompute.store.reader import Reader
from fincompute.store.writer import Append, Writer

KIND = "calibration"


class RowKey(NamedTuple):
    """What a row is a fit of. A later row with the same key supersedes it."""

    symbol: str
    time: int
    """Nanoseconds since 1970: `int(np.datetime64(time, "ns").astype("int64"))`."""
    model: str
    settings_hash: str


class History(Writer):
    """The writer of a calibration history. Use it in a `with` block."""

    def __init__(self, location: Location, wait: float = 10) -> None:
        super().__init__(location, KIND, wait=wait)

    def append(self, fits: xr.Dataset, also: Mapping[str, Append] | None = None) -> None:
        """Commit fits, and with them any changes to other groups.

        `fits` has `symbol, time, model, quotes_hash, settings_hash` and `quotes_used` on `snapshot`, and
        may have variables on `quote`, in row order. Every row is added: see `quote_hashes` for which to skip.
        """
        if int(fits["quotes_used"].sum()) != fits.sizes.get("quote", 0):
            raise ValueError("quotes_used must add up to the length of the dimension 'quote'")
        rows = fits.drop_dims("quote", errors="ignore")
        quotes = fits.drop_vars(list(rows.variables)).drop_attrs(deep=False)
        self.commit({"": Append(rows, "snapshot"), "quotes": Append(quotes, "quote"), **(also or {})})

    def quote_hashes(self, time: Any = None) -> dict[RowKey, str]:
        """The `quotes_hash` of the latest row of each key: a fit is stored already if its own is the same.

        `time` narrows the search to one time or a `slice(first, last)`, and spares reading the other rows.
        """
        if not len(rows := find_rows(self, time=time)):
            return {}
        found = self.read(names=[*RowKey._fields, "quotes_hash"], rows={"snapshot": rows})
        found["time"] = found["time"].astype("int64")
        keys = map(RowKey, *(found[name].values.tolist() for name in RowKey._fields))
        return dict(zip(keys, found["quotes_hash"].values, strict=True))


def find_rows(
    store: Reader,
    symbol: str | Collection[str] | None = None,
    model: str | Collection[str] | None = None,
    time: Any = None,
) -> NDArray[np.int64]:
    """The numbers of the rows that match, in order of arrival."""
    rows = np.arange(store.size("snapshot"))
    if time is not None and len(rows):
        first, last = (time.start, time.stop) if isinstance(time, slice) else (time, time)
        times = store.read(names=["time"])["time"].values
        after = True if first is None else times >= pd.Timestamp(first).to_datetime64()
        before = True if last is None else times <= pd.Timestamp(last).to_datetime64()
        rows = rows[np.broadcast_to(after & before, rows.shape)]
    for name, wanted in (("symbol", symbol), ("model", model)):
        if wanted is not None and len(rows):
            values = store.read(names=[name], rows={"snapshot": rows})[name].values
            rows = rows[np.isin(values, [wanted] if isinstance(wanted, str) else list(wanted))]
    return rows


def read_fits(
    store: Reader, rows: NDArray[np.int64], quotes: bool = False, superseded: bool = False
) -> xr.Dataset:
    """These rows, sorted by symbol, time and model, and then by arrival."""
    if not store.size("snapshot"):
        return store.read()
    fits = store.read(rows=None if len(rows) == store.size("snapshot") else {"snapshot": rows})
    keys = pd.DataFrame({name: pd.factorize(fits[name].values, sort=True)[0] for name in RowKey._fields})
    replaced = keys.duplicated(keep="last").to_numpy()
    order = np.lexsort((keys["model"], keys["time"], keys["symbol"]))
    if superseded:
        fits["superseded"] = ("snapshot", replaced, {"long_name": "a later row corrects this one"})
    else:
        order = order[~replaced[order]]
    fits = fits.isel(snapshot=order)
    if quotes:
        stored_ends = store.read(names=["quotes_used"])["quotes_used"].values.cumsum()
        counts = fits["quotes_used"].values
        places = np.repeat(stored_ends[rows[order]] - counts.cumsum(), counts) + np.arange(counts.sum())
        fits.update(store.read("quotes", rows={"quote": places}))
    return fits
