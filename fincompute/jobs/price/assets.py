"""`fincompute.Assets`, and the market that a job makes of one asset or several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.jobs.price.stochastic_local_vol import StochasticLocalVol
from fincompute.models import Model
from fincompute.models.curve import Curve
from fincompute.montecarlo.curve import Asset, Calibrated
from fincompute.montecarlo.drivers import correlation_matrix

Names: TypeAlias = list[str] | range | None
"""Of the assets. One that was given on its own has none, and its results have no dimension `asset`."""


@dataclass(frozen=True, repr=False)
class Assets:
    """Several assets that move together, each under its own model or fit. It is for simulation.

    Parameters
    ----------
    models
        A list, or a mapping from names. Each is a model, a `StochasticLocalVol`, a fit, or anything else
        that `fitted_model` takes.
    correlation
        That of the Brownian motions which drive the prices: one number for every pair, or a matrix. A
        DataFrame is read by the assets' names. Variances, beyond their own `rho`, and jumps are independent.
    """

    models: Any
    correlation: Any = None
    names: tuple[str | None, ...] = field(init=False)

    def __post_init__(self) -> None:
        given = self.models
        if isinstance(given, str) or not (isinstance(given, Mapping | Sequence) and len(given)):
            raise InputError(f"Assets takes a list of models or fits, or a dict of them, not {given!r:.60}")
        models = tuple(map(_model_or_fit, given.values() if isinstance(given, Mapping) else given))
        names = tuple(map(str, given)) if isinstance(given, Mapping) else tuple(map(symbol_of, models))
        correlation = self.correlation
        if hasattr(correlation, "columns") and all(names):
            from fincompute.market.correlations import read_correlation  # slow to import

            correlation = read_correlation(correlation.rename_axis("symbol"), list(map(str, names)))
        vars(self).update(models=models, names=names, correlation=matrix_for(correlation, len(models)))

    def __repr__(self) -> str:
        shown = [getattr(each, "model", each) for each in self.models]
        return f"Assets({shown}, correlation={as_given(self.correlation)})"


class Market(NamedTuple):
    assets: list[Asset]
    correlation: Array | None = None
    names: Names = None


def matrix_for(correlation: Any, count: int) -> Array:
    if correlation is None and count > 1:
        raise InputError(f"{count} assets need a correlation: a number, which may be 0, or a matrix")
    return correlation_matrix(1.0 if correlation is None else correlation, count)


def as_given(correlation: Array) -> float | list[list[float]]:
    """One number, if every pair has the same."""
    pairs = correlation[np.triu_indices(len(correlation), 1)]
    return float(pairs[0]) if len(set(pairs)) == 1 else correlation.tolist()


def symbol_of(source: Any) -> str | None:
    fit = source.surface if isinstance(source, StochasticLocalVol) else source
    return getattr(fit, "symbol", None) or None


def distinct_names(names: Sequence[str | None]) -> list[str] | range:
    """An asset with no name has its number, and a name that repeats gains it."""
    if not any(names):
        return range(len(names))
    return [
        name if name and names.count(name) == 1 else f"{name or ''} {number}".strip()
        for number, name in enumerate(names)
    ]


def discounted_by(curve: Curve, other: Curve) -> Curve:
    """The same forwards, with the other's discount factors."""
    nodes = np.union1d(curve.nodes, other.nodes)
    return Curve(curve.spot, nodes, curve.growth(nodes), np.log(other.discount(nodes)))


def _model_or_fit(given: Any) -> Any:
    if isinstance(given, Model | StochasticLocalVol | Calibrated):
        return given
    from fincompute.jobs.calibration.fitted import fitted_model  # slow to import

    try:
        return fitted_model(given)
    except InputError as error:
        raise InputError(
            f"each of the Assets is a model, such as Heston(...), or a fit, but {error}"
        ) from None
