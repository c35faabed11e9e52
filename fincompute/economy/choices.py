"""Solved policies at any wealth and aggregate: for tables, moments, Euler errors and sample households."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, cpu_kernel, formula, routine
from fincompute.device.team import unsigned
from fincompute.economy.budgets import INCOME, PAYOFF, PRICE, consumption_left, power, value_of
from fincompute.economy.clearing import Markets, Moment, place_knots, terms_of
from fincompute.economy.household import Households
from fincompute.economy.markov import draw_state
from fincompute.economy.nodes import node_weight, place_among


class Solutions(NamedTuple):
    """Solved economies."""

    households: Households
    markets: Markets


class Occasions(NamedTuple):
    """By economy and occasion."""

    regimes: Array
    states: Array
    aggregates: Array

    @classmethod
    def of(cls, regimes: Array, states: Array, aggregates: Array) -> "Occasions":
        """From arrays that broadcast together, with an economy a row."""
        shape = np.broadcast(regimes, states, aggregates).shape
        occasions = cls(np.empty(shape, np.int64), np.empty(shape), np.empty(shape))
        for array, values in zip(occasions, (regimes, states, aggregates), strict=True):
            array[:] = values
        return cls(*(each.reshape(shape[0], -1) for each in occasions))


class Choices(NamedTuple):
    """By economy, occasion, income state and holding."""

    savings: Array
    consumption: Array
    mpc: Array
    """The marginal propensity to consume."""
    price: Array
    payoff: Array
    """These two are by economy and occasion alone."""


class Lives(NamedTuple):
    """By economy, household and period."""

    wealth: Array
    income: Array
    consumption: Array


class Biographies(NamedTuple):
    """What sample households live through, by economy."""

    budgets: Array
    """By period, the columns of the economy's table."""
    income_transition: Array
    starts: Array
    """The chances of their first income state and grid point, flattened."""
    draws: Array
    """Rows of uniforms: one for each household's start, and then one for each period of each."""
    draw_rows: Array
    """Which row is each economy's."""


def choices_at(solved: Solutions, occasions: Occasions, holdings: Array | None = None) -> Choices:
    """From each point of the grid, or from rising rows of holdings by economy, occasion and income state.

    Unlike the simulation's, these savings may pass the top of the grid.
    """
    _, _, _, states, points = solved.households.policy.shape
    held = solved.households.wealth[:, None, None] if holdings is None else holdings
    choices = Choices(
        *np.empty((3, *occasions.regimes.shape, states, held.shape[-1])),
        *np.empty((2, *occasions.regimes.shape)),
    )
    _choose(solved, occasions, np.ascontiguousarray(held), np.empty((states, points)), choices)
    return choices


@routine
def _savings_from(knots: Array, wealth: Array, held: Array, savings: Array, saving_rates: Array) -> None:
    cell = 0
    for i in range(len(held)):
        while cell < len(wealth) - 2 and knots[unsigned(cell + 1)] <= held[i]:
            cell += 1
        below = unsigned(cell)
        above = unsigned(cell + 1)
        saving_rate = (wealth[above] - wealth[below]) / (knots[above] - knots[below])
        saving_rates[i] = saving_rate if held[i] >= knots[0] else 0.0
        savings[i] = wealth[below] + saving_rates[i] * (held[i] - knots[below])


@cpu_kernel
def _choose(solved: Solutions, occasions: Occasions, holdings: Array, knots: Array, choices: Choices) -> None:
    households, markets = solved
    count, size, states, _ = choices.savings.shape
    for economy in range(count):
        for k in range(size):
            regime = occasions.regimes[economy, k]
            now = Moment(economy, regime, occasions.states[economy, k], occasions.aggregates[economy, k])
            terms = terms_of(households, markets, now)
            choices.price[economy, k] = terms.price
            choices.payoff[economy, k] = terms.payoff
            place_knots(households, markets, now, terms, knots)
            for e in range(states):
                held = holdings[economy, k % holdings.shape[1], e % holdings.shape[2]]
                income = value_of(markets.table[economy, regime], INCOME + e, terms)
                savings = choices.savings[economy, k, e]
                consumption = choices.consumption[economy, k, e]
                mpc = choices.mpc[economy, k, e]
                _savings_from(knots[e], households.wealth[economy], held, savings, mpc)
                for i in range(len(held)):
                    consumption[i] = consumption_left(held[i], savings[i], income, terms.price, terms.payoff)
                    mpc[i] = 1 - mpc[i] * terms.price / terms.payoff


@formula
def _cash_needed(policy: Array, wealth: Array, weights: Array, price: float, state: int, point: int) -> float:
    """To choose a point of the grid. The nodes' weights include the scale from policy to consumption."""
    cash: float = price * wealth[unsigned(point)]
    for node in range(len(weights)):
        cash += weights[node] * policy[node, unsigned(state), unsigned(point)]
    return cash


@formula
def _saved_from(policy: Array, wealth: Array, weights: Array, price: float, state: int, cash: float) -> float:
    """By bisection, for one household."""
    cell = 0
    span = len(wealth) - 1
    while span > 1:
        half = span >> 1
        cell += half if _cash_needed(policy, wealth, weights, price, state, cell + half) <= cash else 0
        span -= half
    below = _cash_needed(policy, wealth, weights, price, state, cell)
    above = _cash_needed(policy, wealth, weights, price, state, cell + 1)
    saved: float = wealth[cell] + (wealth[cell + 1] - wealth[cell]) * max(cash - below, 0.0) / (above - below)
    return saved


def follow_households(
    solved: Solutions, periods: Occasions, biographies: Biographies, households: int
) -> Lives:
    """Households with income shocks of their own."""
    count, length = periods.regimes.shape
    lives = Lives(*np.empty((3, count, households, length)))
    weights = np.empty(solved.households.policy.shape[2])
    _live(solved, periods, biographies, np.empty(households, np.int64), weights, lives)
    return lives


@cpu_kernel
def _live(
    solved: Solutions,
    periods: Occasions,
    biographies: Biographies,
    states: Array,
    weights: Array,
    lives: Lives,
) -> None:
    count, households, length = lives.wealth.shape
    for economy in range(count):
        wealth = solved.households.wealth[economy]
        regimes = periods.regimes[economy]
        draws = biographies.draws[biographies.draw_rows[economy]]
        for i in range(households):
            states[i], point = divmod(draw_state(biographies.starts[economy], draws[i]), len(wealth))
            lives.wealth[economy, i, 0] = wealth[point]
        for period in range(length):
            z = regimes[period]
            budget = biographies.budgets[economy, period]
            policy = solved.households.policy[economy, z]
            scale = power(budget[PRICE], 1 / solved.households.gamma[economy])
            place = place_among(
                solved.markets.nodes[economy, z], len(weights), periods.states[economy, period]
            )
            for node in range(len(weights)):
                weights[node] = scale * node_weight(node, len(weights), place)
            for i in range(households):
                held = lives.wealth[economy, i, period]
                income = budget[INCOME + states[i]]
                cash = budget[PAYOFF] * held + income
                savings = _saved_from(policy, wealth, weights, budget[PRICE], states[i], cash)
                lives.income[economy, i, period] = income
                lives.consumption[economy, i, period] = cash - budget[PRICE] * savings
                if period + 1 < length:
                    lives.wealth[economy, i, period + 1] = savings
                    chances = biographies.income_transition[economy, z, regimes[period + 1], states[i]]
                    states[i] = draw_state(chances, draws[households + i * length + period + 1])
