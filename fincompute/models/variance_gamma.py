"""Madan, Carr and Chang (1998): Brownian motion on a gamma clock."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fincompute.device.complex_maths import log1p_ratio, times_i
from fincompute.device.jit import Array, formula, routine
from fincompute.device.normals import box_muller
from fincompute.device.philox import Word, random_words, uniform
from fincompute.device.precision import Real, exp, log
from fincompute.device.team import lanes
from fincompute.errors import InputError
from fincompute.models.model import (
    ANY_SIGN,
    DIFFUSION,
    LOG_RETURN,
    POSITIVE,
    Key,
    Model,
    PathStep,
    Transform,
    parameter,
)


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


RETRY = 2**20  # each new attempt at a gamma variate adds this to its draw number


@formula
def _attempt_gamma(z: Real, words: tuple[Word, ...], d: Real, power: Real) -> Real:
    """Marsaglia and Tsang's (2000) variate over d, or -1 if it is rejected. `power` lowers its shape by 1."""
    real = type(d)
    root = real(1) + z / math.sqrt(real(9) * d)
    cube = root * root * root
    accepted = log(uniform(real, words[0])) < real(0.5) * z * z + d * (real(1) - cube + log(cube))
    return cube * exp(power * log(uniform(real, words[1]))) if accepted else real(-1)


@routine
def advance(key: Key, step: Array, normals: Array, state: Array) -> None:
    real, d, power = step.dtype.type, step[0], step[1]
    scale, drift, theta, sigma = step[2], step[3], step[4], step[5]
    z_x, z_clock, x, gamma = normals[0], normals[1], state[LOG_RETURN], state[DIFFUSION]
    for i in lanes(len(x)):
        words = random_words(key.seed, key.first_path + i, key.draw, key.stream)
        gamma[i] = _attempt_gamma(z_clock[i], words, d, power)
    for i in lanes(len(x)):  # a few in a hundred are rejected, and this loop alone is not vectorised
        draw = key.draw
        while gamma[i] < 0:
            draw += RETRY
            words = random_words(key.seed, key.first_path + i, draw, key.stream)
            z, _ = box_muller(uniform(real, words[2]), uniform(real, words[3]))
            gamma[i] = _attempt_gamma(z, words, d, power)
    for i in lanes(len(x)):
        clock = scale * gamma[i]
        x[i] += drift + theta * clock + sigma * math.sqrt(clock) * z_x[i]
        gamma[i] = 0  # the price only jumps, so its row of diffusion is empty


@dataclass(frozen=True)
class VarianceGamma(Model, name="vg"):
    """The log price moves by theta G + sigma W(G), where the clock G has mean t and variance nu t."""

    sigma: float = parameter("volatility on the gamma clock", POSITIVE, bounds=(0.01, 2.0), typical=0.2)
    nu: float = parameter("variance of the gamma clock", POSITIVE, bounds=(1e-3, 5.0), typical=0.2)
    theta: float = parameter("drift on the gamma clock", ANY_SIGN, bounds=(-2.0, 2.0), typical=-0.15)

    transform = Transform(constants, log_cf, has_moment)
    path_step = PathStep(advance, normals=2, vol_powers={"sigma": 1})

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu * (self.theta + self.sigma**2 / 2) >= 1:
            raise InputError(f"{self} has no finite mean: nu * (theta + sigma^2 / 2) must be below 1")

    def step_constants(self, dt: Array) -> list[Array]:
        nu = max(self.nu, 1e-12)
        shape = dt / nu
        d, power = np.where(shape < 1, [shape + 2 / 3, 1 / shape], [shape - 1 / 3, 0 * shape])
        drift = dt * math.log1p(-nu * (self.theta + self.sigma**2 / 2)) / nu
        return list(np.broadcast_arrays(d, power, nu * d, drift, self.theta, self.sigma))

    def longest_bridge(self, tau: float) -> float:
        """No bridge sees between jumps, so steps must be short enough to hold few that matter."""
        return min(tau / 256, math.sqrt(tau * max(self.nu, 1e-12)) / 600)
