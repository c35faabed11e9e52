"""Each trade's value and Greeks, against the product's own calls and against bumped prices."""

import numpy as np
import pandas as pd
import pytest

import fincompute as fc
from fincompute.book.market import Givens, Market
from fincompute.book.risks import Request
from fincompute.book.scenarios import trade_values
from fincompute.book.settings import GreekSettings
from fincompute.book.trades import Book
from fincompute.book.valuation import value_trades
from tests.book.markets import CLOSE, EXPIRY, FEW, GREEKS, book_of, fit_of, made_fits, years_until

[TAU] = years_until(EXPIRY)
STRIKES = np.array([85.0, 100, 115, 100])
KINDS = ["put", "put", "put", "call"]
LISTED = [{"strike": strike, "kind": kind} for strike, kind in zip(STRIKES, KINDS, strict=True)]
NOW = CLOSE.tz_convert(None).to_datetime64().astype("M8[s]")


@pytest.mark.parametrize("model", ["surface", "heston"])
@pytest.mark.parametrize("exercise", ["european", "american"])
def test_listed_options_have_the_greeks_and_shocks_of_the_fit(model, exercise):
    fit = fit_of("AAA", model)
    terms = {"strike": STRIKES, "tau": TAU, "kind": KINDS, "exercise": exercise}
    terms |= {"method": "implied-vol"} if exercise == "american" else {}
    result = fc.value_book(book_of(*LISTED, exercise=exercise, quantity=-300), made_fits(), model=model)
    expected = fc.greeks(fit, **terms)
    np.testing.assert_allclose(result["value"], -300 * expected["price"], rtol=1e-9)
    for greek in GREEKS:
        error = (1e-5 if exercise == "european" else 2e-3) * float(abs(result[greek]).max())
        np.testing.assert_allclose(result[greek], -300 * expected[greek], atol=error, err_msg=greek)
    assert (result["vega_by_tenor"].sel(tenor="6m-1y") == result["vega"]).all()

    vols = fc.greeks(fit, spot=90, strike=STRIKES, tau=TAU)["implied_vol"].values
    shocked = [
        fc.price(fit._replace(model=fc.BlackScholes(vol + 0.05)), spot=90, tau=TAU, exercise=exercise, **row)
        for vol, row in zip(vols, LISTED, strict=True)
    ]
    gains = result["shock_gain"].sel(spot_shock=-0.1, vol_shock=0.05)
    np.testing.assert_allclose(result["value"] + gains, -300 * np.array(shocked), rtol=1e-6)


def test_cash_dividends_keep_the_forward_and_make_a_call_worth_exercising():
    dividends = {"AAA": {"2025-10-01": 3.0}}
    ex_date = years_until("2025-10-01")[0] - 6.5 / 24 / 365
    book = book_of({"exercise": "european"}, {"exercise": "american"}, kind="call", strike=90)
    plain, paying = (fc.value_book(book, fit_of("AAA"), cash_dividends=each) for each in (None, dividends))
    american = fc.price(fit_of("AAA"), strike=90, tau=TAU, exercise="american", cash_dividends={ex_date: 3.0})
    np.testing.assert_allclose(paying["value"], [plain["value"][0], american], atol=1e-6)
    assert paying["value"][1] > plain["value"][1] + 1
    assert paying["method"].values.tolist() == ["surface", "surface + finite differences"]
    up, down = (
        fc.value_book(book, fit_of("AAA"), cash_dividends=dividends, spot={"AAA": spot})["value"]
        for spot in (101, 99)
    )
    np.testing.assert_allclose(paying["delta"], (up - down) / 2, rtol=2e-3)
    np.testing.assert_allclose(paying["gamma"], up + down - 2 * paying["value"], rtol=2e-2)


