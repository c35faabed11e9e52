"""The worst losses of a run, and their ranking."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fincompute.core.errors import AccuracyError
from fincompute.device.jit import Array


class Tail(NamedTuple):
    """Some trials' numbers and losses."""

    trials: Array
    losses: Array


def merge(tails: Sequence[Tail]) -> Tail:
    return tails[0] if len(tails) == 1 else Tail(*map(np.concatenate, zip(*tails, strict=True)))


def stratum_sizes(trials: int, strata: int) -> Array:
    """Trial t falls in stratum t mod `strata`."""
    return (trials - np.arange(strata) + strata - 1) // strata


class RankedTail:
    """All the trials beyond some loss, worst first, each with the probability that it stands for.

    `probabilities` are the strata's; plain sampling has one stratum. Given in the order of their numbers,
    the trials rank the same way however they were batched. Under centres, each trial has its `own` in place
    of its stratum's.
    """

    def __init__(self, tail: Tail, trials: int, probabilities: Array, own: Array | None = None) -> None:
        order = np.argsort(-tail.losses)
        self.trials = tail.trials[order]
        self.losses = tail.losses[order].astype(np.float64)
        self._total = trials
        self.stratum_sizes = stratum_sizes(trials, len(probabilities))
        self.strata = (self.trials % len(probabilities)).astype(np.intp)
        self.weights = (probabilities[self.strata] if own is None else own[order]) / self.stratum_sizes[
            self.strata
        ]
        self.mass = self.weights.cumsum()
        """The probability of each loss or a worse one."""

    def quantile(self, beyond: float) -> float:
        """The loss that a new trial exceeds with this probability: of n, the one at rank (n + 1) times it."""
        mass = beyond * (self._total + 1) / self._total
        if len(self.losses) < self._total and not (self.mass.size and mass <= self.mass[-1]):
            raise AccuracyError("The pilot run misjudged where the tail starts. Run again with another seed.")
        if mass < self.mass[0]:  # an interval's end lies past the worst trial; take the tail as exponential
            worst = self.losses[:11]
            return float(worst[0] + (worst[:-1] - worst[-1]).mean() * math.log(self.mass[0] / mass))
        return float(np.interp(mass, self.mass, self.losses))

    def shortfall_weights(self, level: float) -> Array:
        """The weight of each of the leading trials in the expected shortfall."""
        count = np.searchsorted(self.mass, 1 - level) + 1
        weights: Array = np.diff(np.minimum(self.mass[:count] / (1 - level), 1), prepend=0)
        return weights
