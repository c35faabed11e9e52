"""Madan, Carr and Chang (1998): Brownian motion on a gamma clock."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from fincompute.device.complex_maths import log1p_ratio, times_i
from fincompute.device.jit import Array, formula
from fincompute.errors import InputError
from fincompute.models.model import ANY_SIGN, POSITIVE, Model, Transform, parameter


class GammaClock(NamedTuple):
    sigma: float
    nu: float
    theta: float
    drift: float
    """The correction that makes the forward the mean: ln(1 - theta nu - sigma^2 nu / 2) / nu."""


@formula
def _exponent(iz: complex, sigma: float, nu: float, theta: float) -> complex:
    brownian = iz * (theta + 0.5 * sigma * sigma * iz)
    return brownian * log1p_ratio(-nu * brownian)


@formula
def constants(values: Array) -> GammaClock:
    sigma, nu, theta = values[0], values[1], values[2]
    has_mean = nu * (theta + 0.5 * sigma * sigma) < 1.0
    return GammaClock(sigma, nu, theta, -_exponent(1 + 0j, sigma, nu, theta).real if has_mean else math.nan)


@formula
def log_cf(z: complex, tau: float, model: GammaClock) -> complex:
    iz = times_i(z)
    return tau * (_exponent(iz, model.sigma, model.nu, model.theta) + iz * model.drift)


@formula
def has_moment(p: float, _tau: float, model: GammaClock) -> bool:
    return model.nu * p * (model.theta + 0.5 * model.sigma * model.sigma * p) < 1.0


@dataclass(frozen=True)
class VarianceGamma(Model, name="vg"):
    """The log price moves by theta G + sigma W(G), where the clock G has mean t and variance nu t."""

    sigma: float = parameter("volatility on the gamma clock", POSITIVE, bounds=(0.01, 2.0), typical=0.2)
    nu: float = parameter("variance of the gamma clock", POSITIVE, bounds=(1e-3, 5.0), typical=0.2)
    theta: float = parameter("drift on the gamma clock", ANY_SIGN, bounds=(-2.0, 2.0), typical=-0.15)

    transform = Transform(constants, log_cf, has_moment)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu * (self.theta + self.sigma**2 / 2) >= 1:
            raise InputError(f"{self} has no finite mean: nu * (theta + sigma^2 / 2) must be below 1")
