"""Black and Scholes (1973): geometric Brownian motion."""

from dataclasses import dataclass

import numpy as np

from fincompute.device.jit import Array, formula
from fincompute.device.precision import Real
from fincompute.models.model import ONE_FACTOR, POSITIVE, Model, PathStep, Reals, Transform, parameter


@formula
def constants(values: Array) -> float:
    return float(values[0] * values[0])


@formula
def log_cf(z: complex, tau: float, variance: float) -> complex:
    return -0.5 * variance * tau * z * (z + 1j)


@formula
def has_moment(_p: float, _tau: float, _variance: float) -> bool:
    return True


@formula
def read_step(row: Array) -> Real:
    return row[0]


@formula
def advance(state: Reals, normals: Reals, _variate: Real, total_vol: Real) -> tuple[Reals, Real]:
    return (state[0] + total_vol * normals[0],), total_vol * total_vol


@dataclass(frozen=True)
class BlackScholes(Model, name="bs"):
    """Black and Scholes's model, with a constant vol: dS/S = (r - q) dt + sigma dW."""

    sigma: float = parameter("volatility", POSITIVE, bounds=(0.001, 5.0), typical=0.2)

    transform = Transform(constants, log_cf, has_moment)
    path_step = PathStep(
        advance, read_step, state_width=1, normals=1, vol_powers={"sigma": 1}, driver=ONE_FACTOR
    )
    lognormal = True

    def step_constants(self, dt: Array) -> list[Array]:
        return [self.sigma * np.sqrt(dt)]

    def compensator(self) -> float:
        return -0.5 * self.sigma**2
