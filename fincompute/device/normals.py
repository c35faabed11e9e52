"""Standard normals by the Box-Muller transform, four from each call of Philox.

Both precisions use the same words, so a float32 run follows the float64 run of its seed to rounding.
With 32 bits to a uniform, no normal lies beyond 6.76, where a true one lies once in 7e10 draws.
"""

import math
from typing import Any, TypeAlias

import numba

from fincompute.device.jit import formula, on_gpu
from fincompute.device.philox import random_words, uniform
from fincompute.device.precision import Real, log, sincos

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
