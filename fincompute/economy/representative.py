"""Where the search for a rule starts: at the economy's guess, with a representative household's dynamics."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.economy.budgets import INCOME, PAYOFF, PRICE, SUPPLY, evaluate
from fincompute.economy.income import IncomeRisk
from fincompute.economy.model import ClearingPrice, EconomyModel

STEP = 1e-5  # of a finite difference, in the log of the aggregate
MOST_PERSISTENCE = 0.995


class FirstRule(NamedTuple):
    """By economy. Unless the guess is a positive number, `resting` is NaN."""

    resting: Array
    """For each regime, where the aggregate would settle if that lasted."""
    slope: Array
    """Of the log of tomorrow's aggregate in today's."""


def first_rule(batch: EconomyModel, risk: IncomeRisk, beta: Array, gamma: Array) -> FirstRule:
    count, regimes, _ = risk.income.shape
    guess = np.empty((count, regimes, 1, 1))
    with np.errstate(all="ignore"):
        guess[:] = batch.guess()
        resting = np.where((guess > 0) & (guess < np.inf), guess, np.nan)[:, :, 0, 0]
        if isinstance(batch.aggregate, ClearingPrice):
            return FirstRule(_unless_in_autarky(batch, risk, beta, gamma, resting), np.zeros(count))
        steady = np.exp((risk.shares.sum(axis=2) * np.log(resting)).sum(axis=1))
        return _linearised(batch, risk, gamma, steady)


def _unless_in_autarky(
    batch: EconomyModel, risk: IncomeRisk, beta: Array, gamma: Array, guess: Array
) -> Array:
    """With no borrowing and no supply, the price is the lowest at which nobody would save."""
    if np.all(batch.borrowing_limit):
        return guess
    columns = evaluate(batch, guess[:, :, None, None])[0][..., 0]
    income = columns[:, :, INCOME:]
    marginal = np.exp(-gamma[:, None, None] * np.log(income / income.max(axis=(1, 2), keepdims=True)))
    expected = (risk.transition * (columns[:, :, PAYOFF, None] * marginal)[:, None, None]).sum(axis=(3, 4))
    highest = (beta[:, None] * expected / marginal).max(axis=2) * guess / columns[:, :, PRICE]
    return np.where(
        (columns[:, :, SUPPLY] == 0) & (np.ravel(batch.borrowing_limit) == 0).reshape(guess.shape),
        highest,
        guess,
    )


def _linearised(batch: EconomyModel, risk: IncomeRisk, gamma: Array, steady: Array) -> FirstRule:
    """The saddle path of its budget and Euler equation, in logs about the steady state.

    There x' = slope x + shift(z), where x is wealth, and consumption is mpc x + some term in z.
    """
    shares = risk.shares.sum(axis=2)
    wealth = steady[:, None, None, None] * np.exp([0, STEP])
    columns, _ = evaluate(batch, wealth)
    cash = columns[:, :, PAYOFF] * wealth[:, 0] + batch.mean(columns[:, :, INCOME:])[:, :, 0]
    log_return = np.log(columns[:, :, PAYOFF] / columns[:, :, PRICE])

    def long_run(values: Array) -> Array:
        return np.asarray((shares * values).sum(axis=1))

    saved = steady * long_run(columns[:, :, PRICE, 0])
    consumption = long_run(cash[..., 0]) - saved
    cost = saved / consumption
    gain = long_run(cash[..., 1] - cash[..., 0]) / (STEP * consumption)
    reward = long_run(log_return[..., 1] - log_return[..., 0]) / (STEP * gamma)
    middle = gain + cost - reward
    slope = (middle - np.sqrt(np.maximum(middle**2 - 4 * cost * gain, 0))) / (2 * cost)
    slope = np.minimum(np.maximum(slope, 0), MOST_PERSISTENCE)

    identity = np.eye(shares.shape[1])
    drift = risk.regime_transition - identity
    windfall = cash[..., 0] / consumption[:, None]
    surprise = (log_return[..., 0] - long_run(log_return[..., 0])[:, None]) / gamma[:, None]
    pull = (risk.regime_transition * surprise[:, None] - drift * windfall[:, None]).sum(axis=2)
    mpc = np.maximum(gain - cost * slope - reward, 1e-6)
    system = mpc[:, None, None] * identity - cost[:, None, None] * drift
    shift = np.linalg.solve(system, pull[..., None])[..., 0]
    return FirstRule(steady[:, None] * np.exp(np.clip(shift / (1 - slope[:, None]), -1, 1)), slope)
