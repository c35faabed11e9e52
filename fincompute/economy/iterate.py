"""Where the search for an economy's rule stands between passes.

The rule is found three times over. A rough histogram locates it and the reach of wealth; a coarse one
measures the Jacobian; and the simulator that was asked for, starting from those, needs two or three passes.
The unknown is ln(rule - lowest price), so no trial makes the borrowing limit unpayable.
"""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.economy.grid import move_mass, wealth_grid
from fincompute.economy.passes import Outcome
from fincompute.economy.problem import Problem
from fincompute.economy.search import Search

RUNNING = "running"


class Stage(NamedTuple):
    points: int
    tolerance: float
    binding_mass: float
    """The share of households at the grid's top that counts as binding. Few points smear the tail."""


ROUGH_STAGES = (Stage(32, 3e-3, 1e-3), Stage(100, 3e-5, 1e-5))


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

    @property
    def in_last_stage(self) -> bool:
        return self.stage == len(ROUGH_STAGES)


def stage_of(problem: Problem, number: int) -> Stage:
    last = Stage(problem.solver.wealth_points, problem.solver.tolerance, binding_mass=1e-7)
    stage = (*ROUGH_STAGES, last)[number]
    return stage._replace(points=min(stage.points, last.points))


def rule_at(problem: Problem, point: Array) -> Array:
    return np.asarray(problem.lowest_prices + np.exp(point))


def first_iterate(problem: Problem) -> Iterate:
    """A cold start: no wealth, and the prices of a representative household.

    Precautionary saving only raises those, and too low a rule is the safe side: prices come out above it,
    and low returns hold wealth together.
    """
    economy, risk = problem.economy, problem.economy.risk
    top = problem.solver.wealth_max or 5 * (economy.borrowing_limit + risk.mean_income)
    wealth = wealth_grid(-economy.borrowing_limit, top, stage_of(problem, 0).points)
    mass = move_mass(risk.shares.sum(axis=0)[:, None], np.zeros(1), wealth)
    policy = risk.income[:, :, None] + 0.1 * (risk.mean_income + wealth - wealth[0])
    prices = np.ones(len(problem.cases))
    outcome = Outcome(policy, prices, np.zeros_like(prices), np.zeros_like(policy), np.nan)

    output = (risk.shares * risk.income).sum(axis=1) / risk.shares.sum(axis=1)
    discounts = economy.beta * risk.regime_transition * (output / output[:, None]) ** -economy.gamma
    rule = np.tile(discounts.sum(axis=1), problem.rule_shape[0])
    least_margin = max(0.1 * (1 - economy.beta), 0.01 * min(risk.mean_income / economy.borrowing_limit, 50))
    search = Search.starting_at(np.log(np.maximum(rule - problem.lowest_prices, least_margin)))

    iterate = Iterate(RUNNING, "", 0, wealth, mass, search, outcome, np.empty((0, 2 + 2 * len(rule))))
    if len(unseen := np.flatnonzero(problem.visits.reshape(problem.rule_shape).sum(axis=0) == 0)):
        reason = f"regime {unseen[0]} never occurs after the burn-in, so it has no mean price. Raise periods."
        return iterate._replace(status="regime_not_sampled", reason=reason)
    return iterate


def regridded(problem: Problem, iterate: Iterate, stage: int, top: float) -> Iterate:
    """The iterate at the start of a stage, on a grid with this top."""
    old, outcome = iterate.wealth, iterate.outcome
    wealth = wealth_grid(old[0], top, stage_of(problem, stage).points)
    policy = np.array([[np.interp(wealth, old, row) for row in rows] for rows in outcome.policy])
    return iterate._replace(
        stage=stage,
        wealth=wealth,
        mass=move_mass(outcome.distribution.sum(axis=0), old, wealth),
        search=iterate.search.restarted(measure=stage < len(ROUGH_STAGES)),
        outcome=outcome._replace(policy=policy, distribution=np.zeros_like(policy)),
    )
