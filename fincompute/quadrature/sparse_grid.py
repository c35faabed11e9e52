"""Smolyak's sparse grids of Gauss-Hermite rules, for a mean over independent standard normals.

The rule of level k for one normal has 2k + 1 nodes. A grid adds up products of the differences between
successive rules, wherever their levels sum to at most its own. It is exact to the degree 2 level + 1 or more.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from fincompute.device.jit import Array


class SparseGrid(NamedTuple):
    nodes: Array
    """By dimension and node."""
    weights: Array


@cache
def node_count(dimensions: int, level: int) -> float:
    fresh = np.maximum(2.0 * np.arange(level + 1), 1)  # the rules share only their middle node
    return float(_power(fresh, dimensions).sum())


@lru_cache(maxsize=16)
def sparse_grid(dimensions: int, level: int) -> SparseGrid:
    rules = [hermegauss(2 * each + 1) for each in range(level + 1)]
    rules = [(points, masses / masses.sum()) for points, masses in rules]
    points = np.concatenate([[0.0], *(np.delete(own, each) for each, (own, _) in enumerate(rules))])
    masses = np.concatenate([[1.0], *(np.delete(own, each) for each, (_, own) in enumerate(rules))])
    levels = np.concatenate([[0], *(np.full(2 * each, each) for each in range(level + 1))])

    choices = np.zeros((0, 1), np.int16)  # of a point, by dimension and node
    spent = np.zeros(1, int)
    for _ in range(dimensions):
        options = np.searchsorted(levels, level - spent, side="right")
        node = np.repeat(np.arange(len(spent)), options)
        point = np.arange(len(node)) - np.repeat(options.cumsum() - options, options)
        choices = np.vstack([choices[:, node], point.astype(np.int16)])
        spent = spent[node] + levels[point]

    # Let t count levels. A point of level k has the weight mass t^k (1 - t) in the differences, and the
    # middle has a series of its own. A node's weight is the product of those, summed up to t^level.
    middle = np.diff([own[each] for each, (_, own) in enumerate(rules)], prepend=0.0)
    step = np.pad([1.0, -1.0], (0, level))[: level + 1]
    sums = [
        np.convolve(_power(step, off), _power(middle, dimensions - off)).cumsum()
        for off in range(min(dimensions, level) + 1)
    ]
    factors = np.array(sums)[np.count_nonzero(choices, axis=0), level - spent]
    return SparseGrid(np.ascontiguousarray(points[choices]), factors * masses[choices].prod(axis=0))


def _power(series: Array, exponent: int) -> Array:
    """As many terms of it as the series has."""
    power: Array = np.eye(1, len(series))[0]
    for _ in range(exponent):
        power = np.convolve(power, series)[: len(series)]
    return power
