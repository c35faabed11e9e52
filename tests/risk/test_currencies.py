"""Foreign positions, cash and futures, against the same book written out in one currency."""

import io

import numpy as np
import pandas as pd
import pytest

import fincompute as fc
from tests.risk.cases import made_prices

PRICES = made_prices(4, 400).set_axis(["HOME", "AWAY", "EURUSD", "GBPUSD"], axis=1) / [1, 1, 90, 80]
RETURNS = PRICES.pct_change().dropna()
RATE = PRICES["EURUSD"].iloc[-1]
BOOK = "symbol,value,currency\nHOME,1000,USD\nAWAY,2000,EUR\n"
PLAIN = {"model": "plain-historical", "currency": "USD"}


def table(text):
    return pd.read_csv(io.StringIO(text))


def var_of(gains):
    return np.quantile(-gains, 0.99, method="weibull")


def abroad(stock="AWAY", rate=RETURNS["EURUSD"]):
    return (1 + RETURNS[stock]) * (1 + rate) - 1


@pytest.mark.parametrize(
    "prices",
    [
        PRICES,
        PRICES.rename(columns={"EURUSD": "EURUSD=X"}),
        PRICES.assign(**{"USD/EUR": 1 / PRICES["EURUSD"]}).drop(columns="EURUSD"),
        PRICES.assign(EURGBP=PRICES["EURUSD"] / PRICES["GBPUSD"]).drop(columns="EURUSD"),
        pd.concat([PRICES, pd.DataFrame({"EURUSD": 2.0}, pd.to_datetime(["2000-01-08"]))]).sort_index(),
    ],
    ids=["direct", "yahoo", "inverse", "cross", "on a day with no stocks"],
)
def test_a_foreign_stock_moves_with_its_exchange_rate(prices):
    result = fc.value_at_risk(table(BOOK), prices=prices, **PLAIN)
    np.testing.assert_allclose(result["value"], [1000, 2000 * RATE])
    assert float(result["var"]) == pytest.approx(var_of(1000 * RETURNS["HOME"] + 2000 * RATE * abroad()))


def test_a_files_own_rates_convert_it_and_the_prices_move_them():
    book = table("symbol,quantity,currency,fx rate to base\nHOME,10,USD,1\nAWAY,20,EUR,1.5\n")
    values = [10, 30] * PRICES.iloc[-1, :2].to_numpy()
    result = fc.value_at_risk(book, prices=PRICES, model="plain-historical")
    assert float(result["var"]) == pytest.approx(var_of(values[0] * RETURNS["HOME"] + values[1] * abroad()))
    assert not result.attrs["repairs"]


def test_pence_are_hundredths_and_any_currency_can_be_the_books():
    book = table("symbol,value,currency\nHOME,1000,USD\nAWAY,200000,GBp\n")
    result = fc.value_at_risk(book, prices=PRICES, model="plain-historical", currency="gbp")
    dollar = 1 / PRICES["GBPUSD"]
    gains = 1000 * dollar.iloc[-1] * abroad("HOME", dollar.pct_change().dropna()) + 2000 * RETURNS["AWAY"]
    assert float(result["var"]) == pytest.approx(var_of(gains))


def test_foreign_cash_is_a_position_in_its_rate():
    book = table("symbol,kind,value,currency\nAWAY,stock,2000,EUR\nEUR,cash,-2000,EUR\nUSD,cash,5,USD\n")
    result = fc.value_at_risk(book, prices=PRICES, **PLAIN)
    assert list(result["position"].values) == ["AWAY", "EURUSD cash"]
    assert float(result["var"]) == pytest.approx(var_of(2000 * RATE * (abroad() - RETURNS["EURUSD"])))


def test_a_shock_to_every_stock_leaves_exchange_rates_alone():
    book = table("symbol,kind,value,currency\nAWAY,stock,2000,EUR\nGBP,cash,500,GBP\n")
    result = fc.stress_test(book, prices=PRICES, currency="USD", spot_shocks=[-0.1])
    assert result["pnl"].item() == pytest.approx(-200 * RATE)


