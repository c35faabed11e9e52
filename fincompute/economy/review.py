"""After a pass, how each economy goes on: as it is, on a wider grid, in the next stage, or not at all."""

from typing import NamedTuple, SupportsIndex

import numpy as np

from fincompute.core.statuses import Status
from fincompute.device.jit import Array
from fincompute.economy.budgets import INCOME
from fincompute.economy.cohort import Cohort, rows_of
from fincompute.economy.fits import spread_of, with_memory
from fincompute.economy.iterate import Iterates, Stage, regrid, stages_of
from fincompute.economy.measures import MEASURES, measure
from fincompute.economy.passes import Outcomes, Trials
from fincompute.economy.rules import floors_of, form_of, resting_levels
from fincompute.economy.search import RuleSearches

NEGLIGIBLE_MASS = 1e-9
WIDENING = 3  # of a grid whose top holds households back
HEADROOM = 1.1  # of the next stage's grid, over the range of wealth that households hold
NARROWEST_GRID = 0.01  # in mean incomes
WIDEST_GRID = 1e6  # in mean incomes
LEAST_CONSUMPTION = 1e-4  # in mean incomes
PATIENCE = 6  # in passes, for each unknown
SHORTEST_MEMORY = 0.05
MANY_PASSES = 100
LOOSENING = {True: 10.0, False: 1.0}
"""By whether the aggregate is mean wealth, whose forecast has a sampling error of this many tolerances."""
SHARE_OF_SPREAD = 0.01  # of the state, that a resting level may be out by


class LastPass(NamedTuple):
    """Of the economies that took it."""

    search: RuleSearches
    spread: Array
    trials: Trials
    outcomes: Outcomes
    bins: Array


def tolerance_factors(
    cohort: Cohort, stage: Stage, search: RuleSearches, spread: Array
) -> tuple[Array, Array]:
    """From the stage's tolerance to the residuals', and from the solver's to the inner loops'."""
    ones = np.ones(cohort.size)
    if stage.number == 0:
        return ones, ones
    if cohort.stationary:
        # It is on the aggregate itself, whose error is the gap over its slope. Capital settles very slowly.
        slope = -search.jacobian[:, 0] * resting_levels(cohort, search.best) / np.exp(search.best)
        factor = np.minimum(np.maximum(slope[:, 0], 1), 10)
        return factor, 0.2 * ones if cohort.predetermined and stage.is_last else factor
    # Small cycles must be resolved too.
    decay = 1 - cohort.first.slope
    factor = np.minimum(LOOSENING[cohort.predetermined] / decay, SHARE_OF_SPREAD * spread / stage.tolerance)
    inner = np.minimum(
        LOOSENING[cohort.predetermined], 0.2 * SHARE_OF_SPREAD * spread / cohort.solver.tolerance
    )
    return factor, inner


def review(cohort: Cohort, iterates: Iterates, rows: Array, stage: Stage, last: LastPass) -> None:
    search = last.search
    converged = search.gap <= stage.tolerance * tolerance_factors(cohort, stage, search, last.spread)[0]
    if not stage.is_last:
        converged &= search.probes == 0  # the standard error needs the Jacobian
    stalled = search.stalled
    if stage.number and form_of(cohort).has_memory:
        stalled &= ~_shorten_memories(
            iterates, rows, ~converged & (stalled | (search.age > PATIENCE * (search.free + 1)))
        )
    if len(ended := (converged | stalled | _hits_natural_limit(cohort, search)).nonzero()[0]):
        some = (cohort, last) if len(ended) == cohort.size else (rows_of(cohort, ended), rows_of(last, ended))
        _end_stage(some[0], iterates, rows[ended], stage, converged[ended], some[1])

    passes = cohort.solver.max_passes
    for place in (iterates.passes[rows] >= passes).nonzero()[0]:
        if iterates.running[rows[place]]:
            reason = (
                f"after {passes} passes, rule and outcome are {search.gap[place]:.2g} apart. Raise max_passes"
            )
            remedy = ", or lower borrowing_limit, which may be more than can be repaid."
            reason += remedy if cohort.overextended[place] else "."
            iterates.end(rows[place], Status.NOT_CONVERGED, reason)
            if cohort.overextended[place] and passes >= MANY_PASSES:
                iterates.end(rows[place], Status.LIMIT_NOT_REPAYABLE, _unpayable(cohort, place))


def _shorten_memories(iterates: Iterates, rows: Array, is_stuck: Array) -> Array:
    """A long memory makes prices swing with the rule. Says which of these economies try again with less."""
    memory = iterates.search.best[rows, -1] / iterates.spread[rows]
    if len(some := rows[shortens := is_stuck & (memory > SHORTEST_MEMORY)]):
        iterates.search.best[some, -1] *= memory[shortens] ** 2
        iterates.search.restart(some, measure=True)
    return np.asarray(shortens)


