"""`fincompute.Assets`: several models or fits, and their correlation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import xarray as xr

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.jobs.price.sources import fit_in
from fincompute.jobs.price.stochastic_local_vol import StochasticLocalVol
from fincompute.models import Model
from fincompute.montecarlo.curve import Calibrated
from fincompute.montecarlo.drivers import correlation_matrix


@dataclass(frozen=True, eq=False, repr=False)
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


def matrix_for(correlation: Any, count: int) -> Array:
    if correlation is None and count > 1:
        raise InputError(f"{count} assets need a correlation: a number, which may be 0, or a matrix")
    return correlation_matrix(1.0 if correlation is None else correlation, count)


def as_given(correlation: Array) -> float | list[list[float]]:
    """One number, if every pair has the same."""
    rows: list[list[float]] = correlation.tolist()
    pairs = {entry for place, row in enumerate(rows) for entry in row[:place]}
    return pairs.pop() if len(pairs) == 1 else rows


def symbol_of(found: Any) -> str | None:
    return getattr(fit_in(found), "symbol", None) or None


def _model_or_fit(given: Any) -> Any:
    if isinstance(given, Model | StochasticLocalVol | Calibrated) and not isinstance(given, xr.Dataset):
        return given
    from fincompute.jobs.calibration.fitted import fitted_model  # slow to import

    try:
        return fitted_model(given)
    except InputError as error:
        raise InputError(
            f"each of the Assets is a model, such as Heston(...), or a fit, but {error}"
        ) from None
