"""Black and Scholes (1973): geometric Brownian motion."""

from dataclasses import dataclass

import numpy as np

from fincompute.device.jit import Array, formula, routine
from fincompute.device.team import lanes
from fincompute.models.model import (
    DIFFUSION,
    LOG_RETURN,
    POSITIVE,
    Key,
    Model,
    PathStep,
    Transform,
    parameter,
)


@formula
def constants(values: Array) -> float:
    return float(values[0] * values[0])


@formula
def log_cf(z: complex, tau: float, variance: float) -> complex:
    return -0.5 * variance * tau * z * (z + 1j)


@formula
def has_moment(_p: float, _tau: float, _variance: float) -> bool:
    return True


@routine
def advance(_key: Key, step: Array, normals: Array, state: Array) -> None:
    drift, total_vol, z, x, diffusion = step[0], step[1], normals[0], state[LOG_RETURN], state[DIFFUSION]
    for i in lanes(len(x)):
        x[i] += drift + total_vol * z[i]
        diffusion[i] = total_vol * total_vol


@dataclass(frozen=True)
class BlackScholes(Model, name="bs"):
    """dS/S = (r - q) dt + sigma dW."""

    sigma: float = parameter("volatility", POSITIVE, bounds=(0.001, 5.0), typical=0.2)

    transform = Transform(constants, log_cf, has_moment)
    path_step = PathStep(advance, normals=1, vol_powers={"sigma": 1})
    lognormal = True

    def step_constants(self, dt: Array) -> list[Array]:
        return [-0.5 * self.sigma**2 * dt, self.sigma * np.sqrt(dt)]
