"""A run as plan, compute and combine. The Python call and the job both follow it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.errors import InputError
from fincompute.montecarlo.draws import TILE
from fincompute.montecarlo.moments import Moments, estimate
from fincompute.montecarlo.problem import Problem
from fincompute.montecarlo.sampler import Batch, Tally

PILOT_PATHS = 2**16
BATCH_WORK = 2**28
MOST_BATCHES = 256  # a round; past that they grow, to last long enough on a GPU
MOST_UNASKED_WORK = 2**42
"""What a target may lead to when no `paths` caps it: some hours of one core."""


class Trace(NamedTuple):
    """The estimates as paths were added: by checkpoint, and then by contract."""

    paths: Array
    price: Array
    stderr: Array
    device: Array


class Simulation:
    """The state of a run: its moments so far, and its trace. `sampler.compute` does the work between."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.target = problem, problem.method.target_stderr
        method = problem.method
        unasked = method.round_up(min(method.most_paths, MOST_UNASKED_WORK // problem.path_work))
        self.most_paths = method.paths or unasked
        # The error that float32 leaves, however many paths there are.
        sizes = [claim.slope * problem.curve.spot + claim.cash + claim.rebate for _, claim in problem.terms]
        self.rounding = np.multiply(sizes, 2.0**-23 if method.dtype == "float32" else 0.0)
        if self.target is not None and self.target < 2 * self.rounding.max():
            raise InputError(f"float32 is too coarse for a target_stderr of {self.target:g}; use float64")
        self.moments: Moments | None = None
        self.traces: list[Trace] = []

    @property
    def trace(self) -> Trace:
        return Trace(*map(np.concatenate, zip(*self.traces, strict=True)))

    def plan(self) -> Iterator[list[Batch]]:
        """Each round's batches, less those already combined. Combine them all before asking for the next."""
        start, stop = 0, self.most_paths if self.target is None else min(PILOT_PATHS, self.most_paths)
        unit = TILE * self.problem.method.replicates
        while start < stop:
            size = max(BATCH_WORK // self.problem.path_work, (stop - start) / MOST_BATCHES)
            size = unit * math.ceil(size / unit)
            done = self.traces[-1].paths[-1] if self.traces else 0
            if stop > done:
                yield [Batch(at, min(at + size, stop)) for at in range(start, stop, size) if at >= done]
            start, stop = stop, min(unit * math.ceil(self._paths_needed(stop) / unit), self.most_paths)

    def combine(self, tally: Tally) -> Trace:
        """Take in the next batch of the plan, and return what it adds to the trace."""
        moments = tally.moments
        if self.moments is not None:
            moments = Moments.join([self.moments, moments]).running([-1])
        self.moments = moments.last()
        mean, stderr, _ = estimate(moments, self.problem.control_means)
        stderr = np.where(stderr[..., 0] == 0, 0.0, np.hypot(stderr[..., 0], self.rounding))
        self.traces.append(Trace(tally.paths, mean[..., 0], stderr, np.full(len(mean), tally.device)))
        return self.traces[-1]

    def unexplored(self, stderr: Array) -> Array:
        """By contract, whether its paths have all paid the same although they need not."""
        return ~(stderr > 0) & [not self.problem.is_certain(*terms) for terms in self.problem.terms]

    def _paths_needed(self, paths: int) -> float:
        """For the target, judged by the error after `paths`, which is the end of a round."""
        if self.target is None or paths == self.most_paths:
            return 0
        trace = self.trace
        stderr = trace.stderr[np.searchsorted(trace.paths, paths)]
        # An event that no path has met may still have a chance of about 1 / paths.
        unseen = self.problem.curve.spot / paths / self.target if self.unexplored(stderr).any() else 0.0
        excess = min(float(stderr.max()) / self.target, 1e100)
        if max(excess, unseen) <= 1:
            return 0
        if self.problem.method.replicates > 1:  # the error can fall as 1 / paths, and most at powers of two
            needed = paths * 2.0 ** math.ceil(math.log2(max(excess, unseen)))
        else:
            needed = paths * 1.05 * max(excess * excess, unseen)
        if needed > self.most_paths and self.problem.method.paths is None:
            raise InputError(
                f"a target_stderr of {self.target:g} would take {needed:.0e} paths or more. Raise it, try "
                "another sampling, or allow that many with paths."
            )
        return min(needed, self.most_paths)
