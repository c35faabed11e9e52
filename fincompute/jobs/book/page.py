"""A book's page."""

import textwrap
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.book.risks import UNVALUED
from fincompute.book.settings import DAYS_A_YEAR
from fincompute.core.errors import InputError
from fincompute.core.statuses import Status
from fincompute.report.base import Report
from fincompute.report.page import Chart, Page, Table, amount, as_text, counted, formatted
from fincompute.report.tables import Parts

SOME_UNVALUED = 3
NONE_VALUED = 1
"""Exit statuses."""
MOST_ROWS = 15
MOST_DETAILS = 500
REASON_WIDTH = 60
NOISY = 0.05
"""A Greek's standard error is flagged if it is over this share of the sum of the trades' sizes."""
SHOWN_GREEKS = {
    "cash delta": ("cash_delta", 1.0),
    "gamma, 1%": ("cash_gamma", 1.0),
    "vega, 1 point": ("vega", 0.01),
    "theta, 1 day": ("theta", 1 / DAYS_A_YEAR),
    "rho, 1%": ("rho", 0.01),
}
"""As a desk quotes them, each with its variable and the factor on that."""
OWN_GAMMA = "Each gamma is for a move of that underlying alone. The book's is for all moving together."
FLAGS = {
    Status.EXPIRED: "expired, and worth nothing",
    Status.NOT_STARTED: "not yet traded, and left out",
    Status.ENDED: "knocked out or called",
    Status.STALE_FIT: "valued on stale fits or prices",
    Status.EXTRAPOLATED: "valued far beyond the quotes of a fit",
    Status.PAST_ASSUMED: "valued on a past that is partly assumed",
    **dict.fromkeys(UNVALUED, "not valued, so the totals are incomplete"),
}


class BookReport(Report):
    labels = ("description",)
    long_dims = ("trade", "column")
    totals: ClassVar = {"total_value": ()}
    main_results = ("total_value", "total_cash_delta", "total_vega", "total_theta", "total_unvalued")

    @cached_property
    def data(self) -> xr.Dataset:
        result = super().data
        if lost := [
            dim
            for dim in ("trade", "underlying", "group", "tenor", "spot_shock", "vol_shock")
            if dim not in result.dims
        ]:
            raise InputError(
                f"A book needs its dimension {lost[0]}. Select with a list, as in {lost[0]}=[...]."
            )
        return result

    def opened(self, quotes: bool, superseded: bool) -> xr.Dataset:
        return super().data

    def page(self) -> Page:
        result = self.data
        unvalued = int(result["total_unvalued"])
        answer = (
            f"At {as_text(np.datetime64(result.attrs['time']))} UTC, the book is worth "
            f"{amount(result['total_value'])}, with an error of {as_text(result['total_error'], 2)}."
        )
        if unvalued:
            answer += f" That is incomplete: {counted(unvalued, 'trade')} could not be valued."
        headlines = {"value": amount(result["total_value"])}
        headlines |= {
            title: amount(scale * result[f"total_{name}"]) for title, (name, scale) in SHOWN_GREEKS.items()
        }
        flags = [*status_flags(result), *_noisy_greeks(result), *self.repairs()]
        if not np.isclose(result["value"].sum(), result["total_value"]):
            flags.append("Only some trades were selected. The sums are those of the whole book.")

        tables, details = [], []
        for table in (*self._sums(), self._shocks(), self._vegas(), doubts_table(result), self._trades()):
            tables += [shortened(table, MOST_ROWS)] if len(table.rows) else []
            details += [shortened(table._replace(name=f"{table.name}, in full"), MOST_DETAILS)] * (
                len(table.rows) > MOST_ROWS
            )
        return Page("Book", answer, headlines, flags, tables, details)

    def charts(self) -> Iterable[Chart]:
        from fincompute.jobs.book.charts import exposure_chart, shock_chart

        return shock_chart(self.data), exposure_chart(self.data)

    def summary(self) -> Any:
        return super().summary() | {"trades": records(self._flat_trades())}

    def exit_status(self) -> int:
        return exit_status_of(self.data)

    def tables(self) -> dict[str, Parts]:
        tables = super().tables()
        for name in ("by_trade", "by_trade_column"):
            tables.pop(name, None)
        return {"trades": lambda: [self._flat_trades()], **tables}

    def _flat_trades(self) -> pd.DataFrame:
        """With the file's own columns, where their names are free."""
        result = self.data
        names = [name for name, each in result.data_vars.items() if each.dims == ("trade",)]
        rows = result[names].to_dataframe()[names].reset_index()
        others = pd.DataFrame(result["cell"].values, columns=result["column"].values)
        return rows.join(others.drop(columns=list(rows), errors="ignore"))

    def _sums(self) -> Iterable[Table]:
        result = self.data
        rows = _risks(result, "underlying_", {"underlying": result["underlying"].values})
        rows.insert(1, "spot", [as_text(spot, 6) for spot in result["underlying_spot"].values])
        fits = set(result["underlying_fit"].values) - {""}
        note = f"By the {fits.pop()}." if len(fits) == 1 else ""
        if not np.isclose(result["underlying_cash_gamma"].sum(), result["total_cash_gamma"]):
            note = f"{note} {OWN_GAMMA}".lstrip()
        yield Table("by underlying", note, rows.assign(fit=result["underlying_fit"].values) if fits else rows)
        for column in dict.fromkeys(result["group_column"].values):
            own = result.isel(group=result["group_column"].values == column)
            yield Table(f"by {column}", "", _risks(own, "group_", {column: own["group_name"].values}))

    def _shocks(self) -> Table:
        gains = self.data["total_shock_gain"]
        rows = {"spot": formatted(gains["spot_shock"], "+.1%")}
        rows |= {
            f"vol {100 * shock:+.4g}": list(map(amount, gains.sel(vol_shock=shock).values))
            for shock in gains["vol_shock"].values
        }
        return Table(
            "shocks",
            "The gain when every spot moves so far, and every vol so many points.",
            pd.DataFrame(rows),
        )

    def _vegas(self) -> Table:
        vegas = self.data["underlying_vega_by_tenor"].to_pandas() / 100
        vegas = vegas.loc[vegas.any(axis=1), vegas.any(axis=0)]
        vegas = vegas.iloc[np.argsort(-vegas.abs().sum(axis=1).to_numpy(), kind="stable")]
        if len(vegas) > 1:
            vegas = pd.concat([vegas.sum().to_frame("all").T, vegas])
        return Table(
            "vega by expiry", "For one vol point.", vegas.map(amount).rename_axis("underlying").reset_index()
        )

    def _trades(self) -> Table:
        result = self.data
        largest = result.isel(
            trade=np.argsort(-np.abs(result["value"].fillna(0).values), kind="stable")[: MOST_DETAILS + 1]
        )
        rows = _risks(largest, "", names_of(largest))
        rows["error"] = [as_text(error, 2) for error in largest["error"].values]
        return Table("trades", "The largest first.", rows.assign(method=largest["method"].values))


