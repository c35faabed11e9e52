"""What a result holds, and what it says when there is no answer."""

import itertools

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import fincompute as fc
from fincompute.device.threads import limit_threads

SMALL = {"periods": 300, "wealth_points": 200, "agents": 1000}
HUGGETT = {"beta": 0.99322, "income": [0.1, 1], "transition": [[0.5, 0.5], [0.075, 0.925]]}


@pytest.fixture(scope="module")
def result():
    return fc.solve_economy(sample_agents=400)


def test_the_rule_is_the_mean_price_of_its_regime(result):
    means = result["price"].groupby(result["regime_path"]).mean()
    np.testing.assert_allclose(means, result["rule"], rtol=1e-6)
    np.testing.assert_array_equal(result["pass_rule"][-1], result["rule"])
    assert result["passes"] == result.sizes["pass_number"] < 20


def test_wealth_sums_to_zero_and_unemployment_is_each_regimes(result):
    distribution = result["distribution"]
    assert distribution.min() >= 0
    assert distribution.sum() == pytest.approx(1)
    assert abs((distribution * result["wealth"]).sum()) < 1e-9
    shares = distribution.sum("point")
    np.testing.assert_allclose(shares[:, 0] / shares.sum("income_state"), [0.1, 0.04], atol=1e-4)


def test_sample_households_keep_their_budgets_and_have_the_populations_moments(result):
    wealth, consumption = result["agent_wealth"].values, result["agent_consumption"].values
    spent = consumption[:, :-1] + result["price"].values[:-1] * wealth[:, 1:]
    np.testing.assert_allclose(spent, (wealth + result["agent_income"].values)[:, :-1], atol=1e-14)
    assert wealth.min() == -0.5

    def mean(values):
        """Each regime takes half of the long run, whatever its share of the sample."""
        return np.mean([values[:, result["regime_path"].values == z].mean() for z in range(2)])

    sampled = {
        "wealth_sd": mean(wealth**2) ** 0.5,
        "share_constrained": mean(wealth == -0.5),
        "share_in_debt": mean(wealth < 0),
        "mean_debt": mean(np.maximum(-wealth, 0)),
        "log_consumption_sd": (mean(np.log(consumption) ** 2) - mean(np.log(consumption)) ** 2) ** 0.5,
    }
    for name, value in sampled.items():
        assert result[name] == pytest.approx(value, rel=0.05), name
    assert result["equivalent_consumption"] == pytest.approx(1 / mean(1 / consumption), rel=2e-3)


def test_regimes_have_their_long_run_shares_and_households_spend_the_output(result):
    np.testing.assert_allclose(result["distribution"].sum(["income_state", "point"]), 0.5)
    output = (result["income"] * [[0.1, 0.9], [0.04, 0.96]]).sum("income_state").values
    np.testing.assert_allclose(
        result["aggregate_consumption"], output[result["regime_path"].astype(int)], atol=1e-4
    )
    assert result["mean_consumption"] == pytest.approx(output.mean(), abs=1e-4)
    assert result["wealth_gini"].isnull()  # since there is no wealth to have shares of


def test_a_tax_on_earnings_pays_for_benefits_and_interest():
    result = fc.solve_economy(
        fc.Economy(borrowing_limit=0, bond_supply=1, financed=True), method="histogram", **SMALL
    )
    wage = np.array([0.99 * 0.9**0.36, 1.01 * 0.96**0.36])
    output = (wage * [0.9, 0.96])[result["regime_path"].values.astype(int)]
    np.testing.assert_allclose(result["aggregate_consumption"], output, rtol=1e-9)
    np.testing.assert_allclose(result["income"][:, 0], 0.3 * wage)
    assert (result["distribution"] * result["wealth"]).sum() == pytest.approx(1)


def test_every_variable_is_described(result):
    assert all(variable.attrs["long_name"] for variable in result.data_vars.values())
    assert (result.attrs["seed"], result.attrs["burn_in"], result["device"]) == (0, 200, "cpu")


def test_log_utility_is_the_limit_of_its_neighbours():
    near = fc.solve_economy([fc.Economy(gamma=gamma) for gamma in (0.999, 1, 1.001)], **SMALL)
    for name in ("rule", "equivalent_consumption"):
        np.testing.assert_allclose(near[name][1], near[name][[0, 2]].mean("economy"), atol=2e-6)


def test_the_unit_of_income_does_not_matter():
    in_dollars = fc.Economy(productivity=(49_500, 50_500), borrowing_limit=25_000)
    both = fc.solve_economy([fc.Economy(), in_dollars], **SMALL)
    np.testing.assert_allclose(both["rule"][1], both["rule"][0], atol=1e-7)


