"""The store of a job that is run day after day. It keeps every run's result, and the last of a day stands.

Its history only grows. The root is a copy of the newest day's result, for readers that know only Zarr.
"""

import io
import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from fincompute.store.arrays import PACKED
from fincompute.store.files import Location
from fincompute.store.job_store import EARLIER, JobStore, check_revision, settings_difference
from fincompute.store.reader import Reader
from fincompute.store.root import FORMAT, FORMAT_VERSION, HISTORY_GROUPS, to_json
from fincompute.store.writer import Append, Writer

RUNS = "runs"
RESULTS = "run_results"
FIGURES = "history"
UNDER_WAY = "under_way"
KEYS = ("job_key", "job_revision")
CHUNK_ROWS = 2**10

Figures: TypeAlias = Callable[[xr.Dataset], xr.Dataset]
"""A result's main figures, as rows along `estimate`."""


class Runs:
    """Those that a store holds. A result says its day in the attribute `date`."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        stored = reader.read(RUNS)
        names = ("date", "size", *KEYS)
        self.table = pd.DataFrame({name: stored[name].values if stored else [] for name in names})
        """In order of arrival."""
        self.standing = self.table.drop_duplicates("date", keep="last").sort_values("date")

    def on(self, day: np.datetime64) -> int | None:
        """The number of the run that stands for a day."""
        return next(iter(self.standing.index[self.standing["date"] == day]), None)

    def result(self, run: int) -> xr.Dataset:
        start = int(self.table["size"][:run].sum())
        rows = {PACKED[0]: slice(start, start + int(self.table["size"][run]))}
        return _unpacked(self._reader.read(RESULTS, rows=rows)["npz"].values)


class DailyStore(JobStore):
    """For one run, of one day."""

    def __init__(
        self,
        writer: Writer,
        check_inputs: Callable[[], None],
        attrs: Mapping[str, Any],
        day: str,
        figures: Figures,
    ) -> None:
        super().__init__(writer, check_inputs)
        self._figures = figures
        runs = Runs(writer)
        run = runs.on(np.datetime64(day))
        self._standing = None if run is None else runs.result(run)
        self._is_stored = bool(
            self._standing and all(self._standing.attrs.get(key) == attrs[key] for key in KEYS)
        )
        job = {key: attrs[key] for key in KEYS} | {"date": day}
        if self._is_stored:
            self._show_newest()  # the run that stored it may have been killed before it did
        elif writer.read(UNDER_WAY).attrs != job:
            writer.commit({UNDER_WAY: Append(xr.Dataset(attrs=job))}, forget=self._checkpoints())

    @property
    def result(self) -> xr.Dataset | None:
        return self._standing if self._is_stored else None

    def finish(self, result: xr.Dataset) -> None:
        self._check_inputs()
        writer = self._writer
        if RUNS not in writer.groups and (only := super().result):  # it was stored before runs were kept
            self._add(only)
            self._standing = only if only.attrs["date"] == result.attrs["date"] else None
        self._add(result, forget=self._checkpoints())
        if self._standing and not self._figures(self._standing).equals(self._figures(result)):
            settings = (json.loads(each.attrs["job_settings"]) for each in (self._standing, result))
            logging.getLogger(__name__).warning(
                "This run replaces that of %s in %s: %s. The earlier one is kept, as superseded.",
                result.attrs["date"],
                writer.location,
                settings_difference(*settings),
            )
        self._show_newest()

    def _checkpoints(self) -> list[str]:
        return [name for name in self._writer.groups if name not in self._history_groups()]

    def _history_groups(self) -> list[str]:
        return [RUNS, RESULTS, FIGURES, *(name for name in self._writer.groups if name.startswith(EARLIER))]

    def _add(self, result: xr.Dataset, forget: list[str] | None = None) -> None:
        packed = _packed(result)
        day = np.datetime64(result.attrs["date"], "ns")
        run = {
            "date": day,
            "stored": np.datetime64("now", "ns"),
            "size": len(packed),
            "job_key": result.attrs["job_key"],
            "job_revision": result.attrs.get("job_revision", 0),
        }
        figures = self._figures(result)
        labels = {"run": self._writer.size("run", RUNS), "date": day}
        figures = figures.assign(_columns("estimate", labels, figures.sizes["estimate"]))
        changes = {
            RUNS: Append(xr.Dataset(_columns("run", run, 1)), "run", CHUNK_ROWS),
            RESULTS: Append(xr.Dataset({"npz": xr.Variable(PACKED, packed, fastpath=True)}), PACKED),
            FIGURES: Append(figures, "estimate", CHUNK_ROWS),
            "": Append(xr.Dataset(attrs={HISTORY_GROUPS: self._history_groups(), "job_state": "finished"})),
        }
        self._writer.commit(changes, forget or ())

    def _show_newest(self) -> None:
        """The root's arrays leave in one commit and come in the next, so that none is ever half replaced."""
        writer = self._writer
        runs = Runs(writer)
        newest = int(runs.standing.index[-1])
        if writer.attrs.get("run") == newest:
            return
        writer.commit({}, forget=[""])
        writer.commit({"": Append(runs.result(newest).assign_attrs({FORMAT: FORMAT_VERSION}, run=newest))})


@contextmanager
def open_daily_store(
    day: str,
    figures: Figures,
    location: Location,
    kind: str,
    attrs: Mapping[str, Any],
    check_inputs: Callable[[], None],
) -> Iterator[DailyStore]:
    """As `open_job_store`, but the store takes any job of its kind."""
    with Writer(location, kind, {**attrs, "job_state": "unfinished"}) as writer:
        check_revision(writer, attrs)
        yield DailyStore(writer, check_inputs, attrs, day, figures)


def _columns(dim: str, values: Mapping[str, Any], rows: int) -> dict[str, xr.Variable]:
    return {name: xr.Variable(dim, np.full(rows, value), fastpath=True) for name, value in values.items()}


def _packed(result: xr.Dataset) -> NDArray[np.uint8]:
    """As a NumPy archive, since each day's result may have other shapes. It holds no pickle."""
    layout = {name: [each.dims, each.attrs, name in result.coords] for name, each in result.variables.items()}
    arrays: dict[str, Any] = {
        str(name): each.values.astype(str) if each.dtype.kind in "OT" else each.values
        for name, each in result.variables.items()
    }
    archive = io.BytesIO()
    np.savez(archive, _layout=np.array(to_json([layout, result.attrs])), **arrays)
    return np.frombuffer(archive.getbuffer(), np.uint8)


def _unpacked(packed: NDArray[np.uint8]) -> xr.Dataset:
    with np.load(io.BytesIO(packed.tobytes())) as archive:
        layout, attrs = json.loads(archive["_layout"].item())
        variables: dict[bool, dict[str, xr.Variable]] = {False: {}, True: {}}
        for name, (dims, described, is_coordinate) in layout.items():
            values = archive[name]
            values = values.astype(object) if values.dtype.kind == "U" and values.ndim else values
            variables[is_coordinate][name] = xr.Variable(dims, values, described, fastpath=values.ndim > 0)
    return xr.Dataset(variables[False], variables[True], attrs)
