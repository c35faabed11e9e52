"""What a report or an export is made from: a store, or a Dataset in memory."""

import json
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.errors import InputError
from fincompute.store import Reader
from fincompute.store.files import Location
from fincompute.store.history import find_rows, read_fits

# A Dataset is known by its variables: not every one has an attribute that names its kind.
KIND_WITH = {
    "rmse_vol": "calibration",
    "bucket_error": "calibration-backtest",
    "es_contribution": "var",
    "exception": "var-backtest",
    "rule": "economy",
    "trial_loss": "estimation",
    "price": "price",
}


class Selection(NamedTuple):
    """Rows of a calibration, as `open_results` takes them."""

    symbol: str | Collection[str] | None = None
    model: str | Collection[str] | None = None
    time: Any = None


class Source:
    """A result as one commit left it. `data` holds all of it but a calibration's quotes."""

    def __init__(self, result: xr.Dataset | Location, selection: Selection) -> None:
        self.selection = selection
        if isinstance(result, xr.Dataset):
            if "sweep_dims" in result.attrs and not sweep_dims(result):
                result = _sweep_point(result)
            self.name, self.kind = "", _kind_of(result)
            self._origin: Reader | xr.Dataset = result
        else:
            self._origin = store = Reader(result)
            self.name, self.kind = PurePath(result).name, store.kind
            if store.attrs.get("job_state") == "unfinished":
                self.kind = "unfinished"
        if any(choice is not None for choice in selection):
            if self.kind != "calibration":
                raise InputError(f"symbol, model and time select calibrations only, not {self.kind} results.")
            if not self.data.sizes.get("snapshot"):
                raise InputError(f"No fit in {self.name or 'the result'} has that symbol, model and time.")

    @cached_property
    def data(self) -> xr.Dataset:
        if self.kind == "calibration":
            return self._fits(self.selection, quotes=False)
        return self._origin.read() if isinstance(self._origin, Reader) else self._origin

    @cached_property
    def corrected(self) -> int:
        """How many of the selected rows a later one replaced."""
        if not isinstance(self._origin, Reader):
            return 0
        return len(find_rows(self._origin, *self.selection)) - self.data.sizes.get("snapshot", 0)

    @property
    def has_quotes(self) -> bool:
        """A Dataset has none that can be used if its rows were cut and its quotes were not."""
        held = self._origin
        return isinstance(held, Reader) or held.sizes.get("quote") == held["quotes_used"].sum()

    def with_quotes(self, symbol: str, time: Any) -> xr.Dataset:
        """A symbol's fits at a time, or in a slice of times. Only their own quotes are read."""
        return self._fits(Selection(symbol, self.selection.model, time), quotes=True)

    def inputs(self) -> Iterator[str]:
        """Every name that may be a file from which the result was made."""
        yield from _texts(json.loads(self.data.attrs.get("job_settings", "{}")))
        if self.kind == "calibration" and isinstance(self._origin, Reader):
            yield from set(self._origin.read(names=["source"]).get("source", xr.DataArray([])).values)
        elif "source" in self.data:
            yield from set(self.data["source"].values.flat)

    def _fits(self, selection: Selection, quotes: bool) -> xr.Dataset:
        if isinstance(self._origin, Reader):
            return read_fits(self._origin, find_rows(self._origin, *selection), quotes)
        rows = self._origin.drop_dims("quote", errors="ignore")
        rows = rows if "snapshot" in rows.dims else rows.expand_dims("snapshot")
        chosen = _matching(rows, selection)
        if not quotes:
            return rows.isel(snapshot=chosen)
        own = self._origin.drop_vars(list(rows.variables)).isel(quote=chosen.repeat(rows["quotes_used"]))
        return rows.isel(snapshot=chosen).assign(own)


def sweep_dims(result: xr.Dataset) -> list[str]:
    """The swept settings that are still dimensions."""
    return [dim for dim in result.attrs.get("sweep_dims", ()) if dim in result.dims]


def _sweep_point(point: xr.Dataset) -> xr.Dataset:
    """As its own job would give it. A sweep renames some variables, and turns some attributes into them."""
    if failure := point["failure"].item():
        raise InputError(f"This point of the sweep has no result: {failure}")
    names = {
        name: name.removeprefix("result_") for name in map(str, point.variables) if name.startswith("result_")
    }
    point = point.drop_vars(["failure", *names.values()], errors="ignore").rename(names)
    texts = {name: point[name].item() for name in ("model", "date") if name in point and not point[name].dims}
    return point.assign_attrs(texts)


def _kind_of(result: xr.Dataset) -> str:
    if result.attrs.get("job_state") == "unfinished":
        return "unfinished"
    if sweep_dims(result):
        return "sweep"
    for name, kind in KIND_WITH.items():
        if name in result:
            return kind
    raise InputError(
        "This Dataset is not a whole result. Give a store's path, or what calibrate, simulate_price, "
        "value_at_risk, backtest_var, solve_economy, estimate_economy or a job returned."
    )


def _matching(rows: xr.Dataset, selection: Selection) -> np.ndarray:
    chosen, time = np.ones(rows.sizes["snapshot"], bool), selection.time
    for name, wanted in (("symbol", selection.symbol), ("model", selection.model)):
        if wanted is not None:
            chosen &= np.isin(rows[name].values, [wanted] if isinstance(wanted, str) else list(wanted))
    first, last = (time.start, time.stop) if isinstance(time, slice) else (time, time)
    for end, compare in ((first, np.greater_equal), (last, np.less_equal)):
        if end is not None:
            chosen &= compare(rows["time"].values, pd.Timestamp(end).to_datetime64())
    return chosen


def _texts(settings: Any) -> Iterator[str]:
    if isinstance(settings, str):
        yield settings
    elif isinstance(settings, dict | list):
        for member in settings.values() if isinstance(settings, dict) else settings:
            yield from _texts(member)


def provenance(result: xr.Dataset) -> dict[str, str]:
    """What made a result: its attributes, and those of its job's settings that have a value."""
    attrs = dict(result.attrs)
    settings = json.loads(
        attrs.pop("job_settings", "{}"),
        object_hook=lambda table: {name: value for name, value in table.items() if value not in (None, {})},
    )
    return {
        str(name): value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
        for name, value in (settings | attrs).items()
        if name not in ("job_key", "job_state", "fincompute_format", "repairs")
    }
