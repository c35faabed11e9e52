"""Stochastic-local vol: dS/S = L(t, S) sqrt(v) dW, where v is Heston's variance on the surface's clock.

The surface's vanillas are kept if the leverage L^2 is Dupire's variance over E[v | S] (Gyongy, 1986).
`montecarlo.particles` finds that mean.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula
from fincompute.device.precision import Real, quotient, sqrt
from fincompute.models.heston import Heston, HestonStep, integrated_variance, quadratic_exponential
from fincompute.models.heston import read_step as read_heston_step
from fincompute.models.heston import split as split_heston
from fincompute.models.model import Driver, PathStep, Reals
from fincompute.montecarlo.local_vol import Expansion, LocalVol, expand
from fincompute.montecarlo.tables import NODES, as_columns

OWN_CONSTANTS = 1 + NODES * len(Expansion._fields)  # where they start in a row
HESTON_CONSTANTS = OWN_CONSTANTS + 2
EVEN_ENOUGH = 3.5
"""A variance whose `_unevenness` is less needs no more steps than local vol."""


class LeveredStep(NamedTuple):
    heston: HestonStep
    """With a leverage of 1."""
    covariance: Real
    """rho sigma dt."""
    steepest: Real
    """The most that x may move with the next variance, if the price is to have a mean."""


@formula
def read_step(row: Array) -> LeveredStep:
    return LeveredStep(read_heston_step(row[HESTON_CONSTANTS:]), row[OWN_CONSTANTS], row[OWN_CONSTANTS + 1])


@formula
def levered(step: LeveredStep, leverage: Real) -> HestonStep:
    """Andersen's A has a part in the leverage and a part, from Ito's drift, in its square."""
    real = type(leverage)
    plain = step.heston
    square = leverage * leverage
    ito = real(0.5) * (real(1) - plain.independence) * plain.weight
    A = min(leverage * (plain.leverage + ito) - square * ito, step.steepest)
    return HestonStep(
        plain.reversion,
        plain.refill,
        plain.spread_v,
        plain.spread,
        A,
        plain.weight,
        square * plain.rest,
        square * plain.independence,
        plain.rho,
    )


@formula
def advance(state: Reals, normals: Reals, entries: Reals, step: LeveredStep) -> tuple[Reals, Real]:
    """Heston's step at a frozen leverage, and the terms of second order that the leverage's slope adds."""
    x, v = state
    z_v, z_x = normals
    frozen, skew, bend = entries
    real = type(x)
    heston = step.heston
    expected = integrated_variance(v, v + (heston.refill - heston.reversion * v), heston)
    square = min(max(frozen + bend * expected, real(0.25) * frozen), real(4) * frozen)
    leverage = sqrt(square)

    next_v, mean, own_variance = quadratic_exponential(v, z_v, levered(step, leverage))
    move = mean + sqrt(own_variance) * z_x
    variance = square * integrated_variance(v, next_v, heston)
    shock = move + real(0.5) * variance

    skew = quotient(skew, real(1) + real(2) * skew * skew * variance)  # which tames a long step
    growth = variance * ((real(1) + skew) * variance + leverage * step.covariance)
    chord = real(1) + skew * shock
    return (x + (move + skew * (shock * shock - variance - growth)), next_v), variance * chord * chord


@formula
def split(state: Reals, normals: Reals, entries: Reals, step: LeveredStep) -> Reals:
    return split_heston(state, normals, entries, step.heston)


def levered_constants(
    heston: Heston, dt: Array, scales: Array, local_variances: Array, mean_variances: Array
) -> list[Array]:
    """The `step_constants`, from Dupire's variance and E[v | x] by step and node."""
    expansion = expand(local_variances / mean_variances, scales, mean_variances * dt[:, None])
    steepest = 0.5 / np.maximum(heston.sigma**2 * dt, 1e-20)
    covariance = heston.variance_slope() * dt
    return [*as_columns(scales, *expansion), covariance, steepest, *heston.step_constants(dt)]


def _unevenness(heston: Heston, tau: float) -> float:
    """E[v^2] / E[v]^2 at that time."""
    kappa = max(heston.kappa, 1e-30)
    reversion = -math.expm1(-kappa * tau)
    kept = heston.v0 * (1 - reversion)
    refill = heston.theta * reversion
    return 1 + heston.sigma**2 * reversion / kappa * (kept + refill / 2) / max(kept + refill, 1e-100) ** 2


@dataclass(frozen=True, repr=False, kw_only=True)
class LeveredHeston(LocalVol):
    """It can step once particles have found its `log_means`, on the same steps."""

    heston: Heston
    log_means: Mapping[float, Array] = field(default_factory=dict, compare=False)
    """By stretch: ln E[v | x], by step and node."""

    path_step = PathStep(
        advance, read_step, state_width=2, normals=2, vol_powers={}, tabled=3, driver=Driver(split, normals=3)
    )

    def __repr__(self) -> str:
        return f"StochasticLocalVol({self.surface}, {self.heston})"

    def start_state(self) -> tuple[float, ...]:
        return self.heston.start_state()

    def variance_ahead(self, tau: Array) -> tuple[Array, Array]:
        """Heston's, scaled to the surface's vol."""
        steady, horizon = self.heston.variance_ahead(tau)
        scale = self.vol() ** 2 * tau / np.maximum(steady + horizon * self.heston.v0, 1e-30)
        return scale * steady, scale * horizon

    def longest_step(self, tau: float) -> float:
        """Where v is often near 0, a few paths take most of the variance, in strides across the leverage."""
        refinement = max(1.0, _unevenness(self.heston, tau) / EVEN_ENOUGH) ** 1.5
        return float(min(super().longest_step(tau) / refinement, self.heston.longest_step(tau)))

    def step_constants(self, dt: Array) -> list[Array]:
        """Between the stretches that the particles were run at, their means are interpolated."""
        stretches = np.array([*self.log_means])
        log_means = sum(
            table * np.prod([(self.stretch - other) / (own - other) for other in stretches[stretches != own]])
            for own, table in self.log_means.items()
        )
        return levered_constants(
            self.heston, dt, self.scales(dt), self.local_variances(dt), np.exp(log_means)
        )
