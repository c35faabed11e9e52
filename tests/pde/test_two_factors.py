"""Finite differences under Heston's and Bates's models."""

import numpy as np
import pytest
import QuantLib as ql

import fincompute as fc
from fincompute import pde
from fincompute.models import MODELS
from fincompute.models.curve import Curve
from tests.montecarlo.barrier_equation import barrier_at, exact_values
from tests.pde.test_one_factor import ALLOWED, DIVIDENDS, MARKET, PAYING
from tests.second_opinion import DIVIDEND, RATE, SPOT, TODAY, process

SPX = fc.Heston(0.018, 3.436, 0.0383, 0.967, -0.663)
"""A real fit, in which 2 kappa theta is 0.28 of sigma^2."""
JUMPY = fc.Bates(0.0146, 0.9175, 0.039, 0.4725, -0.6948, 0.1764, -0.1433, 0.166)
CALM = fc.Heston(0.09, 2.0, 0.06, 0.3, -0.5)


@pytest.mark.parametrize(
    ("model", "tau"),
    [
        (SPX, 0.02),
        (SPX, 2.0),
        (fc.Heston(0.04, 0.5, 0.04, 1.0, -0.9), 3.0),
        (fc.Heston(0.0, 20.0, 0.04, 3.0, -0.8), 0.5),
        (fc.Heston(0.04, 2.0, 0.09, 0.0, 0.5), 1.0),
        (fc.Heston(0.2, 0.0, 0.0, 0.5, 0.6), 1.0),
        (JUMPY, 1.0),
        (fc.BatesClock(*JUMPY.values(), clock={0.1: 0.3, 1: 0.9}), 0.5),
    ],
)
def test_europeans_and_their_greeks_are_the_fourier_pricer_s(model, tau):
    found = pde.solve(model, pde.Options([85, 101], tau, [False, True]), MARKET)
    terms = {"strike": [85, 101], "tau": tau, "kind": ["put", "call"], "rate": RATE, "dividend": DIVIDEND}
    exact = fc.greeks(model, spot=SPOT, **terms)
    assert (found.status == "ok").all()
    np.testing.assert_allclose(found.price, exact["price"], atol=ALLOWED)
    np.testing.assert_allclose(found.delta, exact["delta"], atol=5e-4)
    np.testing.assert_allclose(found.gamma, exact["gamma"], rtol=0.01, atol=1e-5)
    np.testing.assert_allclose(found.theta, exact["theta"], rtol=0.01, atol=2e-3)


def test_barriers_beside_the_spot_are_quantlib_s_and_have_smooth_greeks():
    options = pde.Options(2900, 1.0, [False, True], barrier=[2940, 2915], side=[1, -1])
    market = pde.Market(2928, 0.0215, 0.02)
    found = pde.solve(SPX, options, market)
    np.testing.assert_allclose(found.price, [10.728, 13.52], atol=2e-3)
    down, up = (pde.solve(SPX, options, market._replace(spot=2928 + move)).price for move in (-2, 2))
    np.testing.assert_allclose(found.delta, (up - down) / 4, atol=1e-4)
    np.testing.assert_allclose(found.gamma, (up - 2 * found.price + down) / 4, rtol=0.03)


@pytest.mark.parametrize(
    ("model", "distance", "kind", "knock"),
    [(SPX, 0.05, "call", "out"), (JUMPY, -0.03, "put", "in"), (JUMPY, 0.01, "put", "out")],
)
def test_barriers_are_those_of_another_solver(model, distance, kind, knock):
    contract = barrier_at(distance, SPOT, 0.25, kind, knock)
    exact = exact_values(model, contract, SPOT, RATE, DIVIDEND, greeks=False)
    terms = {"barrier": contract.barrier, "side": np.sign(distance), "knocks_in": knock == "in"}
    found = pde.solve(model, pde.Options(contract.strike, 0.25, kind == "call", **terms), MARKET)
    assert found.price == pytest.approx(exact["price"], abs=2 * ALLOWED)


def test_american_puts_are_the_published_ones():
    """Clarke and Parrott's problem, as Ikonen and Toivanen solved it on their finest grid."""
    market = pde.Market([8, 9, 10, 11, 12], 0.1)
    found = pde.solve(fc.Heston(0.0625, 5, 0.16, 0.9, 0.1), pde.Options(10, 0.25, False, True), market)
    np.testing.assert_allclose(found.price, [2.0, 1.10763, 0.52004, 0.21368, 0.08205], atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "days"), [(ql.Option.Call, None), (ql.Option.Put, [73, 146, 219, 292, 365])]
)
def test_early_exercise_with_dividends_is_quantlib_s(kind, days):
    exercise = (
        ql.BermudanExercise([TODAY + day for day in days])
        if days
        else ql.AmericanExercise(TODAY, TODAY + 365)
    )
    option = ql.VanillaOption(ql.PlainVanillaPayoff(kind, 100), exercise)
    schedule = ql.DividendVector([TODAY + round(365 * time) for time in DIVIDENDS], list(DIVIDENDS.values()))
    option.setPricingEngine(ql.FdHestonVanillaEngine(ql.HestonModel(process(CALM)), schedule, 60, 500, 30))
    dates = [days and np.array(days) / 365]
    found = pde.solve(CALM, pde.Options(100, 1.0, kind == ql.Option.Call, not days, dates), PAYING)
    assert found.price == pytest.approx(option.NPV(), abs=3e-5 * SPOT)


@pytest.mark.parametrize("model", [SPX, JUMPY])
def test_a_fit_keeps_its_european_prices_with_cash_dividends(model):
    curve = Curve(SPOT, np.array([0, 0.3, 1.0]), np.array([0, -0.01, -0.05]), np.array([0, -0.01, -0.05]))
    found = pde.solve(model, pde.Options(95, 1.0, False), pde.Market.of_fit(curve, PAYING.cash_dividends))
    exact = fc.price(model, spot=SPOT, strike=95, tau=1.0, kind="put", rate=0.05, dividend=0.1)
    assert found.price == pytest.approx(exact, abs=ALLOWED)


def test_early_exercise_converges_at_second_order():
    """Splitting the exercise from the solve would leave 1e-3 here."""
    found = pde.solve(fc.Heston(0.04, 1.0, 0.04, 0.0, 0.0), pde.Options(100, 1.0, False, True), MARKET)
    market = {"spot": SPOT, "rate": RATE, "dividend": DIVIDEND}
    exact = fc.price(fc.BlackScholes(0.2), strike=100, tau=1.0, kind="put", exercise="american", **market)
    assert found.price == pytest.approx(exact, abs=3e-4)


def test_a_still_variance_gives_black_and_scholes_s_prices():
    dates = [None, np.arange(1, 13) / 12, None]
    options = pde.Options(102, 1.0, False, [True, False, False], dates, [0, 0, 1], 90, [0, -1, 0])
    found = pde.solve(fc.Heston(0.09, 1.0, 0.09, 0.0, 0.0), options, PAYING, ladder=[0.92, 1.1])
    expected = pde.solve(0.3, options, PAYING, ladder=[0.92, 1.1])
    np.testing.assert_allclose(found.ladder, expected.ladder, atol=ALLOWED)


@pytest.mark.parametrize("name", ["vg", "two_factor_bates", "two_factor_bates_clock"])
def test_a_model_without_an_equation_is_refused(name):
    model = MODELS[name](*(each.typical for each in MODELS[name].parameters().values()))
    with pytest.raises(fc.InputError, match=type(model).__name__):
        pde.solve(model, pde.Options(100, 1.0, True), MARKET)