def _hits_natural_limit(cohort: Cohort, search: RuleSearches) -> Array:
    """Where the rule leaves the poorest at the limit next to nothing, and prices would go lower still."""
    if cohort.predetermined or not cohort.lowest.any():
        return np.zeros(cohort.size, bool)
    levels = np.s_[:, : form_of(cohort).cases]
    consumption = (cohort.borrowing_limit / cohort.mean_income)[:, None] * np.exp(search.best[levels])
    cases = (consumption < LEAST_CONSUMPTION) & (search.residual[levels] < 0) & (floors_of(cohort) > 0)
    return np.asarray(cases.any(axis=1) & (cohort.borrowing_limit > 0))


def _end_stage(
    cohort: Cohort, iterates: Iterates, rows: Array, stage: Stage, converged: Array, last: LastPass
) -> None:
    """Each of these economies gets a wider grid, or the next stage, or else its final status."""
    fixed_top = cohort.solver.wealth_max
    bottom = iterates.wealth[rows, 0]
    span = iterates.wealth[rows, : stage.points] - bottom[:, None]
    mass = iterates.outcome.distribution[rows, ..., : stage.points].sum(axis=(1, 2))
    binds = iterates.search.started[rows] & (mass[:, -1] > stage.binding_mass)

    widens = binds & (fixed_top is None) & (span[:, -1] < WIDEST_GRID * cohort.mean_income)
    if widens.any():
        regrid(iterates, rows[widens], stage, stage, (bottom + WIDENING * span[:, -1])[widens])

    refines = converged & ~widens & (not stage.is_last)
    if refines.any():
        if stage.number == 0 and form_of(cohort).slopes:
            _add_slopes(rows_of(cohort, refines.nonzero()[0]), iterates, rows[refines])
        occupied = (mass[:, ::-1].cumsum(axis=1) > NEGLIGIBLE_MASS).sum(axis=1)
        held = span[np.arange(len(rows)), np.minimum(occupied, stage.points - 1)]
        held = np.maximum(held, np.minimum(NARROWEST_GRID * cohort.mean_income, span[:, -1]))
        top = np.full(len(rows), fixed_top) if fixed_top else bottom + HEADROOM * held
        regrid(iterates, rows[refines], stage, stages_of(cohort.solver)[stage.number + 1], top[refines])

    ends = ~(widens | refines)
    for place in (ends & binds).nonzero()[0]:
        top_wealth = iterates.wealth[rows[place], stage.points - 1]
        reason = (
            f"a share of {mass[place, -1]:.2g} of households is held at the grid's top, {top_wealth:.4g}."
        )
        remedy = "Raise wealth_max, or leave it out." if fixed_top else "Wealth has no bound in this economy."
        iterates.end(rows[place], Status.GRID_BINDS, f"{reason} {remedy}")
    if len(places := (ends & ~binds & converged).nonzero()[0]):
        some = (
            (cohort, last) if len(places) == cohort.size else (rows_of(cohort, places), rows_of(last, places))
        )
        _finish(some[0], iterates, rows[places], some[1])
    if len(places := (ends & ~binds & ~converged).nonzero()[0]):
        _give_up(rows_of(cohort, places), iterates, rows[places])


def _add_slopes(cohort: Cohort, iterates: Iterates, rows: Array) -> None:
    aggregates = iterates.outcome.aggregates[rows, : cohort.history.periods]
    iterates.spread[rows] = spread = spread_of(cohort, aggregates)
    iterates.search.free[rows] = form_of(cohort).sought
    if form_of(cohort).has_memory:
        iterates.search.best[rows] = with_memory(cohort, spread, iterates.search.best[rows], aggregates)


def _finish(cohort: Cohort, iterates: Iterates, rows: Array, last: LastPass) -> None:
    """A search converges in its best pass, whose histograms are still at hand."""
    measures = measure(cohort, last.trials, last.outcomes, last.bins)
    iterates.measures[rows] = np.column_stack([measures[name] for name in MEASURES])
    iterates.status[rows] = Status.OK.value
    for place in (measures["least_consumption"] < -1e-12 * cohort.mean_income).nonzero()[0]:
        iterates.end(rows[place], Status.LIMIT_NOT_REPAYABLE, _unpayable(cohort, place))


def _give_up(cohort: Cohort, iterates: Iterates, rows: Array) -> None:
    search = rows_of(iterates.search, rows)
    unpayable = (
        cohort.overextended
        | (cohort.at_the_guess[..., INCOME:].min(axis=(1, 2)) < 0)
        | _hits_natural_limit(cohort, search)
    )
    for place, row in enumerate(rows):
        reason = "the policy, the market or the distribution does not settle under any trial rule."
        if search.started[place]:
            reason = f"no rule comes within {search.gap[place]:.2g} of what it leads to."
        if unpayable[place]:
            iterates.end(row, Status.LIMIT_NOT_REPAYABLE, _unpayable(cohort, place))
        else:
            iterates.end(row, Status.NOT_CONVERGED, reason)


def _unpayable(cohort: Cohort, place: SupportsIndex) -> str:
    lowest_income = cohort.at_the_guess[place, :, INCOME:].min()
    if lowest_income < 0 or not cohort.borrowing_limit[place]:
        return "taxes take more than all of some households' income. Lower what they pay for."
    return (
        f"a borrowing_limit of {cohort.borrowing_limit[place]:g} cannot be repaid: at the rate that "
        f"clears the market, its interest takes all of the lowest income, about {lowest_income:.3g}. "
        "Lower it."
    )
