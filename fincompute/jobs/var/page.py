"""A value at risk's page, with whatever it has of its history, its backtest and its stress tests."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from fincompute.core.errors import InputError
from fincompute.jobs.var.history import stored_day, with_cases
from fincompute.jobs.var.results import CASE, RISKS
from fincompute.jobs.var.sections import BACKTEST, STRESS
from fincompute.jobs.var.tables import case_name, contributions_table, estimates_table, history_table
from fincompute.report.base import Report
from fincompute.report.opening import report_of
from fincompute.report.page import Chart, Page, Table, amount, as_text, percent, sentence

MOST_POSITIONS = 15
MOST_DAYS = 5
"""The rest of each are among the details."""
MOST_UNDERLYINGS = 3


class VarReport(Report):
    is_history = True
    cases = CASE
    labels = ("symbol", "group_column")
    long_dims = ("position", "bin", "day", "scenario", "backtest_date")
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
        return with_cases(self.data)

    @cached_property
    def lead(self) -> xr.Dataset:
        """The shortest horizon at the highest level, with the largest contributions first."""
        grid = self.grid
        case = grid.isel(horizon=grid["horizon"].values.argmin(), level=grid["level"].values.argmax())
        return case.isel(position=np.argsort(-np.abs(case["es_contribution"].values), kind="stable"))

    @cached_property
    def history(self) -> xr.Dataset | None:
        """Of the lead, on the days that have it, if there are several."""
        if "day" not in self.lead.dims:
            return None
        stands = ~np.asarray(self.lead.get("history_superseded", False))
        days = self.lead.isel(day=stands & ~np.isnan(self.lead["history_var"].values))
        return days if days.sizes["day"] > 1 else None

    @cached_property
    def sections(self) -> dict[str, Report]:
        found = {section.prefix: section.out_of(self.data) for section in (BACKTEST, STRESS)}
        return {prefix: report_of(own) for prefix, own in found.items() if own is not None}

    def page(self) -> Page:
        pages = [self._own_page(), *self._history_pages(), *(each.page() for each in self.sections.values())]
        estimates, *contributions = pages[0].tables
        return Page(
            "Value at risk",
            " ".join(page.answer for page in pages),
            {name: value for page in pages for name, value in page.headlines.items()},
            [flag for page in reversed(pages) for flag in page.flags],  # a failed test before any repair
            [estimates, *(table for page in pages[1:] for table in page.tables), *contributions],
            [table for page in pages for table in page.details],
        )

    def _own_page(self) -> Page:
        lead = self.lead
        attrs = lead.attrs
        case = case_name(lead)
        vol_moves = [sentence(each) for each in attrs.get("vol_moves", ())]
        answer = [
            f"On {attrs['date']}, by the model {attrs['model']}, the {case} VaR is {amount(lead['var'])} and "
            f"the expected shortfall is {amount(lead['es'])}.",
            *(vol_moves if len(vol_moves) <= MOST_UNDERLYINGS else ()),
        ]
        headlines = {f"{case} {title}": amount(lead[name]) for name, title in RISKS.items()} | {
            "portfolio value": amount(lead["portfolio_value"]),
            "positions": lead.sizes["position"],
        }
        note = [
            f"Losses are positive. Intervals are at {percent(attrs['confidence'])}.",
            attrs.get("intervals", "They leave out any error in the model."),
            *(vol_moves if len(vol_moves) > MOST_UNDERLYINGS else ()),
            f"With seed {attrs['seed']}, on {attrs['device']}.",
        ]
        ranking = f"By their part in the {case} expected shortfall."
        positions = contributions_table(lead, {"position": lead["position"].values})
        largest, details = _cut(Table("positions", ranking, positions), "largest positions", MOST_POSITIONS)
        tables = [
            Table("estimates", " ".join(note), estimates_table(self.grid)),
            *self._groups(ranking),
            largest,
        ]
        flags = self.repairs()
        values = lead["value"].values
        if abs(values.sum() - lead["portfolio_value"].item()) > 1e-9 * np.abs(values).sum():
            flags.append("Only some positions were selected. The totals are those of the whole portfolio.")
        return Page("", " ".join(answer), headlines, flags, tables, details)

    def _groups(self, note: str) -> Iterator[Table]:
        lead = self.lead
        for column in dict.fromkeys(lead["group_column"].values) if "group" in lead.dims else ():
            groups = lead.isel(group=lead["group_column"].values == column)
            groups = groups.isel(group=np.argsort(-groups["group_es_contribution"].values, kind="stable"))
            yield Table(
                f"by {column}", note, contributions_table(groups, {column: groups["group"].values}, "group_")
            )

    def _history_pages(self) -> Iterator[Page]:
        if (days := self.history) is not None:
            before = days.isel(day=-2)
            answer = f"On {as_text(before['day'].values)} the VaR was {amount(before['history_var'])}."
            note = f"The {case_name(days)} figures, as each day's run gave them."
            latest, details = _cut(Table("every day", note, history_table(days)), "latest days", MOST_DAYS)
            yield Page("", answer, {}, [], [latest._replace(name="latest days")], details)

    def charts(self) -> Iterator[Chart]:
        from fincompute.jobs.var.charts import contribution_chart, history_chart, loss_chart

        if self.history is not None:
            yield history_chart(self.history, case_name(self.lead))
        for section in self.sections.values():
            first = next(table.name for table in section.page().tables if len(table.rows))
            yield from (chart._replace(precedes=first) for chart in section.charts())
        yield loss_chart(self.grid)
        yield contribution_chart(self.lead, case_name(self.lead))

    def summary(self) -> Any:
        by_position = self.data.drop_dims("scenario", errors="ignore").transpose("position", ...).variables
        columns = {name: each.values for name, each in by_position.items() if "position" in each.dims}
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        scenarios = {name: each for name, each in self.data.variables.items() if "scenario" in each.dims}
        return super().summary() | scenarios | {"positions": rows}


def _cut(table: Table, name: str, most: int) -> tuple[Table, list[Table]]:
    """The table or, under another name, its first rows, and then the whole of it as a detail."""
    return (table, []) if len(table.rows) <= most else (Table(name, table.note, table.rows[:most]), [table])
