"""Several correlated assets: their prices, their Greeks, and what the correlation means."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import fincompute as fc
from fincompute.models.curve import Curve
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.method import SimulationSettings
from fincompute.montecarlo.scenarios import Scenario, View, revalue
from tests.montecarlo.baskets import Market, basket_price

TWO = Market((100.0, 95.0), (0.2, 0.35), (0.01, 0.04), 0.03, 0.4)
CORRELATIONS = [[1, 0.6, -0.2, 0.3], [0.6, 1, 0.1, 0.5], [-0.2, 0.1, 1, 0.0], [0.3, 0.5, 0.0, 1]]
FOUR = Market((100.0, 50.0, 80.0, 120.0), (0.2, 0.4, 0.05, 0.3), (0.0, 0.02, 0.05, 0.01), 0.03, CORRELATIONS)
BLACK = fc.BlackScholes(0.3)
HESTON = fc.Heston(0.04, 1.5, 0.06, 0.5, -0.7)
BATES = fc.Bates(*HESTON.values(), 2.0, -0.05, 0.25)
CALL = fc.European(100, 1.0, on="best")


def assert_near(result, exact, name="price", slack=0.0):
    errors = result["stderr" if name == "price" else f"{name}_stderr"]
    assert (abs(result[name] - exact) <= 4 * errors + slack).all(), (name, result[name].values, exact)


@pytest.mark.parametrize("sampling", ["plain", "antithetic+control", "sobol"])
@pytest.mark.parametrize("correlation", [-0.8, 0.4])
def test_options_on_the_best_and_the_worst_of_two_are_stulz_s(correlation, sampling):
    market = TWO._replace(correlation=correlation)
    options = [fc.European(100, 1.0, kind, on=on) for kind in ("call", "put") for on in ("best", "worst")]
    result = market.simulate(options, paths=2**17, sampling=sampling)
    assert_near(result, [basket_price(each, market.stulz()) for each in options])


def test_an_exchange_option_and_its_greeks_are_margrabe_s():
    spots = np.array(TWO.spots)
    vols = np.array(TWO.vols)
    legs = spots * np.exp(-np.array(TWO.dividends))
    vol = np.sqrt(vols @ vols - 2 * 0.4 * vols.prod())
    d = np.log(legs[0] / legs[1]) / vol + np.array([vol, -vol]) / 2
    exposures = legs * stats.norm.cdf(d) * [1, -1]
    vega = legs[0] * stats.norm.pdf(d[0])

    result = TWO.simulate(fc.European(0, 1.0, on=[1, -1]), paths=2**18, all_greeks=True)
    assert_near(result, exposures.sum())
    assert_near(result, exposures / spots, "delta")
    assert_near(result, vega / vol / spots**2, "gamma")
    assert_near(result, vega * (vols - 0.4 * vols[::-1]) / vol, "vega")
    assert_near(result, -vega * vols.prod() / vol, "correlation_vega")
    assert_near(result, 0.0, "rho", slack=1e-10)
    assert_near(result, exposures @ TWO.dividends - vega * vol / 2, "theta")


def test_a_basket_s_greeks_by_asset_and_by_pair_are_those_of_choi_s_bumped_prices():
    basket = fc.European(90, 1.0, "put", on=[0.3, 0.4, 0.2, 0.2])

    def exact(**changes):
        market = FOUR._replace(
            **{name: np.add(getattr(FOUR, name), each).tolist() for name, each in changes.items()}
        )
        return basket_price(basket, market.choi(20.0))

    def slopes(name, moves):
        return np.array(
            [(exact(**{name: move}) - exact(**{name: -move})) / (2 * move.max()) for move in moves]
        )

    each = np.eye(4)
    pairs = [np.outer(each[i], each[j]) + np.outer(each[j], each[i]) for i, j in combinations(range(4), 2)]
    by_pair = slopes("correlation", 0.02 * np.array(pairs))
    result = FOUR.simulate(basket, paths=2**17, greeks=True, sampling="control")
    assert_near(result, exact())
    assert_near(result, slopes("spots", 0.5 * each), "delta")
    assert_near(result, [exact(spots=move) - 2 * exact() + exact(spots=-move) for move in each], "gamma")
    assert_near(result, slopes("vols", 0.01 * each), "vega")
    assert_near(result, by_pair, "pair_correlation_vega")
    assert_near(result, by_pair.sum(), "correlation_vega")
    assert result.pair.values.tolist() == ["0, 1", "0, 2", "0, 3", "1, 2", "1, 3", "2, 3"]
    assert result.stderr < FOUR.simulate(basket, paths=2**17).stderr / 4


LEVELS = {
    "best": lambda shares: shares.max(axis=-1),
    "worst": lambda shares: shares.min(axis=-1),
    2: lambda shares: shares[..., 2],
    (0.5, 0.2, 0.0, 0.3): lambda shares: shares @ [0.5, 0.2, 0.0, 0.3],
    (2.0, -1.5, 0.5, 0.0): lambda shares: shares @ [2.0, -1.5, 0.5, 0.0],
}


@pytest.mark.parametrize("on", LEVELS, ids=str)
def test_every_contract_pays_what_its_level_does_on_the_same_paths(on):
    initial = [98.0, 52.0, 80.0, 115.0]
    assets = fc.Assets([fc.BlackScholes(vol) for vol in FOUR.vols], CORRELATIONS)
    paths = fc.simulate_paths(assets, 1.0, FOUR.spots, 0.03, FOUR.dividends, dates=4, paths=2048, seed=1)
    levels = LEVELS[on](paths.prices.values / initial)
    later = levels[:, 1:]
    final = levels[:, -1]
    own = {"on": on, "initial": initial}
    payoffs = {
        fc.European(1.0, 1.0, "put", **own): np.maximum(1 - final, 0),
        fc.Digital(1.0, 1.0, **own): final > 1,
        fc.Asian(0.95, 1.0, dates=4, **own): np.maximum(later.mean(axis=1) - 0.95, 0),
        fc.Lookback(tau=1.0, dates=4, **own): final - levels.min(axis=1),
        fc.Barrier(0.9, 1.0, barrier=0.95, style="down-and-out", dates=4, **own): (
            np.maximum(final - 0.9, 0) * (later > 0.95).all(axis=1)
        ),
    }
    if levels.min() > 0:
        returns = np.clip(later / levels[:, :-1] - 1, -0.05, 0.05).sum(axis=1)
        payoffs[fc.Cliquet(1.0, 4, local_floor=-0.05, local_cap=0.05, **own)] = 100 * returns
    result = FOUR.simulate(list(payoffs), paths=2048)
    np.testing.assert_allclose(
        result.price, [np.exp(-0.03) * each.mean() for each in payoffs.values()], rtol=1e-9
    )


def test_a_spread_s_greeks_are_its_bumped_prices():
    own = {"on": [1, -1], "dates": 3}
    book = [
        fc.Asian(2, 1.0, **own),
        fc.Lookback(tau=1.0, **own),
        fc.Lookback(strike=8, tau=1.0, extreme=12, **own),
    ]
    result = TWO.simulate(book, paths=2**15, greeks=True)
    for asset, move in enumerate(0.5 * np.eye(2)):
        up, down = (
            TWO._replace(spots=TWO.spots + each).simulate(book, paths=2**15) for each in (move, -move)
        )
        assert_near(result.isel(asset=asset), up.price - down.price, "delta")


def dispersion(prices, payments):
    for date in range(len(prices)):
        payments[date] = abs(prices[date, 0] - prices[date, 1])
    return prices[0, 1] * prices[-1, 0]


def test_a_user_s_payoff_sees_every_asset_and_its_past():
    assets = fc.Assets([BLACK, BLACK], 0.5)
    settings = {"spot": [100, 50], "rate": 0.05, "paths": 1024, "seed": 1}
    shares = fc.simulate_paths(assets, 1.0, dates=2, **settings).prices.values[:, 1:] / [90, 40]
    paid = (
        np.abs(shares[..., 0] - shares[..., 1]) @ np.exp([-0.025, -0.05])
        + np.exp(-0.05) * 1.5 * shares[:, -1, 0]
    )
    payoff = fc.PathPayoff(dispersion, 1.0, 2, initial=[90, 40], fixings=[[95, 60]])
    assert fc.simulate_price(assets, payoff, **settings).price == pytest.approx(paid.mean())


def no_touch(barrier, on):
    return fc.Barrier(1e6, 0.5, barrier=barrier, style="down-and-in", rebate=1.0, on=on)


def test_continuous_barriers_on_the_worst_and_on_a_basket():
    def survival(spot, vol, barrier):
        room = np.log(spot / barrier)
        chances = stats.norm.cdf((np.array([room, -room]) - vol**2 / 4) / (vol * 0.5**0.5))
        return chances[0] - np.exp(room) * chances[1]

    still = TWO._replace(rate=0.0, dividends=(0.0, 0.0), correlation=0.0)
    both = survival(100, 0.2, 88) * survival(95, 0.35, 88)
    assert_near(
        still.simulate([no_touch(88, "worst"), no_touch(88, 1)], paths=2**15), [both, survival(95, 0.35, 88)]
    )
    # Twins move as one, so that a basket of them, or a spread, is lognormal.
    twins = still._replace(vols=(0.3, 0.3), correlation=1.0)
    result = twins.simulate([no_touch(90, [0.5, 0.5]), no_touch(95, [2, -1])], paths=2**15)
    assert_near(result, [survival(97.5, 0.3, 90), survival(105, 0.3, 95)])


def mean_vol(model):
    """The mean over a year of E[sqrt(v)], from the noncentral chi-square law of v."""
    v0, kappa, theta, sigma = model.values()[:4]
    shape = 2 * kappa * theta / sigma**2

    def at(time):
        scale = sigma**2 * -np.expm1(-kappa * time) / (2 * kappa)
        moment = special.poch(shape, 0.5) * special.hyp1f1(-0.5, shape, -v0 * np.exp(-kappa * time) / scale)
        return np.sqrt(scale) * moment

    return integrate.quad(at, 0, 1)[0]


def test_the_correlation_is_that_of_the_brownian_motions_whatever_the_models():
    """A price's quadratic covariation with a lognormal one is rho sigma times its mean vol, jumps or none."""
    models = [BLACK, HESTON, BATES]
    prices = fc.simulate_paths(fc.Assets(models, 0.9), 1.0, 1.0, dates=32, paths=2**15, seed=1).prices.values
    moves = np.diff(np.log(prices), axis=1)
    noise = (moves[..., 0] + 0.045 / 32) / 0.3
    for asset, model in enumerate(models[1:], 1):
        covariation = (moves[..., asset] * noise).sum(axis=1)
        assert abs(covariation.mean() - 0.9 * mean_vol(model)) < 4 * stats.sem(covariation) + 5e-4
        calls = np.maximum(prices[:, -1, asset] - 1, 0)
        assert abs(calls.mean() - fc.price(model, spot=1, strike=1, tau=1)) < 4 * stats.sem(calls)


