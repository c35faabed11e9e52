"""Bates (1996): Heston's model with lognormal jumps."""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from fincompute.device.complex_maths import cexpm1, times_i
from fincompute.device.jit import Array, formula
from fincompute.device.maths import exp, expm1, sincos
from fincompute.device.precision import Real, quotient, sqrt
from fincompute.models.clock import CALENDAR, Clock
from fincompute.models.heston import (
    Heston,
    HestonStep,
    Variance,
    area_share,
    diluted,
    integrated_variance,
    next_moments,
    quadratic_exponential,
    split_driver,
)
from fincompute.models.heston import constants as variance_constants
from fincompute.models.heston import has_moment as diffusion_has_moment
from fincompute.models.heston import log_cf as diffusion_log_cf
from fincompute.models.heston import read_step as read_diffusion_step
from fincompute.models.model import (
    ANY_SIGN,
    POSITIVE,
    REJECTED,
    Driver,
    Feller,
    Key,
    Model,
    PathStep,
    Reals,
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
    lam = values[5]
    mu_j = values[6]
    sigma_j = values[7]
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


class JumpStep(NamedTuple):
    """In a step's row, the Poisson thresholds follow these."""

    diffusion: HestonStep
    mu_j: Real
    variance_j: Real


JUMP_CONSTANTS = len(HestonStep._fields)  # where they start
THRESHOLDS = JUMP_CONSTANTS + 2


@formula
def read_step(row: Array) -> JumpStep:
    return JumpStep(read_diffusion_step(row), row[JUMP_CONSTANTS], row[JUMP_CONSTANTS + 1])


@formula
def count_jumps(z: Real, attempt: int, row: Array, _key: Key) -> Real:
    """How many of the rising Poisson thresholds a normal passes. An attempt looks at the next three."""
    real = type(z)
    first = THRESHOLDS + 3 * attempt
    passed = real(z > row[first]) + real(z > row[first + 1])
    return real(REJECTED) if z > row[first + 2] else real(3 * attempt) + passed


@formula
def bridge_variance(diffusion: Real, jump: Real) -> Real:
    """The variance of a Brownian bridge that meets a barrier as often as a diffusion with a jump in it does.

    A small jump adds its square. Either side of a large one, the path diffuses freely for half of the step on
    average, which a bridge matches if its variance is the jump times the diffusion's standard deviation.
    """
    square = jump * jump
    return diffusion + square * sqrt(quotient(diffusion, diffusion + square + type(jump)(1e-30)))


@formula
def with_jumps(mean: Real, variance: Real, z: Real, jumps: Real, step: JumpStep) -> tuple[Real, Real]:
    """The move in x, of which a diffusion has this mean and variance, and the size of its jumps."""
    mean_jump = jumps * step.mu_j
    jump_variance = jumps * step.variance_j
    return mean + mean_jump + sqrt(variance + jump_variance) * z, mean_jump + sqrt(jump_variance) * z


@formula
def advance(state: Reals, normals: Reals, jumps: Real, step: JumpStep) -> tuple[Reals, Real]:
    x, v = state
    z_v, z_x, _ = normals
    next_v, mean, variance = quadratic_exponential(v, z_v, step.diffusion)
    move, jump = with_jumps(mean, variance, z_x, jumps, step)
    return (x + move, next_v), bridge_variance(integrated_variance(v, next_v, step.diffusion), jump)


@formula
def own_share(area: Real, variance: Real, jumps: Real, step: JumpStep) -> Real:
    """The `area_share` of a diffusion of about this variance, and the sizes of any jumps."""
    real = type(area)
    jump_variance = jumps * step.variance_j
    return quotient(area * variance + jump_variance, variance + jump_variance + real(1e-30))


@formula
def split(state: Reals, normals: Reals, jumps: Real, step: JumpStep) -> Reals:
    v = state[1]
    diffusion = step.diffusion
    z_v, z_x = split_driver(normals, diffusion)
    mean, spread = next_moments(v, diffusion)
    variance = diffusion.independence * integrated_variance(v, mean, diffusion)
    return (
        z_v,
        diluted(z_x, normals[2], own_share(area_share(mean, spread), variance, jumps, step)),
        normals[3],
    )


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

    feller: ClassVar[tuple[Feller, ...]] = Heston.feller
    transform = Transform(constants, log_cf, has_moment, ripple)
    path_step = PathStep(
        advance,
        read_step,
        state_width=2,
        normals=3,
        vol_powers=Heston.path_step.vol_powers,
        variate=count_jumps,
        driver=Driver(split, normals=4),
    )
    bridge_order = 2

    def step_constants(self, dt: Array) -> list[Array]:
        from scipy.special import ndtri, pdtrc

        expected = self.lam * dt
        most = expected.max(initial=0.0)
        thresholds = -ndtri(pdtrc(np.arange(most + 7 * math.sqrt(most) + 10)[:, None], expected))
        reachable = (thresholds < 6.8).any(axis=1)  # no normal is larger
        never = np.full((3, len(dt)), math.inf)  # at which the last attempt stops
        jump = np.full_like(dt, self.mu_j), np.full_like(dt, self.sigma_j**2)
        return [*self._diffusion().step_constants(dt), *jump, *thresholds[reachable], *never]

    def compensator(self) -> float:
        return -self.lam * math.expm1(self.mu_j + 0.5 * self.sigma_j**2)

    def longest_step(self, tau: float) -> float:
        return self._diffusion().longest_step(tau)

    def variance_slope(self) -> float:
        return self._diffusion().variance_slope()

    def jump_variance(self) -> float:
        return self.lam * (self.mu_j**2 + self.sigma_j**2)

    def variance_ahead(self, tau: Array) -> tuple[Array, Array]:
        steady, horizon = self._diffusion().variance_ahead(tau)
        return steady + self.jump_variance() * tau, horizon

    def start_state(self) -> tuple[float, ...]:
        return 0.0, self.v0

    def _diffusion(self) -> Heston:
        return Heston(self.v0, self.kappa, self.theta, self.sigma, self.rho)


@dataclass(frozen=True)
class BatesClock(Bates, name="bates_clock"):
    """Bates's model, in the time that a clock keeps. Interest and dividends still go by the calendar."""

    clock: Clock = CALENDAR