def test_stocks_futures_and_forwards_follow_the_curves_and_the_borrow():
    book = book_of({"expiry": None}, {"kind": "future"}, {"kind": "forward", "strike": 95}, quantity=10)
    result = fc.value_book(book, fit_of("AAA"), borrow={"aaa": 0.02})
    forward = 100 * np.exp((0.04 - 0.015 - 0.02) * TAU)
    gain = np.exp(-0.04 * TAU) * (forward - 95)
    np.testing.assert_allclose(result["price"], [100, forward, gain], rtol=2e-3)
    np.testing.assert_allclose(result["value"], [1000, 0, 10 * gain], rtol=2e-3)
    np.testing.assert_allclose(result["delta"], [10, forward / 10, 10 * np.exp(-0.035 * TAU)], rtol=2e-4)
    np.testing.assert_allclose(result["dividend_rho"][1:], -TAU * result["cash_delta"][1:])
    assert not result["gamma"].any()


@pytest.mark.parametrize("model", ["surface", "heston"])
def test_grids_and_paths_give_a_european_option_its_own_greeks(model):
    likes = [
        {"exercise": "european"},
        {"product": "up-and-out", "barrier": 190},
        {"product": "asian", "schedule": 1},
    ]
    result = fc.value_book(
        book_of(*likes, kind="put", strike=100), fit_of("AAA", model), paths=2**15, vol_shocks=[0]
    )
    assert result["method"].values[1:].tolist() == ["finite differences", "monte carlo"]
    for name in ["value", *GREEKS, "dividend_rho"]:
        exact, on_grids, on_paths = result[name].values
        assert on_grids == pytest.approx(exact, rel=0.02), name
        assert on_paths == pytest.approx(exact, rel=0.06), name
    exact, *others = result["shock_gain"].values
    np.testing.assert_allclose(others, [exact, exact], atol=0.1)
    earlier = result["vega_by_tenor"].sel(tenor=["1w-1m", "1m-3m", "3m-6m"])
    assert (abs(earlier) < 0.1 * result["vega"]).all()


def test_an_average_has_vega_at_each_tenor_that_it_spans():
    """Under a flat vol the variance of an average is the mean of min(s, t), which gives the shares."""
    fit = fit_of("AAA", "heston")._replace(model=fc.Heston(0.04, 1.0, 0.04, 0.01, 0.0))
    asian = book_of({"product": "asian call", "strike": 100, "schedule": 10, "expiry": None, "tau": 1})
    result = fc.value_book(asian, fit, **FEW | {"tenors": ["6m", "1y"], "paths": 2**16})
    dates = np.arange(1, 11) / 10
    times = np.minimum.outer(dates, dates)
    share = np.interp(times, [0, 0.5, 1], [0, 0.5, 0]).sum() / times.sum()
    np.testing.assert_allclose(
        result["vega_by_tenor"][0] / result["vega"][0], [share, 1 - share, 0], atol=0.04
    )


EXOTICS = {
    "digital": {"product": "digital call", "strike": 100, "cash": 10},
    "barrier": {"product": "down-and-out call", "strike": 100, "barrier": 90, "rebate": 1},
    "bermudan": {"product": "bermudan put", "strike": 105, "schedule": "quarterly"},
    "asian": {"product": "asian call", "strike": 100, "schedule": "quarterly", "fixings": "98"},
    "lookback": {"product": "lookback put", "extreme": 110},
    "worst-of": {"product": "worst-of put", "symbol": "AAA;BBB", "strike": 1, "initial": "100;110"},
    "autocallable": {
        "product": "autocall",
        "initial": 110,
        "schedule": "quarterly",
        "coupon": 0.02,
        "barrier": 0.8,
    },
    "cliquet": {"product": "cliquet", "fixings": "98", "schedule": "quarterly", "local cap": 0.05},
    "variance swap": {"product": "variance swap", "strike": 0.2, "fixings": "98", "schedule": "quarterly"},
}


