import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fincompute as fc
from fincompute.report.opening import report_of
from fincompute.risk.backtest.coverage import (
    binomial_cdf,
    coverage_tests,
    independence_statistic,
    kupiec_statistic,
    shortfall_test,
)
from tests.risk.cases import made_prices

PRICES = made_prices(4, 900)
VALUES = dict(zip(PRICES, [5.0, -4, 3, 1], strict=True))
SHARES = pd.DataFrame({"symbol": list(VALUES), "quantity": list(VALUES.values())})
PUT = pd.DataFrame({"symbol": ["S0000"], "kind": "put", "quantity": 5, "strike": 100, "tau": 0.5, "vol": 0.3})


def test_statistics_match_published_values():
    assert kupiec_statistic(57, 1043, 0.95) == pytest.approx(0.46147, abs=1e-5)
    days = np.array([0] * 932 + [0, 1] * 49 + [0, 1, 1] * 4 + [0], bool)  # transitions 932, 53, 53, 4
    assert independence_statistic(days) == pytest.approx(0.25866, abs=1e-5)
    assert coverage_tests(days, 0.95)["christoffersen_p"] == pytest.approx(np.exp(-0.72013 / 2), abs=1e-5)
    assert coverage_tests(days, 0.95)["kupiec_p"] == pytest.approx(0.49694, abs=1e-5)


@pytest.mark.parametrize(
    ("exceptions", "probability", "zone"),
    [
        (0, 0.0811, "green"),
        (4, 0.8922, "green"),
        (5, 0.9588, "yellow"),
        (9, 0.9997, "yellow"),
        (10, 0.9999, "red"),
    ],
)
def test_basel_zones(exceptions, probability, zone):
    assert binomial_cdf(exceptions, 250, 0.01) == pytest.approx(probability, abs=1e-4)
    long_ago = np.ones(30, bool)
    assert coverage_tests(np.append(long_ago, np.arange(250) < exceptions), 0.99)["basel_zone"] == zone


@pytest.mark.parametrize("model", ["historical", "plain-historical"])
@pytest.mark.parametrize("portfolio", [VALUES, SHARES], ids=["values", "shares"])
def test_each_forecast_is_that_days_value_at_risk(portfolio, model):
    prices = PRICES.copy()
    prices.iloc[400:, 0] *= 0.1  # scaled to the vol that follows it, this fall would go below zero
    result = fc.backtest_var(portfolio, prices, model, window=300, real_moves="all")
    for day in (250, 251, 399, 400, 401, 499, 500, 699, 700, 701, 898):
        then, forecast = (
            fc.value_at_risk(portfolio, model, prices=prices[: day + 1], window=300, real_moves="all"),
            result.isel(date=day - 250),
        )
        np.testing.assert_allclose([forecast["var"], forecast["es"]], [then["var"], then["es"]], rtol=1e-5)
        assert forecast["date"] == prices.index[day + 1]
        loss = -then["value"].values @ (prices.iloc[day + 1] / prices.iloc[day] - 1)
        assert float(forecast["loss"]) == pytest.approx(loss)
    assert result["exceptions"] == (result["loss"] > result["var"]).sum() > 0


@pytest.mark.parametrize(
    ("portfolio", "settings"),
    [
        (VALUES, {}),
        (SHARES, {}),
        (VALUES, {"horizon": 10, "trials": 1000}),
        (VALUES, {"model": "factor", "horizon": 10, "trials": 1000}),
        (pd.concat([SHARES, PUT], ignore_index=True), {"start": 560}),
    ],
)
def test_later_prices_never_change_an_earlier_forecast(portfolio, settings):
    random = np.random.default_rng(0)
    prices = PRICES.mask(random.random(PRICES.shape) < 0.02)[:700]
    prices.iloc[:450, 1], prices.iloc[590:620, 2] = np.nan, np.nan
    changed = prices.copy()
    changed.iloc[601:] = np.where(
        random.random((99, 4)) < [0, 0.1, 0.1, 1], np.nan, random.uniform(1, 900, (99, 4))
    )
    original, *others = (
        fc.backtest_var(portfolio, each, real_moves="all", **settings)
        for each in (prices, changed, prices[:611])
    )
    known = slice(None, prices.index[600 + settings.get("horizon", 1)])
    for other in others:
        assert other[["var", "es"]].sel(date=known).equals(original[["var", "es"]].sel(date=known))
    assert others[0]["var"][-1] != original["var"][-1]


