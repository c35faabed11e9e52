import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fincompute as fc
from tests.risk.cases import assert_agrees, made_prices

PRICES = made_prices(6, 1400)
VALUES = np.array([5.0, 4, -3, 2, 1, -1])


def filtered(prices):
    returns = prices.pct_change().iloc[1:]
    vols = np.sqrt(((returns @ VALUES) ** 2).ewm(alpha=0.06).mean().to_numpy())
    return returns.to_numpy()[-1000:], vols[-1] / vols[-1001:-1]


def test_the_default_replays_each_day_at_todays_vol():
    returns, ratio = filtered(PRICES)
    losses = -(returns * ratio[:, None] * VALUES)
    worst = np.argsort(losses.sum(axis=1))[-10:]
    result = fc.value_at_risk(VALUES, prices=PRICES)
    assert result.attrs["model"] == "historical"
    assert float(result["var"]) == pytest.approx(
        np.quantile(losses.sum(axis=1), 0.99, method="weibull"), 1e-6
    )
    np.testing.assert_allclose(result["es_contribution"], losses[worst].mean(axis=0), rtol=1e-6)
    assert result["var_low"] < result["var"] < result["var_high"]
    assert fc.value_at_risk(VALUES, fc.FilteredHistorical(PRICES)).identical(result)


def test_longer_horizons_compound_days_and_update_the_vol():
    returns, ratio = filtered(PRICES)
    surprise = (returns @ VALUES * ratio) ** 2
    centred = ratio[:, None] * returns - (ratio[:, None] * returns).mean(axis=0)
    growth, variance = 1.0, np.ones(200_000)
    for day in np.random.default_rng(0).integers(1000, size=(5, len(variance))):
        growth = growth * (1 + np.sqrt(variance)[:, None] * centred[day])
        variance = variance * (0.94 + 0.06 * surprise[day] / surprise.mean())
    assert_agrees(fc.value_at_risk(VALUES, prices=PRICES, horizon=5, trials=200_000), (1 - growth) @ VALUES)


@pytest.mark.parametrize("model", ["historical", "plain-historical"])
def test_a_longer_horizon_does_not_inherit_the_windows_drift(model):
    returns = 0.02 * np.random.default_rng(0).standard_normal(1300)
    figures = []
    for drift in (-0.003, 0.003):  # over ten days, each is a fifth of the VaR
        prices = pd.DataFrame({"A": np.cumprod(1 + returns - returns.mean() + drift)}, PRICES.index[:1300])
        figures.append(float(fc.value_at_risk([1], model, prices=prices, horizon=10, decay=0.999)["var"]))
    assert figures[0] == pytest.approx(figures[1], rel=0.02)


def test_plain_historical_simulation_replays_days_as_they_were():
    losses = -PRICES.pct_change()[-200:].to_numpy() @ VALUES
    for prices in (PRICES, PRICES[-201:]):  # it needs no days before the window
        result = fc.value_at_risk(VALUES, "plain-historical", prices=prices, window=200)
        assert float(result["var"]) == pytest.approx(np.quantile(losses, 0.99, method="weibull"), 1e-12)
        assert float(result["es"]) == pytest.approx(np.sort(losses)[-2:].mean(), 1e-12)
    assert result.attrs["model"] == "plain-historical"


def test_the_intervals_of_a_short_history_cover():
    random, covered = np.random.default_rng(0), []
    for _ in range(200):
        prices = pd.DataFrame({"A": np.cumprod(1 + 0.01 * random.normal(size=300))}, PRICES.index[:300])
        result = fc.value_at_risk([1], "plain-historical", prices=prices)
        covered.append(result["var_low"] < 0.01 * stats.norm.ppf(0.99) < result["var_high"])
    assert 0.9 < np.mean(covered) < 0.995


@pytest.mark.parametrize(("model", "stocks", "days"), [("gbm", 6, 600), ("gbm", 90, 40), ("factor", 90, 600)])
def test_estimates_keep_the_books_sample_variance(model, stocks, days):
    prices = made_prices(stocks, days)
    spread = np.sqrt((np.log(prices).diff().sum(axis=1)[1:] ** 2).mean())
    result = fc.value_at_risk(
        np.ones(stocks), model, prices=prices, factors=5, sampling="importance", trials=9999
    )
    assert float(result["var"]) == pytest.approx(2.326348 * spread, rel=0.03)
    assert any("fewer days" in repair for repair in result.attrs["repairs"]) == (days < stocks)


