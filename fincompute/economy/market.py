"""The simulation: each period incomes change, a price clears the bond market, and wealth moves on.

The policy is linear between grid points, so the agents' demand is exactly that of their histogram. Both
simulators therefore clear the market on the grid, at a cost that does not grow with the population.
"""

import math
from typing import NamedTuple

from fincompute.device.jit import Array, routine, summation
from fincompute.device.launch import TeamKernel
from fincompute.device.team import lanes, leads, sync, team_sum
from fincompute.economy.agents import Population, draw_incomes
from fincompute.economy.grid import interpolate, locate, tally
from fincompute.economy.household import Choice, Households, add_scaled, choose_bonds, clear

MOST_TRIALS = 100
MOST_STEPS_TO_REST = 200_000


class Markets(NamedTuple):
    """A batch of simulations, along the first axis of each array. With one regime they have one period."""

    seed: Array
    burn_in: Array
    regimes: Array
    """The regime before the first period, and then that of each period."""
    income_transition: Array
    mass: Array
    """The histogram at the start, by income state. It is overwritten."""
    positions: Array
    """The agents at the start, if there are any; with `starts`, a `Population`. They are overwritten."""
    starts: Array
    prices: Array
    """Guesses going in, and clearing prices coming out."""


class Records(NamedTuple):
    """What a batch of simulations writes."""

    excess: Array
    """Mean bond holdings in each period. It stays NaN from a period that could not be completed."""
    constrained: Array
    distribution: Array
    """The sum of the histograms after the burn-in, by regime."""


class Scratch(NamedTuple):
    """One entry for each slot."""

    rows: Array
    """Four arrays shaped like the histogram."""
    ledgers: Array
    positions: Array
    starts: Array


class Market(NamedTuple):
    """One period of one economy. All but `wealth` have a row for each income state."""

    wealth: Array
    income: Array
    policy: Array
    mass: Array
    choice: Choice


@summation
def _demand(mass: Array, choice: Choice) -> tuple[float, float]:
    """Mean bond holdings, and their derivative in the price."""
    demand, gradient = 0.0, 0.0
    for e in range(len(mass)):
        weights, bonds, slope = mass[e], choice.bonds[e], choice.slope[e]
        for j in lanes(len(weights)):
            demand += weights[j] * bonds[j]
            gradient += weights[j] * slope[j]
    return team_sum(demand), team_sum(gradient)


@summation
def _follow_tangent(market: Market, step: float) -> tuple[float, float]:
    """Move the choices by a small step in the price. Gives mean bond holdings, and the share at the limit."""
    bottom, top = market.wealth[0], market.wealth[len(market.wealth) - 1]
    demand, constrained = 0.0, 0.0
    for e in range(len(market.mass)):
        weights, bonds, slope = market.mass[e], market.choice.bonds[e], market.choice.slope[e]
        for j in lanes(len(weights)):
            bonds[j] = bought = min(max(bonds[j] + slope[j] * step, bottom), top)
            demand += weights[j] * bought
            constrained += weights[j] * (bought <= bottom)
    return team_sum(demand), team_sum(constrained)


@summation
def _distance_moved(mass: Array, before: Array) -> float:
    """The total change from `before`, which then takes the new values."""
    share = 0.0
    for e in range(len(mass)):
        new, old = mass[e], before[e]
        for j in lanes(len(new)):
            share += abs(new[j] - old[j])
            old[j] = new[j]
    return team_sum(share)


