"""Elementary functions in float32, after the manner of `device.maths`, at twice its vector width.

A GPU has an instruction for most, good to a unit or two in the last place. But its logarithm's error near 1
is absolute, about 2^-22, so take `log1p32` wherever a small logarithm matters.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numba import types

from fincompute.device.jit import formula, in_hardware
from fincompute.device.maths import LN2, bit_cast, polynomial
from fincompute.device.ptx import instruction

Single: TypeAlias = Any
"""A float32. A Python literal beside one makes it a float64, so every constant is cast."""

ROUNDER = np.float32(1.5 * 2.0**23)
"""Adding it rounds to a whole number, which the sum's low bits then hold."""
LN2_HIGH, LN2_LOW = np.float32(0.693359375), np.float32(math.log(2) - 0.693359375)
SQRT_HALF_BITS = 0x3F3504F3
ZERO = np.float32(0)
ONE = np.float32(1)
INFINITY = np.float32(math.inf)


def fitted(function: Any, low: float, high: float, terms: int, real: Any = np.float32) -> tuple[Any, ...]:
    """The polynomial through a function's values at the Chebyshev points, highest power first."""
    series = np.polynomial.Chebyshev.interpolate(function, terms - 1, domain=[low, high])
    return tuple(map(real, series.convert(kind=np.polynomial.Polynomial).coef[::-1]))


EXP_TAIL = fitted(lambda x: (np.expm1(x) - x) / x**2, -0.347, 0.348, 5)
EXP2_TAIL = fitted(lambda x: np.expm1(LN2 * x) / x, -0.5, 0.501, 6)
LOG_RANGE = (np.float32(math.sqrt(0.5) - 1), np.float32(math.sqrt(2) - 1))
LOG_TAIL = fitted(lambda x: (np.log1p(x) - x) / x**2, float(LOG_RANGE[0]), float(LOG_RANGE[1]), 8)

_bits = bit_cast(types.float32, types.int32)
_from_bits = bit_cast(types.int32, types.float32)

_exp2 = instruction("ex2.approx.ftz.f32", types.float32)
_log2 = instruction("lg2.approx.ftz.f32", types.float32)
_reciprocal = instruction("rcp.approx.ftz.f32", types.float32)


@in_hardware(_reciprocal)
@formula
def reciprocal32(x: Single) -> Single:
    return ONE / x


@in_hardware(formula(lambda top, bottom: top * _reciprocal(bottom)))
@formula
def quotient32(top: Single, bottom: Single) -> Single:
    return top / bottom


@in_hardware(instruction("sqrt.approx.ftz.f32", types.float32))
@formula
def sqrt32(x: Single) -> Single:
    return math.sqrt(x)


@in_hardware(formula(lambda x: _exp2(x * np.float32(1 / LN2))))
@formula
def exp32(x: Single) -> Single:
    low, high = np.float32(-88), np.float32(89)  # these give powers of 0 and infinity
    x = low if x < low else x
    x = high if x > high else x
    shifted = x * np.float32(1 / LN2) + ROUNDER
    twos = shifted - ROUNDER
    rest = x - twos * LN2_HIGH - twos * LN2_LOW
    power = _from_bits(np.int32((_bits(shifted) + 127) << 23))
    return power * (ONE + (rest + rest * rest * polynomial(rest, EXP_TAIL)))


@in_hardware(formula(lambda x: _exp2(x)))
@formula
def exp2_32(x: Single) -> Single:
    low, high = np.float32(-127), np.float32(128)
    x = low if x < low else x
    x = high if x > high else x
    shifted = x + ROUNDER
    rest = x - (shifted - ROUNDER)
    return _from_bits(np.int32((_bits(shifted) + 127) << 23)) * (ONE + rest * polynomial(rest, EXP2_TAIL))


@formula
def _small_log1p(x: Single) -> Single:
    """For x within `LOG_RANGE`."""
    return x + x * x * polynomial(x, LOG_TAIL)


@formula
def _split_log(x: Single) -> tuple[Any, Single]:
    """A whole number and a rest within `LOG_RANGE`, with x = 2^twos (1 + rest)."""
    twos = np.int32(np.int32(_bits(x) - SQRT_HALF_BITS) >> 23)
    return twos, _from_bits(np.int32(_bits(x) - (twos << 23))) - ONE


@formula
def _with_limits(x: Single, log: Single) -> Single:
    if x > ZERO:
        return log if x < INFINITY else x
    return -INFINITY if x == ZERO else np.float32(math.nan)


@formula
def _hardware_log(x: Single) -> Single:
    return _log2(x) * np.float32(LN2)


@in_hardware(_hardware_log)
@formula
def positive_log32(x: Single) -> Single:
    """For x that is known to be finite and above 0."""
    twos, rest = _split_log(x)
    return np.float32(twos) * np.float32(LN2) + _small_log1p(rest)


@in_hardware(_hardware_log)
@formula
def log32(x: Single) -> Single:
    return _with_limits(x, positive_log32(x))


@formula
def _hardware_log1p(x: Single) -> Single:
    """Near 0 the instruction's absolute error would swamp the answer."""
    near = _small_log1p(x)
    far = _hardware_log(ONE + x)
    return near if abs(x) < -LOG_RANGE[0] else far


@in_hardware(_hardware_log1p)
@formula
def log1p32(x: Single) -> Single:
    twos, rest = _split_log(ONE + x)
    return _with_limits(ONE + x, np.float32(twos) * np.float32(LN2) + _small_log1p(x if twos == 0 else rest))
