"""American options under Black-Scholes, over arrays."""

import os

import numpy as np
import pytest
import QuantLib as ql

import fincompute as fc
from fincompute import american
from fincompute.american import CashDividends, Vanillas
from tests.american import oracle
from tests.american.oracle import SPOT
from tests.second_opinion import TODAY

SIZE = int(os.environ.get("FINCOMPUTE_AMERICAN_GRID", 80))
CASH = {73: 1.5, 255: 2.0}
DIVIDENDS = CashDividends.of({day / 365: amount for day, amount in CASH.items()})


def puts(spot, tau, rate, dividend, **others):
    spot, tau, rate, dividend = np.broadcast_arrays(np.array(spot, float, ndmin=1), tau, rate, dividend)
    return Vanillas(spot, np.full(len(spot), 100.0), tau, np.zeros(len(spot), bool), rate, dividend, **others)


def price(options, vol):
    return american.prices(options, np.full(len(options.tau), vol))


def wild_options(count, seed):
    """From a second to two centuries, from no vol to 500%, and with rates and yields that nearly agree."""
    random = np.random.default_rng(seed)

    def spread(lowest, highest):
        return np.exp(random.uniform(np.log(lowest), np.log(highest), count))

    tau = spread(3e-8, 200)
    vol = np.minimum(spread(1e-7, 5), 5 / np.sqrt(tau))
    rate, dividend = (spread(1e-9, 0.5) * random.choice([1, 1, -0.1, 0], count) for _ in range(2))
    dividend[::4] = (rate * (1 + spread(1e-9, 1) * random.choice([1, -1, 0], count)))[::4]
    spot = SPOT * np.exp(random.normal(size=count) * spread(1e-4, 2))
    return Vanillas(spot, np.full(count, 100.0), tau, random.random(count) < 0.5, rate, dividend), vol


