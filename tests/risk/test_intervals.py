"""An interval is about the true figure. benchmarks/risk_intervals.py has the whole study."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fincompute as fc
from benchmarks.risk_intervals import MARKETS, Market, coverage
from fincompute.device.base import CPU
from fincompute.report.opening import report_of
from fincompute.risk.markets.garch import MODELS, GarchFit
from tests.risk.cases import made_prices

GAINS = made_prices(1, 400).pct_change().to_numpy()[1:, 0]


@pytest.mark.parametrize("name", ["normal", "GARCH(0.15, 0.8)", "asymmetric GARCH, Student-t"])
def test_the_default_covers_the_truth_over_one_day_and_ten(name):
    share, width = coverage(MARKETS[name], histories=50)
    assert share.min() >= 0.9
    assert width.max() < 1.9


def test_an_estimated_diffusion_covers_the_truth_at_its_rate():
    random = np.random.default_rng(0)
    dates = pd.bdate_range("2020-01-01", periods=150)
    truth = -np.expm1(-0.01 * stats.norm.ppf(0.99) - 0.01**2 / 2)
    covered = []
    for _ in range(150):
        prices = pd.DataFrame({"A": np.exp(random.normal(0, 0.01, 150).cumsum())}, dates)
        result = fc.value_at_risk([1], "gbm", prices=prices, trials=2**15, confidence=0.8)
        covered.append(result["var_low"] < truth < result["var_high"])
    assert 0.7 < np.mean(covered) < 0.9
    assert result["var_stderr"] > 4 * result["var_sampling_stderr"]


def test_an_options_interval_follows_how_its_loss_grows_with_the_vol():
    prices = made_prices(1, 1300)
    spot = prices.iloc[-1, 0]

    def width(quantity, strike, days):
        put = {"symbol": ["S0000"], "kind": "put", "quantity": quantity, "strike": strike * spot, "vol": 0.3}
        result = fc.value_at_risk(pd.DataFrame(put).assign(tau=days / 252), prices=prices, horizon=5)
        return float((result["var_high"] - result["var_low"]) / result["var"])

    assert width(1, 1.0, 5) < 1e-6  # it can lose its premium, and no more
    assert width(-1, 0.85, 20) > 1.5 * width(-1, 2.0, 20)  # the second is as good as the stock


def test_the_page_says_what_the_intervals_leave_out():
    given = fc.value_at_risk([1], fc.GBM(0.2), trials=1000)
    assert given["var_stderr"] == given["var_sampling_stderr"]
    assert "only the simulation's error" in report_of(given).page().tables[0].note
    plain = fc.value_at_risk([1], "plain-historical", prices=made_prices(1, 400))
    assert "only 399 days" in plain.attrs["intervals"]
    assert "leave out that today's vol" in plain.attrs["intervals"]


def test_each_garch_model_is_run_as_its_equation_reads():
    fit = GarchFit(CPU, GAINS)
    gains = GAINS / np.sqrt(np.mean(GAINS**2))
    for model in (0, 17, 100):
        persistence, reaction, asymmetry = (each[model] for each in MODELS)
        variances = [1.0]
        for gain in gains:
            news = reaction * (1 - asymmetry * np.sign(gain)) * gain**2
            variances.append(1 - persistence + news + (persistence - reaction) * variances[-1])
        squares = gains**2 / variances[:-1]
        expected = variances[-1], np.log(variances[:-1]).sum(), squares.sum(), (squares**2).sum()
        np.testing.assert_allclose([each[model] for each in fit.sums], expected, rtol=1e-9, atol=1e-9)


def test_the_second_opinion_finds_a_garch_markets_vol():
    market = Market(0.14, 0.825)
    prices, variance = market.walk(market.shocks(np.random.default_rng(0), 4000), np.ones(1))
    forecast = GarchFit(CPU, np.diff(prices[:, 0]) / prices[:-1, 0]).forecast(1, 2.33)
    assert forecast.log_vol == pytest.approx(np.log(0.01 * np.sqrt(variance[0])), abs=0.05)
