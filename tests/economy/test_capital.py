"""The economy with capital, against reference answers, closed forms and sequence-jacobian's."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fincompute as fc
from tests.economy import aiyagari
from tests.economy.krusell_smith import REFERENCE, economy_of, misses

SMALL = {"periods": 900, "wealth_points": 150}


@pytest.mark.parametrize("method", ["histogram", "agents"])
@pytest.mark.parametrize("case", REFERENCE)
def test_the_reference_economies(case, method):
    result = fc.solve_economy(economy_of(case), method=method, seed=3)
    assert (result["status"], result["caution"]) == ("ok", "")
    assert all(miss < 1 for miss in misses(case, result).values()), misses(case, result)
    assert result["wealth_gini"] == pytest.approx(REFERENCE[case]["results"]["wealth_gini"], abs=0.02)
    taxes = result["tax_rate"].groupby(result["regime_path"]).mean()
    np.testing.assert_allclose(taxes, REFERENCE[case]["calibration"]["tax_rate"], rtol=1e-7)


def test_the_defaults_are_those_of_the_comparison_of_methods():
    expected = economy_of("jedc_2010").as_table()
    assert fc.CapitalEconomy().as_table() == expected | {
        "time_endowment": pytest.approx(expected["time_endowment"])
    }


def test_with_log_utility_full_depreciation_and_no_risk_of_their_own_households_save_a_share_of_output():
    productivity = np.array([0.95, 1.0, 1.08])
    chain = {"income": [[1]] * 3, "transition": fc.rouwenhorst(3, 0.7, 1).transition}
    result = fc.solve_economy(
        fc.CapitalEconomy(0.95, delta=1, productivity=productivity, **chain), periods=600
    )
    np.testing.assert_allclose(result["rule_slope"], 0.36, atol=1e-3)  # Brock and Mirman (1972)
    np.testing.assert_allclose(
        result["resting_capital"], (0.36 * 0.95 * productivity) ** (1 / 0.64), rtol=2e-4
    )


def test_aiyagaris_equilibrium_is_sequence_jacobians():
    result = fc.solve_economy(aiyagari.ECONOMY)
    for name, value in aiyagari.ANSWER["steady"].items():
        assert result[name] == pytest.approx(value, rel=1e-3), name


def test_what_is_consumed_and_invested_is_what_is_produced():
    result = fc.solve_economy(fc.CapitalEconomy(0.97, 2, 1, replacement=0.4), sample_agents=3, **SMALL)
    capital, output, consumption = (
        result[name].values for name in ("capital", "output", "aggregate_consumption")
    )
    np.testing.assert_allclose((consumption - output - 0.975 * capital)[:-1], -capital[1:], rtol=1e-9)
    np.testing.assert_allclose(result["interest_rate"], 0.36 * output / capital - 0.025, rtol=1e-10)
    cash = (1 + result["interest_rate"].values) * result["agent_wealth"].values + result[
        "agent_income"
    ].values
    np.testing.assert_allclose(
        (cash - result["agent_consumption"].values)[:, :-1], result["agent_wealth"][:, 1:]
    )


def test_inequality_and_the_propensity_to_consume_are_those_of_the_distribution():
    result = fc.solve_economy(aiyagari.ECONOMY, wealth_points=200)
    wealth, mass = result["wealth"].values, result["distribution"].sum(["regime", "income_state"]).values
    gini = mass @ np.abs(wealth[:, None] - wealth) @ mass / (2 * mass @ wealth)
    lorenz = np.interp([0.5, 0.9, 0.99], mass.cumsum(), (mass * wealth).cumsum() / (mass @ wealth))
    names = ["wealth_gini", "wealth_share_bottom_50", "wealth_share_top_10", "wealth_share_top_1"]
    np.testing.assert_allclose(result[names].to_array(), [gini, lorenz[0], *(1 - lorenz[1:])], rtol=1e-6)
    slopes = np.gradient(result["consumption"].values, wealth, axis=2) / (
        1 + result["mean_interest_rate"].item()
    )
    assert result["mean_mpc"] == pytest.approx((slopes * result["distribution"].values).sum(), rel=0.01)


@pytest.mark.parametrize(
    ("types", "shares"),
    [
        ({"beta": (0.93, 0.96), "beta_shares": (0.7, 0.3)}, [0.7, 0.3]),
        ({"beta": (0.93, 0.96), "beta_transition": [[0.99, 0.01], [0.03, 0.97]]}, [0.75, 0.25]),
        ({"beta": 0.945, "beta_spread": 0.015}, [1 / 3] * 3),
    ],
)
def test_each_type_keeps_its_own_euler_equation_and_the_patient_hold_more(types, shares):
    result = fc.solve_economy(aiyagari.ECONOMY.model_copy(update=types), wealth_points=200)
    mass = result["distribution"].values.reshape(len(shares), -1, 200).sum(axis=1)
    np.testing.assert_allclose(mass.sum(axis=1), shares, rtol=1e-6)
    assert (np.diff(mass @ result["wealth"].values / shares) > 1).all()
    assert result["euler_error_mean"] < -4.5
    assert result["beta"] == pytest.approx(np.unique(result["discount_factor"]) @ shares)


def test_types_that_are_alike_are_one():
    one, two = (fc.solve_economy(fc.CapitalEconomy(beta), **SMALL) for beta in (0.96, (0.96, 0.96)))
    np.testing.assert_allclose(two["resting_capital"], one["resting_capital"], rtol=1e-6)


def test_a_chain_under_which_labour_lags_the_regime_is_flagged():
    lagging = np.einsum(
        "zy,yef->zeyf", [[0.8, 0.2], [0.2, 0.8]], [[[0.7, 0.3], [0.1, 0.9]], [[0.5, 0.5], [0.02, 0.98]]]
    )
    economy = fc.CapitalEconomy(0.95, income=[[0, 1], [0, 1]], transition=lagging.reshape(4, 4))
    assert "Labour varies within a regime" in fc.solve_economy(economy, **SMALL)["caution"].item()


def test_a_limit_that_the_poorest_cannot_repay_is_refused():
    with pytest.raises(fc.InputError, match="borrowing_limit of 30 cannot be repaid"):
        fc.solve_economy(fc.CapitalEconomy(0.95, borrowing_limit=30), **SMALL)


@settings(max_examples=12)
@given(
    st.floats(0.9, 0.993),
    st.floats(0.5, 6),
    st.floats(0.2, 0.5),
    st.floats(0.01, 0.3),
    st.floats(0, 0.6),
    st.floats(0, 0.05),
)
def test_any_usual_economy_converges_from_a_cold_start(beta, gamma, alpha, delta, replacement, shock):
    parameters = {
        "alpha": alpha,
        "delta": delta,
        "replacement": replacement,
        "productivity": (1 - shock, 1 + shock),
    }
    result = fc.solve_economy(fc.CapitalEconomy(beta, gamma, **parameters), **SMALL)
    assert result["status"] == "ok"
    assert result["r_squared"] > 0.99 or "rule is poor" in result["caution"].item()
