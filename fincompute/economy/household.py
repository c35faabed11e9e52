"""Households' policy, by the endogenous grid method (Carroll, 2006).

    price u'(c) = beta E[payoff' u'(c')]  where savings are above the limit,    u'(c) = c ** -gamma

A policy is g(b) = (beta E[payoff' u'(c') | b]) ** (-1 / gamma). Whoever saves b consumes g(b) times
price ** (1 / gamma), so g gives the choice at every price. It is solved at a few nodes of the aggregate state
in each regime.
"""

import math
from typing import NamedTuple

from fincompute.device.jit import Array, formula, on_gpu, routine, summation
from fincompute.device.launch import TeamKernel
from fincompute.device.maths import exp, log, quotient, reciprocal, sqrt
from fincompute.device.team import lanes, leads, sync, team_sum, unsigned
from fincompute.economy.budgets import INCOME, PAYOFF, PRICE, consumption_left, power, wealth_that_buys
from fincompute.economy.grid import bisect

MOST_ITERATIONS = 20_000
POLICY_ROWS = 3  # of scratch: knots, savings and saving rates
LEAST_CONSUMPTION = 1e-13  # as a share of the grid's span: those with nothing must have a marginal utility
LARGEST_EXPONENT = 690.0
ITERATIONS_A_LEAP = 16  # in which the faster errors, that a leap stirs up, die down again
SLOWEST_RATE = 0.995
LONGEST_LEAP = 0.1  # as a share of the policy


class Households(NamedTuple):
    """A batch of economies, along the first axis of each array."""

    gamma: Array
    wealth: Array
    policy: Array
    """On the grid of savings, by regime, node and income state."""
    tolerance: Array
    """That of the rule. Inner loops are held to a fraction of it."""


class Outlook(NamedTuple):
    """How a batch's households see tomorrow."""

    iterations: int
    """How many periods to step back, unless the policy is still by then."""
    beta: Array
    """By income state."""
    transition: Array
    budgets: Array
    """By regime and node, the columns of the economy's table."""
    weights: Array
    """By today's regime and node, and tomorrow's regime: those of tomorrow's nodes in its forecast state."""


class PolicyScratch(NamedTuple):
    """A team's own rows, each as long as the grid."""

    rows: Array
    expected: Array
    """One for each income state."""
    log_marginals: Array
    """Of payoff times marginal utility, shaped like the policy."""


@formula
def _bisect_afresh(knots: Array, wealth: float, _cell: int) -> int:
    """A thread's points are a team apart, and a walk would leave its warp waiting for the longest."""
    return bisect(knots, wealth)


@on_gpu(_bisect_afresh)
@formula
def _next_cell(knots: Array, wealth: float, cell: int) -> int:
    """The cell that holds this wealth, which is within the knots and no lower than the cell given."""
    while knots[unsigned(cell + 1)] <= wealth:
        cell += 1
    return cell


@routine
def choose_savings(knots: Array, wealth: Array, savings: Array, saving_rates: Array) -> None:
    """The savings from each point of the grid, within its ends, and their derivative in wealth.

    The knots are the endogenous grid: the wealth from which each point of the grid is chosen. It reads them
    all, so they need a `sync` before it, and another before they change.
    """
    last = unsigned(len(knots) - 1)
    lowest = knots[0]
    highest = knots[last]
    cell = 0
    for i in lanes(len(knots)):
        x = wealth[i]
        if lowest < x < highest:
            cell = _next_cell(knots, x, cell)
            below = unsigned(cell)
            above = unsigned(cell + 1)
            saving_rate = quotient(wealth[above] - wealth[below], knots[above] - knots[below])
            savings[i] = wealth[below] + saving_rate * (x - knots[below])
            saving_rates[i] = saving_rate
        else:
            savings[i] = wealth[0] if x <= lowest else wealth[last]
            saving_rates[i] = 0.0


@routine
def add_scaled(total: Array, weight: float, values: Array) -> None:
    for j in lanes(len(values)):
        total[j] += weight * values[j]


@routine
def set_to_zero(values: Array) -> None:
    for j in lanes(len(values)):
        values[j] = 0


@formula
def least_consumption(wealth: Array) -> float:
    least: float = LEAST_CONSUMPTION * (wealth[unsigned(len(wealth) - 1)] - wealth[0])
    return least


