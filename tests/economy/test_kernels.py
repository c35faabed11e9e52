"""The kernels against slow, obvious versions, and on a GPU against the CPU."""

from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

import fincompute as fc
from fincompute.device.choice import CPU, choose_device
from fincompute.device.launch import TeamKernel
from fincompute.economy.agents import Population, draw_incomes
from fincompute.economy.grid import locate, wealth_grid
from fincompute.economy.iterate import first_iterate, regridded
from fincompute.economy.passes import Trial, run_passes
from fincompute.economy.problem import Problem, Solver
from fincompute.jobs import run_job
from fincompute.jobs.economy import EconomyJob
from fincompute.jobs.sweep import sweep_of
from tests.assembly import assemble_launches

STATIONARY = fc.Economy(0.5, income=[0.3, 1], transition=[[0.5, 0.5], [0.3, 0.7]])


def trial_of(economy, agents=0, tolerance=1e-10, points=40, **settings):
    """A pass from no wealth, under a rule of 1.05."""
    problem = Problem(
        economy, Solver(periods=12, burn_in=2, wealth_points=points, wealth_max=1, seed=1, **settings)
    )
    start = first_iterate(problem)
    start = start._replace(outcome=start.outcome._replace(distribution=start.mass[None]))
    start = regridded(problem, start, stage=2, top=1)
    rule = np.full(len(start.search.best), 1.05)
    return Trial(
        problem, agents, rule, start.wealth, start.outcome.policy, start.mass, start.outcome.prices, tolerance
    )


def youngs_prices(trial, policy):
    economy, wealth, mass, prices = trial.problem.economy, trial.wealth, trial.mass, []

    def bonds(q, z):
        cash_needed = policy[z] * q ** (1 / economy.gamma) + q * wealth
        return np.array(
            [
                np.interp(wealth + y, cash, wealth)
                for y, cash in zip(economy.risk.income[z], cash_needed, strict=True)
            ]
        )

    for last, z in zip(trial.problem.regimes, trial.problem.regimes[1:], strict=False):
        joint = economy.risk.transition[last, :, z]
        mass = (joint / joint.sum(axis=1, keepdims=True)).T @ mass
        prices.append(brentq(lambda q, z, mass: (mass * bonds(q, z)).sum(), 0.5, 2, (z, mass), xtol=1e-14))
        lotteries = [np.interp(bonds(prices[-1], z), wealth, hat) for hat in np.eye(len(wealth))]
        mass = np.einsum("jei,ei->ej", lotteries, mass)
    return prices


def test_the_histogram_is_youngs():
    [outcome] = run_passes([trial := trial_of(fc.Economy(regime_duration=(2, 3)))], CPU)
    np.testing.assert_allclose(outcome.prices, youngs_prices(trial, outcome.policy), atol=1e-10)


def test_many_agents_approach_the_histogram():
    trial = trial_of(fc.Economy(regime_duration=(2, 3)), points=2000)
    histogram, agents = run_passes([trial, trial._replace(agents=400_000)], CPU)
    np.testing.assert_allclose(agents.prices, histogram.prices, atol=1e-4)


@given(st.integers(10, 100_000), st.floats(0.01, 1000))
def test_positions_on_the_grid_give_the_holdings_back(points, top):
    wealth = wealth_grid(-0.5, top, points)
    holdings = np.append(wealth[:: points // 10], np.random.default_rng(0).uniform(-0.5, top, 100))
    locate(wealth, holdings, positions := np.empty_like(holdings))
    assert 0 <= positions.min() <= positions.max() < points - 1
    np.testing.assert_allclose(
        np.interp(positions, np.arange(points), wealth), holdings, atol=1e-6 * top / points
    )


def test_each_agent_follows_the_chain_and_the_counts_are_exact():
    chances = np.array([[0.2, 0.5, 0.3], [0.0, 0.0, 0.0], [0.1, 0.0, 0.9]])
    before = Population(np.arange(60.0), np.array([0, 24, 24, 60]))
    landed = np.zeros((60, 3))
    for period in range(4000):
        after = Population(np.empty(60), np.zeros(4, np.int64))
        draw_incomes(7, period, chances, before, after)
        assert sorted(after.positions) == list(range(60))
        assert np.abs(np.diff(after.starts) - np.diff(before.starts) @ chances).max() < 2
        landed[after.positions.astype(int), np.repeat(range(3), np.diff(after.starts))] += 1
    np.testing.assert_allclose(landed / 4000, chances.repeat([24, 0, 36], axis=0), atol=0.035)


@pytest.mark.cuda
def test_a_gpu_gives_the_cpus_passes():
    small = partial(trial_of, tolerance=1e-2, points=20)
    impatient = [fc.Economy(0.5, gamma, regime_duration=(2, 3)) for gamma in (1, 2, 3)]
    trials = [small(economy, agents=30) for economy in impatient]
    trials += [small(impatient[0], rule="last_and_current"), small(STATIONARY)]
    for on_gpu, on_cpu in zip(
        run_passes(trials, choose_device("cuda")), run_passes(trials, CPU), strict=True
    ):
        assert on_gpu.clearing_error < 1e-6
        for ours, expected in zip(on_gpu, on_cpu, strict=True):
            np.testing.assert_allclose(ours, expected, atol=1e-9)


@pytest.mark.cuda
def test_a_sweep_on_a_gpu_shares_its_launches():
    choose_device("cuda")
    solver, grid = Solver(wealth_points=10, tolerance=0.05, max_passes=2), {"economy.gamma": [1, 1.5]}
    sweeps = [
        sweep_of(EconomyJob(economy=STATIONARY, solver=solver, device=name), grid) for name in ("cuda", "cpu")
    ]
    with patch.object(TeamKernel, "__call__", autospec=True, side_effect=TeamKernel.__call__) as launch:
        on_gpu = run_job(sweeps[0])["pass_mean_price"]
    assert [call.args[2] for call in launch.call_args_list] == [2] * 4
    np.testing.assert_allclose(on_gpu, run_job(sweeps[1])["pass_mean_price"], atol=1e-9, equal_nan=False)


@pytest.mark.cuda
def test_the_kernels_assemble_for_sm_90():
    kernels = assemble_launches(lambda: fc.solve_economy(device="cpu", periods=50, wealth_points=50))
    assert {kernel.name: kernel.spilled_bytes for kernel in kernels} == {"solve_policies": 0, "simulate": 0}
