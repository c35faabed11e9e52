"""Trades that began before today."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import QuantLib as ql

import fincompute as fc
from tests.montecarlo import term_sheets
from tests.montecarlo.test_prices import assert_within_four_errors
from tests.montecarlo.test_structured import BLACK, CLIQUET, GREEKS, at_expiry, mean_over_paths, note
from tests.second_opinion import DIVIDEND, MARKET, RATE, TODAY, process

TIMES = np.array([0.1, 0.35, 0.6])
AHEAD = {"tau": 0.6, "dates": TIMES}
KNOCK_IN = fc.Barrier(100, kind="put", barrier=85, style="down-and-in", rebate=2, **AHEAD)
KNOCK_OUT = replace(KNOCK_IN, style="down-and-out")
SWAP = fc.VarianceSwap(0.2, cap=1.5, days_a_year=4, **AHEAD)
NOTE = note(coupon_barrier=0.9, memory=True, barrier=0.85, knock_in="dates", non_call=2, **AHEAD)
WHOLE_LIFE = [
    (fc.Asian(100, **AHEAD), lambda prices: max(prices.mean() - 100, 0)),
    (fc.Asian(30, **AHEAD), lambda prices: prices.mean() - 30),
    (
        fc.Asian(100, kind="put", average="geometric", **AHEAD),
        lambda prices: max(100 - np.exp(np.log(prices).mean()), 0),
    ),
    (KNOCK_IN, lambda prices: max(100 - prices[-1], 0) if prices.min() <= 85 else 2),
    (KNOCK_OUT, lambda prices: max(100 - prices[-1], 0) if prices.min() > 85 else 2),
    (fc.Lookback(**AHEAD), lambda prices: prices[-1] - prices.min()),
    (fc.Lookback(kind="put", **AHEAD), lambda prices: prices.max() - prices[-1]),
    (fc.Lookback(strike=98, **AHEAD), lambda prices: max(prices.max() - 98, 0)),
    (replace(CLIQUET, **AHEAD), partial(term_sheets.cliquet_payment, CLIQUET)),
    (SWAP, partial(term_sheets.swap_payment, SWAP)),
]
PASTS = [(97.0, 104.0, 88.0), (95.0, 80.0), (110.0,)]


@pytest.mark.parametrize("fixings", PASTS)
@pytest.mark.parametrize(("contract", "payoff"), WHOLE_LIFE)
def test_fixings_count_as_the_start_of_each_path(contract, payoff, fixings):
    ours, expected = mean_over_paths(
        replace(contract, fixings=fixings),
        TIMES,
        lambda prices: at_expiry(payoff(np.append(fixings, prices)), TIMES),
    )
    assert ours == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize(("contract", "payoff"), WHOLE_LIFE)
def test_with_no_dates_left_the_payoff_is_certain(contract, payoff):
    fixings = (97.0, 104.0, 84.0, 96.0)
    result = fc.simulate_price(BLACK, replace(contract, tau=0, dates=(), fixings=fixings), spot=96, paths=100)
    assert result.price == pytest.approx(payoff(np.array(fixings)), rel=1e-12)
    assert result.status == "ok"


@pytest.mark.parametrize("fixings", [*PASTS, (95.0, 88.0, 101.0)])
def test_an_autocallable_s_fixings_say_what_it_has_paid_and_owes(fixings):
    contract = replace(NOTE, fixings=fixings, call_level=np.linspace(1, 0.9, len(fixings) + 3))

    def payments(prices):
        return term_sheets.note_payments(contract, np.append(fixings, prices) / 100)

    ours, expected = mean_over_paths(contract, TIMES, lambda prices: payments(prices)[len(fixings) :])
    assert ours == pytest.approx(expected, rel=1e-12)
    np.testing.assert_allclose(contract.past_payments(), payments(np.ones(3))[: len(fixings)])
    expired = replace(NOTE, tau=0, dates=(), fixings=fixings)
    expected = term_sheets.note_payments(expired, np.array(fixings) / 100)
    np.testing.assert_allclose(expired.past_payments(), expected)


@pytest.mark.parametrize(
    ("contract", "fixings", "summary"),
    [
        (KNOCK_IN, [90, 80], {"hit": True}),
        (fc.Lookback(tau=1), [90, 80], {"extreme": 80}),
        (NOTE, [95, 84, 88], {"hit": True, "missed_coupons": 2, "non_call": 0}),
        (
            SWAP,
            99 * np.exp([0.3, 0.1, 0]),
            {"realised_vol": np.sqrt(4 * 0.05 / 2), "realised_returns": 2, "fixings": [99]},
        ),
    ],
)
def test_a_summary_stands_for_the_fixings(contract, fixings, summary):
    both = [replace(contract, fixings=fixings), replace(contract, **summary)]
    result = fc.simulate_price(BLACK, both, **MARKET, paths=1000, seed=1, greeks=True)
    for name in GREEKS:
        assert result[name][0] == pytest.approx(result[name][1].item(), rel=1e-8)


def quantlib_price(option, engine, spot, sigma):
    market = process(fc.BlackScholes(sigma))
    curves = market.dividendYield(), market.riskFreeRate(), market.blackVolatility()
    option.setPricingEngine(
        engine(ql.BlackScholesMertonProcess(ql.QuoteHandle(ql.SimpleQuote(spot)), *curves))
    )
    return option.NPV()


def test_prices_and_greeks_are_quantlib_s_with_the_past_held_fixed():
    year = ql.EuropeanExercise(TODAY + 365)
    call = ql.PlainVanillaPayoff(ql.Option.Call, 95)
    days = [TODAY + day for day in (73, 219, 365)]
    cases = {
        fc.Lookback(tau=1, extreme=90): (
            ql.ContinuousFloatingLookbackOption(90, ql.FloatingTypePayoff(ql.Option.Call), year),
            ql.AnalyticContinuousFloatingLookbackEngine,
        ),
        fc.Lookback(strike=95, tau=1, extreme=101): (
            ql.ContinuousFixedLookbackOption(101, call, year),
            ql.AnalyticContinuousFixedLookbackEngine,
        ),
        fc.Asian(95, 1, dates=[0.2, 0.6, 1], average="geometric", fixings=[90, 98]): (
            ql.DiscreteAveragingAsianOption(ql.Average.Geometric, 90 * 98, 2, days, call, year),
            ql.AnalyticDiscreteGeometricAveragePriceAsianEngine,
        ),
    }
    expected = [term_sheets.bumped(partial(quantlib_price, *case)) for case in cases.values()]
    result = fc.simulate_price(
        BLACK, list(cases), **MARKET, paths=2**19, seed=1, greeks=True, sampling="control"
    )
    for name, values in zip(GREEKS, np.transpose(expected), strict=True):
        assert_within_four_errors(result, values, name)


def test_a_seasoned_asian_s_control_variate_keeps_its_mean():
    contracts = [fc.Asian(strike, fixings=[90, 120], **AHEAD) for strike in (100, 30)]
    plain, controlled = (
        fc.simulate_price(BLACK, contracts, **MARKET, paths=2**16, seed=1, sampling=sampling)
        for sampling in ("plain", "control")
    )
    assert_within_four_errors(plain, controlled.price.values)
    forwards = 100 * np.exp((RATE - DIVIDEND) * TIMES)
    assert_within_four_errors(
        controlled.isel(contract=1), np.exp(-0.6 * RATE) * ((210 + forwards.sum()) / 5 - 30)
    )
    assert (controlled.stderr < plain.stderr / 10).all()


def test_an_observation_today_keeps_its_outcome_whatever_the_bump():
    today = note(1, [0, 1], barrier=0.7)
    called = fc.simulate_price(BLACK, today, spot=100, paths=1000, greeks=True)
    assert [called[name].item() for name in (*GREEKS, "status")] == [102, 0, 0, 0, "ok"]
    missed, rest = (
        fc.simulate_price(BLACK, each, spot=99.99, paths=2**16, seed=1, greeks=True)
        for each in (today, note(1, 1, barrier=0.7))
    )
    for name in GREEKS:
        assert_within_four_errors(missed, rest[name].values, name)


def test_levels_may_be_shares_of_an_initial_price():
    in_shares = [
        fc.European(1.1, 1, initial=80),
        replace(KNOCK_IN, strike=1.25, barrier=1.0625, rebate=0.025, initial=80),
    ]
    in_prices = [fc.European(88, 1), KNOCK_IN]
    run = partial(fc.simulate_price, BLACK, **MARKET, paths=2000, seed=1, greeks=True)
    for method, count in (("monte-carlo", 2), ("fourier", 1)):
        shares, prices = (run(each[:count], method=method) for each in (in_shares, in_prices))
        for name in GREEKS:
            np.testing.assert_allclose(80 * shares[name], prices[name], rtol=1e-7)
