"""Where the searches for a cohort's rules stand between passes.

A rule is found in three stages. A rough histogram locates its levels and the range of wealth; a finer one
adds its slopes and measures the Jacobian; and the simulator that was asked for then needs two or three
passes.
"""

from typing import NamedTuple, SupportsIndex

import numpy as np

from fincompute.core.statuses import Status
from fincompute.device.jit import Array
from fincompute.economy.budgets import INCOME, PAYOFF, PRICE
from fincompute.economy.cohort import Cohort
from fincompute.economy.fits import reported_cases
from fincompute.economy.grid import move_mass, on_grids, resample, wealth_grids
from fincompute.economy.history import REGIME
from fincompute.economy.measures import MEASURES
from fincompute.economy.passes import Outcomes
from fincompute.economy.rules import first_points, form_of
from fincompute.economy.search import RuleSearches
from fincompute.economy.settings import Solver

RUNNING = "running"
ROUGH_PERIODS = 2200
"""Mean wealth follows its rule so closely that the rough stages need no longer a history."""


class Stage(NamedTuple):
    number: int
    points: int
    tolerance: float
    binding_mass: float
    """The share of households at the grid's top that counts as binding. Few points smear the tail."""

    @property
    def is_last(self) -> bool:
        return self.number == len(ROUGH_STAGES)

    def view_of(self, cohort: Cohort) -> Cohort:
        """The cohort with the history that this stage simulates."""
        if self.is_last or not cohort.predetermined or cohort.history.periods <= ROUGH_PERIODS:
            return cohort
        return cohort._replace(history=cohort.history.shortened(ROUGH_PERIODS))


ROUGH_STAGES = (Stage(0, 32, 3e-3, 1e-3), Stage(1, 100, 3e-5, 1e-5))


class Iterates(NamedTuple):
    """Everything that the next pass needs, and the record of those before, by economy.

    Rows are as long as the last stage's grid and history, and an earlier stage uses their start.
    """

    status: Array
    reason: Array
    device: Array
    """Where the last pass ran."""
    stage: Array
    wealth: Array
    mass: Array
    """Where simulations start: the long-run distribution that the stage before found."""
    search: RuleSearches
    spread: Array
    """The unit of the rule's slopes, which the first stage measures."""
    outcome: Outcomes
    """At the search's best rule."""
    measures: Array
    """The `MEASURES` of an economy that is solved."""
    passes: Array
    history: Array
    """A row a pass, and then NaN: grid points, agents, the gap, the mean forecasts, and what they led to."""

    @property
    def running(self) -> Array:
        return np.asarray(self.status == RUNNING)

    def end(self, row: SupportsIndex, status: Status, reason: str) -> None:
        self.status[row] = status.value
        self.reason[row] = reason


def pass_history(history: Array) -> dict[str, Array]:
    """The columns of `Iterates.history`, by their names in a result."""
    cases = (history.shape[-1] - 3) // 2
    return {
        "pass_rule": history[..., 3 : 3 + cases],
        "pass_mean_aggregate": history[..., 3 + cases :],
        "pass_gap": history[..., 2],
        "pass_points": history[..., 0],
        "pass_agents": history[..., 1],
    }


def stages_of(solver: Solver) -> list[Stage]:
    last = Stage(len(ROUGH_STAGES), solver.wealth_points, solver.tolerance, binding_mass=1e-7)
    return [*(stage._replace(points=min(stage.points, last.points)) for stage in ROUGH_STAGES), last]


