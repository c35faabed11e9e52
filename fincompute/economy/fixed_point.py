"""The forecasting rule's fixed point: passes, until the rule's forecasts are those that it leads to.

Economies in one stage share their launches, and none of them has any bearing on another's result.
"""

import math
import time

import numpy as np

from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.economy.cohort import Cohort, rows_of, set_rows
from fincompute.economy.fits import as_reported, fit_rules
from fincompute.economy.history import MOVE
from fincompute.economy.iterate import Iterates, Stage, first_iterates, stages_of
from fincompute.economy.passes import Trials, run_pass
from fincompute.economy.review import LastPass, review, tolerance_factors
from fincompute.economy.rules import beliefs_at, form_of, resting_levels
from fincompute.economy.search import RuleSearches

PROBE = 0.02  # the longest finite difference, in units of the aggregate's spread


def find_rules(cohort: Cohort, device: Device) -> Iterates:
    """From a cold start to the end."""
    iterates = first_iterates(cohort, device.label)
    carry_on(cohort, iterates, device)
    return iterates


def carry_on(cohort: Cohort, iterates: Iterates, device: Device, seconds: float = math.inf) -> None:
    """Take passes until none is running, or so long has passed.

    A stage waits for all its economies, which takes the fewest launches.
    """
    deadline = time.monotonic() + seconds
    for stage in stages_of(cohort.solver):
        seen = stage.view_of(cohort)
        while len(rows := _running_in(iterates, stage)):
            _take_pass(seen, iterates, rows, stage, device)
            if time.monotonic() >= deadline:
                return


def advance(cohort: Cohort, iterates: Iterates, device: Device) -> None:
    """Take one pass of each economy that is still running."""
    # The last stage goes first, or one that moves on a stage would take a second pass.
    for stage in reversed(stages_of(cohort.solver)):
        if len(rows := _running_in(iterates, stage)):
            _take_pass(stage.view_of(cohort), iterates, rows, stage, device)


def _running_in(iterates: Iterates, stage: Stage) -> Array:
    return np.asarray((iterates.running & (iterates.stage == stage.number)).nonzero()[0])


def _take_pass(whole: Cohort, iterates: Iterates, rows: Array, stage: Stage, device: Device) -> None:
    cohort = whole if len(rows) == whole.size else rows_of(whole, rows)
    form = form_of(cohort)
    search = rows_of(iterates.search, rows)
    spread = iterates.spread[rows]
    steps = _next_steps(cohort, search, spread)
    points = search.best + steps
    trials = _trials(cohort, iterates, rows, stage, search, steps, spread)
    outcomes, bins = run_pass(cohort, trials, device)

    failed = np.isnan(outcomes.clearing_error)
    outcomes.aggregates[failed] = np.nan
    fits = fit_rules(cohort, spread, points, trials.beliefs, outcomes.aggregates)
    fits.residuals[:, form.sought if stage.number else form.cases :] = 0
    # Low returns hold wealth together. They come of a low price, or of much capital.
    retreat = (np.arange(points.shape[1]) < form.cases) * (1.0 if cohort.predetermined else -1.0)
    accepted = search.update(steps, fits.residuals, retreat).nonzero()[0]

    # An economy keeps the outcome of its best rule so far, from which its next pass starts.
    set_rows(iterates.search, rows, search)
    if len(accepted) == len(rows):
        set_rows(iterates.outcome, rows, outcomes)
    elif len(accepted):
        set_rows(iterates.outcome, rows[accepted], rows_of(outcomes, accepted))

    row = np.empty((len(rows), 3))
    row[:, :2] = stage.points, trials.agents
    row[:, 2] = np.abs(fits.residuals).max(axis=1) * (1 if cohort.stationary else 1 - cohort.first.slope)
    means = [as_reported(cohort, fits, each) for each in (fits.forecast, fits.outcome)]
    iterates.history[rows, iterates.passes[rows]] = np.concatenate([row, *means], axis=1)
    iterates.passes[rows] += 1
    iterates.device[rows] = device.label
    review(cohort, iterates, rows, stage, LastPass(search, spread, trials, outcomes, bins))


def _next_steps(cohort: Cohort, search: RuleSearches, spread: Array) -> Array:
    """Probes lower a price by a small part of 1 - beta, which is the scale on which savings respond."""
    cases = form_of(cohort).cases
    probe = (PROBE * spread)[:, None].repeat(search.best.shape[1], axis=1)
    scale = (1 - cohort.beta.max(axis=1)) / (1 - cohort.first.slope)
    shift = np.minimum(0.005 * scale, PROBE * spread)[:, None] * resting_levels(cohort, search.best)
    probe[:, :cases] = -np.minimum(shift / np.exp(search.best[:, :cases]), 0.01)
    return search.next_steps(probe)


def _trials(
    cohort: Cohort,
    iterates: Iterates,
    rows: Array,
    stage: Stage,
    search: RuleSearches,
    steps: Array,
    spread: Array,
) -> Trials:
    solver = cohort.solver
    started = search.started
    beliefs = beliefs_at(cohort, spread, search.best + steps)
    guesses = iterates.outcome.aggregates[rows, : cohort.history.periods]
    if not cohort.predetermined:
        _move_guesses(cohort, guesses, beliefs.states[:, 1:], search, steps)
    mass = iterates.mass[rows, :, : stage.points]
    if cohort.stationary:
        mass[started] = iterates.outcome.distribution[rows[started], 0, :, : stage.points]
    by_agents = solver.method == "agents" and stage.is_last and not cohort.stationary
    return Trials(
        agents=solver.agents if by_agents else 0,
        beliefs=beliefs,
        wealth=iterates.wealth[rows, : stage.points],
        policy=iterates.outcome.policy[rows, ..., : stage.points],
        mass=mass,
        aggregates=guesses,
        tolerance=solver.tolerance * tolerance_factors(cohort, stage, search, spread)[1],
    )


def _move_guesses(
    cohort: Cohort, prices: Array, forecasts: Array, search: RuleSearches, steps: Array
) -> None:
    """Each price is guessed as its last one, moved as the Jacobian expects its case's mean to move."""
    form = form_of(cohort)
    gap = (search.residual + (search.jacobian * steps[:, None]).sum(axis=2))[:, : form.cases]
    gap = np.where(search.started[:, None], np.minimum(np.maximum(gap, -1), 1), 0)
    if cohort.stationary:
        prices[:] = np.exp(forecasts + gap)
        return
    history = cohort.history
    sums = np.full((2, form.cases, cohort.size), 1e-300)
    for total, each in zip(sums, (np.exp(forecasts), prices), strict=True):
        np.add.at(total, form.case, history.sums(each, MOVE, len(form.case)).T)
    wanted, last = sums.swapaxes(1, 2)
    prices *= history.look_up((np.exp(gap) * wanted / last).take(form.case, axis=1), MOVE)
