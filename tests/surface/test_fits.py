"""Fits to quotes whose true prices are known, and to real ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fincompute as fc
from benchmarks import surface_checks as checks
from fincompute.calibration.surfaces import STRAY_NOTE
from fincompute.market.trading_time import trading_clock
from tests.calibration.chains import HESTON, exact_chain, shuffled

EXPIRIES = (0.03, 0.1, 0.2, 0.3, 0.6, 1.0, 2.0)
MARKET = {"spot": 100, "rate": 0.03, "dividend": 0.01}


def tight(chain, share=0.003):
    return replace(chain, bid=chain.mid * (1 - share), ask=chain.mid * (1 + share))


@pytest.fixture(scope="module")
def chain():
    return tight(exact_chain(expiries=EXPIRIES, strikes=41))


@pytest.fixture(scope="module")
def surface(chain):
    return checks.surface_of(chain)


def test_it_has_heston_s_prices_and_greeks_between_the_quoted_strikes(surface):
    options = {"strike": [88.3, 97.1, 100.2, 104.9], "tau": [[0.3], [1.0]], "kind": "put"}
    ours, true = fc.greeks(surface, **options), fc.greeks(HESTON, **MARKET, **options)
    for name, tolerance in {"price": 1e-3, "delta": 5e-3, "gamma": 0.02, "vega": 1e-3, "rho": 5e-3}.items():
        np.testing.assert_allclose(ours[name], true[name], rtol=tolerance)
    np.testing.assert_allclose(ours["theta"], true["theta"], rtol=0.25)  # a gap's mean, by the clock
    np.testing.assert_allclose(
        surface.implied_vol(options["strike"], options["tau"]), true["implied_vol"], atol=1e-4
    )
    density = (
        true["gamma"] * (100 / np.array(options["strike"])) ** 2 * np.exp(0.03 * np.array(options["tau"]))
    )
    np.testing.assert_allclose(surface.density(options["strike"], options["tau"]), density, rtol=0.02)


def test_its_local_vol_is_heston_s(surface):
    strike, tau = np.array([85, 95, 100, 105]), 0.8
    prices = fc.price(
        HESTON, **MARKET, strike=strike * np.exp([[-2e-5], [2e-5]]), tau=tau + np.array([[-1e-3], [1e-3]])
    )
    growth = (prices[1] * np.exp(1e-5) - prices[0] * np.exp(-1e-5)) / 2e-3
    gamma = fc.greeks(HESTON, **MARKET, strike=strike, tau=tau)["gamma"]
    true = np.sqrt(2 * growth / (100**2 * gamma))
    np.testing.assert_allclose(surface.local_vol(strike, tau, trading_time=True), true, rtol=0.03)


def test_its_measures_are_its_own_vols(chain, surface):
    fit = fc.calibrate(chain, "surface")
    low, month, high = surface.implied_vol(
        100 * np.exp(0.02 * 30 / 365) * np.array([0.95, 1, 1.05]), 30 / 365
    )
    year = surface.implied_vol(100 * np.exp(0.02), 1)
    np.testing.assert_allclose(
        [fit["atm_vol"], fit["skew"], fit["term_slope"]], [month, low - high, year - month]
    )


def test_bad_quotes_are_left_outside(chain):
    assert checks.score(checks.surface_of(chain), chain).inside == 1
    assert checks.with_bad_quotes(chain, share=0.04).inside >= 0.99


@pytest.mark.parametrize("factor", [0.4, 2.5])
def test_an_expiry_that_allows_arbitrage_is_named_and_spoils_at_most_its_neighbour(chain, factor):
    stale = np.where(chain.tau == 0.2, factor, 1)
    fit = fc.calibrate(replace(chain, bid=stale * chain.bid, ask=stale * chain.ask), "surface")
    surface = fc.fitted_model(fit)
    assert STRAY_NOTE in fit["notes"].item()
    assert (
        sum(checks.score(surface, checks.part(chain, chain.tau == tau)).inside > 0.9 for tau in EXPIRIES) >= 5
    )
    assert checks.violations(surface, strikes=201, times=40) == 0


def test_quotes_that_no_surface_can_meet_are_a_poor_fit(chain):
    noise = np.exp(np.random.default_rng(0).normal(size=len(chain)))
    assert (
        fc.calibrate(replace(chain, bid=noise * chain.bid, ask=noise * chain.ask), "surface")["status"]
        == "poor_fit"
    )


@pytest.mark.parametrize(
    "made",
    [
        lambda: tight(exact_chain(), share=0),
        lambda: exact_chain(expiries=(0.5,), strikes=5),
        lambda: exact_chain(expiries=(0.1, 0.5, 1.0), strikes=1),
        lambda: exact_chain(fc.BlackScholes(2.5), expiries=(0.01, 0.5, 3.0)),
        lambda: exact_chain(fc.BlackScholes(0.1), expiries=(1e-4, 1.001e-4, 10.0)),
        lambda: exact_chain(fc.VarianceGamma(0.15, 0.2, -0.2), expiries=(0.2, 0.5), strikes=700),
    ],
    ids=["no spreads", "one expiry", "one strike", "wild", "an hour to ten years", "dense"],
)
def test_odd_chains_are_fitted(made):
    fit = fc.calibrate(made(), "surface")
    assert fit["status"] == "ok"
    assert fit["rmse_vol"] < 0.01 * fit["implied_vol"].mean()
    assert checks.violations(fc.fitted_model(fit), strikes=201, times=40) == 0


def test_a_fit_is_the_same_in_any_order_and_company(chain, surface):
    others = [exact_chain(symbol="A", strikes=90), exact_chain(symbol="Z", expiries=(0.2,))]
    fits = fc.calibrate([others[0], shuffled(chain), others[1]], "surface")
    assert fc.fitted_model(fits, "X").model == surface.model


def test_a_series_is_started_warm_and_in_fewer_steps(chain):
    later = replace(chain, time=chain.time + np.timedelta64(1, "m"), tau=chain.tau - 1 / 525_600)
    fits = fc.calibrate([chain, later], "surface")
    assert list(fits["search"]) == ["local", "warm"]
    assert fits["steps"][1] < fits["steps"][0] / 2
    assert fits["inside_spread"].min() == 1


def test_the_clock_weighs_sessions_nights_and_closed_days():
    def gained(start, end, exchange="XNYS"):
        hours = (pd.Timestamp(end) - pd.Timestamp(start)) / pd.Timedelta(hours=1)
        return trading_clock(exchange, np.datetime64(start), 1).at(hours / 8760) * 8760

    hour = gained("2025-07-02T14:00", "2025-07-02T15:00")
    assert gained("2025-07-01T20:00", "2025-07-02T13:30") == pytest.approx(0.3 * 17.5 * hour)
    # An early close, then Independence Day and a weekend.
    assert gained("2025-07-03T17:00", "2025-07-07T13:30") == pytest.approx((0.3 * 20.5 + 0.03 * 72) * hour)
    assert gained("2025-01-01", "2026-01-01") == pytest.approx(8760, rel=0.01)
    assert gained("2025-07-05", "2025-07-06", "24/7") == pytest.approx(24)


@pytest.mark.parametrize(
    "events", [["2025-03-25"], {"X": "2025-03-26 08:00", "Y": ["2025-03-20"]}, "x=2025-03-25"]
)
def test_an_event_s_variance_comes_at_its_date(events):
    expiries = np.array([4, 11, 18, 21, 23, 32, 39, 46]) / 365
    base = exact_chain(fc.BlackScholes(0.3), expiries=expiries)
    clock = trading_clock("XNYS", base.time, 1)
    vol = np.sqrt((0.09 * clock.at(base.tau) + 0.06**2 * (base.tau > 22.5 / 365)) / base.tau)
    kind = np.where(base.is_call, "call", "put")
    terms = zip(vol, base.strike, base.tau, kind, strict=True)
    mid = np.array(
        [fc.price(fc.BlackScholes(v), **MARKET, strike=k, tau=t, kind=side) for v, k, t, side in terms]
    )
    chain = replace(base, bid=0.99 * mid, ask=1.01 * mid)
    around = np.isin(chain.tau, expiries[3:5])
    assert checks.held_out(chain, around).error > 1
    assert checks.held_out(chain, around, events=events).error < 0.1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "surface", "events": ["next week"]}, "is no event"),
        ({"model": "surface", "events": ["2025-02-30"]}, "is no event"),
        ({"model": "heston", "events": ["2025-03-25"]}, "only a surface takes events"),
        ({"model": "surface", "loss": "price"}, "loss does not apply"),
        ({"model": "surface", "fixed": {"skew": 0.1}}, "surface has none"),
        ({"model": "surfaces"}, "one of .*surface"),
    ],
)
def test_settings_that_cannot_apply_are_refused(chain, settings, message):
    with pytest.raises(fc.InputError, match=message):
        fc.calibrate(chain, **settings)


@pytest.mark.parametrize("day", ["20190426", "20190513"])
def test_a_day_of_spx_is_marked_inside_the_spread(market_data, day):
    [chain] = fc.read_chains(market_data / "chains" / "spx_daily" / f"SPX_{day}.csv.gz")
    chain = chain.for_surface()
    surface = checks.surface_of(chain)
    assert chain.tau.min() < 4 / 365
    assert checks.score(surface, chain).inside >= 0.99
    assert checks.held_out(chain, checks.alternate_strikes(chain)).inside >= 0.99
    assert checks.held_out(chain, checks.alternate_expiries(chain)).inside >= 0.7
    assert checks.with_bad_quotes(chain).inside >= 0.99
    assert checks.violations(surface, strikes=401, times=100) == 0
