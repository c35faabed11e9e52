"""`fincompute demo`: the main job on quotes that it makes, then a short turn through the rest."""

import logging
from collections.abc import Mapping
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.calibration.fitted import FittedSurface
from fincompute.cli.running import execute, show
from fincompute.core.errors import AccuracyError, InputError
from fincompute.core.outputs import begins_otherwise, output_file, outside_stores
from fincompute.core.registry import job_class
from fincompute.flows import Session
from fincompute.jobs.calibration.fitted import fitted_model
from fincompute.market.synthetic import made_series
from fincompute.models import Heston
from fincompute.report import write_report
from fincompute.report.terminal import print_table, stdout

STRIKES = (4500, 4750, 5000, 5250, 5500)
DAYS = (45, 90, 180, 365)
ASIAN = {"type": "asian", "strike": 5000, "tau": 0.5, "dates": 26}
KNOCK_IN = {
    "type": "barrier",
    "kind": "put",
    "strike": 5000,
    "tau": 0.5,
    "barrier": 4250,
    "style": "down-and-in",
}


def demo(*, out: Path = Path("fincompute-demo")) -> None:
    """Run the main job on data that it makes.

    Parameters
    ----------
    out
        The folder for the quotes, the stores and the reports.
    """
    outside_stores(out).mkdir(parents=True, exist_ok=True)
    logging.getLogger("fincompute.run").addFilter(lambda _: False)  # the times of such short jobs are noise
    with Session("local") as session, ThreadPool(1) as beside:  # Ctrl-C does not wait for this pool

        def job(kind: str, **settings: Any) -> Any:
            return job_class(kind).checked({"store": out / f"{kind}.zarr", **settings})

        def run(kind: str, **settings: Any) -> xr.Dataset:
            return execute(job(kind, **settings), session)

        _heading("Making a day of option quotes from a known Heston model, while Prefect and Dask start")
        quotes, truth = made_series()
        file = output_file(out / "made-quotes.csv")
        if begins_otherwise(file, ",".join(quotes.columns).encode()):
            raise InputError(f"{file} exists, and is not the demo's. Give --out another folder.")
        quotes.to_csv(file, index=False)
        _heading(f"Calibrating its {len(truth)} snapshots, as a flow")
        _compare(run("calibration", paths=file), truth)
        # The economy has much to compile, which one worker can do while another runs the next jobs.
        economy = beside.apply_async(session.run, [job("economy")])

        _heading("Marking the same quotes with a surface that is free of arbitrage")
        surfaces = run("calibration", paths=file, model="surface", store=out / "surface.zarr")
        _show_surface(surfaces)

        _heading("Pricing two exotics under the day's last Heston fit")
        exotics = {"contract": [ASIAN, KNOCK_IN], "paths": 2**19, "seed": 0}
        show(run("price", calibration=out / "calibration.zarr", **exotics))
        _heading("Value at risk of 20 made stocks, 10,000 in each")
        show(run("var", generated={"stocks": 20}))
        _heading("Solving the bond economy")
        show(economy.get())

    _heading("Reports, to open in a browser")
    for kind in ("surface", "calibration", "price", "var", "economy"):
        stdout.print(write_report(out / f"{kind}.zarr", out / f"{kind}.html"), soft_wrap=True)

    _heading("Next")
    stdout.print("The tutorial goes on from here: docs/tutorial.md, in fincompute's repository.")
    stdout.print("`fincompute warm` compiles every other feature now, so that none waits later.")


def _heading(text: str) -> None:
    stdout.print(f"\n{text}", style="bold cyan", soft_wrap=True)


def _compare(fits: xr.Dataset, truth: Mapping[pd.Timestamp, Heston]) -> None:
    _check(fits)
    names = Heston.parameter_names()
    rows = []
    for row, (time, model) in list(enumerate(truth.items()))[:: len(truth) // 3 - 1]:
        fit = fits.isel(snapshot=row)
        error = f"{100 * float(fit['rmse_vol']):.3f}"
        rows.append([f"{time:%H:%M}", "true", *(f"{value:.4f}" for value in model.values()), ""])
        rows.append(["", "fitted", *(f"{float(fit[name]):.4f}" for name in names), error])
    print_table(["New York", "", *names, "error, vol points"], rows)
    _show_quality(fits)


def _show_surface(fits: xr.Dataset) -> None:
    _check(fits)
    surface = fitted_model(fits)
    assert isinstance(surface, FittedSurface)
    vols = 100 * surface.implied_vol(STRIKES, np.array(DAYS)[:, None] / 365)
    rows = [[str(days), *(f"{vol:.2f}" for vol in row)] for days, row in zip(DAYS, vols, strict=True)]
    print_table(["days", *(f"vol at {strike:,}" for strike in STRIKES)], rows)
    _show_quality(fits)


def _check(fits: xr.Dataset) -> None:
    if (failed := fits["status"] != "ok").any():
        raise AccuracyError(f"{int(failed.sum())} of the demo's fits failed; see `fincompute doctor`.")


def _show_quality(fits: xr.Dataset) -> None:
    inside = float(fits["inside_spread"].mean())
    stdout.print(f"{int(fits['quotes_used'].sum()):,} quotes fitted; {inside:.1%} priced inside bid and ask.")
