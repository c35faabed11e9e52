"""How a simulated price converges, and exact prices by contract."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from fincompute.report.drawing import GREY, INK, legend, line, logarithmic, marks
from fincompute.report.page import Chart, Panel, spread_over

MOST_CONTRACTS = 8
Z_95 = 1.96


def convergence(result: xr.Dataset) -> Chart:
    count = result.sizes["contract"]
    shown = spread_over(count, MOST_CONTRACTS)
    panels = [
        Panel(
            f"{place + 1}. {result['description'].values[place]}" if count > 1 else "Price",
            partial(_running_price, result.isel(contract=place), f"C{colour}"),
        )
        for colour, place in enumerate(shown)
    ]
    note = "The estimate as paths are added, with its 95% band. The dashed line is the final price."
    if len(shown) < count:
        note += f" These are {len(shown)} of {count:,} contracts."
    return Chart("convergence", note, [*panels, Panel("Standard error", partial(_errors, result, shown))])


def _running_price(contract: xr.Dataset, colour: str, axes: Axes) -> None:
    paths, price, error = (contract[f"trace_{name}"].values for name in ("paths", "price", "stderr"))
    axes.fill_between(
        paths, price - Z_95 * error, price + Z_95 * error, color=colour, alpha=0.18, linewidth=0
    )
    line(axes, paths, price, color=colour)
    axes.vlines(paths[-1], contract["low"], contract["high"], color=colour)
    axes.axhline(price[-1], color=INK, linewidth=0.8, linestyle="--")
    logarithmic(axes, "x")
    axes.set_xlabel("paths")


def _errors(result: xr.Dataset, shown: list[int], axes: Axes) -> None:
    paths = result["trace_paths"].values
    errors = result["trace_stderr"].transpose("contract", ...).values[shown]
    errors = np.where(errors > 0, errors, np.nan)
    for place, error in zip(shown, errors, strict=True):
        line(axes, paths, error, label=str(place + 1) if len(shown) > 1 else None, markersize=3)
    if np.isfinite(errors[:, -1]).any():
        root_law = np.nanmax(errors[:, -1]) * np.sqrt(paths[-1] / paths)
        axes.plot(paths, root_law, color=GREY, linestyle="--", label="1 / √paths", zorder=3)
        logarithmic(axes, "y")
    logarithmic(axes, "x")
    axes.set_xlabel("paths")
    legend(axes, ncols=1 + len(shown) // 3, loc="upper right")


def prices_by_contract(result: xr.Dataset) -> Chart:
    def draw(name: str, axes: Axes) -> None:
        marks(axes, np.arange(result.sizes["contract"]) + 1, result[name], "o")
        axes.locator_params("x", integer=True)
        axes.set_xlabel("contract")

    names = {"price": "Price", "implied_vol": "Implied vol"} if result.sizes["contract"] > 1 else {}
    panels = [Panel(title, partial(draw, name)) for name, title in names.items() if name in result]
    return Chart("prices by contract", "", panels)
