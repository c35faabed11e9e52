"""A run: which batches to compute next, and the estimates from those so far."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fincompute.core.cutting import NOMINAL_SLOTS, Cut, tapered
from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.montecarlo.columns import TILE
from fincompute.montecarlo.moments import MeanEstimate, Moments, estimate, spreads
from fincompute.montecarlo.particles import NOISE, particle_count
from fincompute.montecarlo.sampler import BatchMoments, PathBatch
from fincompute.montecarlo.task import PricingTask

PILOT_PATHS = 2**16
BATCH_WORK = 2**28  # steps, in the shortest
GPU_BATCH_WORK = 2**34
TRACE_SPACING = 1.01
"""A row of the trace has at least this many times the paths of the one before, so a long run has few."""
MOST_UNASKED_WORK = 2**42
"""What a target may lead to when no `paths` caps it: some hours of one core."""
MOST_PATHS_A_PARTICLE = 64
"""Beyond it, all but a few percent of the error is the leverage's, so more paths reach no target."""


class Trace(NamedTuple):
    """The estimates as paths were added: by checkpoint, and then by contract."""

    paths: Array
    price: Array
    stderr: Array
    device: Array


class PriceSimulation:
    """The state of a run: its moments so far, and its trace. `sampler.compute` does the work between."""

    def __init__(self, task: PricingTask) -> None:
        self.task = task
        self.target = task.method.target_stderr
        method = task.method
        self.most_paths = method.most_paths
        if self.target and not method.paths:
            self.most_paths = method.round_up(min(method.possible_paths, MOST_UNASKED_WORK // task.path_work))
        self.particles = particle_count(task)
        if self.target and self.particles:
            self.most_paths = min(self.most_paths, method.round_up(MOST_PATHS_A_PARTICLE * self.particles))
        self.rounding = task.rounding_errors() if method.dtype == "float32" else None
        if self.target and self.rounding is not None and self.target < 2 * self.rounding.max():
            raise InputError(f"float32 is too coarse for a target_stderr of {self.target:g}; use float64")
        self.moments: Moments | None = None
        self.traces: list[Trace] = []
        self.estimate: MeanEstimate | None = None
        """At the end of a round, its last row is from all the paths so far."""
        self._round_stop = 0

    def resume(self, trace: Trace, moments: Moments) -> None:
        """Carry on from what `combine` gave in an earlier run."""
        self.traces = [trace]
        self.moments = moments
        self.estimate = self._estimate(moments)

    @property
    def trace(self) -> Trace:
        if len(self.traces) > 1:
            self.traces = [Trace(*map(np.concatenate, zip(*self.traces, strict=True)))]
        return self.traces[0]

    def plan(self, on_gpu: bool = False) -> Iterator[Cut[PathBatch]]:
        """Each round's batches, less those already combined. Combine them all before asking for the next."""
        method = self.task.method
        unit = TILE * method.replicates
        least = (GPU_BATCH_WORK if on_gpu else BATCH_WORK) // self.task.path_work
        most = least * (8 if self.task.is_lognormal else 2)  # either takes some seconds

        def size_of(left: range) -> int:
            return unit * math.ceil(tapered(len(left), NOMINAL_SLOTS, least, most) / unit)

        start = 0
        stop = self.most_paths if self.target is None else min(PILOT_PATHS, self.most_paths)
        while start < stop:
            self._round_stop = stop
            if missing := range(max(start, self._paths_done), stop):
                yield Cut(missing, size_of, partial(_batch_of, stop))
            start = stop
            stop = min(unit * math.ceil(self._paths_needed(stop) / unit), self.most_paths)

    def combine(self, batch: BatchMoments) -> tuple[Trace | None, Moments]:
        """Take in the next batch of the plan. Return what it adds to the trace, and the moments so far."""
        moments = batch.moments
        if self.moments is not None:
            moments = Moments.join([self.moments, moments]).running([-1])
        self.moments = moments.last()
        if not self._is_traced(batch):
            return None, self.moments
        self.estimate = self._estimate(moments)
        price = self.estimate.mean[..., 0]
        stderr = self.estimate.stderr[..., 0]
        if self.rounding is not None:
            stderr = np.where(stderr == 0, 0.0, np.hypot(stderr, self.rounding))
        self.traces.append(Trace(batch.paths, price, stderr, np.array([batch.device] * len(price))))
        return self.traces[-1], self.moments

    def _estimate(self, moments: Moments) -> MeanEstimate:
        found = estimate(moments, self.task.control_means)
        if not self.particles:
            return found
        pairs = self.particles >> self.task.method.mirrored
        noise = NOISE * spreads(moments, self.task.control_means) / math.sqrt(pairs)
        return found._replace(stderr=np.hypot(found.stderr, np.nan_to_num(noise)))

    @property
    def _paths_done(self) -> int:
        """Perhaps in another device's batches."""
        method = self.task.method
        return (
            0 if self.moments is None else int(self.moments.size[-1]) * method.replicates << method.mirrored
        )

    def _is_traced(self, batch: BatchMoments) -> bool:
        """The trace also has the end of each round, and names each device."""
        return (
            not self.traces
            or batch.paths[-1] >= min(TRACE_SPACING * self.traces[-1].paths[-1], self._round_stop)
            or batch.device not in self.trace.device
        )

    def unexplored(self, stderr: Array) -> list[bool]:
        """By contract, whether its paths have all paid the same although they need not."""
        return [
            not (error > 0 or self.task.is_certain(number)) for number, error in enumerate(stderr.tolist())
        ]

    def _paths_needed(self, paths: int) -> float:
        """For the target, judged by the error after `paths`, which is the end of a round."""
        if self.target is None or paths == self.most_paths:
            return 0
        trace = self.trace
        stderr = trace.stderr[np.searchsorted(trace.paths, paths)]
        # An event that no path has met may still have a chance of about 1 / paths.
        unseen = max(self.task.spots) / paths / self.target if any(self.unexplored(stderr)) else 0.0
        excess = min(float(stderr.max()) / self.target, 1e100)
        if max(excess, unseen) <= 1:
            return 0
        if self.task.method.replicates > 1:  # the error can fall as 1 / paths, and most at powers of two
            needed = paths * 2.0 ** math.ceil(math.log2(max(excess, unseen)))
        else:
            needed = paths * 1.05 * max(excess * excess, unseen)
        if needed > self.most_paths and self.task.method.paths is None and not self.particles:
            raise InputError(
                f"a target_stderr of {self.target:g} would take {needed:.0e} paths or more. Raise it, try "
                "another sampling, or allow that many with paths."
            )
        return min(needed, self.most_paths)


def _batch_of(round_stop: int, paths: range) -> PathBatch:
    return PathBatch(paths.start, paths.stop, round_stop)
