"""A job with no kernels, whose batches can be slow, fail or kill their worker on request."""

import os
import signal
import time
import uuid
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from fincompute.device.threads import thread_count
from fincompute.errors import InputError
from fincompute.jobs import InputPath, Job, Round, StorePath


class ToyJob(Job):
    """Sums x, x^2, ... over random numbers, a round for each power."""

    kind = "toy"

    batches: int = 6
    powers: int = 1
    scale: float = 1.0
    seconds: float = 0.0
    seed: int | None = 0
    fail_at: int | None = None
    die_at: int | None = None
    stall_from: int | None = None
    """From this batch on, none ends while `log` holds a file named `stall`."""
    source: InputPath | None = None
    log: StorePath | None = None
    """A folder in which each batch that starts leaves a file."""

    def plan(self):
        with self.open_store() as store:
            if (result := store.result) is not None:
                return result
            seed = store.remember("seed", uuid.uuid4().int % 2**32 if self.seed is None else self.seed)
            sums = store.read("parts")["sum"].values.tolist() if store.size("batch", "parts") else []

            def combine(batch, part):
                sums.append(part)
                store.append("parts", xr.Dataset({"sum": ("batch", [part])}), along="batch")

            for power in range(1, self.powers + 1):
                missing = range(len(sums), power * self.batches)
                yield Round(f"Power {power}", partial(add, self, seed, power), missing, combine)
            by_power = np.reshape(sums, (self.powers, self.batches))
            variables = {"total": sum(sums), "sums": (("power", "batch"), by_power), "status": "ok"}
            return store.finish(xr.Dataset(variables, {"power": np.arange(self.powers) + 1}, {"seed": seed}))


def add(job, seed, power, batch):
    if job.log:
        Path(job.log, f"{batch}-{os.getpid()}-{thread_count()}-{uuid.uuid4().hex}").touch()
    if batch == job.fail_at:
        raise InputError(f"batch {batch} is bad")
    if batch == job.die_at:
        os.kill(os.getpid(), signal.SIGKILL)
    while job.stall_from is not None and batch >= job.stall_from and Path(job.log, "stall").exists():
        time.sleep(0.1)
    time.sleep(job.seconds)
    return job.scale * float((np.random.default_rng([seed, batch]).random(100) ** power).sum())


def started(log):
    """The batches that have started since the last call."""
    marks = list(log.glob("[0-9]*-*"))
    for mark in marks:
        mark.unlink()
    return sorted(int(mark.name.partition("-")[0]) for mark in marks)


def interrupt_after(batches):
    """A progress callback that presses Ctrl-C."""

    def progress(_message, done, _total):
        if done == batches:
            raise KeyboardInterrupt

    return progress