def names_of(result: xr.Dataset) -> dict[str, Any]:
    """The columns that name trades: their descriptions too, unless those are their names."""
    names, descriptions = result["trade"].values, result["description"].values
    is_described = all(name.startswith(each) for name, each in zip(names, descriptions, strict=True))
    return {"trade": names} if is_described else {"trade": names, "description": descriptions}


def status_flags(result: xr.Dataset, flags: dict[Status, str] = FLAGS) -> list[str]:
    """One for each kind of doubt, with its first trade's reason."""
    trades = in_doubt(result).set_index("trade")
    trades["flag"] = [flags.get(status, "in doubt") for status in trades["status"]]
    return [
        f"{counted(len(own), 'trade')} {'is' if len(own) == 1 else 'are'} {flag}. "
        f"{'' if len(own) == 1 else 'The first is '}{own.index[0]}: {own['reason'].iloc[0]}"
        for flag, own in trades.groupby("flag", sort=False)
    ]


def in_doubt(result: xr.Dataset) -> pd.DataFrame:
    """The trades that are not `ok`. Those that have no value come first."""
    rows = pd.DataFrame(names_of(result) | {name: result[name].values for name in ("status", "reason")})
    rows = rows[rows["status"].notna() & (rows["status"] != Status.OK.value)]
    return rows.iloc[np.argsort(~rows["status"].isin(UNVALUED).to_numpy(), kind="stable")]


def doubts_table(result: xr.Dataset) -> Table:
    rows = in_doubt(result)[: MOST_DETAILS + 1]
    reasons = [textwrap.fill(reason, REASON_WIDTH, break_on_hyphens=False) for reason in rows["reason"]]
    return Table("trades in doubt", "", rows.assign(reason=reasons))


def _noisy_greeks(result: xr.Dataset) -> Iterator[str]:
    """Errors add, since all trades take the same draws."""
    for title, (name, scale) in SHOWN_GREEKS.items():
        error = float(result[f"{name}_stderr"].sum())
        if error > NOISY * float(abs(result[name]).sum()):
            yield f"Simulation leaves an error of {amount(scale * error)} in '{title}'. Raise paths."


def exit_status_of(result: xr.Dataset) -> int:
    is_unvalued = np.isin(result["status"].values, UNVALUED)
    return NONE_VALUED if is_unvalued.all() else SOME_UNVALUED if is_unvalued.any() else 0


def shortened(table: Table, most: int) -> Table:
    if len(table.rows) <= most:
        return table
    return Table(
        table.name, f"{table.note} These are the first {most}; an export has all.".strip(), table.rows[:most]
    )


def records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    return [
        dict(zip(rows, row, strict=True))
        for row in zip(*(rows[name].to_numpy() for name in rows), strict=True)
    ]


def _risks(result: xr.Dataset, prefix: str, labels: dict[str, Any]) -> pd.DataFrame:
    """Sums come with a count of the trades that they leave out."""
    columns = {"value": ("value", 1.0)} | SHOWN_GREEKS
    numbers = pd.DataFrame(
        {title: scale * result[prefix + name].values for title, (name, scale) in columns.items()}
    )
    rows = pd.concat([pd.DataFrame(labels), numbers.map(amount)], axis=1)
    if prefix and result[f"{prefix}unvalued"].any():
        rows["not valued"] = result[f"{prefix}unvalued"].values
    return rows
