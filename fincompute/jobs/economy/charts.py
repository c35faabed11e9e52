"""A solved economy's policy, prices and distribution of wealth."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from fincompute.report.drawing import COLOURS, GREY, INK, legend, legend_above, line, logarithmic
from fincompute.report.page import Chart, Panel, spread_over

MOST_REGIMES = 4
MOST_STATES = 3
MOST_PERIODS = 300
SHOWN_MASS = 0.9995
DASHES = ("-", "--", ":")


def economy_charts(economy: xr.Dataset) -> Iterator[Chart]:
    passes = [Panel("Gap between rule and outcome", partial(_passes, economy))] if economy["passes"] else []
    if economy["status"] != "ok":
        yield Chart("passes", "How far the search came.", passes)
        return
    # Beside a larger economy, this one's arrays are padded.
    for dim in ("point", "income_state", "regime"):
        economy = economy.dropna(dim, how="all", subset=["consumption"])
    name = economy.attrs.get("aggregate", "price")
    asset = economy.attrs.get("asset", "bonds")
    economy = economy.dropna("period", subset=[name])
    below = economy["distribution"].sum(["regime", "income_state"]).cumsum().values
    lived = economy.isel(point=slice(np.searchsorted(below, SHOWN_MASS) + 2))
    yield Chart(
        "policy",
        f"By regime and income, at the regime's mean {name}, over the wealth that households reach.",
        [
            Panel("Consumption", partial(_policy, lived, "consumption")),
            Panel(asset.capitalize(), partial(_policy, lived, asset)),
            *(
                [Panel("Welfare, as sure consumption", partial(_policy, lived, "welfare"))]
                if "welfare" in economy
                else []
            ),
            *passes,
        ],
    )
    if economy[name].max() > economy[name].min():
        note = f"After the burn-in. Shaded periods are in {economy['regime_name'].values[0]}."
        yield Chart("prices", note, [Panel(name.capitalize(), partial(_prices, economy, name), wide=True)])
    households = [Panel("Sample households", partial(_households, economy))] if economy.sizes["agent"] else []
    yield Chart(
        "wealth distribution",
        "Over all periods of each regime.",
        [
            Panel("Density", partial(_density, economy, lived)),
            Panel("Cumulative", partial(_cumulative, economy, lived)),
            *households,
        ],
    )
    if economy.get("impulse_status") == "ok":
        yield Chart(
            "impulse response",
            "The mean difference that the impulse makes.",
            _courses(economy, "impulse", name),
            precedes="impulse response",
        )
    if economy.get("path_status") == "ok":
        gains = Panel("Gain by household", partial(_gains, economy))
        panels = [*_courses(economy, "path", name), gains]
        yield Chart("transition", "From the start of the path.", panels, precedes="transition")


def _courses(economy: xr.Dataset, prefix: str, aggregate: str) -> list[Panel]:
    names = (aggregate, "output", "interest_rate", "consumption", "share_constrained", "wealth_gini")
    series = {name: economy[f"{prefix}_{name}"] for name in names if f"{prefix}_{name}" in economy}
    return [
        Panel(name.replace("_", " ").capitalize().replace("gini", "Gini"), partial(_course, each))
        for name, each in series.items()
        if each.notnull().any()
    ]


def _course(series: xr.DataArray, axes: Axes) -> None:
    line(axes, series[series.dims[0]].values, series.values, color=INK)
    axes.set(xlabel="period", ylabel=series.attrs["units"].removeprefix("1"))


def _gains(economy: xr.Dataset, axes: Axes) -> None:
    below = economy["path_start_distribution"].sum("income_state").cumsum().values
    lived = economy.isel(start_point=slice(np.searchsorted(below, SHOWN_MASS) + 2))
    for state in spread_over(economy.sizes["income_state"], MOST_STATES):
        gains = 100 * lived["path_welfare_gain"].values[state]
        line(axes, lived["path_start_wealth"].values, gains, label=f"income state {state}")
    axes.set(xlabel="wealth at the start", ylabel="% of consumption")
    legend(axes)


def _regimes(economy: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
    for colour, place in enumerate(spread_over(economy.sizes["regime"], MOST_REGIMES)):
        yield f"C{colour}", economy.isel(regime=place)


def _policy(economy: xr.Dataset, name: str, axes: Axes) -> None:
    for colour, regime in _regimes(economy):
        by_income = regime.sortby("income")
        states = reversed(spread_over(regime.sizes["income_state"], MOST_STATES))
        for place, dashes in zip(states, DASHES, strict=False):
            state = by_income.isel(income_state=place)
            label = f"{state['regime_name'].item()}, {state['income'].item():.3g}"
            axes.plot(state["wealth"].values, state[name].values, dashes, color=colour, label=label)
    axes.set(xlabel="wealth", ylabel="goods")
    if name == "consumption":
        legend_above(axes)


def _passes(economy: xr.Dataset, axes: Axes) -> None:
    gaps = economy["pass_gap"].to_series()[lambda gap: gap > 0]
    line(axes, gaps.index, gaps, color=INK)
    if len(gaps):
        logarithmic(axes, "y")
    axes.locator_params("x", integer=True)
    axes.set(xlabel="pass", ylabel="largest relative gap")


def _prices(economy: xr.Dataset, name: str, axes: Axes) -> None:
    shown = economy.isel(period=slice(MOST_PERIODS))
    periods = shown["period"].values
    first = shown["regime_path"].values == 0
    axes.fill_between(
        periods, first, step="mid", transform=axes.get_xaxis_transform(), color=GREY, alpha=0.2, linewidth=0
    )
    axes.plot(periods, shown[name].values, drawstyle="steps-mid", linewidth=1, label="clears the market")
    if economy["rule"].ndim == 1 and f"resting_{name}" not in economy:
        rule = economy["rule"].values[shown["regime_path"].values.astype(int)]
        axes.plot(periods, rule, "_", color="C1", markersize=3, label="mean forecast")
        legend_above(axes)
    axes.set(xlabel=f"period: the first {len(periods):,} of {economy.sizes['period']:,}", xmargin=0)


def _shares(regime: xr.Dataset) -> np.ndarray:
    mass = regime["distribution"].sum("income_state")
    return (mass / mass.sum()).to_numpy()


def _density(economy: xr.Dataset, lived: xr.Dataset, axes: Axes) -> None:
    """In even bins: the grid's own cells are so fine at the limit that its mass would dwarf the rest."""
    wealth = economy["wealth"].values
    edges = np.linspace(wealth[0], lived["wealth"].values[-1], 61)
    for colour, regime in _regimes(economy):
        below = np.interp(edges[1:], (wealth[1:] + wealth[:-1]) / 2, _shares(regime).cumsum()[:-1])
        density = np.diff(below, prepend=0) / np.diff(edges)
        axes.stairs(density, edges, color=colour, linewidth=1.4, label=regime["regime_name"].item())
    axes.set(xlabel="wealth", ylabel="households a unit of wealth")
    legend(axes)


def _cumulative(economy: xr.Dataset, lived: xr.Dataset, axes: Axes) -> None:
    for colour, regime in _regimes(economy):
        below = 100 * _shares(regime).cumsum()[: lived.sizes["point"]]
        axes.plot(lived["wealth"].values, below, color=colour)
    axes.set(xlabel="wealth", ylabel="households with no more, %")


def _households(economy: xr.Dataset, axes: Axes) -> None:
    shown = economy.isel(agent=slice(3), period=slice(MOST_PERIODS // 3))
    axes.set_prop_cycle(color=COLOURS[2:])
    axes.plot(shown["period"].values, shown["agent_wealth"].values.T, linewidth=1)
    axes.set(xlabel="period", ylabel="wealth")