@pytest.mark.parametrize(
    "ranges", [{}, {"years": 30}, {"vols": (0.01, 0.05)}, {"vols": (0.8, 2), "years": 2}]
)
def test_prices_agree_with_quantlib(ranges):
    options, vol = oracle.seeded_grid(SIZE // (4 if ranges else 1), seed=1, **ranges)
    assert (options.rate < 0).any()
    assert np.abs(american.prices(options, vol) - oracle.high_precision(options, vol)).max() < 1e-6 * SPOT


@pytest.mark.parametrize(
    ("tau", "rate", "dividend", "vol"),
    [(1, -0.01, -0.03, 0.15), (8, -0.01, -0.02, 0.2), (10, -0.005, -0.04, 0.08)],
    ids=["apart", "met", "never meet"],
)
def test_two_boundaries_agree_with_a_lattice(tau, rate, dividend, vol):
    spots = np.array([10.0, 30, 55, 80, 100, 115])
    options = puts(spots, tau, rate, dividend)
    expected = oracle.lattice_put(spots, 100, tau, rate, dividend, vol)
    np.testing.assert_allclose(price(options, vol), expected, atol=1.5e-3)
    assert american.premiums(options, np.full(6, vol)).max() > 0.05
    assert price(options, vol)[0] > 90  # below the lower boundary it is held


def test_a_long_put_is_the_perpetual_one():
    spots = np.array([60.0, 75, 100, 200])
    power = 2 * 0.05 / 0.2**2
    boundary = 100 * power / (1 + power)
    expected = np.where(spots > boundary, (100 - boundary) * (boundary / spots) ** power, 100 - spots)
    np.testing.assert_allclose(price(puts(spots, 1000, 0.05, 0), 0.2), expected, atol=5e-5)


def test_with_no_vol_exercise_is_at_the_best_moment():
    spots = np.array([10.0, 30, 60, 100, 150])
    times = np.linspace(0, 20, 200_001)[:, None]
    best = (100 * np.exp(-0.02 * times) - spots * np.exp(-0.1 * times)).max(axis=0)
    np.testing.assert_allclose(price(puts(spots, 20, 0.02, 0.1), 0.0), best, atol=1e-6)


def test_wild_options_keep_within_their_bounds():
    options, vol = wild_options(20_000, seed=2)
    prices = american.prices(options, vol)
    european = fc.price(fc.BlackScholes(0.0), **options.as_keywords())
    assert (prices >= np.maximum(options.payoff, european * (1 - 1e-12) - 1e-10)).all()
    assert (prices <= options.most_price * (1 + 1e-6)).all()
    assert (american.prices(options, 1.05 * vol) >= prices - 1e-6 * options.most_price).all()


def test_a_price_does_not_depend_on_its_batch():
    options, vol = oracle.seeded_grid(20, seed=3)
    rows = np.random.default_rng(3).integers(20, size=300)
    shared = options.take(rows)._replace(strike=np.linspace(60, 150, 300))
    alone = [american.prices(shared.take([row]), vol[rows[[row]]])[0] for row in range(0, 300, 7)]
    assert american.prices(shared, vol[rows])[::7].tolist() == alone


@pytest.mark.parametrize("cash", [{}, {"cash": DIVIDENDS}])
def test_a_bad_row_gives_nan_and_the_rest_go_on(cash):
    options = puts(
        [np.nan, -1, 100, 100, 100, 100], [1, 1, -1, 1, 1, 1], [0.05] * 3 + [np.nan, 0.05, 0.05], 0, **cash
    )
    with np.errstate(all="ignore"):
        prices = american.prices(options, np.array([0.2] * 4 + [-0.2, 0.2]))
    assert np.isnan(prices).tolist() == [True] * 5 + [False]


@pytest.mark.parametrize("is_american", [True, False])
def test_cash_dividends_agree_with_quantlib(is_american):
    options, vol = oracle.seeded_grid(6, seed=4, years=2, vols=(0.15, 0.4))
    options = options._replace(strike=np.linspace(85, 115, 6), cash=DIVIDENDS, is_american=is_american)
    schedule = ql.DividendVector([TODAY + day for day in CASH], list(CASH.values()))

    def on_grid(size):
        def engine(process):
            return ql.FdBlackScholesVanillaEngine(process, schedule, size, size)

        return np.array([each.NPV() for each in oracle.quantlib_options(options, vol, engine)])

    converged = 2 * on_grid(800) - on_grid(400) if is_american else on_grid(800)
    assert np.abs(american.prices(options, vol) - converged).max() < 3e-5 * SPOT


def test_quoted_options_keep_their_european_prices_and_their_exercise_values():
    options = puts([30, 90, 100, 120], 1, 0.05, 0.04, cash=DIVIDENDS, quoted=True)
    european = fc.price(fc.BlackScholes(0.2), **options.as_keywords())
    np.testing.assert_allclose(price(options._replace(is_american=False), 0.2), european, rtol=1e-12)
    np.testing.assert_allclose(price(options, 0.2) - american.premiums(options, np.full(4, 0.2)), european)
    assert price(options._replace(rate=np.full(4, 0.2), dividend=np.full(4, 0.15)), 0.2)[0] == 70
    apart = options._replace(dividend=options.yield_without_cash(), quoted=False)
    np.testing.assert_allclose(apart.prepaid(), options.prepaid(), rtol=1e-12)


@pytest.mark.parametrize(
    ("terms", "share"),
    [({}, 2e-4), ({"cash": DIVIDENDS}, 1e-2), ({"cash": DIVIDENDS, "quoted": True}, 1e-2)],
    ids=["no cash", "cash", "quoted cash"],
)
def test_greeks_agree_with_bumped_prices(terms, share):
    options, vol = oracle.seeded_grid(12 if terms else 300, seed=5, years=1 if terms else 5, vols=(0.15, 0.6))
    options = options._replace(tau=options.tau + 0.8, **terms)
    if not terms:
        options.rate[:30], options.dividend[:30] = -0.02, -0.01  # two boundaries, for the calls
    greeks = american.sensitivities(options, vol)
    width = 30 if terms else 1

    def ends(move, spot=0, rate=0, vols=0, time=0):
        for step in (width * move, -width * move):
            bumped = options._replace(
                spot=options.spot + spot * step,
                rate=options.rate + rate * step,
                tau=options.tau - time * step,
                cash=options.cash._replace(tau=options.cash.tau - time * step),
            )
            yield american.prices(bumped, vol + vols * step)

    def slope(move, **direction):
        return np.subtract(*ends(move, **direction)) / (2 * width * move)

    bumped = {
        "delta": slope(0.02, spot=1),
        "gamma": (sum(ends(0.1 if terms else 0.02, spot=1)) - 2 * greeks.price) / (3 if terms else 0.02) ** 2,
        "vega": slope(2e-4, vols=1),
        "theta": slope(5e-4, time=1),
        "rho": slope(5e-5, rate=1),
    }
    for name, expected in bumped.items():
        error = np.abs(getattr(greeks, name) - expected).max() / np.abs(expected).max()
        assert error < share * (5 if name == "gamma" else 1), name


def test_gamma_beside_the_boundary_is_what_the_equation_demands():
    """There theta is nil, so half the variance times gamma makes up the interest that is forgone."""
    spots = np.linspace(80.5, 81.5, 2001)
    greeks = american.sensitivities(puts(spots, 1, 0.05, 0), np.full(len(spots), 0.2))
    first = np.argmax(greeks.gamma > 0)
    assert first > 0
    assert greeks.gamma[first] == pytest.approx(2 * 0.05 * 100 / (0.2 * spots[first]) ** 2, rel=1e-3)
    assert greeks.delta[first] == pytest.approx(-1, abs=1e-4)


@pytest.mark.parametrize("terms", [{}, {"cash": DIVIDENDS}, {"cash": DIVIDENDS, "is_american": False}])
def test_implied_vols_invert_prices(terms):
    options, vol = oracle.seeded_grid(40 if terms else 2000, seed=6)
    options = options._replace(**terms)
    prices = american.prices(options, vol)
    found = american.implied_vols(options, prices)
    has_time_value = prices - american.prices(options, 0.99 * vol) > 1e-4
    np.testing.assert_allclose(found[has_time_value], vol[has_time_value], rtol=1e-6)
    assert np.isnan(found[(prices == options.payoff) & (prices > 0) & options.is_american]).all()
