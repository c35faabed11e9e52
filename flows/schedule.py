"""A job as a Prefect deployment, whose runs this process takes one at a time.

Prefect's own runner starts a process for each run, which would spend seconds on imports and reach the cluster
anew. Here a run starts at once, and two cannot overlap.
"""

import asyncio
import hashlib
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple, cast
from uuid import UUID

import httpx
import xarray as xr
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import FlowRun, StateType
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.responses import SetStateStatus
from prefect.client.schemas.schedules import CronSchedule
from prefect.context import SyncClientContext
from prefect.exceptions import ObjectNotFound
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from prefect.states import Cancelled, Crashed, Failed, Pending
from pydantic import ValidationError

from fincompute.cluster.service import ClusterError
from fincompute.core.errors import InputError
from fincompute.core.runner import Workers
from fincompute.flows.parameters import parameter_schema, with_parameters
from fincompute.flows.watch import SERVER_ENDED, WATCH, cause_of, is_servers_fault
from fincompute.flows.workload import run_workload
from fincompute.jobs import Job
from fincompute.jobs.schedule import Schedule

log = logging.getLogger("fincompute.schedule")

SERVER_PATIENCE_SECONDS = 300
SESSIONS_AHEAD = 400


class Outcome(NamedTuple):
    name: str
    """The flow run's."""
    result: xr.Dataset | Exception


def next_run(schedule: Schedule) -> datetime:
    """When the schedule next calls for a run. One that is not valid, or never would, is an `InputError`."""
    from prefect.server.schemas.schedules import CronSchedule as Calendar

    async def search(calendar: Calendar) -> datetime | None:
        for window in schedule.windows(time.time(), SESSIONS_AHEAD):
            if dates := await calendar.get_dates(1, *(datetime.fromtimestamp(end, UTC) for end in window)):
                return dates[0]
        return None

    try:
        calendar = Calendar(cron=schedule.cron, timezone=schedule.zone)
    except ValidationError:
        raise InputError(
            f"schedule.cron: {schedule.cron!r} is not valid. Give the minute, hour, day, month, weekday and "
            "perhaps second: '*/5 * * * *' is every five minutes, and '* * * * * */30' every 30 seconds."
        ) from None
    with suppress(ValueError):  # such as the 30th of February
        if found := asyncio.run(search(calendar)):
            return found
    hours = f" while {schedule.exchange} is open" if schedule.exchange else ""
    raise InputError(
        f"schedule.cron: {schedule.cron!r}, in the zone {schedule.zone}, never falls due{hours}."
    )


def deployment_name(job_file: Path) -> str:
    """Two files of one name, served on one server, must not take each other's runs."""
    stem = "".join(letter if letter.isalnum() else "-" for letter in job_file.stem)
    return f"{stem}-{hashlib.sha256(bytes(job_file.resolve())).hexdigest()[:6]}"


@contextmanager
def deployed(job: Job, schedule: Schedule, name: str, folder: Path = Path()) -> Iterator["Deployment"]:
    """The job's deployment on the current Prefect server. It is paused when the block ends.

    Paths in a run's parameters are relative to `folder`.
    """
    with SyncClientContext() as context:  # whose client every run shares
        client = context.client
        cron = CronSchedule(cron=schedule.cron, timezone=schedule.zone)
        identity = client.create_deployment(
            client.create_flow_from_name(f"fincompute-{job.kind}"),
            name,
            schedules=[DeploymentScheduleCreate(schedule=cron)],
            description=type(job).__doc__,
            parameter_openapi_schema=parameter_schema(job),
            enforce_parameter_schema=False,
            paused=False,
        )
        try:
            yield Deployment(client, identity, job, schedule, folder)
        finally:
            hasty = temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0})
            with suppress(httpx.HTTPError, ObjectNotFound), hasty, get_client({"timeout": 1}, True) as last:
                last.pause_deployment(identity)


