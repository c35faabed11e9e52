"""Black and Scholes (1973): geometric Brownian motion."""

from dataclasses import dataclass

from fincompute.device.jit import Array, formula
from fincompute.models.model import POSITIVE, Model, Transform, parameter


@formula
def constants(values: Array) -> float:
    return float(values[0] * values[0])


@formula
def log_cf(z: complex, tau: float, variance: float) -> complex:
    return -0.5 * variance * tau * z * (z + 1j)


@formula
def has_moment(_p: float, _tau: float, _variance: float) -> bool:
    return True


@dataclass(frozen=True)
class BlackScholes(Model, name="bs"):
    """dS/S = (r - q) dt + sigma dW."""

    sigma: float = parameter("volatility", POSITIVE, bounds=(0.001, 5.0), typical=0.2)

    transform = Transform(constants, log_cf, has_moment)
