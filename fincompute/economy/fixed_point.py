"""The forecasting rule's fixed point: the rule that equals the mean price which it leads to.

It is found three times over. A rough histogram locates the rule and the reach of wealth; a coarse one
measures the Jacobian; and the simulator that was asked for, starting from those, needs two or three passes.
The unknown is ln(rule - lowest price), so no trial makes the borrowing limit unpayable.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fincompute.device.choice import Device
from fincompute.device.jit import Array
from fincompute.economy.grid import move_mass, wealth_grid
from fincompute.economy.passes import Outcome, Trial, run_passes
from fincompute.economy.problem import Problem
from fincompute.economy.search import Search

RUNNING = "running"
NEGLIGIBLE_MASS = 1e-9
WIDEST_GRID = 1e6  # in mean incomes
STARVING = 1e-4  # consumption, in mean incomes


class Stage(NamedTuple):
    points: int
    tolerance: float
    binding_mass: float
    """The share of households at the grid's top that counts as binding. Few points smear the tail."""


ROUGH_STAGES = (Stage(48, 3e-3, 1e-3), Stage(160, 3e-5, 1e-5))


class Iterate(NamedTuple):
    """Everything that the next pass needs, and the record of those before."""

    status: str
    reason: str
    stage: int
    wealth: Array
    mass: Array
    """Where simulations start: the long-run distribution that the stage before found."""
    search: Search
    outcome: Outcome
    """At the search's best rule."""
    history: Array
    """A row a pass: grid points, agents, the rule, and the mean prices that it led to."""


def rule_at(problem: Problem, point: Array) -> Array:
    return np.asarray(problem.lowest_prices + np.exp(point))


def first_iterate(problem: Problem) -> Iterate:
    """A cold start: no wealth, a rule just above beta, and households that consume their income."""
    economy, risk = problem.economy, problem.economy.risk
    top = problem.solver.wealth_max or 5 * (economy.borrowing_limit + risk.mean_income)
    wealth = wealth_grid(-economy.borrowing_limit, top, _stage(problem, 0).points)
    mass = move_mass(risk.shares.sum(axis=0)[:, None], np.zeros(1), wealth)
    policy = risk.income[:, :, None] + 0.1 * (risk.mean_income + wealth - wealth[0])
    # Too low a rule is the safe side: prices come out above it, and low returns hold wealth together.
    margin = np.maximum(_prices_without_own_risk(problem) - problem.lowest_prices, 0.1 * (1 - economy.beta))
    search = Search.starting_at(np.log(margin))
    prices = np.ones(len(problem.cases))
    outcome = Outcome(policy, prices, np.zeros_like(prices), np.zeros_like(policy), np.nan)
    iterate = Iterate(RUNNING, "", 0, wealth, mass, search, outcome, np.empty((0, 2 + 2 * len(search.best))))
    if len(unseen := np.flatnonzero(problem.visits.reshape(problem.rule_shape).sum(axis=0) == 0)):
        reason = f"regime {unseen[0]} never occurs after the burn-in, so it has no mean price. Raise periods."
        return iterate._replace(status="regime_not_sampled", reason=reason)
    return iterate


def _prices_without_own_risk(problem: Problem) -> Array:
    """The representative household's. Precautionary saving only raises them."""
    economy, risk = problem.economy, problem.economy.risk
    output = (risk.shares * risk.income).sum(axis=1) / risk.shares.sum(axis=1)
    growth = output / output[:, None]
    return np.tile(
        economy.beta * (risk.regime_transition * growth**-economy.gamma).sum(axis=1), problem.rule_shape[0]
    )


def advance(
    problems: Sequence[Problem], iterates: Sequence[Iterate], device: Device, passes: int
) -> list[Iterate]:
    """Each iterate after so many more passes, or as it ended. Those still running share their launches."""
    iterates = list(iterates)
    for _ in range(passes):
        steps = {
            i: _next_step(problems[i], each.search)
            for i, each in enumerate(iterates)
            if each.status == RUNNING
        }
        if not steps:
            break
        trials = [_trial(problems[i], iterates[i], step) for i, step in steps.items()]
        for (i, step), trial, outcome in zip(steps.items(), trials, run_passes(trials, device), strict=True):
            iterates[i] = _reviewed(problems[i], _absorbed(iterates[i], step, trial, outcome))
    return iterates


def _stage(problem: Problem, number: int) -> Stage:
    final = Stage(problem.solver.wealth_points, problem.solver.tolerance, binding_mass=1e-7)
    stage = (*ROUGH_STAGES, final)[number]
    return stage._replace(points=min(stage.points, final.points))


def _gap_per_error(problem: Problem, search: Search) -> float:
    """With no aggregate risk the tolerance is on the price itself, whose error is the gap over its slope."""
    if not problem.stationary:
        return 1.0
    slope = -search.jacobian.item() * (1 + problem.lowest_prices.item() / math.exp(search.best.item()))
    return float(min(max(slope, 1), 10))


def _next_step(problem: Problem, search: Search) -> Array:
    """Probes lower a price by a small part of 1 - beta, which is the scale on which savings respond."""
    shift = 0.005 * (1 - problem.economy.beta) * rule_at(problem, search.best)
    return search.next_step(probe=-np.minimum(shift / np.exp(search.best), 0.01))