def first_iterates(cohort: Cohort, device: str = "") -> Iterates:
    """A cold start: equal wealth, and the representative household's rule."""
    solver = cohort.solver
    count, regimes, states = cohort.risk.income.shape
    series = cohort.history.weights.shape
    iterates = Iterates(
        status=np.full(count, RUNNING, object),
        reason=np.full(count, "", object),
        device=np.full(count, device, object),
        stage=np.zeros(count, np.int64),
        wealth=np.zeros((count, solver.wealth_points)),
        mass=np.zeros((count, states, solver.wealth_points)),
        search=RuleSearches.starting_at(first_points(cohort), free=form_of(cohort).cases),
        spread=np.ones(count),
        outcome=Outcomes(
            policy=np.zeros((count, regimes, cohort.nodes, states, solver.wealth_points)),
            aggregates=np.ones(series),
            constrained=np.zeros(series),
            distribution=np.zeros((count, regimes, states, solver.wealth_points)),
            clearing_error=np.full(count, np.nan),
        ),
        measures=np.full((count, len(MEASURES)), np.nan),
        passes=np.zeros(count, np.int64),
        history=np.full((count, solver.max_passes, 3 + 2 * reported_cases(cohort)), np.nan),
    )

    budget = cohort.at_the_guess
    price = budget[:, :, PRICE].mean(axis=1)
    is_sound = np.isfinite(budget).all(axis=(1, 2)) & (budget[:, :, [PRICE, PAYOFF]] > 0).all(axis=(1, 2))
    is_sound &= np.isfinite(iterates.search.best).all(axis=1) & (
        cohort.mean_wealth >= -cohort.borrowing_limit
    )
    for row in (~is_sound).nonzero()[0]:
        reason = (
            f"the economy's equations fail at its guess of the {cohort.model.aggregate.name}, which must be "
            "above 0 and give a finite budget, a positive price and payoff, and a supply above the limit."
        )
        iterates.end(row, Status.FAILED, reason)
    if cohort.regimes > 1:
        unseen = cohort.history.sums(cohort.history.weights, REGIME, regimes) == 0
        for row in np.flatnonzero(unseen.any(axis=1)):
            reason = f"regime {unseen[row].argmax()} never occurs after the burn-in, so it has no forecast."
            iterates.end(row, Status.REGIME_NOT_SAMPLED, f"{reason} Raise periods.")

    points = stages_of(solver)[0].points
    scale = (
        cohort.borrowing_limit
        + np.abs(cohort.mean_wealth)
        + cohort.mean_income / np.where(is_sound, price, 1)
    )
    top = np.where(is_sound, solver.wealth_max or 5 * scale, 1)
    wealth = wealth_grids(-cohort.borrowing_limit, top, points)
    iterates.wealth[:, :points] = wealth
    equal = np.where(is_sound, cohort.mean_wealth, 0)[:, None]
    move_mass(cohort.risk.shares.sum(axis=1)[:, :, None].copy(), equal, wealth, iterates.mass)
    # Any rising policy will do to start from.
    above_the_limit = price[:, None] * (wealth - wealth[:, :1])
    impatience = 1 - cohort.beta[:, None, None, :, None]
    income = (
        np.maximum(budget[:, :, None, INCOME:, None], 0) + 0.1 * cohort.mean_income[:, None, None, None, None]
    )
    iterates.outcome.policy[..., :points] = (
        income + np.maximum(impatience, 0.02) * above_the_limit[:, None, None, None]
    )
    return iterates


def regrid(iterates: Iterates, rows: Array, before: Stage, after: Stage, top: Array) -> None:
    """Put these economies at the start of a stage, on grids with these tops."""
    outcome = iterates.outcome
    old = iterates.wealth[rows, : before.points]
    new = wealth_grids(old[:, 0], top, after.points)
    policy = on_grids(resample, outcome.policy[rows, ..., : before.points], old, new)
    mass = on_grids(move_mass, outcome.distribution[rows, ..., : before.points].sum(axis=1), old, new)

    iterates.stage[rows] = after.number
    iterates.wealth[rows, : after.points] = new
    iterates.mass[rows, :, : after.points] = mass
    outcome.policy[rows, ..., : after.points] = policy
    outcome.distribution[rows, ..., : before.points] = 0
    iterates.search.restart(rows, measure=not after.is_last)
