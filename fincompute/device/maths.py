"""Elementary functions in float64 with no branches, which let a CPU's loop vectorise and a warp keep step.

A call into libm stops LLVM from vectorising, so these are polynomials, good to a few units in the last
place. A GPU's own division and root branch to slow paths, so it refines a rough instruction instead.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import types
from numba.core.cgutils import unpack_tuple
from numba.extending import intrinsic

from fincompute.device.jit import formula, in_hardware
from fincompute.device.ptx import instruction

ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
LN2 = math.log(2.0)  # a GPU would take a logarithm that is written in a formula every time
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
HALF_PI_HIGH, HALF_PI_LOW = math.pi / 2, 6.123233995736766e-17
SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
TAN_EIGHTH_PI = math.tan(math.pi / 8)


def _economised(taylor: list[float], interval: tuple[float, float], terms: int) -> tuple[float, ...]:
    """A long Taylor series cut to its leading Chebyshev terms on the interval, highest power first."""
    series = np.polynomial.Polynomial(taylor).convert(domain=interval, kind=np.polynomial.Chebyshev)
    return tuple(series.truncate(terms).convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


EXP_TAIL = _economised([1 / math.factorial(n + 2) for n in range(15)], (-0.35, 0.35), 11)
EXP2_TAIL = _economised([LN2 ** (n + 1) / math.factorial(n + 1) for n in range(16)], (-0.5, 0.5), 11)
ATANH_TAIL = _economised([1 / (2 * n + 3) for n in range(12)], (0.0, 0.0295), 7)
ATAN_TAIL = _economised([(-1) ** (n + 1) / (2 * n + 3) for n in range(22)], (0.0, 0.172), 11)
SIN_TAIL = _economised([(-1) ** (n + 1) / math.factorial(2 * n + 3) for n in range(9)], (0.0, 0.62), 6)
COS_TAIL = _economised([(-1) ** (n + 1) / math.factorial(2 * n + 2) for n in range(9)], (0.0, 0.62), 7)


def bit_cast(source: Any, target: Any) -> Callable[[Any], Any]:
    """A CPU function that reads a value's bits as another type of the same width."""

    def cast_bits(_typing: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), build

    return cast(Callable[[Any], Any], intrinsic(cast_bits))


_bits = bit_cast(types.float64, types.int64)
_from_bits = bit_cast(types.int64, types.float64)


