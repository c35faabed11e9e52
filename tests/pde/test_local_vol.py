"""Finite differences under a surface's local vol."""

import numpy as np
import pytest

import fincompute as fc
from fincompute import pde
from fincompute.models.curve import Curve
from tests.calibration.chains import exact_chain
from tests.montecarlo.local_vol_equation import exact_price


@pytest.fixture(scope="module")
def fit():
    chain = exact_chain(fc.Heston(0.03, 3.0, 0.04, 0.9, -0.7), expiries=(0.1, 0.3, 1.0), strikes=25)
    return fc.fitted_model(fc.calibrate(chain, "surface"))


@pytest.mark.parametrize("cash_dividends", [None, {0.05: 1.0, 0.28: 3.0}])
def test_europeans_are_the_surface_s_with_or_without_cash_dividends(fit, cash_dividends):
    strike = fit.spot * np.array([0.97, 1.02, 0.85, 1.0, 0.7, 1.1])
    tau = np.repeat(fit.tau, 2)
    puts = [fc.European(*terms, "put") for terms in zip(strike, tau, strict=True)]
    found = fc.simulate_price(fit, puts, method="pde", cash_dividends=cash_dividends)
    exact = fc.price(fit, strike=strike, tau=tau, kind="put")
    np.testing.assert_allclose(found["price"], exact, atol=pde.TOLERANCE * fit.spot)


def test_greeks_are_the_surface_s(fit):
    strike = fit.spot * np.array([0.85, 1.0, 1.05])
    found = fc.simulate_price(fit, [fc.European(each, 0.6) for each in strike], method="pde", all_greeks=True)
    exact = fc.greeks(fit, strike=strike, tau=0.6)
    for name, share in {"delta": 2e-3, "gamma": 0.02, "vega": 5e-3, "rho": 5e-3, "theta": 0.02}.items():
        np.testing.assert_allclose(found[name], exact[name], rtol=share)


@pytest.mark.parametrize(("distance", "kind"), [(0.004, "put"), (-0.004, "call"), (-0.2, "put")])
def test_barriers_are_those_of_another_solver_and_their_greeks_are_slopes(fit, distance, kind):
    style = "up-and-out" if distance > 0 else "down-and-out"
    contract = fc.Barrier(fit.spot, 0.5, kind, barrier=fit.spot * (1 + distance), style=style)
    found = fc.simulate_price(fit, contract, method="pde", greeks=True)
    assert found["price"] == pytest.approx(exact_price(fit, contract), abs=3 * pde.TOLERANCE * fit.spot)
    move = 0.003 * fit.spot
    down, up = (
        fc.simulate_price(fit, contract, spot=fit.spot + each, method="pde", tolerance=1e-6)["price"]
        for each in (-move, move)
    )
    assert found["delta"] == pytest.approx(float(up - down) / (2 * move), rel=0.01)


def test_on_a_ladder_the_smile_moves_with_the_spot(fit):
    market = pde.Market.of_fit(Curve.of(fit, None))
    found = pde.solve(fit.model, pde.Options(fit.spot, 0.5, False), market, ladder=[0.9, 1.1], greeks=False)
    exact = fc.price(fit, spot=fit.spot * np.array([0.9, 1.1]), strike=fit.spot, tau=0.5, kind="put")
    np.testing.assert_allclose(found.ladder[0], exact, atol=pde.TOLERANCE * fit.spot)


def test_stochastic_local_vol_is_not_taken_for_local_vol(fit):
    model = fc.StochasticLocalVol(fit, fc.Heston(0.09, 1.0, 0.02, 0.7, -0.2))
    with pytest.raises(fc.InputError, match="choose monte-carlo"):
        fc.simulate_price(model, fc.American(fit.spot, 0.5), method="pde")


def test_dividends_beyond_a_fit_s_spot_are_refused(fit):
    with pytest.raises(fc.InputError, match="more than the spot"):
        fc.simulate_price(fit, fc.American(fit.spot, 0.5), method="pde", cash_dividends={0.2: 2 * fit.spot})


def test_a_flat_surface_gives_black_and_scholes_s_american_price():
    fit = fc.fitted_model(fc.calibrate(exact_chain(fc.BlackScholes(0.25), expiries=(0.3, 0.6)), "surface"))
    market = pde.Market.of_fit(Curve.of(fit, None), pde.CashDividends.of({0.2: 0.02 * fit.spot}))
    options = pde.Options(fit.spot, 0.6, [True, False], True)
    expected = pde.solve(0.25, options, market).price
    np.testing.assert_allclose(pde.solve(fit.model, options, market).price, expected, rtol=2e-3)
