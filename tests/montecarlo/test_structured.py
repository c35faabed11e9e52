"""Autocallables, cliquets, variance swaps and users' cash flows, against term sheets and closed forms."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import integrate

import fincompute as fc
from tests.montecarlo import term_sheets
from tests.montecarlo.test_prices import assert_within_four_errors
from tests.second_opinion import DIVIDEND, MARKET, RATE, closed_form

BLACK = fc.BlackScholes(0.2)
HESTON = fc.Heston(0.04, 2.0, 0.05, 0.6, -0.7)
note = partial(fc.Autocallable, initial=100, coupon=0.02)
NOTES = [
    note(3, 12, coupon_barrier=0.7, memory=True, barrier=0.6, non_call=1),
    note(2, 4, barrier=0.7, knock_in="continuous", memory=True),
    note(3, 6, call_level=[0.95, 0.9, 0.85, 0.8, 0.75, 0.7], barrier=0.7, knock_in="dates", memory=True),
    note(3, 3, call_level=[1, 0.9, 0.8], coupon_barrier=0.85, barrier=0.7, knock_in="dates", strike=0.9),
    note(1.1, [0.1, 0.6, 1.1], coupon=[0.01, 0.02, 0.03], coupon_barrier=0.8, barrier=0.8, initial=103),
    note(1, 2, coupon_barrier=0, notional=1000),
]
CLIQUET = fc.Cliquet(1, 4, local_floor=-0.03, local_cap=0.05, global_floor=0, global_cap=0.1)
GREEKS = ("price", "delta", "gamma", "vega")


def assert_all_within_four_errors(result, expected):
    for name, values in zip(GREEKS, np.transpose(expected), strict=True):
        assert_within_four_errors(result, values, name)


def mean_over_paths(contract, times, payments, model=HESTON, spot=100):
    """Of `payments(prices)`, by date and discounted, on the very paths that a run of the contract takes."""
    settings = MARKET | {"spot": spot, "paths": 300, "seed": 3, "steps": 12}
    paths = fc.simulate_paths(model, times[-1], dates=times, **settings).prices.values[:, -len(times) :]
    expected = np.mean([payments(prices) @ np.exp(-RATE * times) for prices in paths])
    return fc.simulate_price(model, contract, **settings).price.item(), expected


def at_expiry(amount, times):
    return amount * (times == times[-1])


@pytest.mark.parametrize("contract", [each for each in NOTES if each.knock_in != "continuous"])
def test_an_autocallable_pays_what_its_term_sheet_says_on_each_path(contract):
    times = term_sheets.times_of(contract)
    payments = partial(term_sheets.note_payments, contract)
    ours, expected = mean_over_paths(contract, times, lambda prices: payments(prices / contract.initial))
    assert ours == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("sampling", ["antithetic+control", "sobol"])
def test_autocallables_and_their_greeks_agree_with_quadrature(sampling):
    exact = partial(term_sheets.note_by_quadrature, rate=RATE, dividend=DIVIDEND)
    expected = np.array([term_sheets.bumped(partial(exact, each)) for each in NOTES])
    result = fc.simulate_price(BLACK, NOTES, **MARKET, paths=2**19, seed=1, greeks=True, sampling=sampling)
    assert_all_within_four_errors(result, expected)
    assert (result.gamma_stderr[:3] < 0.12 * abs(expected[:3, 2])).all()


def test_a_note_that_is_never_called_is_a_bond_less_a_down_and_in_put():
    never_called = note(1, 4, coupon=0, non_call=4, barrier=0.8, knock_in="continuous", strike=0.95)
    put = fc.Barrier(95, 1, "put", barrier=80, style="down-and-in")
    expected = 100 * np.exp(-RATE) - closed_form(BLACK, put) / 0.95
    assert_within_four_errors(fc.simulate_price(BLACK, never_called, **MARKET, paths=2**18, seed=1), expected)
    for knock_in, dates in (("continuous", None), ("daily", 252), ([0.3, 0.7], [0.3, 0.7])):
        both = [replace(never_called, knock_in=knock_in), replace(put, dates=dates)]
        of_note, of_put = fc.simulate_price(HESTON, both, **MARKET, paths=1000, seed=1).price.values
        assert of_note == pytest.approx(100 * np.exp(-RATE) - of_put / 0.95, rel=1e-10)


def test_a_note_with_no_initial_level_is_struck_at_the_spot_which_its_greeks_then_move():
    run = partial(fc.simulate_price, BLACK, **MARKET, paths=2000, seed=1, greeks=True)
    struck, new = run(NOTES[1]), run(replace(NOTES[1], initial=None))
    assert [new[name] for name in GREEKS] == [struck[name] for name in GREEKS]


def test_cliquets_and_variance_swaps_pay_what_their_term_sheets_say_on_each_path():
    swap = fc.VarianceSwap(0.15, 1, 4, vega_notional=50, cap=1.5, days_a_year=5)
    for contract, payment in ((CLIQUET, term_sheets.cliquet_payment), (swap, term_sheets.swap_payment)):
        for start in (0.0, 0.2):
            times = np.linspace(start, 1, 5)
            ours, expected = mean_over_paths(
                replace(contract, start=start),
                times,
                lambda prices: at_expiry(payment(contract, prices), times),  # noqa: B023
            )
            assert ours == pytest.approx(expected, rel=1e-11)


def test_a_cliquet_with_only_local_limits_is_a_row_of_call_spreads():
    def exact(spot, sigma):
        calls = partial(fc.price, fc.BlackScholes(sigma), strike=[0.97, 1.05], tau=0.25, tolerance=1e-12)
        first, later = (calls(spot=level, rate=RATE, dividend=DIVIDEND) for level in (spot / 102, 1))
        spreads = np.exp(RATE / 4) * (first + 3 * later) @ [1, -1]
        return 100 * np.exp(-RATE) * (spreads - 4 * 0.03)

    contract = replace(CLIQUET, global_floor=None, global_cap=None, fixings=[102])
    result = fc.simulate_price(BLACK, contract, **MARKET, paths=2**19, seed=1, greeks=True)
    assert_all_within_four_errors(result, term_sheets.bumped(exact))


def test_a_variance_swap_has_the_moments_of_normal_returns():
    def exact(spot, sigma):
        mean = (RATE - DIVIDEND - sigma**2 / 2) / 252
        squares = 63 * sigma**2 / 252 + 62 * mean**2 + (mean + np.log(spot / 101)) ** 2
        return np.exp(-RATE / 4) * 1000 * (100**2 * squares * 4 - 18**2) / (2 * 18)

    contract = fc.VarianceSwap(0.18, 0.25, vega_notional=1000, fixings=[101])
    result = fc.simulate_price(BLACK, contract, **MARKET, paths=2**16, seed=1, greeks=True)
    expected = term_sheets.bumped(exact)
    for name, value in zip(GREEKS, expected, strict=True):
        if name != "gamma":
            assert_within_four_errors(result, value, name)
    assert result.gamma == pytest.approx(expected[2], rel=1e-4)  # it is all but the same on every path


def test_the_fair_strike_under_heston_is_the_root_of_its_mean_variance():
    mean_variance = integrate.quad(lambda t: 0.05 + (0.04 - 0.05) * np.exp(-2 * t), 0, 1)[0]
    contracts = [fc.VarianceSwap(0.2, 1), fc.VarianceSwap(0, 1, variance_notional=1), fc.European(100, 1)]
    result = fc.simulate_price(HESTON, contracts, spot=100, paths=2**15, seed=1)
    assert_within_four_errors(result.isel(contract=[0, 1]), np.sqrt(mean_variance), "fair_strike")
    assert np.isnan(result.fair_strike[2])


def test_a_variance_swap_on_monthly_returns_is_annualised_by_twelve():
    result = fc.simulate_price(BLACK, fc.VarianceSwap(0.2, 0.5, 6), spot=100, rate=0.02, paths=2**14, seed=1)
    assert_within_four_errors(result, 0.2, "fair_strike")


def test_a_worst_of_note_pays_on_the_worst_share_of_each_asset_s_initial_price():
    market = fc.Assets([BLACK, fc.BlackScholes(0.35)], correlation=0.5)
    initial = np.array([110, 48])
    fixings = np.array([[100, 30], [95, 47]])
    contract = replace(NOTES[0], tau=1, dates=4, knock_in="dates", initial=initial, fixings=fixings)
    settings = {"spot": [100, 50], "rate": RATE, "paths": 300, "seed": 3}
    paths = fc.simulate_paths(market, 1, dates=4, **settings).prices.values[:, 1:]
    levels = [(np.vstack([fixings, prices]) / initial).min(axis=1) for prices in paths]
    payments = np.mean([term_sheets.note_payments(contract, each)[2:] for each in levels], axis=0)
    expected = payments @ np.exp(-RATE * np.arange(1, 5) / 4)
    assert fc.simulate_price(market, contract, **settings).price == pytest.approx(expected, rel=1e-12)


def range_coupons(prices, payments):
    for date in range(len(prices)):
        if 90 < prices[date] < 110:
            payments[date] = 2.0


def with_the_gain(prices, payments):
    range_coupons(prices, payments)
    return max(prices[-1] - prices[0], 0.0)


def test_a_user_s_payments_are_discounted_from_their_own_dates():
    times = np.array([0.1, 0.5, 2.0])
    fixings = np.array([95.0, 120.0])
    contracts = [
        fc.PathPayoff(range_coupons, 2, times),
        fc.PathPayoff(with_the_gain, 2, times, fixings=fixings),
    ]
    settings = MARKET | {"paths": 300, "seed": 3}
    prices = fc.simulate_paths(BLACK, 2, dates=times, **settings).prices.values[:, 1:]
    coupons = np.mean(2 * ((prices > 90) & (prices < 110)) @ np.exp(-RATE * times))
    gain = np.exp(-2 * RATE) * np.maximum(prices[:, -1] - 95, 0).mean()
    result = fc.simulate_price(BLACK, contracts, **settings)
    np.testing.assert_allclose(result.price, [coupons, coupons + gain], rtol=1e-12)


@pytest.mark.parametrize(
    ("model", "noise"), [(BLACK, 0.05), (HESTON, 0.25), (fc.Heston(0.04, 0.5, 0.04, 1.0, -0.9), 0.25)]
)
def test_a_digital_s_greeks_are_usable_and_unbiased_even_at_a_sharp_peak(model, noise):
    strikes = np.array([95.0, 104.0, 108.0])

    def exact(spot, sigma):
        calls = partial(fc.price, model.with_vol_shift(sigma - 0.2), spot=spot, tau=1, tolerance=1e-11)
        return (calls(strike=strikes - 0.05) - calls(strike=strikes + 0.05)) / 0.1

    expected = term_sheets.bumped(exact)
    digitals = [fc.Digital(strike, 1) for strike in strikes]
    result = fc.simulate_price(model, digitals, spot=100, paths=2**19, seed=2, greeks=True)
    for name, values in zip(("delta", "gamma", "model_vega"), expected[1:], strict=True):
        assert_within_four_errors(result, values, name)
    assert result.gamma_stderr.max() < noise * abs(expected[2]).max()


def test_a_discrete_barrier_s_greeks_agree_with_quadrature():
    twin = note(1, 12, coupon=0, non_call=12, barrier=0.85, knock_in="dates")
    exact = partial(term_sheets.note_by_quadrature, twin, rate=RATE, dividend=DIVIDEND)
    expected = term_sheets.bumped(lambda spot, sigma: 100 * np.exp(-RATE) - exact(spot, sigma))
    put = fc.Barrier(100, 1, "put", barrier=85, style="down-and-in", dates=12)
    result = fc.simulate_price(BLACK, put, **MARKET, paths=2**19, seed=1, greeks=True)
    assert_all_within_four_errors(result, expected)
    assert result.gamma_stderr < 0.07 * expected[2]
    unsmoothed = fc.simulate_price(BLACK, put, **MARKET, paths=2**19, seed=1)
    assert result.price == pytest.approx(unsmoothed.price.item(), rel=1e-12)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (partial(note, 1, 4, barrier=60), "barrier is a share of the initial level, so it cannot be 60"),
        (partial(note, 1, 4, coupon=8), "coupon is a share of the notional"),
        (partial(note, 1, 4, call_level=[1, 0.9]), "call_level must be one number, or 4"),
        (partial(note, 1, [0.25, 0.5]), "dates must end at its tau of 1"),
        (partial(note, 1, 4, knock_in="daily"), "knock_in needs a barrier"),
        (partial(note, 1, 4, barrier=0.6, hit=True), "watched only at expiry"),
        (partial(note, 1, 4, missed_coupons=1), "only with memory"),
        (partial(note, 1, 4, initial=None, fixings=[90]), "initial prices are needed"),
        (partial(note, 1, 4, on=[1, 1]), "add up to 1"),
        (partial(fc.Cliquet, 1, 4, local_floor=0.1, local_cap=0.05), "local_floor of 0.1 is above"),
        (partial(fc.Cliquet, 1, [0, 0.5, 1]), "must come after its start"),
        (partial(fc.Cliquet, 1, 4, start=0.1, fixings=[100]), "start cannot lie ahead"),
        (partial(fc.VarianceSwap, 20, 1), "strike is a vol, so 20 points are 0.2"),
        (partial(fc.VarianceSwap, 0.2, 1, vega_notional=1, variance_notional=1), "give only one"),
        (partial(fc.VarianceSwap, 0.2, 1, realised_vol=0.3), "go together"),
        (partial(fc.VarianceSwap, 0.2, 1, 12, fixings=[100, 101]), "not daily, so give days_a_year"),
        (partial(fc.Cliquet, 1, 4, local_floor=-2), "local_floor is a return"),
        (lambda: note(1, 4, fixings=[0.9]).terms([100.0]), "fixings are prices"),
        (partial(fc.Asian, 100, 1, dates=[-0.1, 1]), "only those still to come"),
        (partial(fc.Asian, 100, 1, dates=[]), "unless fixings"),
        (partial(fc.Asian, 100, 1, fixings=[100, np.nan]), "fixings"),
    ],
)
def test_terms_that_cannot_be_meant_are_refused(make, message):
    with pytest.raises(fc.InputError, match=message):
        make()
