import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fincompute as fc

TWO = {"income": [0.3, 1], "transition": [[0.5, 0.5], [0.1, 0.9]]}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (TWO | {"transition": [[0.5, 0.5], [0.2, 0.9]]}, "row 1 of transition sums to 1.1"),
        (TWO | {"transition": [[0.5, 0.1], [0.5, 0.9]]}, "transpose"),
        (TWO | {"transition": [[1.1, -0.1], [0.1, 0.9]]}, "negative probability"),
        (TWO | {"transition": [[0.5, 0.5], [1]]}, "same length"),
        (TWO | {"transition": np.eye(2)}, "never reach each other"),
        (TWO | {"income": [-0.1, 1]}, "income cannot be negative"),
        (TWO | {"income": [0.1, 0.5, 1]}, "3 states and transition 2"),
        (TWO | {"replacement": 0.5}, "replacement has no effect"),
        (TWO | {"regime_transition": TWO["transition"]}, "a row for each of 2 regimes"),
        ({"income": [0.3, 1]}, "both income and transition"),
        (
            {"income": [[1, 2], [1, 2]], "transition": fc.rouwenhorst(4, 0.5, 1).transition},
            "own income state",
        ),
        ({"replacement": -0.1}, "income cannot be negative"),
        ({"borrowing_limit": 100}, "cannot be repaid"),
        ({"borrowing_limit": -0.5}, "b >= -B"),
        ({"beta": (0.9, 0.95), "beta_shares": (0.5, 0.6)}, "sum to one"),
        ({"beta": (0.9, 0.95), "beta_transition": np.eye(2)}, "beta_transition has groups"),
        ({"beta_spread": 0.1}, "between 0 and 1"),
        ({"borrowing_limit": 0, "replacement": 0}, "would pay any price to save"),
        (TWO | {"financed": True}, "financed has no effect"),
        ({"beta": 1}, "beta: should be less than 1, not 1"),
        ({"beta": np.nan}, "finite"),
        ({"gamma": "two"}, "gamma: should be a valid number"),
        ({"unemployment": 0.1}, "a pair"),
        ({"unemployment": (0.5, 0.01)}, "no flows"),
        ({"regime_duration": (0.5, 8)}, "one period or more"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(fc.InputError, match=message):
        fc.Economy(**parameters)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "young"}, "'agents' or 'histogram'"),
        ({"period": 100}, "did you mean 'periods'"),
        ({"periods": 100, "burn_in": 100}, "burn_in"),
        ({"agents": 1e3 + 0.5}, "agents: should be a valid integer"),
        ({"wealth_points": 16_000, "price_points": 16_000}, "the limit is 1 GiB"),
        ({"seed": -1}, "seed"),
        ({"alpha": 0.3}, "a parameter of the model capital"),
        ({"model": "shares"}, "must be bond, capital, or file.py:Name"),
        ({"model": "capital", "rule": "last_and_current"}, "rule is for a price"),
        ({"economy": fc.Economy(bond_supply=100), "periods": 300, "wealth_points": 50}, "taxes take more"),
        ({"economy": []}, "no economies"),
        ({"economy": 0.9}, "instance of Economy"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(fc.InputError, match=message):
        fc.solve_economy(**settings)


def test_an_economy_keeps_its_own_copy_of_arrays():
    income = np.array([0.3, 1])
    economy = fc.Economy(**TWO | {"income": income})
    income[0] = -1
    assert {economy} == {fc.Economy(**TWO)}


def test_a_large_numpy_seed_is_not_rounded():
    assert fc.solve_economy(seed=np.int64(2**62 + 1), periods=60).attrs["seed"] == 2**62 + 1


def test_a_copy_has_its_own_incomes_and_is_checked():
    economy = fc.Economy()
    changed = economy.model_copy(update={"replacement": 0.5})
    assert changed == pickle.loads(pickle.dumps(fc.Economy(replacement=0.5))) != economy
    np.testing.assert_array_equal(changed.risk.income[:, 0], 0.5 * economy.risk.income[:, 1])
    with pytest.raises(fc.InputError, match="beta"):
        economy.model_copy(update={"beta": 2})


@given(st.integers(2, 25), st.floats(-0.9, 0.99), st.floats(0.01, 0.3))
def test_rouwenhorst_matches_the_mean_variance_and_persistence(states, persistence, sigma):
    income, transition = fc.rouwenhorst(states, persistence, sigma)
    shares = np.linalg.matrix_power(transition, 2**13)[0]
    logs = np.log(income) - shares @ np.log(income)
    assert shares @ income == pytest.approx(1, rel=1e-6)
    assert shares @ logs**2 == pytest.approx(sigma**2 / (1 - persistence**2))
    np.testing.assert_allclose(transition @ logs, persistence * logs, atol=1e-9)