@routine
def clear_market(market: Market, gamma: float, price: float, tolerance: float) -> tuple[float, float, float]:
    """The price at which demand is zero, the demand left (NaN on failure), and the share constrained.

    Newton's method from a guess, kept in a bracket. The last step is small enough to take along the policy's
    tangent, so a good guess costs one evaluation.
    """
    wealth, mass, (knots, bonds, slope) = market.wealth, market.mass, market.choice
    low, high = 0.0, math.inf
    for _ in range(MOST_TRIALS):
        for e in range(len(mass)):
            choice = Choice(knots[e], bonds[e], slope[e])
            choose_bonds(market.policy[e], wealth, market.income[e], price, gamma, choice)
        demand, gradient = _demand(mass, market.choice)
        step = -demand / gradient if gradient < 0 else math.inf
        if abs(step) < 0.1 * math.sqrt(tolerance) * price:
            excess, constrained = _follow_tangent(market, step)
            if abs(excess) <= -wealth[0] * max(1e-4 * tolerance, 1e-13):
                return price + step, excess, constrained
        low, high = (price, high) if demand > 0 else (low, price)
        lowest, highest = max(low, price / 2), min(high, 2 * price)
        price = price + step if lowest < price + step < highest else (lowest + highest) / 2
    return price, math.nan, math.nan


@routine
def _mix_histogram(chances: Array, moved: Array, mass: Array) -> None:
    for state in range(len(mass)):
        clear(mass[state])
        for origin in range(len(mass)):
            add_scaled(mass[state], chances[origin, state], moved[origin])


@TeamKernel
def simulate(
    economy: int,
    slot: int,
    households: Households,
    markets: Markets,
    records: Records,
    scratch: Scratch,
    weights: Array,
) -> None:
    """Run every period. With one regime, repeat the one period until the histogram is at rest.

    `weights` has one entry an agent, and so is empty for Young's histogram.
    """
    wealth, gamma = households.wealth[economy], households.gamma[economy]
    tolerance, seed = households.tolerance[economy], markets.seed[economy]
    regimes, prices, moved = markets.regimes[economy], markets.prices[economy], markets.mass[economy]
    rows, ledgers = scratch.rows[slot], scratch.ledgers[slot]
    mass, choice = rows[0], Choice(rows[1], rows[2], rows[3])
    agents = Population(markets.positions[economy], markets.starts[economy])
    drawn = Population(scratch.positions[slot], scratch.starts[slot])
    stationary, drift = len(prices) == 1, 1.0
    for period in range(len(prices)):
        z = regimes[period + 1]
        chances = markets.income_transition[economy, regimes[period], z]
        distribution = records.distribution[economy, z]
        market = Market(wealth, households.income[economy, z], households.policy[economy, z], mass, choice)
        guess = prices[period]
        price = guess * drift  # the last period's surprise tends to persist
        for steps_left in range(MOST_STEPS_TO_REST, -1, -1):
            if len(weights):
                draw_incomes(seed, period, chances, agents, drawn)
                agents, drawn = drawn, agents
                for e in range(len(mass)):
                    block = agents.positions[agents.starts[e] : agents.starts[e + 1]]
                    tally(block, weights, ledgers, mass[e])
            else:
                _mix_histogram(chances, moved, mass)
            before = price
            price, excess, constrained = clear_market(market, gamma, price, tolerance)
            if math.isnan(excess) or steps_left == 0:
                return
            for e in range(len(mass)):
                if len(weights):
                    block = agents.positions[agents.starts[e] : agents.starts[e + 1]]
                    interpolate(choice.bonds[e], block, drawn.positions)
                    locate(wealth, drawn.positions[: len(block)], block)
                else:
                    locate(wealth, choice.bonds[e], choice.knots[e])
                    tally(choice.knots[e], mass[e], ledgers, moved[e])
            if not stationary:
                break
            # A slow drift shows in the price, long after the histogram's fine detail has stopped mattering.
            if _distance_moved(mass, distribution) / 3 + 100 * abs(price / before - 1) < tolerance:
                break
        if not stationary and period >= markets.burn_in[economy]:
            for e in range(len(mass)):
                add_scaled(distribution[e], 1.0, mass[e])
        drift = price / guess
        sync()
        if leads():
            prices[period] = price
            records.excess[economy, period], records.constrained[economy, period] = excess, constrained
