"""Bates (2000): jumps and two independent variances, of which the second is the faster."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from fincompute.device.jit import Array, formula
from fincompute.device.precision import Real, quotient, sqrt
from fincompute.models import bates, heston
from fincompute.models.bates import Bates, JumpDiffusion, JumpStep, own_share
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
)
from fincompute.models.model import Driver, Feller, Key, PathStep, Reals, Transform, parameter_of, turned


class TwoFactors(NamedTuple):
    first: JumpDiffusion
    second: Variance


@formula
def constants(values: Array) -> TwoFactors:
    return TwoFactors(bates.constants(values), heston.constants(values[8:]))


@formula
def log_cf(z: complex, tau: float, model: TwoFactors) -> complex:
    return bates.log_cf(z, tau, model.first) + heston.log_cf(z, tau, model.second)


@formula
def has_moment(p: float, tau: float, model: TwoFactors) -> bool:
    return bates.has_moment(p, tau, model.first) and heston.has_moment(p, tau, model.second)


@formula
def ripple(u: float, tau: float, model: TwoFactors) -> float:
    return bates.ripple(u, tau, model.first)


class TwoFactorStep(NamedTuple):
    """In a step's row the second comes first, since the other's length varies."""

    second: HestonStep
    first: JumpStep


BATES_CONSTANTS = len(HestonStep._fields)  # where they start


@formula
def read_step(row: Array) -> TwoFactorStep:
    return TwoFactorStep(heston.read_step(row), bates.read_step(row[BATES_CONSTANTS:]))


@formula
def count_jumps(z: Real, attempt: int, row: Array, key: Key) -> Real:
    return bates.count_jumps(z, attempt, row[BATES_CONSTANTS:], key)


@formula
def advance(state: Reals, normals: Reals, jumps: Real, step: TwoFactorStep) -> tuple[Reals, Real]:
    """Given both variances, their parts of the move are normal and independent, so one normal serves both."""
    x, v, w = state
    z_v, z_w, z_x, _ = normals
    next_v, mean_v, variance_v = quadratic_exponential(v, z_v, step.first.diffusion)
    next_w, mean_w, variance_w = quadratic_exponential(w, z_w, step.second)
    move, jump = bates.with_jumps(mean_v + mean_w, variance_v + variance_w, z_x, jumps, step.first)
    diffusion = integrated_variance(v, next_v, step.first.diffusion)
    diffusion += integrated_variance(w, next_w, step.second)
    return (x + move, next_v, next_w), bates.bridge_variance(diffusion, jump)


@formula
def _turned_towards(first: Real, second: Real, along: Real, across: Real) -> tuple[Real, Real]:
    """The two normals that add up to the first, with weights in this proportion."""
    along += type(along)(1e-15)
    length = sqrt(along * along + across * across)
    return turned(first, second, quotient(along, length), quotient(across, length))


@formula
def split(state: Reals, normals: Reals, jumps: Real, step: TwoFactorStep) -> Reals:
    """Each variance's Brownian motion has a part in the price's, by its size and its rho."""
    _, v, w = state
    first = step.first.diffusion
    mean_v, spread_v = next_moments(v, first)
    mean_w, spread_w = next_moments(w, step.second)
    variance_v = integrated_variance(v, mean_v, first)
    variance_w = integrated_variance(w, mean_w, step.second)
    part_v = first.rho * sqrt(variance_v)
    part_w = step.second.rho * sqrt(variance_w)
    own = first.independence * variance_v + step.second.independence * variance_w
    z_x, both = _turned_towards(normals[0], normals[1], sqrt(own), sqrt(part_v * part_v + part_w * part_w))
    z_v, z_w = _turned_towards(both, normals[2], part_v, part_w)
    share = own_share(area_share(mean_v + mean_w, spread_v + spread_w), own, jumps, step.first)
    return z_v, z_w, diluted(z_x, normals[3], share), normals[4]


def _of_second(name: str, **changes: Any) -> Any:
    return parameter_of(Heston, name, meaning=f"{name} of the fast variance", **changes)


@dataclass(frozen=True)
class TwoFactorBates(Bates, name="two_factor_bates"):
    """Bates's model, whose variance is the sum of two of Heston's, each with its own correlation."""

    v0: float = parameter_of(Bates, "v0", typical=0.01)
    kappa: float = parameter_of(Bates, "kappa", bounds=(1e-3, 2.0), typical=0.5)
    sigma: float = parameter_of(Bates, "sigma", typical=0.35)
    lam: float = parameter_of(Bates, "lam", typical=0.1)
    v0_2: float = _of_second("v0", typical=0.01)
    kappa_2: float = _of_second("kappa", bounds=(1.0, 200.0), typical=5.0)
    theta_2: float = _of_second("theta", typical=0.03)
    sigma_2: float = _of_second("sigma", bounds=(1e-3, 10.0), typical=1.2)
    rho_2: float = _of_second("rho", typical=-0.8)

    feller = (*Bates.feller, Feller(speed="kappa_2", mean="theta_2", vol="sigma_2"))
    transform = Transform(constants, log_cf, has_moment, ripple)
    path_step = PathStep(
        advance,
        read_step,
        state_width=3,
        normals=4,
        vol_powers=Bates.path_step.vol_powers | {"v0_2": 2, "theta_2": 2},
        variate=count_jumps,
        driver=Driver(split, normals=5),
    )
    needs_steadying = True

    def step_constants(self, dt: Array) -> list[Array]:
        return [*self._second().step_constants(dt), *super().step_constants(dt)]

    def longest_step(self, tau: float) -> float:
        return min(super().longest_step(tau), self._second().longest_step(tau))

    def variance_slope(self) -> float:
        """Each factor's, by its share of the variance."""
        first, second = self.v0 + self.theta, self.v0_2 + self.theta_2
        slopes = first * super().variance_slope() + second * self._second().variance_slope()
        return slopes / (first + second) if first + second else 0.0

    def variance_ahead(self, tau: Array) -> tuple[Array, Array]:
        steady, horizon = super().variance_ahead(tau)
        second_steady, second_horizon = self._second().variance_ahead(tau)
        return steady + second_steady, (horizon + second_horizon) / 2

    def start_state(self) -> tuple[float, ...]:
        return 0.0, self.v0, self.v0_2

    def vol(self) -> float:
        return math.sqrt(max(self.v0, self.theta) + max(self.v0_2, self.theta_2) + self.jump_variance())

    def _second(self) -> Heston:
        return Heston(self.v0_2, self.kappa_2, self.theta_2, self.sigma_2, self.rho_2)


@dataclass(frozen=True)
class TwoFactorBatesClock(TwoFactorBates, name="two_factor_bates_clock"):
    """`TwoFactorBates`, in the time that a clock keeps."""

    clock: Clock = CALENDAR
