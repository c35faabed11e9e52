"""The distribution of the loss, and the positions' contributions."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from fincompute.jobs.var.results import RISKS
from fincompute.report.drawing import FAULT, INK, bars, legend_above, line, over_time
from fincompute.report.page import Chart, Panel, counted, percent, spread_over

MOST_BARS = 12
MOST_HORIZONS = 6
MOST_LEVELS = 3
MOST_DATES = 4


def history_chart(days: xr.Dataset, case_name: str) -> Chart:
    note = f"The {case_name} figures, as each day's run gave them, with the VaR's interval."
    panel = Panel("VaR and expected shortfall", partial(_history, days), wide=True)
    return Chart("history", note, [panel], precedes="latest days")


def loss_chart(grid: xr.Dataset) -> Chart:
    horizons = [grid.isel(horizon=place) for place in spread_over(grid.sizes["horizon"], MOST_HORIZONS)]
    panels = [Panel(f"Over {counted(each['horizon'], 'day')}", partial(_losses, each)) for each in horizons]
    return Chart("loss distribution", "The shaded tail lies beyond the highest level's VaR.", panels)


def contribution_chart(case: xr.Dataset, case_name: str) -> Chart:
    """Of one horizon and level, with the largest positions first."""
    panels = [Panel(f"To the {title}", partial(_contributions, case, name)) for name, title in RISKS.items()]
    if case.sizes.get("group"):
        panels.append(Panel(f"To the shortfall, by {case['group_column'].values[0]}", partial(_groups, case)))
    elif case.sizes["position"] > MOST_BARS:
        panels.append(Panel("Concentration", partial(_concentration, case)))
    note = f"The largest ({case_name}), ± one standard error. Those of all positions add up to the total."
    return Chart("contributions", note, panels if case.sizes["position"] > 1 else [])


def _history(days: xr.Dataset, axes: Axes) -> None:
    dates = days["day"].values
    for name, title in RISKS.items():
        line(axes, dates, days[f"history_{name}"].values, label=title)
    axes.fill_between(dates, days["history_var_low"], days["history_var_high"], alpha=0.15, linewidth=0)
    axes.set(ylabel="loss", ylim=(min(0.0, axes.get_ylim()[0]), None))
    over_time(axes)
    if dates[-1] - dates[0] < np.timedelta64(MOST_DATES, "D"):  # or the ticks would be hours
        axes.set_xticks(dates, dates.astype("datetime64[D]").astype(str))
    legend_above(axes)


def _losses(horizon: xr.Dataset, axes: Axes) -> None:
    horizon = horizon.sortby("level")
    top = horizon.isel(level=-1)
    centres = top["bin_loss"].values
    width = centres[1] - centres[0]
    edges = np.append(centres, centres[-1] + width) - width / 2
    shares = 100 * top["bin_density"].values * width
    axes.stairs(shares, edges, fill=True, alpha=0.45)
    axes.stairs(shares, np.maximum(edges, top["var"].item()), fill=True, color=FAULT)
    mark = partial(axes.axvline, ymax=0.8, linewidth=1)
    levels = spread_over(horizon.sizes["level"], MOST_LEVELS)
    for place, dashes in zip(reversed(levels), ("-", "--", "-."), strict=False):
        case = horizon.isel(level=place)
        mark(case["var"].item(), color=INK, linestyle=dashes, label=f"{percent(case['level'])} VaR")
    mark(top["es"].item(), color=FAULT, label=f"{percent(top['level'])} shortfall")
    axes.set(xlabel="loss", ylabel="probability of a bin, %")
    legend_above(axes)


def _contributions(case: xr.Dataset, name: str, axes: Axes) -> None:
    [dim] = case[f"{name}_contribution"].dims
    largest = case.isel({dim: slice(MOST_BARS)})
    parts, errors = (largest[f"{name}_contribution{suffix}"].values for suffix in ("", "_stderr"))
    bars(axes, list(largest[dim].values), parts, xerr=errors, color=np.where(parts < 0, "C2", "C0"))
    axes.locator_params("x", nbins=4)


def _groups(case: xr.Dataset, axes: Axes) -> None:
    """Those of the first column."""
    columns = case["group_column"].values
    groups = case.isel(group=columns == columns[0])
    _contributions(
        groups.isel(group=np.argsort(-np.abs(groups["group_es_contribution"].values))), "group_es", axes
    )


def _concentration(case: xr.Dataset, axes: Axes) -> None:
    shares = 100 * (case["es_contribution"].cumsum() / case["es"]).values
    line(axes, np.arange(len(shares) + 1), np.append(0, shares))
    axes.locator_params("x", integer=True)
    axes.set(xlabel="positions, the largest first", ylabel="share of the expected shortfall, %")