@intrinsic  # type: ignore[untyped-decorator]
def _unrolled_horner(_typing: Any, x: Any, coefficients: Any) -> Any:
    """LLVM leaves a long Horner loop rolled, and a loop with a loop inside does not vectorise."""

    def build(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        total, *others = unpack_tuple(builder, arguments[1])
        for coefficient in others:
            product = builder.fmul(total, arguments[0], flags=["contract"])
            total = builder.fadd(product, coefficient, flags=["contract"])
        return total

    return coefficients.dtype(coefficients.dtype, coefficients), build


@formula
def polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """Horner's rule in the coefficients' precision, highest power first."""
    return _unrolled_horner(x, coefficients)  # type: ignore[no-any-return]


_rough_reciprocal = instruction("rcp.approx.ftz.f64", types.float64)
_rough_reciprocal_root = instruction("rsqrt.approx.ftz.f64", types.float64)


@formula
def _refined_reciprocal(x: float) -> float:
    """One step of third order takes the instruction's 20 bits to 60. It fails only at zero and infinity."""
    rough: float = _rough_reciprocal(x)
    error = 1.0 - x * rough
    return rough + rough * (error + error * error) if abs(error) < 1.0 else rough


@formula
def _refined_sqrt(x: float) -> float:
    rough: float = _rough_reciprocal_root(x)
    root = x * rough
    error = 1.0 - root * rough
    limit = x if x >= 0.0 else rough
    return root + root * error * (0.5 + 0.375 * error) if abs(error) < 1.0 else limit


@in_hardware(_refined_reciprocal)
@formula
def reciprocal(x: float) -> float:
    return 1.0 / x


@in_hardware(formula(lambda top, bottom: top * _refined_reciprocal(bottom)))
@formula
def quotient(top: float, bottom: float) -> float:
    return top / bottom


@in_hardware(_refined_sqrt)
@formula
def sqrt(x: float) -> float:
    return math.sqrt(x)


@formula
def _split_exp(x: float) -> tuple[float, float]:
    """A power of two and a fraction, with exp(x) = power * (1 + fraction)."""
    clamped = -709.0 if x < -709.0 else 710.0 if x > 710.0 else x  # these give powers of 0 and infinity
    shifted = clamped * (1 / LN2) + ROUNDER
    twos = shifted - ROUNDER
    rest = clamped - twos * LN2_HIGH - twos * LN2_LOW
    return _from_bits((_bits(shifted) + 1023) << 52), rest + rest * rest * polynomial(rest, EXP_TAIL)


@formula
def exp(x: float) -> float:
    power, fraction = _split_exp(x)
    return power * (1.0 + fraction)


@formula
def exp2(x: float) -> float:
    """2^x, to 14 digits. It takes a quarter fewer multiplications than `exp`."""
    clamped = -1023.0 if x < -1023.0 else 1024.0 if x > 1024.0 else x
    shifted = clamped + ROUNDER
    rest = clamped - (shifted - ROUNDER)
    return float(_from_bits((_bits(shifted) + 1023) << 52) * (1.0 + rest * polynomial(rest, EXP2_TAIL)))


@formula
def expm1(x: float) -> float:
    power, fraction = _split_exp(x)
    return power * fraction + (power - 1.0)


@formula
def _positive_log_near(x: float, lost: float) -> float:
    """log(x + lost), where `lost` is what rounding took from x, which is finite and above 0."""
    twos = (_bits(x) - SQRT_HALF_BITS) >> 52
    mantissa = _from_bits(_bits(x) - (twos << 52))
    ratio = quotient(mantissa - 1.0 + (lost if twos == 0 else -0.0), mantissa + 1.0)
    square = ratio * ratio
    twice_atanh = 2.0 * ratio + 2.0 * ratio * square * polynomial(square, ATANH_TAIL)
    exponent = _from_bits(twos + _bits(ROUNDER)) - ROUNDER  # AVX2 cannot convert an int64
    return float(exponent * LN2 + twice_atanh)


@formula
def positive_log(x: float) -> float:
    """For x that is known to be finite and above 0."""
    return _positive_log_near(x, -0.0)  # adding -0 changes no number, so the compiler drops it


@formula
def _log_near(x: float, lost: float) -> float:
    value = _positive_log_near(x, lost)
    if x > 0.0:
        return value if x < math.inf else x
    return -math.inf if x == 0.0 else math.nan


@formula
def log(x: float) -> float:
    return _log_near(x, 0.0)


@formula
def log1p(x: float) -> float:
    rounded = 1.0 + x
    return _log_near(rounded, x - (rounded - 1.0))


@formula
def sincos(x: float) -> tuple[float, float]:
    """The sine and the cosine."""
    shifted = x * (2 / math.pi) + ROUNDER
    quarters = shifted - ROUNDER
    rest = x - quarters * HALF_PI_HIGH - quarters * HALF_PI_LOW
    square = rest * rest
    sine = rest + rest * square * polynomial(square, SIN_TAIL)
    cosine = 1.0 + square * polynomial(square, COS_TAIL)
    if _bits(shifted) & 1:
        sine, cosine = cosine, -sine
    return (-sine, -cosine) if _bits(shifted) & 2 else (sine, cosine)


@formula
def atan2(y: float, x: float) -> float:
    steep = abs(y) > abs(x)
    small, large = (abs(x), abs(y)) if steep else (abs(y), abs(x))
    turned = small > TAN_EIGHTH_PI * large
    rise, run = (small - large, small + large) if turned else (small, large)
    tangent = quotient(rise, run if run != 0.0 else 1.0)
    square = tangent * tangent
    angle = tangent + tangent * square * polynomial(square, ATAN_TAIL) + (math.pi / 4 if turned else 0.0)
    angle = math.pi / 2 - angle if steep else angle
    return math.copysign(math.pi - angle if x < 0.0 else angle, y)


STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
ROOT_TWO_PI = math.sqrt(2 * math.pi)


@formula
def gamma(x: float) -> float:
    """For x above 0, to 14 digits: Stirling's series at x + 9, brought back by the recurrence."""
    rising = x
    for step in range(1, 9):
        rising *= x + step
    shifted = x + 9.0
    inverse = reciprocal(shifted)
    log_gamma = (shifted - 0.5) * log(shifted) - shifted + inverse * polynomial(inverse * inverse, STIRLING)
    return quotient(ROOT_TWO_PI * exp(log_gamma), rising)