def test_heston_s_covariance_has_no_error_of_the_first_order_in_the_step():
    """With no rho the variance is independent of the prices' noise, so the covariance is known."""
    model = fc.Heston(0.04, 3.0, 0.04, 0.4, 0.0)
    assets = fc.Assets([BLACK, model, BATES], 0.9)
    paths = fc.simulate_paths(assets, 1.0, 1.0, dates=1, paths=2**17, steps=4, seed=1, sampling="sobol")
    logs = np.log(paths.prices.values[:, -1])
    assert np.cov(logs.T)[0, 1] == pytest.approx(0.9 * 0.3 * mean_vol(model), rel=0.006)


def test_assets_on_different_clocks_keep_their_correlation_in_short_steps():
    flat = (0.09, 1.0, 0.09, 0.0, 0.0, 0.0, 0.0, 0.1)
    hurried = fc.BatesClock(*flat, clock={0.1: 0.9, 1: 1.0})
    assets = fc.Assets([BLACK, HESTON, hurried], 0.8)
    logs = np.log(fc.simulate_paths(assets, 1.0, 1.0, dates=1, paths=2**14, steps=20, seed=1).prices[:, -1])
    assert np.corrcoef(logs.T)[0, 2] == pytest.approx(0.8, abs=0.012)
    assert logs[:, 2].std() == pytest.approx(0.3, rel=0.025)


