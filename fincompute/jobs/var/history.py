"""The daily history in a store: what each run adds to it, and a day's result with the days before."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.core.errors import InputError
from fincompute.core.results import Variable
from fincompute.core.times import matching
from fincompute.jobs.var.results import CASE, VAR

if TYPE_CHECKING:
    from fincompute.store import Reader

BY_CASE = ("var", "var_low", "var_high", "es", "es_low", "es_high")
BY_RUN = {
    "portfolio_value": VAR.variables["portfolio_value"],
    "model": Variable("market model"),
    "superseded": Variable("a later run of the same day replaced it"),
}


def main_figures(result: xr.Dataset) -> xr.Dataset:
    """A row for each horizon and level."""
    rows = by_case(result[[*BY_CASE, "portfolio_value"]]).assign(model=result.attrs["model"])
    described = {**VAR.variables, **BY_RUN}
    return xr.Dataset(
        {
            name: xr.Variable("estimate", rows[name].to_numpy(), described[name].attrs, fastpath=True)
            for name in rows
        }
    )


def by_case(figures: xr.Dataset) -> pd.DataFrame:
    return with_cases(figures).to_dataframe(CASE).reset_index()


def with_cases(result: xr.Dataset) -> xr.Dataset:
    """With horizons and levels as dimensions of its figures, however few."""
    return result.expand_dims([dim for dim in CASE if dim not in result.dims])


def stored_day(store: "Reader", when: Any = None, superseded: bool = False) -> xr.Dataset:
    """The result of the newest day within `when`, with its history."""
    from fincompute.store.daily import RUNS, Runs  # its codecs are slow to import

    if RUNS not in store.groups:  # it has the one result of an earlier release
        result = store.read()
        _newest_within(when, pd.Series([np.datetime64(result.attrs["date"], "ns")]), store)
        return result
    runs = Runs(store)
    result = runs.result(_newest_within(when, runs.standing["date"], store))
    return with_history(result, store, when.start if isinstance(when, slice) else None, superseded)


def _newest_within(when: Any, dates: pd.Series, store: "Reader") -> int:
    chosen = dates[matching(dates.to_numpy(), when)]
    if chosen.empty:
        raise InputError(
            f"{store.location} has no run at that time. Its days are from {dates.iloc[0]:%Y-%m-%d} to "
            f"{dates.iloc[-1]:%Y-%m-%d}."
        )
    return int(chosen.index[-1])


def with_history(
    result: xr.Dataset, store: "Reader", since: Any = None, superseded: bool = False
) -> xr.Dataset:
    """With the figures of each day up to its own, along `day`, if there are others."""
    from fincompute.store.daily import FIGURES

    rows = pd.DataFrame({name: each.values for name, each in store.read(FIGURES).items()})
    rows = rows[matching(rows["date"].to_numpy(), slice(since, result.attrs["date"]))]
    runs = rows.drop_duplicates("run").sort_values(["date", "run"]).set_index("run")
    runs["superseded"] = runs.duplicated("date", keep="last")
    runs = runs if superseded else runs[~runs.pop("superseded")]
    if len(runs) == 1 and not superseded:
        return result
    wanted = pd.MultiIndex.from_product([runs.index, *(result[dim].values.ravel() for dim in CASE)])
    figures = rows.set_index(["run", *CASE]).reindex(wanted)
    dims = ["day", *(dim for dim in CASE if dim in result.dims)]
    shape = [len(runs), *(result.sizes[dim] for dim in dims[1:])]
    history = {
        f"history_{name}": (dims, figures[name].to_numpy().reshape(shape), VAR.variables[name].attrs)
        for name in BY_CASE
    }
    history |= {
        f"history_{name}": (["day"], runs[name].to_numpy(), BY_RUN[name].attrs)
        for name in BY_RUN
        if name in runs
    }
    days = ("day", runs["date"].to_numpy(), Variable("day on which the portfolio was valued").attrs)
    return result.assign_coords(day=days).assign(history)
