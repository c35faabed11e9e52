"""The store, the cost of a batch, flows against threads, and a long history."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks.harness import Figure, best_time, duration, run_command, speedup
from fincompute import open_results
from fincompute.cluster.embedded import start_cluster
from fincompute.core.runner import Round, Run
from fincompute.device.threads import limit_threads
from fincompute.flows import Session
from fincompute.jobs import Job, run_job, sweep_of
from fincompute.jobs.calibration import CalibrationJob
from fincompute.jobs.economy import EconomyJob
from fincompute.jobs.price import PriceJob
from fincompute.jobs.var import VarJob
from fincompute.market.synthetic import made_series
from fincompute.store import Append, Writer

SNAPSHOTS_A_FILE = 500
PEAK_MEMORY = """
import re, sys
from fincompute.jobs import run_job
from fincompute.jobs.calibration import CalibrationJob

def print_peak(*_):
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])

run_job(CalibrationJob(paths=sys.argv[2:], store=sys.argv[1], device="cpu"), progress=print_peak)
print_peak()
"""


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield from start_up(folder)
        with start_cluster("local", cores=2) as cluster, Session(cluster.address) as session:
            yield from overheads(session, folder)
            files = write_chains(folder, 100_000)
            for name, (small, large) in workloads(files).items():
                yield flow_against_threads(name, session, small, large, folder)
        yield from long_history(files, folder)


def start_up(folder: Path) -> Iterator[Figure]:
    xarray = best_time(partial(subprocess.run, [sys.executable, "-c", "import xarray"], check=True))
    yield speedup("`--help`", best_time(partial(run_command, "--help")), xarray, "importing xarray", 1)
    (job := folder / "job.toml").write_text('kind = "var"\ndevice = "cpu"\n[generated]')
    here, flow = (
        best_time(partial(run_command, "run", job, "--cluster", name)) for name in ("none", "local")
    )
    yield Figure("Starting and stopping Prefect and Dask", flow - here, "s")


def overheads(session: Session, folder: Path) -> Iterator[Figure]:
    values = np.random.default_rng(0).random((50, 100))
    rows = xr.Dataset({f"x{number}": ("row", row) for number, row in enumerate(values)})
    with Writer(folder / "ours.zarr", "benchmark") as store:
        commit = best_time(partial(store.commit, {"": Append(rows, "row")}))
    rows.to_zarr(folder / "theirs.zarr", consolidated=False)
    theirs = best_time(partial(rows.to_zarr, folder / "theirs.zarr", append_dim="row", consolidated=False))
    yield speedup("A commit of 50 arrays", commit, theirs, "xarray's append")

    nothing = Round("", abs, range(300), lambda *_: None)
    batch = best_time(lambda: Run(session.workers).complete(nothing)) / 300
    yield Figure("A batch's cost on Dask", 1e3 * batch, "ms", detail="flow, scheduler and workers together")
    yield Figure("GPUs that one run can feed with 1 s batches", 1 / batch, "GPUs", detail="an estimate")
    yield Figure(
        "The same, with such a commit after each", 1 / (batch + commit), "GPUs", detail="an estimate"
    )


def workloads(files: list[Path]) -> dict[str, tuple[Job, Job]]:
    """A small job that loads the kernels, and one of about a minute to time."""
    var = partial(VarJob, model="t", generated={"stocks": 1024}, device="cpu")
    option = {"parameters": {"sigma": 0.2}, "spot": 100, "contract": {"strike": 100, "tau": 1.0}}
    price = partial(PriceJob, **option, method="monte-carlo", seed=0, device="cpu")
    economy = EconomyJob(device="cpu")
    return {
        "calibration": tuple(
            CalibrationJob(paths=some, model=["heston", "vg"], device="cpu") for some in (files[:2], files)
        ),
        "Monte Carlo": (price(paths=10**7), price(paths=10**11)),
        "value at risk": (var(trials=2**18), var(trials=2**24 + 2**22)),
        "a sweep of economies": tuple(
            sweep_of(economy, {"economy.gamma": np.linspace(1, 5, n)}) for n in (8, 1500)
        ),
    }


def flow_against_threads(name: str, session: Session, small: Job, large: Job, folder: Path) -> Figure:
    seconds = []
    for place, run in enumerate((run_job, session.run)):
        with limit_threads(2):
            run(small)
            started = time.perf_counter()
            run(large.model_copy(update={"store": str(folder / f"{name} {place}.zarr")}))
        seconds.append(time.perf_counter() - started)
    threads, flow = seconds
    detail = f"{duration(flow)} on two workers; {duration(threads)} on two threads"
    return Figure(f"A flow's time over threads': {name}", flow / threads, "x", 1.1, True, detail)


def write_chains(folder: Path, snapshots: int) -> list[Path]:
    """Many symbols' series of small chains, a file each."""
    quotes, _ = made_series(SNAPSHOTS_A_FILE, "30s")
    near = quotes["strike"].between(4600, 5400) & (quotes["strike"] % 100 == 0)
    quotes = quotes[near & quotes["maturity"].isin(pd.unique(quotes["maturity"])[1::2])]
    files = [folder / f"S{number:03}.parquet" for number in range(snapshots // SNAPSHOTS_A_FILE)]
    for file in files:
        quotes.assign(symbol=file.stem).to_parquet(file)
    return files


def long_history(files: list[Path], folder: Path) -> Iterator[Figure]:
    history = folder / "history.zarr"
    peaks = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, history, *files]).split()
    quarter, whole = (int(peak) / 1024 for peak in (peaks[len(peaks) // 4], peaks[-1]))
    detail = f"{whole:.0f} MB with the result in memory; {quarter:.0f} MB"
    yield Figure(
        "Peak memory of 100,000 snapshots over that at 25,000", whole / quarter, "x", 1.25, True, detail
    )
    assert (open_results(history)["status"] == "ok").sum() == len(files) * SNAPSHOTS_A_FILE
    yield Figure("Opening their parameter history", best_time(partial(open_results, history)), "s", 1, True)
