"""What a solved economy reports: its rule's error, its policy, its moments, and sample households."""

from typing import Any

import numpy as np

from fincompute.device.jit import Array
from fincompute.economy.choices import Path, Policy, consumption_table, euler_errors, follow_household
from fincompute.economy.iterate import Iterate, rule_at
from fincompute.economy.problem import Problem

Values = dict[str, Any]
LIVED_IN = 1e-12  # the least mass at a grid point whose Euler error counts
PRICE_MARGIN = 0.05


def describe(problem: Problem, iterate: Iterate) -> Values:
    """Every result of an economy that was solved."""
    economy, solver, outcome = problem.economy, problem.solver, iterate.outcome
    rule = rule_at(problem, iterate.search.best).reshape(problem.rule_shape)
    policy, path = Policy(outcome.policy, iterate.wealth, economy.gamma), _path(problem, iterate)
    visits = problem.visits.reshape(rule.shape)
    typical_prices = (rule * visits).sum(axis=0) / visits.sum(axis=0)
    consumption = consumption_table(economy, policy, typical_prices[:, None])[:, :, 0]
    cash = iterate.wealth + economy.risk.income[:, :, None]
    values = {
        "rule": rule,
        "price": path.prices,
        "interest_rate": 1 / path.prices - 1,
        "regime_path": path.regimes.astype(float),
        "constrained": np.broadcast_to(outcome.constrained[problem.burn_in :], path.prices.shape).copy(),
        "consumption": consumption,
        "bonds": (cash - consumption) / typical_prices[:, None, None],
        "distribution": outcome.distribution,
        "clearing_error": outcome.clearing_error,
        **moments(problem, iterate, consumption),
        **_fit_of_rule(problem, iterate),
        **_euler_summary(euler_errors(economy, policy, rule, typical_prices), outcome.distribution),
        **_sample_households(problem, policy, path, outcome.distribution),
    }
    if solver.price_points:
        span = (1 - PRICE_MARGIN) * path.prices.min(), (1 + PRICE_MARGIN) * path.prices.max()
        values["trial_price"] = prices = np.linspace(*span, solver.price_points)
        values["consumption_table"] = consumption_table(economy, policy, np.tile(prices, (rule.shape[1], 1)))
    return values


def _path(problem: Problem, iterate: Iterate) -> Path:
    """The periods after the burn-in."""
    risk, kept = problem.economy.risk, problem.solver.periods - problem.solver.discarded
    regimes, prices = problem.regimes[-kept:], iterate.outcome.prices[-kept:]
    if problem.stationary:
        regimes, prices = np.zeros(kept, np.int64), np.repeat(rule_at(problem, iterate.search.best), kept)
    return Path(
        regimes, prices, np.ascontiguousarray(risk.income), np.ascontiguousarray(risk.income_transition)
    )


def moments(problem: Problem, iterate: Iterate, consumption: Array) -> dict[str, float]:
    """Averages over time and households."""
    wealth, distribution, gamma = iterate.wealth, iterate.outcome.distribution, problem.economy.gamma
    rates, mass = 1 / _path(problem, iterate).prices - 1, distribution.sum(axis=(0, 1))
    logs = np.log(consumption)
    centre = (distribution * logs).sum()
    # The certainty equivalent is written about the geometric mean, so that it is smooth through gamma = 1.
    premium = np.log1p((distribution * np.expm1((1 - gamma) * (logs - centre))).sum()) / ((1 - gamma) or 1)
    return {
        "mean_interest_rate": rates.mean(),
        "interest_rate_sd": (rates - rates[0]).std(),
        "share_constrained": iterate.outcome.constrained[problem.burn_in :].mean(),
        "share_in_debt": np.interp(0, wealth, np.cumsum(mass) - mass / 2),
        "mean_debt": mass @ np.maximum(-wealth, 0),
        "wealth_sd": np.sqrt(mass @ wealth**2),
        "log_consumption_sd": np.sqrt((distribution * (logs - centre) ** 2).sum()),
        "equivalent_consumption": np.exp(centre + premium),
    }


def _fit_of_rule(problem: Problem, iterate: Iterate) -> Values:
    """R^2, and the rule's sampling error: that of the mean prices, carried through the fixed point."""
    if problem.stationary:
        return {"rule_stderr": np.zeros(1), "r_squared": np.nan}
    prices, cases = iterate.outcome.prices[problem.burn_in :], problem.cases[problem.burn_in :]
    means = problem.mean_prices(iterate.outcome.prices)
    misses = prices - means[cases]
    response = np.exp(iterate.search.best)[:, None] * np.linalg.pinv(iterate.search.jacobian)
    shares = misses / (means * problem.visits)[cases]
    stderr = [_stderr_of_sum(row[cases] * shares) for row in response]
    return {
        "rule_stderr": np.where(problem.visits > 1, stderr, np.nan),
        "r_squared": 1 - misses.var() / prices.var() if prices.var() else np.nan,
    }


def _stderr_of_sum(terms: Array) -> float:
    """By overlapping batch means, for terms that sum to zero and are correlated in time."""
    count, length = len(terms), round(2 * len(terms) ** 0.5)
    totals = np.cumsum(np.append(0, terms))
    return float(
        np.sqrt(np.mean((totals[length:] - totals[:-length]) ** 2) * count**2 / (length * (count - length)))
    )


def _euler_summary(errors: Array, distribution: Array) -> Values:
    counted = np.isfinite(errors) & (distribution > LIVED_IN)
    digits = np.log10(np.maximum(errors[counted], np.finfo(float).eps))
    return {
        "euler_error_mean": np.average(digits, weights=distribution[counted]),
        "euler_error_max": digits.max(),
    }


def _sample_households(problem: Problem, policy: Policy, path: Path, distribution: Array) -> Values:
    """Households drawn from the long-run distribution, each with income shocks of its own."""
    generator = np.random.default_rng([problem.solver.seed, 1])
    mass = distribution[path.regimes[0]].ravel()
    lives = np.empty((3, problem.solver.sample_agents, len(path.prices)))
    for agent, place in enumerate(generator.choice(len(mass), lives.shape[1], p=mass / mass.sum())):
        state, point = divmod(place, len(policy.wealth))
        lives[:, agent] = follow_household(
            policy, path, state, policy.wealth[point], generator.random(len(path.prices))
        )
    return dict(zip(("agent_wealth", "agent_income", "agent_consumption"), lives, strict=True))
