"""A job's input files, and reading them on a worker, which needs no disk in common with this process."""

from collections.abc import Callable
from pathlib import Path
from types import NoneType
from typing import Any, TypeAlias, TypeVar

from fincompute.core.inputs import hashes_read, noting_reads
from fincompute.core.runner import on_a_worker
from fincompute.core.settings import Settings
from fincompute.jobs.job import RUNS_WHOLE, Job
from fincompute.market.tables.listing import STORE_ROOT, Listed, as_listed, list_files

R = TypeVar("R")
Inputs: TypeAlias = set[Path | str]
"""Files, folders and globs, and the locations of stores."""


def inputs_of(settings: Any) -> Inputs:
    if isinstance(settings, str):
        is_local_store = settings.startswith("/") and Path(settings, STORE_ROOT).is_file()
        return {settings} if is_local_store or settings.startswith("s3://") else set()
    if isinstance(settings, Path):
        return {settings}
    if isinstance(settings, Settings):
        values = vars(settings)
        settings = [values[name] for name in settings.model_fields_set]
    elif isinstance(settings, dict):
        settings = settings.values()
    elif not isinstance(settings, list | tuple):
        return inputs_of(file) if (file := getattr(settings, "source_file", None)) else set()  # a user's code
    return set().union(*[inputs_of(each) for each in settings if type(each) not in (int, float, NoneType)])


def read_on_a_worker(job: Job, read: Callable[[], R]) -> R:
    """What `read` makes of the job's files. The job is keyed on the very bytes that it read."""
    if RUNS_WHOLE.get():
        return read()
    listed = {path: list_files(path) for path in inputs_of(job) if isinstance(path, Path)}
    noted = hashes_read()
    result: R
    result, hashes = on_a_worker("reading", _read_as_listed, read, listed, noted is not None)
    if noted is not None:
        noted.update(hashes or {})
    return result


def _read_as_listed(
    read: Callable[[], R], listed: Listed, is_keyed: bool
) -> tuple[R, dict[Path, str] | None]:
    with as_listed(listed), noting_reads(is_keyed):
        return read(), hashes_read()
