"""The profit under each stress."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from fincompute.report.drawing import GREY, bars, legend, line
from fincompute.report.page import Chart, Panel, as_text, spread_over

MOST_BARS = 12
MOST_CURVES = 5


def stress_chart(named: xr.Dataset, days: xr.Dataset, grid: pd.DataFrame) -> Chart:
    """The first two have their worst stresses first."""
    listed = {
        "Scenarios and replays": (list(named["stress"].values), named["pnl"].values),
        "The worst past days": (list(map(as_text, days["end"].values)), days["pnl"].values),
    }
    panels = [Panel(title, partial(_profits, *each)) for title, each in listed.items() if each[0]]
    if grid.size > 1:
        panels.append(Panel("The grid", partial(_grid, grid)))
    return Chart("stress tests", "Today's book under each. A loss is negative.", panels)


def _profits(names: list[str], profits: np.ndarray, axes: Axes) -> None:
    profits = profits[:MOST_BARS]
    bars(axes, names[:MOST_BARS], profits, color=np.where(profits < 0, "C0", "C2"))
    axes.locator_params("x", nbins=4)
    axes.set_xlabel("profit")


def _grid(profits: pd.DataFrame, axes: Axes) -> None:
    """Along the shocks to spots, unless there is only one."""
    titles = ["change of every spot, %", "change of every vol, points"]
    if len(profits) == 1:
        profits = profits.T
        titles.reverse()
    axes.axhline(0, color=GREY, linewidth=0.8)
    for place in spread_over(profits.shape[1], MOST_CURVES):
        line(axes, 100 * profits.index, profits.iloc[:, place], label=f"{100 * profits.columns[place]:+z.6g}")
    axes.set(xlabel=titles[0], ylabel="profit")
    if profits.shape[1] > 1:
        legend(axes, title="vol, points")
