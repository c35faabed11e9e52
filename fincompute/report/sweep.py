"""A sweep's page: its main results as curves and heat maps over the swept settings."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import islice

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes

from fincompute.economy.results import MOMENTS
from fincompute.report.drawing import (
    FAULT,
    heat_map,
    legend,
    line,
    logarithmic,
    mark_missing,
    marks,
    name_ticks,
    shortened,
)
from fincompute.report.page import Chart, Page, Panel, Table, as_text, counted, spread_over
from fincompute.report.source import Source, sweep_dims

MAIN_RESULTS = {
    "calibration": ("rmse_vol", "inside_spread", "loss"),
    "calibration-backtest": ("next_snapshot", "hedging"),
    "price": ("price", "stderr", "implied_vol", "delta", "gamma", "vega"),
    "var": ("var", "es"),
    "var-backtest": ("exceptions", "kupiec_p", "independence_p"),
    "economy": ("mean_interest_rate", "equivalent_consumption", "share_constrained", *MOMENTS),
    "estimation": ("estimate", "loss"),
}
ERRORS = {"price": "stderr", "estimate": "stderr"}
"""Where a standard error is not named after its result."""
MOST_RESULTS, MOST_LINES = 6, 5


def sweep_page(source: Source) -> Page:
    result, dims = source.data, sweep_dims(source.data)
    statuses = result["status"].transpose(*dims, ...).values
    inner = statuses.reshape(*statuses.shape[: len(dims)], -1)
    # A point with several statuses, one for each snapshot or contract, takes its first bad one.
    first_bad = ((inner != "ok") & (inner != "")).argmax(axis=-1, keepdims=True)
    status = result["failure"].copy(data=np.take_along_axis(inner, first_bad, -1)[..., 0]).transpose(*dims)
    results = {
        title: each.assign(bad=status != "ok") for title, each in islice(_results(result), MOST_RESULTS)
    }

    reason = result.get("reason", result["failure"])
    reason = result["failure"].where(result["failure"] != "", reason if reason.dims == status.dims else "")
    columns = {title: each["value"].variable for title, each in results.items()}
    grid = {dim: result[dim].values for dim in dims}
    points = xr.Dataset(columns | {"status": status.variable, "reason": reason.variable}, grid).to_dataframe(
        dims
    )
    bad = points[points["status"] != "ok"].groupby(["status", "reason"]).size().sort_values(ascending=False)
    flags = [
        f"{count:,} of {counted(len(points), 'point')}: {name}. {why}" for (name, why), count in bad.items()
    ]

    answer = f"{counted(len(points), 'point')} over {', '.join(dims)}."
    if results:
        title, values = next(iter(results)), points.iloc[:, 0].reset_index().dropna()
        low, high = (values.loc[place] for place in (values[title].idxmin(), values[title].idxmax()))
        low, high = (
            f"{as_text(end[title])} ({', '.join(f'{dim} {as_text(end[dim])}' for dim in dims)})"
            for end in (low, high)
        )
        answer += f" {title[0].upper()}{title[1:]} runs from {low} to {high}."
    table = Table("points", "", points.drop(columns=[] if any(points["reason"]) else "reason").reset_index())
    return Page(
        f"Sweep of {result.attrs['swept_kind']}", answer, {}, flags, [*_charts(results, status), table]
    )


def _results(result: xr.Dataset) -> Iterator[tuple[str, xr.Dataset]]:
    """The main results by title, each as a `value` and perhaps an `error` over the swept settings alone."""
    dims = sweep_dims(result)
    for name in dict.fromkeys(MAIN_RESULTS.get(result.attrs["swept_kind"], result)):
        if name not in result or result[name].dtype.kind not in "iuf" or result[name].isnull().all():
            continue
        whole, title = xr.Dataset({"value": result[name]}), _title(result[name])
        if "snapshot" in whole.dims:
            whole = whole.where(result["status"] == "ok")
            whole, title = whole.mean("snapshot"), f"{title}, mean of the good fits"
        elif (error := ERRORS.get(str(name), f"{name}_stderr")) in result:
            whole["error"] = result[error]
        others = {dim: size for dim, size in whole.sizes.items() if dim not in dims}
        for places in np.ndindex(*others.values()):
            case = dict(zip(others, places, strict=True))
            labels = [
                f"{dim} {as_text(result[dim][place])}" for dim, place in case.items() if others[dim] > 1
            ]
            if (each := whole.isel(case, drop=True))["value"].notnull().any():
                yield ", ".join([title, *labels]), each


def _title(values: xr.DataArray) -> str:
    long_name = values.attrs.get("long_name", "")
    return str(long_name if 0 < len(long_name) <= 44 else values.name)


def _charts(results: dict[str, xr.Dataset], grid: xr.DataArray) -> Iterator[Chart]:
    """Numeric settings with the most values go along the axes; the rest are held at their middle values."""
    varied = [dim for dim in grid.dims if grid.sizes[dim] > 1] or list(grid.dims[:1])
    varied.sort(key=lambda dim: (grid[dim].dtype.kind not in "iuf", -grid.sizes[dim]))

    def chart(name: str, note: str, draw: Callable[..., None], *free: Hashable) -> Chart:
        held = {dim: grid.sizes[dim] // 2 for dim in grid.dims if dim not in free}
        at = ", ".join(f"{dim} = {as_text(grid[dim][place])}" for dim, place in held.items() if dim in varied)
        panels = [
            Panel(title, partial(draw, each.isel(held).transpose(*free))) for title, each in results.items()
        ]
        return Chart(name, f"At {at}. {note}" if at else note, panels)

    note = "A band, where it shows, is one standard error either side."
    yield chart(f"curves over {varied[0]}", note, _curves, *varied[:2])
    if len(varied) > 1 and min(grid.sizes[dim] for dim in varied[:2]) > 2:
        yield chart("heat maps", "Grey cells have no result.", _heat_map, *varied[:2])
    for dim in varied[2:]:
        yield chart(f"curves over {dim}", note, _curves, dim)


def _curves(result: xr.Dataset, axes: Axes) -> None:
    along, *across = result["value"].dims
    numeric = result[along].dtype.kind in "iuf"
    result = result.sortby(along) if numeric else result
    x = result[along].values if numeric else np.arange(result.sizes[along])
    curves = [result]
    if across:
        curves = [result.isel({across[0]: n}) for n in spread_over(result.sizes[across[0]], MOST_LINES)]
    ordered = across and result[across[0]].dtype.kind in "iuf"
    for place, curve in enumerate(curves):
        colour = colormaps["viridis"](0.85 * place / (len(curves) - 1)) if ordered else f"C{place}"
        label = shortened(as_text(curve[across[0]]), 24) if across else None
        line(
            axes,
            x,
            curve["value"],
            curve.get("error"),
            color=colour,
            label=label,
            markersize=3,
            linestyle="-" if numeric else "",
        )
    bad, values = (np.ravel([curve[name] for curve in curves]) for name in ("bad", "value"))
    every_x, missing = np.tile(x, len(curves)), np.isnan(values)
    marks(
        axes,
        every_x[bad & ~missing],
        values[bad & ~missing],
        "o",
        color=FAULT,
        fillstyle="none",
        markersize=7,
        label="flagged",
    )
    mark_missing(axes, every_x[missing], "no result")
    axes.update_datalim(np.transpose([x, x]), updatey=False)
    if not numeric:
        name_ticks(axes.xaxis, list(result[along].values), most=5, width=12)
    elif len(x) > 2 and x[0] > 0 and x[-1] > 50 * x[0] and x[len(x) // 2] < x[-1] / 5:
        logarithmic(axes, "x")
    axes.set_xlabel(str(along))
    legend(axes, title=across[0] if across else None, title_fontsize=8)


def _heat_map(result: xr.Dataset, axes: Axes) -> None:
    along, across = result["value"].dims
    result = result.sortby([along, across])
    heat_map(axes, result["value"].values.T, list(result[along].values), list(result[across].values))
    marks(axes, *np.nonzero(result["bad"].values), "x", color=FAULT)
    axes.set(xlabel=along, ylabel=across)