def test_a_history_too_short_to_replay_gets_student_t():
    result = fc.value_at_risk(VALUES, prices=PRICES[:80], trials=9999)
    assert result.attrs["model"] == "t"
    assert "too few" in result.attrs["repairs"][0]
    with pytest.raises(fc.InputError, match="window of 200"):
        fc.value_at_risk(VALUES, "historical", prices=PRICES[:80])


@pytest.mark.parametrize("values", [np.ones(6), VALUES, [0, 1, -1, 0, 0, 0]])
def test_gaps_and_late_listings_are_reported_and_hide_no_risk(values):
    random = np.random.default_rng(0)
    returns = 0.01 * (random.normal(size=(1400, 1)) + 0.7 * random.normal(size=(1400, 6)))
    whole = pd.DataFrame(np.exp(returns.cumsum(axis=0)), PRICES.index, PRICES.columns)
    holed = whole.mask(random.random(whole.shape) < [0.1, 0, 0, 0.1, 0, 0])
    holed.iloc[:1000, 1], holed.iloc[-1] = np.nan, whole.iloc[-1]
    clean, repaired = (fc.value_at_risk(values, "gbm", prices=each, trials=2**15) for each in (whole, holed))
    assert float(repaired["var"]) == pytest.approx(float(clean["var"]), rel=0.06)
    causes = [repair.partition(",")[0] for repair in repaired.attrs["repairs"]]
    assert causes[:2] == [
        "S0000: its prices have gaps",
        f"S0001: its prices start on {PRICES.index[1000].date()}",
    ]


def test_a_new_listing_has_the_tail_of_its_days_blended_with_student_t():
    random = np.random.default_rng(0)
    known = np.resize([0.01, -0.01], 19)
    prices = pd.DataFrame(np.exp(random.normal(0, 0.01, (1400, 1)).cumsum(axis=0)), PRICES.index).add_prefix(
        "S"
    )
    prices["NEW"] = pd.Series(np.cumprod(np.append(1, 1 + known)), PRICES.index[-20:])
    ours = [  # its symbol seeds its noise
        float(fc.value_at_risk({"S0": 0, name: 1}, prices=prices.rename(columns={"NEW": name}))["var"])
        for name in (f"NEW{number}" for number in range(100))
    ]

    share = len(known) / 250
    noise = 0.01 * np.sqrt(3 / 5) * random.standard_t(5, (1380, 1000))
    stand_ins = np.sqrt(share) * random.choice(known, noise.shape) + np.sqrt(1 - share) * noise
    returns = pd.DataFrame(np.vstack([stand_ins, np.tile(known[:, None], 1000)]))
    vols = np.sqrt((returns**2).ewm(alpha=0.06).mean())
    theirs = np.quantile((-returns / vols.shift() * vols.iloc[-1])[-1000:], 0.99, axis=0, method="weibull")
    assert np.mean(ours) == pytest.approx(theirs.mean(), abs=4 * np.hypot(stats.sem(ours), stats.sem(theirs)))
    assert stats.sem(ours) < 0.012 * theirs.mean()


def test_frozen_prices_and_crashes_are_reported():
    prices = PRICES.assign(FROZEN=1.0)
    prices.iloc[1200:, 0] /= 1.7
    frozen, split = fc.value_at_risk({"S0000": 1, "FROZEN": 1}, prices=prices).attrs["repairs"]
    assert frozen.startswith("FROZEN: its price never changes")
    assert f"on {PRICES.index[1200].date()} was kept; if it is a split" in split


def test_a_position_with_no_prices_is_named():
    with pytest.raises(fc.InputError, match="'ZZZ'"):
        fc.value_at_risk({"S0000": 1, "ZZZ": 1}, prices=PRICES)
    for days in (0, 5):
        prices = PRICES.assign(NEW=PRICES["S0000"][len(PRICES) - days :])
        with pytest.raises(fc.InputError, match="'NEW'"):
            fc.value_at_risk({"S0000": 1, "NEW": 1}, prices=prices)


def test_a_date_after_the_last_price_is_flagged_or_refused():
    [flag] = fc.value_at_risk(VALUES, prices=PRICES[:900], date=PRICES.index[902]).attrs["repairs"]
    assert flag.startswith(f"The prices end on {PRICES.index[899].date()}")
    with pytest.raises(fc.InputError, match="says nothing of the risk on that date"):
        fc.value_at_risk(VALUES, prices=PRICES[:900], date=PRICES.index[920])


def test_quantities_are_valued_on_the_date():
    shares = pd.DataFrame({"symbol": PRICES.columns, "quantity": VALUES})
    dated = fc.value_at_risk(shares, prices=PRICES, date=PRICES.index[900])
    cut = fc.value_at_risk(VALUES * PRICES.iloc[900], prices=PRICES[:901])
    assert dated.identical(cut)
