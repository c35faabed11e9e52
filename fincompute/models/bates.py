"""Bates (1996): Heston's model with lognormal jumps."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fincompute.device.complex_maths import cexpm1, times_i
from fincompute.device.jit import Array, formula, routine
from fincompute.device.maths import exp, expm1, sincos
from fincompute.device.team import lanes
from fincompute.models.heston import Heston, Step, Variance, quadratic_exponential, read_step
from fincompute.models.heston import constants as variance_constants
from fincompute.models.heston import has_moment as diffusion_has_moment
from fincompute.models.heston import log_cf as diffusion_log_cf
from fincompute.models.model import (
    ANY_SIGN,
    DIFFUSION,
    LOG_RETURN,
    POSITIVE,
    VARIANCE,
    Key,
    Model,
    PathStep,
    Transform,
    parameter,
    parameter_of,
)


class JumpDiffusion(NamedTuple):
    variance: Variance
    lam: float
    mu_j: float
    sigma_j: float
    mean_jump: float


@formula
def constants(values: Array) -> JumpDiffusion:
    lam, mu_j, sigma_j = values[5], values[6], values[7]
    return JumpDiffusion(variance_constants(values), lam, mu_j, sigma_j, expm1(mu_j + 0.5 * sigma_j**2))


@formula
def log_cf(z: complex, tau: float, model: JumpDiffusion) -> complex:
    iz = times_i(z)
    jump = cexpm1(iz * (model.mu_j + 0.5 * model.sigma_j**2 * iz)) - iz * model.mean_jump
    jumps = model.lam * tau * jump if model.lam != 0.0 else 0j  # with no jumps, their overflow is no matter
    return diffusion_log_cf(z, tau, model.variance) + jumps


@formula
def has_moment(p: float, tau: float, model: JumpDiffusion) -> bool:
    return diffusion_has_moment(p, tau, model.variance)


@formula
def ripple(u: float, tau: float, model: JumpDiffusion) -> float:
    """Jumps of nearly one size make the characteristic function dip and recover."""
    return model.lam * tau * exp(-0.5 * (model.sigma_j * u) ** 2) * (1.0 - sincos(model.mu_j * u)[1])


JUMP_CONSTANTS = len(Step._fields)  # where they start


@routine
def advance(_key: Key, constants: Array, normals: Array, state: Array) -> None:
    """The number of jumps is the number of Poisson thresholds that a normal passes."""
    real, jump = constants.dtype.type, constants[JUMP_CONSTANTS:]
    step, compensation, mu_j, variance_j = read_step(constants), jump[0], jump[1], jump[2]
    x, v, diffusion = state[LOG_RETURN], state[VARIANCE], state[DIFFUSION]
    z_v, z_x, z_jumps = normals[0], normals[1], normals[2]
    jumps = diffusion  # a spare row until the last loop
    for i in lanes(len(x)):
        jumps[i] = 0
    for threshold in jump[3:]:
        for i in lanes(len(x)):
            jumps[i] += real(1) if z_jumps[i] > threshold else real(0)
    for i in lanes(len(x)):
        next_v, mean, variance = quadratic_exponential(v[i], z_v[i], step)
        count = jumps[i]
        x[i] += mean + count * mu_j - compensation + math.sqrt(variance + count * variance_j) * z_x[i]
        v[i], diffusion[i] = next_v, step.weight * (v[i] + next_v) + step.rest


@dataclass(frozen=True)
class Bates(Model, name="bates"):
    """Heston's model, in which the log price also jumps by a normal amount at Poisson times."""

    v0: float = parameter_of(Heston, "v0")
    kappa: float = parameter_of(Heston, "kappa")
    theta: float = parameter_of(Heston, "theta")
    sigma: float = parameter_of(Heston, "sigma")
    rho: float = parameter_of(Heston, "rho")
    lam: float = parameter("jumps a year", POSITIVE, bounds=(0.0, 10.0), typical=0.3)
    mu_j: float = parameter("mean log jump", ANY_SIGN, bounds=(-1.0, 1.0), typical=-0.1)
    sigma_j: float = parameter("standard deviation of a log jump", POSITIVE, bounds=(0.01, 1.0), typical=0.1)

    transform = Transform(constants, log_cf, has_moment, ripple)
    path_step = PathStep(advance, normals=3, vol_powers=Heston.path_step.vol_powers)

    def step_constants(self, dt: Array) -> list[Array]:
        from scipy.special import ndtri, pdtrc

        expected = self.lam * dt
        most = expected.max(initial=0.0)
        thresholds = -ndtri(pdtrc(np.arange(most + 7 * math.sqrt(most) + 10)[:, None], expected))
        reachable = (thresholds < 6.8).any(axis=1)  # no normal is larger
        compensation = expected * math.expm1(self.mu_j + 0.5 * self.sigma_j**2)
        jump = np.broadcast_arrays(compensation, self.mu_j, self.sigma_j**2)
        return [*self._diffusion().step_constants(dt), *jump, *thresholds[reachable]]

    def longest_step(self, tau: float) -> float:
        return self._diffusion().longest_step(tau)

    def start_variance(self) -> float:
        return self.v0

    def _diffusion(self) -> Heston:
        return Heston(self.v0, self.kappa, self.theta, self.sigma, self.rho)
