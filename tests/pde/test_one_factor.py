"""Finite differences under Black-Scholes."""

import itertools

import numpy as np
import pytest
import QuantLib as ql

import fincompute as fc
from fincompute import pde
from fincompute.device.threads import limit_threads
from fincompute.models.curve import Curve
from fincompute.pde.richardson import refine
from tests.pde.oracle import by_quadrature, share_beyond
from tests.second_opinion import DIVIDEND, RATE, SPOT, TODAY, closed_form, process

VOL = 0.3
MARKET = pde.Market(SPOT, RATE, DIVIDEND)
ALLOWED = pde.TOLERANCE * SPOT
DIVIDENDS = {40 / 365: 1.5, 131 / 365: 1.5, 222 / 365: 4.0, 313 / 365: 1.5}
PAYING = MARKET._replace(cash_dividends=pde.CashDividends.of(DIVIDENDS))
STYLES = list(itertools.product((1, -1), (True, False), (True, False)))


def chain(count, seed=0):
    """American options of all sorts, each with its own vol, rates and dividends."""
    random = np.random.default_rng(seed)
    strike = SPOT * np.exp(random.uniform(-0.3, 0.3, count))
    options = pde.Options(strike, np.geomspace(0.02, 3, count), random.random(count) < 0.5, True)
    times = random.uniform(0.01, 0.25, (count, 1)) + 0.25 * np.arange(12)
    dividends = pde.CashDividends(times, random.uniform(0.2, 2, (count, 1)))
    rates = random.uniform(-0.01, 0.08, (2, count))
    return random.uniform(0.1, 0.6, count), options, pde.Market(SPOT, *rates, cash_dividends=dividends)


def payoff_of(strike, is_call):
    return lambda prices: np.maximum(prices - strike if is_call else strike - prices, 0)


def test_europeans_and_their_greeks_are_black_and_scholes_s():
    strike, tau, is_call = (
        each.ravel() for each in np.meshgrid([60, 97, 130], [0.003, 0.5, 10], [True, False])
    )
    found = pde.solve(VOL, pde.Options(strike, tau, is_call), MARKET)
    terms = {"strike": strike, "tau": tau, "kind": np.where(is_call, "call", "put")}
    exact = fc.greeks(fc.BlackScholes(VOL), spot=SPOT, rate=RATE, dividend=DIVIDEND, **terms)
    assert (abs(found.price - exact["price"]) <= found.error + 0.02 * ALLOWED).all()
    assert (found.status == "ok").all()
    for name in ("delta", "gamma", "theta"):
        np.testing.assert_allclose(getattr(found, name), exact[name], rtol=1e-3, atol=3e-5)


@pytest.mark.parametrize("kind", ["call", "put"])
def test_digitals_are_quantlib_s(kind):
    strikes = [70, 99.9, 100, 121]
    found = pde.solve(VOL, pde.Options(strikes, 1.0, kind == "call", cash=3.0), MARKET)
    exact = [closed_form(fc.BlackScholes(VOL), fc.Digital(each, 1.0, kind, 3.0)) for each in strikes]
    np.testing.assert_allclose(found.price, exact, atol=1e-4)


@pytest.mark.parametrize(("side", "is_call", "knocks_in"), STYLES)
def test_continuous_barriers_are_quantlib_s(side, is_call, knocks_in):
    """QuantLib pays a knock-out's rebate at once, so only knock-ins have one here."""
    style = f"{'up' if side > 0 else 'down'}-and-{'in' if knocks_in else 'out'}"
    strike, distance = (each.ravel() for each in np.meshgrid([85, 100, 115], [0.001, 0.05, 0.4, 3.0]))
    barrier = SPOT * np.exp(side * distance)
    terms = {"barrier": barrier, "side": side, "knocks_in": knocks_in, "rebate": 2.0 * knocks_in}
    found = pde.solve(VOL, pde.Options(strike, 1.0, is_call, **terms), MARKET)
    kind = "call" if is_call else "put"
    contracts = [
        fc.Barrier(level, 1.0, kind, barrier=edge, style=style, rebate=terms["rebate"])
        for level, edge in zip(strike, barrier, strict=True)
    ]
    exact = [closed_form(fc.BlackScholes(VOL), contract) for contract in contracts]
    np.testing.assert_allclose(found.price, exact, atol=ALLOWED)


