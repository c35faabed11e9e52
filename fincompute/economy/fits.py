"""How a trial rule did in its simulation: the residuals of the search."""

import math
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, cpu_kernel
from fincompute.economy.cohort import Cohort
from fincompute.economy.history import MOVE, REGIME
from fincompute.economy.rules import (
    Beliefs,
    RuleForm,
    beliefs_at,
    forecasts_of,
    form_of,
    logs_of,
    resting_levels,
    states_of,
)

LEAST_SPREADS = {True: 3e-4, False: 1e-5}
"""By whether the state is mean wealth. One that varies less says little of a slope, which stays near b."""
LONGEST_MEMORY = 0.98


def spread_of(cohort: Cohort, aggregates: Array) -> Array:
    """Of the log of the aggregate within regimes, which is the unit of the slopes' unknowns."""
    history = cohort.history
    logs = np.log(aggregates)
    sums, visits = (history.sums(each, REGIME, cohort.regimes) for each in (logs, np.ones(logs.shape)))
    variance = (logs - history.look_up(sums / np.maximum(visits, 1), REGIME))[:, history.burn_in :].var(
        axis=1
    )
    return np.asarray(np.sqrt(variance + LEAST_SPREADS[cohort.predetermined] ** 2))


class Fits(NamedTuple):
    """How trial rules did after the burn-in, by economy."""

    residuals: Array
    forecast: Array
    """The mean in each case. One that never occurs has its resting level."""
    outcome: Array
    """The mean aggregate in each case. One that never occurs takes that of its regime."""
    visits: Array
    terms: Array
    """By unknown and period, where they were asked for: the parts that each residual is the sum of."""


class _Sample(NamedTuple):
    burn_in: int
    timeline: Array
    aggregates: Array
    states: Array
    forecasts: Array
    least_spread: float


def fit_rules(
    cohort: Cohort,
    spread: Array,
    points: Array,
    beliefs: Beliefs,
    aggregates: Array,
    with_terms: bool = False,
) -> Fits:
    form = form_of(cohort)
    history = cohort.history
    states = states_of(cohort, beliefs, aggregates)
    forecasts = np.exp(forecasts_of(cohort, beliefs.law, states))
    sample = _Sample(
        history.burn_in, history.timeline, aggregates, states, forecasts, LEAST_SPREADS[cohort.predetermined]
    )
    resting = resting_levels(cohort, points)
    terms = np.zeros((*points.shape, with_terms * (history.periods - history.burn_in)))
    fits = Fits(np.empty(points.shape), resting, resting.copy(), np.zeros(resting.shape), terms)
    _fit_levels(form, sample, 1 - cohort.first.slope, fits)
    if form.slopes:
        _fit_slopes(form, sample, beliefs.offsets, spread / (1 - cohort.first.slope), points, fits)
    return fits


def with_memory(cohort: Cohort, spread: Array, points: Array, aggregates: Array) -> Array:
    """The unknowns of a rule that has none yet, with the slope of its misses on the last actual price."""
    beliefs = beliefs_at(cohort, spread, points)._replace(states=logs_of(aggregates))
    memory = fit_rules(cohort, spread, points, beliefs, aggregates).residuals[:, -1]
    return np.column_stack([points[:, :-1], np.clip(memory, 0, LONGEST_MEMORY * spread)])


@cpu_kernel
def _fit_levels(form: RuleForm, sample: _Sample, decay: Array, fits: Fits) -> None:
    """`forecast` and `outcome` come in as the resting levels. Residuals are in units of those."""
    cases = len(form.regime)
    for economy in range(len(decay)):
        visits = fits.visits[economy]
        forecast = fits.forecast[economy]
        outcome = fits.outcome[economy]
        for period in range(sample.burn_in, sample.aggregates.shape[1]):
            case = form.case[sample.timeline[economy, period, MOVE]]
            visits[case] += 1
            forecast[case] += (sample.forecasts[economy, period] - forecast[case]) / visits[case]
            outcome[case] += (sample.aggregates[economy, period] - outcome[case]) / visits[case]
        for case in range(cases):
            total = 0.0
            for other in range(cases if visits[case] == 0 else 0):
                if form.regime[other] == form.regime[case] and visits[other]:
                    total += visits[other]
                    outcome[case] += (outcome[other] - outcome[case]) * visits[other] / total
            fits.residuals[economy, case] = math.log(outcome[case] / forecast[case]) / decay[economy]
        for place in range(fits.terms.shape[2]):
            period = sample.burn_in + place
            case = form.case[sample.timeline[economy, period, MOVE]]
            miss = sample.aggregates[economy, period] - sample.forecasts[economy, period]
            fits.terms[economy, case, place] = miss / (visits[case] * forecast[case] * decay[economy])


@cpu_kernel
def _fit_slopes(
    form: RuleForm, sample: _Sample, offsets: Array, unit: Array, points: Array, fits: Fits
) -> None:
    """The slope of the forecast errors on each regressor, within cases, in the unit of its unknown."""
    cases = len(form.regime)
    kept = sample.aggregates.shape[1] - sample.burn_in
    means = np.empty(cases)
    for economy in range(len(unit)):
        for slope in range(len(form.within)):
            for case in range(cases):
                means[case] = 0.0
            variance = kept * sample.least_spread**2
            total = -variance * points[economy, cases + slope]
            for sweep in range(2):
                for period in range(sample.burn_in, sample.aggregates.shape[1]):
                    move = sample.timeline[economy, period, MOVE]
                    case = form.case[move]
                    x = (
                        form.within[slope, move] * sample.states[economy, period]
                        + offsets[economy, slope, move]
                    )
                    if sweep == 0:
                        means[case] += x / fits.visits[economy, case]
                        continue
                    miss = sample.aggregates[economy, period] / sample.forecasts[economy, period] - 1
                    term = (x - means[case]) * miss * unit[economy]
                    total += term
                    variance += (x - means[case]) ** 2
                    if fits.terms.shape[2]:
                        fits.terms[economy, cases + slope, period - sample.burn_in] = term
            fits.residuals[economy, cases + slope] = total / variance
            for place in range(fits.terms.shape[2]):
                fits.terms[economy, cases + slope, place] /= variance


def reported_cases(cohort: Cohort) -> int:
    """How many entries a result's `rule` has."""
    form = form_of(cohort)
    return cohort.regimes if form.slopes else form.cases


def as_reported(cohort: Cohort, fits: Fits, by_case: Array) -> Array:
    """A rule with slopes is summed up by its mean in each regime."""
    if by_case.shape[1] == reported_cases(cohort):
        return by_case
    weights = np.maximum(fits.visits, 1e-300).reshape(cohort.size, -1, cohort.regimes)
    return np.asarray((weights * by_case.reshape(weights.shape)).sum(axis=1) / weights.sum(axis=1))
