"""A book's profit by Greek, what is left unexplained, and its risks, day by day."""

from functools import partial

import xarray as xr
from matplotlib.axes import Axes

from fincompute.book.explanation import GREEKS
from fincompute.report.drawing import FAULT, GREY, INK, legend_above, line, mark_missing, marks, over_time
from fincompute.report.page import Chart, Panel


def explanation_chart(result: xr.Dataset) -> Chart:
    panels = [
        Panel("Profit so far, and its parts", partial(_so_far, result), wide=True),
        Panel("Each day's move, and what the Greeks foretold", partial(_foretold, result)),
        Panel("Unexplained, each day", partial(_daily, result["explained"].sel(part="unexplained"))),
        Panel("Value", partial(_value, result)),
    ]
    return Chart(
        "explanation", "Each day's Greeks are those of the day before.", panels, precedes="by underlying"
    )


def risk_chart(result: xr.Dataset) -> Chart:
    panels = [
        Panel("Cash delta", partial(_daily, result["cash_delta"])),
        Panel("Gamma, for a move of 1%", partial(_daily, result["cash_gamma"])),
        Panel("Vega, for one point", partial(_daily, result["vega"] / 100)),
    ]
    return Chart("risks", "At the end of each day.", panels)


def _so_far(result: xr.Dataset, axes: Axes) -> None:
    parts = result["explained"].to_pandas().cumsum()
    profit = result["pnl"].values.cumsum()
    axes.plot(parts.index, profit, color=INK, linewidth=2, label="profit")
    for greek in GREEKS[:4]:
        axes.plot(parts.index, parts[greek], label=greek)
    rest = profit - parts[[*GREEKS[:4], "unexplained"]].sum(axis=1)
    axes.plot(parts.index, rest, color=GREY, label="other")
    axes.plot(parts.index, parts["unexplained"], color=FAULT, label="unexplained")
    over_time(axes)
    legend_above(axes)


def _foretold(result: xr.Dataset, axes: Axes) -> None:
    foretold = result["explained"].sel(part=list(GREEKS)).sum("part")
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    marks(axes, foretold, foretold + result["explained"].sel(part="unexplained"), "o")
    axes.set(xlabel="by the Greeks", ylabel="in fact")


def _daily(amounts: xr.DataArray, axes: Axes) -> None:
    line(axes, amounts["date"], amounts)
    over_time(axes)


def _value(result: xr.Dataset, axes: Axes) -> None:
    _daily(result["value"], axes)
    mark_missing(axes, result["date"].values[result["unvalued"].values > 0], "incomplete")
    legend_above(axes)
