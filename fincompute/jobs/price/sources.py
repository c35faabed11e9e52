"""Where one asset comes from: a model, its parameters, or a fit among a calibration's."""

from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

from fincompute.core.errors import InputError
from fincompute.core.settings import resolve
from fincompute.jobs.price import stochastic_local_vol as slv
from fincompute.jobs.price.stochastic_local_vol import StochasticLocalVol
from fincompute.models import MODELS, Model, model_class
from fincompute.models.curve import Curve
from fincompute.models.model import Dynamics
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.local_vol import LocalVol
from fincompute.surface import Surface

BOTH_SOURCES = "give the model's parameters or a calibration, not both"
OWN_CURVE = "a calibration brings its own forward curve, so leave out rate and dividend"


class Source(NamedTuple):
    """The settings of these names."""

    model: Any = None
    parameters: dict[str, float] | None = None
    calibration: Any = None
    symbol: Any = None
    time: Any = None
    mixing: float | None = None

    def check(self) -> None:
        model, parameters, calibration, symbol, time, mixing = self
        if calibration and parameters and model != slv.NAME:
            raise InputError(BOTH_SOURCES)
        if not calibration and model in (Surface.name, slv.NAME):
            raise InputError(f"the model {model} needs a calibration that holds a fitted surface")
        if mixing is not None and not (model == slv.NAME or isinstance(model, StochasticLocalVol)):
            raise InputError(f"mixing is for stochastic-local vol, the model {slv.NAME}")
        if (calibration or parameters) and not isinstance(model, str | None):
            raise InputError("with parameters or a calibration, model must be a name, such as heston")
        if not calibration and (symbol or time):
            raise InputError("symbol and time choose a fit, so they need a calibration")

    def found(self) -> Any:
        """A model, a fit, or a `StochasticLocalVol`."""
        found = self.model
        if self.calibration is not None:
            found = self._from_fits()
        elif isinstance(found, str | None):
            found = _named_model(found, self.parameters or {})
        return found if self.mixing is None else replace(found, mixing=self.mixing)

    def _from_fits(self) -> Any:
        from fincompute.jobs.calibration.fitted import fitted_model  # slow to import

        if self.model == slv.NAME:
            heston = _named_model("heston", self.parameters) if self.parameters else None
            return slv.chosen_from(self.calibration, self.symbol, self.time, heston)
        if self.parameters:
            raise InputError(BOTH_SOURCES)
        return fitted_model(self.calibration, self.symbol, self.model, self.time)


def fit_in(found: Any) -> Any:
    """What brings the spot and the curves, unless it is a plain model."""
    return found.surface if isinstance(found, StochasticLocalVol) else found


def asset_of(found: Any, spot: float | None, rate: float | None, dividend: float | None) -> Asset:
    if isinstance(found, Model):
        if spot is None:
            raise InputError("spot is required, unless the model comes from a calibration")
        return Asset(found, Curve.flat(spot, rate or 0.0, dividend or 0.0))
    model = _dynamics(found)
    if rate is not None or dividend is not None:
        raise InputError(OWN_CURVE)
    return Asset(model, Curve.of(fit_in(found), spot))


def is_store(model: Any) -> bool:
    """A misspelt model's name is not taken for a path."""
    if not isinstance(model, str):
        return isinstance(model, PathLike)
    is_name = model.lower() in (*MODELS, Surface.name, slv.NAME)
    return not is_name and (not model.isidentifier() or resolve(model).is_dir())


def _dynamics(found: Any) -> Dynamics:
    if isinstance(found, StochasticLocalVol):
        return found.dynamics()
    if isinstance(found.model, Surface):
        return LocalVol(found.model)
    if not isinstance(found.model, Model):
        raise InputError(f"model must be one such as Heston(...), or from fitted_model, not {found!r:.60}")
    return found.model


def _named_model(name: str | None, parameters: dict[str, float]) -> Model:
    given = set(parameters)
    closest = min(MODELS, key=lambda each: len(given ^ set(MODELS[each].parameter_names())))
    chosen = model_class(name or (closest if given else "heston"))
    if given != set(names := chosen.parameter_names()):
        raise InputError(
            f"the model {chosen.name} takes the parameters {', '.join(names)}, but got "
            f"{', '.join(parameters) or 'none'}. Give each of them, another model, or a calibration."
        )
    return chosen(**parameters)
