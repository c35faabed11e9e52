import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fincompute as fc
from fincompute.market.portfolio import read_portfolio
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.book.moves import Moves
from tests.risk.cases import SAMPLINGS, assert_agrees, heston_fit

STRADDLE = [("A", "call", -100, 100, 0.2), ("A", "put", -100, 100, 0.2)]
BOOKS = {
    "short straddle": STRADDLE,
    "delta-hedged long gamma": [("A", "call", 100, 100, 0.5), ("A", "stock", -56, None, None)],
    "straddles on two stocks": STRADDLE + [("B", *terms) for _, *terms in STRADDLE],
    "a far put behind a stock": [("A", "stock", 10, None, None), ("B", "put", -300, 88, 0.05)],
    "a reversed calendar": [
        ("A", "call", 100, 100, 0.1),
        ("A", "call", -45, 100, 0.5),
        ("A", "stock", -28, None, None),
    ],
    "a risk reversal": [
        ("A", "put", 100, 85, 0.5),
        ("A", "call", -65, 120, 0.5),
        ("A", "stock", 34, None, None),
    ],
    "expires within the horizon": [("A", "put", -100, 99, 0.01)],
}


def book(rows, **terms):
    return pd.DataFrame(rows, columns=["symbol", "kind", "quantity", "strike", "tau"]).assign(**terms)


def black_scholes(kind, spot, strike, tau, vol=0.3):
    if kind == "stock":
        return spot
    sign, total_vol = 1 if kind == "call" else -1, vol * np.sqrt(max(tau, 1e-30))
    forward = spot * np.exp(0.03 * max(tau, 0))
    d = np.log(forward / strike) / total_vol + total_vol / 2
    value = forward * stats.norm.cdf(sign * d) - strike * stats.norm.cdf(sign * (d - total_vol))
    return sign * value * np.exp(-0.04 * max(tau, 0))


def moved_vol(strike, tau, days, surprise, level, twist, skew):
    """The rule from prices alone, as docs/option-risk.md states it."""
    left = max(tau - (days - 1) / 252, 2 / 365)
    scales = [0.25**0.4 * ((left + wait / 252) ** 0.6 - (wait / 252) ** 0.6) / left for wait in range(days)]
    moneyness = np.clip((np.log(strike / 100) - 0.03 * tau) / (0.3 * np.sqrt(tau)), -2, 2)
    summed = -0.03 * surprise + 0.035 * level + 0.02 * twist * np.log(tau / 0.25) + 0.012 * skew * moneyness
    move = np.sqrt(np.mean(np.square(scales))) * (np.sqrt(days) * summed + 0.01 * (abs(surprise) - 0.8))
    return 0.3 * np.exp(np.clip(move, -1.5, 1.5))


def numpy_losses(rows, days, vols_move, trials=400_000):
    random = np.random.default_rng(2)
    surprises = random.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], trials).T
    common = random.standard_t(4, trials) / np.sqrt(2)
    losses = 0
    for symbol, surprise in zip("AB", surprises, strict=True):
        spot = 100 * np.exp(0.25 * np.sqrt(days / 252) * surprise - 0.25**2 * days / 504)
        own, twist, skew = random.standard_t(4, (3, trials)) / np.sqrt(2)
        noises = np.sqrt(0.45) * common + np.sqrt(0.55) * own, twist, skew
        for _, kind, quantity, strike, tau in (row for row in rows if row[0] == symbol):
            vol = moved_vol(strike, tau, days, surprise, *noises) if vols_move and tau else 0.3
            then = black_scholes(kind, spot, strike, (tau or 0) - days / 252, vol)
            losses += quantity * (black_scholes(kind, 100, strike, tau) - then)
    return losses


@pytest.mark.parametrize(
    ("name", "vol_moves"), [*((name, "auto") for name in BOOKS), ("short straddle", "none")]
)
def test_option_books_match_numpy(name, vol_moves):
    losses = numpy_losses(BOOKS[name], 10, vol_moves == "auto")
    positions = book(BOOKS[name], spot=100, vol=0.3, rate=0.04, dividend=0.01)
    model = fc.GBM(pd.Series(0.25, ["A", "B"]), 0.3)
    plain, focused = (
        fc.value_at_risk(positions, model, horizon=10, trials=2**18, sampling=each, vol_moves=vol_moves)
        for each in SAMPLINGS
    )
    assert_agrees(plain, losses)
    assert_agrees(focused, losses)
    assert focused["var_stderr"] < 0.8 * plain["var_stderr"]
    prices = [
        quantity * black_scholes(kind, 100, strike, tau) for _, kind, quantity, strike, tau in BOOKS[name]
    ]
    np.testing.assert_allclose(plain["value"], prices, rtol=1e-10)


