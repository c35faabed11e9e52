"""A stress test's page."""

from collections.abc import Iterable
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.core.errors import InputError
from fincompute.report.base import Report
from fincompute.report.page import Chart, Page, Table, amount, as_text, counted

MOST_GROUPS = 6
"""More would not fit across a table."""


class StressReport(Report):
    labels = ("symbol", "group_column")
    long_dims = ("position",)
    totals: ClassVar = {"portfolio_value": ()}
    main_results = ("worst_pnl",)

    @cached_property
    def worst_first(self) -> xr.Dataset:
        if not (self.data.sizes.get("stress") and self.data.sizes.get("position")):
            raise InputError("A page needs the dimensions stress and position. Select with a list.")
        return self.data.isel(stress=np.argsort(self.data["pnl"].values, kind="stable"))

    def of_kinds(self, *kinds: str) -> xr.Dataset:
        return self.worst_first.isel(stress=np.isin(self.worst_first["kind"].values, kinds))

    @cached_property
    def grid(self) -> pd.DataFrame:
        """Profits, with a row for each shock to spots and a column for each to vols."""
        rows = self.of_kinds("grid")[["spot_shock", "vol_shock", "pnl"]].to_dataframe()
        return rows.pivot(index="spot_shock", columns="vol_shock", values="pnl")

    def page(self) -> Page:
        worst = self.worst_first.isel(stress=0)
        pnl = worst["pnl"].item()
        outcome = f"{'loses' if pnl < 0 else 'gains'} {amount(abs(pnl))}"
        answer = (
            f"The worst of {counted(self.data.sizes['stress'], 'stress test')} is "
            f"“{worst['stress'].item()}”, in which the portfolio {outcome}."
        )
        note = "Each move comes at once, to today's book. A loss is negative."
        tables = [
            Table("stresses", note, _listed(self.of_kinds("shock", "replay"))),
            Table(
                "worst past days",
                f"As they were, and not scaled to today's vol. {note}",
                _listed(self.of_kinds("worst day")),
            ),
            Table("stress grid", f"Every spot and every vol moves. {note}", _grid(self.grid)),
        ]
        return Page("Stress tests", answer, {"worst stress": amount(pnl)}, self.repairs(), tables)

    def charts(self) -> Iterable[Chart]:
        from fincompute.jobs.stress.charts import stress_chart

        return [stress_chart(self.of_kinds("shock", "replay"), self.of_kinds("worst day"), self.grid)]


def _listed(stresses: xr.Dataset) -> pd.DataFrame:
    table = pd.DataFrame({"stress": stresses["stress"].values})
    if (stresses["kind"] == "replay").any():
        table["from"], table["to"] = (list(map(as_text, stresses[name].values)) for name in ("start", "end"))
    elif stresses["end"].notnull().all():
        table = pd.DataFrame({"day": map(as_text, stresses["end"].values)})
    table["profit"] = list(map(amount, stresses["pnl"].values))
    if "group_pnl" in stresses and stresses.sizes.get("group"):
        columns = stresses["group_column"].values
        first = stresses["group_pnl"][:, columns == columns[0]]
        for group in first.T if first.sizes["group"] <= MOST_GROUPS else ():
            table[f"{columns[0]} {group['group'].item()}"] = list(map(amount, group.values))
    by_position = stresses["position_pnl"].values
    lowest = by_position.min(axis=1)
    table["worst position"] = np.where(
        lowest < 0, stresses["position"].values[by_position.argmin(axis=1)], ""
    )
    table["its profit"] = [amount(each) if each < 0 else "" for each in lowest]
    return table


def _grid(profits: pd.DataFrame) -> pd.DataFrame:
    table = profits.map(amount, na_action="ignore")
    table.columns = [f"vol {100 * vol:+z.6g}" if table.columns.any() else "profit" for vol in table.columns]
    table.insert(0, "spot", [f"{100 * spot:+z.6g}%" for spot in table.index])
    return table
