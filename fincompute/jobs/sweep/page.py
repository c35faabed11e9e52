"""A sweep's page: its main results at each point."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.core.errors import InputError
from fincompute.core.labels import LABELS
from fincompute.core.registry import find_workload
from fincompute.core.results import KIND
from fincompute.report.base import Report
from fincompute.report.opening import report_of
from fincompute.report.page import Chart, Page, Table, as_text, counted, sentence
from fincompute.report.tables import Parts, by_dimensions

MOST_RESULTS = 6


class SweepReport(Report):
    is_history = True  # one point of it may be

    @cached_property
    def dims(self) -> list[str]:
        """The swept settings that are still dimensions."""
        return [dim for dim in self.data.attrs["sweep_dims"] if dim in self.data.dims]

    @cached_property
    def swept(self) -> type[Report]:
        """The report of the kind of job at each point."""
        workload = find_workload(self.data.attrs["swept_kind"])
        return workload.report() if workload else Report

    @cached_property
    def results(self) -> dict[str, xr.Dataset]:
        names = self.swept.main_results or list(map(str, self.data))
        return dict(islice(_results(self.data, names, self.dims), MOST_RESULTS))

    def narrowed(self) -> Report:
        if not self.dims:
            return report_of(_own_result(self.data), self.selection)
        self.refuse_selection()
        return self

    def page(self) -> Page:
        status, reason = _outcomes(self.data)
        values = {each.attrs["column"]: each["value"] for each in self.results.values()}
        rows = self._rows(values | {"status": status, "reason": reason})
        total = counted(len(rows), "point")
        answer = f"{total} over {', '.join(self.dims)}."
        if values:
            title, column = next(zip(self.results, values, strict=True))
            low = _at(rows, rows[column].idxmin(), column, self.dims)
            high = _at(rows, rows[column].idxmax(), column, self.dims)
            answer += f" The {title} runs from {low} to {high}."
        bad = rows[rows["status"] != "ok"].value_counts(["status", "reason"])
        flags = [sentence(f"{count:,} of {total}: {name}. {why}") for (name, why), count in bad.items()]
        if doubts := list(filter(None, np.ravel(self.data.get("caution", "")))):
            flags.append(f"{len(doubts):,} of {total} have a caution. The first: {doubts[0]}")
        flags += self.repairs()
        rows = rows if any(rows["reason"]) else rows.drop(columns="reason")
        points = Table("points", "An export has the other results too.", rows)
        return Page(f"Sweep of {self.data.attrs['swept_kind']}", answer, {}, flags, [points])

    def charts(self) -> Iterable[Chart]:
        from fincompute.jobs.sweep.charts import sweep_charts

        status, _ = _outcomes(self.data)
        return sweep_charts(
            {title: each.assign(bad=status != "ok") for title, each in self.results.items()}, status
        )

    def summary(self) -> Any:
        """A record for each point, of the variables that have one value there."""
        single = [dim for dim, size in self.data.sizes.items() if size == 1 and dim not in self.dims]
        arrays = self.data.squeeze(single, drop=True).items()
        scalars = {str(name): array for name, array in arrays if list(array.dims) == self.dims}
        shared = {
            name: self.data[name]
            for name in LABELS
            if name in self.data.coords and name not in self.data.dims
        }
        scalars = {name: label.squeeze() for name, label in shared.items() if label.size == 1} | scalars
        return self._rows(scalars).to_dict("records")

    def tables(self) -> dict[str, Parts]:
        cases = dict.fromkeys([*self.dims, *self.swept.cases])
        return by_dimensions(self.data, cases, self.swept.labels) | self.about(self.data)

    def _rows(self, columns: Mapping[str, xr.DataArray]) -> pd.DataFrame:
        bare = xr.Dataset({name: column.reset_coords(drop=True) for name, column in columns.items()})
        return bare.to_dataframe(self.dims).reset_index()


def _own_result(point: xr.Dataset) -> xr.Dataset:
    """As its own job would give it. A sweep renames some variables, and turns some attributes into them."""
    if failure := point["failure"].item():
        raise InputError(f"This point of the sweep has no result: {failure}")
    renamed = [name for name in map(str, point.variables) if name.startswith("result_")]
    names = {name: name.removeprefix("result_") for name in renamed}
    point = point.drop_vars(["failure", *names.values()], errors="ignore").rename(names)
    # A result's own variables all have a description. The other scalars were attributes, or are settings.
    scalars = {name: each for name, each in point.variables.items() if not (each.dims or each.attrs)}
    attrs = {name: _as_attribute(each.values.item()) for name, each in scalars.items()}
    return point.assign_attrs(attrs | point.attrs | {KIND: point.attrs["swept_kind"]})


def _as_attribute(value: Any) -> Any:
    """A sweep holds a list as its JSON."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError):
            return json.loads(value)
    return value


def _outcomes(result: xr.Dataset) -> tuple[xr.DataArray, xr.DataArray]:
    """Each point's status and reason. Of a status for each snapshot or contract, the first bad one counts."""
    failure = result["failure"]
    statuses = result["status"].transpose(*failure.dims, ...).values.reshape(*failure.shape, -1)
    first_bad = ((statuses != "ok") & (statuses != "")).argmax(axis=-1, keepdims=True)
    own = result.get("reason", failure)
    reason = failure.where(failure != "", own if own.dims == failure.dims else "")
    status = failure.copy(data=np.take_along_axis(statuses, first_bad, -1)[..., 0])
    if "total_status" in result:  # that its totals are incomplete comes first
        status = status.where(result["total_status"] != "incomplete", "incomplete")
    return status, reason


def _at(rows: pd.DataFrame, row: int, column: str, dims: list[str]) -> str:
    return f"{as_text(rows[column][row])} ({', '.join(f'{dim} {as_text(rows[dim][row])}' for dim in dims)})"


def _results(result: xr.Dataset, names: Sequence[str], dims: list[str]) -> Iterator[tuple[str, xr.Dataset]]:
    """The main results by title, each as a `value` and perhaps an `error` over the swept settings alone."""
    for name in names:
        if name not in result or result[name].dtype.kind not in "iuf" or result[name].isnull().all():
            continue
        whole = xr.Dataset({"value": result[name]})
        title = _title(result[name])
        column = name.replace("_", " ")  # a title would make the table too wide
        error = "stderr" if name == names[0] and "stderr" in result else f"{name}_stderr"
        if "snapshot" in whole.dims:
            whole = whole.where(result["status"] == "ok").mean("snapshot")
            title = f"mean {title} of the good fits"
            column = f"mean {column}"
        elif error in result:
            whole["error"] = result[error]
        others = {dim: size for dim, size in whole.sizes.items() if dim not in dims}
        for places in np.ndindex(*others.values()):
            case = dict(zip(others, places, strict=True))
            labels = [
                f"{dim} {as_text(result[dim][place])}" for dim, place in case.items() if others[dim] > 1
            ]
            if (each := whole.isel(case, drop=True))["value"].notnull().any():
                which = f" ({', '.join(labels)})" if labels else ""
                yield title + which, each.assign_attrs(column=column + which)


def _title(values: xr.DataArray) -> str:
    long_name = values.attrs.get("long_name", "")
    return str(long_name if 0 < len(long_name) <= 50 else values.name)