@pytest.mark.parametrize(
    ("side", "is_call", "count"), [(1, True, 1), (1, False, 12), (-1, True, 73), (-1, False, 5)]
)
def test_barriers_on_dates_with_a_rebate_and_dividends(side, is_call, count):
    dates = np.arange(1, count + 1) / count
    barrier = SPOT * (1 + 0.04 * side)
    options = pde.Options(98, 1.0, is_call, dates=[dates] * 2, barrier=barrier, side=side, rebate=1.0)
    out, knocked_in = pde.solve(VOL, options._replace(knocks_in=[False, True]), PAYING).price

    def watch(prices, values):
        return values * (1 - share_beyond(prices, barrier, side))

    market = (VOL, SPOT, RATE, DIVIDEND)
    payoff = payoff_of(98, is_call)
    net = by_quadrature(*market, lambda prices: payoff(prices) - 1, 1.0, (list(dates), watch), DIVIDENDS)
    assert out == pytest.approx(net + np.exp(-RATE), abs=ALLOWED)
    assert knocked_in == pytest.approx(by_quadrature(*market, payoff, 1.0, (), DIVIDENDS) - net, abs=ALLOWED)


def test_a_dividend_can_take_the_spot_through_a_continuous_barrier():
    """Until the dividend, a spot within its amount of the barrier is as good as gone."""
    market = MARKET._replace(cash_dividends=pde.CashDividends.of({1e-7: 3.0}))
    options = pde.Options(95, 1.0, True, barrier=[90, 98], side=-1)
    expected = pde.solve(VOL, options, MARKET._replace(spot=SPOT - 3)).price
    assert expected[1] == 0
    np.testing.assert_allclose(pde.solve(VOL, options, market).price, expected, atol=ALLOWED)


@pytest.mark.parametrize(("is_call", "count"), [(False, 3), (True, 10), (False, 200)])
def test_bermudans(is_call, count):
    dates = np.arange(1, count + 1) / count
    payoff = payoff_of(104, is_call)
    exercise = (list(dates), lambda prices, values: np.maximum(values, payoff(prices)))
    exact = by_quadrature(VOL, SPOT, RATE, DIVIDEND, payoff, 1.0, exercise, DIVIDENDS)
    found = pde.solve(VOL, pde.Options(104, 1.0, is_call, dates=[dates]), PAYING)
    assert found.price == pytest.approx(exact, abs=ALLOWED)


def test_a_bermudan_is_exercised_today_only_if_that_is_a_date():
    found = pde.solve(VOL, pde.Options(200, 1.0, False, dates=[np.array([0, 0.5]), np.array([0.5])]), MARKET)
    assert (found.price[0], found.delta[0], found.theta[0]) == (100, -1, 0)
    assert found.price[1] < 97


@pytest.mark.parametrize("dividends", [DIVIDENDS, {1.0: 3.0}, {0.999: 3.0}, {0.002: 8.0}])
def test_an_american_call_is_exercised_just_before_a_dividend(dividends):
    payoff = payoff_of(90, True)
    exact = by_quadrature(
        VOL,
        SPOT,
        RATE,
        0.0,
        payoff,
        1.0,
        (),
        dividends,
        lambda prices, values: np.maximum(values, payoff(prices)),
    )
    market = pde.Market(SPOT, RATE, cash_dividends=pde.CashDividends.of(dividends))
    assert pde.solve(VOL, pde.Options(90, 1.0, True, True), market).price == pytest.approx(exact, abs=ALLOWED)


