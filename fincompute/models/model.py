"""What a model provides: checked parameters, and the formulas that the pricers compile."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fincompute.device.jit import formula
from fincompute.errors import InputError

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


def parameter_of(model: type["Model"], name: str) -> Any:
    """Declare a field that is the same as another model's."""
    return parameter(*model.parameters()[name])


POSITIVE = (0.0, math.inf)
ANY_SIGN = (-math.inf, math.inf)


@formula
def no_ripple(_u: float, _tau: float, _constants: Any) -> float:
    return 0.0


class Transform(NamedTuple):
    """The law of x = ln(S_tau / forward), as formulas."""

    constants: Callable[..., Any]
    """`(values)`: a tuple of whatever the others need from the parameters. NaN in it means no such model."""
    log_cf: Callable[..., complex]
    """`(z, tau, constants)`: ln E[exp(i z x)] for complex z, with an imaginary part that does not wrap."""
    has_moment: Callable[..., bool]
    """`(p, tau, constants)`: whether E[exp(p x)] is finite."""
    ripple: Callable[..., float] = no_ripple
    """`(u, tau, constants)`: what to add to Re `log_cf` for a bound that falls steadily with real u."""


@dataclass(frozen=True)
class Model:
    """An immutable set of parameters. Rates, variances and intensities are yearly."""

    name: ClassVar[str]
    transform: ClassVar[Transform]

    def __init_subclass__(cls, name: str) -> None:
        cls.name = name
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

    @classmethod
    def parameters(cls) -> dict[str, Parameter]:
        return {each.name: each.metadata["parameter"] for each in fields(cls)}

    @classmethod
    def parameter_names(cls) -> tuple[str, ...]:
        return tuple(cls.parameters())

    def values(self) -> NDArray[np.float64]:
        """The parameters, in the model's order."""
        return np.array([getattr(self, name) for name in self.parameter_names()])


def model_class(model: str | type[Model]) -> type[Model]:
    """The model of that name."""
    if isinstance(model, type) and issubclass(model, Model):
        return model
    if not isinstance(model, str) or model.lower() not in MODELS:
        raise InputError(f"model must be one of {', '.join(sorted(MODELS))}, not {model!r}")
    return MODELS[model.lower()]
