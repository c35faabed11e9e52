"""`fincompute backtest calibration`."""

from pathlib import Path

import xarray as xr

from fincompute.cli.calibrate import minute, notify
from fincompute.cli.chain_options import (
    DEFAULT_FITTING,
    DEFAULT_READING,
    Fitting,
    Reading,
    Repeated,
    job_settings,
)
from fincompute.cli.options import DEFAULTS, Options, execute
from fincompute.cli.output import print_json, print_table
from fincompute.jobs.calibration_backtest import CalibrationBacktestJob

COLUMNS = {
    "rank": ("rank", 1, "d"),
    "in_sample": ("in sample, vol points", 100, ".2f"),
    "next_snapshot": ("next snapshot, vol points", 100, ".2f"),
    "hedging": ("hedging, basis points", 1e4, ".1f"),
    "instability": ("parameter change", 1, ".1%"),
    "failed_fits": ("failed fits", 1, "d"),
}


def backtest_calibration(
    paths: list[Path],
    /,
    *,
    model: Repeated = ("heston", "bates", "vg", "cgmy"),
    reading: Reading = DEFAULT_READING,
    fitting: Fitting = DEFAULT_FITTING,
    options: Options = DEFAULTS,
) -> None:
    """Rank models over a history of chains, against one flat vol.

    Parameters
    ----------
    paths
        Files, folders and globs.
    model
        A model to rank. Repeat it for several.
    """
    settings = job_settings(paths, model, reading, fitting)
    job = CalibrationBacktestJob(**settings, store=options.store, device=options.device)
    show(execute(job, options.cluster), options.json)


def show(result: xr.Dataset, as_json: bool) -> None:
    ranked = result.sortby("rank")
    models = ranked["model"].values.tolist()
    refused = zip(
        *(result[f"refused_{name}"].values for name in ("symbol", "time", "status", "reason")), strict=True
    )
    left_out = [
        f"Left out {symbol} {minute(time)}: {status}. {reason}" for symbol, time, status, reason in refused
    ]
    if as_json:
        ranking = [
            {"model": model} | {name: ranked[name].sel(model=model) for name in COLUMNS} for model in models
        ]
        print_json({"snapshots": result.sizes["snapshot"], "ranking": ranking, "left_out": left_out})
        return
    labels = [f"{model} (flat vol)" if model == result.attrs["baseline"] else model for model in models]
    error, quotes = (ranked[name].sel(measure="next_snapshot") for name in ("bucket_error", "bucket_quotes"))
    for shown, pooled in (("expiry", "moneyness"), ("moneyness", "expiry")):
        points = 100 * ((error**2 * quotes).sum(pooled) / quotes.sum(pooled)) ** 0.5
        cells = [[f"{value:.2f}".replace("nan", "") for value in row] for row in points.values]
        rows = ([label, *row] for label, row in zip(labels, cells, strict=True))
        print_table(
            ["model", *points[shown].values], rows, f"Error on the next snapshot by {shown}, in vol points"
        )
    columns = [
        [f"{value * unit:{form}}" for value in ranked[name].values]
        for name, (_, unit, form) in COLUMNS.items()
    ]
    header = ["model", *(title for title, _, _ in COLUMNS.values())]
    print_table(
        header, zip(labels, *columns, strict=True), f"Ranking over {result.sizes['snapshot']:,} snapshots"
    )
    notify(left_out)
