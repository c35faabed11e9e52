"""Heston (1993): a variance that reverts to its mean."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.complex_maths import TINY, cexpm1, csqrt, divide, log1p_ratio, times_i
from fincompute.device.jit import Array, formula
from fincompute.device.maths import atan2
from fincompute.device.precision import Real, approximation, log, log1p, quotient, reciprocal, sqrt
from fincompute.models.model import (
    POSITIVE,
    Driver,
    Feller,
    Model,
    PathStep,
    Reals,
    Transform,
    parameter,
    turned,
)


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


class HestonStep(NamedTuple):
    """Given v, its change has the mean `refill - reversion v` and the variance `spread_v v + spread`."""

    reversion: Real
    """1 - exp(-kappa dt). The exponential itself is so near 1 that a float32 would round kappa."""
    refill: Real
    spread_v: Real
    spread: Real
    leverage: Real
    """Andersen's A: how x moves with the next variance."""
    weight: Real
    """The integral of the variance is `weight (v + next v) + rest`."""
    rest: Real
    independence: Real
    """1 - rho^2."""
    rho: Real


@formula
def read_step(row: Array) -> HestonStep:
    return HestonStep(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8])


LOWEST_EXPONENTIAL = -0.85  # below it, the exponential branch always gives a variance of 0
as_exponential = approximation(
    lambda z: -math.log(math.erfc(z / math.sqrt(2)) / 2), LOWEST_EXPONENTIAL, 6.8, 16
)


@formula
def quadratic_exponential(v: Real, z: Real, step: HestonStep) -> tuple[Real, Real, Real]:
    """Andersen's (2008) step with martingale correction, arranged so that nothing cancels as sigma vanishes.

    It gives the next variance, and the mean and variance of the move in x given that. Both of its branches
    are computed and one is selected, so that SIMD lanes and a GPU's threads keep step.
    """
    real = type(v)
    zero = real(0)
    half = real(0.5)
    one = real(1)
    two = real(2)
    A = step.leverage
    pull = step.refill - step.reversion * v
    m = v + pull
    s2 = step.spread_v * v + step.spread
    is_quadratic = s2 <= real(1.5) * m * m

    # The quadratic branch's next variance is (sqrt(q) + sqrt(a) z)^2. The other's a is s2 / m.
    q = sqrt(max(m * m - half * s2, zero))
    a = quotient(half * s2 if is_quadratic else s2, (m + q if is_quadratic else m) + real(1e-30))
    deviation = a * (z * z - one) + two * sqrt(q * a) * z
    quadratic = max(v + (pull + deviation), zero)  # the pull alone may be too small to move a float32

    # The other's is 0 or, with the chance m / scale, an exponential whose mean is the scale.
    scale = half * (a + m)
    standard = as_exponential(max(z, real(LOWEST_EXPONENTIAL)))
    exponential = scale * max(standard + log(quotient(m, scale)), zero)

    # The correction is ln E[exp(A surprise)]. It shrinks with the step, and so must its rounding error.
    room = reciprocal(one - A * (two * a if is_quadratic else scale))
    log_moment = log1p(A * room * (two * a if is_quadratic else m))
    quadratic_correction = A * a * (two * A * q * room - one) + half * log_moment
    correction = quadratic_correction if is_quadratic else log_moment - A * m

    next_v = quadratic if is_quadratic else exponential
    surprise = deviation if is_quadratic else exponential - m
    variance = step.independence * step.weight * (v + next_v) + step.rest
    return next_v, A * surprise - correction - half * variance, variance


@formula
def integrated_variance(v: Real, next_v: Real, step: HestonStep) -> Real:
    return step.weight * (v + next_v) + step.rest


@formula
def advance(state: Reals, normals: Reals, _variate: Real, step: HestonStep) -> tuple[Reals, Real]:
    x, v = state
    z_v, z_x = normals
    next_v, mean, variance = quadratic_exponential(v, z_v, step)
    next_x = x + (mean + sqrt(variance) * z_x)
    return (next_x, next_v), integrated_variance(v, next_v, step)


@formula
def next_moments(v: Real, step: HestonStep) -> tuple[Real, Real]:
    """The mean and the variance of the next variance."""
    return v + (step.refill - step.reversion * v), step.spread_v * v + step.spread


