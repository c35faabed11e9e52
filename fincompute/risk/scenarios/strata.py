"""Importance sampling: more trials where the losses are, along one direction among the normals.

The normal's line in that direction is cut into strata, which get equal numbers of trials and so have
weights in proportion to their probabilities. Any cut gives the right answer; a good one gives it sooner.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.device.launch import TeamKernel
from fincompute.device.philox import WORD_BITS, random_words
from fincompute.device.team import lanes
from fincompute.montecarlo.sobol import normal_quantile, signed_tail

WORDS = 2**32
MOST_STRATA = 256
FEWEST_TRIALS_EACH = 64
PILOT_SPREAD = 2.0
"""The standard deviation of the pilot's trials along the direction."""
BANDWIDTH = 0.6
"""Of the kernel that smooths the pilot's tail into a density."""
DEFENSIVE_SHARE = 0.25
"""This share of the trials follows the plain normal, so that no trial weighs more than four plain ones."""
LINE = np.linspace(-6.0, 6.0, 1201)


class Strata(NamedTuple):
    direction: Array
    """A unit vector with an entry a normal. Empty for plain sampling."""
    edges: Array
    """The normal's cumulative probability at each cut, in units of 2^-32."""
    centred: int = 0
    """How many further strata there are, whose trials lie about centres and not along the direction."""

    @property
    def probabilities(self) -> Array:
        """Those of centred strata are zero here, since each of their trials has its own."""
        return np.append(np.diff(self.edges) / WORDS, np.zeros(self.centred))


PLAIN = Strata(np.empty(0), np.array([0, WORDS]))


def _bell(centre: float | Array, spread: float) -> Array:
    """A normal density on `LINE`, up to a constant factor."""
    return np.exp(-0.5 * ((LINE - centre) / spread) ** 2) / spread


def stratum_count(trials: int) -> int:
    return max(1, min(MOST_STRATA, trials // FEWEST_TRIALS_EACH))


def _cut(direction: Array, density: Array, count: int) -> Strata:
    """Strata that are equally likely under a density on `LINE`."""
    cuts = np.interp(np.arange(1, count) / count, (density.cumsum() - density / 2) / density.sum(), LINE)
    return Strata(direction, np.unique([0, *(round(NormalDist().cdf(cut) * WORDS) for cut in cuts), WORDS]))


def exploring(direction: Array, trials: int) -> Strata:
    """For a pilot run, which must see far out on both sides."""
    return _cut(direction, _bell(0.0, PILOT_SPREAD), stratum_count(trials))


def focused(pilot: Strata, tails: Sequence[tuple[Array, Array]], count: int) -> Strata:
    """So many strata, which crowd where the pilot's tails lay, given as trial numbers and their weights.

    A short straddle's lie on both sides. Where the direction explains nothing, they lie like any trial, and
    the sampling is close to plain.
    """
    middles = (pilot.edges[1:] + pilot.edges[:-1]) / (2 * WORDS)
    bells = _bell(np.array([[NormalDist().inv_cdf(middle)] for middle in middles]), BANDWIDTH)
    shares = [
        np.bincount(numbers % len(bells), weights, len(bells)) / weights.sum() for numbers, weights in tails
    ]
    density = (np.mean(shares, axis=0)[:, None] * bells).sum(axis=0)
    return _cut(pilot.direction, DEFENSIVE_SHARE * _bell(0.0, 1.0) + (1 - DEFENSIVE_SHARE) * density, count)


@TeamKernel
def stratify(
    slab: int,
    _slot: int,
    seed: int,
    stream: int,
    trials: Array,
    strata: Strata,
    scales: Array,
    shifts: Array,
    normals: Array,
) -> None:
    """Replace each trial's component along the direction with a draw from its stratum, and scale the rows."""
    numbers = trials[slab]
    shift = shifts[slab]
    along = len(strata.edges) - 1
    count = along + strata.centred
    for i in lanes(len(shift)):
        stratum = min(numbers[i] % count, along - 1)
        low, high = np.uint64(strata.edges[stratum]), np.uint64(strata.edges[stratum + 1])
        word = np.uint64(random_words(seed, numbers[i], 0, stream)[0])
        shift[i] = normal_quantile(signed_tail(low + (word * (high - low) >> WORD_BITS)))
    for row in range(len(strata.direction)):
        draws = normals[slab, row]
        component = strata.direction[row]
        for i in lanes(len(shift)):
            shift[i] -= component * draws[i]
    if strata.centred:
        for i in lanes(len(shift)):
            shift[i] = shift[i] if numbers[i] % count < along else shift.dtype.type(0)
    for row in range(len(strata.direction)):
        draws = normals[slab, row]
        component = strata.direction[row]
        scale = scales[row]
        for i in lanes(len(shift)):
            draws[i] = scale * (draws[i] + component * shift[i])
