"""Impulse responses, transitions, values and welfare."""

import numpy as np
import pytest

import fincompute as fc
from tests.economy import aiyagari

HUGGETT = fc.Economy(0.96, 2, 1, income=[0.4, 1], transition=[[0.6, 0.4], [0.1, 0.9]])
SMALL = {"periods": 400, "wealth_points": 150, "method": "histogram"}


def assert_near(ours, expected, share):
    np.testing.assert_allclose(ours, expected, atol=share * np.abs(expected).max())


@pytest.mark.parametrize(("case", "size", "unit"), [("linear", 1e-4, 1e-4), ("fall_of_a_fifth", -0.2, 1)])
def test_the_response_to_a_shock_is_sequence_jacobians(case, size, unit):
    impulse = {"shock": {"productivity": size}, "persistence": aiyagari.PERSISTENCE, "periods": 30}
    result = fc.solve_economy(aiyagari.ECONOMY, impulse=impulse, wealth_points=300)
    for name, expected in aiyagari.ANSWER[case].items():
        assert_near(result[f"impulse_{name}"] / unit, expected, 0.003)


def test_the_response_to_a_small_change_of_regime_is_sequence_jacobians():
    stay = (1 + aiyagari.PERSISTENCE) / 2
    cycles = {
        "income": [aiyagari.CHAIN.income] * 2,
        "regime_transition": [[stay, 1 - stay], [1 - stay, stay]],
    }
    economy = aiyagari.ECONOMY.model_copy(update=cycles | {"productivity": (0.998, 1.002)})
    result = fc.solve_economy(economy, impulse={"regime": 1, "periods": 30}, periods=3000, wealth_points=200)
    for name, expected in aiyagari.ANSWER["linear"].items():
        assert_near(result[f"impulse_{name}"] / 0.004, expected, 0.02)
    assert 0 < result["impulse_capital_stderr"].max() < 0.02 * result["impulse_capital"].max()


@pytest.mark.parametrize("economy", [fc.Economy(), fc.CapitalEconomy(0.9, delta=0.2)])
def test_a_path_along_the_simulations_own_regimes_joins_its_series(economy):
    solved = fc.solve_economy(economy, **SMALL)
    name = solved.attrs["aggregate"]
    result = fc.solve_economy(economy, path={"regimes": solved["regime_path"][:150].astype(int)}, **SMALL)
    np.testing.assert_allclose(result[f"path_{name}"][-20:], solved[name][130:150], rtol=1e-4)


def test_nobody_foresees_the_regimes_of_a_path():
    paths = [{"regimes": [1, 1, 0, *later], "before": {"replacement": 0.5}} for later in ([0, 0], [1, 1])]
    first, second = (fc.solve_economy(path=path, **SMALL)["path_price"].values for path in paths)
    assert list(first[:3]) == list(second[:3]) and (second[3:] - first[3:] > 0.01).all()


@pytest.mark.parametrize("change", [{"borrowing_limit": 0.8}, {"borrowing_limit": 2}, {"bond_supply": 0.5}])
def test_a_reform_leads_to_the_new_long_run_and_makes_no_goods(change):
    before = {name: getattr(HUGGETT, name) for name in change}
    result = fc.solve_economy(HUGGETT.model_copy(update=change), path={"before": before}, wealth_points=200)
    assert result["path_forecast_error_percent"] < 1e-3
    assert abs(result["path_price"][0] - result["mean_price"]) > 0.002
    assert result["path_price"][-1] == pytest.approx(result["mean_price"].item(), abs=2e-5)
    np.testing.assert_allclose(result["path_consumption"], 0.88, atol=1e-6)


def test_a_path_is_worth_what_its_given_regimes_bring_and_nothing_if_none_are_given():
    def gain(regimes):
        return fc.solve_economy(path={"regimes": regimes, "periods": 3}, **SMALL)["path_mean_welfare_gain"]

    assert gain([]) == pytest.approx(0, abs=1e-12)
    assert gain([1, 0]) < -0.005
    assert gain([1, 0]) / 8 + gain([1, 1]) * 7 / 8 == pytest.approx(0, abs=5e-5)


