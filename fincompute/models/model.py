"""What a model provides: checked parameters, and the formulas that the pricers compile."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cache
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fincompute.core.errors import InputError
from fincompute.device.jit import Array, formula
from fincompute.models.clock import CALENDAR, Clock

MODELS: dict[str, type["Model"]] = {}
"""Every model, by name. A subclass of `Model` adds itself."""


class Parameter(NamedTuple):
    meaning: str
    domain: tuple[float, float]
    """Where the model is defined."""
    bounds: tuple[float, float]
    """Where calibration looks, unless told otherwise."""
    typical: float


def parameter(meaning: str, domain: tuple[float, float], bounds: tuple[float, float], typical: float) -> Any:
    """Declare a field of a model."""
    return field(metadata={"parameter": Parameter(meaning, domain, bounds, typical)})


def parameter_of(model: type["Model"], name: str, **changes: Any) -> Any:
    """Declare a field that is the same as another model's, but for these changes."""
    return parameter(*model.parameters()[name]._replace(**changes))


class Feller(NamedTuple):
    """Names the parameters of a square-root variance, which stays positive if 2 speed mean >= vol^2."""

    speed: str
    mean: str
    vol: str


POSITIVE = (0.0, math.inf)
ANY_SIGN = (-math.inf, math.inf)


@formula
def no_ripple(_u: float, _tau: float, _constants: Any) -> float:
    return 0.0


class Transform(NamedTuple):
    """The law of x = ln(S_tau / forward), as formulas."""

    constants: Callable[..., Any]
    """`(values)`: what the others need from the parameters, which tau follows. NaN means no such model."""
    log_cf: Callable[..., complex]
    """`(z, tau, constants)`: ln E[exp(i z x)] for complex z, with an imaginary part that does not wrap."""
    has_moment: Callable[..., bool]
    """`(p, tau, constants)`: whether E[exp(p x)] is finite."""
    ripple: Callable[..., float] = no_ripple
    """`(u, tau, constants)`: what to add to Re `log_cf` for a bound that falls steadily with real u."""


class Key(NamedTuple):
    """Where a path finds its random numbers; see `device.philox`. A tile of paths goes by its first."""

    seed: int
    path: int
    draw: int
    stream: int


Reals: TypeAlias = tuple[Any, ...]
"""Numbers of one precision, float64 or float32."""

REJECTED = -1.0
"""What a `PathStep.variate` gives to ask for another attempt."""


@formula
def no_variate(z: Any, _attempt: int, _row: Array, _key: Key) -> Any:
    return type(z)(0)


class Driver(NamedTuple):
    """How a step is taken from a given move of the price's Brownian motion, as among several assets."""

    split: Callable[[Reals, Reals, Any, Any], Reals]
    """`(state, normals, variate, constants)`: the independent normals that `PathStep.advance` takes.

    The first of those given is that move, standardised. The last is still the variate's.
    """
    normals: int
    """How many it is given."""


@formula
def _as_drawn(_state: Reals, normals: Reals, _variate: Any, _constants: Any) -> Reals:
    return normals


ONE_FACTOR = Driver(_as_drawn, normals=1)


@formula
def turned(first: Any, second: Any, cosine: Any, sine: Any) -> tuple[Any, Any]:
    """Two independent normals, as two others. It is its own inverse."""
    return cosine * first + sine * second, sine * first - cosine * second


class PathStep(NamedTuple):
    """How Monte Carlo moves one path through one step, as formulas for either precision.

    The state is a tuple that starts with x, the log of the price over its forward, less the `compensator`
    times the time so far. A `row` holds one step's `step_constants`.
    """

    advance: Callable[[Reals, Reals, Any, Any], tuple[Reals, Any]]
    """`(state, normals, variate, constants)`: the next state, and the variance of x's Brownian move."""
    read_constants: Callable[[Array], Any]
    """`(row)`: the `constants` for `advance`."""
    state_width: int
    normals: int
    """How many a step takes."""
    vol_powers: dict[str, int]
    """The parameters that a vega moves, with the power of a vol that each one is."""
    variate: Callable[[Any, int, Array, Key], Any] = no_variate
    """`(z, attempt, row, key)`: a draw from another law, never negative, or else `REJECTED`.

    z is the last of the normals, and attempts count from 0. It has no loop, so the first ones vectorise.
    """
    tabled: int = 0
    """How many numbers a row lists as functions of x. `advance` gets their values in place of a variate."""
    driver: Driver | None = None
    """Without one, the price has no Brownian motion that another asset's could be correlated with."""

    @property
    def row_count(self) -> int:
        """That a step over rows works on: the state, two nodes of a table, and last the step's variance."""
        return self.state_width + 2 * self.tabled + 1


