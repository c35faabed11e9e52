"""Income shocks for a finite population, in exact numbers.

Agents lie in one block for each income state. Each period a block is put in a random order and cut in the
transition's proportions, so each agent follows the chain, yet the counts have no sampling noise.
"""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula, routine
from fincompute.device.philox import random_words, uniform64
from fincompute.device.team import lanes, leads, sync

LARGEST_TERM = 12
LARGE_PRIME = 2**31 - 1


class Population(NamedTuple):
    positions: Array
    """Each agent's wealth, as a position on the grid."""
    starts: Array
    """Where each income state's block starts, and where the last ends."""


def place_agents(mass: Array, agents: int) -> Population:
    """Agents at even quantiles of a distribution over income states and grid points."""
    states, points = mass.shape
    cumulative = np.cumsum(mass)
    places = np.searchsorted(cumulative, (np.arange(agents) + 0.5) * cumulative[-1] / agents)
    positions = np.minimum(places % points, points - 2).astype(float)
    return Population(positions, np.searchsorted(places, points * np.arange(states + 1)))


@formula
def _spreads_evenly(stride: int, size: int) -> bool:
    """Whether it visits every place, and size / stride has only small terms in its continued fraction.

    A run of such strides then samples all parts of a block alike.
    """
    while stride > 0 and size < LARGEST_TERM * stride:
        size, stride = stride, size % stride
    return stride == 0 and size == 1


@formula
def _choose_stride(size: int, uniform: float) -> int:
    first = int(uniform * size)
    for attempt in range(size):
        stride = (first + attempt * LARGE_PRIME) % size
        if _spreads_evenly(stride, size):
            return stride
    return 1


@routine
def draw_incomes(seed: int, period: int, chances: Array, before: Population, after: Population) -> None:
    """Move agents to the blocks of their new income states."""
    sync()
    filled = 0
    for state in range(len(chances)):
        for origin in range(len(chances)):
            block = before.positions[before.starts[origin] : before.starts[origin + 1]]
            size = len(block)
            if size == 0:
                continue
            words = random_words(seed, period, origin, 0)
            rounding, shift = uniform64(words[0]), int(uniform64(words[1]) * size)
            stride = _choose_stride(size, uniform64(words[2]))
            first, end, share = 0, 0, 0.0
            for earlier in range(state + 1):
                share += chances[origin, earlier]
                first, end = end, min(int(size * share + rounding), size)
            end = size if state == len(chances) - 1 else end
            _copy_strided(
                block, shift + stride * first, stride, after.positions[filled : filled + end - first]
            )
            filled += end - first
        if leads():
            after.starts[state + 1] = filled
    sync()


@routine
def _copy_strided(block: Array, start: int, stride: int, out: Array) -> None:
    """out[k] = block[(start + stride k) mod size], in floats, which are exact here and divide faster."""
    size, inverse = float(len(block)), 1 / len(block)
    for k in lanes(len(out)):
        place = float(start + stride * k)
        out[k] = block[np.uint32(place - size * float(np.int32((place + 0.5) * inverse)))]
