"""Greenwald and Mullin's algorithm, written plainly: the oracle of the tests and the benchmark's baseline.

Consumption is tabulated on the full grid of wealth and price and read by bilinear interpolation, every agent
draws for itself, and prices are found by bisection. It shares no code with the package.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

DAMPING = 0.25  # undamped, as published, the iteration diverges


class Model(NamedTuple):
    """States run over regimes, and within each over income states."""

    beta: float
    gamma: float
    income: np.ndarray
    transition: np.ndarray
    states_per_regime: int
    wealth: np.ndarray
    prices: np.ndarray


def model_of(economy, wealth_points=1000, price_points=1000, top=10.0, prices=(0.8, 1.4)):
    income, limit = economy.risk.income, economy.borrowing_limit
    wealth = -limit + (top + limit) * np.linspace(0, 1, wealth_points) ** (1 / 0.4)
    transition = economy.risk.transition.reshape(income.size, income.size)
    grid = np.linspace(*prices, price_points)
    return Model(economy.beta, economy.gamma, income.ravel(), transition, income.shape[1], wealth, grid)


@njit(error_model="numpy", inline="always")
def wealth_cell(wealth, x):
    share = max(x - wealth[0], 0.0) / (wealth[-1] - wealth[0])
    j = min(int((len(wealth) - 1) * share**0.4), len(wealth) - 2)
    return j, (x - wealth[j]) / (wealth[j + 1] - wealth[j])


@njit(error_model="numpy", inline="always")
def price_cell(prices, q):
    k = min(max(int((q - prices[0]) / (prices[1] - prices[0])), 0), len(prices) - 2)
    return k, (q - prices[k]) / (prices[k + 1] - prices[k])


@njit(error_model="numpy", inline="always")
def bilinear(table, s, k, v, j, u):
    low = (1 - u) * table[s, k, j] + u * table[s, k, j + 1]
    high = (1 - u) * table[s, k + 1, j] + u * table[s, k + 1, j + 1]
    return (1 - v) * low + v * high


@njit(error_model="numpy")
def solve_policy(model, rule, table):
    """Iterate `table[state, price, wealth]` in place until it moves by less than 1e-8."""
    beta, gamma, income, transition, states_per_regime, wealth, prices = model
    marginal = np.empty((len(income), len(wealth)))
    for _ in range(20_000):
        for s in range(len(income)):
            k, v = price_cell(prices, rule[s // states_per_regime])
            marginal[s] = ((1 - v) * table[s, k] + v * table[s, k + 1]) ** -gamma
        change = 0.0
        for s in range(len(income)):
            expected = np.zeros(len(wealth))
            for s_next in range(len(income)):
                expected += transition[s, s_next] * marginal[s_next]
            inverse = (beta * expected) ** (-1 / gamma)
            for k, q in enumerate(prices):
                chosen = inverse * q ** (1 / gamma)
                start = chosen + q * wealth - income[s]
                m = 0
                for j, x in enumerate(wealth):
                    if x <= start[0]:
                        c = x + income[s] - q * wealth[0]
                    else:
                        while m < len(wealth) - 2 and start[m + 1] < x:
                            m += 1
                        c = chosen[m] + (chosen[m + 1] - chosen[m]) * (x - start[m]) / (
                            start[m + 1] - start[m]
                        )
                    change = max(change, abs(c - table[s, k, j]))
                    table[s, k, j] = c
        if change < 1e-8:
            return
    raise ValueError("the policy did not converge")


@njit(error_model="numpy")
def draw_states(model, regimes, agents, seed):
    """Each agent's state in each period. `regimes` starts with the one before the first."""
    np.random.seed(seed)  # noqa: NPY002
    size, states = model.states_per_regime, np.empty((len(regimes), agents), np.uint8)
    states[0] = regimes[0] * size + size - 1
    for t in range(1, len(regimes)):
        first = regimes[t] * size
        chances = model.transition[:, first : first + size]
        totals = chances.sum(axis=1)
        for i in range(agents):
            before, e = states[t - 1, i], 0
            left = np.random.random() * totals[before] - chances[before, 0]  # noqa: NPY002
            while left > 0 and e < size - 1:
                e += 1
                left -= chances[before, e]
            states[t, i] = first + e
    return states[1:]


@njit(error_model="numpy")
def simulate(model, table, states):
    """The clearing price of each period, from zero wealth."""
    periods, agents = states.shape
    x, b, found = np.zeros(agents), np.zeros(agents), np.empty(periods)
    cells, fractions = np.empty(agents, np.int64), np.empty(agents)
    for t in range(periods):
        for i in range(agents):
            cells[i], fractions[i] = wealth_cell(model.wealth, x[i])
        low, high = model.prices[0], model.prices[-1]
        while high - low > 1e-8:
            found[t] = q = (low + high) / 2
            k, v = price_cell(model.prices, q)
            demand = 0.0
            for i in range(agents):
                s = states[t, i]
                b[i] = (x[i] + model.income[s] - bilinear(table, s, k, v, cells[i], fractions[i])) / q
                demand += b[i]
            low, high = (q, high) if demand > 0 else (low, q)
        x[:] = b
    return found


def first_table(model):
    row = model.income[:, None, None] + 0.1 * (model.wealth - model.wealth[0])
    return np.repeat(row, len(model.prices), axis=1)


def mean_prices(model, rule, table, regimes, states, burn_in):
    """One pass."""
    solve_policy(model, rule, table)
    kept, prices = regimes[1 + burn_in :], simulate(model, table, states)[burn_in:]
    return np.bincount(kept, prices) / np.bincount(kept)


def solve(model, regimes, agents=5120, burn_in=200, tolerance=1e-6):
    """The rule, from a cold start."""
    rule, table = np.ones(regimes.max() + 1), first_table(model)
    states = draw_states(model, regimes, agents, 0)
    for _ in range(100):
        gap = mean_prices(model, rule, table, regimes, states, burn_in) - rule
        if np.abs(gap).max() < tolerance:
            return rule
        rule = rule + DAMPING * gap
    raise ValueError("the rule did not converge")