def test_shocks_to_every_spot_alike_share_their_levels():
    assets = [Asset(fc.BlackScholes(vol), Curve.flat(100.0, 0.03, 0.0)) for vol in (0.2, 0.3)]
    book = [fc.Asian(100, 1.0, dates=3, on="worst"), fc.European(100, 1.0, on=[0.4, 0.6])]
    factors = [(1.1, 1.1), (0.9, 0.9), (0.9, 1.0)]
    method = SimulationSettings(paths=2048, seed=1)
    found = revalue(book, [Scenario(assets)], [View(0, each) for each in factors], method, correlation=0.5)
    market = Market((100.0, 100.0), (0.2, 0.3), (0.0, 0.0), 0.03, 0.5)
    shocked = [
        market._replace(spots=100 * np.array(each)).simulate(book, paths=2048).price for each in factors
    ]
    np.testing.assert_allclose(found.price[:, None] + found.change, np.transpose(shocked), rtol=1e-9)


def test_a_table_of_correlations_is_read_by_the_assets_names():
    table = pd.DataFrame([[1, 0.2, 0.5], [0.2, 1, 0.7], [0.5, 0.7, 1]], list("CAB"), list("CAB"))
    assets = fc.Assets({"A": BLACK, "B": BLACK, "C": BLACK}, table)
    assert assets.correlation.tolist() == [[1, 0.7, 0.2], [0.7, 1, 0.5], [0.2, 0.5, 1]]
    assert fc.simulate_paths(assets, 1.0, 100, dates=1).asset.values.tolist() == ["A", "B", "C"]


