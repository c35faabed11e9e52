"""One period's market: the aggregate, and what households choose at it.

The policy is linear between grid points, so the agents' demand is exactly that of their histogram. Both
simulators therefore clear the market on the grid, at a cost that does not grow with the population.
"""

import math
from typing import NamedTuple

from fincompute.device.jit import Array, formula, routine, summation
from fincompute.device.maths import log, quotient, reciprocal, sqrt
from fincompute.device.team import lanes, sync, team_sum, unsigned
from fincompute.economy.budgets import (
    INCOME,
    PAYOFF,
    PRICE,
    SUPPLY,
    Terms,
    consumption_left,
    slope_of,
    terms_at,
    value_of,
)
from fincompute.economy.household import Households, add_scaled, choose_savings
from fincompute.economy.nodes import node_weight, place_among

MOST_TRIALS = 250


class Markets(NamedTuple):
    """What a batch's households face, along the first axis of each array."""

    predetermined: bool
    """Whether the aggregate is mean wealth. If not, it is the price that clears the market."""
    table: Array
    origin: Array
    """The log of the aggregate at which the table starts."""
    nodes: Array
    """By regime, the state at the policy's first node, and the step to the next."""


class Market(NamedTuple):
    """A team's own arrays, each with a row for each income state, as long as the grid."""

    mass: Array
    knots: Array
    savings: Array
    slope: Array
    """The derivative of `savings` in the aggregate."""


@routine
def market_of(stacked: Array) -> Market:
    return Market(stacked[0], stacked[1], stacked[2], stacked[3])


class Moment(NamedTuple):
    """Where one economy stands."""

    economy: int
    regime: int
    state: float
    """What the rule forecasts from: the log of mean wealth, or of the forecast price."""
    aggregate: float


class Clearing(NamedTuple):
    aggregate: float
    excess: float
    """Excess demand: NaN if no price was found."""
    constrained: float
    """The share of households at the borrowing limit."""


@formula
def terms_of(households: Households, markets: Markets, now: Moment) -> Terms:
    table = markets.table[now.economy, unsigned(now.regime)]
    return terms_at(table, markets.origin[now.economy], now.aggregate, households.gamma[now.economy])


@formula
def place_knots(households: Households, markets: Markets, now: Moment, terms: Terms, knots: Array) -> None:
    """For each income state, the wealth from which each point of the grid is chosen."""
    wealth = households.wealth[now.economy]
    policy = households.policy[now.economy, unsigned(now.regime)]
    table = markets.table[now.economy, unsigned(now.regime)]
    discount = reciprocal(terms.payoff)
    for e in range(len(knots)):
        income = value_of(table, INCOME + e, terms)
        row = knots[e]
        for j in lanes(len(row)):
            row[j] = (terms.price * wealth[j] - income) * discount
    place = place_among(markets.nodes[now.economy, unsigned(now.regime)], len(policy), now.state)
    for node in range(len(policy)):
        weight = node_weight(node, len(policy), place) * terms.scale * discount
        for e in range(len(knots)):
            add_scaled(knots[e], weight, policy[node, e])


@summation
def _mean_wealth(mass: Array, wealth: Array) -> float:
    total = 0.0
    for e in range(len(mass)):
        row = mass[e]
        for j in lanes(len(row)):
            total += row[j] * wealth[j]
    return team_sum(total)


@summation
def _demand(market: Market, wealth: Array, table: Array, terms: Terms, gamma: float) -> tuple[float, float]:
    """Excess demand, and its derivative in the aggregate. `slope` comes in as the derivative in wealth."""
    discount = reciprocal(terms.payoff)
    per_saving = slope_of(table, PRICE, terms) * discount
    per_consumption = quotient(per_saving, gamma * terms.price)
    per_wealth = slope_of(table, PAYOFF, terms) * discount
    demand = 0.0
    gradient = 0.0
    for e in range(len(market.mass)):
        mass = market.mass[e]
        savings = market.savings[e]
        slope = market.slope[e]
        income = value_of(table, INCOME + e, terms)
        gain = slope_of(table, INCOME + e, terms) * discount
        for j in lanes(len(mass)):
            consumption = consumption_left(wealth[j], savings[j], income, terms.price, terms.payoff)
            slope[j] *= (
                gain + per_wealth * wealth[j] - per_saving * savings[j] - per_consumption * consumption
            )
            demand += mass[j] * savings[j]
            gradient += mass[j] * slope[j]
    return team_sum(demand) - value_of(table, SUPPLY, terms), team_sum(gradient) - slope_of(
        table, SUPPLY, terms
    )


@summation
def _follow_tangent(market: Market, wealth: Array, step: float) -> tuple[float, float]:
    """Move the choices by a small step in the aggregate. Gives mean savings, and the share at the limit."""
    bottom = wealth[0]
    top = wealth[unsigned(len(wealth) - 1)]
    demand = 0.0
    constrained = 0.0
    for e in range(len(market.mass)):
        mass = market.mass[e]
        savings = market.savings[e]
        slope = market.slope[e]
        for j in lanes(len(mass)):
            saved = min(max(savings[j] + slope[j] * step, bottom), top)
            savings[j] = saved
            demand += mass[j] * saved
            constrained += mass[j] if saved <= bottom else 0.0
    return team_sum(demand), team_sum(constrained)


@formula
def clear_market(market: Market, households: Households, markets: Markets, now: Moment) -> Clearing:
    """Mean wealth is known, and a price takes Newton's method in a bracket. It ends with a `sync`.

    The last step is small enough to take along the policy's tangent, so a good guess costs one evaluation.
    """
    economy, regime, state, aggregate = now
    wealth = households.wealth[economy]
    table = markets.table[economy, unsigned(regime)]
    tolerance = households.tolerance[economy]
    if markets.predetermined:
        aggregate = _mean_wealth(market.mass, wealth)
        state = log(aggregate)
    low = 0.0
    high = math.inf
    for _ in range(MOST_TRIALS):
        now = Moment(economy, regime, state, aggregate)
        terms = terms_of(households, markets, now)
        place_knots(households, markets, now, terms, market.knots)
        sync()
        for e in range(len(market.mass)):
            choose_savings(market.knots[e], wealth, market.savings[e], market.slope[e])
        demand = 0.0
        step = 0.0
        if not markets.predetermined:
            demand, gradient = _demand(market, wealth, table, terms, households.gamma[economy])
            step = quotient(-demand, gradient) if gradient < 0 else math.inf
        if abs(step) < 0.1 * sqrt(tolerance) * aggregate:
            saved, constrained = _follow_tangent(market, wealth, step)
            if markets.predetermined:
                return Clearing(aggregate, 0.0 if saved > 0 and terms.scale > 0 else math.nan, constrained)
            supply = value_of(table, SUPPLY, terms) + step * slope_of(table, SUPPLY, terms)
            size = supply - wealth[0] + 1e-3 * (wealth[unsigned(len(wealth) - 1)] - wealth[0])
            if abs(saved - supply) <= size * max(1e-4 * tolerance, 1e-13):
                return Clearing(aggregate + step, saved - supply, constrained)
        elif markets.predetermined:
            sync()
            break
        if demand > 0:
            low = aggregate
        else:
            high = aggregate
        lowest = max(low, 0.5 * aggregate)
        highest = min(high, 2 * aggregate)
        aggregate = aggregate + step if lowest < aggregate + step < highest else 0.5 * (lowest + highest)
    return Clearing(aggregate, math.nan, math.nan)
