"""What a job is: settings, and a plan of rounds."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Annotated, Any, ClassVar

from pydantic import Field

from fincompute.core.checkpoints import Checkpoints, GatheredCheckpoints
from fincompute.core.files import InputFile
from fincompute.core.identity import content_hash, described, identifying
from fincompute.core.inputs import WatchedFiles, file_hash, noting_reads
from fincompute.core.registry import revision_of
from fincompute.core.runner import Plan
from fincompute.core.settings import Option, Settings, StorePath
from fincompute.device.choice import DeviceName, Work, settle_device
from fincompute.jobs.schedule import Schedule

RECORDS_JOB: ContextVar[bool] = ContextVar("records_job", default=True)
"""Whether a result with no store says which job made it. That would slow a small Python call."""
RUNS_WHOLE: ContextVar[bool] = ContextVar("runs_whole", default=False)
"""In a Python call with no store, cluster or progress, a plan may use the device itself, in no batches."""
OUTER_CHECKPOINTS: ContextVar[Checkpoints | None] = ContextVar("outer_checkpoints", default=None)
"""Where a job that is part of another, as a point is of a sweep, keeps its progress."""


class Job(Settings):
    """A workload's settings. A job file holds these, and the job's `kind`.

    `plan` and each round's `combine` run in the process that holds the store, which may have no GPU. Only
    `compute` runs on workers, which may have no access to the store or to the job's files.
    """

    kind: ClassVar[str]
    appends: ClassVar[bool] = False
    """Whether its store is a history that every run adds to, and not one run's result."""
    is_daily: ClassVar[bool] = False
    """Whether its store keeps a result for each day that it is run."""
    reads_as_it_goes: ClassVar[bool] = False
    """Whether it reads its files after it calls `resumable`. They must then stay as they are."""

    device: DeviceName = Field(default="auto", exclude=True)
    """Where to compute. auto takes a GPU only for work that gains by one, and cuda never falls back."""
    store: StorePath | None = Field(default=None, exclude=True)
    """Keep the results in this Zarr store, a folder or s3:// address, and carry on from what it holds."""
    schedule: Annotated[Schedule | None, Option(file_only=True)] = Field(default=None, exclude=True)
    """When `fincompute serve` runs it."""

    @abstractmethod
    def plan(self) -> Plan:
        """Yield the rounds of whatever the store lacks, and return the result."""

    def work(self) -> Work:
        """The job's size, by which `auto` chooses. One that gives none gets a GPU wherever there is one."""
        return Work()

    def sweeper(self) -> Any:
        """A `Sweeper` that computes many jobs like this together, if that is faster than one by one."""
        return None

    @property
    def settled_device(self) -> DeviceName:
        """`device`, but `cpu` in place of `auto` if the work is too small for a GPU."""
        return settle_device(self.device, self.work()) if self.device == "auto" else self.device

    @property
    def numerics(self) -> str:
        """The kind of job whose revision its results go by."""
        return self.kind

    @property
    def _is_keyed(self) -> bool:
        return not self.appends and (self.store is not None or RECORDS_JOB.get())

    def running(self) -> AbstractContextManager[None]:
        """Follow `plan` within this, so that the job is keyed on the very bytes that it read."""
        return noting_reads(self._is_keyed)

    def resumable(
        self,
        rounds: Callable[[Checkpoints], Plan],
        *inputs: Any,
        opening: Any = None,
        hashed: Iterable[tuple[InputFile, str]] = (),
    ) -> Plan:
        """The plan that `rounds` makes from the job's checkpoints, unless its store has the result already.

        A store belongs to one job: to its settings, with the contents of every path in them, and to any
        other `inputs`, such as what was read from a history. Check them first: no store should be tied to
        bad ones. `opening` takes the place of `open_job_store`. Workers may have `hashed` the files of a job
        that reads as it goes.
        """
        if not self._is_keyed:
            return (yield from rounds(OUTER_CHECKPOINTS.get() or Checkpoints()))
        from fincompute.store import open_job_store, provenance  # its codecs are slow to import

        unread = WatchedFiles(hashed)
        hash_of_file = unread.hash if self.reads_as_it_goes else file_hash
        made_by = provenance(self.kind) | {
            "job_key": content_hash([identifying(self), inputs], hash_of_file),
            "job_revision": revision_of(self.numerics),
            "job_settings": json.dumps(described(self)),
            "job_state": "finished",
        }
        if self.store is None:
            return (yield from rounds(Checkpoints())).assign_attrs(made_by)
        with (opening or open_job_store)(self.store, self.kind, made_by, unread.check) as store:
            if (result := store.result) is None:
                with GatheredCheckpoints(store) as checkpoints:
                    result = (yield from rounds(checkpoints)).assign_attrs(made_by)
                store.finish(result)
            return result
