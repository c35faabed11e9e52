"""Calibration from files to store, on one core and on two, in threads and on a local cluster."""

import re
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Figure, best_time, duration, run_command
from benchmarks.scaling.inputs import Inputs
from benchmarks.scaling.planning import share
from benchmarks.scaling.timed import Timing, Trial, held_to, time_jobs
from fincompute.jobs.calibration import CalibrationJob
from fincompute.jobs.calibration.page import PARTLY_DONE

SPEEDUP = 1.8
DAILY_FILES_A_SECOND = 58.5
"""Half as many again as release 0.1 reads and fits on one core of the machine in docs/performance.md."""


def calibrations(inputs: Inputs) -> dict[str, Trial]:
    job = partial(CalibrationJob, device="cpu")
    european = {"exercise": "european"}  # made-up symbols would be taken for stocks
    jobs = {
        "daily files of one symbol": job(paths=inputs.daily),
        "a day's files of many symbols": job(paths=inputs.symbols, read=european),
        "one file of many symbols": job(paths=inputs.market, read=european),
        "one intraday file of a day": job(paths=inputs.intraday),
        "one intraday file of eight days": job(paths=inputs.weeks),
    }
    return {name: Trial(job(paths=inputs.warm_up), each) for name, each in jobs.items()}


def measure(inputs: Inputs, only: str = "") -> Iterator[Figure]:
    trials = {name: trial for name, trial in calibrations(inputs).items() if re.search(only, name)}
    for cluster in (None, "local"):
        one_core, two_cores = (time_jobs(list(trials.values()), cores, cluster) for cores in (1, 2))
        for name, one, two in zip(trials, one_core, two_cores, strict=True):
            if not cluster:
                yield _rate(name, one, DAILY_FILES_A_SECOND if name.startswith("daily") else None)
            where = "`--cluster local`" if cluster else "threads"
            yield _speedup(f"{name}, {where}", one.seconds, two.seconds, SPEEDUP)
            if cluster:
                yield share(name, two)
    if re.search(only, "start-up"):
        one, two = (_command_seconds(inputs.daily, cores) for cores in (1, 2))
        yield _speedup("daily files, `--cluster local`, with start-up", one, two, None)


def _rate(name: str, timing: Timing, target: float | None) -> Figure:
    detail = f"{timing.good:,} good fits in {duration(timing.seconds)}"
    return Figure(f"One core: {name}", timing.good / timing.seconds, "fits/s", target, detail=detail)


def _speedup(name: str, one: float, two: float, target: float | None) -> Figure:
    return Figure(
        f"Two cores over one: {name}", one / two, "x", target, detail=f"{duration(two)}; {duration(one)}"
    )


def _command_seconds(files: Path, cores: int) -> float:
    """A shifted day may hold conflicting quotes, and is then refused."""
    with tempfile.TemporaryDirectory() as scratch, held_to(cores):
        arguments = ("calibrate", files, "--store", f"{scratch}/fits.zarr", "--cluster", "local")
        return best_time(partial(run_command, *arguments, statuses=(0, PARTLY_DONE)), budget=0, warm=False)
