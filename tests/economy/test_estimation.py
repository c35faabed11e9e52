import numpy as np
import pytest

import fincompute as fc

SMALL = {"periods": 600, "wealth_points": 160}
TRUTH = {"beta": 0.965, "borrowing_limit": 1.1}
MOMENTS = ["mean_interest_rate", "wealth_sd", "share_constrained"]


def data(seed=0, **settings):
    return fc.solve_economy(fc.Economy(**TRUTH), seed=seed, **SMALL | {"method": "histogram"} | settings)[
        MOMENTS
    ]


def test_moments_from_the_same_draws_give_the_parameters_back():
    fit = fc.estimate_economy(data(), **SMALL)
    assert fit["status"] == "ok"
    for name, value in TRUTH.items():
        assert fit[name] == pytest.approx(value, rel=2e-4)


def test_a_whole_result_gives_them_back_though_some_of_its_moments_never_move():
    fit = fc.estimate_economy(fc.solve_economy(fc.Economy(**TRUTH), method="histogram", **SMALL), **SMALL)
    assert fit["status"] == "ok" and "mean_consumption" in fit["moment"]
    np.testing.assert_allclose(fit["estimate"], list(TRUTH.values()), rtol=1e-3)


def test_inequality_gives_the_spread_of_discount_factors():
    economy = fc.CapitalEconomy(0.95, 2, delta=0.08, **fc.rouwenhorst(2, 0.9, 0.2)._asdict())
    moments = fc.solve_economy(economy, beta_spread=0.01, **SMALL)[["wealth_gini", "mean_capital"]]
    fit = fc.estimate_economy(moments, {"beta": (0.92, 0.97), "beta_spread": (0.001, 0.02)}, economy, **SMALL)
    np.testing.assert_allclose(fit["estimate"], [0.95, 0.01], atol=1e-4)


def test_moments_of_another_history_give_them_within_their_errors():
    fit = fc.estimate_economy(data(seed=99, method="agents"), **SMALL)
    assert fit["status"] == "ok"
    assert (np.abs(fit["estimate"] - list(TRUTH.values())) < 4 * fit["stderr"]).all()
    assert (fit["stderr"] < [0.005, 0.1]).all()


def test_with_no_aggregate_risk_the_error_is_the_datas():
    chain = {"income": [0.1, 1], "transition": [[0.5, 0.5], [0.075, 0.925]]}
    moments = fc.solve_economy(fc.Economy(0.99, 2, 2.5, **chain), **SMALL)
    targets, errors = (
        {name: moments[name].item() for name in MOMENTS[:2]},
        {MOMENTS[0]: 1e-3, MOMENTS[1]: 1e-9},
    )
    fit = fc.estimate_economy(targets, economy=fc.Economy(**chain), stderr=errors, **SMALL)
    np.testing.assert_allclose(fit["estimate"], [0.99, 2.5], rtol=1e-3)
    targets[MOMENTS[0]] += 1e-3
    moved = fc.estimate_economy(targets, economy=fc.Economy(**chain), stderr=errors, **SMALL)
    np.testing.assert_allclose(abs(moved["estimate"] - fit["estimate"]), fit["stderr"], rtol=0.15)


def test_an_estimate_at_its_bound_says_so():
    fit = fc.estimate_economy(data(), {"beta": (0.97, 0.99), "borrowing_limit": (0.5, 2)}, **SMALL)
    assert (fit["status"], fit["beta"]) == ("at_bound", pytest.approx(0.97))


def test_moments_that_no_economy_has_are_a_poor_fit():
    fit = fc.estimate_economy({"wealth_sd": 0.2, "mean_debt": 0.15}, ["borrowing_limit"], **SMALL)
    assert fit["status"] == "poor_fit"


def test_a_parameter_that_moves_no_moment_has_no_estimate():
    economy = fc.Economy(unemployment_spell=(2.5, 1))  # nobody stays unemployed into an expansion
    bounds = {"beta": (0.95, 0.99), "spell_ratio_recession_to_expansion": (0.5, 1)}
    fit = fc.estimate_economy(data(), bounds, economy, **SMALL)
    assert fit["status"] == "not_identified"
    assert fit["estimate"].isnull().all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"moments": {"wealth_sd": 0.2}}, "1 moments cannot identify 2"),
        ({"moments": {"gini": 0.2}}, "some of mean_interest_rate"),
        ({"parameters": ["income"]}, "cannot estimate 'income'"),
        ({"parameters": {"beta": (0.99, 0.9)}}, "beta needs bounds"),
        ({"parameters": {"beta": (1, 2)}}, "almost no economy"),
        ({"stderr": {"wealth_sd": 0.1}}, "an entry for each moment"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(fc.InputError, match=message):
        fc.estimate_economy(**{"moments": {"wealth_sd": 0.2, "mean_debt": 0.1}} | arguments)
