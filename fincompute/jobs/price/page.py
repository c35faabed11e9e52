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
    "pde": "by finite differences",
    "quadrature": "by quadrature",
}
SHOWN = ("price", "implied_vol", "fair_strike", "delta", "gamma", "vega", "correlation_vega", "rho", "theta")
OTHER_DIMS = ("checkpoint", "asset", "pair")
STANDARD_ERROR = "Values ± one standard error."
GRID_ERROR = "Prices ± an estimate of the grid's error."
LEAST_ROWS = {"asset": 1, "pair": 2}
"""Of a table of Greeks. One pair's would only repeat `correlation_vega`."""
LOW_ESTIMATE = (
    "Early exercise follows a rule that was learnt on other paths. The best rule can only be worth more, so "
    "apart from its standard error that price is low."
)


class PriceReport(Report):
    cases = ("contract",)
    labels = ("description",)
    totals: ClassVar = {"paths": ()}
    main_results = ("price", "stderr", "error", "implied_vol", "fair_strike", "delta", "gamma", "vega")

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
        rows = self.by_contract.drop_dims(OTHER_DIMS, errors="ignore").to_dataframe().reset_index(drop=True)
        greeks = [
            self._greeks_by(dim) for dim in LEAST_ROWS if self.data.sizes.get(dim, 0) >= LEAST_ROWS[dim]
        ]
        low = f" {LOW_ESTIMATE}" if "bias" in rows and (rows["bias"] == "low").any() else ""
        table = _prices(rows)
        flags = [
            f"The price of {row.description} is in doubt: {Status[row.status.upper()].reason}."
            for row in rows.itertuples()
            if row.status != Status.OK
        ]
        flags += self.data.attrs.get("cautions", [])
        if len(rows) == 1:
            answer = f"{table['contract'][0]} is worth {table['price'][0]}, {self._method()}{low}"
            headlines = table.drop(columns=["number", "contract"]).iloc[0].to_dict()
            return Page("Option price", answer, headlines, flags, greeks)
        note = STANDARD_ERROR if self.is_simulated else GRID_ERROR * ("error" in rows)
        prices = Table("prices", note, table.assign(status=rows["status"]))
        answer = f"{len(rows):,} contracts {self._method()}{low}"
        return Page("Option prices", answer, {}, flags, [prices, *greeks])

    def charts(self) -> Iterable[Chart]:
        from fincompute.jobs.price.charts import convergence, prices_by_contract

        return [(convergence if self.is_simulated else prices_by_contract)(self.by_contract)]

    def _greeks_by(self, dim: str) -> Table:
        own = self.by_contract[[name for name, each in self.by_contract.items() if dim in each.dims]]
        rows = (
            own.assign_coords(contract=range(own.sizes["contract"]))
            .to_dataframe(["contract", dim])
            .reset_index()
        )
        table = pd.DataFrame({"number": rows["contract"] + 1, dim: rows[dim].astype(str)})
        table = table.assign(**_with_errors(rows, ("delta", "gamma", "vega", "pair_correlation_vega")))
        table = table.drop(columns="number") if own.sizes["contract"] == 1 else table
        return Table(f"Greeks by {dim}", STANDARD_ERROR * self.is_simulated, table)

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
            "correlation",
            "cash_dividends",
            "tolerance",
            "steps",
            "particles",
            "regression_paths",
            "sampling",
            "dtype",
            "seed",
            "device",
        )
        settings = [f"{name} {attrs[name]}" for name in shown if name in attrs]
        return f"{how}, under {model}{fit}. With {', '.join(settings)}."


def _with_errors(rows: pd.DataFrame, names: Iterable[str]) -> dict[str, list[str]]:
    """The columns of those that the rows have."""
    columns = {}
    for name in filter(rows.__contains__, names):
        of_price = "error" if "error" in rows else "stderr"
        errors = rows.get(of_price if name == "price" else f"{name}_stderr", 0 * rows[name])
        columns[name.replace("_", " ")] = list(map(with_error, rows[name], errors))
    return columns


def _prices(rows: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame({"number": rows.index + 1, "contract": rows["description"]})
    table = table.assign(**_with_errors(rows, SHOWN))
    if "stderr" in rows and rows["stderr"].notna().any():  # a sweep pads what a point lacks
        intervals = [
            " to ".join(with_error(end, stderr).partition(" ±")[0] for end in ends)
            for stderr, *ends in rows[["stderr", "low", "high"]].to_numpy()
        ]
        table.insert(list(table).index("price") + 1, "95% interval", intervals)
    return table
