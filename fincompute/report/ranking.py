"""A calibration backtest's page."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from fincompute.report.drawing import GREY, bars, legend_above, line, name_ticks, over_time
from fincompute.report.page import Chart, Page, Panel, Table, as_text, counted, formatted
from fincompute.report.source import Source

MEASURES = {
    "next_snapshot": ("Next snapshot, vol points", 100),
    "in_sample": ("In sample, vol points", 100),
    "hedging": ("Hedging, basis points", 1e4),
}


def ranking_page(source: Source) -> Page:
    result = source.data.sortby("rank")
    models = result["model"].values
    rivals = iter(range(len(models)))
    colours = [GREY if model == result.attrs["baseline"] else f"C{next(rivals)}" for model in models]
    labels = [f"{model} (flat vol)" if model == result.attrs["baseline"] else model for model in models]
    result = result.assign_coords(label=("model", labels), colour=("model", colours))
    errors = 100 * result["next_snapshot"].values

    ranking = pd.DataFrame({"rank": result["rank"], "model": labels})
    for name, (title, unit) in MEASURES.items():
        ranking[title.lower()] = formatted(unit * result[name], ".2f")
    ranking["parameter change"] = formatted(result["instability"], ".1%")
    ranking["failed fits"] = result["failed_fits"]
    refused = pd.DataFrame({n: result[f"refused_{n}"] for n in ("symbol", "time", "status", "reason")})

    def panels(draw: Callable[..., None]) -> list[Panel]:
        return [Panel(title, partial(draw, result, name)) for name, (title, _) in MEASURES.items()]

    parts: list[Chart | Table] = [
        Table(
            "ranking",
            "By the error on the next snapshot, with parameters unchanged. Hedging is the gain of a "
            "delta-hedged option, as a share of the forward. Parameter change is the median from fit to fit.",
            ranking,
        ),
        Chart(
            "errors",
            "Root mean squares, over quotes that every model priced.",
            panels(_totals),
        ),
        Chart(
            "errors by bucket",
            "On the next snapshot, in vol points.",
            [Panel(f"By {dim}", partial(_buckets, result, dim)) for dim in ("expiry", "moneyness")],
        ),
        Chart(
            "errors over time",
            "Times are in UTC. Symbols at the same time are pooled.",
            panels(_over_time) if len(np.unique(result["time"])) > 1 else [],
        ),
        Table("snapshots left out", "", refused),
    ]
    answer = (
        f"Over {counted(result.sizes['snapshot'], 'snapshot')}, {labels[0]} best prices the next one, to "
        f"{errors[0]:.2f} vol points."
        + (f" Next is {labels[1]}, at {errors[1]:.2f}." if len(labels) > 1 else "")
    )
    if np.isnan(errors).all():
        answer = "No snapshot was fitted by every model, so they cannot be ranked."
    return Page("Calibration backtest", answer, {}, list(_flags(result, refused)), parts)


def _flags(result: xr.Dataset, refused: pd.DataFrame) -> Iterator[str]:
    for model, failed in result["failed_fits"].to_series().items():
        if failed:
            yield f"{model} has no good fit on {counted(failed, 'snapshot')}, left out of all totals."
    for status, rows in refused.groupby("status"):
        last = rows.iloc[-1]
        yield (
            f"{counted(len(rows), 'snapshot')} left out: {status}. "
            f"For {last['symbol']} {as_text(last['time'])}: {last['reason']}"
        )


def _totals(result: xr.Dataset, measure: str, axes: Axes) -> None:
    errors = MEASURES[measure][1] * result[measure].values
    bars(axes, list(result["label"].values), errors, color=result["colour"].values)
    axes.bar_label(axes.containers[0], fmt="%.2f", padding=3, fontsize=8)  # type: ignore[arg-type]
    axes.margins(x=0.15)


def _each_model(result: xr.Dataset, x: np.ndarray, errors: np.ndarray, axes: Axes, **style: float) -> None:
    """Every other line is dashed, since a model that nests the next may lie right on it."""
    lines = zip(errors, result["label"].values, result["colour"].values, strict=True)
    for place, (error, label, colour) in enumerate(lines):
        line(axes, x, error, label=label, color=colour, linestyle="--" if place % 2 else "-", **style)
    axes.set_ylim(bottom=0)
    legend_above(axes)


def _buckets(result: xr.Dataset, dim: str, axes: Axes) -> None:
    error, quotes = (result[name].sel(measure="next_snapshot") for name in ("bucket_error", "bucket_quotes"))
    pooled = [other for other in quotes.dims if other != dim]
    errors = 100 * ((error**2 * quotes).sum(pooled) / quotes.sum(pooled)) ** 0.5
    _each_model(result, np.arange(result.sizes[dim]), errors.transpose("model", dim).values, axes)
    name_ticks(axes.xaxis, ["\n".join(name.rsplit(" ", 1)) for name in result[dim].values])


def _over_time(result: xr.Dataset, measure: str, axes: Axes) -> None:
    squares = pd.DataFrame(result["snapshot_error"].sel(measure=measure).values ** 2)
    errors = MEASURES[measure][1] * squares.groupby(result["time"].values).mean() ** 0.5
    _each_model(result, errors.index.to_numpy(), errors.to_numpy().T, axes, linewidth=1)
    over_time(axes)