class Deployment:
    def __init__(
        self, client: SyncPrefectClient, identity: UUID, job: Job, schedule: Schedule, folder: Path
    ) -> None:
        self._client = client
        self.id = identity
        self._job = job
        self._schedule = schedule
        self._folder = folder
        self._stamp = ""  # in the name of the latest run's own store

    def runs(self, workers: Workers) -> Iterator[Outcome]:
        """Run the job now, to catch up, and then when it is due, until the cluster or server is lost."""
        self._close_abandoned()
        self._client.create_flow_run_from_deployment(self.id)
        failing_since = None
        while True:
            if WATCH.get().has_ended():
                raise ClusterError(SERVER_ENDED)
            try:
                if failing_since is not None:
                    self._close_abandoned()
                while run := self._claim_due():
                    yield self._execute(run, workers)
                failing_since = None
            except Exception as error:
                if not is_servers_fault(error):
                    raise
                if failing_since is None:
                    failing_since = time.monotonic()
                    log.warning("Runs wait for the Prefect server, which is failing: %s", cause_of(error))
                elif time.monotonic() - failing_since > SERVER_PATIENCE_SECONDS:
                    raise ClusterError(f"The Prefect server keeps failing: {cause_of(error)}") from error
            _wait_for_next_second()  # cron's times are whole seconds

    def _close_abandoned(self) -> None:
        """A run looks alive if its process was killed, or the server was away when it ended."""
        live = {"type": {"any_": [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]}}
        own = FlowRunFilter.model_validate({"deployment_id": {"any_": [self.id]}, "state": live})
        for run in self._client.read_flow_runs(flow_run_filter=own):
            self._client.set_flow_run_state(run.id, Crashed(message="Its end was not recorded."), force=True)

    def _claim_due(self) -> FlowRun | None:
        """The next run to take. Of cron's, the latest does the work of all, and the others are skipped."""
        found = self._client.get_scheduled_flow_runs_for_deployments([self.id], datetime.now(UTC))
        due = sorted(cast(list[FlowRun], found), key=_due_at)
        asked = [run for run in due if _was_asked_for(run)]
        timed = [run for run in due if not _was_asked_for(run)]
        allowed = [run for run in timed if self._schedule.allows(_due_at(run))]
        for run in timed:
            if run not in allowed:
                self._skip(run, f"{self._schedule.exchange} is closed.")
            elif run is not allowed[-1]:
                self._skip(run, "Another run does its work.")
        # Someone may be waiting for a run that they asked for, so each of those has its turn, and first.
        waiting = asked + allowed[-1:]
        return self._claim(waiting[0]) if waiting else None

    def _claim(self, run: FlowRun) -> FlowRun | None:
        """Someone may just have cancelled or deleted it."""
        with suppress(ObjectNotFound):
            if self._client.set_flow_run_state(run.id, Pending()).status == SetStateStatus.ACCEPT:
                return self._client.read_flow_run(run.id)
        return None

    def _skip(self, run: FlowRun, why: str) -> None:
        with suppress(ObjectNotFound):
            self._client.set_flow_run_state(run.id, Cancelled(name="Skipped", message=why))

    def _execute(self, run: FlowRun, workers: Workers) -> Outcome:
        try:
            job = self._with_own_store(with_parameters(self._job, run.parameters, self._folder))
        except Exception as error:
            self._client.set_flow_run_state(run.id, Failed(message=str(error)), force=True)
            return Outcome(run.name, error)
        try:
            return Outcome(run.name, run_workload(job, workers, run=run))
        except Exception as error:
            if isinstance(error, ClusterError) or is_servers_fault(error):
                raise
            return Outcome(run.name, error)

    def _with_own_store(self, job: Job) -> Job:
        """A store of most kinds holds one result, so each run gets its own, named for its time."""
        if job.store is None or job.appends or job.is_daily:
            return job
        while (stamp := f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}") == self._stamp:
            _wait_for_next_second()
        self._stamp = stamp
        return job.model_copy(update={"store": f"{job.store.rstrip('/').removesuffix('.zarr')}-{stamp}.zarr"})


def _was_asked_for(run: FlowRun) -> bool:
    """Someone made it, or had it tried again, which gave it a later time than it was made for."""
    return not run.auto_scheduled or run.next_scheduled_start_time != run.expected_start_time


def _due_at(run: FlowRun) -> float:
    return (run.next_scheduled_start_time or datetime.now(UTC)).timestamp()


def _wait_for_next_second() -> None:
    time.sleep(1 - time.time() % 1)
