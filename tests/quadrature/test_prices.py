"""Prices and Greeks by quadrature, against closed forms, QuantLib and Monte Carlo."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.stats import norm

import fincompute as fc
from fincompute.quadrature.sparse_grid import node_count, sparse_grid
from tests.montecarlo.baskets import MAX_CALL, Market, andersen_broadie, basket_price

TWO = Market((100.0, 90.0), (0.2, 0.35), (0.01, 0.06), 0.04, 0.3)


def random_market(random, count):
    factors = random.normal(size=(count, count + 2)) + np.eye(1, count + 2) * random.uniform(0, 3)
    correlation = np.corrcoef(np.hstack([factors, -factors]))
    terms = (random.uniform(*ends, count).tolist() for ends in ((70, 130), (0.1, 0.5), (0, 0.08)))
    return Market(*terms, 0.03, correlation if count > 2 else correlation[0, 1])


@pytest.mark.parametrize(("dimensions", "level"), [(0, 2), (1, 5), (3, 3), (4, 2)])
def test_a_sparse_grid_has_the_moments_of_normals(dimensions, level):
    nodes, weights = sparse_grid(dimensions, level)
    assert len(weights) == node_count(dimensions, level)
    for powers in product(range(2 * level + 2), repeat=dimensions):
        if sum(powers) <= 2 * level + 1:
            exact = math.prod(0 if power % 2 else math.prod(range(1, power, 2)) for power in powers)
            assert weights @ (nodes ** np.array(powers)[:, None]).prod(axis=0) == pytest.approx(
                exact, abs=1e-9
            )


@pytest.mark.parametrize("seed", range(12))
def test_baskets_and_spreads_are_quantlibs(seed):
    random = np.random.default_rng(seed)
    market = random_market(random, 2 + seed % 3)
    weights = random.uniform(0.2, 1, len(market.spots)) * np.where(
        np.arange(len(market.spots)), 1, (-1) ** seed
    )
    strike = max(weights @ market.spots + random.normal(0, 10), 1.0)
    basket = fc.European(
        strike, random.choice([0.25, 1, 3]), random.choice(["call", "put"]), on=weights.tolist()
    )
    result = market.quadrature()(basket, tolerance=1e-6)
    assert result.status == "ok"
    assert result.price == pytest.approx(basket_price(basket, market.choi(30.0)), abs=2e-4)


def test_an_exchange_option_and_its_digital_are_margrabes():
    vol = math.sqrt(0.2**2 + 0.35**2 - 2 * 0.3 * 0.2 * 0.35)
    long, short = np.array(TWO.spots) * np.exp(-np.array(TWO.dividends))
    above = math.log(long / short) / vol + vol / 2
    odds = (math.log(long / short) - (0.2**2 - 0.35**2) / 2) / vol
    result = TWO.quadrature()(
        [fc.European(0, 1.0, on=[1, -1]), fc.Digital(0, 1.0, cash=3, on=[1, -1])], greeks=True
    )
    exact = [long * norm.cdf(above) - short * norm.cdf(above - vol), 3 * math.exp(-0.04) * norm.cdf(odds)]
    np.testing.assert_allclose(result.price, exact, rtol=1e-9)
    assert result.delta[0, 0] == pytest.approx(math.exp(-0.01) * norm.cdf(above), rel=1e-6)
    assert result.gamma[0, 0] == pytest.approx(long * norm.pdf(above) / (100**2 * vol), rel=1e-5)
    assert result.correlation_vega[0] == pytest.approx(-long * norm.pdf(above) * 0.2 * 0.35 / vol, rel=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_the_best_and_the_worst_are_stulzs(seed):
    random = np.random.default_rng(seed)
    market = random_market(random, 2)
    option = fc.European(
        random.uniform(80, 120),
        random.choice([0.25, 2]),
        ["call", "put"][seed % 2],
        on=["best", "worst"][seed // 6],
    )
    result = market.quadrature()(option)
    assert result.status == "ok"
    assert result.price == pytest.approx(basket_price(option, market.stulz()), abs=2e-3)


@pytest.mark.parametrize(("count", "value"), [(2, 13.902), (3, 18.690)])
def test_andersen_and_broadies_max_calls(count, value):
    assert andersen_broadie(count).quadrature()(MAX_CALL).price == pytest.approx(value, abs=1e-3)


def test_a_bermudan_basket_is_quantlibs():
    put = fc.Bermudan(95, 1.0, "put", dates=4, on=[0.5, 0.5])
    assert TWO.quadrature()(put).price == pytest.approx(basket_price(put, TWO.differences(120, 80)), abs=4e-3)


@pytest.mark.parametrize(
    "option",
    [
        fc.American(105, 1.0, "put"),
        fc.American(200, 1.0, "put"),
        fc.Bermudan(105, 1.0, "put", dates=[0.004, 0.5, 0.51]),
        fc.Bermudan(200, 1.0, "put", dates=[0.0, 0.5]),
        fc.European(105, 1.0),
    ],
    ids=lambda option: option.describe(),
)
def test_an_option_on_one_of_them_is_as_by_finite_differences(option):
    exact = fc.simulate_price(
        fc.BlackScholes(0.2), option, 100, 0.04, 0.01, method="pde", tolerance=1e-6, all_greeks=True
    )
    result = TWO.quadrature()(replace(option, on=0), all_greeks=True)
    assert result.price == pytest.approx(exact.price.item(), abs=2e-3)
    assert not result.delta[1]
    for name in ("delta", "gamma", "vega", "rho", "theta"):
        assert result[name].values.flat[0] == pytest.approx(exact[name].item(), rel=0.01, abs=1e-4), name


@pytest.mark.parametrize("on", ["best", "worst", (0.4, 0.7)])
def test_greeks_are_those_of_quantlibs_bumped_prices(on):
    option = fc.European(100, 1.0, "put", on=on)

    def price(tau=1.0, **moves):
        market = TWO._replace(
            **{name: np.add(getattr(TWO, name), move).tolist() for name, move in moves.items()}
        )
        return basket_price(
            replace(option, tau=tau), market.stulz() if isinstance(on, str) else market.choi(20.0)
        )

    def slope(name, way):
        return (price(**{name: 1e-3 * np.array(way)}) - price(**{name: -1e-3 * np.array(way)})) / 2e-3

    axes = np.eye(2)
    exact = {
        "delta": [slope("spots", axis) for axis in axes],
        "gamma": [(price(spots=axis / 2) - 2 * price() + price(spots=-axis / 2)) * 4 for axis in axes],
        "vega": [slope("vols", axis) for axis in axes],
        "correlation_vega": slope("correlation", 1),
        "rho": slope("rate", 1),
        "theta": (price(359 / 360) - price(361 / 360)) * 180,
    }
    result = TWO.quadrature()(option, all_greeks=True)
    for name, value in exact.items():
        np.testing.assert_allclose(
            result[name], value, rtol=0.005, atol=1e-3 * np.abs(value).max(), err_msg=name
        )


def test_a_wide_basket_agrees_with_monte_carlo():
    market = Market((100.0,) * 30, np.linspace(0.15, 0.45, 30).tolist(), (0.01,) * 30, 0.03, 0.35)
    basket = fc.European(1.05, 1.0, on=[1 / 30] * 30, initial=100)
    sampled = market.simulate(basket, paths=2**16, sampling="sobol+control")
    assert abs(market.quadrature()(basket).price - sampled.price) < 4 * sampled.stderr


def test_at_expiry_an_option_is_worth_its_payoff():
    book = [
        fc.European(80, 0.0, on="worst"),
        fc.Digital(90, 0.0, on=[0.5, 0.5]),
        fc.American(120, 0.0, "put", on=1),
    ]
    result = TWO.quadrature()(book, all_greeks=True)
    np.testing.assert_allclose(result.price, [10, 1, 30])
    np.testing.assert_allclose(result.delta, [[0, 1], [0, 0], [0, -1]], atol=1e-8)
    assert not result.theta.any()


def test_a_tolerance_out_of_reach_is_reported():
    market = Market((100.0,) * 30, (0.5,) * 30, (0.0,) * 30, 0.0, 0.0)
    result = market.quadrature()(fc.European(3000, 2.0, on=[1] * 30), tolerance=1e-8)
    assert result.status == "grid_too_coarse"
    assert result.error > 3e-5
