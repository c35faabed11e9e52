"""A result as flat tables: one for each set of dimensions."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.errors import InputError
from fincompute.report.source import Source, provenance, sweep_dims

Parts: TypeAlias = Callable[[], Iterable[pd.DataFrame]]
"""Reads a table, some rows at a time."""

CASES = ("economy", "contract", "model", "horizon", "level")
"""Dimensions that tell a result's cases apart, as a sweep's do. They make more rows, not another table."""
LABELS = ("symbol", "time", "description")
QUOTE_KEY = ["symbol", "time", "model", "settings_hash"]
QUOTES_AT_ONCE = 2**20


def tables_of(source: Source) -> dict[str, Parts]:
    """Each table by name, the main one first."""
    result = source.data
    if source.kind == "unfinished":
        raise InputError(f"{source.name or 'The job'} has no result yet. Run its job again to finish it.")
    if not result:
        raise InputError(f"{source.name} holds no fits yet.")
    tables: dict[str, Parts]
    described = result
    if source.kind == "calibration":
        tables = {"fits": lambda: [result.to_dataframe()]}
        if source.has_quotes and result["quotes_used"].any():
            tables["quotes"] = partial(_quotes, source)
            fit = result.isel(snapshot=result["quotes_used"].values.argmax())
            described = source.with_quotes(fit["symbol"].item(), fit["time"].values[()])
    else:
        tables = _by_dimensions(result)
    return tables | {
        "variables": lambda: [_descriptions(described)],
        "provenance": lambda: [pd.DataFrame(provenance(result).items(), columns=["name", "value"])],
    }


def _by_dimensions(result: xr.Dataset) -> dict[str, Parts]:
    cases = list(dict.fromkeys([*sweep_dims(result), *(dim for dim in CASES if dim in result.dims)]))
    result = result.set_coords([name for name in LABELS if name in result])
    groups: dict[tuple[Hashable, ...], list[Hashable]] = {(): []}
    for name, array in result.data_vars.items():
        groups.setdefault(tuple(dim for dim in array.dims if dim not in cases), []).append(name)
    return {
        "_".join(["by", *map(str, dims)]) if dims else "summary": partial(
            _flat, result[names], [*cases, *dims]
        )
        for dims, names in groups.items()
        if names
    }


def _flat(variables: xr.Dataset, order: list[Hashable]) -> list[pd.DataFrame]:
    labels_first = [name for name in (*variables.coords, *variables) if name not in variables.dims]
    if not variables.dims:
        return [variables.expand_dims("row").to_dataframe()[labels_first]]
    return [
        variables.to_dataframe([dim for dim in order if dim in variables.dims])[labels_first].reset_index()
    ]


def _quotes(source: Source) -> Iterator[pd.DataFrame]:
    """Each quote beside the key of its fit. Memory does not grow with the history."""
    fits = source.data[[*QUOTE_KEY, "quotes_used"]].to_dataframe().query("quotes_used > 0")
    for symbol, rows in fits.groupby("symbol"):
        counts = rows.groupby("time")["quotes_used"].sum()
        for _, run in counts.groupby(counts.cumsum() // QUOTES_AT_ONCE):
            part = source.with_quotes(symbol, slice(run.index[0], run.index[-1]))
            owners = np.arange(part.sizes["snapshot"]).repeat(part["quotes_used"])
            keys = part[QUOTE_KEY].to_dataframe().take(owners).reset_index(drop=True)
            yield keys.join(part.drop_dims("snapshot").to_dataframe())


def _descriptions(result: xr.Dataset) -> pd.DataFrame:
    return pd.DataFrame(
        [
            (name, variable.attrs.get("long_name", ""), variable.attrs.get("units", ""))
            for name, variable in result.variables.items()
        ],
        columns=["name", "meaning", "units"],
    )