@pytest.mark.parametrize("name", EXOTICS)
def test_every_greek_of_an_exotic_agrees_with_a_bumped_price(name):
    market = {"vol": 0.25, "rate": 0.04, "dividend": 0.01, "spot": 100.0, "days": 0}

    def valued(wants_greeks=False, **moves):
        terms = {key: value + moves.get(key, 0) for key, value in market.items()}
        spots = dict.fromkeys(["AAA", "BBB"], terms.pop("spot"))
        now = Market(NOW + np.timedelta64(terms.pop("days"), "D"), {}, spots, Givens())
        trades = fc.read_portfolio(book_of(EXOTICS[name], correlation=0.5, **terms))
        book = Book.of(trades, now)._replace(opened=NOW)
        return value_trades(book, now, Request(GreekSettings(paths=2**17), wants_greeks=wants_greeks))

    def slope(key, size):
        return (valued(**{key: size}).price - valued(**{key: -size}).price)[0] / (2 * size)

    risks = valued(wants_greeks=True)
    assert risks.status[0] == "ok"
    bend = (valued(spot=3).price + valued(spot=-3).price - 2 * risks.price)[0] / 0.03**2
    found = [risks.delta.sum(), risks.gamma[0], risks.vega.sum(), risks.theta[0], risks.rho[0]]
    theta = 365 * (valued(days=2).price - risks.price)[0] / 2
    bumped = [100 * slope("spot", 1), bend, slope("vol", 0.01), theta, slope("rate", 0.02)]
    for greek, own, other, error in zip(GREEKS, found, bumped, risks.stderr[0], strict=True):
        assert abs(own - other) < 0.03 * abs(other) + 4 * error, greek
    assert risks.dividend_rho.sum() == pytest.approx(
        slope("dividend", 0.02), rel=0.03, abs=0.01 * abs(found[2])
    )


def test_a_trade_on_two_stocks_gives_each_its_own_delta():
    terms = {
        "product": "basket call",
        "symbol": "AAA;SPXW",
        "strike": 1e-9,
        "weights": "3;0.1",
        "quantity": 2,
    }
    result = fc.value_book(book_of(terms), made_fits(), correlation=0.3, **FEW)
    np.testing.assert_allclose(
        result["underlying_delta"], np.exp(-0.015 * TAU) * np.array([6, 0.2]), rtol=5e-3
    )
    assert result["leg_delta"].values.tolist() == result["underlying_delta"].values.tolist()
    assert np.isnan(result["delta"]) and result["underlying_value"].sum() == pytest.approx(
        result["total_value"]
    )


@pytest.mark.parametrize(
    "terms",
    [
        {"product": "asian", "schedule": 1},
        {"product": "up-and-out", "barrier": 190},
        {"product": "down-and-in", "barrier": 80, "hit": "yes"},
    ],
)
def test_scenarios_for_value_at_risk_move_vols_at_fixed_strikes(terms):
    fit = fit_of("AAA")
    trades = fc.read_portfolio(book_of(terms, kind="put", strike=100, quantity=3))
    spot_moves, vol_moves = np.array([[0, -0.08, 0.05, 0, -0.04], [0, 0, 0, -0.3, 0.3]])
    values = trade_values(trades, 0, NOW, {}, {"AAA": fit}, spot_moves[None], vol_moves[None], days=0)
    vols = fit.implied_vol(100, TAU) * np.exp(vol_moves)
    expected = [
        3 * fc.price(fit._replace(model=fc.BlackScholes(vol)), spot=spot, strike=100, tau=TAU, kind="put")
        for vol, spot in zip(vols, 100 * np.exp(spot_moves), strict=True)
    ]
    np.testing.assert_allclose(values, expected, rtol=0.025)


def test_the_surface_marks_real_american_quotes_inside_their_spreads(market_data):
    path = market_data / "chains" / "aapl_20120131.csv"
    quotes = pd.read_csv(path).rename(columns=str.lower).query("bid > 0 and 350 < strike < 600")
    expiry = pd.to_datetime(quotes["maturity"], unit="s").dt.normalize()
    book = pd.DataFrame(
        {"symbol": "AAPL", "kind": quotes["type"], "strike": quotes["strike"], "expiry": expiry}
    )
    result = fc.value_book(book.assign(quantity=1), fc.calibrate(path, "surface"), **FEW)
    assert set(result["exercise"].values) == {"american"}
    assert pd.Series(result["value"], quotes.index).between(quotes["bid"], quotes["ask"]).mean() > 0.97
