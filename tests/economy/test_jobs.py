"""Economies and estimation as jobs, flows and commands."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import xarray as xr

import fincompute as fc
from fincompute.cli import main
from fincompute.jobs import load_job, run_job
from fincompute.jobs.economy import EconomyJob
from fincompute.jobs.economy.sweeper import EconomySweeper
from fincompute.jobs.estimation import EstimationJob
from fincompute.jobs.sweep import sweep_of
from fincompute.jobs.sweep.blocks import Block
from fincompute.store import Reader
from tests.economy import stopped

CONF = Path(__file__).parents[2] / "conf"
SMALL = {"periods": 300, "wealth_points": 200, "agents": 1000}
ECONOMIES = [fc.Economy(), fc.Economy(**fc.rouwenhorst(3, 0.8, 0.2)._asdict()), fc.Economy(gamma=5)]
MOMENTS = {"wealth_sd": 0.2, "mean_interest_rate": -0.01}


def rounds_of(job, stop_after=None):
    """The job's result and the messages of its rounds; or only those, if Ctrl-C is pressed in one."""
    messages = []

    def progress(message, done, _total):
        if done == 0:
            if len(messages) == stop_after:
                raise KeyboardInterrupt
            messages.append(message)

    try:
        return run_job(job, progress=progress), messages
    except KeyboardInterrupt:
        return None, messages


@pytest.mark.parametrize("stop_after", [2, 7, 10])
def test_a_stopped_run_carries_on_from_its_last_pass_to_the_same_result(tmp_path, stop_after):
    job = EconomyJob(economy=ECONOMIES, solver=SMALL, store=tmp_path / "economy.zarr")
    rounds_of(job, stop_after)
    assert fc.open_results(job.store)["status"] == "unfinished"
    assert Reader(job.store).read("history")["pass_number"].max() == stop_after
    resumed, messages = rounds_of(job)
    assert messages[0].startswith(f"Pass {stop_after + 1}")
    xr.testing.assert_equal(resumed, fc.solve_economy(ECONOMIES, **SMALL))
    assert Reader(job.store).size("row", "history") == resumed["passes"].sum()
    xr.testing.assert_equal(fc.open_results(job.store), resumed)


def test_a_stopped_estimation_carries_on_to_the_same_result(tmp_path):
    job = EstimationJob(moments=MOMENTS, solver=SMALL, store=tmp_path / "estimation.zarr")
    _, before = rounds_of(job, stop_after=3)
    resumed, after = rounds_of(job)
    assert [message[:6] for message in (before[-1], after[0])] == ["Step 1", "Step 2"]
    xr.testing.assert_equal(resumed, fc.estimate_economy(MOMENTS, **SMALL))
    xr.testing.assert_equal(fc.open_results(job.store), resumed)


def test_a_drawn_seed_is_recorded_kept_on_resuming_and_shared_by_a_sweep(tmp_path):
    job = EconomyJob(solver=SMALL | {"seed": None}, store=tmp_path / "economy.zarr")
    rounds_of(job, stop_after=3)
    resumed = run_job(job)
    xr.testing.assert_equal(resumed, fc.solve_economy(seed=resumed.attrs["seed"], **SMALL))
    swept = run_job(sweep_of(job.model_copy(update={"store": None}), {"economy.gamma": [1, 2]}))
    assert swept.attrs["seed"] != resumed.attrs["seed"]
    np.testing.assert_array_equal(*swept["regime_path"].values)


def test_a_call_takes_one_round_unless_it_has_a_store(tmp_path):
    plain, stored = [], []
    fc.solve_economy(progress=lambda message, *_: plain.append(message), **SMALL)
    fc.solve_economy(progress=lambda message, *_: stored.append(message), store=tmp_path / "s", **SMALL)
    assert set(plain) == {"Solving"}
    assert stored[0].startswith("Pass 1") and len(set(stored)) > 5


def test_a_run_carries_on_in_other_batches(tmp_path):
    economies = [fc.Economy(gamma=gamma) for gamma in (1, 2, 3, 5, 8)]
    job = EconomyJob(economy=economies, solver=SMALL, store=tmp_path / "economy.zarr")
    for size, passes in ((3, 6), (2, 8), (5, None)):
        with patch("fincompute.jobs.economy.batches.batch_size", return_value=size):
            resumed, _ = rounds_of(job, passes)
    xr.testing.assert_equal(resumed, fc.solve_economy(economies, **SMALL))
    assert Reader(job.store).size("row", "history") == resumed["passes"].sum()


@pytest.mark.parametrize("kind", stopped.JOBS)
def test_a_store_that_the_first_release_left_unfinished_is_kept_and_computed_again(tmp_path, kind):
    shutil.unpack_archive(stopped.ARCHIVE, tmp_path)
    job = stopped.JOBS[kind].model_copy(update={"store": str(tmp_path / f"{kind}.zarr")})
    xr.testing.assert_equal(run_job(job), run_job(stopped.JOBS[kind]))
    assert list(Path(job.store).glob("revision_0/*/zarr.json"))


