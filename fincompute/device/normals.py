"""Standard normals by the Box-Muller transform, four from each call of Philox.

Both precisions use the same words, so a float32 run follows the float64 run of its seed to rounding.
With 32 bits to a uniform, no normal lies beyond 6.76, where a true one lies once in 7e10 draws.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numba import types

from fincompute.device.jit import formula, in_hardware
from fincompute.device.maths import polynomial, positive_log
from fincompute.device.maths32 import fitted, positive_log32
from fincompute.device.philox import fraction, random_words
from fincompute.device.precision import Function, Real, by_precision, sqrt
from fincompute.device.ptx import instruction

Four: TypeAlias = tuple[Real, Real, Real, Real]

TURN = 2 * math.pi

_sin = instruction("sin.approx.ftz.f32", types.float32)
_cos = instruction("cos.approx.ftz.f32", types.float32)


def _polynomial_sincos(real: type, terms: int) -> Function:
    """The sine and the cosine of at most a quarter of a turn, either way."""
    sines = fitted(lambda square: TURN * np.sinc(2 * np.sqrt(square)), 0, 1 / 16, terms, real)
    cosines = fitted(lambda square: np.cos(TURN * np.sqrt(square)), 0, 1 / 16, terms, real)

    @formula
    def sincos(turns: Real) -> tuple[Real, Real]:
        square = turns * turns
        return turns * polynomial(square, sines), polynomial(square, cosines)

    return sincos


@formula
def _hardware_sincos(turns: Real) -> tuple[Real, Real]:
    angle = np.float32(TURN) * turns
    return _sin(angle), _cos(angle)


_log = by_precision(positive_log, positive_log32)
_sincos = by_precision(
    _polynomial_sincos(float, 8), in_hardware(_hardware_sincos)(_polynomial_sincos(np.float32, 5))
)


@formula
def box_muller(length: Real, angle: Real) -> tuple[Real, Real]:
    """Two independent normals from two uniforms, which may be 1.

    The angle is folded into a quarter of a turn either way, which makes each normal an odd function. Rounding
    then leaves no mean, which would add up along a path.
    """
    real = type(length)
    radius = sqrt(abs(real(2) * _log(length)))  # near 1, a GPU's float32 logarithm may pass 0
    centred = real(0.5) - angle
    sine, cosine = _sincos(abs(centred) - real(0.25))
    return radius * sine, radius * math.copysign(cosine, centred)


@formula
def normals(real: Any, seed: int, path: int, draw: int, stream: int) -> Four:
    """Four independent normals of the type `real`, keyed as `random_words` is."""
    a, b, c, d = random_words(seed, path, draw, stream)
    return box_muller(fraction(real, a), fraction(real, b)) + box_muller(fraction(real, c), fraction(real, d))
