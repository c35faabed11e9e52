"""Exotic trades in a value at risk."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fincompute as fc
from fincompute.market.portfolio import read_portfolio
from fincompute.market.prices import read_prices
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.book.moves import Moves
from tests.risk.cases import made_prices

PRICES = made_prices(2, 300).set_axis(["A", "B"], axis=1).pipe(lambda prices: 100 * prices / prices.iloc[-1])
TODAY = PRICES.index[-1]
EXPIRY = (TODAY + pd.Timedelta(days=146)).date()


def trade(row):
    return pd.read_csv(io.StringIO(f"symbol,product,quantity,strike,vol,expiry\n{row},0.3,{EXPIRY}"))


def test_two_exotics_that_add_up_to_a_plain_option_have_its_risk():
    """In and out make a plain put. It is at the money, as the exotics' vols are taken to be."""
    both = pd.concat([trade(f"A,down-and-{way} put,-100,100") for way in ("in", "out")]).assign(barrier=85)
    ours, plain = (fc.value_at_risk(each, prices=PRICES) for each in (both, trade("A,european put,-100,100")))
    for name in ("portfolio_value", "var", "es", "es_vol_contribution"):
        assert float(ours[name].sum()) == pytest.approx(float(plain[name].sum()), rel=0.01)


def test_a_digitals_var_is_its_closed_forms():
    def price(spot, tau):
        return 1000 * stats.norm.cdf(np.log(spot / 102) / (0.3 * np.sqrt(tau)) - 0.15 * np.sqrt(tau))

    settings = {
        "prices": PRICES,
        "horizon": 10,
        "vol_moves": "none",
        "sampling": "importance",
        "trials": 2**14,
    }
    result = fc.value_at_risk(trade("A,digital call,1000,102"), fc.GBM(0.25), **settings)
    spot = 100 * np.exp(0.25 * np.sqrt(10 / 252) * stats.norm.ppf(0.01) - 0.25**2 * 5 / 252)
    assert float(result["var"]) == pytest.approx(price(100, 0.4) - price(spot, 0.4 - 10 / 252), rel=0.005)


def test_a_worst_ofs_tables_follow_its_pricer():
    book = read_portfolio(trade("A;B,worst-of put,-100,100"))
    marked = MarkedBook(book, np.full(2, 100.0), TODAY.to_datetime64(), {}, history=read_prices(PRICES))
    random = np.random.default_rng(0)
    spot = 0.03 * (random.normal(size=100) + random.normal(size=(2, 100)))
    vol = 0.03 * random.normal(size=(2, 100)) - spot
    exact = marked.losses(Moves(spot[:, :50], vol[:, :50]), days=1)
    tabulated = marked.losses(Moves(spot, vol), days=1)[:, :50]
    assert 0 < abs(tabulated - exact).max() < 0.04 * exact.std()


def test_a_given_models_correlation_values_a_worst_of():
    put = trade("A;B,worst-of put,1,100")
    alike = fc.value_at_risk(put, fc.GBM([0.3, 0.3], 0.999999), prices=PRICES, trials=1000)
    plain = fc.price(fc.BlackScholes(0.3), spot=100, strike=100, tau=0.4, kind="put")
    assert float(alike["portfolio_value"]) == pytest.approx(plain, rel=0.01)
    assert fc.value_at_risk(put, prices=PRICES)["portfolio_value"] > 1.2 * plain


def test_a_backtest_holds_an_exotic():
    digital = trade("A,digital call,1000,102")
    result = fc.backtest_var(digital, PRICES, last=2)
    assert float(result["var"][-1]) == pytest.approx(
        float(fc.value_at_risk(digital, prices=PRICES[:-1])["var"])
    )
