"""The store of a single job: checkpoints in groups as it goes, and its result at the root."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from fincompute.core.checkpoints import Arrays, Checkpoint, Checkpoints, T
from fincompute.core.errors import InputError
from fincompute.core.labels import labelled
from fincompute.store.files import Location
from fincompute.store.writer import Append, Writer

EARLIER = "revision_"
REMEMBERED = "remembered"


class JobStore(Checkpoints):
    is_kept = True

    def __init__(self, writer: Writer, check_inputs: Callable[[], None]) -> None:
        self._writer = writer
        self._check_inputs = check_inputs

    @property
    def result(self) -> xr.Dataset | None:
        """The result, if an earlier run finished."""
        return labelled(self._writer.read()) if self._writer.attrs["job_state"] == "finished" else None

    def finish(self, result: xr.Dataset) -> None:
        self._check_inputs()
        self._writer.commit({"": Append(result)})

    def save(self, changes: Mapping[Checkpoint, Mapping[str, ArrayLike]]) -> None:
        self._check_inputs()
        self._writer.commit({each.group: _appended(each, arrays) for each, arrays in changes.items()})

    def load(self, checkpoint: Checkpoint, last: int | None = None, *, rows: slice | None = None) -> Arrays:
        rows = slice(-last, None) if last else rows
        by_dim = {dims[0]: rows for dims in checkpoint.dims.values()} if rows else None
        stored = self._writer.read(checkpoint.group, rows=by_dim)
        return {name: stored[name].values for name in checkpoint.dims if name in stored}

    def remember(self, name: str, value: T) -> T:
        remembered = self._writer.read(REMEMBERED).attrs
        if name not in remembered:
            self._writer.commit({REMEMBERED: Append(xr.Dataset(attrs={name: value}))})
        return cast(T, remembered.get(name, value))


@contextmanager
def open_job_store(
    location: Location, kind: str, attrs: Mapping[str, Any], check_inputs: Callable[[], None] = lambda: None
) -> Iterator[JobStore]:
    """The store, if it is new or has the same `job_key` among its attributes.

    What it holds of an older `job_revision` is set aside. `check_inputs` is called before each commit.
    """
    unfinished = {**attrs, "job_state": "unfinished"}
    with Writer(location, kind, unfinished) as writer:
        if writer.attrs["job_key"] != attrs["job_key"]:
            difference = settings_difference(
                *(json.loads(each["job_settings"]) for each in (writer.attrs, attrs))
            )
            raise InputError(
                f"{location} belongs to another {kind} job: {difference}. Nothing was overwritten. "
                "Give this job another store, or delete that one."
            )
        check_revision(writer, attrs)
        if _revision(writer.attrs) < _revision(attrs):
            _set_aside(writer, unfinished)
        yield JobStore(writer, check_inputs)


def check_revision(writer: Writer, attrs: Mapping[str, Any]) -> None:
    if _revision(writer.attrs) > _revision(attrs):
        raise InputError(
            f"{writer.location} was made by fincompute {writer.attrs['fincompute_version']}, whose numerics "
            "are newer. Upgrade fincompute, or give this job another store."
        )


def _revision(attrs: Mapping[str, Any]) -> int:
    return int(attrs.get("job_revision", 0))


def _set_aside(writer: Writer, attrs: Mapping[str, Any]) -> None:
    """Move the result and the checkpoints to a group named for their revision. A drawn seed stays."""
    home = f"{EARLIER}{_revision(writer.attrs)}"
    groups = ["", *(name for name in writer.groups if name != REMEMBERED and not name.startswith(EARLIER))]
    copies = {f"{home}/{group}".rstrip("/"): Append(writer.read(group)) for group in groups}
    writer.commit(copies | {"": Append(xr.Dataset(attrs=attrs))}, forget=groups)
    logging.getLogger(__name__).warning(
        "%s was made by older numerics, so the job runs again. What it held is kept in its group %s.",
        writer.location,
        home,
    )


def _appended(checkpoint: Checkpoint, arrays: Mapping[str, ArrayLike]) -> Append:
    variables = {  # without `fastpath`, xarray would import Dask to see whether an array is one of Dask's
        name: xr.Variable(checkpoint.dims[name], np.asarray(array), fastpath=True)
        for name, array in arrays.items()
    }
    return Append(xr.Dataset(variables), tuple(dict.fromkeys(checkpoint.dims[name][0] for name in arrays)))


def settings_difference(stored: Mapping[str, Any], given: Mapping[str, Any]) -> str:
    changes = [
        f"{name} was {json.dumps(stored.get(name)):.60} and is now {json.dumps(given.get(name)):.60}"
        for name in {**stored, **given}
        if stored.get(name) != given.get(name)
    ]
    return "; ".join(changes) or "its input has changed since"
