"""Black's formula and its inverse, in a fixed number of steps so that a loop over quotes vectorises.

A time value is the out-of-the-money option's price over the discounted forward. Log-moneyness is ln(K / F),
and total vol is vol times the root of the years to expiry.
"""

import math

import numpy as np

from fincompute.device.jit import Array, formula, routine
from fincompute.device.maths import exp, log, log1p, polynomial, quotient, reciprocal, sqrt
from fincompute.device.team import lanes

PEAK_DENSITY = 1 / math.sqrt(2 * math.pi)
PIVOT = 5.0
"""The Mills ratio times (a + PIVOT) is a polynomial in (a - PIVOT) / (a + PIVOT)."""


def _scaled_mills_ratio(t: float) -> float:
    a = PIVOT * (1 + t) / (1 - t)
    if a < 3:
        return (a + PIVOT) * math.sqrt(math.pi / 2) * math.exp(a * a / 2) * math.erfc(a / math.sqrt(2))
    fraction = a
    for depth in range(100, 0, -1):  # Laplace's continued fraction
        fraction = a + depth / fraction
    return (a + PIVOT) / fraction


def _mills_polynomial(terms: int) -> tuple[float, ...]:
    angles = [math.pi * (node + 0.5) / terms for node in range(terms)]
    values = {angle: _scaled_mills_ratio(math.cos(angle)) * 2 / terms for angle in angles}
    series = [math.fsum(value * math.cos(n * angle) for angle, value in values.items()) for n in range(terms)]
    return tuple(np.polynomial.chebyshev.cheb2poly([series[0] / 2, *series[1:]])[::-1].tolist())


MILLS = _mills_polynomial(22)
ODD_MILLS, EVEN_MILLS = MILLS[::2], MILLS[1::2]  # two short chains of multiplications run side by side


@formula
def _mills_ratio(a: float) -> float:
    """The normal tail beyond a >= 0 over the density at a."""
    inverse = reciprocal(a + PIVOT)
    t = 1.0 - 2.0 * PIVOT * inverse
    return inverse * (polynomial(t * t, EVEN_MILLS) + t * polynomial(t * t, ODD_MILLS))


@formula
def normal_density(x: float) -> float:
    return exp(-0.5 * x * x) * PEAK_DENSITY


@formula
def normal_cdf(x: float) -> float:
    tail = normal_density(x) * _mills_ratio(abs(x))
    return tail if x < 0.0 else 1.0 - tail


@formula
def _share_of_ceiling(distance: float, total_vol: float) -> tuple[float, float, float]:
    """The time value as a share of its ceiling, min(1, K / F); one minus that; and its slope in total vol."""
    near = quotient(distance, total_vol) - 0.5 * total_vol
    slope = normal_density(near)
    near_tail = slope * _mills_ratio(abs(near))
    far_tail = slope * _mills_ratio(near + total_vol)
    if near > 0.0:
        return near_tail - far_tail, 1.0 - (near_tail - far_tail), slope
    return 1.0 - (near_tail + far_tail), near_tail + far_tail, slope


@formula
def ceiling(log_moneyness: float) -> float:
    """The time value at infinite vol."""
    return exp(log_moneyness if log_moneyness < 0.0 else 0.0)


@formula
def black_time_value(log_moneyness: float, total_vol: float) -> float:
    share = _share_of_ceiling(abs(log_moneyness), total_vol)[0]
    return 0.0 if total_vol == 0.0 else share * ceiling(log_moneyness)


@formula
def black_vega(log_moneyness: float, total_vol: float) -> float:
    """The slope of the time value in total vol."""
    return normal_density(0.5 * total_vol - quotient(log_moneyness, total_vol))


@formula
def _first_guess(distance: float, share: float) -> float:
    if share > 0.5:
        deviations = sqrt(-1.3 * log(2.0 - 2.0 * share) + 0.4)
        return deviations + sqrt(deviations * deviations + 2.0 * distance)
    # Bachelier's model, whose inverse depends on one ratio; the fit is good to 3%.
    value = share * exp(-0.5 * distance)
    ratio = quotient(distance, value) + 1e-100
    depth = log1p(ratio)
    return quotient(value * ratio, depth) * sqrt(3.0 + 0.5 * sqrt(depth * depth + 43.0))


@formula
def _refine(total_vol: float, distance: float, share: float) -> float:
    """A third-order Householder step on the log of the share, or near the ceiling of what is left of it."""
    below, above, slope = _share_of_ceiling(distance, total_vol)
    current, target, rise = (above, 1.0 - share, -slope) if share > 0.5 else (below, share, slope)
    growth = quotient(rise, current)
    newton = quotient(log(quotient(target, current)), growth)
    inverse = reciprocal(total_vol)
    spread = (distance * inverse * inverse) ** 2
    bend = (spread - 0.25) * total_vol
    second = bend - growth
    third = bend * bend - 3.0 * spread - 0.25 - growth * (3.0 * bend - 2.0 * growth)
    damping = 1.0 + newton * (second + third * newton * (1 / 6))
    return total_vol + quotient(newton * (1.0 + 0.5 * second * newton), damping)


@routine
def invert(log_moneyness: Array, time_value: Array, total_vol: Array) -> None:
    """The inverse of `black_time_value` along a row, whose `time_value` it overwrites.

    No time value gives zero, and one outside the no-arbitrage bounds NaN. The loops are kept short because
    a CPU then overlaps their turns, and takes half the time.
    """
    count = len(log_moneyness)
    share = time_value
    for i in lanes(count):
        share[i] = time_value[i] / ceiling(log_moneyness[i])  # exact, since a share of 1 has no vol
    for i in lanes(count):
        total_vol[i] = _first_guess(abs(log_moneyness[i]), share[i])
    for _ in range(2):
        for i in lanes(count):
            total_vol[i] = _within_bounds(_refine(total_vol[i], abs(log_moneyness[i]), share[i]), share[i])


@formula
def _within_bounds(total_vol: float, share: float) -> float:
    if 0.0 < share < 1.0:
        return total_vol
    return 0.0 if share == 0.0 else math.nan
