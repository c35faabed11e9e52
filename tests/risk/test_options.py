import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fincompute as fc
from tests.risk.cases import SAMPLINGS, assert_agrees, heston_fit

STRADDLE = [("A", "call", -100, 100, 0.2), ("A", "put", -100, 100, 0.2)]
BOOKS = {
    "short straddle": STRADDLE,
    "delta-hedged long gamma": [("A", "call", 100, 100, 0.5), ("A", "stock", -56, None, None)],
    "straddles on two stocks": STRADDLE + [("B", *terms) for _, *terms in STRADDLE],
    "a far put behind a stock": [("A", "stock", 10, None, None), ("B", "put", -300, 88, 0.05)],
    "expires within the horizon": [("A", "put", -100, 99, 0.01)],
}


def book(rows, **terms):
    return pd.DataFrame(rows, columns=["symbol", "kind", "quantity", "strike", "tau"]).assign(**terms)


def black_scholes(kind, spot, strike, tau):
    if kind == "stock":
        return spot
    sign, total_vol = 1 if kind == "call" else -1, 0.3 * np.sqrt(max(tau, 1e-30))
    forward = spot * np.exp(0.03 * max(tau, 0))
    d = np.log(forward / strike) / total_vol + total_vol / 2
    value = forward * stats.norm.cdf(sign * d) - strike * stats.norm.cdf(sign * (d - total_vol))
    return sign * value * np.exp(-0.04 * max(tau, 0))


@pytest.mark.parametrize("name", BOOKS)
def test_option_books_match_numpy(name):
    shocks = np.random.default_rng(2).multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], 400_000).T
    spots = dict(zip("AB", 100 * np.exp(0.25 * np.sqrt(10 / 252) * shocks - 0.25**2 * 5 / 252), strict=True))
    losses = sum(
        quantity
        * (
            black_scholes(kind, 100, strike, tau)
            - black_scholes(kind, spots[symbol], strike, (tau or 0) - 10 / 252)
        )
        for symbol, kind, quantity, strike, tau in BOOKS[name]
    )
    positions = book(BOOKS[name], spot=100, vol=0.3, rate=0.04, dividend=0.01)
    model = fc.GBM(pd.Series(0.25, ["A", "B"]), 0.3)
    plain, focused = (
        fc.value_at_risk(positions, model, horizon=10, trials=2**18, sampling=each) for each in SAMPLINGS
    )
    assert_agrees(plain, losses)
    assert_agrees(focused, losses)
    assert focused["var_stderr"] < 1.3 * plain["var_stderr"]
    prices = [
        quantity * black_scholes(kind, 100, strike, tau) for _, kind, quantity, strike, tau in BOOKS[name]
    ]
    np.testing.assert_allclose(plain["value"], prices, rtol=1e-10)


def test_a_long_option_loses_no_more_than_its_premium():
    positions = book([("A", "call", 1, 100, 0.01)], spot=100, vol=0.3)
    for sampling in SAMPLINGS:
        result = fc.value_at_risk(positions, fc.GBM(0.3), horizon=10, trials=100_000, sampling=sampling)
        np.testing.assert_allclose([result["var"], result["es"]], result["portfolio_value"], rtol=1e-6)


def test_a_calibrated_model_reprices_each_scenario():
    fit = heston_fit()
    put = pd.DataFrame({"symbol": ["A"], "kind": "put", "quantity": -1, "strike": 95, "expiry": "2024-04-01"})
    result = fc.value_at_risk(put, fc.GBM(0.25), fits=[fit], horizon=10, sampling="importance", trials=2**16)
    spot = 100 * np.exp(0.25 * np.sqrt(10 / 252) * stats.norm.ppf(0.01) - 0.25**2 * 5 / 252)
    terms = {"strike": 95, "kind": "put", "rate": 0.04, "dividend": 0.01}
    today, then = fc.price(fit.model, spot=[100, spot], tau=[90 / 365, 90 / 365 - 10 / 252], **terms)
    assert float(result["value"][0]) == pytest.approx(-today, rel=1e-4)
    assert float(result["var"]) == pytest.approx(then - today, rel=1e-3)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"spot": 100}, "'A 0.2y 100 call' needs a vol"),
        ({"vol": 0.3}, "needs the stock's price"),
        ({"spot": 100, "vol": 0.3, "expiry": "2020-01-17"}, "expired before 2024-01-02"),
    ],
)
def test_an_option_that_cannot_be_valued_is_named(terms, message):
    with pytest.raises(fc.InputError, match=message):
        fc.value_at_risk(book(STRADDLE, **terms), fc.GBM(0.3), date="2024-01-02")
