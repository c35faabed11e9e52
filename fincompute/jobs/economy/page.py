"""The page of a solved economy, or of several."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.core.results import Unit
from fincompute.economy.model import ClearingPrice
from fincompute.economy.parameters import PREFERENCES
from fincompute.jobs.economy.variables import moments_of, public_name
from fincompute.report.base import Report
from fincompute.report.page import Chart, Page, Table, as_text, formatted, sentence, spread_over, with_error

MOST_PLOTTED = 3
MOST_PERIODS_LISTED = 12
DIAGNOSTICS = (
    "r_squared",
    "den_haan_mean_percent",
    "den_haan_max_percent",
    "euler_error_mean",
    "euler_error_max",
    "clearing_error",
    "passes",
)
OF_WELFARE = ("cost_of_cycles", "path_mean_welfare_gain", "path_share_better_off")
OF_ANSWERS = ("impulse_status", "path_status")


class EconomyReport(Report):
    cases = ("economy",)
    long_dims = ("period", "point", "pass_number", "price_point", "start_point")
    main_results = (
        "mean_interest_rate",
        "path_mean_welfare_gain",
        "cost_of_cycles",
        "mean_capital",
        "equivalent_consumption",
        "wealth_gini",
        "share_constrained",
        "interest_rate_sd",
        "share_in_debt",
        "mean_debt",
    )

    def page(self) -> Page:
        if "economy" in self.data.dims:
            return _comparison(self.data)
        if self.data["status"].item() != "ok":
            failure = _failure(self.data["status"].item(), self.data["reason"].item())
            return Page("Economy", "It was not solved.", {}, [failure])
        return _solved(self.data)

    def charts(self) -> Iterable[Chart]:
        from fincompute.jobs.economy.charts import economy_charts

        if "economy" not in self.data.dims:
            return economy_charts(self.data)
        return [
            chart._replace(name=f"{chart.name}: economy {number}")
            for number in spread_over(self.data.sizes["economy"], MOST_PLOTTED)
            for chart in economy_charts(self.data.isel(economy=number))
        ]

    def exit_status(self) -> int:
        """Among several, an economy with no equilibrium is itself a finding."""
        statuses = [self.data[name] for name in ("status", *OF_ANSWERS) if name in self.data]
        return int("economy" not in self.data.dims and any(status != "ok" for status in statuses))


def _moments_in(result: xr.Dataset) -> list[str]:
    """Earlier releases had fewer, and only the bond economy."""
    aggregate = ClearingPrice(result.attrs.get("aggregate", "price"))
    names = [*(public_name(aggregate, name) for name in moments_of(aggregate)), *OF_WELFARE]
    return [name for name in names if name in result and result[name].notnull().any()]


def _solved(result: xr.Dataset) -> Page:
    answer = f"The interest rate averages {result['mean_interest_rate'].item():.3%} a period. "
    constrained = result["share_constrained"].item()
    if "wealth_gini" in _moments_in(result):
        answer += f"Wealth has a Gini coefficient of {result['wealth_gini'].item():.3f}, "
        answer += f"and {constrained:.1%} of households are at the borrowing limit."
    else:
        answer += f"{result['share_in_debt'].item():.1%} of households are in debt, "
        answer += f"and {constrained:.1%} are at the borrowing limit."
    if result.get("path_status") == "ok":
        answer += f" The path is worth {result['path_mean_welfare_gain'].item():+.2%} of consumption, "
        answer += f"and {result['path_share_better_off'].item():.0%} of households gain."
    headlines = {result[name].attrs["long_name"]: result[name] for name in PREFERENCES}

    def row(name: str) -> tuple[str, str, str]:
        measure = result[name]
        value = (
            with_error(measure, stderr)
            if (stderr := float(result.get(f"{name}_stderr", 0))) > 1e-9
            else as_text(measure, 7 if name == "r_squared" else 4)
        )
        return measure.attrs["long_name"], value, measure.attrs["units"].removeprefix("1")

    diagnostics = [name for name in DIAGNOSTICS if name in result and result[name].notnull()]
    moments = pd.DataFrame(
        map(row, [*_moments_in(result), *diagnostics]), columns=["measure", "value", "units"]
    )
    how = f"By the method {result['method'].item()}, on {result['device'].item()}."
    tables = [_rule(result), Table("moments and diagnostics", how, moments)]
    for prefix, dim, title in (
        ("impulse", "horizon", "impulse response"),
        ("path", "path_period", "transition"),
    ):
        if result.get(f"{prefix}_status") == "ok":
            tables.append(_series(result, prefix, dim, title))
    return Page("Economy", answer, headlines, _cautions(result), tables)


def _cautions(result: xr.Dataset) -> list[str]:
    return [caution] if (caution := np.asarray(result.get("caution", "")).item()) else []


def _rule(result: xr.Dataset) -> Table:
    name = result.attrs.get("aggregate", "price")

    def column(variable: str) -> list[str]:
        return list(map(with_error, result[variable].values.flat, result[f"{variable}_stderr"].values.flat))

    columns = {"regime": _case_names(result)}
    note = "± one standard error."
    if f"resting_{name}" in result and result.sizes["regime"] > 1:
        columns |= {
            "a": column("rule_intercept"),
            "b": column("rule_slope"),
            f"resting {name}": column(f"resting_{name}"),
        }
        return Table("forecasting rule", f"ln {name}' = a + b ln {name}, {note}", pd.DataFrame(columns))
    is_bond = result["rule"].attrs["units"] == Unit.GOODS_PER_BOND
    columns["bond price" if is_bond else name] = column("rule")
    if is_bond:
        columns["interest a period"] = formatted(1 / result["rule"].values.ravel() - 1, ".3%")
    if "rule_slope" in result and result["rule_slope"].notnull().all():
        memory = result["rule_slope"].values.flat[0]
        note += f" Forecasts also follow past regimes, whose effect fades to {memory:.0%} each period."
    return Table("forecasting rule", f"Means, {note}", pd.DataFrame(columns))


def _series(result: xr.Dataset, prefix: str, dim: str, title: str) -> Table:
    """Early periods, and then ever fewer."""
    periods = np.unique(np.geomspace(1, result.sizes[dim], MOST_PERIODS_LISTED).round().astype(int)) - 1
    forms = {
        result.attrs["aggregate"]: "z,.6f",
        "interest_rate": "z.4%",
        "consumption": "z,.6f",
        "share_constrained": "z.4%",
    }
    columns = {
        name.replace("_", " "): formatted(result[f"{prefix}_{name}"].values[periods], form)
        for name, form in forms.items()
    }
    note = "Interest is for one period. An export has every period."
    if prefix == "impulse":
        note = f"Differences from the course without the impulse. {note}"
    return Table(title, note, pd.DataFrame({"period": periods} | columns))


def _comparison(result: xr.Dataset) -> Page:
    count = result.sizes["economy"]
    flags = [
        f"Economy {number}: {_failure(status, result['reason'].values[number])}"
        for number, status in enumerate(result["status"].values)
        if status != "ok"
    ]
    answer = f"{count - len(flags):,} of {count:,} economies were solved."
    cautions = enumerate(result["caution"].values if "caution" in result else ())
    flags += [f"Economy {number}: {caution}" for number, caution in cautions if caution]
    if (rates := result["mean_interest_rate"].to_series()).notna().any():
        answer += f" Their mean interest rates run from {rates.min():.3%} to {rates.max():.3%} a period."

    def rows_of(*names: str) -> pd.DataFrame:
        rows = result[list(names)].to_dataframe().reset_index()
        return rows.rename(columns=lambda name: name.replace("_", " "))

    economies = rows_of(*PREFERENCES, "status", "passes")
    for case, prices in zip(_case_names(result), result["rule"].values.reshape(count, -1).T, strict=True):
        economies[case] = formatted(prices, ".6f")
    note = f"{MOST_PLOTTED} of these are plotted." if count > MOST_PLOTTED else ""
    name = result.attrs.get("aggregate", "price")
    tables = [Table("economies", f"With the {name} that each one's rule forecasts.", economies)]
    return Page(
        "Economies",
        answer,
        {},
        flags,
        tables,
        [Table("moments", note, rows_of(*(_moments_in(result) or ["status"])))],
    )


def _failure(status: str, reason: str) -> str:
    return sentence(f"{status}: {reason}")


def _case_names(result: xr.Dataset) -> list[str]:
    """What each entry of the rule is for. Of several economies, the one with the most regimes names them."""
    names = max(np.atleast_2d(result["regime_name"].values), key=np.count_nonzero)
    return [
        " to ".join(case) for case in product(names, repeat=2 if "last_regime" in result["rule"].dims else 1)
    ]