class Dynamics:
    """What Monte Carlo needs to know of a model. Steps, drifts and vols go by its `own_time`."""

    path_step: ClassVar[PathStep]
    """Absent from a model that cannot be simulated."""
    lognormal: ClassVar[bool] = False
    bridge_order: ClassVar[int] = 1
    """The power of the step, 1 or 2, by which Brownian bridges err if the model is not lognormal."""

    def own_time(self, tau: Array) -> Array:
        """What the model's clock reads at these years from now."""
        return tau

    def clock_knots(self) -> Array:
        """The years from now at which its clock changes pace."""
        return np.empty(0)

    def breaks(self, reading: float) -> Array:
        """The readings of its clock, as far as this one at least, that no step may straddle."""
        return np.empty(0)

    def step_constants(self, dt: Array) -> list[Array]:
        """What `path_step` needs for steps of these lengths."""
        raise NotImplementedError

    def longest_step(self, tau: float) -> float:
        """The step whose bias, by time tau, is below the standard error of a million paths."""
        return math.inf

    def longest_bridge(self, tau: float) -> float:
        """The same, when a Brownian bridge stands for the path within each step."""
        return math.inf if self.lognormal else min(self.longest_step(tau) / 1.5, tau / 128)

    def variance_slope(self) -> float:
        """How far the yearly variance moves, on average, with each unit of x's Brownian move."""
        return 0.0

    def variance_slopes(self, dt: Array, x: Array) -> Array | float:
        """The same in steps of these lengths, at an x for each."""
        return self.variance_slope()

    def jump_variance(self) -> float:
        """The yearly variance of x that none of `vols` accounts for."""
        return 0.0

    def variance_ahead(self, tau: Array) -> tuple[Array, Array]:
        """About how much variance x gains in such a time: a steady part, and one per unit of that now.

        The variance now is the sum of the state's members after x.
        """
        return self.vol() ** 2 * tau, np.zeros_like(tau)

    def start_state(self) -> tuple[float, ...]:
        return (0.0,)

    def compensator(self) -> float:
        """The steady yearly drift that `path_step` leaves out, and that makes the forward the mean.

        Added to a float32 at every step, it would be rounded the same way each time.
        """
        return 0.0

    def vols(self) -> dict[str, float]:
        """Those that a vega moves, by name."""
        raise NotImplementedError

    def vol(self) -> float:
        """About the most that x spreads in a year, jumps included."""
        return math.hypot(max(self.vols().values()), math.sqrt(self.jump_variance()))

    def with_vol_shift(self, shift: float) -> Self:
        raise NotImplementedError


@dataclass(frozen=True)
class Model(Dynamics):
    """An immutable set of parameters. Rates, variances and intensities are yearly."""

    name: ClassVar[str]
    transform: ClassVar[Transform]
    feller: ClassVar[tuple[Feller, ...]] = ()
    """One for each variance factor."""
    needs_steadying: ClassVar[bool] = False
    """Whether quotes leave some parameters so loose that a fit must hold them."""
    clock = CALENDAR
    """A model that declares it as a field, after its parameters, has it fitted."""

    def __init_subclass__(cls, name: str) -> None:
        cls.name = name
        cls.needs_steadying |= "clock" in vars(cls)  # the quotes do not fix a clock's unit
        MODELS[name] = cls

    def __post_init__(self) -> None:
        for name, (_, (lowest, highest), _, _) in self.parameters().items():
            value = getattr(self, name)
            number = value.item() if getattr(value, "size", None) == 1 else value
            if not (
                isinstance(number, Real) and math.isfinite(number) and lowest <= float(number) <= highest
            ):
                raise InputError(
                    f"{type(self).__name__}'s {name} must be a finite number from {lowest:g} to {highest:g}, "
                    f"not {number!r}"
                )
            object.__setattr__(self, name, float(number))
        if self.clock is not CALENDAR:
            object.__setattr__(self, "clock", Clock.of(self.clock))

    @classmethod
    @cache
    def parameters(cls) -> dict[str, Parameter]:
        return {each.name: each.metadata["parameter"] for each in fields(cls) if each.name != "clock"}

    @classmethod
    def has_clock(cls) -> bool:
        return "clock" in cls.__dataclass_fields__

    @classmethod
    def parameter_names(cls) -> tuple[str, ...]:
        return tuple(cls.parameters())

    def values(self) -> NDArray[np.float64]:
        """The parameters, in the model's order."""
        return np.array([getattr(self, name) for name in self.parameter_names()])

    def own_time(self, tau: Array) -> Array:
        return tau if self.clock is CALENDAR else self.clock.at(tau)

    def clock_knots(self) -> Array:
        return self.clock.tau

    def vols(self) -> dict[str, float]:
        return {name: getattr(self, name) ** (1 / power) for name, power in self.path_step.vol_powers.items()}

    def with_vol_shift(self, shift: float) -> Self:
        powers = self.path_step.vol_powers
        return replace(self, **{name: (vol + shift) ** powers[name] for name, vol in self.vols().items()})


def model_class(model: str | type[Model]) -> type[Model]:
    """The model of that name."""
    if isinstance(model, type) and issubclass(model, Model):
        return model
    if not isinstance(model, str) or model.lower() not in MODELS:
        raise InputError(f"model must be one of {', '.join(sorted(MODELS))}, not {model!r}")
    return MODELS[model.lower()]
