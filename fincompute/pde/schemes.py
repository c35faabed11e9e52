"""What the solver needs of each kind of model."""

from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.models.clock import CALENDAR, Clock
from fincompute.pde import one_factor
from fincompute.pde.local_table import NO_TABLE, tabulate
from fincompute.pde.spans import Spread
from fincompute.pde.terms import Launch
from fincompute.surface.local_variance import LocalVariance

DEVIATIONS = 5.0


class Scheme(Protocol):
    clock: Clock

    def spread(self, tau: Array, variance: Array) -> Spread: ...

    def nodes(self, level: int) -> int: ...

    def solve(self, launch: Launch) -> Array: ...


class Lognormal:
    """Black and Scholes's model, with each option's own variance."""

    clock = CALENDAR

    def __init__(self, device: Device) -> None:
        self.device = device

    def spread(self, tau: Array, variance: Array) -> Spread:
        deviation = np.sqrt(variance * tau)
        return Spread(deviation, deviation * (DEVIATIONS + deviation / 2))

    def nodes(self, level: int) -> int:
        return one_factor.COARSEST_CELLS << level

    def solve(self, launch: Launch) -> Array:
        return one_factor.solve_tiles(self.device, launch, self.table)

    @cached_property
    def table(self) -> Any:
        return self.device.put(NO_TABLE)


class Local(Lognormal):
    """A surface's local variance, as far as an expiry."""

    def __init__(self, device: Device, model: LocalVariance, tau: float) -> None:
        super().__init__(device)
        self.model = model
        self.clock = model.surface.clock
        self.horizon = float(self.clock.at(tau))

    def spread(self, tau: Array, variance: Array) -> Spread:
        """The wings' vols may be several times that at the money."""
        ends, totals, _ = self.model.surface.extended(self.horizon)
        deviation = np.sqrt(np.interp(self.clock.at(tau), ends, np.append(0.0, totals)))
        return Spread(0.7 * deviation, DEVIATIONS * deviation + np.minimum(15 * deviation, 3.0))

    @cached_property
    def table(self) -> Any:
        return self.device.put(tabulate(self.model, self.horizon))
