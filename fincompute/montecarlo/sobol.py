"""Scrambled Sobol points, and the Brownian bridge that spends their best dimensions on a path's outline."""

import math
from functools import cache, reduce
from operator import xor
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula
from fincompute.device.philox import WORD_MASK, Word, uniform
from fincompute.device.precision import Real, approximation, log, sqrt

POINT_BITS = 32
SEGMENTS = 32
"""Sobol points fix each Brownian motion at this many times. Philox fills in any steps between."""
MOST_DIMENSIONS = 512
"""Many assets get fewer segments, since later dimensions gain little and take long to set up."""


class Bridge(NamedTuple):
    """How Sobol normals become the normals of each step. Without Sobol points, its arrays have no rows."""

    directions: Array
    """The direction numbers of each dimension, with their bits reversed."""
    weights: Array
    """An orthogonal matrix, from Sobol normals to the standardised move over each segment."""
    segments: Array
    """Each step's segment."""
    turns: Array
    """Each step's cosine and sine: the roots of the shares of its segment's rest that it takes and leaves."""


NO_BRIDGE = Bridge(
    np.empty((0, POINT_BITS), np.uint64), np.empty((0, 0)), np.empty(0, np.int64), np.empty((0, 2))
)


def segment_count(steps: int, factors: int) -> int:
    return min(steps, SEGMENTS, max(1, MOST_DIMENSIONS // factors))


def build_bridge(times: Array, factors: int) -> Bridge:
    """The bridge over steps that end at `times[1:]`, for a model that takes `factors` normals a step."""
    steps = len(times) - 1
    if steps == 0:
        return NO_BRIDGE
    count = segment_count(steps, factors)
    segments = np.arange(steps) * count // steps
    ends = times[np.cumsum(np.bincount(segments))]
    starts = np.append(0.0, ends[:-1])
    # The bridge is the Cholesky factor of the covariance, in the order end, middle, quarters and so on.
    from_end = np.arange(count)[::-1]
    order = np.argsort(np.where(from_end == 0, -SEGMENTS, -(from_end & -from_end)), kind="stable")
    positions = np.empty((count, count))
    positions[order] = np.linalg.cholesky(np.minimum.outer(ends[order], ends[order]))
    weights = np.diff(positions, axis=0, prepend=0.0) / np.sqrt(ends - starts)[:, None]
    shares = np.diff(times) / (ends[segments] - times[:-1])
    turns = np.sqrt(np.column_stack([shares, 1 - shares]))
    return Bridge(_directions(count * factors), np.where(abs(weights) < 1e-9, 0.0, weights), segments, turns)


@cache
def _directions(dimensions: int) -> Array:
    """Joe and Kuo's (2008). The first are read off SciPy's points; the last would take 2^32 of those."""
    from scipy.stats import qmc

    degrees = _degrees(dimensions)
    known = degrees[-1] + 1
    points = qmc.Sobol(dimensions, scramble=False).random_base2(known)
    sizes = 2 ** np.arange(1, known + 1)
    firsts = (points[sizes - 1].T * sizes).astype(int).tolist()  # in Gray code order, these have one bit each
    rows = map(_continued, firsts, degrees)
    return np.array(
        [[int(f"{m:0{bit + 1}b}"[::-1], 2) for bit, m in enumerate(row)] for row in rows], np.uint64
    )


def _degrees(dimensions: int) -> list[int]:
    """Of each dimension's primitive polynomial. After the first, they take all of each degree in turn."""
    degrees = [1]
    degree = 0
    while len(degrees) < dimensions:
        degree += 1
        primitive_roots = sum(math.gcd(power, 2**degree - 1) == 1 for power in range(1, 2**degree))
        degrees += [degree] * (primitive_roots // degree)
    return degrees[:dimensions]


def _continued(m: list[int], degree: int) -> list[int]:
    """Sobol's recurrence: m[k] is the XOR of m[k - degree] and of m[k - lag] << lag, for some lags.

    Every m is odd, so one step of it shows the lags, from its lowest bit up.
    """
    lags = []
    rest = m[degree] ^ m[0]
    for lag in range(1, degree + 1):
        if rest >> lag & 1:
            lags.append(lag)
            rest ^= m[degree - lag] << lag
    while len(m) < POINT_BITS:
        m.append(reduce(xor, (m[-lag] << lag for lag in lags), m[-degree]))
    return m


@formula
def _swap(word: Word, mask: int, width: int) -> Word:
    return (word & np.uint64(mask)) << np.uint64(width) | (word >> np.uint64(width)) & np.uint64(mask)


@formula
def scramble(reversed_point: Word, offset: Word, factor: Word) -> Word:
    """Owen's nested scrambling, by a hash in which a bit changes only those above it (Burley, 2020).

    The constants are Vegdahl's, from "Building a Better LK Hash" (2021).
    """
    word = reversed_point ^ reversed_point * np.uint64(0x3D20ADEA)
    word = ((word + offset) & WORD_MASK) * (factor | np.uint64(1)) & WORD_MASK
    word = (word ^ word * np.uint64(0x05526C56)) & WORD_MASK
    word = word ^ word * np.uint64(0x53A22864)
    word = _swap(_swap(_swap(word, 0x55555555, 1), 0x33333333, 2), 0x0F0F0F0F, 4)
    return _swap(_swap(word, 0x00FF00FF, 8), 0x0000FFFF, 16)


def _quantile_ratio(root: float) -> float:
    """The normal quantile of u over 2u - 1, as a smooth function of sqrt(4 - ln(4 u (1 - u)))."""
    centred = math.sqrt(-math.expm1(4 - root * root))
    return -NormalDist().inv_cdf(math.exp(4 - root * root) / (2 + 2 * centred)) / centred


_ratio = approximation(_quantile_ratio, 2.0, 5.05, 24)


@formula
def signed_tail(word: Word) -> float:
    """A uniform u, as -u below a half and 1 - u above. Even a float32 then keeps both tails."""
    u: float = uniform(np.float64, word)
    return -u if u < 0.5 else 1.0 - u


@formula
def normal_quantile(tail: Real) -> Real:
    """Unlike the Box-Muller transform, it keeps the order of the points, and so their evenness."""
    real = type(tail)
    u = abs(tail)
    ratio = _ratio(sqrt(real(4) - log(real(4) * u * (real(1) - u))))
    return math.copysign((real(1) - real(2) * u) * ratio, tail)