def _trial(problem: Problem, iterate: Iterate, step: Array) -> Trial:
    search, outcome, solver = iterate.search, iterate.outcome, problem.solver
    rule = rule_at(problem, search.best + step)
    # Each period's price is guessed as its last one, moved as the Jacobian expects its mean to move.
    expected = rule * np.exp(
        np.clip(search.residual + search.jacobian @ step, -1, 1) if search.started else 0
    )
    prices = outcome.prices * (expected / problem.mean_prices(outcome.prices))[problem.cases]
    by_agents = solver.method == "agents" and iterate.stage == len(ROUGH_STAGES) and not problem.stationary
    mass = outcome.distribution[0] if problem.stationary and search.started else iterate.mass
    return Trial(
        problem,
        solver.agents if by_agents else 0,
        rule,
        iterate.wealth,
        outcome.policy,
        mass,
        prices,
        solver.tolerance * _gap_per_error(problem, search),
    )


def _absorbed(iterate: Iterate, step: Array, trial: Trial, outcome: Outcome) -> Iterate:
    means = trial.problem.mean_prices(outcome.prices) * (np.nan if np.isnan(outcome.clearing_error) else 1)
    residual = np.log(means / trial.rule)
    search = iterate.search.after(step, residual)
    return iterate._replace(
        search=search,
        outcome=outcome if search.residual is residual else iterate.outcome,
        history=np.vstack([iterate.history, [len(trial.wealth), trial.agents, *trial.rule, *means]]),
    )


def _reviewed(problem: Problem, iterate: Iterate) -> Iterate:
    """The iterate as it goes on: in this stage, on a wider grid, in the next stage, or not at all."""
    solver, search = problem.solver, iterate.search
    gap = np.abs(search.residual).max()
    converged = gap <= _stage(problem, iterate.stage).tolerance * (
        _gap_per_error(problem, search) if iterate.stage else 1
    )
    if converged or search.stalled or _starves(problem, search):
        iterate = _after_stage(problem, iterate, converged)
    if iterate.status == RUNNING and len(iterate.history) >= solver.max_passes:
        reason = f"the rule is still {gap:.2g} from its mean prices after {solver.max_passes} passes. Raise max_passes."
        return iterate._replace(status="not_converged", reason=reason)
    return iterate


def _starves(problem: Problem, search: Search) -> bool:
    """Whether the rule leaves the poorest at the limit next to nothing, and prices would go lower still."""
    least_consumption = (
        problem.economy.borrowing_limit * np.exp(search.best) / problem.economy.risk.mean_income
    )
    return bool(((least_consumption < STARVING) & (search.residual < 0) & (problem.lowest_prices > 0)).any())


def _after_stage(problem: Problem, iterate: Iterate, converged: bool) -> Iterate:
    wealth, outcome, final = iterate.wealth, iterate.outcome, iterate.stage == len(ROUGH_STAGES)
    span, fixed_top = wealth[-1] - wealth[0], problem.solver.wealth_max
    tail = np.cumsum(outcome.distribution.sum(axis=(0, 1))[::-1])[::-1]
    if iterate.search.started and tail[-1] > _stage(problem, iterate.stage).binding_mass:
        if fixed_top is None and span < WIDEST_GRID * problem.economy.risk.mean_income:
            return _regridded(problem, iterate, iterate.stage, wealth[0] + 3 * span)
        if final or not converged:
            remedy = (
                "Raise wealth_max, or leave it out." if fixed_top else "Wealth has no bound in this economy."
            )
            reason = f"a share of {tail[-1]:.2g} of households is held at the grid's top, {wealth[-1]:.4g}. {remedy}"
            return iterate._replace(status="grid_binds", reason=reason)
    beyond_natural_limit = problem.lowest_prices.max() > problem.economy.beta or _starves(
        problem, iterate.search
    )
    unpayable = (outcome.prices <= problem.lowest_prices[problem.cases])[problem.burn_in :].any()
    if unpayable if converged and final else not converged and (unpayable or beyond_natural_limit):
        reason = (
            f"a borrowing_limit of {problem.economy.borrowing_limit:g} cannot be repaid: at the rate that clears the "
            f"market, its interest takes all of the lowest income, {problem.economy.risk.income.min():.4g}. Lower it."
        )
        return iterate._replace(status="limit_not_repayable", reason=reason)
    if not converged:
        reason = (
            f"no rule comes closer than {np.abs(iterate.search.residual).max():.2g} to its own mean prices."
            if iterate.search.started
            else "the policy, the market or the distribution does not settle under the first trial rule."
        )
        return iterate._replace(status="not_converged", reason=reason)
    if final:
        return iterate._replace(status="ok")
    reach = wealth[min(np.count_nonzero(tail > NEGLIGIBLE_MASS), len(wealth) - 1)] - wealth[0]
    return _regridded(problem, iterate, iterate.stage + 1, fixed_top or wealth[0] + 1.1 * reach)


def _regridded(problem: Problem, iterate: Iterate, stage: int, top: float) -> Iterate:
    old, outcome = iterate.wealth, iterate.outcome
    wealth = wealth_grid(old[0], top, _stage(problem, stage).points)
    policy = np.array([[np.interp(wealth, old, row) for row in rows] for rows in outcome.policy])
    return iterate._replace(
        stage=stage,
        wealth=wealth,
        mass=move_mass(outcome.distribution.sum(axis=0), old, wealth),
        search=iterate.search.restarted(measure=stage < len(ROUGH_STAGES)),
        outcome=outcome._replace(policy=policy, distribution=np.zeros_like(policy)),
    )
