"""Paths under a surface's local vol (Dupire, 1994), by a step of weak second order.

Time is the surface's clock. A step reads the local vol at its middle, and a little to each side of the price
as Platen's explicit scheme does, so that a rough local vol is averaged and never differentiated.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fincompute.device.jit import Array, formula
from fincompute.device.precision import Real, log1p, quotient
from fincompute.models.model import ONE_FACTOR, Dynamics, PathStep, Reals
from fincompute.montecarlo.tables import as_columns, interpolated, nodes_for
from fincompute.surface.local_variance import LocalVariance

MONTH = 30 / 365
STEPS = 96
SCALE = 2.0
"""Half of a table's nodes lie within so many standard deviations of the forward."""
PROBE = math.sqrt(1.5)
"""In a step's standard deviations: Gauss's three points for where a path is, half way through the step."""
MOST_SKEW = 0.3
"""Of the square of a step's normal, as a share of the normal's own coefficient."""
MOST_SQUARE = 0.05
"""Of the same coefficient. At a quarter, the price would have no variance."""


class Expansion(NamedTuple):
    """A driver's move M, of variance I, moves x by b M + skew b^2 (M^2 - I), less what keeps the forward.

    Here b^2 is `variance + bend I`. Each is by step and node.
    """

    variance: Array
    skew: Array
    bend: Array


def expand(variance: Array, scales: Array, spread: Array | float) -> Expansion:
    """From the variance of x for each unit of the driver's. `spread` is the driver's usual one in a step."""
    nodes = nodes_for(scales)
    reach = PROBE * np.sqrt(variance * spread) + 1e-9
    above = interpolated(variance, scales, nodes + reach)
    below = interpolated(variance, scales, nodes - reach)
    mean = (below + 4 * variance + above) / 6
    skew = (above - below) / (8 * reach * np.sqrt(mean * variance))
    bend = (mean - variance) / spread - (2 * skew + 3) * skew * variance**2
    return Expansion(variance, skew, bend)


@formula
def no_constants(_row: Array) -> int:
    return 0


@formula
def advance(state: Reals, normals: Reals, entries: Reals, _constants: int) -> tuple[Reals, Real]:
    """x gains (linear + square z) z, less the logarithm of that move's mean growth."""
    linear, square = entries
    z = normals[0]
    real = type(z)
    narrowing = real(-2) * square
    growth = real(0.5) * (quotient(linear * linear, real(1) + narrowing) - log1p(narrowing))
    chord = linear + square * z
    return (state[0] + (chord * z - growth),), chord * chord


@dataclass(frozen=True, repr=False)
class LocalVol(LocalVariance, Dynamics):
    """A surface's own diffusion."""

    path_step = PathStep(
        advance, no_constants, state_width=1, normals=1, vol_powers={}, tabled=2, driver=ONE_FACTOR
    )

    def __repr__(self) -> str:
        return f"LocalVol({self.surface})"

    def own_time(self, tau: Array) -> Array:
        return self.surface.clock.at(tau)

    def clock_knots(self) -> Array:
        return self.surface.clock.tau

    def breaks(self, reading: float) -> Array:
        return self.surface.extended(reading)[0]

    def longest_step(self, tau: float) -> float:
        return tau / STEPS

    def step_constants(self, dt: Array) -> list[Array]:
        scales = self.scales(dt)
        variance, skew, bend = expand(self.local_variances(dt) * dt[:, None], scales, 1.0)
        linear = np.sqrt(np.clip(variance + bend, variance / 4, 4 * variance))
        square = np.clip(skew * variance, -MOST_SKEW * linear, np.minimum(MOST_SKEW * linear, MOST_SQUARE))
        return as_columns(scales, linear, square)

    def scales(self, dt: Array) -> Array:
        """Of the tables of steps of these lengths."""
        ends, variances, _ = self.surface.extended(dt.sum())
        return np.asarray(SCALE * np.sqrt(np.interp(dt.cumsum(), ends, np.append(0.0, variances))))

    def local_variances(self, dt: Array) -> Array:
        """By step and node."""
        return self.at(_middles(dt), nodes_for(self.scales(dt)))

    def variance_slopes(self, dt: Array, x: Array) -> Array:
        middles = _middles(dt)[:, None]
        reach = np.sqrt(self.surface.read(middles, x[:, None]).local_variance * dt[:, None])
        below, above = self.surface.read(middles, x[:, None] + reach * [-1, 1]).local_variance.T
        return np.asarray((above - below) / (2 * reach[:, 0]))

    def vols(self) -> dict[str, float]:
        return {"atm_vol": self.stretch * self._atm_vol}

    def with_vol_shift(self, shift: float) -> Self:
        """Every implied vol moves in proportion."""
        return replace(self, stretch=self.stretch + shift / self._atm_vol)

    @cached_property
    def _atm_vol(self) -> float:
        return float(self.surface.implied_vol(MONTH, 0.0))


def _middles(dt: Array) -> Array:
    return np.asarray(dt.cumsum() - dt / 2)
