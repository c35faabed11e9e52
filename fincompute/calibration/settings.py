"""How to fit: the loss, the limits on the parameters, and the search."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from fincompute.device.jit import Array
from fincompute.errors import InputError
from fincompute.fourier.pricing import checked_terms
from fincompute.models import Model, model_class

Loss: TypeAlias = Literal["vol", "price"]
Search: TypeAlias = Literal["auto", "global", "local"]

FELLER_PARAMETERS = ("kappa", "theta", "sigma")


class Limits(NamedTuple):
    """What the optimisers may do. The first three have an entry a parameter."""

    lower: Array
    upper: Array
    scale: Array
    """A size below which a change in the parameter is small."""
    free: Array
    """The indices of the parameters that are fitted."""
    feller: Array
    """The indices of kappa, theta and sigma, or nothing if the Feller condition is off."""


@dataclass(frozen=True)
class FitSettings:
    """The settings of `calibrate`, checked. See there for their meanings."""

    model: str = "heston"
    loss: Loss = "vol"
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)
    feller: bool = False
    start: Mapping[str, float] = field(default_factory=dict)
    search: Search = "auto"
    tie: float = 0.0
    terms: int | None = None
    seed: int = 0
    read: Mapping[str, Any] = field(default_factory=dict)
    """How a job read its files, so that a history keeps fits under other such settings apart."""

    def __post_init__(self) -> None:
        if self.loss not in ("vol", "price"):
            raise InputError(f"loss must be 'vol' or 'price', not {self.loss!r}")
        if self.search not in ("auto", "global", "local"):
            raise InputError(f"search must be 'auto', 'global' or 'local', not {self.search!r}")
        if not 0 <= self.tie < math.inf:
            raise InputError(f"tie must be a finite number, at least 0, not {self.tie!r}")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise InputError(f"seed must be a whole number, at least 0, not {self.seed!r}")
        checked_terms(self.terms)
        names = self.model_type.parameter_names()
        for setting in ("bounds", "fixed", "start"):
            if unknown := sorted(set(getattr(self, setting)) - set(names)):
                raise InputError(
                    f"{setting} names {unknown[0]!r}, but {self.model} has only {', '.join(names)}"
                )
        self.first_guess  # noqa: B018  (it checks the limits and the start)

    @property
    def model_type(self) -> type[Model]:
        return model_class(self.model)

    @cached_property
    def limits(self) -> Limits:
        parameters = self.model_type.parameters()
        lower, upper = np.array([self._range(name) for name in parameters]).T.copy()
        scale = np.array([abs(parameter.typical) for parameter in parameters.values()])
        feller = []
        if self.feller:
            if not set(FELLER_PARAMETERS) <= set(parameters):
                raise InputError(
                    f"{self.model} has no variance process, so the Feller condition does not apply"
                )
            feller = kappa, theta, sigma = [list(parameters).index(name) for name in FELLER_PARAMETERS]
            if lower[sigma] ** 2 > 2 * upper[kappa] * upper[theta]:
                raise InputError("no kappa, theta and sigma within the bounds meet the Feller condition")
        return Limits(lower, upper, scale, np.flatnonzero(lower < upper), np.array(feller, np.int64))

    @cached_property
    def first_guess(self) -> Array:
        """`start`, filled out with typical values."""
        lower, upper = self.limits[:2]
        guess = np.clip(
            [parameter.typical for parameter in self.model_type.parameters().values()], lower, upper
        )
        for i, name in enumerate(self.model_type.parameter_names()):
            if name in self.start and name not in self.fixed:
                guess[i] = _numbers(f"start for {name}", self.start[name], ())
                if not lower[i] <= guess[i] <= upper[i]:
                    raise InputError(
                        f"start for {name} is {guess[i]:g}, outside its bounds, {lower[i]:g} to {upper[i]:g}"
                    )
        if self.search == "local" or not len(self.limits.free):
            self.model_type(*guess)
        return guess

    @cached_property
    def description(self) -> dict[str, Any]:
        """Everything that decides a fit, as plain values that do not depend on how they were spelt."""
        names, (lower, upper) = self.model_type.parameter_names(), self.limits[:2]
        return {
            "model": self.model_type.name,
            "loss": self.loss,
            "bounds": dict(zip(names, np.c_[lower, upper].tolist(), strict=True)),
            "feller": bool(self.feller),
            "start": dict(zip(names, self.first_guess.tolist(), strict=True)),
            "search": self.search,
            "tie": float(self.tie),
            "terms": checked_terms(self.terms),
            "seed": int(self.seed),
            **({"read": self.read} if self.read else {}),
        }

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(repr(self.description).encode()).hexdigest()[:16]

    def _range(self, name: str) -> Array:
        parameter = self.model_type.parameters()[name]
        if name in self.fixed:
            setting, ends = "fixed value", _numbers(f"fixed value for {name}", self.fixed[name], ()).repeat(2)
        else:
            setting, ends = (
                "bounds",
                _numbers(f"bounds for {name}", self.bounds.get(name, parameter.bounds), (2,)),
            )
        lowest, highest = parameter.domain
        if not (lowest <= ends[0] <= ends[1] <= highest and math.isfinite(ends[1] - ends[0])):
            raise InputError(
                f"the {setting} for {name} must be finite, in order, and from {lowest:g} to {highest:g}, "
                f"not {self.fixed.get(name, self.bounds.get(name))}"
            )
        return ends


def _numbers(what: str, given: Any, shape: tuple[int, ...]) -> Array:
    try:
        return np.asarray(given, dtype=float).reshape(shape)
    except (TypeError, ValueError):
        raise InputError(
            f"the {what} must be {'two numbers' if shape else 'a number'}, not {given!r}"
        ) from None