def test_the_value_of_a_path_is_its_discounted_utility():
    path = {
        "wealth": [0, 1, 300],
        "distribution": [[0.2, 0.1, 0], [0.3, 0.1, 0.001], [0, 0.299, 0]],
        "periods": 400,
    }
    result = fc.solve_economy(aiyagari.ECONOMY, path=path, wealth_points=200)
    assert result["path_capital"][0] == pytest.approx(0.799)
    utility = -1 / result["path_equivalent_consumption"].values
    mean_value = (result["path_value"] * result["path_start_distribution"]).sum()
    assert mean_value == pytest.approx(utility @ 0.96 ** np.arange(400), rel=1e-4)
    capital, consumption, output = (
        result[f"path_{name}"].values for name in ("capital", "consumption", "output")
    )
    np.testing.assert_allclose((output + 0.92 * capital - consumption)[:-1], capital[1:], rtol=1e-5)


def test_a_reform_of_krusell_and_smiths_economy_has_one_worth_whatever_the_horizon():
    short, long = (
        fc.solve_economy(
            fc.CapitalEconomy(replacement=0.4), path={"before": {"replacement": 0.15}, "periods": periods}
        )
        for periods in (8, 200)
    )
    assert short["path_status"] == long["path_status"] == "ok"
    assert float(short["path_mean_welfare_gain"]) == pytest.approx(
        float(long["path_mean_welfare_gain"]), rel=1e-3
    )


def test_a_reform_that_changes_nothing_gains_nothing_and_one_of_all_incomes_gains_as_much():
    same = fc.solve_economy(HUGGETT, path={"before": {"beta": 0.96}}, wealth_points=200)
    np.testing.assert_allclose(same["path_welfare_gain"], 0, atol=1e-5)
    richer = HUGGETT.model_copy(update={"income": [0.44, 1.1], "borrowing_limit": 1.1})
    path = {"before": {"income": [0.4, 1], "borrowing_limit": 1}, "wealth_scale": 1.1}
    result = fc.solve_economy(richer, path=path, wealth_points=200)
    np.testing.assert_allclose(result["path_welfare_gain"], 0.1, atol=1e-4)
    assert (result["path_mean_welfare_gain"], result["path_share_better_off"]) == pytest.approx(
        (0.1, 1), abs=1e-4
    )


@pytest.mark.parametrize("economy", [fc.Economy(), fc.CapitalEconomy(0.95, delta=0.1), HUGGETT])
def test_the_value_function_has_the_mean_utility_and_the_envelopes_slope(economy):
    result = fc.solve_economy(economy, welfare=True, **SMALL | {"periods": 3000})
    value, welfare, sure = (result[name].values for name in ("value", "welfare", "equivalent_consumption"))

    def utility(consumption):
        return np.log(consumption) if economy.gamma == 1 else -1 / consumption

    np.testing.assert_allclose(utility(welfare) / (1 - economy.beta), value, rtol=1e-9)
    assert (value * result["distribution"]).sum() * (1 - economy.beta) == pytest.approx(
        utility(sure), abs=1e-3
    )
    rates = result["interest_rate"].groupby(result["regime_path"]).mean().values[:, None, None]
    envelope = (1 + rates * ("capital" in result)) * result["consumption"].values ** -economy.gamma
    np.testing.assert_allclose(
        np.gradient(value, result["wealth"].values, axis=2)[..., 30:120], envelope[..., 30:120], rtol=0.02
    )


def test_a_path_that_cannot_be_taken_has_a_status_and_a_reason():
    result = fc.solve_economy(
        [HUGGETT, HUGGETT.model_copy(update={"borrowing_limit": 2.9})],
        path={"before": {"borrowing_limit": 3}, "periods": 5},
        wealth_points=100,
    )
    assert list(result["path_status"].values) == ["failed", "ok"]
    assert "There is no path" in result["caution"][0].item() and result["path_price"][0].isnull().all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"impulse": {"regime": 2}}, "numbered from 0 to 1"),
        ({"impulse": {}, "economy": HUGGETT}, "needs a shock"),
        ({"impulse": {"shock": {"gamma": 1}}}, "no shock can move 'gamma'"),
        ({"impulse": {"shock": {"beta": 0.5}}}, "after the shock, beta"),
        ({"path": {"before": {"replacment": 0.1}}}, "did you mean 'replacement'"),
        ({"path": {"wealth": [0, 1], "distribution": [[1, 0]]}}, "a row for each of 2 income states"),
        ({"path": {"wealth": [0, 1], "distribution": [[1], [1]]}}, "a share for each of wealth"),
        ({"path": {"regimes": [0, 1, 1], "periods": 2}}, "3 regimes for 2 periods"),
    ],
)
def test_bad_questions_are_named(settings, message):
    with pytest.raises(fc.InputError, match=message):
        fc.solve_economy(**settings)
