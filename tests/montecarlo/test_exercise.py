"""Early exercise by Longstaff and Schwartz."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr

import fincompute as fc
from fincompute.device.threads import limit_threads
from tests.montecarlo.baskets import MAX_CALL, Market, andersen_broadie, basket_price
from tests.montecarlo.test_assets import assert_near

BLACK = fc.BlackScholes(0.25)
UNLIKE = Market((100.0, 110.0), (0.15, 0.4), (0.01, 0.08), 0.06, 0.4)


def on_a_tree(option, spot, rate, dividend=0.0, vol=0.25, steps=2400):
    """Binomial, with the mean of the payoff over each last cell to take out the wobble."""
    dt = option.tau / steps
    move = vol * np.sqrt(dt)
    up = (np.exp((rate - dividend) * dt) - np.exp(-move)) / (2 * np.sinh(move))
    sign = 1 if option.kind == "call" else -1
    exercised = {round(time / dt) for time in option.terms([spot])[0].times()}

    def payoffs(step, offset=0.0):
        return np.maximum(
            sign * (spot * np.exp(move * (np.arange(-step, step + 1, 2) + offset)) - option.strike), 0
        )

    values = np.mean([payoffs(steps, offset) for offset in np.linspace(-0.9, 0.9, 10)], axis=0)
    for step in reversed(range(steps)):
        values = np.exp(-rate * dt) * (up * values[1:] + (1 - up) * values[:-1])
        if step in exercised:
            values = np.maximum(values, payoffs(step))
    return values[0]


def test_andersen_and_broadie_s_call_on_the_best_of_two():
    assets = fc.Assets([fc.BlackScholes(0.2)] * 2, correlation=0.0)
    result = fc.simulate_price(assets, MAX_CALL, spot=[100, 100], rate=0.05, dividend=0.1, seed=0)
    assert result.stderr < 0.006
    assert_near(result, 13.902, slack=0.005)
    assert (result.bias, result.status) == ("low", "ok")


def test_and_on_the_best_of_five():
    """Their interval is 26.109 to 26.292."""
    result = andersen_broadie(5).simulate(MAX_CALL, paths=2**19)
    assert 26.109 < result.price < 26.292


@pytest.mark.parametrize("sampling", ["plain", "antithetic+control", "sobol"])
def test_unlike_assets_agree_with_quantlib_s_finite_differences(sampling):
    options = [
        fc.Bermudan(100, 1.0, kind, dates=6, on=on)
        for kind in ("call", "put")
        for on in ("best", "worst", (0.6, 0.4))
    ]
    exact = [basket_price(each, UNLIKE.differences(100, 24)) for each in options]
    assert_near(UNLIKE.simulate(options, paths=2**16, sampling=sampling), exact, slack=0.01)


@pytest.mark.parametrize(
    ("option", "market"),
    [
        (fc.Bermudan(100, 1.0, "put", dates=48), {"spot": 95.0, "rate": 0.06}),
        (fc.Bermudan(100, 2.0, dates=[0.25, 0.3, 1.5]), {"spot": 110.0, "rate": 0.02, "dividend": 0.08}),
        (fc.Bermudan(100, 4.0, "put", dates=16), {"spot": 90.0, "rate": -0.01, "dividend": -0.05}),
    ],
)
def test_one_asset_s_price_and_greeks_are_a_tree_s(option, market):
    def bumped(name, move, base):
        return np.array([on_a_tree(option, **market | {name: base + each}) for each in (move, -move)])

    result = fc.simulate_price(BLACK, option, **market, paths=2**16, seed=1, all_greeks=True)
    price = on_a_tree(option, **market)
    spots = bumped("spot", 2.0, market["spot"])
    assert_near(result, price, slack=0.003)
    assert_near(result, -np.diff(spots)[0] / 4, "delta", slack=0.001)
    assert_near(result, (spots.sum() - 2 * price) / 4, "gamma", slack=3e-4)
    for name, greek, base in (("vol", "vega", 0.25), ("rate", "rho", market["rate"])):
        slope = -np.diff(bumped(name, 0.004, base))[0] / 0.008
        assert_near(result, slope, greek, slack=0.01 * abs(slope))


def test_greeks_by_asset_are_bumped_prices():
    option = fc.Bermudan(105, 1.0, "put", dates=4, on="worst")

    def exact(**changes):
        market = UNLIKE._replace(
            **{name: np.add(getattr(UNLIKE, name), each).tolist() for name, each in changes.items()}
        )
        return basket_price(option, market.differences(100, 16))

    def slope(name, move):
        return (exact(**{name: move}) - exact(**{name: -move})) / (2 * np.max(move))

    result = UNLIKE.simulate(option, paths=2**16, greeks=True)
    assert_near(result, [slope("spots", move) for move in 2 * np.eye(2)], "delta", slack=0.002)
    assert_near(result, [slope("vols", move) for move in 0.02 * np.eye(2)], "vega", slack=0.1)
    assert_near(result, slope("correlation", 0.05), "correlation_vega", slack=0.02)


def test_an_american_put_under_heston():
    """Clarke and Parrott's case, whose converged value is 0.5200."""
    model = fc.Heston(0.0625, 5.0, 0.16, 0.9, 0.1)
    result = fc.simulate_price(model, fc.American(10, 0.25, "put"), 10, 0.1, paths=2**17, seed=1)
    assert_near(result, 0.52, slack=0.001)


def test_a_poor_rule_can_only_lower_the_price():
    """Each rule is learnt on so few paths that, priced on those, its foresight would show."""
    market = andersen_broadie(2)
    prices = [
        market.simulate(MAX_CALL, paths=2048, regression_paths=2048, seed=seed).price for seed in range(100)
    ]
    assert np.mean(prices) < 13.902 + 2 * np.std(prices) / 10
    assert np.mean(prices) > 13.902 - 0.08


def test_what_is_exercised_today_is_worth_its_payoff():
    options = [fc.American(100, 1.0, "put", 16), fc.Bermudan(100, 1.0, "put", dates=[0, 1])]
    later = fc.Bermudan(100, 1.0, "put", dates=16)
    result = fc.simulate_price(BLACK, [*options, later], 50, 0.06, paths=2048, seed=1, greeks=True)
    assert result.price[:2].values.tolist() == pytest.approx([50, 50])
    assert result.delta[:2].values.tolist() == pytest.approx([-1, -1])
    assert result.price[2] == pytest.approx(100 * np.exp(-0.06 / 16) - 50, abs=1e-3)
    assert (result.status == "ok").all()


def test_a_call_with_no_dividend_is_worth_the_european():
    result = fc.simulate_price(BLACK, fc.American(90, 1.0, dates=8), 100, 0.05, paths=2**16, seed=1)
    assert_near(result, fc.price(BLACK, spot=100, strike=90, tau=1, rate=0.05))


def test_swarms_give_the_same_bits_on_any_number_of_threads_in_bounded_memory():
    def run(threads, regression_paths):
        with limit_threads(threads):
            return andersen_broadie(2).simulate(MAX_CALL, paths=4096, regression_paths=regression_paths)

    xr.testing.assert_identical(run(1, 2**15), run(2, 2**15))
    peaks = []
    for count in (2**15, 2**17):
        tracemalloc.start()
        assert run(1, count).regression_paths == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
