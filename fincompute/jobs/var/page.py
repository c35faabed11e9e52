"""A value at risk's page."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.core.errors import InputError
from fincompute.jobs.var.history import stored_day
from fincompute.jobs.var.results import CASE, RISKS
from fincompute.report.base import Report
from fincompute.report.page import Chart, Page, Table, as_text, formatted, percent

MOST_POSITIONS = 15
"""The rest are among the details."""


class VarReport(Report):
    is_history = True
    cases = CASE
    labels = ("symbol",)
    long_dims = ("position", "bin", "day")
    totals: ClassVar = {"portfolio_value": ()}
    main_results = ("var", "es")

    @cached_property
    def data(self) -> xr.Dataset:
        if isinstance(self.origin, xr.Dataset):
            self.refuse_selection()
            return super().data
        return self.opened(quotes=False, superseded=False)

    def opened(self, quotes: bool, superseded: bool) -> xr.Dataset:
        if isinstance(self.origin, xr.Dataset):
            return self.data
        if not self.selection._replace(time=None).is_all:
            raise InputError("symbol and model select from a history of fits, not var results.")
        return stored_day(self.origin, self.selection.time, superseded)

    @cached_property
    def grid(self) -> xr.Dataset:
        """With horizons and levels as dimensions, however few."""
        if "position" not in self.data.dims:
            raise InputError("A page needs the dimension position. Select with a list, as in symbol=['SPX'].")
        return self.data.expand_dims([dim for dim in self.cases if dim not in self.data.dims])

    @cached_property
    def lead(self) -> xr.Dataset:
        """The shortest horizon at the highest level, with the largest contributions first."""
        grid = self.grid
        case = grid.isel(horizon=grid["horizon"].values.argmin(), level=grid["level"].values.argmax())
        return case.isel(position=np.argsort(-np.abs(case["es_contribution"].values), kind="stable"))

    def page(self) -> Page:
        lead = self.lead
        case = case_name(lead)
        answer = (
            f"On {lead.attrs['date']}, by the model {lead.attrs['model']}, the {case} VaR is "
            f"{amount(lead['var'])} and the expected shortfall is {amount(lead['es'])}."
        )
        headlines = {f"{case} {title}": amount(lead[name]) for name, title in RISKS.items()} | {
            "portfolio value": amount(lead["portfolio_value"]),
            "positions": lead.sizes["position"],
        }
        note = (
            f"Losses are positive. Intervals are at {percent(lead.attrs['confidence'])}. "
            f"{lead.attrs.get('intervals', '')} With seed {lead.attrs['seed']}, on {lead.attrs['device']}."
        )
        estimates = Table("estimates", note, _estimates(self.grid))
        positions = Table("positions", f"By their part in the {case} expected shortfall.", _positions(lead))
        details = [positions] if len(positions.rows) > MOST_POSITIONS else []
        if details:
            positions = Table("largest positions", positions.note, positions.rows[:MOST_POSITIONS])
        flags = self.repairs()
        values = lead["value"].values
        if abs(values.sum() - lead["portfolio_value"].item()) > 1e-9 * np.abs(values).sum():
            flags.append("Only some positions were selected. The totals are those of the whole portfolio.")
        return Page("Value at risk", answer, headlines, flags, [estimates, positions], details)

    def charts(self) -> Iterable[Chart]:
        from fincompute.jobs.var.charts import contribution_chart, loss_chart

        return loss_chart(self.grid), contribution_chart(self.lead, case_name(self.lead))

    def summary(self) -> Any:
        by_position = self.data.transpose("position", ...).variables
        columns = {name: each.values for name, each in by_position.items() if "position" in each.dims}
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return super().summary() | {"positions": rows}


def amount(value: Any) -> str:
    """Of currency: to cents, unless it is tiny or in the thousands."""
    value = float(value)
    return as_text(value) if abs(value) < 1 else f"{value:,.{2 if abs(value) < 1000 else 0}f}"


def case_name(case: xr.Dataset) -> str:
    return f"{case['horizon'].item()}-day, {percent(case['level'])}"


def _estimates(result: xr.Dataset) -> pd.DataFrame:
    rows = (
        result.drop_dims([dim for dim in result.dims if dim not in CASE])
        .to_dataframe(["horizon", "level"])
        .reset_index()
    )
    table = pd.DataFrame({"days": rows["horizon"], "level": rows["level"].map(percent)})
    for name, title in (("var", "VaR"), ("es", "shortfall")):
        table[title] = rows[name].map(amount)
        table[f"{title} interval"] = (
            rows[f"{name}_low"].map(amount) + " to " + rows[f"{name}_high"].map(amount)
        )
    return table.assign(scenarios=rows["trials"])


def _positions(case: xr.Dataset) -> pd.DataFrame:
    table = pd.DataFrame({"position": case["position"], "value": map(amount, case["value"].values)})
    for name, title in RISKS.items():
        table[f"part of {title}"] = list(map(amount, case[f"{name}_contribution"].values))
    return table.assign(share=formatted(case["es_contribution"] / case["es"], ".1%"))