def test_a_stopped_sweep_carries_on_to_the_same_result(tmp_path):
    grid = {"economy.gamma": [1, 2, 5], "solver.wealth_points": [50, 60], "solver.seed": [1, 2]}
    job = sweep_of(EconomyJob(solver=SMALL, store=tmp_path / "sweep.zarr"), grid)
    with patch.object(EconomySweeper, "batch_size", return_value=7):
        stopped.run_counting(job, stop_after=1)
    resumed, batches = stopped.run_counting(job)
    assert len(batches) == 1
    xr.testing.assert_identical(resumed, run_job(job.model_copy(update={"store": None})))


@pytest.mark.parametrize(
    "grid",
    [
        {"economy.gamma": [1, 2, 5], "solver.seed": [1, 2]},
        {"economy.borrowing_limit": [0.4, 12, 100], "solver.rule": ["current", "last_and_current"]},
        {"solver.max_passes": [2, 3], "solver.seed": [4]},
    ],
)
def test_a_sweep_in_blocks_is_that_of_its_points_one_by_one(grid):
    def one_by_one(_sweeper, points):
        alone = [fc.solve_economy([point.economy], **vars(point.solver)) for point in points]
        return [Block.of([number], result.isel(economy=0)) for number, result in enumerate(alone)]

    job = sweep_of(EconomyJob(solver=SMALL), grid)
    with patch.object(EconomySweeper, "compute", one_by_one):
        expected = run_job(job)
    xr.testing.assert_identical(run_job(job), expected)


def test_a_flow_gives_the_same_economies_and_estimates(flow_session):
    for job in (EconomyJob(economy=ECONOMIES, solver=SMALL), EstimationJob(moments=MOMENTS, solver=SMALL)):
        xr.testing.assert_equal(flow_session.run(job), run_job(job))


def test_a_sweep_over_models_solves_each():
    result = run_job(sweep_of(EconomyJob(solver=SMALL), {"model": ["bond", "capital"]}))
    assert list(result["mean_capital"].notnull().values) == [False, True]
    assert result["mean_interest_rate"][0] < 0 < result["mean_interest_rate"][1]


def test_a_sweep_names_the_points_that_have_no_equilibrium():
    result = run_job(sweep_of(EconomyJob(solver=SMALL), {"economy.borrowing_limit": [0.4, 12, 100]}))
    assert list(result["status"].values) == ["ok", "limit_not_repayable", "failed"]
    assert "cannot be repaid" in result["failure"].values[2]
    alone = fc.solve_economy(fc.Economy(borrowing_limit=0.4), **SMALL)
    assert list(result["rule"].values[0]) == list(alone["rule"].values)


@pytest.mark.parametrize("name", ["economy", "economy-sweep", "estimation"])
def test_the_job_files_run_as_they_stand(name, capsys):
    main(["run", str(CONF / f"{name}.toml"), "--cluster", "none"])
    assert "ok" in capsys.readouterr().out.split()


def test_the_job_file_of_a_reform_gives_its_store_a_page_and_tables(tmp_path):
    job = load_job(
        CONF / "capital.toml", solver={"periods": 600, "wealth_points": 80}, store=str(tmp_path / "s")
    )
    result = run_job(job)
    assert (result["impulse_status"], result["path_status"]) == ("ok", "ok")
    xr.testing.assert_equal(fc.open_results(job.store), result)
    assert {"impulse response", "transition"} < fc.plots(job.store).keys()
    assert "by_horizon.csv" in [file.name for file in fc.export_results(job.store, tmp_path / "tables")]


def test_a_misspelt_parameter_is_refused_before_any_work(tmp_path):
    (path := tmp_path / "job.toml").write_text('kind = "economy"\n[economy]\nborowing_limit = 1')
    with pytest.raises(fc.InputError, match="did you mean 'borrowing_limit'"):
        load_job(path)


def test_the_command_prints_the_python_calls_rule(capsys):
    main(["economy", "--gamma", "3", "--method", "histogram", "--periods", "300", "--json"])
    printed = json.loads(capsys.readouterr().out)
    expected = fc.solve_economy(fc.Economy(gamma=3), method="histogram", periods=300)
    assert (printed["status"], printed["rule"]) == ("ok", list(expected["rule"].values))
    main(["economy", "--rule", "last_and_current", "--periods", "300"])
    assert "recession to expansion" in capsys.readouterr().out


def test_the_estimate_command_prints_the_python_calls_estimate(capsys):
    moments = [f"--moments={name}={value}" for name, value in MOMENTS.items()]
    main(["estimate", *moments, "--parameters", "beta=0.9:0.99", "--periods", "300", "--json"])
    expected = fc.estimate_economy(MOMENTS, {"beta": (0.9, 0.99)}, periods=300)
    assert json.loads(capsys.readouterr().out)["beta"] == expected["beta"]


def test_the_command_takes_a_chain_as_json(capsys):
    chain = ["--income", "[0.1, 1]", "--transition", "[[0.5, 0.5], [0.075, 0.925]]"]
    main(["economy", "--beta", "0.99322", "--gamma", "1.5", "--borrowing-limit", "2", *chain])
    assert "1.01278" in capsys.readouterr().out


def test_the_command_fails_when_the_run_does_not_converge(capsys):
    with pytest.raises(SystemExit, match="1"):
        main(["economy", "--max-passes", "2", "--json"])
    printed = capsys.readouterr()
    assert json.loads(printed.out)["rule"] == [None, None]
    assert "not_converged" in printed.err
