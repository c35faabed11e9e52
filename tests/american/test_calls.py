"""Early exercise and cash dividends as a user reaches them: under models, under fits, and by a job."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

import fincompute as fc
from fincompute.cli import main
from fincompute.market.sessions import YEAR
from tests.market import made

MODEL = fc.BlackScholes(0.25)
BATES = fc.Bates(0.04, 1.5, 0.05, 0.5, -0.6, 0.3, -0.1, 0.15)
GAMMA = fc.VarianceGamma(0.2, 0.3, -0.1)
PUT = {"spot": 100, "strike": 100, "tau": 1, "kind": "put", "rate": 0.04}
AMERICAN = PUT | {"exercise": "american"}
CASH = {0.25: 1.1, 0.75: 1.1}

TODAY = "2024-03-13"
EXPIRIES = ("2024-03-22", "2024-06-21", "2024-12-20", "2026-01-16")
EX_DATES = {"2024-06-14": 2.0, "2024-12-13": 2.0}


def test_arguments_broadcast_and_styles_may_be_mixed():
    given = PUT | {"strike": [[90], [110]], "exercise": ["European", "American", "a"]}
    prices = fc.price(MODEL, **given)
    np.testing.assert_allclose(prices[:, 0], fc.price(MODEL, **PUT | {"strike": [90, 110]}), rtol=1e-13)
    assert (prices[:, 1] > prices[:, 0] + 0.1).all()
    assert (prices[:, 1] == prices[:, 2]).all()
    np.testing.assert_allclose(fc.implied_vol(prices, **given), 0.25, rtol=1e-9)
    np.testing.assert_array_equal(fc.greeks(MODEL, **given)["price"], prices)
    assert fc.price(MODEL, **AMERICAN | {"strike": 110}) == prices[1, 1]
    assert isinstance(fc.price(MODEL, **AMERICAN), float)
    assert fc.price(MODEL, **AMERICAN | {"strike": []}).shape == (0,)


def test_an_expired_option_is_its_payoff():
    for model, method in ((MODEL, "auto"), (BATES, "implied-vol")):
        prices = fc.price(model, **AMERICAN | {"strike": [90, 110], "tau": 0}, method=method)
        np.testing.assert_allclose(prices, [0, 10], atol=1e-12)


def test_a_dividend_after_expiry_changes_nothing_and_one_at_once_lowers_the_spot():
    assert fc.price(MODEL, **AMERICAN, cash_dividends={1.5: 3}) == fc.price(MODEL, **AMERICAN)
    for given in (PUT, AMERICAN):
        paid = fc.price(MODEL, **given, cash_dividends={1e-6: 3})
        assert paid == pytest.approx(fc.price(MODEL, **given | {"spot": 97}), abs=2e-3)


def test_the_two_methods_agree_under_black_scholes():
    given = AMERICAN | {"strike": [80, 100, 120]}
    exact, on_grids = (fc.greeks(MODEL, **given, method=method) for method in ("auto", "pde"))
    np.testing.assert_allclose(on_grids["price"], exact["price"], atol=2e-3)
    for name in ("delta", "gamma", "vega", "theta", "rho", "implied_vol", "sensitivity"):
        np.testing.assert_allclose(on_grids[name], exact[name], rtol=1e-2, err_msg=name)


def test_a_call_that_is_never_exercised_needs_no_method():
    call = PUT | {"kind": "call"}
    assert fc.price(GAMMA, **call, exercise="american") == fc.price(GAMMA, **call)
    assert fc.greeks(BATES, **call, exercise="american")["delta"] == fc.greeks(BATES, **call)["delta"]


def test_heston_follows_its_own_dynamics():
    """Clarke and Parrott's put, whose values are Ikonen and Toivanen's."""
    given = AMERICAN | {"spot": [8, 9, 10, 11, 12], "strike": 10, "tau": 0.25, "rate": 0.1}
    prices = fc.price(fc.Heston(0.0625, 5, 0.16, 0.9, 0.1), **given)
    np.testing.assert_allclose(prices, [2, 1.10763, 0.52003, 0.21368, 0.08204], atol=2e-4)


def test_heston_with_a_steady_variance_has_the_greeks_of_black_scholes():
    given = AMERICAN | {"strike": [95, 105], "kind": ["call", "put"], "cash_dividends": CASH}
    greeks = fc.greeks(fc.Heston(0.0625, 1, 0.0625, 0.001, 0), **given)
    expected = fc.greeks(MODEL, **given)
    for name in ("price", "delta", "gamma", "vega", "theta", "rho", "implied_vol"):
        np.testing.assert_allclose(greeks[name], expected[name], rtol=1e-2, err_msg=name)
    in_variance = greeks["sensitivity"].sel(parameter=["v0", "theta"]).sum("parameter")
    np.testing.assert_allclose(in_variance * 2 * 0.25, expected["vega"], rtol=1e-2)


@pytest.mark.parametrize(
    ("model", "changes", "message"),
    [
        (MODEL, {"exercise": "bermudan"}, "exercise: should be 'european' or 'american', not 'bermudan'"),
        (MODEL, {"method": "tree"}, "method: should be"),
        (MODEL, {"cash_dividends": [1.1]}, "cash_dividends: should be amounts by years"),
        (MODEL, {"cash_dividends": {0.5: 110}}, "as large as the spot"),
        (MODEL, {"terms": 64}, "terms: leave it out"),
        (MODEL, {"spot": -1}, "spot: should be greater than 0"),
        (MODEL, {"tau": -1}, "tau: should be greater"),
        (MODEL, {"strike": np.inf}, "strike: should be a finite"),
        (MODEL, {"spot": True}, "spot: should be a valid number"),
        (MODEL, {"rate": -900}, "overflows"),
        (MODEL, {"exercise": ["american"] * 2, "strike": [1, 2, 3]}, "broadcast"),
        (GAMMA, {}, "VarianceGamma has no exact method.*simulate_price"),
        (GAMMA, {"method": "pde"}, "not VarianceGamma"),
        (GAMMA, {"cash_dividends": CASH, "exercise": "european"}, "Give them as a yield"),
    ],
)
def test_a_mistake_is_named(model, changes, message):
    with pytest.raises(fc.InputError, match=message), np.errstate(all="ignore"):
        fc.price(model, **AMERICAN | changes)


def test_a_tolerance_out_of_reach_is_an_error():
    with pytest.raises(fc.AccuracyError, match="at least 1e-06"):
        fc.price(MODEL, **AMERICAN, tolerance=1e-9)


@pytest.mark.parametrize(
    ("price", "message"),
    [
        (40, "value of exercise now"),
        (39, "value of exercise now"),
        (141, "value at infinite vol.*against 140"),
    ],
)
def test_a_price_with_no_vol_is_explained(price, message):
    with pytest.warns(fc.NoVolWarning, match=message):
        assert np.isnan(fc.implied_vol(price, **AMERICAN | {"strike": 140}))


def test_a_put_may_be_worth_more_than_any_european_one():
    given = AMERICAN | {"tau": 10, "rate": 0.1}
    price = fc.price(fc.BlackScholes(0.9), **given)
    assert price > 100 * np.exp(-1)
    assert fc.implied_vol(price, **given) == pytest.approx(0.9)


@cache
def listed(with_cash):
    """A skewed chain of American quotes, its fitted surface, and its cash dividends by years."""
    close = pd.Timestamp(f"{TODAY} 16:00", tz="America/New_York")

    def years(day, hour):
        return (pd.Timestamp(f"{day} {hour}", tz=close.tz) - close).total_seconds() / YEAR

    cash = {years(day, "09:30"): amount for day, amount in EX_DATES.items()} if with_cash else None
    axes = [EXPIRIES, np.arange(70.0, 141, 5), ["C", "P"]]
    frame = pd.MultiIndex.from_product(axes, names=["expiration", "strike", "type"]).to_frame(index=False)
    frame["years"] = frame["expiration"].map({day: years(day, "16:00") for day in EXPIRIES})
    market = {"spot": 100, "rate": 0.05, "exercise": "american", "cash_dividends": cash}
    prices = np.empty(len(frame))
    for strike, rows in frame.groupby("strike"):
        model = fc.BlackScholes(0.25 - 0.1 * np.log(strike / 100))
        prices[rows.index] = fc.price(model, strike=strike, tau=rows["years"], kind=rows["type"], **market)
    quotes = frame.assign(
        symbol="ACME", date=TODAY, spot=100.0, bid=(prices - 0.04).clip(0), ask=prices + 0.04
    )
    settings = {"rate": 0.05, "cash_dividends": EX_DATES} if with_cash else {}
    chain = made.one(quotes, exercise="american", **settings)
    return quotes[quotes["bid"] > 0.05], fc.fitted_model(fc.calibrate(chain, "surface")), cash


def share_inside(quotes, fit, **settings):
    prices = fc.price(fit, strike=quotes["strike"], tau=quotes["years"], kind=quotes["type"], **settings)
    return np.mean((quotes["bid"] <= prices) & (prices <= quotes["ask"]))


@pytest.mark.filterwarnings("ignore::fincompute.FitWarning")
@pytest.mark.parametrize("with_cash", [False, True])
def test_a_surface_reprices_the_american_quotes_that_it_was_read_from(with_cash):
    quotes, fit, cash = listed(with_cash)
    assert share_inside(quotes, fit, exercise="american", cash_dividends=cash) >= 0.98
    assert share_inside(quotes, fit, cash_dividends=cash) == share_inside(quotes, fit) < 0.7
    assert not with_cash or share_inside(quotes, fit, exercise="american") < 0.9


@pytest.mark.filterwarnings("ignore::fincompute.FitWarning")
@pytest.mark.parametrize("name", ["aapl_20120131.csv", "yfinance_aapl_20251006.csv", "znga_20120131.csv"])
def test_a_surface_reprices_real_quotes_in_the_money_too(market_data, name):
    path = market_data / "chains" / name
    [chain] = fc.read_chains(path, sides="both")
    fit = fc.fitted_model(fc.calibrate(path, "surface"))
    quotes = pd.read_csv(path).drop_duplicates()
    sound = pd.DataFrame(
        {"years": chain.tau, "strike": chain.strike, "type": np.where(chain.is_call, "C", "P")}
    )
    expiry = (
        pd.to_datetime(quotes["maturity"], unit="s")
        if "maturity" in quotes
        else pd.to_datetime(quotes["expiration"])
    )
    quotes["about"] = (expiry - pd.Timestamp(chain.time)).dt.total_seconds() / YEAR
    quotes = pd.merge_asof(
        sound.sort_values("years"), quotes.astype({"strike": float}).sort_values("about"),
        left_on="years", right_on="about", by=["strike", "type"], direction="nearest",
    )  # fmt: skip
    in_the_money = quotes[(quotes["strike"] < fit.spot) == (quotes["type"] == "C")]
    assert share_inside(quotes, fit, exercise="american") >= 0.98
    assert share_inside(in_the_money, fit, exercise="american") >= 0.98


def test_greeks_at_implied_vols_agree_with_bumped_prices():
    given = AMERICAN | {"strike": [80, 100, 115, 160], "dividend": 0.01, "method": "implied-vol"}
    greeks = fc.greeks(BATES, **given)

    def ends(name, move):
        return [fc.price(BATES, **given | {name: given[name] + step}) for step in (move, -move)]

    np.testing.assert_allclose(greeks["delta"], np.subtract(*ends("spot", 0.05)) / 0.1, atol=1e-5)
    np.testing.assert_allclose(
        greeks["gamma"], (sum(ends("spot", 0.2)) - 2 * greeks["price"]) / 0.04, atol=1e-5
    )
    np.testing.assert_allclose(greeks["theta"], np.subtract(*ends("tau", 1e-3)) / -2e-3, atol=1e-3)
    np.testing.assert_allclose(greeks["rho"], np.subtract(*ends("rate", 1e-4)) / 2e-4, atol=2e-3)
    moved = [fc.price(fc.Bates(0.04 + step, *BATES.values()[1:]), **given) for step in (1e-4, -1e-4)]
    np.testing.assert_allclose(
        greeks["sensitivity"].sel(parameter="v0"), np.subtract(*moved) / 2e-4, atol=2e-3
    )


def test_a_surface_moves_with_the_spot_and_its_vols_come_back():
    _, fit, _ = listed(False)
    given = {"strike": [85, 100, 115], "tau": 0.6, "kind": "put", "exercise": "american"}
    greeks = fc.greeks(fit, **given)
    up, down = (fc.price(fit, **given, spot=fit.spot + move) for move in (0.05, -0.05))
    np.testing.assert_allclose(greeks["delta"], (up - down) / 0.1, atol=1e-5)
    vols = fc.implied_vol(greeks["price"], **given, fit=fit)
    np.testing.assert_allclose(vols, fit.implied_vol(given["strike"], 0.6), rtol=1e-8)
    assert (greeks["status"] == "ok").all()


def test_the_command_and_its_store_agree_with_the_call(tmp_path, capsys):
    options = (
        "--sigma 0.25 --spot 100 --strike 100 --tau 1 --rate 0.04 --kind put --contract american --greeks"
    )
    cash = "--cash-dividends 0.25=1.1 --cash-dividends 0.75=1.1"
    main(["price", *f"{options} {cash} --json --store".split(), str(tmp_path / "put.zarr")])
    expected = fc.greeks(MODEL, **AMERICAN, cash_dividends=CASH)
    assert json.loads(capsys.readouterr().out)["price"] == pytest.approx(float(expected["price"]))
    stored = fc.open_results(tmp_path / "put.zarr")
    assert stored["delta"] == expected["delta"]
    assert stored.attrs["cash_dividends"] == "1.1 at 0.25 and 1.1 at 0.75"


def test_a_job_prices_under_a_fit_as_the_call_does():
    _, fit, cash = listed(True)
    result = fc.simulate_price(fit, fc.American(105, 0.6, "put"), method="auto", cash_dividends=cash)
    given = {"strike": 105, "tau": 0.6, "kind": "put", "exercise": "american", "cash_dividends": cash}
    assert result["price"] == fc.price(fit, **given)
    assert fc.simulate_price(fit, fc.American(105, 0.6, "put")).attrs["method"] == "implied-vol"
    with pytest.raises(fc.InputError, match="Monte Carlo takes no cash dividends"):
        fc.simulate_price(fit, fc.American(105, 0.6, "put"), method="monte-carlo", cash_dividends=cash)
