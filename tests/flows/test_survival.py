"""Every workload ends with the same result after a lost worker, SIGKILL, and a full disk."""

import errno
import os
import signal
import subprocess
import sys

import pytest
import xarray as xr

from fincompute import open_results
from fincompute.jobs import load_job, run_job
from fincompute.jobs.calibration import fitting
from fincompute.jobs.calibration_backtest import plan as backtest_plan
from fincompute.market.synthetic import made_series
from fincompute.store.errors import WriteError

JOBS = {
    "calibration": 'kind = "calibration"\npaths = "chains.parquet"\nmodel = ["heston", "vg", "bs"]',
    "calibration-backtest": 'kind = "calibration-backtest"\npaths = "chains.parquet"\nmodel = "bs"',
    "price": """
        kind = "price"
        model = "bs"
        parameters = {sigma = 0.2}
        spot = 100
        contract = {strike = 100, tau = 1.0}
        method = "monte-carlo"
        paths = 600_000_000
        seed = 0
    """,
    "var": 'kind = "var"\nmodel = "gbm"\ntrials = 3_200_000\n[generated]\nstocks = 64',
    "var-backtest": 'kind = "var-backtest"\n[generated]\nstocks = 5\ndays = 8000',
    "economy": 'kind = "economy"\n[solver]\nmethod = "histogram"\nperiods = 300',
    "estimation": """
        kind = "estimation"
        moments = {mean_interest_rate = -0.01}
        parameters = {beta = [0.95, 0.99]}
        solver = {periods = 200}
    """,
    "sweep": """
        kind = "var"
        generated = {stocks = 5}
        sweep = {level = [0.95, 0.99, 7.0], horizon = [1, 5]}
    """,
}
BEFORE_THE_KILL = 2
KILLED_RUN = f"""
import itertools, os, signal, sys
from fincompute.jobs import load_job
from fincompute.jobs import run_job

combined = itertools.count(1)

def progress(_message, done, _total):
    if done and next(combined) == {BEFORE_THE_KILL}:
        os.kill(os.getpid(), signal.SIGKILL)

run_job(load_job(sys.argv[1], store=sys.argv[2], device="cpu"), progress=progress)
"""


class Count:
    """A progress callback that counts batches."""

    batches = 0

    def __call__(self, _message, done, _total):
        self.batches += done > 0


@pytest.fixture(scope="module", params=JOBS)
def undisturbed(request, tmp_path_factory):
    """A job's file, its stored result, and how many batches it took."""
    folder = tmp_path_factory.mktemp("job")
    (file := folder / "job.toml").write_text(JOBS[request.param])
    if "chains.parquet" in JOBS[request.param]:
        made_series(40 if request.param == "calibration" else 600, "30s")[0].to_parquet(
            folder / "chains.parquet"
        )
    run_job(load_job(file, store=folder / "store", device="cpu"), progress=(count := Count()))
    assert count.batches > BEFORE_THE_KILL
    return file, open_results(folder / "store", quotes=True, superseded=True), count.batches


def assert_same(store, expected):
    xr.testing.assert_identical(open_results(store, quotes=True, superseded=True), expected)


def test_killing_a_worker_changes_no_number(undisturbed, flow_session, tmp_path):
    (file, expected, _), client = undisturbed, flow_session.workers.client
    client.wait_for_workers(2, timeout=60)
    victims = [min(client.run(os.getpid).values())]

    def kill(_message, done, _total):
        if done and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    flow_session.run(load_job(file, store=tmp_path / "store", device="cpu"), kill)
    assert_same(tmp_path / "store", expected)


def no_space(_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def rows_made(monkeypatch, module, name):
    """A list that gains the number of rows that each call of a function gives."""
    real, counts = getattr(module, name), []

    def counted(*arguments):
        rows = real(*arguments)
        counts.append(len(rows["time"]))
        return rows

    monkeypatch.setattr(module, name, counted)
    return counts


def test_after_sigkill_and_a_full_disk_only_what_is_missing_is_done(undisturbed, tmp_path, monkeypatch):
    (file, expected, batches), store = undisturbed, tmp_path / "store"
    assert subprocess.run([sys.executable, "-c", KILLED_RUN, file, store]).returncode == -signal.SIGKILL
    left, job = xr.open_datatree(store, engine="zarr").load(), load_job(file, store=store, device="cpu")
    assert left.attrs.get("job_state") != "finished"

    with pytest.MonkeyPatch.context() as patch, pytest.raises(WriteError, match="No space left"):
        patch.setattr(os, "fsync", no_space)
        run_job(job)
    xr.testing.assert_identical(xr.open_datatree(store, engine="zarr").load(), left)

    fitted = rows_made(monkeypatch, fitting, "fit_runs")
    scored = rows_made(monkeypatch, backtest_plan, "score_runs")
    run_job(job, progress=(count := Count()))
    # Fits are cut into batches afresh on each run, so their rows are counted.
    if job.kind == "calibration":
        assert 0 < left["time"].size == expected["time"].size - sum(fitted)
    elif job.kind == "calibration-backtest":
        assert 0 < left["scores/time"].size == expected.attrs["snapshots"] - sum(scored)
    else:
        assert count.batches == batches - BEFORE_THE_KILL
    assert_same(store, expected)
