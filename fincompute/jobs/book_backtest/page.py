"""The page of a book's backtest."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.book.explanation import GREEKS
from fincompute.book.risks import UNVALUED
from fincompute.core.errors import InputError
from fincompute.core.statuses import Status
from fincompute.jobs.book import page as book
from fincompute.jobs.book_backtest.results import totals
from fincompute.report.base import Report
from fincompute.report.page import Chart, Page, Table, amount, as_text, counted
from fincompute.report.tables import Parts

FLAGS = {
    Status.EXPIRED: "expired by the last day",
    Status.NOT_STARTED: "not traded by the last day",
    **dict.fromkeys(UNVALUED, "not valued on some days, so the totals are incomplete"),
}
SHOWN_PARTS = ("delta", "gamma", "vega", "theta", "unexplained")


class BookBacktestReport(Report):
    labels = ("description",)
    long_dims = ("date", "group", "trade", "part")
    totals: ClassVar = {"total_pnl": ()}
    main_results = ("total_pnl", "total_unexplained", "unexplained_share")

    @cached_property
    def data(self) -> xr.Dataset:
        """The totals are of the days that it holds, if some were selected."""
        result = super().data
        if lost := [dim for dim in self.long_dims if not result.sizes.get(dim)]:
            raise InputError(f"A backtest needs its dimension {lost[0]}. Select with a slice or a list.")
        sums = totals(result["pnl"].values, result["explained"].values)
        return result.assign({name: ((), value, result[name].attrs) for name, value in sums.items()})

    def page(self) -> Page:
        result = self.data
        first, last = (as_text(day) for day in result["date"].values[[0, -1]])
        opening, closing = map(amount, result["value"].values[[0, -1]])
        answer = (
            f"From {first} to {last}, on {counted(result.sizes['date'], 'day')}, the book's value went from "
            f"{opening} to {closing}. With {amount(result['cash'].sum())} in cash, its profit was "
            f"{amount(result['total_pnl'])}."
        )
        if result["total_status"] != Status.OK.value:
            answer += " These totals are incomplete."
        headlines = {
            "profit": amount(result["total_pnl"]),
            "unexplained": amount(result["total_unexplained"]),
            "share of daily moves unexplained": f"{float(result['unexplained_share']):.1%}",
        }
        flags = book.status_flags(result, book.FLAGS | FLAGS) + self.repairs()
        tables = [self._parts(), *self._groups(), book.doubts_table(result)]
        shown = [book.shortened(table, book.MOST_ROWS) for table in tables if len(table.rows)]
        details = [book.shortened(table, book.MOST_DETAILS) for table in (self._days(), self._trades())]
        return Page("Book backtest", answer, headlines, flags, shown, details)

    def charts(self) -> Iterable[Chart]:
        from fincompute.jobs.book_backtest.charts import explanation_chart, risk_chart

        return explanation_chart(self.data), risk_chart(self.data)

    def summary(self) -> Any:
        doubts = book.records(book.in_doubt(self.data))
        return super().summary() | {"days": book.records(self._flat_days()), "trades_in_doubt": doubts}

    def exit_status(self) -> int:
        return book.exit_status_of(self.data)

    def tables(self) -> dict[str, Parts]:
        tables = super().tables()
        for name in ("by_date", "by_date_part"):
            tables.pop(name, None)
        return {"days": lambda: [self._flat_days()], **tables}

    def _flat_days(self) -> pd.DataFrame:
        result = self.data
        names = [name for name, each in result.data_vars.items() if each.dims == ("date",)]
        parts = result["explained"].to_pandas().rename(columns=lambda part: f"by_{part.replace(' ', '_')}")
        return result[names].to_dataframe().join(parts).reset_index()

    def _parts(self) -> Table:
        parts = self.data["explained"].to_pandas()
        parts = parts.loc[:, parts.any() | parts.columns.isin(GREEKS)].assign(
            change=self.data["change"].values
        )
        rows = pd.DataFrame(
            {"sum": parts.sum(), "mean size a day": parts.abs().sum() / max(len(parts) - 1, 1)}
        )
        note = "The parts add up to the change in value. What trades pay out leaves their value, and is cash."
        return Table("parts of the change", note, rows.map(amount).rename_axis("part").reset_index())

    def _groups(self) -> Iterable[Table]:
        result = self.data
        for column in dict.fromkeys(result["group_column"].values):
            own = result.isel(group=result["group_column"].values == column)
            rows = _explained(own["group_pnl"].sum("date"), own["group_explained"].sum("date"))
            rows.insert(0, column, own["group_name"].values, allow_duplicates=True)
            yield Table(f"by {column}", "", rows)

    def _days(self) -> Table:
        result = self.data
        rows = _explained(result["pnl"], result["explained"])
        rows.insert(0, "date", result["date"].values)
        rows.insert(1, "value", list(map(amount, result["value"].values)))
        return Table("days", "The newest first.", rows[::-1])

    def _trades(self) -> Table:
        result = self.data
        own = result.isel(trade=np.argsort(-np.abs(result["trade_unexplained"].values), kind="stable"))
        sums = {"profit": own["trade_pnl"].values, "unexplained": own["trade_unexplained"].values}
        rows = pd.DataFrame(
            book.names_of(own) | {title: list(map(amount, each)) for title, each in sums.items()}
        )
        return Table("trades", "The worst explained first.", rows)


def _explained(pnl: xr.DataArray, explained: xr.DataArray) -> pd.DataFrame:
    parts = {part: explained.sel(part=part).values for part in SHOWN_PARTS}
    return pd.DataFrame({"profit": pnl.values, **parts, "other": pnl.values - sum(parts.values())}).map(
        amount
    )
