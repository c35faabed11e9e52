"""Running a job in this process, on its cores or its GPU."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from weakref import WeakSet

import xarray as xr

from fincompute.core.runner import B, Progress, R, Round, Run, Workers, no_progress
from fincompute.core.timesheet import Capacity, Timed, Timesheet
from fincompute.device.blas import one_blas_thread
from fincompute.device.choice import choose_device, may_use_gpu
from fincompute.device.threads import limit_threads, thread_count
from fincompute.jobs.job import Job
from fincompute.jobs.mixing_pool import MixingPool

ACCOUNT_AFTER_SECONDS = 2
"""A shorter run in this process does not say where its time went."""


class Threads:
    """Even a lone batch gets a thread, which leaves the caller's free to hear Ctrl-C."""

    def __init__(self) -> None:
        self._pools: dict[Capacity, MixingPool] = {}  # the stages on one device share one
        self._rounds_open = 0
        self._counting = threading.Lock()
        self._blas_limit = ExitStack()

    def capacity(self, device: str) -> Capacity:
        target = choose_device(device)
        slots = target.concurrent_batches()
        gpus = int(target.kind == "cuda")
        return Capacity(slots, gpus, gpu_slots=gpus * slots, are_threads=True)

    @contextmanager
    def taking(self, round_: Round[B, R]) -> Iterator[Callable[[B], Future[Timed[R]]]]:
        target = choose_device(round_.device)
        capacity = self.capacity(round_.device)
        pool = self._pools.setdefault(capacity, MixingPool(capacity.slots))
        cores_each = thread_count() // min(capacity.slots, round_.total or capacity.slots)
        slots_each = cores_each if round_.is_threaded and not capacity.gpus else 1
        futures: WeakSet[Future[Timed[R]]] = WeakSet()

        def compute(batch: B) -> Timed[R]:
            started = time.perf_counter()
            with limit_threads(cores_each), target.own_stream():
                result = round_.compute(batch)
            return Timed(result, slots_each * (time.perf_counter() - started), on_gpu=capacity.gpus > 0)

        def start(batch: B) -> Future[Timed[R]]:
            futures.add(future := pool.submit(round_.activity, partial(compute, batch)))
            return future

        try:
            with self._one_blas_thread():
                yield start
        finally:
            for future in futures:
                future.cancel()

    @contextmanager
    def _one_blas_thread(self) -> Iterator[None]:
        """Until the last of the rounds that are open ends, which need not be the first to have begun."""
        with self._counting:
            if not self._rounds_open:
                self._blas_limit.enter_context(one_blas_thread())
            self._rounds_open += 1
        try:
            yield
        finally:
            with self._counting:
                self._rounds_open -= 1
                if not self._rounds_open:
                    self._blas_limit.close()


class Inline(Threads):
    """The same, but it computes in the caller's thread when others would only slow a small call."""

    def taking(self, round_: Round[B, R]) -> AbstractContextManager[Callable[[B], Future[Timed[R]]]]:  # type: ignore[override]
        fills_the_cores = round_.is_threaded and not may_use_gpu(round_.device)
        if round_.total == 1 or thread_count() == 1 or fills_the_cores:
            return nullcontext(partial(_compute_now, round_))
        return super().taking(round_)


def _compute_now(round_: Round[B, R], batch: B) -> Future[Timed[R]]:
    future: Future[Timed[R]] = Future()
    started = time.perf_counter()
    result = round_.compute(batch)
    seconds = time.perf_counter() - started
    future.set_result(Timed(result, seconds, on_gpu=may_use_gpu(round_.device), is_inline=True))
    return future


def new_run(job: Job, workers: Workers, progress: Progress) -> Run:
    """A run that can say early how long this job will take."""

    def guess(capacity: Capacity) -> float:
        work = job.work()
        if capacity.gpus:
            return work.gpu_seconds / min(capacity.gpus, work.parts)
        seconds = work.cpu_seconds / min(capacity.slots, work.parts)
        return seconds if math.isfinite(seconds) else math.nan

    return Run(workers, progress, Timesheet(guess))


def run_job(job: Job, workers: Workers | None = None, progress: Progress = no_progress) -> xr.Dataset:
    """Do what the job's store lacks, by default in this process, and return the result."""
    run = new_run(job, workers or Threads(), progress)
    with job.running():
        result = run.follow(job.plan())
    if run.timesheet.elapsed > ACCOUNT_AFTER_SECONDS:
        run.timesheet.account()
    return result
