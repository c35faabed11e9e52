"""Reports and exports of large results: time, page size and memory."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import fincompute as fc
from benchmarks.harness import Figure, best_time, run_command, speedup
from fincompute.economy.settings import Solver
from fincompute.jobs import run_job, sweep_of
from fincompute.jobs.calibration.history import History
from fincompute.jobs.economy import EconomyJob
from fincompute.jobs.var import VarJob
from fincompute.jobs.var.settings import MadeMarket
from fincompute.market.synthetic import made_series
from fincompute.report import export_results, write_report

DAY = 50
PEAK_MEMORY = """
import sys
from fincompute.report import write_report
write_report(*sys.argv[1:])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def made_history(path: Path, snapshots: int) -> Path:
    """A day of fits, of about 100 quotes each, repeated on later days."""
    quotes = made_series(DAY)[0]
    day = fc.calibrate(fc.read_chains(quotes[quotes["strike"] % 200 == 0]), "heston")
    day = day.drop_vars(["fit_key", "quote_key", "quote"])  # a store holds no keys
    days = min(100, snapshots // DAY)
    block = day.isel({dim: np.tile(np.arange(size), days) for dim, size in day.sizes.items()})
    shifts = np.arange(days).repeat(DAY) * np.timedelta64(1, "D")
    with History(path) as history:
        for first in range(0, snapshots // DAY, days):
            history.append(block.assign(time=block["time"] + shifts + np.timedelta64(first, "D")))
    return path


def measure() -> Iterator[Figure]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        page, small = folder / "report.html", made_history(folder / "small.zarr", 100)
        large = made_history(folder / "large.zarr", 100_000)
        run_job(
            VarJob(
                generated=MadeMarket(stocks=1024),
                model="gbm",
                trials=2**16,
                store=f"{folder}/var.zarr",
            )
        )
        economy = EconomyJob(solver=Solver(method="histogram", periods=300), store=f"{folder}/sweep.zarr")
        grid = {
            "economy.beta": np.linspace(0.95, 0.98, 20),
            "economy.borrowing_limit": np.linspace(0.3, 1, 10),
        }
        run_job(sweep_of(economy, grid))

        for title, store in (
            ("100 snapshots", small),
            ("100,000 snapshots", large),
            ("VaR of 1,024 stocks", folder / "var.zarr"),
            ("sweep of 200 economies", folder / "sweep.zarr"),
        ):
            seconds = best_time(partial(write_report, store, page))
            yield Figure(
                f"Report, {title}", seconds, "s", detail=f"a page of {page.stat().st_size / 1e6:.2f} MB"
            )
        command = best_time(partial(run_command, "report", small, page), warm=False, budget=5)
        yield Figure("Report, 100 snapshots, by the command", command, "s")
        peak = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, large, page])
        yield Figure("Report, 100,000 snapshots: peak memory", int(peak) / 1e3, "MB")
        yield from _exports(made_history(folder / "medium.zarr", 5000), folder)


def _exports(store: Path, folder: Path) -> Iterator[Figure]:
    def by_pandas() -> None:
        fits = fc.open_results(store, quotes=True)
        fits.drop_dims("snapshot").to_dataframe().to_csv(folder / "theirs.csv", index=False)

    csv, parquet = (
        best_time(partial(export_results, store, folder / name, table="quotes", overwrite=True))
        for name in ("quotes.csv", "quotes.parquet")
    )
    title = f"Export of {fc.open_results(store)['quotes_used'].sum().item():,} quotes"
    yield speedup(f"{title} as CSV", csv, best_time(by_pandas, warm=False), "pandas, without the fits' keys,")
    yield Figure(f"{title} as Parquet", parquet, "s")
