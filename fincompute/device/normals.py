"""Standard normals by the Box-Muller transform, four from each call of Philox.

Both precisions use the same words, so a float32 run follows the float64 run of its seed to rounding.
With 32 bits to a uniform, no normal lies beyond 6.76, where a true one lies once in 7e10 draws.
"""

import math
from typing import Any, TypeAlias

import numba
import numpy as np

from fincompute.device.jit import Array, formula, on_gpu, routine
from fincompute.device.philox import random_words, uniform
from fincompute.device.precision import Real, log, sincos
from fincompute.device.team import lanes

Four: TypeAlias = tuple[Real, Real, Real, Real]


@numba.njit(fastmath=True)  # type: ignore[untyped-decorator]
def _hardware_box_muller(length: Real, angle: Real) -> tuple[Real, Real]:
    """In float32 a GPU's own log, sine and cosine are an instruction each. Near 1, that log may pass 0."""
    real = type(length)
    radius, turn = math.sqrt(abs(real(2) * math.log(length))), real(2 * math.pi) * angle
    return radius * math.cos(turn), radius * math.sin(turn)


@on_gpu(_hardware_box_muller)
@formula
def box_muller(length: Real, angle: Real) -> tuple[Real, Real]:
    """Two independent normals from two uniforms."""
    real = type(length)
    radius = math.sqrt(real(-2) * log(length))
    sine, cosine = sincos(real(2 * math.pi) * angle)
    return radius * cosine, radius * sine


@formula
def normals(real: Any, seed: int, path: int, draw: int, stream: int) -> Four:
    """Four independent normals of the type `real`, keyed as `random_words` is."""
    a, b, c, d = random_words(seed, path, draw, stream)
    return box_muller(uniform(real, a), uniform(real, b)) + box_muller(uniform(real, c), uniform(real, d))


@formula
def normals64(seed: int, path: int, draw: int, stream: int) -> Four:
    return normals(np.float64, seed, path, draw, stream)


@formula
def normals32(seed: int, path: int, draw: int, stream: int) -> Four:
    return normals(np.float32, seed, path, draw, stream)


@routine
def fill_normals(out: Array, seed: int, first_path: int, stream: int) -> None:
    """Set `out[j, i]` to normal number j of path `first_path + i`. A team shares out the columns."""
    last = len(out) - 1
    for row in range(0, len(out), 4):
        a, b, c, d = out[row], out[min(row + 1, last)], out[min(row + 2, last)], out[min(row + 3, last)]
        for i in lanes(len(a)):
            first, second, third, fourth = normals(out.dtype.type, seed, first_path + i, row // 4, stream)
            a[i] = first
            if row + 1 <= last:
                b[i] = second
            if row + 2 <= last:
                c[i] = third
            if row + 3 <= last:
                d[i] = fourth


fill_normals64 = fill_normals32 = fill_normals
