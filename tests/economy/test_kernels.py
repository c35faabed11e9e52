"""The kernels against slow, obvious versions."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BarycentricInterpolator
from scipy.optimize import brentq

import fincompute as fc
from fincompute.economy.agents import Part, Population, Shuffles, draw_incomes, place_agents, shuffle_blocks
from fincompute.economy.budgets import INCOME, PAYOFF, slope_of, terms_at, value_of
from fincompute.economy.grid import POPULATION, bisect, grid_of, locate, wealth_grids
from tests.economy.passes import one_pass, start_of

SHORT_REGIMES = fc.Economy(regime_duration=(2, 3))


def youngs_prices(economy, policy):
    cohort, trials = start_of([economy])
    regimes = cohort.history.regimes[0]
    wealth = trials.wealth[0]
    mass = trials.mass[0]
    prices = []

    def bonds(q, z):
        cash_needed = policy[z] * q ** (1 / economy.gamma) + q * wealth
        return np.array(
            [
                np.interp(wealth + y, cash, wealth)
                for y, cash in zip(economy.risk.income[z], cash_needed, strict=True)
            ]
        )

    for last, z in pairwise(regimes):
        joint = economy.risk.transition[last, :, z]
        mass = (joint / joint.sum(axis=1, keepdims=True)).T @ mass
        prices.append(brentq(lambda q, z, mass: (mass * bonds(q, z)).sum(), 0.5, 2, (z, mass), xtol=1e-14))
        lotteries = [np.interp(bonds(prices[-1], z), wealth, hat) for hat in np.eye(len(wealth))]
        mass = np.einsum("jei,ei->ej", lotteries, mass)
    return prices


def test_the_histogram_is_youngs():
    outcomes = one_pass([SHORT_REGIMES])
    np.testing.assert_allclose(
        outcomes.aggregates[0], youngs_prices(SHORT_REGIMES, outcomes.policy[0, :, 0]), atol=1e-10
    )


def test_the_market_clears_at_the_economys_supply():
    for supply in (0.05, 0):
        economy = fc.Economy(bond_supply=supply, regime_duration=(2, 3))
        [wealth] = start_of([economy])[1].wealth
        np.testing.assert_allclose((one_pass([economy]).distribution * wealth).sum(), supply, atol=1e-9)


def test_capital_follows_youngs_histogram_and_its_policy_the_euler_equation():
    economy = fc.CapitalEconomy(0.9, 2, delta=0.1, regime_duration=(2, 3))
    cohort, trials = start_of([economy], points=300)
    [wealth], [mass], [nodes], law = (
        trials.wealth,
        trials.mass.copy(),
        trials.beliefs.nodes,
        trials.beliefs.law,
    )
    outcomes = one_pass([economy], points=300)

    def choose(capital, z, held):
        """Savings, consumption and the gross return."""
        labour = (1 - economy.unemployment[z]) / 0.9
        wage = 0.64 * economy.productivity[z] * (capital / labour) ** 0.36
        payoff = 0.9 + 0.36 * economy.productivity[z] * (capital / labour) ** -0.64
        income = wage * np.array([0.15, (1 - 0.15 * economy.unemployment[z] / labour) / 0.9])
        policy = BarycentricInterpolator(nodes[z, 0] + nodes[z, 1] * np.arange(4), outcomes.policy[0, z])(
            np.log(capital)
        )
        cash = payoff * held + income[:, None]
        savings = np.array([np.interp(cash[e], policy[e] + wealth, wealth) for e in range(2)])
        return savings, cash - savings, payoff

    for period, (last, z) in enumerate(pairwise(cohort.history.regimes[0])):
        mass = economy.risk.income_transition[last, z].T @ mass
        capital = (mass * wealth).sum()
        assert outcomes.aggregates[0, period] == pytest.approx(capital, rel=1e-6)
        savings, consumption, _ = choose(capital, z, wealth)
        mass = np.einsum("jei,ei->ej", [np.interp(savings, wealth, hat) for hat in np.eye(len(wealth))], mass)

    forecast = np.exp(law.intercept[0, z, 0]) * capital ** law.slope[0, z, 0]
    futures = [choose(forecast, z_next, savings[1]) for z_next in range(2)]
    expected = sum(
        economy.risk.transition[z, 1, n] @ (payoff / c**2) for n, (_, c, payoff) in enumerate(futures)
    )
    np.testing.assert_allclose((0.9 * expected[:250]) ** -0.5, consumption[1, :250], rtol=2e-5)


@given(st.floats(3, 500))
def test_the_table_gives_the_economys_equations_and_their_slopes(capital):
    cohort, _ = start_of([fc.CapitalEconomy()])
    exact = cohort.budgets_along(np.ones((1, 2), int), capital * np.array([[1, 1 + 1e-7]]))[0][0]
    terms = terms_at(cohort.table[0, 1], cohort.origin[0], capital, 1.0)
    for column in (PAYOFF, INCOME, INCOME + 1):
        assert value_of(cohort.table[0, 1], column, terms) == pytest.approx(exact[0, column], rel=2e-7)
        slope = np.diff(exact[:, column]).item() / (1e-7 * capital)
        assert slope_of(cohort.table[0, 1], column, terms) == pytest.approx(slope, rel=1e-3)


def test_many_agents_approach_the_histogram():
    histogram, agents = (one_pass([SHORT_REGIMES], points=2000, agents=count) for count in (0, 400_000))
    np.testing.assert_allclose(agents.aggregates, histogram.aggregates, atol=1e-4)


@given(st.integers(10, 100_000), st.floats(0.01, 1000))
def test_positions_on_the_grid_give_the_holdings_back(points, top):
    [wealth] = wealth_grids(np.array([-0.5]), np.array([top]), points)
    holdings = np.append(wealth[:: points // 10], np.random.default_rng(0).uniform(-0.5, top, 100))
    locate(grid_of(wealth), holdings, positions := np.empty_like(holdings))
    assert 0 <= positions.min() <= positions.max() < points - 1
    np.testing.assert_allclose(
        np.interp(positions, np.arange(points), wealth), holdings, atol=1e-6 * top / points
    )


@given(st.integers(2, 70))
def test_bisection_finds_the_cell_or_the_nearest(points):
    rising = np.arange(float(points))
    values = np.arange(-1, points + 1, 0.5)
    assert [bisect(rising, value) for value in values] == list(np.clip(values // 1, 0, points - 2))


def test_agents_start_at_even_quantiles():
    mass = np.random.default_rng(0).random((3, 2, 9)) ** 4
    positions, starts = place_agents(mass, 50)
    for economy, cumulative in enumerate(mass.reshape(3, -1).cumsum(axis=1)):
        places = cumulative.searchsorted((np.arange(50) + 0.5) / 50 * cumulative[-1])
        assert list(positions[economy]) == list(np.minimum(places % 9, 7))
        assert list(starts[economy]) == [0, (places < 9).sum(), 50]


CHANCES = np.array([[0.2, 0.5, 0.3], [0.0, 0.0, 0.0], [0.1, 0.0, 0.9]])
BEFORE = Population(np.arange(60.0), np.array([0, 24, 24, 60]))


def drawn(period, parts=1):
    """The agents after a period's income shocks, and their tallies."""
    shuffles = Shuffles(np.empty(3, int), np.empty(3, int), np.empty((3, 4), int))
    after = Population(np.empty(60), np.zeros(4, int))
    counts = np.zeros((3, 61), int)
    shuffle_blocks(7, period, CHANCES, BEFORE.starts, shuffles)
    for number in range(parts):
        draw_incomes(shuffles, BEFORE, after, counts, Part(number, parts))
    return after, counts


def test_each_agent_follows_the_chain_and_the_counts_are_exact():
    landed = np.zeros((60, 3))
    for period in range(4000):
        after, counts = drawn(period)
        assert sorted(after.positions) == list(range(60))
        assert np.abs(np.diff(after.starts) - np.diff(BEFORE.starts) @ CHANCES).max() < 2
        assert list(counts.sum(axis=1)) == list(np.diff(after.starts) * int(POPULATION / 60))
        landed[after.positions.astype(int), np.repeat(range(3), np.diff(after.starts))] += 1
    np.testing.assert_allclose(landed / 4000, CHANCES.repeat([24, 0, 36], axis=0), atol=0.035)


@given(st.integers(0, 1000), st.integers(2, 70))
def test_the_parts_of_a_population_make_up_the_whole(period, parts):
    np.testing.assert_equal(drawn(period, parts), drawn(period))
