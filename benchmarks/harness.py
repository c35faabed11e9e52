"""Timing and reporting for the benchmarks. A module's `measure()` yields one `Figure` a line of the table."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from threadpoolctl import threadpool_limits

from fincompute.device.launch import TeamKernel
from fincompute.device.threads import limit_threads


class Figure(NamedTuple):
    """A measured value beside its target, which is a floor unless `at_most`."""

    name: str
    value: float
    unit: str = "x"
    target: float | None = None
    at_most: bool = False
    detail: str = ""

    @property
    def met(self) -> bool:
        return self.target is None or (
            self.value <= self.target if self.at_most else self.value >= self.target
        )

    def __str__(self) -> str:
        target = "" if self.target is None else f"{'at most' if self.at_most else 'at least'} {self.target:g}"
        missed = "" if self.met else " (missed)"
        return f"| {self.name} | {self.value:,.3g} {self.unit} | {target}{missed} | {self.detail} |"


def best_time(
    work: Callable[[], object], *, budget: float = 1.0, threads: int = 1, warm: bool = True
) -> float:
    """The shortest run, in seconds, of those that fit in the budget. A first, untimed run compiles."""
    with limit_threads(threads), threadpool_limits(threads):
        if warm:
            work()
        best, deadline = math.inf, time.perf_counter() + budget
        while best == math.inf or time.perf_counter() < deadline:
            started = time.perf_counter()
            work()
            best = min(best, time.perf_counter() - started)
    return best


def time_outside_kernels(work: Callable[[], object], repeats: int = 5) -> float:
    """The least seconds, on one thread, that a run spends other than in team kernels."""
    launch = TeamKernel.__call__
    inside = []

    def timed(*arguments, **options):
        started = time.perf_counter()
        launch(*arguments, **options)
        inside.append(time.perf_counter() - started)

    outside = []
    with patch.object(TeamKernel, "__call__", timed):
        for _ in range(repeats):
            inside.clear()
            outside.append(best_time(work, budget=0, warm=False) - sum(inside))
    return min(outside)


def speedup(name: str, ours: float, theirs: float, peer: str, target: float | None = 2) -> Figure:
    """How many times faster we are, from two durations in seconds."""
    return Figure(name, theirs / ours, "x", target, detail=f"{duration(ours)}; {peer} {duration(theirs)}")


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def run_command(*arguments: object, statuses: tuple[int, ...] = (0,)) -> str:
    """Run `fincompute` in a new process, as a user would, and return what it printed."""
    command = [Path(sys.executable).with_name("fincompute"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode in statuses, done.stderr
    return done.stdout


def market_data() -> Path | None:
    """The folder of real market files, if there is one. Without it, benchmarks make their own."""
    folder = Path(os.environ.get("FINCOMPUTE_MARKET_DATA", Path(__file__).parents[2] / "shared" / "data"))
    return folder if folder.is_dir() else None
