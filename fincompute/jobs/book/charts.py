"""A book's gains under shocks, and where its delta and vega lie."""

from functools import partial

import numpy as np
import xarray as xr
from matplotlib import ticker
from matplotlib.axes import Axes

from fincompute.report.drawing import GREY, bars, legend, line
from fincompute.report.page import Chart, Panel, spread_over

MOST_BARS = 12
MOST_LINES = 5


def shock_chart(result: xr.Dataset) -> Chart:
    panels = [
        Panel("Gain as spots and vols move", partial(_shocks, result["total_shock_gain"])),
        Panel("Vega by expiry, for one point", partial(_bars, result["total_vega_by_tenor"] / 100, False)),
    ]
    return Chart(
        "shocks", "Every underlying moves at once, and its smile moves with it.", panels, precedes="shocks"
    )


def exposure_chart(result: xr.Dataset) -> Chart:
    panels = [
        Panel("Cash delta", partial(_bars, result["underlying_cash_delta"], True)),
        Panel("Gamma, for a move of 1%", partial(_bars, result["underlying_cash_gamma"], True)),
        Panel("Vega, for one point", partial(_bars, result["underlying_vega"] / 100, True)),
    ]
    return Chart("exposures", "By underlying, the largest first.", panels, precedes="trades")


def _shocks(gains: xr.DataArray, axes: Axes) -> None:
    axes.axhline(0, color=GREY, linewidth=0.8)
    for place in spread_over(gains.sizes["vol_shock"], MOST_LINES):
        own = gains.isel(vol_shock=place)
        line(axes, own["spot_shock"], own, label=f"{100 * float(own['vol_shock']):+.4g}")
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1.0))
    axes.set(xlabel="move of the spots", ylabel="gain")
    legend(axes, title="vol points")


def _bars(amounts: xr.DataArray, largest_first: bool, axes: Axes) -> None:
    if largest_first:
        amounts = amounts[np.argsort(-np.abs(amounts.values), kind="stable")[:MOST_BARS]]
    bars(axes, amounts[amounts.dims[0]].values.tolist(), amounts.values)
    axes.axvline(0, color=GREY, linewidth=0.8)
