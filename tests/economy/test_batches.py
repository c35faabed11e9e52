"""Batches cost next to no Python an economy, and `auto` goes by the size of the work."""

import sys
import threading
from unittest.mock import patch

import numpy as np
import pytest

import fincompute as fc
from fincompute.device.base import CPU
from fincompute.device.threads import limit_threads
from fincompute.economy import Solver
from fincompute.economy.cohort import Specification
from fincompute.jobs import run_job, sweep_of
from fincompute.jobs.economy import EconomyJob
from fincompute.jobs.estimation import EstimationJob
from fincompute.jobs.estimation.trials import simulated_moments

TINY = {"periods": 60, "wealth_points": 120, "agents": 100}
MOMENTS = {"wealth_sd": 0.2, "mean_interest_rate": -0.01}


def python_calls(work):
    """How many functions, built-in ones included, it calls in this thread and those that it starts."""
    calls = 0

    def count(_frame, event, _argument):
        nonlocal calls
        calls += event in ("call", "c_call")

    threading.setprofile(count)
    sys.setprofile(count)
    try:
        with limit_threads(1):
            work()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return calls


def solving(gammas):
    fc.solve_economy([fc.Economy(gamma=gamma) for gamma in gammas], **TINY)


def with_capital(gammas):
    fc.solve_economy(
        [fc.CapitalEconomy(0.9, gamma, delta=0.1) for gamma in gammas], **TINY | {"wealth_points": 40}
    )


def as_a_job(gammas):
    run_job(EconomyJob(economy=[{"gamma": gamma} for gamma in gammas], solver=TINY))


def estimating(gammas):
    solver = Solver(**TINY)
    simulated_moments(
        [Specification(fc.Economy(gamma=gamma), solver) for gamma in gammas],
        [(name, name) for name in MOMENTS],
        CPU,
    )


def sweeping(gammas):
    run_job(sweep_of(EconomyJob(solver=TINY), {"economy.gamma": gammas}))


@pytest.mark.parametrize(
    ("work", "most"),
    [(solving, 150), (with_capital, 150), (as_a_job, 150), (estimating, 150), (sweeping, 300)],
)
def test_an_added_economy_takes_few_python_calls(work, most):
    few, many = (np.linspace(1, 5, count).tolist() for count in (12, 60))
    work(many)  # compiles
    work(few)  # and after its imports, the BLAS libraries are sought once more
    added = python_calls(lambda: work(many)) - python_calls(lambda: work(few))
    assert added / (len(many) - len(few)) < most


MANY = [fc.Economy(gamma=gamma) for gamma in np.linspace(1, 5, 1000)]


@pytest.mark.parametrize(
    ("job", "device"),
    [
        (EconomyJob(), "cpu"),
        (EconomyJob(solver={"periods": 1_000_000}), "cpu"),
        (EconomyJob(solver={"wealth_points": 100_000}), "cpu"),
        (EconomyJob(economy=MANY[:20]), "cpu"),
        (EconomyJob(economy=MANY), "auto"),
        (EconomyJob(economy=MANY, device="cpu"), "cpu"),
        (EconomyJob(solver={"agents": 1_000_000}), "auto"),
        (EconomyJob(device="cuda"), "cuda"),
        (EstimationJob(moments=MOMENTS), "cpu"),
        (EstimationJob(moments=MOMENTS, solver={"method": "agents", "agents": 1_000_000}), "auto"),
        (sweep_of(EconomyJob(), {"economy.gamma": [1, 2, 3]}), "cpu"),
        (sweep_of(EconomyJob(), {"economy.gamma": np.linspace(1, 5, 1000)}), "auto"),
    ],
)
def test_auto_leaves_only_large_work_to_a_gpu(job, device):
    assert job.settled_device == device


def test_small_calls_do_not_look_for_a_gpu_and_large_ones_do():
    with patch("fincompute.device.choice.has_gpu", side_effect=LookupError):
        assert fc.solve_economy(**TINY)["device"] == "cpu"
        assert fc.estimate_economy(MOMENTS, **TINY).attrs["device"] == "cpu"
        assert run_job(sweep_of(EconomyJob(solver=TINY), {"economy.gamma": [1, 2]}))["device"][0] == "cpu"
        with pytest.raises(LookupError):
            fc.solve_economy(MANY)
        with pytest.raises(LookupError):
            fc.estimate_economy(MOMENTS, method="agents", agents=1_000_000)
