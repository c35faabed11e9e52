"""A solved policy at any wealth and price: for tables, sample households and Euler errors."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, cpu_kernel, routine
from fincompute.economy.chains import draw_state
from fincompute.economy.parameters import Economy


class Policy(NamedTuple):
    """See `household.py`."""

    g: Array
    wealth: Array
    gamma: float


@routine
def _bonds_bought(g: Array, wealth: Array, scale: float, price: float, cash: float) -> float:
    low, high = 0, len(wealth) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if g[middle] * scale + price * wealth[middle] <= cash else (low, middle)
    below, above = g[low] * scale + price * wealth[low], g[high] * scale + price * wealth[high]
    bought: float = wealth[low] + (wealth[high] - wealth[low]) * max(cash - below, 0.0) / (above - below)
    return bought


@cpu_kernel
def bonds_bought(policy: Policy, regime: int, state: int, price: float, cash: Array) -> Array:
    """What households with this cash on hand, x + y, buy at this price."""
    g, scale, bonds = policy.g[regime, state], price ** (1 / policy.gamma), np.empty(len(cash))
    for i in range(len(cash)):
        bonds[i] = _bonds_bought(g, policy.wealth, scale, price, cash[i])
    return bonds


def consumption_table(economy: Economy, policy: Policy, prices: Array) -> Array:
    """c(x, q, s) by regime, income state, price and grid point. `prices` has a row for each regime.

    It is NaN where a price is so low that no consumption is left at the limit.
    """
    income = economy.risk.income
    table = np.empty((*income.shape, prices.shape[1], len(policy.wealth)))
    for z, e, place in np.ndindex(table.shape[:3]):
        cash, price = policy.wealth + income[z, e], float(prices[z, place])
        consumption = cash - price * bonds_bought(policy, z, e, price, cash)
        table[z, e, place] = np.where(consumption > 0, consumption, np.nan)
    return table


class Path(NamedTuple):
    """The aggregate history that sample households live through."""

    regimes: Array
    prices: Array
    income: Array
    income_transition: Array


@cpu_kernel
def follow_household(policy: Policy, path: Path, state: int, wealth: float, uniforms: Array) -> Array:
    """Rows of starting wealth, income and consumption, from the first period's state and wealth."""
    life = np.empty((3, len(path.prices)))
    for period, price in enumerate(path.prices):
        z = path.regimes[period]
        if period:
            state = draw_state(path.income_transition[path.regimes[period - 1], z, state], uniforms[period])
        cash = wealth + path.income[z, state]
        bonds = _bonds_bought(policy.g[z, state], policy.wealth, price ** (1 / policy.gamma), price, cash)
        life[0, period], life[1, period], life[2, period] = wealth, cash - wealth, cash - price * bonds
        wealth = bonds
    return life


def euler_errors(economy: Economy, policy: Policy, rule: Array, prices: Array) -> Array:
    """|1 - c* / c| on the grid at each regime's price, where c* solves the Euler equation given tomorrow's
    policy. It is NaN for the constrained. Grid points lie between the endogenous ones, where it is zero."""
    income, transition, gamma = economy.risk.income, economy.risk.transition, economy.gamma
    errors = np.empty(policy.g.shape)
    for z, e in np.ndindex(income.shape):
        cash = policy.wealth + income[z, e]
        bonds = bonds_bought(policy, z, e, float(prices[z]), cash)
        consumption, ratio = cash - prices[z] * bonds, np.zeros(len(cash))
        for z_next, e_next in np.argwhere(transition[z, e]):
            forecast, cash_next = rule[z % len(rule), z_next], bonds + income[z_next, e_next]
            tomorrow = cash_next - forecast * bonds_bought(policy, z_next, e_next, forecast, cash_next)
            ratio += transition[z, e, z_next, e_next] * (consumption / tomorrow) ** gamma
        error = np.abs(1 - (economy.beta * ratio / prices[z]) ** (-1 / gamma))
        errors[z, e] = np.where(bonds > policy.wealth[0], error, np.nan)
    return errors
