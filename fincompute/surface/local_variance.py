"""A surface's local variance, as paths and finite differences read it."""

import math
from dataclasses import dataclass

import numpy as np

from fincompute.device.jit import Array
from fincompute.fourier.vols import implied_total_vols
from fincompute.surface.grid import REACH
from fincompute.surface.model import Surface


@dataclass(frozen=True, repr=False)
class LocalVariance:
    """Dupire's (1994), for each year of the surface's clock."""

    surface: Surface
    stretch: float = 1.0
    """A factor on every implied vol, for a vega."""

    def at(self, readings: Array, log_moneyness: Array) -> Array:
        """At these readings of the clock, each with its own rising row of ln(price / forward)."""
        values = self.surface.read(readings[:, None], np.clip(log_moneyness, -2 * REACH, 2 * REACH))
        if self.stretch == 1:
            return values.local_variance
        factors = _stretch_factors(self.stretch, log_moneyness, values.time_value, values.density)
        return np.asarray(values.local_variance * factors)


def _stretch_factors(stretch: float, k: Array, time_value: Array, density: Array) -> Array:
    """What multiplies Dupire's variance when every implied vol is stretched.

    That variance is the rise of the implied total variance s^2, over the density's ratio to Black and
    Scholes's. The ratio is (1 - k s'/s)^2 + s s'' - (s s' / 2)^2, and each term has its own power of it.
    """
    square = stretch**2
    s = implied_total_vols(k.flatten(), time_value.flatten()).reshape(k.shape)
    with np.errstate(all="ignore"):
        slope = np.gradient(s, axis=1) / np.gradient(k, axis=1)
        ratio = density * s * math.sqrt(2 * math.pi) * np.exp(k + (k / s + s / 2) ** 2 / 2)
        change = (1 - square) * ((1 - k * slope / s) ** 2 + square * (s * slope / 2) ** 2)
        bend = square + change / ratio
    return np.asarray(square / np.clip(np.where(np.isfinite(bend), bend, 1.0), 0.5, 2.0))
