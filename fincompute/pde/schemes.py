"""What the solver needs of each kind of model."""

from typing import Any

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.models import Bates, BlackScholes, Heston
from fincompute.models.clock import CALENDAR, Clock
from fincompute.models.model import Dynamics
from fincompute.pde import one_factor, two_factors
from fincompute.pde.local_table import NO_TABLE, tabulate
from fincompute.pde.problems import Problems
from fincompute.pde.spans import Spread
from fincompute.pde.terms import Launch
from fincompute.pde.variance_line import Parameters
from fincompute.surface import Surface
from fincompute.surface.local_variance import LocalVariance

DEVIATIONS = 5.0
"""How far a grid reaches under a normal law."""


class Scheme:
    device: Device
    clock: Clock
    cells: int
    steps: int
    """Of the coarsest grid: in the price, and over an option's life."""
    vol: Any = 1.0
    """For `Problems`."""

    def prepare(self, tau: float) -> None:
        """For options that expire by then."""

    def spread(self, problems: Problems) -> Spread:
        raise NotImplementedError

    def step_seconds(self, level: Array) -> Array:
        """Roughly what a core takes, at this level, for what is one step of the coarsest grid."""
        raise NotImplementedError

    def solve(self, launch: Launch) -> Array:
        """A row of results for each option. The arrays are on the device."""
        raise NotImplementedError


class Lognormal(Scheme):
    cells = 24
    steps = 6

    def __init__(self, device: Device, vol: Any, clock: Clock = CALENDAR) -> None:
        self.device = device
        self.vol = vol
        self.clock = clock

    def spread(self, problems: Problems) -> Spread:
        deviation = problems.vol * np.sqrt(self.clock.at(problems.options.tau))
        return Spread(deviation, deviation * (DEVIATIONS + deviation / 2))

    def step_seconds(self, level: Array) -> Array:
        return np.asarray(5e-8 * 4.0**level)

    def solve(self, launch: Launch) -> Array:
        return one_factor.solve_tiles(self.device, launch, self.cells, self.device.put(NO_TABLE))


class Local(Scheme):
    cells = 64
    steps = 24

    def __init__(self, device: Device, model: LocalVariance) -> None:
        self.device = device
        self.model = model
        self.clock = model.surface.clock
        self._table = NO_TABLE

    def prepare(self, tau: float) -> None:
        self._table = self.device.put(tabulate(self.model, float(self.clock.at(tau))))

    def spread(self, problems: Problems) -> Spread:
        """The wings' vols may be several times that at the money."""
        readings = self.clock.at(problems.options.tau)
        ends, totals, _ = self.model.surface.extended(readings.max())
        deviation = np.sqrt(np.interp(readings, ends, np.append(0.0, totals)))
        reach = DEVIATIONS * deviation + np.minimum(10 * deviation, 2.0)
        return Spread(0.7 * deviation, reach, moves_with_spot=True)

    def step_seconds(self, level: Array) -> Array:
        return np.asarray(4e-7 * 4.0**level)

    def solve(self, launch: Launch) -> Array:
        return one_factor.solve_tiles(self.device, launch, self.cells, self._table)


class StochasticVariance(Scheme):
    cells = 32
    steps = 12

    def __init__(self, device: Device, model: Heston | Bates) -> None:
        self.device = device
        self.model = model
        self.clock = _clock_of(model)
        self.parameters = Parameters(*model.values().tolist())

    def spread(self, problems: Problems) -> Spread:
        """The tails are those of a variance that has strayed, and of a jump."""
        v0, kappa, theta, sigma, _, lam, mu_j, sigma_j = self.parameters
        time = self.clock.at(problems.options.tau)
        memory = -np.expm1(-max(kappa, 1e-9) * time) / max(kappa, 1e-9)
        deviation = np.sqrt(v0 * memory + theta * (time - memory) + self.model.jump_variance() * time)
        strayed = deviation + sigma * np.sqrt(time * memory / 2) * (v0 + kappa * theta > 0)
        jump = abs(mu_j) + 4 * sigma_j if lam else 0.0
        return Spread(0.7 * deviation, np.hypot(DEVIATIONS * strayed + deviation**2 / 2, jump))

    def step_seconds(self, level: Array) -> Array:
        return np.asarray(2e-6 * 8.0**level + (1e-6 * 16.0**level if self.parameters.lam else 0.0))

    def solve(self, launch: Launch) -> Array:
        return two_factors.solve_planes(self.device, launch, self.cells, self.parameters)


def can_solve(model: Any) -> bool:
    """Whether finite differences know this model. One that extends a known one with a factor is not known."""
    if isinstance(model, BlackScholes | Heston | Bates):
        return model.parameter_names() in [each.parameter_names() for each in (BlackScholes, Heston, Bates)]
    if isinstance(model, Dynamics):
        return isinstance(model, LocalVariance) and model.path_step.state_width == 1
    return isinstance(model, Surface | LocalVariance)


def scheme_for(model: Any, device: Device) -> Scheme:
    match model:
        case Dynamics() if not can_solve(model):
            raise InputError(f"finite differences cannot price under {type(model).__name__}")
        case BlackScholes():
            return Lognormal(device, model.sigma, _clock_of(model))
        case Surface():
            return Local(device, LocalVariance(model))
        case LocalVariance():
            return Local(device, model)
        case Heston() | Bates():
            return StochasticVariance(device, model)
    return Lognormal(device, model)


def _clock_of(model: Dynamics) -> Clock:
    knots = np.union1d(0.0, model.clock_knots())
    return Clock(knots, model.own_time(knots))
