"""The households' policy, by the endogenous grid method (Carroll, 2006).

A policy is g(b) = (beta E[u'(c') | b]) ** (-1 / gamma) on the grid, for each regime and income state. By the
Euler equation, whoever buys b at the price q consumes g(b) q ** (1 / gamma). So g gives the choice at every
price, and no grid of prices is needed.
"""

import math
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula, routine
from fincompute.device.launch import TeamKernel
from fincompute.device.maths import exp, log
from fincompute.device.team import lanes, leads, sync, team_sum

MOST_ITERATIONS = 20_000
LEAP = 16  # a GPU thread's points are a block apart, so its search takes long steps first


class Households(NamedTuple):
    """A batch of economies, along the first axis of each array."""

    beta: Array
    gamma: Array
    income: Array
    transition: Array
    wealth: Array
    rule: Array
    """The forecast price, by last regime (one row, if the rule ignores it) and regime."""
    policy: Array
    """The guess going in, and the solution coming out."""
    tolerance: Array
    """That of the rule. Inner loops are held to a fraction of it."""


class Choice(NamedTuple):
    """Rows as long as the grid."""

    knots: Array
    bonds: Array
    slope: Array
    """The derivative of `bonds` in the price."""


@formula
def power(base: float, exponent: float) -> float:
    return exp(exponent * log(base))


@routine
def choose_bonds(
    policy: Array, wealth: Array, income: float, price: float, gamma: float, out: Choice
) -> None:
    """The bonds bought from each point of the grid, within its ends, by a merge with the endogenous grid."""
    knots, bonds, slope = out
    scale, last = power(price, 1 / gamma), len(wealth) - 1
    for j in lanes(len(wealth)):
        knots[j] = policy[j] * scale + price * wealth[j] - income  # the wealth from which wealth[j] is chosen
    sync()
    cell, lowest, highest, elasticity = 0, knots[0], knots[last], 1 / (gamma * price)
    for i in lanes(len(wealth)):
        x = wealth[i]
        if not lowest < x < highest:
            bonds[i], slope[i] = wealth[0] if x <= lowest else wealth[last], 0.0
            continue
        while cell + LEAP < last and knots[np.uint64(cell + LEAP)] <= x:  # unsigned, an index cannot wrap
            cell += LEAP
        while knots[np.uint64(cell + 1)] <= x:
            cell += 1
        below, above = np.uint64(cell), np.uint64(cell + 1)
        saving_rate = (wealth[above] - wealth[below]) / (knots[above] - knots[below])
        bonds[i], slope[i] = wealth[below] + saving_rate * (x - knots[below]), saving_rate
    for i in lanes(len(wealth)):
        slope[i] *= -((wealth[i] + income - price * bonds[i]) * elasticity + bonds[i])
    sync()


@routine
def add_scaled(total: Array, weight: float, values: Array) -> None:
    for j in lanes(len(total)):
        total[j] += weight * values[j]


@routine
def clear(values: Array) -> None:
    for j in lanes(len(values)):
        values[j] = 0.0


@TeamKernel
def solve_policies(
    economy: int, slot: int, households: Households, marginals: Array, rows: Array, solved: Array
) -> None:
    """Iterate on the Euler equation until the policy is still. `marginals` and `rows` are scratch."""
    beta, gamma, wealth = households.beta[economy], households.gamma[economy], households.wealth[economy]
    income, transition = households.income[economy], households.transition[economy]
    rule, policy = households.rule[economy], households.policy[economy]
    tolerance = 0.01 * households.tolerance[economy]
    regimes, states = income.shape
    choice, expected = Choice(rows[slot, 0], rows[slot, 1], rows[slot, 2]), rows[slot, 3]
    for _ in range(MOST_ITERATIONS):
        for last in range(len(rule)):
            for z in range(regimes):
                for e in range(states):
                    y, q, marginal = income[z, e], rule[last, z], marginals[slot, last, z, e]
                    choose_bonds(policy[z, e], wealth, y, q, gamma, choice)
                    for j in lanes(len(wealth)):
                        marginal[j] = power(wealth[j] + y - q * choice.bonds[j], -gamma)
        moved = 0
        for z in range(regimes):
            for e in range(states):
                clear(expected)
                for z_next in range(regimes):
                    for e_next in range(states):
                        tomorrow = marginals[slot, min(z, len(rule) - 1), z_next, e_next]
                        add_scaled(expected, beta * transition[z, e, z_next, e_next], tomorrow)
                g = policy[z, e]
                for j in lanes(len(wealth)):
                    updated = power(expected[j], -1 / gamma)
                    moved += abs(updated - g[j]) > tolerance * updated
                    g[j] = updated
        if team_sum(float(moved)) == 0:
            if leads():
                solved[economy] = math.isfinite(policy[0, 0, 0])
            return