@pytest.mark.parametrize(
    ("strike", "kind"), [(90, ql.Option.Put), (125, ql.Option.Put), (95, ql.Option.Call)]
)
def test_americans_with_dividends_are_quantlib_s(strike, kind):
    option = ql.VanillaOption(ql.PlainVanillaPayoff(kind, strike), ql.AmericanExercise(TODAY, TODAY + 365))
    schedule = ql.DividendVector([TODAY + round(365 * time) for time in DIVIDENDS], list(DIVIDENDS.values()))
    option.setPricingEngine(
        ql.FdBlackScholesVanillaEngine(process(fc.BlackScholes(VOL)), schedule, 1500, 600)
    )
    found = pde.solve(VOL, pde.Options(strike, 1.0, kind == ql.Option.Call, True), PAYING)
    assert found.price == pytest.approx(option.NPV(), abs=1e-5 * SPOT)


def test_dividends_take_a_spot_that_has_fallen_far_to_zero():
    """QuantLib's grid stops short of 0, and its price is lower by 3e-4 of the spot."""
    dividends = dict.fromkeys(np.arange(1, 12) / 4, 2.7)
    exact = by_quadrature(0.6, SPOT, 0.0, 0.0, payoff_of(130, False), 2.9, (), dividends)
    market = pde.Market(SPOT, cash_dividends=pde.CashDividends.of(dividends))
    assert pde.solve(0.6, pde.Options(130, 2.9, False), market).price == pytest.approx(exact, abs=ALLOWED)


def test_escrowed_dividends_leave_a_european_to_its_forward_on_a_fit_s_curve():
    nodes = np.array([0, 0.2, 0.5, 1.0])
    curve = Curve(SPOT, nodes, np.array([0, -0.01, -0.012, -0.05]), np.array([0, -0.004, -0.02, -0.05]))
    tau = np.repeat(nodes[1:], 2)
    strike = np.tile([90, 108], 3)
    found = pde.solve(VOL, pde.Options(strike, tau, False), pde.Market.of_fit(curve, PAYING.cash_dividends))
    rate, dividend = curve.zero_rates(tau)
    terms = {"strike": strike, "tau": tau, "kind": "put", "rate": rate, "dividend": dividend}
    np.testing.assert_allclose(found.price, fc.price(fc.BlackScholes(VOL), spot=SPOT, **terms), atol=ALLOWED)


def test_the_error_is_about_what_a_finer_grid_finds():
    vol, options, market = chain(200)
    found = pde.solve(vol, options, market)
    misses = abs(found.price - pde.solve(vol, options, market, refinement=2.5).price)
    assert max(misses.max(), found.error.max()) < ALLOWED
    assert (misses < found.error + 0.02 * ALLOWED).mean() > 0.9


def test_greeks_are_the_slopes_of_the_price():
    vol, options, market = chain(60)
    found = pde.solve(vol, options, market)

    def price(move=0.0, years=0.0):
        dividends = market.cash_dividends._replace(tau=market.cash_dividends.tau - years)
        moved = market._replace(spot=SPOT + move, cash_dividends=dividends)
        return pde.solve(vol, options._replace(tau=options.tau - years), moved, refinement=3).price

    down, up = price(-0.2), price(0.2)
    np.testing.assert_allclose(found.delta, (up - down) / 0.4, atol=1e-3)
    np.testing.assert_allclose(found.gamma, (up - 2 * price() + down) / 0.04, rtol=0.02, atol=3e-4)
    np.testing.assert_allclose(
        found.theta, (price(years=5e-4) - price(years=-5e-4)) / 1e-3, rtol=0.01, atol=0.05
    )


def test_a_price_is_smooth_in_the_vol_even_as_its_grid_is_refined():
    vols = np.linspace(0.3, 0.9, 601)
    found = pde.solve(vols, pde.Options(110, 2.0, False, True), PAYING, tolerance=3e-5)
    vegas = np.diff(found.price) / np.diff(vols)
    assert np.ptp(found.refinement) >= 1
    assert abs(np.diff(vegas, 2)).max() < 2e-3 * vegas.mean()