def test_a_long_option_loses_no_more_than_its_premium():
    positions = book([("A", "call", 1, 100, 0.01)], spot=100, vol=0.3)
    for sampling in SAMPLINGS:
        result = fc.value_at_risk(positions, fc.GBM(0.3), horizon=10, trials=100_000, sampling=sampling)
        np.testing.assert_allclose([result["var"], result["es"]], result["portfolio_value"], rtol=1e-6)


def test_a_calibrated_model_gives_each_strike_its_vol():
    fit = heston_fit()
    put = book([("A", "put", -1, 95, 0.25)])
    settings = {"horizon": 10, "sampling": "importance", "trials": 2**16, "vol_moves": "none"}
    result = fc.value_at_risk(put, fc.GBM(0.25), fits=[fit], **settings)
    spot = 100 * np.exp(0.25 * np.sqrt(10 / 252) * stats.norm.ppf(0.01) - 0.25**2 * 5 / 252)
    terms = {"spot": 100, "strike": 95, "tau": 0.25, "kind": "put", "rate": 0.04, "dividend": 0.01}
    today = fc.price(fit.model, **terms)
    then = black_scholes("put", spot, 95, 0.25 - 10 / 252, fc.implied_vol(today, **terms))
    assert float(result["value"][0]) == pytest.approx(-today, rel=1e-6)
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


def american_book():
    rows = [("A", "put", -100, 100, 0.5), ("A", "put", 50, 130, 1.0), ("A", "call", 30, 80, 0.1)]
    return book(rows, vol=0.3, rate=0.08, dividend=[0, 0, 0.12], exercise="american")


@pytest.mark.parametrize("scenarios", [5, 300], ids=["exactly", "from tables"])
def test_american_options_are_revalued_as_their_pricer_would(scenarios):
    held = american_book()
    marked = MarkedBook(read_portfolio(held), np.array([100.0]), np.datetime64("2024-01-02"), {})
    spot, vol = np.random.default_rng(0).standard_t(4, (2, 1, scenarios)) * [[[0.02]], [[0.04]]]
    losses = marked.losses(Moves(spot, vol), days=2)
    for option, ours in zip(held.itertuples(), losses, strict=True):
        terms = {name: getattr(option, name) for name in ("strike", "kind", "rate", "dividend", "exercise")}
        today = fc.price(fc.BlackScholes(0.3), spot=100, tau=option.tau, **terms)
        then = [
            fc.price(
                fc.BlackScholes(0.3 * np.exp(move)),
                spot=100 * np.exp(each),
                tau=option.tau - 2 / 252,
                **terms,
            )
            for each, move in zip(spot[0], vol[0], strict=True)
        ]
        np.testing.assert_allclose(
            ours / option.quantity, today - np.array(then), atol=1e-5 if scenarios < 9 else 0.02
        )


def test_an_american_put_that_would_be_exercised_has_the_risk_of_the_stock():
    put = book([("A", "put", -100, 250, 1.0)], spot=100, vol=0.3, rate=0.1, exercise="american")
    ours, stock = (fc.value_at_risk(each, fc.GBM(0.3), trials=2**16) for each in (put, [1e4]))
    assert float(ours["value"][0]) == pytest.approx(-15_000)
    assert float(ours["var"]) == pytest.approx(float(stock["var"]), rel=2e-3)


def test_an_american_options_price_implies_its_own_vol():
    held = american_book().assign(spot=100)
    given = fc.value_at_risk(held, fc.GBM(0.3), trials=2**12)
    priced = held.drop(columns="vol").assign(price=given["value"].to_numpy() / held["quantity"])
    implied = fc.value_at_risk(priced[:2], fc.GBM(0.3), trials=2**12)
    assert float(implied["es"]) == pytest.approx(
        float(fc.value_at_risk(held[:2], fc.GBM(0.3), trials=2**12)["es"]), rel=1e-4
    )
