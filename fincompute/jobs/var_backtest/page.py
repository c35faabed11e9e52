"""The page of a value at risk's backtest."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar

import pandas as pd
import xarray as xr

from fincompute.core.errors import InputError
from fincompute.jobs.var.results import RISKS
from fincompute.jobs.var.tables import case_name
from fincompute.jobs.var_backtest.results import BACKTEST, verdicts
from fincompute.report.base import Report
from fincompute.report.page import Chart, Page, Table, amount, as_text, counted, formatted, sentence
from fincompute.risk.backtest.coverage import BASEL_DAYS

TESTS = {
    "kupiec_p": "Kupiec's test of the exception rate",
    "independence_p": "Christoffersen's test of independence",
    "christoffersen_p": "Christoffersen's test of both",
    "es_p": "The test of the expected shortfall",
}
SIGNIFICANCE = 0.05


class VarBacktestReport(Report):
    long_dims = ("date",)
    totals: ClassVar = {"days": ()}
    main_results = ("exceptions", "kupiec_p", "independence_p")

    @cached_property
    def data(self) -> xr.Dataset:
        """The tests are of the days that it holds, if some were selected. Older results lack some."""
        result = super().data
        if not result.sizes.get("date"):
            raise InputError("A backtest needs its dimension date, with a day or more. Select with a slice.")
        is_whole = result.sizes["date"] == result["days"].item() and "es_p" in result
        if is_whole and result.indexes["date"].is_monotonic_increasing:
            return result
        result = result.dropna("date", subset=["loss"]).sortby("date")
        tests = verdicts({str(name): each.values for name, each in result.items()}, result["level"].item())
        return result.assign({name: ((), tests[name], BACKTEST.variables[name].attrs) for name in tests})

    @cached_property
    def days(self) -> pd.DataFrame:
        return self.data[["loss", "var", "es", "exception"]].to_dataframe()

    def page(self) -> Page:
        result = self.data
        days = self.days
        p_values = {title: result[name].item() for name, title in TESTS.items()}
        flags = [f"{title} fails at 5%: p = {p:.2g}." for title, p in p_values.items() if p < SIGNIFICANCE]
        is_actual = "hypothetical_loss" in result
        expected = result["expected_exceptions"].item()
        answer = (
            f"From {as_text(days.index[0])} to {as_text(days.index[-1])}, "
            f"the {'actual ' if is_actual else ''}loss exceeded the "
            f"{case_name(result)} VaR on {result['exceptions'].item():,} of "
            f"{counted(result['days'], 'forecast')}, where {expected:,.1f} are expected. "
            f"The model {result.attrs['model']} {'fails' if flags else 'passes'} its backtest."
        )
        zone = result["basel_zone"].item()
        if zone != "green":
            flags.append(
                f"The Basel zone is {zone}, with {counted(result['basel_exceptions'], 'recent exception')}."
            )
        headlines = {
            "exception rate": f"{days['exception'].mean():.2%}",
            f"exceptions in the latest {min(len(days), BASEL_DAYS)}": result["basel_exceptions"].item(),
            "Basel zone": zone,
            "realised shortfall over forecast": formatted([result["es_ratio"].item()], ".2f")[0],
        }
        if is_actual:
            headlines["exceptions by the positions' own loss"] = result["hypothetical_exceptions"].item()
        outcomes = [
            (title, f"{p:.3g}", f"{'fails' if p < SIGNIFICANCE else 'passes'} at 5%")
            for title, p in p_values.items()
            if p >= 0
        ]
        tests = Table(
            "backtest",
            " ".join(map(sentence, result.attrs.get("vol_moves", ()))),
            pd.DataFrame(outcomes, columns=["test", "p", "verdict"]),
        )
        exceptions = Table("days of exception", "The newest first.", _exceptions(days))
        return Page("VaR backtest", answer, headlines, flags + self.repairs(), [tests], [exceptions])

    def charts(self) -> Iterable[Chart]:
        from fincompute.jobs.var_backtest.charts import exception_chart

        return [exception_chart(self.days, self.data["level"].item())]

    def summary(self) -> Any:
        dates = self.data["date"].values.astype("datetime64[D]").astype(str)
        exceptions = dates[self.data["exception"].values]
        return super().summary() | {
            "first_date": dates[0],
            "last_date": dates[-1],
            "exception_dates": exceptions,
        }


def _exceptions(days: pd.DataFrame) -> pd.DataFrame:
    rows = days[days["exception"]][::-1].reset_index()
    table = rows[["date"]].join(rows[["loss", "var", "es"]].map(amount)).rename(columns=RISKS)
    table["loss / VaR"] = formatted(rows["loss"] / rows["var"], ".2f")
    return table
