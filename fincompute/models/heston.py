"""Heston (1993): a variance that reverts to its mean."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from fincompute.device.complex_maths import TINY, cexpm1, csqrt, divide, log1p_ratio, times_i
from fincompute.device.jit import Array, formula
from fincompute.device.maths import atan2, log1p
from fincompute.models.model import POSITIVE, Model, Transform, parameter


class Variance(NamedTuple):
    v0: float
    kappa: float
    theta: float
    sigma: float
    rho: float


@formula
def constants(values: Array) -> Variance:
    return Variance(values[0], values[1], values[2], values[3], values[4])


@formula
def log_cf(z: complex, tau: float, variance: Variance) -> complex:
    """The form that keeps to one branch of the logarithm, arranged never to divide by sigma or kappa."""
    v0, kappa, theta, sigma, rho = variance
    iz = times_i(z)
    s = z * z + iz
    beta = kappa - rho * sigma * iz
    # beta^2 + sigma^2 s, expanded so that nothing cancels when rho is 1 or -1
    d = csqrt(kappa * kappa + sigma * iz * (sigma - 2 * kappa * rho - sigma * (1 - rho * rho) * iz))
    horizon = -divide(cexpm1(-tau * d), d)
    root = -divide(s, beta + d + TINY)
    w = 0.5 * sigma * sigma * root * horizon
    return kappa * theta * root * (tau - horizon * log1p_ratio(w)) - 0.5 * v0 * divide(s * horizon, 1.0 + w)


@formula
def has_moment(p: float, tau: float, variance: Variance) -> bool:
    """Whether tau comes before the moment's explosion time (Andersen and Piterbarg, 2007)."""
    pull = variance.rho * variance.sigma * p - variance.kappa
    discriminant = pull * pull - variance.sigma * variance.sigma * p * (p - 1.0)
    d = math.sqrt(abs(discriminant))
    if discriminant < 0.0:
        return tau * d < 2.0 * atan2(d, pull)
    return pull <= d or tau * d < log1p(2.0 * d / (pull - d))


@dataclass(frozen=True)
class Heston(Model, name="heston"):
    """dS/S = (r - q) dt + sqrt(v) dW, dv = kappa (theta - v) dt + sigma sqrt(v) dZ, dW dZ = rho dt."""

    v0: float = parameter("variance now", POSITIVE, bounds=(1e-4, 4.0), typical=0.04)
    kappa: float = parameter("speed of mean reversion", POSITIVE, bounds=(1e-3, 50.0), typical=2.0)
    theta: float = parameter("long-run variance", POSITIVE, bounds=(1e-4, 4.0), typical=0.04)
    sigma: float = parameter("volatility of variance", POSITIVE, bounds=(1e-3, 5.0), typical=0.5)
    rho: float = parameter("correlation of price and variance", (-1, 1), bounds=(-0.999, 0.999), typical=-0.5)

    transform = Transform(constants, log_cf, has_moment)