@routine
def _log_marginals(
    policy: Array, wealth: Array, budget: Array, gamma: float, rows: Array, out: Array
) -> None:
    """At one node, for each income state and point of the grid."""
    knots = rows[0]
    savings = rows[1]
    price = budget[PRICE]
    payoff = budget[PAYOFF]
    scale = power(price, reciprocal(gamma))
    log_payoff = log(payoff)
    least = least_consumption(wealth)
    for e in range(len(policy)):
        income = budget[INCOME + e]
        row = policy[e]
        for j in lanes(len(wealth)):
            knots[j] = wealth_that_buys(wealth[j], scale * row[j], income, price, payoff)
        sync()
        choose_savings(knots, wealth, savings, rows[2])
        sync()
        row = out[e]
        for j in lanes(len(wealth)):
            consumption = consumption_left(wealth[j], savings[j], income, price, payoff)
            row[j] = log_payoff - gamma * log(least if consumption < least else consumption)


@routine
def _expect(log_marginals: Array, weights: Array, chances: Array, marginal: Array, expected: Array) -> None:
    """From one node, for each income state. Between nodes, the marginals' logs are all but straight."""
    regimes, nodes, states, _ = log_marginals.shape
    for e in range(states):
        set_to_zero(expected[e])
    for z_next in range(regimes):
        for e_next in range(states):
            set_to_zero(marginal)
            for node in range(nodes):
                add_scaled(marginal, weights[z_next, node], log_marginals[z_next, node, e_next])
            for j in lanes(len(marginal)):
                marginal[j] = exp(LARGEST_EXPONENT if marginal[j] > LARGEST_EXPONENT else marginal[j])
            for e in range(states):
                if chances[e, z_next, e_next] > 0:
                    add_scaled(expected[e], chances[e, z_next, e_next], marginal)


@routine
def _invert(expected: Array, beta: float, gamma: float) -> None:
    exponent = -reciprocal(gamma)
    for j in lanes(len(expected)):
        expected[j] = power(beta * expected[j], exponent)


@summation
def _update(policy: Array, updated: Array, leap: float, tolerance: float) -> tuple[float, float]:
    """Gives this member's count of points that moved, and its share of the squared relative change."""
    moved = 0.0
    size = 0.0
    for j in lanes(len(policy)):
        change = 1 - quotient(policy[j], updated[j])
        moved += 1.0 if abs(change) > tolerance else 0.0
        size += change * change
        policy[j] = updated[j] * (1 + min(max(leap * change, -LONGEST_LEAP), LONGEST_LEAP))
    return moved, size


@TeamKernel
def solve_policies(
    economy: int, slot: int, households: Households, outlook: Outlook, scratch: PolicyScratch, errors: Array
) -> None:
    """Iterate on the Euler equation until the policy is still. If it never is, its error becomes NaN.

    Now and then it leaps to where the steps would end if they shrank at their latest rate (Aitken's method).
    """
    if math.isnan(errors[economy]):
        return
    gamma = households.gamma[economy]
    wealth = households.wealth[economy]
    policy = households.policy[economy]
    tolerance = 0.01 * households.tolerance[economy]
    rows = scratch.rows[slot]
    expected = scratch.expected[slot]
    log_marginals = scratch.log_marginals[slot]
    regimes, nodes, states, _ = log_marginals.shape
    last_size = math.inf
    size_at_leap = math.inf
    leap = 0.0
    for iteration in range(outlook.iterations):
        for z in range(regimes):
            for node in range(nodes):
                budget = outlook.budgets[economy, z, node]
                _log_marginals(policy[z, node], wealth, budget, gamma, rows, log_marginals[z, node])
        moved = 0.0
        size = 0.0
        for z in range(regimes):
            for node in range(nodes):
                weights = outlook.weights[economy, z, node]
                _expect(log_marginals, weights, outlook.transition[economy, z], rows[1], expected)
                for e in range(states):
                    _invert(expected[e], outlook.beta[economy, e], gamma)
                    count, square = _update(policy[z, node, e], expected[e], leap, tolerance)
                    moved += count
                    size += square
        size = team_sum(size)
        if not size < math.inf:
            break
        if (team_sum(moved) == 0 and leap == 0) or outlook.iterations == 1:
            return
        leap = 0.0
        if iteration % ITERATIONS_A_LEAP == ITERATIONS_A_LEAP - 1 and size < min(last_size, size_at_leap):
            rate = min(sqrt(quotient(size, last_size)), SLOWEST_RATE)
            leap = quotient(rate, 1 - rate)
            size_at_leap = size
        last_size = size
    if leads():
        errors[economy] = math.nan
