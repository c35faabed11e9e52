"""The fits of a book's underlyings, from a store, a calibration's result or a list, in bulk."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.book.closes import Series, find_symbols
from fincompute.book.dates import days_at
from fincompute.calibration import Fitted
from fincompute.calibration.columns import QUOTE_COLUMNS, Columns, select_rows
from fincompute.core.errors import InputError
from fincompute.core.statuses import Status
from fincompute.core.times import span_of
from fincompute.device.jit import Array
from fincompute.jobs.calibration.cautions import present, short_of_the_future, with_cautions
from fincompute.jobs.calibration.fit_finder import CURVE
from fincompute.jobs.calibration.fitted import fitted_model, held_fits
from fincompute.jobs.calibration.history import CHOOSING, history_at, read_fits, standing_of
from fincompute.jobs.calibration.results import as_columns
from fincompute.market.sessions import Sessions
from fincompute.market.symbols import listing
from fincompute.surface import Surface

Parcel: TypeAlias = Callable[[], Fitted]
"""A fit as it travels to a worker, which unpacks it."""

ENOUGH_FITS = 0.8
"""A model may be chosen if it has this share of the good fits of the one with the most."""
IDENTITY = ("symbol", "time", "model", "settings_hash", "quotes_hash", "revision")


class FitHistory:
    """`rows` has an entry for every fit, good or not. Places are among them."""

    def __init__(
        self, source: str | xr.Dataset | list[Fitted], symbols: Sequence[str], model: str | None
    ) -> None:
        self._source = source
        if isinstance(source, str):
            self._store = history_at(source)
            numbers = np.arange(self._store.size("snapshot"))
            self.rows = as_columns(self._store.read(names={*CHOOSING, *IDENTITY, "spot", "rmse_vol"}))
            self.rows |= {"row": numbers, "superseded": np.logical_or(*standing_of(self._store, numbers))}
        elif isinstance(source, xr.Dataset):
            self._held = held_fits(source)
            self.rows = self._held.rows
        else:
            self.rows = _rows_of(source)
        rows = self.rows
        self._is_good = (rows["status"] == Status.OK.value) & ~np.asarray(rows.get("superseded", False), bool)
        self._model = model
        if model is not None and model not in rows["model"]:
            held = listing(sorted(set(rows["model"])))
            raise InputError(f"model: the calibration has no fit of {model!r}, only of {held or 'none'}")
        places = pd.Series(rows["time"]).groupby(rows["symbol"]).indices
        known = list(map(str, places))
        self._places = {symbol: places[known[at]] for symbol, at in find_symbols(symbols, known).items()}

    def newest(self, until: Any) -> dict[str, Fitted]:
        """Each symbol's newest good fit up to a time, with its cautions."""
        times = self.rows["time"]
        chosen = {}
        for symbol in self._places:
            if len(good := self._good(symbol, until)):
                chosen[symbol] = self._of_best_model(good[times[good] == times[good].max()])[-1]
        past = np.flatnonzero(self._is_good & (times <= min(span_of(until).last, present())))
        latest = past[times[past].argsort()[-1:]]  # by which the others may be stale
        fits = {}
        for symbol, parcel in zip(chosen, self.parcels(np.array([*chosen.values()], int)), strict=True):
            fit = parcel()
            own = select_rows(self.rows, np.union1d(self._places[symbol], latest))
            fits[symbol] = fit if isinstance(self._source, list) else with_cautions(fit, own, until)
        return fits

    def daily(self, sessions: Sessions, start: Any, end: Any) -> dict[str, Array]:
        """By symbol, the place of each day's last good fit, under the model that suits the period."""
        found = {}
        for symbol in self._places:
            if len(good := self._good(symbol, end)):
                within = good[self.rows["time"][good] >= span_of(start, "start").first]
                model = self.rows["model"][self._of_best_model(within if len(within) else good)[0]]
                found[symbol] = self._last_of_each_day(good[self.rows["model"][good] == model], sessions)
        return found

    def spots(self, sessions: Sessions, until: Any) -> dict[str, Series]:
        """Of each day's last good fit, under any model."""
        places = {
            symbol: self._last_of_each_day(self._good(symbol, until, True), sessions)
            for symbol in self._places
        }
        times, spots = self.rows["time"], self.rows["spot"]
        return {symbol: Series(days_at(sessions, times[own]), spots[own]) for symbol, own in places.items()}

    def identity(self, places: Array) -> list[Any]:
        """For a store's key."""
        return [self.rows[name][places].astype(str) for name in IDENTITY if name in self.rows]

    def parcels(self, places: Array) -> list[Parcel]:
        source = self._source
        if isinstance(source, list) or not len(places):
            return [partial(fitted_model, source[place]) for place in places]
        distinct, order = np.unique(places, return_inverse=True)
        wanted = select_rows(self.rows, distinct)
        needs_quotes = bool((wanted["model"] != Surface.name).any())
        if isinstance(source, str):
            fits = as_columns(read_fits(self._store, distinct, quotes=needs_quotes))
        elif not needs_quotes or self._held.have_quotes(distinct):
            fits = as_columns(self._held.dataset(distinct, quotes=needs_quotes))
        else:  # `fitted_model` knows where else their quotes may be
            choices = zip(*(self.rows[name][places] for name in ("symbol", "model", "time")), strict=True)
            return [partial(fitted_model, fitted_model(source, *choice)) for choice in choices]
        parcels = dict(zip(_keys(fits), _parcels(fits), strict=True))
        keys = _keys(wanted)
        return [parcels[keys[place]] for place in order]

    def _good(self, symbol: str, until: Any, of_any_model: bool = False) -> Array:
        """In order of time, and then of arrival."""
        places = self._places[symbol]
        own = select_rows({name: self.rows[name] for name in ("time", "status", "symbol", "model")}, places)
        is_wanted = self._is_good[places] & (
            own["time"] <= span_of(short_of_the_future(own, None, None, until)).last
        )
        if self._model is not None and not of_any_model:
            is_wanted &= own["model"] == self._model
        return np.asarray(places[is_wanted][own["time"][is_wanted].argsort(kind="stable")])

    def _of_best_model(self, places: Array) -> Array:
        models = self.rows["model"][places]
        counts = {
            model: len(set(self.rows["time"][places[models == model]])) for model in sorted(set(models))
        }
        eligible = [model for model, count in counts.items() if count >= ENOUGH_FITS * max(counts.values())]
        best = min(
            eligible,
            key=lambda each: (each != Surface.name, self.rows["rmse_vol"][places[models == each]].mean()),
        )
        return np.asarray(places[models == best])

    def _last_of_each_day(self, places: Array, sessions: Sessions) -> Array:
        days = days_at(sessions, self.rows["time"][places])
        return np.asarray(places[np.append(days[1:] != days[:-1], True)[: len(places)]])


def _rows_of(fits: list[Fitted]) -> Columns:
    return {
        "symbol": np.array([fit.symbol for fit in fits], object),
        "time": np.array([fit.time for fit in fits], "datetime64[ns]"),
        "model": np.array([fit.model.name for fit in fits], object),
        "spot": np.array([fit.spot for fit in fits]),
        "status": np.full(len(fits), Status.OK.value, object),
        "rmse_vol": np.zeros(len(fits)),
    }


def _keys(fits: Columns) -> list[tuple[Any, ...]]:
    return list(zip(*(fits[name].tolist() for name in ("symbol", "time", "model")), strict=True))


def _parcels(fits: Columns) -> list[Parcel]:
    """Each with its own row, and no more of its quotes than its curves need."""
    ends = fits["quotes_used"].cumsum()
    by_row = {name: column for name, column in fits.items() if name not in QUOTE_COLUMNS and name != "quote"}
    parcels: list[Parcel] = []
    for place, end in enumerate(ends):
        own = slice(end - fits["quotes_used"][place], end)
        quotes = {name: fits[name][own] for name in CURVE if name in fits}
        parcels.append(partial(Fitted.of, {name: column[place] for name, column in by_row.items()}, quotes))
    return parcels
