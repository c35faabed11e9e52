"""A model with its curve."""

from typing import NamedTuple, Protocol, runtime_checkable

from fincompute.models.curve import Curve, Quoted
from fincompute.models.model import Dynamics, Model
from fincompute.surface import Surface


@runtime_checkable
class Calibrated(Quoted, Protocol):
    """A model with its market, as `fitted_model` gives."""

    @property
    def model(self) -> Model | Surface: ...


class Asset(NamedTuple):
    model: Dynamics
    curve: Curve
