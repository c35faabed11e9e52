"""The GPU's loops against their CPU twins: in the simulator or on a card, and as PTX on the stand-in."""

from unittest.mock import patch

import numpy as np
import pytest
import xarray as xr

import fincompute as fc
from fincompute.device.atomics import add_whole
from fincompute.device.choice import choose_device
from fincompute.device.launch import TeamKernel
from fincompute.device.team import lanes
from fincompute.device.threads import limit_threads
from fincompute.economy import Solver, large_population
from fincompute.economy.cohort import rows_of
from fincompute.economy.passes import run_pass
from fincompute.jobs import run_job, sweep_of
from fincompute.jobs.economy import EconomyJob
from tests.economy.passes import STATIONARY, one_pass, start_of
from tests.gpu import run_emulated

pytestmark = pytest.mark.cuda

IMPATIENT = [fc.Economy(0.5, gamma, regime_duration=(2, 3)) for gamma in (1, 2, 3)]
CAPITAL = fc.CapitalEconomy(0.5, 2, delta=0.5, regime_duration=(2, 3))
SMALL = {"tolerance": 1e-2, "points": 20, "periods": 10}
PASSES = {
    "histogram": (IMPATIENT[:1], {}),
    "memory": (IMPATIENT[:1], {"rule": "auto"}),
    "capital": ([CAPITAL], {}),
    "stationary": ([STATIONARY], {}),
    "agents": (IMPATIENT, {"agents": 30}),
}


def assert_same_pass(on_gpu, on_cpu):
    assert (on_gpu.clearing_error < 1e-6).all()
    for ours, expected in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-9)


def in_three_parts():
    return patch.multiple(large_population, FEWEST_AGENTS=30, AGENTS_PER_PART=10)


@pytest.mark.parametrize(("economies", "settings"), PASSES.values(), ids=PASSES)
def test_a_gpu_gives_the_cpus_passes(economies, settings):
    assert_same_pass(*(one_pass(economies, device, **SMALL, **settings) for device in ("cuda", "cpu")))


def test_a_population_in_parts_gives_the_cpus_pass():
    choose_device("cuda")
    spy = patch.object(TeamKernel, "__call__", autospec=True, side_effect=TeamKernel.__call__)
    with in_three_parts(), spy as launch:
        on_gpu = one_pass(IMPATIENT[:2], "cuda", agents=31, **SMALL)
    assert [call.args[2] for call in launch.call_args_list] == [2] + [6, 2, 6] * 10
    assert_same_pass(on_gpu, one_pass(IMPATIENT[:2], agents=31, **SMALL))


def test_a_sweep_on_a_gpu_shares_its_launches():
    choose_device("cuda")
    solver = Solver(wealth_points=10, tolerance=0.05, max_passes=2)
    grid = {"economy.gamma": [1, 1.5]}
    sweeps = [
        sweep_of(EconomyJob(economy=STATIONARY, solver=solver, device=name), grid) for name in ("cuda", "cpu")
    ]
    with patch.object(TeamKernel, "__call__", autospec=True, side_effect=TeamKernel.__call__) as launch:
        on_gpu = run_job(sweeps[0])["pass_mean_price"]
    assert [call.args[2] for call in launch.call_args_list] == [2] * 4
    np.testing.assert_allclose(on_gpu, run_job(sweeps[1])["pass_mean_price"], atol=1e-9, equal_nan=False)


@TeamKernel
def add_all(row, _slot, amounts, totals):
    for i in lanes(amounts.shape[1]):
        add_whole(totals, i % len(totals), amounts[row, i])


AMOUNTS = np.random.default_rng(0).integers(-(2**50), 2**52, (5, 300))


def added_up(device_name):
    device = choose_device(device_name)
    amounts, totals = device.put((AMOUNTS, np.zeros(3, np.int64)))
    add_all(device, len(amounts), amounts, totals)
    return device.get(totals)


def test_whole_numbers_add_up_across_teams():
    assert list(added_up("cuda")) == list(AMOUNTS.reshape(-1, 3).sum(axis=0))