def test_a_singular_correlation_has_no_slope_and_says_so():
    result = TWO._replace(correlation=1.0).simulate(CALL, paths=1024, greeks=True)
    assert "correlation_vega" not in result
    assert "no slope in the correlations" in result.attrs["cautions"][0]


@pytest.mark.parametrize(
    ("models", "correlation", "changes", "message"),
    [
        ([BLACK] * 2, None, {}, "need a correlation"),
        ([BLACK] * 3, -0.6, {}, "must be from -0.5 to 1"),
        ([BLACK] * 2, [[1, 0.5], [0.4, 1]], {}, "symmetric"),
        ([BLACK] * 2, np.eye(3), {}, "2 by 2 matrix"),
        ([BLACK] * 3, [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]], {}, "no assets can have these"),
        ([BLACK, fc.VarianceGamma(0.2, 0.2, -0.1)], 0.5, {}, "no Brownian motion"),
        ([BLACK, fc.CGMY(1, 5, 5, 0.5)], 0.0, {}, "cannot be simulated"),
        ([BLACK, 0.2], 0.5, {}, "is a model"),
        ([BLACK] * 101, 0.5, {}, "at most 100 assets"),
        ([BLACK] * 2, 0.5, {"spot": [1, 2, 3]}, "an entry for each asset"),
        ([BLACK] * 2, 0.5, {"spot": [1, None]}, "asset 1: spot is required"),
        ([BLACK] * 2, 0.5, {"method": "fourier"}, "only one asset"),
        ([BLACK] * 2, 0.5, {"contract": replace(CALL, on=None)}, "best, worst, or weights"),
        ([BLACK] * 2, 0.5, {"contract": fc.Asian(1, 1.0, average="geometric", on=[1, -1])}, "stay above 0"),
        (
            [BLACK] * 40,
            0.5,
            {"contract": fc.Asian(1, 5.0, on="best"), "greeks": True},
            "leave out the Greeks",
        ),
    ],
)
def test_what_cannot_be_is_refused(models, correlation, changes, message):
    with pytest.raises(fc.InputError, match=message):
        fc.simulate_price(fc.Assets(models, correlation), **{"contract": CALL, "spot": 100} | changes)