def test_a_forecast_that_no_longer_sees_a_gap_is_as_if_there_had_been_none():
    holed = PRICES.copy()
    holed.iloc[:100, 1] = np.nan
    whole, result = (fc.backtest_var(VALUES, each, window=250) for each in (PRICES, holed))
    for name in ("var", "es", "loss"):
        np.testing.assert_allclose(result[name][400:], whole[name][400:], rtol=1e-6)
    np.testing.assert_allclose(result["loss"], whole["loss"])
    assert (result["var"][:50] != whole["var"][:50]).all()


def test_a_stock_is_held_while_it_has_prices():
    prices = PRICES.copy()
    prices.iloc[:500, 0], prices.iloc[800:, 1] = np.nan, np.nan
    result = fc.backtest_var(VALUES, prices)
    assert result["stocks"].sel(date=prices.index[[400, 600, 850]]).values.tolist() == [3, 4, 3]
    assert "S0000: held on only 384 of 649 days" in result.attrs["repairs"][0]


def books(prices):
    random = np.random.default_rng(0)
    yield dict.fromkeys(prices, 1.0)
    yield from random.normal(size=(5, prices.shape[1]))
    yield from ({symbol: side} for symbol, side in zip(prices, [1, -1, 1, -1], strict=False))


def test_the_default_has_its_rate_of_exceptions_on_made_markets():
    """Each book has a market of its own, so the backtests are independent, and the bounds suit any seeds."""
    markets = (made_prices(10, 5000, seed) for seed in range(60))
    results = [fc.backtest_var(list(books(each))[seed % 10], each) for seed, each in enumerate(markets)]
    exceptions, days = (sum(int(result[name]) for result in results) for name in ("exceptions", "days"))
    assert stats.binomtest(exceptions, days, 0.01).pvalue > 1e-3  # a rate that is 7% off would fail
    for test in ("kupiec_p", "es_p"):
        assert sum(result[test] < 0.05 for result in results) <= stats.binom.isf(1e-3, len(results), 0.05)


@pytest.mark.parametrize("name", ["skfolio_sp500_20.csv.gz", "pypfopt_stock_prices.csv"])
def test_the_default_passes_on_real_markets(market_data, name):
    prices = pd.read_csv(market_data / "prices" / name, index_col=0, parse_dates=True)
    assert min(fc.backtest_var(book, prices)["kupiec_p"] for book in books(prices)) > 0.05


def test_the_papers_model_fails_where_tails_are_heavy():
    prices = made_prices(1, 3000)
    result = fc.backtest_var([1], prices, "gbm", level=0.999, window=100, trials=4000)
    assert result["exceptions"] > 3 * result["expected_exceptions"]
    assert result["kupiec_p"] < 0.01


@pytest.mark.parametrize("days", [250, 2500])
def test_the_shortfall_test_passes_true_forecasts_and_fails_a_tail_that_is_too_thin(days):
    random, level, law = np.random.default_rng(0), 0.975, stats.t(4)
    vols = np.exp(random.normal(size=days))
    var, es = law.ppf(level), law.expect(lb=law.ppf(level), conditional=True)
    losses = vols * random.standard_t(4, (400, days))

    def rejected(es):
        found = [shortfall_test(loss, vols * var, vols * es, level) for loss in losses]
        return np.mean([each["es_p"] < 0.05 for each in found]), np.mean([each["es_ratio"] for each in found])

    share, ratio = rejected(es)
    assert 0.02 < share < 0.08
    assert ratio == pytest.approx(1, abs=0.03)
    share, ratio = rejected(1.15 * var)  # the VaR is right, so Kupiec's test would pass it
    assert share > (0.5 if days == 250 else 0.99)
    assert ratio == pytest.approx(es / (1.15 * var), abs=0.04)


def test_too_short_a_history_is_refused():
    with pytest.raises(fc.InputError, match="longer history"):
        fc.backtest_var(VALUES, PRICES[:200])


def test_a_page_of_some_dates_counts_only_those():
    result = fc.backtest_var(generated={"stocks": 2, "days": 900}, level=0.95, seed=1)
    late = result.isel(date=slice(-1, -101, -1))
    assert result["exceptions"] > (count := late["exception"].sum().item())
    assert f"on {count} of 100 forecasts, where 5.0 are expected" in report_of(late).page().answer