@formula
def area_share(mean: Real, variance: Real) -> Real:
    """How much of x's own variance the ends of its Brownian motion do not explain, from `next_moments`.

    It is the Levy area between the price and its vol, which owes nothing to another asset. Without it, two
    assets' covariance would be too high by a term of the first order in the step. Its odds tend to
    Andersen's psi / 16 in a short step. Where v is near 0, they are fitted to exact paths of the variance.
    """
    real = type(mean)
    unevenness = quotient(variance, mean * mean + variance + real(1e-30))
    area = unevenness * (real(1) + real(1.5) * unevenness)
    return quotient(area, real(16) * (real(1) - unevenness) + area)


@formula
def diluted(z: Real, z_own: Real, share: Real) -> Real:
    """A normal that has this share of its variance from the second."""
    real = type(z)
    return sqrt(max(real(1) - share, real(0))) * z + sqrt(share) * z_own


@formula
def split_driver(normals: Reals, step: HestonStep) -> tuple[Real, Real]:
    """The price's Brownian motion is rho times the variance's, and the rest is independent of that."""
    return turned(normals[0], normals[1], step.rho, sqrt(step.independence))


@formula
def split(state: Reals, normals: Reals, _variate: Real, step: HestonStep) -> Reals:
    z_v, z_x = split_driver(normals, step)
    return z_v, diluted(z_x, normals[2], area_share(*next_moments(state[1], step)))


@dataclass(frozen=True)
class Heston(Model, name="heston"):
    """Heston's model, in which the variance v is random and reverts to a mean.

    dS/S = (r - q) dt + sqrt(v) dW, dv = kappa (theta - v) dt + sigma sqrt(v) dZ, dW dZ = rho dt.
    """

    v0: float = parameter("variance now", POSITIVE, bounds=(1e-4, 4.0), typical=0.04)
    kappa: float = parameter("speed of mean reversion", POSITIVE, bounds=(1e-3, 50.0), typical=2.0)
    theta: float = parameter("long-run variance", POSITIVE, bounds=(1e-4, 4.0), typical=0.04)
    sigma: float = parameter("volatility of variance", POSITIVE, bounds=(1e-3, 5.0), typical=0.5)
    rho: float = parameter("correlation of price and variance", (-1, 1), bounds=(-0.999, 0.999), typical=-0.5)

    feller = (Feller(speed="kappa", mean="theta", vol="sigma"),)
    transform = Transform(constants, log_cf, has_moment)
    path_step = PathStep(
        advance,
        read_step,
        state_width=2,
        normals=2,
        vol_powers={"v0": 2, "theta": 2},
        driver=Driver(split, normals=3),
    )
    bridge_order = 2

    def step_constants(self, dt: Array) -> list[Array]:
        kappa = max(self.kappa, 1e-30)
        sigma = self.sigma
        rho = self.rho if sigma > 1e-9 else 0.0  # a variance that hardly moves cannot carry the price's noise
        decay = np.exp(-kappa * dt)
        reversion = -np.expm1(-kappa * dt)
        horizon = reversion / kappa
        weight = horizon / (1 + decay)  # where Andersen has dt / 2, this gives the integral its exact mean
        leverage = rho / max(sigma, 1e-9) * (1 + kappa * weight) - 0.5 * rho**2 * weight
        if (leverage * sigma**2 * horizon >= 1).any():
            raise InputError(f"steps of {dt.max():g} years are too long for {self}. Use more steps.")
        refill = self.theta * reversion
        step = HestonStep(
            reversion=reversion,
            refill=refill,
            spread_v=sigma**2 * horizon * decay,
            spread=sigma**2 * horizon * refill / 2,
            leverage=leverage,
            weight=weight,
            rest=self.theta * np.maximum(dt - 2 * weight, 0.0),
            independence=np.full_like(dt, 1 - rho**2),
            rho=np.full_like(dt, rho),
        )
        return list(step)

    def longest_step(self, tau: float) -> float:
        """The bias grows with mean reversion, and with how far the variance strays for its size."""
        reversion = self.kappa * tau
        mean_variance = self.theta + (self.v0 - self.theta) / (1 + reversion / 2)
        if tau * mean_variance == 0:
            return math.inf
        return tau / (16 + math.hypot(13 * self.sigma * math.sqrt(tau / mean_variance), 9 * reversion))

    def variance_slope(self) -> float:
        return self.rho * self.sigma if self.v0 or self.kappa * self.theta else 0.0  # or it stays at 0

    def variance_ahead(self, tau: Array) -> tuple[Array, Array]:
        kappa = max(self.kappa, 1e-30)
        horizon = -np.expm1(-kappa * tau) / kappa
        return self.theta * np.maximum(tau - horizon, 0.0), horizon

    def start_state(self) -> tuple[float, ...]:
        return 0.0, self.v0
