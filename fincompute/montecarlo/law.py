"""What a model's characteristic function tells of the shape of its law."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from fincompute.device.jit import Array, cpu_kernel
from fincompute.models.model import Dynamics, Model, Transform

FREQUENCIES = 2.0 ** np.arange(-2, 10, 0.5)
"""In units of one over the standard deviation."""


def has_transform(model: Dynamics) -> bool:
    return isinstance(model, Model) and hasattr(model, "transform")


def log_moment(model: Dynamics, power: complex, reading: float) -> float:
    """ln |E[(price / forward)^power]|, when the model's clock reads so much."""
    assert isinstance(model, Model)
    return _log_moment(model.transform)(np.append(model.values(), reading), complex(power), reading)


def narrowness(model: Dynamics, reading: float) -> float:
    """The width of the finest features of the log price's density, over its spread. A normal law's is 1.

    It compares the moments of order 1 and 5 of the characteristic function, as bounds on the density's
    derivatives do.
    """
    spread = model.vol() * math.sqrt(reading)
    moduli = np.exp([log_moment(model, 1j * frequency / spread, reading) for frequency in FREQUENCIES])
    return min(float(8 * (moduli @ FREQUENCIES**2) / (moduli @ FREQUENCIES**6)) ** 0.25, 1.0)


@cache
def _log_moment(transform: Transform) -> Callable[[Array, complex, float], float]:
    constants, log_cf, has_moment, _ = transform

    @cpu_kernel
    def log_moment(values: Array, power: complex, tau: float) -> float:
        fixed = constants(values)
        exists = power.real == 0 or has_moment(power.real, tau, fixed)
        return log_cf(-1j * power, tau, fixed).real if exists else math.inf

    return log_moment