def test_a_future_has_no_value_and_only_its_gain_is_abroad():
    book = table("symbol,kind,quantity,multiplier,currency\nHOME,future,2,50,USD\nAWAY,future,-3,10,EUR\n")
    result = fc.value_at_risk(book, prices=PRICES, **PLAIN)
    home, away = [100, -30 * RATE] * PRICES.iloc[-1, :2].to_numpy()
    gains = home * RETURNS["HOME"] + away * RETURNS["AWAY"] * (1 + RETURNS["EURUSD"])
    assert not result["value"].any()
    assert float(result["var"]) == pytest.approx(var_of(gains))


def test_a_future_with_a_price_needs_no_history():
    future = table("symbol,kind,quantity,multiplier,price\nESZ4,future,-2,50,6000\n")
    ours, stock = (fc.value_at_risk(each, fc.GBM(0.2), trials=2**12) for each in (future, [-6e5]))
    assert (ours["var"], ours["portfolio_value"]) == (stock["var"], 0)


def test_a_foreign_option_is_its_local_price_times_the_rate():
    put = table("symbol,kind,quantity,strike,tau,vol,currency\nAWAY,put,10,95,0.5,0.3,EUR\n")
    result = fc.value_at_risk(put, prices=PRICES, vol_moves="none", **PLAIN)
    spots = PRICES["AWAY"].iloc[-1] * (1 + RETURNS["AWAY"].to_numpy())
    terms = {"strike": 95, "kind": "put"}
    today = fc.price(fc.BlackScholes(0.3), spot=PRICES["AWAY"].iloc[-1], tau=0.5, **terms)
    then = fc.price(fc.BlackScholes(0.3), spot=spots, tau=0.5 - 1 / 252, **terms)
    gains = 10 * RATE * (then * (1 + RETURNS["EURUSD"]) - today)
    assert float(result["var"]) == pytest.approx(var_of(gains), rel=1e-5)


def test_a_given_model_may_name_the_rate():
    book = table("symbol,value,currency,fx rate to base\nAWAY,1000,EUR,1.5\n")
    model = fc.GBM(pd.Series({"AWAY": 0.3, "EURUSD": 0.4}), 0.0)
    ours = fc.value_at_risk(book, model, currency="USD", sampling="importance", trials=2**14)
    whole = fc.value_at_risk([1500], fc.GBM(0.5), sampling="importance", trials=2**14)
    assert float(ours["var"]) == pytest.approx(float(whole["var"]), rel=2e-3)


def test_a_backtest_converts_each_day_at_that_days_rate():
    result = fc.backtest_var(table(BOOK), PRICES, last=5, currency="USD")
    gains = 1000 * RETURNS["HOME"] + 2000 * PRICES["EURUSD"].shift() * abroad()
    np.testing.assert_allclose(result["loss"], -gains.iloc[-5:])
    eve = fc.value_at_risk(table(BOOK), prices=PRICES.iloc[:-1], currency="USD")
    assert float(result["var"][-1]) == pytest.approx(float(eve["var"]))


def test_a_rate_with_no_history_is_flagged():
    book = table("symbol,value,currency,fx rate to base\nHOME,1000,USD,1\nAWAY,2000,JPY,0.01\n")
    [repair] = fc.value_at_risk(book, prices=PRICES).attrs["repairs"]
    assert "'JPY' are counted at today's exchange rates" in repair
    assert "JPYUSD" in repair


@pytest.mark.parametrize(
    ("text", "currency", "message"),
    [
        (BOOK, None, "has 'EUR', 'USD'. Set currency"),
        (BOOK.replace("EUR", "JPY"), "USD", "column such as JPYUSD"),
        ("symbol,quantity,fx rate to base\nHOME,1,0.5\n", None, "this row's currency"),
        ("symbol,value,currency,fx rate to base\nHOME,1,USD,1\nAWAY,1,EUR,2\n", "EUR", "convert it to USD"),
        (BOOK, "dollars", "three letters"),
    ],
)
def test_currencies_that_cannot_be_added_up_are_refused(text, currency, message):
    with pytest.raises(fc.InputError, match=message):
        fc.value_at_risk(table(text), prices=PRICES, currency=currency)
