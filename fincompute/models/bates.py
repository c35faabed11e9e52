"""Bates (1996): Heston's model with lognormal jumps."""

from dataclasses import dataclass
from typing import NamedTuple

from fincompute.device.complex_maths import cexpm1, times_i
from fincompute.device.jit import Array, formula
from fincompute.device.maths import exp, expm1, sincos
from fincompute.models.heston import Heston, Variance
from fincompute.models.heston import constants as variance_constants
from fincompute.models.heston import has_moment as diffusion_has_moment
from fincompute.models.heston import log_cf as diffusion_log_cf
from fincompute.models.model import ANY_SIGN, POSITIVE, Model, Transform, parameter, parameter_of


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
