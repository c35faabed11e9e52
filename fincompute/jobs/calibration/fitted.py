"""`fincompute.fitted_model`: the one way from any form of a fit to a model with its market."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from fincompute.calibration.columns import Columns
from fincompute.calibration.fitted import Fitted, latest_good_rows
from fincompute.core.errors import InputError
from fincompute.core.results import KIND
from fincompute.core.statuses import Status
from fincompute.core.times import span_of
from fincompute.device.jit import Array
from fincompute.jobs.calibration.cautions import short_of_the_future, with_cautions
from fincompute.jobs.calibration.held import HeldFits
from fincompute.jobs.calibration.results import STORE, as_columns, keyed
from fincompute.surface import Surface

Fits: TypeAlias = Fitted | xr.Dataset | str | PathLike[str]
FIT_IDENTITY = ("symbol", "time", "settings_hash", "quotes_hash")
KINDS = ("calibration", "recalibration", None)
"""Some of xarray's methods drop the attribute that names the kind."""
NO_QUOTES = (
    "these results have no quotes, and so no forwards; open them with open_results(store, quotes=True), "
    "or give the store's path"
)


def fitted_model(fits: Fits, symbol: str | None = None, model: str | None = None, time: Any = None) -> Fitted:
    """The latest good fit, with its spot and its curves of forwards and discount factors.

    Parameters
    ----------
    fits
        A store's path, or what `calibrate` or `open_results` gave, however its rows have been chosen since.
    symbol, model
        Which, if there are several.
    time
        Take the latest up to the end of this UTC day, minute or other time.
    """
    if isinstance(fits, Fitted):
        labels = {
            "symbol": fits.symbol,
            "model": fits.model.name,
            "time": fits.time,
            "status": Status.OK.value,
        }
        latest_good_rows({name: [label] for name, label in labels.items()}, symbol, model, time)
        return fits
    if isinstance(fits, str | PathLike):
        from fincompute.jobs.calibration.history import newest_fit  # a store's codecs are slow to import

        return newest_fit(fits, symbol, model, time)
    held = held_fits(fits)
    until = short_of_the_future(held.rows, symbol, model, time)
    rows = latest_good_rows(held.rows, symbol, model, until)
    if held.have_quotes(rows):
        row = held.last_made(rows)
        return with_cautions(Fitted.of(_row(held.rows, row), held.quotes(np.array([row]))), held.rows, time)
    # Rows from `xr.open_zarr` include those that were corrected or retracted, as only their store can tell.
    if held.rows["model"][rows[-1]] == Surface.name and (
        "source" not in fits.encoding or "quote" in fits.dims
    ):
        return with_cautions(Fitted.of(_row(held.rows, rows[-1]), {}), held.rows, time)
    if "quote" in fits.dims:
        raise InputError(
            "This fit has been parted from some of its quotes, which hold its forwards. Choose rows along "
            "snapshot, and leave the dimension quote whole."
        )
    return _with_stored_quotes(fits, held.rows, symbol, model, time)


def fitted_models(fits: xr.Dataset | str | PathLike[str], model: str | None, time: Any) -> list[Fitted]:
    """The same for each symbol that has a good fit."""
    if isinstance(fits, str | PathLike):
        from fincompute.jobs.calibration.history import newest_fits

        return newest_fits(fits, None, model, time)
    rows = held_fits(fits).rows
    good = (rows["status"] == Status.OK.value) & (rows["time"] <= span_of(time).last)
    symbols = set(rows["symbol"][good & (model is None or rows["model"] == model)])
    return [fitted_model(fits, symbol, model, time) for symbol in sorted(symbols) or [None]]


def held_fits(fits: Any) -> HeldFits:
    if not isinstance(fits, xr.Dataset) or fits.attrs.get("swept_kind", fits.attrs.get(KIND)) not in KINDS:
        given = f"a {fits.attrs[KIND]} result" if isinstance(fits, xr.Dataset) else f"{fits!r:.60}"
        raise InputError(f"a fit is a calibration's result or store, or what fitted_model gives, not {given}")
    if "swept_kind" in fits.attrs:
        from fincompute.report.opening import report_of

        fits = report_of(fits).origin  # one point of a sweep, as its own job would give it
    return HeldFits(fits)


def _with_stored_quotes(
    fits: xr.Dataset, rows: Columns, symbol: str | None, model: str | None, time: Any
) -> Fitted:
    """Rows that were read without their quotes know their store, as do those from `xr.open_zarr`."""
    from fincompute.jobs.calibration.history import find_rows, read_fits
    from fincompute.store import Reader

    try:
        store = Reader(fits.encoding.get(STORE) or fits.encoding["source"])
    except (KeyError, InputError):
        raise InputError(NO_QUOTES) from None
    stored = as_columns(read_fits(store, find_rows(store, set(rows["symbol"])), superseded=True))
    places = _places_among(stored, rows)
    if STORE not in fits.encoding:  # xarray reads the rows that were corrected too
        rows = rows | {"superseded": (places >= 0) & stored["superseded"][places]}
    tied = latest_good_rows(rows, symbol, model, short_of_the_future(rows, symbol, model, time))
    row = tied[places[tied].argmax()]
    if places[row] < 0:
        raise InputError(NO_QUOTES)
    alike = find_rows(store, *(rows[name][row] for name in ("symbol", "model", "time")))
    held = HeldFits(keyed(read_fits(store, alike, quotes=True, superseded=True)))
    own = _places_among(held.rows, rows)[[row]]
    if not held.have_quotes(own):
        raise InputError(NO_QUOTES)
    return with_cautions(Fitted.of(_row(rows, row), held.quotes(own)), rows, time)


def _places_among(stored: Columns, rows: Columns) -> Array:
    """For each of the rows, the last stored one that is the same fit, or -1."""

    def identities(columns: Columns) -> Iterable[tuple[Any, ...]]:
        return zip(*(columns[name].tolist() for name in FIT_IDENTITY), strict=True)

    place_of = {identity: place for place, identity in enumerate(identities(stored))}
    return np.array([place_of.get(identity, -1) for identity in identities(rows)])


def _row(columns: Columns, row: int) -> dict[str, Any]:
    return {name: column[row] for name, column in columns.items()}