def test_small_moves_of_the_spot_give_gamma():
    options = pde.Options(np.linspace(80, 115, 15), 1.0, False, True)
    found = pde.solve(VOL, options, PAYING)
    down, up = (pde.solve(VOL, options, PAYING._replace(spot=SPOT + move)).price for move in (-0.01, 0.01))
    np.testing.assert_allclose((up - 2 * found.price + down) / 1e-4, found.gamma, rtol=0.01)


def test_a_grid_that_misses_the_tolerance_has_no_share_in_the_result():
    """An error can look small on one grid, and large on the next."""
    errors = np.array([0.8, 5.0, 0.1])
    changes = iter(errors)
    one = np.ones(1)
    found = refine(lambda *_: np.ones((1, 1)), lambda _: next(changes) * one, one, 0 * one, 5 * one)
    assert found.error == pytest.approx(0.4 * errors[0] + 0.6 * errors[2])


def test_a_ladder_holds_the_prices_at_its_spots():
    factors = np.array([0.5, 0.9, 1.0, 1.04, 1.3])
    options = pde.Options(
        102, [0.02, 1, 1, 1], False, [True, True, False, False], barrier=105, side=[0, 0, 1, 1]
    )
    options = options._replace(knocks_in=[False, False, False, True], rebate=1.0)
    found = pde.solve(VOL, options, PAYING, ladder=factors)
    expected = [pde.solve(VOL, options, PAYING._replace(spot=SPOT * each)).price for each in factors]
    np.testing.assert_allclose(found.ladder.T, expected, atol=ALLOWED)
    assert found.ladder[2, -1] == pytest.approx(np.exp(-RATE))


def test_no_result_depends_on_the_batch_or_the_threads():
    vol, options, market = chain(70)
    with limit_threads(2):
        together = pde.solve(vol, options, market)
    for place in (0, 33, 69):
        own = pde.Options(options.strike[place], options.tau[place], options.is_call[place], True)
        rates = (market.rate[place], market.dividend[place])
        alone = pde.Market(SPOT, *rates, cash_dividends=market.cash_dividends.taken([place]))
        assert pde.solve(vol[place], own, alone)[:4] == tuple(column[place] for column in together[:4])


def test_bad_expired_and_hard_options_get_their_own_statuses():
    options = pde.Options(
        [np.nan, 110, 110, 0, 110], [1, 0, 1, 1, -1], [False, False, False, True, False], True
    )
    found = pde.solve(VOL, options, MARKET, tolerance=1e-12, refinement=1)
    assert found.status.tolist() == ["failed", "ok", "grid_too_coarse", "ok", "failed"]
    np.testing.assert_allclose(found.price[[0, 1, 3, 4]], [np.nan, 10, 100, np.nan])
    assert pde.solve(VOL, pde.Options(100, 100.0, True), MARKET._replace(rate=50.0)).status == "failed"
    assert pde.solve(VOL, pde.Options(np.empty(0), 1.0, True), MARKET).price.size == 0


def test_without_vol_a_put_waits_for_its_dividend():
    market = pde.Market(SPOT, RATE, cash_dividends=pde.CashDividends.of({0.5: 10.0}))
    found = pde.solve(0.0, pde.Options(105, 1.0, False, True), market)
    assert found.price == pytest.approx(115 * np.exp(-RATE / 2) - SPOT, abs=ALLOWED)


@pytest.mark.parametrize("given", [[1.0], {0.5: -1}, {0.5: "x"}, {-1: 1}, {0.5: np.nan}])
def test_dividends_that_make_no_sense_are_refused(given):
    with pytest.raises(fc.InputError, match="cash_dividends"):
        pde.CashDividends.of(given)
