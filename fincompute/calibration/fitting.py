"""`fc.calibrate`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from itertools import groupby
from typing import Any

import numpy as np
import xarray as xr

from fincompute.calibration.batch import RUN_LENGTH, Run, fit_runs, in_batches, join, select_rows
from fincompute.calibration.settings import FitSettings, Loss, Search
from fincompute.calibration.variables import as_dataset
from fincompute.device.choice import DeviceName, choose_device
from fincompute.device.threads import thread_map
from fincompute.errors import InputError
from fincompute.market import Chain
from fincompute.models import Model, model_class


def calibrate(
    chains: Chain | Iterable[Chain] | Any,
    model: str | type[Model] = "heston",
    *,
    loss: Loss = "vol",
    bounds: Mapping[str, tuple[float, float]] | None = None,
    fixed: Mapping[str, float] | None = None,
    feller: bool = False,
    start: Mapping[str, float] | Model | None = None,
    search: Search = "auto",
    tie: float = 0.0,
    terms: int | None = None,
    seed: int = 0,
    device: DeviceName = "auto",
) -> xr.Dataset:
    """Fit a model to one snapshot of option quotes, or to many.

    Parameters
    ----------
    chains
        What `read_chains` returns, one of its chains, or a path or DataFrame to read with its defaults.
    model
        "heston", "bates", "vg", "cgmy" or "bs".
    loss
        "vol": the root mean square error in implied vol. "price": the root of the sum of w (model - mid)^2,
        with w in proportion to 1 / spread and summing to one.
    bounds, fixed
        Ranges in place of the model's own, and values to hold, by parameter.
    feller
        Keep 2 kappa theta at or above sigma^2.
    start
        Where a local search starts. A global search tries it too.
    search
        "auto" starts each snapshot from the fit before it, and searches globally where there is none or that
        goes badly. "global" always searches, and "local" never does.
    tie
        Hold each fit near the one before: to move a parameter by its own size costs as much as this loss.
    terms
        Fit with the Fourier-cosine series of exactly this many terms, not with error control.
    seed
        Of the global search.

    Returns
    -------
    xarray.Dataset
        Along `snapshot`, in the order given, a variable a parameter with `loss`, `rmse_vol`, `status` and
        diagnostics; for one chain they are scalars. Along `quote`, each row's `quotes_used` quotes and their
        residuals. A snapshot that cannot be fitted has a `status` other than "ok", and a `reason`.
    """
    start = asdict(start) if isinstance(start, Model) else start
    name = model_class(model).name
    settings = FitSettings(
        name, loss, bounds or {}, fixed or {}, feller, start or {}, search, tie, terms, seed
    )
    target, listed = choose_device(device), as_chains(chains)
    order = sorted(
        range(len(listed)), key=lambda row: (listed[row].symbol, listed[row].time.astype(np.int64))
    )
    batches = in_batches(_runs([listed[row] for row in order], settings), target.kind)
    share_out = thread_map if target.kind == "cpu" else map
    columns = join(list(share_out(lambda runs: fit_runs(runs, settings, target), batches)))
    if order != sorted(order):
        columns = select_rows(columns, np.argsort(order))
    return as_dataset(columns, single=isinstance(chains, Chain))


def as_chains(given: Any) -> list[Chain]:
    if isinstance(given, Chain):
        return [given]
    if isinstance(given, Iterable) and not (isinstance(given, str) or hasattr(given, "columns")):
        given = list(given)
        if not given:
            raise InputError("there are no chains to fit")
        if all(isinstance(chain, Chain) for chain in given):
            return given  # type: ignore[no-any-return]
    from fincompute.market import read_chains

    return list(read_chains(given))


def _runs(ordered: list[Chain], settings: FitSettings) -> Iterator[Run]:
    for _, group in groupby(ordered, key=lambda chain: chain.symbol):
        series = list(group)
        length = len(series) if settings.tie else RUN_LENGTH
        yield from (Run(series[first : first + length]) for first in range(0, len(series), length))