# The usual grid, so that these are the kernels that users run.
SOLVES = {
    "histogram": {"economy": IMPATIENT[1:], "method": "histogram", "periods": 12},
    "agents": {"economy": IMPATIENT[1:], "agents": 700, "periods": 12},
    "capital": {"economy": [CAPITAL], "periods": 12, "wealth_points": 1000, "path": {"periods": 2}},
}
LARGE = {"agents": large_population.FEWEST_AGENTS + 5, "points": 1000, "periods": 10, "tolerance": 1e-2}


def pass_with_failures(device, agents):
    """The first economy has no policy, and the second no price in its fourth period."""
    cohort, trials = start_of(IMPATIENT, **LARGE | {"agents": agents})
    trials.policy[0] = np.nan
    trials.aggregates[1, 3] = np.nan
    return run_pass(cohort, trials, choose_device(device))[0]


def on_the_stand_in():
    results = {"agents": fc.solve_economy(device="cuda", **SOLVES["agents"])}
    with limit_threads(4), patch("fincompute.economy.sizing.FEWEST_IN_A_GPU_BATCH", 1):  # a stream each
        results["histogram"] = fc.solve_economy(device="cuda", **SOLVES["histogram"])
    results["capital"] = fc.solve_economy(device="cuda", **SOLVES["capital"])
    results["sums"] = added_up("cuda")
    results |= {agents: pass_with_failures("cuda", agents) for agents in (0, LARGE["agents"])}
    with patch.object(large_population, "FEWEST_AGENTS", 10**6):
        results["in one part"] = pass_with_failures("cuda", LARGE["agents"])
    return results


@pytest.fixture(scope="module")
def emulated():
    return run_emulated(on_the_stand_in)


def test_the_halves_of_a_sum_carry(emulated):
    assert list(emulated.result["sums"]) == list(AMOUNTS.reshape(-1, 3).sum(axis=0))


@pytest.mark.parametrize("method", SOLVES)
def test_the_ptx_gives_the_cpus_economies(emulated, method):
    on_gpu = emulated.result[method]
    assert (on_gpu["status"] == "ok").all()
    assert on_gpu["device"][0].item().startswith("cuda")
    inexact = ["device", "euler_error_mean", "euler_error_max"]  # logs of differences that are rounding
    on_cpu = fc.solve_economy(device="cpu", **SOLVES[method])
    xr.testing.assert_allclose(on_gpu.drop_vars(inexact), on_cpu.drop_vars(inexact), rtol=0, atol=1e-8)


@pytest.mark.parametrize("agents", [0, LARGE["agents"]])
def test_the_ptx_gives_the_cpus_pass_beside_economies_that_fail(emulated, agents):
    on_gpu = emulated.result[agents]
    assert list(np.isnan(on_gpu.clearing_error)) == [True, True, False]
    assert_same_pass(rows_of(on_gpu, [2]), rows_of(pass_with_failures("cpu", agents), [2]))


def test_a_large_population_has_the_same_bits_in_parts_or_whole(emulated):
    np.testing.assert_equal(
        *(rows_of(emulated.result[name], [2]) for name in (LARGE["agents"], "in one part"))
    )


def test_every_kernel_is_launched_with_its_teams(emulated):
    launched = {(kernel.name, kernel.team_size) for kernel in emulated.kernels if kernel.name != "add_all"}
    by_stage = {(name, size) for name in ("solve_policies", "simulate_histogram") for size in (32, 64, 256)}
    for_agents = {
        (name, 256) for name in ("simulate_agents", "draw_and_tally", "clear_period", "move_agents")
    }
    assert launched >= by_stage | for_agents


def test_the_kernels_are_small_and_tally_in_shared_memory(emulated):
    for kernel in emulated.kernels:
        assert kernel.spilled_bytes <= 1.25 * 100, kernel
        assert kernel.ptx.count("\n") <= 1.25 * 4500, kernel
        assert ".cas." not in kernel.ptx, kernel
        if kernel.name in ("simulate_histogram", "simulate_agents", "draw_and_tally"):
            assert "atom.shared.add.u32" in kernel.ptx, kernel
            assert "ATOMS.CAS" not in kernel.sass, kernel
            assert 2 * (kernel.shared_bytes + 1024) <= 228 * 1024, kernel  # two teams to a multiprocessor