def test_the_corners_of_the_sweep_converge_and_tighter_credit_raises_prices():
    corners = itertools.product((0.95, 0.99), (1, 5), (0.2, 2))
    result = fc.solve_economy(itertools.starmap(fc.Economy, corners))
    assert (result["status"] == "ok").all()
    assert (result["rule"].values[::2] > result["rule"].values[1::2]).all()


@settings(max_examples=25)
@given(
    st.floats(0.9, 0.995), st.floats(0.5, 8), st.floats(0.05, 2), st.floats(0.25, 0.8), st.integers(0, 2**62)
)
def test_any_usual_economy_converges_from_a_cold_start(beta, gamma, limit, replacement, seed):
    result = fc.solve_economy(fc.Economy(beta, gamma, limit, replacement=replacement), seed=seed, **SMALL)
    assert result["status"] == "ok"
    assert (result["consumption"].diff("point") >= 0).all()
    assert result["distribution"].isel(point=-1).sum() <= 1e-7


def test_a_search_comes_back_from_prices_far_beyond_the_table():
    result = fc.solve_economy(fc.Economy(gamma=20, borrowing_limit=0.3), **SMALL)
    assert result["status"] == "ok" and result["pass_mean_price"].max() > 1e6 > 10 > result["rule"].max()


def test_an_economy_is_the_same_alone_or_among_others_of_any_shape():
    economies = [fc.Economy(gamma=3), fc.Economy(**fc.rouwenhorst(3, 0.8, 0.2)._asdict()), fc.Economy()]
    together = fc.solve_economy(economies, **SMALL)
    for place, economy in enumerate(economies):
        with limit_threads(1):
            alone = fc.solve_economy(economy, **SMALL)
        padded = together.isel(economy=place).isel({dim: slice(size) for dim, size in alone.sizes.items()})
        xr.testing.assert_equal(padded, alone)


@pytest.mark.parametrize("chain", [{}, HUGGETT])
def test_an_economy_is_the_same_in_any_batch(chain):
    limits = [0.1, 2, 12, 0.5, 1]  # they take different numbers of passes, and one fails
    economies = [
        fc.Economy(**chain, gamma=1 + place, borrowing_limit=limit) for place, limit in enumerate(limits)
    ]
    with limit_threads(1):
        together = fc.solve_economy(economies, price_points=3, **SMALL)
    assert len(set(together["passes"].values)) > 2
    for place, economy in enumerate(economies):
        alone = fc.solve_economy([economy], price_points=3, **SMALL)
        xr.testing.assert_equal(
            together.isel(economy=[place], pass_number=slice(alone.sizes["pass_number"])), alone
        )


def test_the_grid_grows_to_hold_wealth_or_says_that_it_binds():
    economy = fc.Economy(0.96, 2, 3, **fc.rouwenhorst(5, 0.97, 0.08)._asdict())
    free = fc.solve_economy(economy)
    assert free["status"] == "ok"
    assert free["wealth"][-1] > 30
    wide = fc.solve_economy(economy, wealth_max=300, wealth_points=3000)
    assert free["rule"].item() == pytest.approx(wide["rule"].item(), abs=1e-5)
    bound = fc.solve_economy(economy, wealth_max=5)
    assert bound["status"] == "grid_binds"
    assert "wealth_max" in bound["reason"].item()
    assert bound["rule"].isnull().all()


def test_a_run_that_did_not_converge_has_its_history_and_no_answer():
    result = fc.solve_economy(max_passes=4, **SMALL)
    assert result["status"] == "not_converged"
    assert result["pass_gap"].notnull().sum() == 4
    for name in ("rule", "price", "consumption", "wealth_sd", "r_squared"):
        assert result[name].isnull().all()


def test_a_regime_that_never_occurs_is_named():
    rare = fc.Economy(
        income=[[0.3, 1], [0.2, 0.7]],
        transition=[[0.5, 0.5], [0.1, 0.9]],
        regime_transition=[[1 - 1e-6, 1e-6], [0.5, 0.5]],
    )
    result = fc.solve_economy(rare, **SMALL)
    assert result["status"] == "regime_not_sampled"
    assert "regime 1" in result["reason"].item()


@pytest.mark.parametrize(
    "economy", [fc.Economy(borrowing_limit=12), fc.Economy(borrowing_limit=20, **HUGGETT)]
)
def test_a_limit_that_cannot_be_repaid_at_the_market_rate_is_an_error_alone_and_a_status_in_a_batch(economy):
    with pytest.raises(fc.InputError, match=r"borrowing_limit of .* cannot be repaid"):
        fc.solve_economy(economy, **SMALL)
    batch = fc.solve_economy([economy, fc.Economy()], **SMALL)
    assert list(batch["status"].values) == ["limit_not_repayable", "ok"]


def test_debt_can_be_rolled_over_with_no_income_while_rates_are_negative():
    result = fc.solve_economy(fc.Economy(replacement=0), **SMALL)
    assert result["status"] == "ok"
    assert result["price"].min() > 1
