"""The store of a single job: checkpoints in groups as it goes, and its result at the root."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, Self, TypeVar, cast

import xarray as xr

from fincompute.errors import InputError
from fincompute.store.files import Location
from fincompute.store.reader import Rows
from fincompute.store.writer import Append, Writer, provenance

T = TypeVar("T")


class JobStore:
    """Where a job keeps its progress; `Job.open_store` gives one, for a `with` block.

    With no location it keeps nothing, so a job is written the same way with a store and without.
    A store that belongs to a job with another `key` is refused.
    """

    def __init__(self, location: Location | None, kind: str, key: str, settings: Mapping[str, Any]) -> None:
        self._attrs = provenance(kind) | {"job_key": key, "job_settings": json.dumps(settings)}
        self._writer: Writer | None = None
        with ExitStack() as held:
            if location is not None:
                writer = Writer(location, kind, self._attrs | {"job_state": "unfinished"})
                self._writer = held.enter_context(writer)
                if writer.attrs["job_key"] != key:
                    difference = _difference(json.loads(writer.attrs["job_settings"]), settings)
                    raise InputError(
                        f"{location} belongs to another {kind} job: {difference}. Nothing was overwritten. "
                        "Give this job another store, or delete that one."
                    )
            self._held = held.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @property
    def result(self) -> xr.Dataset | None:
        """The result, if an earlier run finished."""
        finished = self._writer and self._writer.attrs["job_state"] == "finished"
        return self.read("") if finished else None

    def remember(self, name: str, value: T) -> T:
        """The JSON value that the job's first run gave under this name, such as a seed that it drew."""
        if self._writer is None:
            return value
        if name not in (remembered := self.read("remembered").attrs):
            self.commit({"remembered": Append(xr.Dataset(attrs={name: value}))})
        return cast(T, remembered.get(name, value))

    def size(self, dim: str, group: str) -> int:
        """How many rows a group has along a dimension: 0 at first."""
        return self._writer.size(dim, group) if self._writer else 0

    def read(self, group: str, rows: Mapping[str, Rows] | None = None) -> xr.Dataset:
        """A group's checkpoints, or some rows of them (see `Reader.read`). Empty, and so falsy, at first."""
        return self._writer.read(group, rows=rows) if self._writer else xr.Dataset()

    def append(self, group: str, data: xr.Dataset, along: str | tuple[str, ...]) -> None:
        """Commit a checkpoint to one group; see `Append`."""
        self.commit({group: Append(data, along)})

    def commit(self, changes: Mapping[str, Append]) -> None:
        """Commit checkpoints to several groups at once."""
        if self._writer:
            self._writer.commit(changes)

    def finish(self, result: xr.Dataset) -> xr.Dataset:
        """Commit the result, and return it with the attributes that say which job made it."""
        result = result.assign_attrs(self._attrs, job_state="finished")
        self.commit({"": Append(result)})
        return result


def _difference(stored: Mapping[str, Any], given: Mapping[str, Any]) -> str:
    changes = [
        f"{name} was {json.dumps(stored.get(name)):.60} and is now {json.dumps(given.get(name)):.60}"
        for name in {**stored, **given}
        if stored.get(name) != given.get(name)
    ]
    return "; ".join(changes) or "its input has changed since"
