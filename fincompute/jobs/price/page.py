"""An option price's page."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import ClassVar

import pandas as pd
import xarray as xr

from fincompute.core.statuses import Status
from fincompute.report.base import Report
from fincompute.report.page import Chart, Page, Table, as_text, counted, with_error

EXACT_METHODS = {
    "fourier": "by the Fourier pricer",
    "surface": "read off the surface",
    "implied-vol": "by Black-Scholes at the implied vol",
}


class PriceReport(Report):
    cases = ("contract",)
    labels = ("description",)
    totals: ClassVar = {"paths": ()}
    main_results = ("price", "stderr", "implied_vol", "fair_strike", "delta", "gamma", "vega")

    @cached_property
    def by_contract(self) -> xr.Dataset:
        """The result, with the dimension `contract` even if it has only one."""
        if "contract" in self.data.dims:
            masked = pd.isna(self.data["status"].values)
            return self.data.isel(contract=~masked) if masked.any() else self.data
        own = [name for name in self.data if name not in ("paths", "trace_paths")]
        return self.data.assign(self.data[own].expand_dims("contract"))

    @property
    def is_simulated(self) -> bool:
        return bool(self.data.attrs["method"] not in EXACT_METHODS)

    def page(self) -> Page:
        rows = self.by_contract.drop_dims("checkpoint", errors="ignore").to_dataframe().reset_index(drop=True)
        table = _prices(rows)
        flags = [
            f"The price of {row.description} is in doubt: {Status[row.status.upper()].reason}."
            for row in rows.itertuples()
            if row.status != Status.OK
        ]
        flags += self.data.attrs.get("cautions", [])
        if len(rows) == 1:
            answer = f"{table['contract'][0]} is worth {table['price'][0]}, {self._method()}"
            headlines = table.drop(columns=["number", "contract"]).iloc[0].to_dict()
            return Page("Option price", answer, headlines, flags)
        note = "Values ± one standard error." if self.is_simulated else ""
        prices = Table("prices", note, table.assign(status=rows["status"]))
        return Page("Option prices", f"{len(rows):,} contracts {self._method()}", {}, flags, [prices])

    def charts(self) -> Iterable[Chart]:
        from fincompute.jobs.price.charts import convergence, prices_by_contract

        return [(convergence if self.is_simulated else prices_by_contract)(self.by_contract)]

    def _method(self) -> str:
        attrs = self.data.attrs
        model = re.sub(r"\d+\.\d{5,}(e-\d+)?", lambda number: as_text(float(number[0])), attrs["model"])
        fit = f" of {attrs['symbol']} at {attrs['calibrated_at']}" if "calibrated_at" in attrs else ""
        how = (
            f"from {counted(self.data['paths'], 'path')}"
            if self.is_simulated
            else EXACT_METHODS[attrs["method"]]
        )
        shown = (
            "spot",
            "cash_dividends",
            "tolerance",
            "steps",
            "particles",
            "sampling",
            "dtype",
            "seed",
            "device",
        )
        settings = [f"{name} {attrs[name]}" for name in shown if name in attrs]
        return f"{how}, under {model}{fit}. With {', '.join(settings)}."


def _prices(rows: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame({"number": rows.index + 1, "contract": rows["description"]})
    for name in ("price", "implied_vol", "fair_strike", "delta", "gamma", "vega"):
        if name in rows:
            errors = rows.get("stderr" if name == "price" else f"{name}_stderr", 0 * rows[name])
            table[name.replace("_", " ")] = list(map(with_error, rows[name], errors))
    if "stderr" in rows and rows["stderr"].notna().any():  # a sweep pads what a point lacks
        intervals = [
            " to ".join(with_error(end, stderr).partition(" ±")[0] for end in ends)
            for stderr, *ends in rows[["stderr", "low", "high"]].to_numpy()
        ]
        table.insert(list(table).index("price") + 1, "95% interval", intervals)
    return table
