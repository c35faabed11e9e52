"""Carr, Geman, Madan and Yor (2002): tempered stable jumps."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from fincompute.core.errors import InputError
from fincompute.device.complex_maths import clog1p, expm1_ratio, times_i
from fincompute.device.jit import Array, formula
from fincompute.device.maths import exp, gamma, log
from fincompute.models.model import POSITIVE, Model, Transform, parameter


class Tails(NamedTuple):
    G: float
    M: float
    Y: float
    down_weight: float
    up_weight: float
    drift: float


@formula
def _tail(x: complex, Y: float) -> complex:
    """((1 + x)^Y - 1 - Y x) / (Y (Y - 1)), expanded about the nearer of Y = 0 and Y = 1."""
    log_base = clog1p(x)
    power, factor, divisor = (Y, 1 + 0j, Y - 1.0) if Y < 0.5 else (Y - 1.0, 1.0 + x, Y)
    return (factor * log_base * expm1_ratio(power * log_base) - x) * (1.0 / divisor)


@formula
def _exponent(iz: complex, model: Tails) -> complex:
    down = _tail(iz * (1.0 / model.G), model.Y)
    up = _tail(iz * (-1.0 / model.M), model.Y)
    return model.down_weight * down + model.up_weight * up + iz * model.drift


@formula
def constants(values: Array) -> Tails:
    C = values[0]
    G = values[1]
    M = values[2]
    Y = values[3]
    scale = C * gamma(2.0 - Y)
    down = scale * exp(Y * log(G))
    up = scale * exp(Y * log(M))
    return Tails(G, M, Y, down, up, -_exponent(1 + 0j, Tails(G, M, Y, down, up, 0.0)).real)


@formula
def log_cf(z: complex, tau: float, model: Tails) -> complex:
    return tau * _exponent(times_i(z), model)


@formula
def has_moment(p: float, _tau: float, model: Tails) -> bool:
    return -model.G < p < model.M


@dataclass(frozen=True)
class CGMY(Model, name="cgmy"):
    """Log jumps of size x arrive at the rate `C exp(-G |x|) / |x|^(1 + Y)` down, and with M for G up."""

    C: float = parameter("overall rate of jumps", POSITIVE, bounds=(1e-3, 100.0), typical=0.5)
    G: float = parameter("decay of downward jumps", POSITIVE, bounds=(0.1, 100.0), typical=5.0)
    M: float = parameter("decay of upward jumps", (1, math.inf), bounds=(1.01, 100.0), typical=15.0)
    Y: float = parameter("weight of small jumps", (-math.inf, 2), bounds=(-1.0, 1.99), typical=0.7)

    transform = Transform(constants, log_cf, has_moment)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.G == 0 or self.M == 1 or self.Y == 2:
            raise InputError(f"{self} needs G above 0, M above 1 and Y below 2")
