"""The solver against published answers, the paper's own algorithm, and limiting cases."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import fincompute as fc
from fincompute.economy import Solver
from fincompute.economy.cohort import Specification, form_cohort
from fincompute.jobs import run_job, sweep_of
from fincompute.jobs.economy import EconomyJob
from tests.economy import paper

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "economy.json").read_text())
METHODS = ["agents", "histogram"]


def assert_within_four_errors(result, rule, uncertainty):
    assert result["status"] == "ok"
    misses = np.abs(result["rule"].values.ravel() - rule)
    assert (misses < 4 * np.hypot(result["rule_stderr"].values.ravel(), uncertainty)).all()


def test_the_default_calibration_is_the_references():
    risk, expected = fc.Economy().risk, REFERENCE["default_economy"]
    np.testing.assert_allclose(risk.income.ravel(), expected["income"], rtol=1e-15)
    np.testing.assert_allclose(risk.transition.reshape(4, 4), expected["transition_row_is_today"], atol=1e-15)
    assert fc.Economy().beta == expected["beta"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("periods", [1200, 20_000])
def test_the_rule_is_the_references(method, periods):
    expected = REFERENCE["rule_recession_expansion"]
    result = fc.solve_economy(method=method, periods=periods, rule="current")
    assert_within_four_errors(result, expected["long_run"], expected["uncertainty"])
    noise = (1000 / periods) ** 0.5
    assert result["rule_stderr"].max() < 1.2e-4 * noise
    assert result["r_squared"] == pytest.approx(expected["r_squared"], abs=0.05 * noise)
    assert result["share_constrained"] == pytest.approx(expected["share_constrained"], abs=0.004 * noise)
    assert result["clearing_error"] < 1e-10
    assert result["euler_error_mean"] == pytest.approx(-3.1, abs=0.2)  # at the prices that clear the market
    assert "rule is poor" in result["caution"].item() and "Euler errors are poor" in result["caution"].item()


@pytest.mark.parametrize("method", METHODS)
def test_the_default_rule_gives_the_interest_rate_of_a_rule_on_five_past_regimes(method):
    result = fc.solve_economy(method=method)
    assert result["interest_rate_sd"] == pytest.approx(0.00953, rel=0.015)
    assert result["interest_rate_autocorrelation"] == pytest.approx(0.621, abs=0.02)
    assert result["r_squared"] > 0.998 and result["euler_error_mean"] < -4 and result["caution"] == ""
    assert result["rule"].dims == ("regime",)


def test_the_cost_of_cycles_has_one_sign_and_the_stated_errors_are_the_spread_across_seeds():
    job = EconomyJob(solver={"method": "histogram", "wealth_points": 100}, welfare=True)
    runs = run_job(sweep_of(job, {"solver.seed": list(range(20))}))
    assert 0.001 < runs["cost_of_cycles"].min() < runs["cost_of_cycles"].max() < 0.0025
    assert np.ptp(runs["cost_of_cycles"].values) < 0.0005
    for name in ("cost_of_cycles", "interest_rate_sd", "mean_interest_rate", "wealth_sd", "mean_mpc", "rule"):
        ratio = runs[f"{name}_stderr"].mean("seed") / runs[name].std("seed")
        assert ((ratio > 0.6) & (ratio < 1.8)).all(), name


@pytest.mark.parametrize("method", METHODS)
def test_a_benefit_of_a_third(method):
    expected = REFERENCE["replacement_one_third"]
    result = fc.solve_economy(fc.Economy(replacement=1 / 3), method=method, rule="current")
    assert_within_four_errors(result, expected["rule"], expected["uncertainty"])


@pytest.mark.parametrize("method", METHODS)
def test_a_rule_on_last_and_current_regime(method):
    expected = REFERENCE["rule_on_last_and_current_regime"]
    result = fc.solve_economy(method=method, rule="last_and_current", periods=5000)
    assert result["rule"].dims == ("last_regime", "regime")
    reference_error = result["rule_stderr"].values.ravel() * (5000 / expected["periods"]) ** 0.5
    assert_within_four_errors(result, expected["rule"], reference_error)
    assert result["r_squared"] == pytest.approx(expected["r_squared"], abs=0.005)


@pytest.mark.parametrize("case", REFERENCE["huggett_1993"]["q"])
def test_huggetts_table(case):
    expected = REFERENCE["huggett_1993"]
    gamma, limit = map(float, re.findall(r"[\d.]+", case))
    chain = {"income": expected["income"], "transition": expected["transition"]}
    result = fc.solve_economy(fc.Economy(expected["beta"], gamma, limit, **chain))
    assert result["method"] == "stationary"
    assert result["rule"].item() == pytest.approx(expected["q"][case]["converged"], abs=1e-5)


@pytest.mark.parametrize("case", REFERENCE["no_aggregate_risk"].values())
def test_a_permanent_regime(case):
    alone = fc.solve_economy(fc.Economy(income=case["income"], transition=case["transition"]))
    assert alone["rule"].item() == pytest.approx(case["q"], abs=3e-6)
    twice = fc.Economy(
        income=[case["income"]] * 2, transition=case["transition"], regime_transition=[[0.9, 0.1], [0.3, 0.7]]
    )
    np.testing.assert_allclose(fc.solve_economy(twice, method="histogram")["rule"], case["q"], atol=3e-6)


@pytest.mark.parametrize(
    "chain", [{}, {"income": [0.5, 0.8, 1], "transition": fc.rouwenhorst(3, 0.6, 1).transition}]
)
def test_with_no_borrowing_and_no_bonds_the_price_is_the_keenest_savers(chain):
    economy = fc.Economy(borrowing_limit=0, **chain)
    income = economy.risk.income
    keenest = (economy.beta * (economy.risk.transition * income**-2).sum(axis=(2, 3)) * income**2).max(axis=1)
    result = fc.solve_economy(economy, periods=300)
    np.testing.assert_allclose(result["rule"], keenest, rtol=1e-5)
    assert result["wealth_sd"] < 1e-6


def test_without_risk_of_their_own_households_price_the_bond_as_one():
    output, chances = np.array([0.97, 1.0, 1.02]), fc.rouwenhorst(3, 0.7, 0.1).transition
    result = fc.solve_economy(fc.Economy(0.96, 3, income=output[:, None], transition=chances))
    np.testing.assert_allclose(result["rule"], 0.96 * chances @ output**-3 * output**3, atol=2e-6)


def three_regimes():
    own, aggregate = fc.rouwenhorst(3, 0.7, 0.25), fc.rouwenhorst(3, 0.6, 0.01)
    income = np.outer(aggregate.income, own.income)
    return fc.Economy(
        0.95, 3, 0.6, income=income, transition=own.transition, regime_transition=aggregate.transition
    )


@pytest.mark.parametrize(
    ("economy", "noise"),  # the paper's agents each draw for themselves
    [(fc.Economy(), 5e-4), (fc.Economy(0.96, 1, 0.3, replacement=0.2), 1e-3), (three_regimes(), 3e-3)],
)
def test_the_papers_algorithm_returns_our_rule_and_policy(economy, noise):
    result = fc.solve_economy(economy, periods=240, price_points=40, rule="current")
    rule, prices = result["rule"].values, result["trial_price"].values
    model = paper.model_of(economy, 1000, 40, result["wealth"].values[-1], prices[[0, -1]])
    regimes = form_cohort([Specification(economy, Solver(periods=240))]).history.regimes[0].astype(int)
    table = paper.first_table(model)
    means = paper.mean_prices(model, rule, table, regimes, paper.draw_states(model, regimes, 20_000, 0), 40)
    np.testing.assert_allclose(means, rule, atol=noise)
    ours = result["consumption_table"].values.reshape(table.shape)
    np.testing.assert_allclose(ours[..., :900], table[..., :900], atol=1e-4)


def test_the_stated_error_is_the_spread_across_seeds():
    runs = [
        fc.solve_economy(method="histogram", wealth_points=100, rule="current", seed=seed)
        for seed in range(40)
    ]
    spread = np.std([run["rule"] for run in runs], axis=0)
    np.testing.assert_allclose(np.mean([run["rule_stderr"] for run in runs], axis=0), spread, rtol=0.3)
