"""Forecasting rules: from the search's unknowns to a law of motion, and to what households then expect.

    tomorrow's state = b state + (1 - b) ln(resting level of the case) + slopes * regressors

b is the representative household's persistence, which is 0 for a price. A case is a set of moves from one
regime to the next. The unknowns are the resting levels, and then the slopes. A rule is solved when its
forecast errors have no mean in any case, and nothing in common with any regressor.

A price's slope on its own last forecast is the rule's memory of past regimes. Newton's method finds that
badly, since it multiplies the levels. So it is measured once, as the persistence of what a rule without it
misses.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.economy.cohort import Cohort
from fincompute.economy.history import MOVE
from fincompute.economy.nodes import Law, iterate_law, place_nodes

MOST_REGIMES_IN_PAIRS = 4
MOST_PERSISTENCE = 0.9995
LEAST_SPANS = {True: 0.2, False: 1e-4}
"""Of the nodes, by whether the state is mean wealth. That strays from a trial rule, and a forecast cannot."""


class RuleForm(NamedTuple):
    """Its arrays run over moves: today's regime and tomorrow's, flattened."""

    case: Array
    regime: Array
    """For each case, whose it is."""
    within: Array
    """For each slope, 1 where its regressor is the state less its mean in today's regime."""
    between: Array
    """For each slope, 1 where its regressor is that mean, less what tomorrow's regime says of it."""
    has_memory: bool = False
    """Whether the last slope is that, and so is not sought."""

    @property
    def cases(self) -> int:
        return len(self.regime)

    @property
    def slopes(self) -> int:
        return len(self.within)

    @property
    def sought(self) -> int:
        return self.cases + self.slopes - self.has_memory


class Beliefs(NamedTuple):
    """A trial rule, by economy."""

    law: Law
    offsets: Array
    """By slope and move: each regressor, less `within` times the state."""
    states: Array
    """The rule iterated alone, from before the first period."""
    nodes: Array


def form_of(cohort: Cohort) -> RuleForm:
    return _form(cohort.solver.rule, cohort.regimes, cohort.predetermined)


@cache
def _form(rule: str, size: int, predetermined: bool) -> RuleForm:
    today, tomorrow = np.divmod(np.arange(size * size), size)
    regimes = np.arange(size)
    none = np.zeros((0, size * size))
    if size == 1 or (rule == "current" and not predetermined):
        return RuleForm(tomorrow, regimes, none, none)
    if predetermined:
        return RuleForm(today, regimes, 1.0 * (today == regimes[:, None]), np.zeros((size, size * size)))
    if rule == "last_and_current":
        return RuleForm(np.arange(size * size), tomorrow, none, none)
    everywhere = np.ones((1, size * size))
    if size <= MOST_REGIMES_IN_PAIRS:
        return RuleForm(np.arange(size * size), tomorrow, everywhere, 0 * everywhere, has_memory=True)
    return RuleForm(tomorrow, regimes, everywhere * [[0], [1]], everywhere * [[1], [0]], has_memory=True)


def floors_of(cohort: Cohort) -> Array:
    """For each case. The unknown is ln(resting level - floor), so no trial makes the limit unpayable."""
    return np.asarray(cohort.lowest.take(form_of(cohort).regime, axis=1) * (not cohort.predetermined))


def first_points(cohort: Cohort) -> Array:
    """The unknowns at the economy's guess, but with some margin over the floors."""
    form = form_of(cohort)
    resting = cohort.first.resting.take(form.regime, axis=1)
    room = np.maximum(cohort.borrowing_limit + cohort.mean_wealth, cohort.mean_income / 50)
    least_margin = np.maximum(0.1 * (1 - cohort.beta.max(axis=1)), 0.01 * cohort.mean_income / room)
    margins = np.maximum(resting - floors_of(cohort), least_margin[:, None] * resting)
    return np.concatenate([np.log(margins), np.zeros((cohort.size, form.slopes))], axis=1)


def resting_levels(cohort: Cohort, points: Array) -> Array:
    return np.asarray(floors_of(cohort) + np.exp(points[:, : form_of(cohort).cases]))


def _offsets(cohort: Cohort, intercept: Array) -> Array:
    """Regressors are centred on the means that the levels imply, so that no slope moves those."""
    form = form_of(cohort)
    shares = cohort.risk.shares.sum(axis=2)
    came_from = shares[:, :, None] * cohort.risk.regime_transition / shares[:, None]
    system = np.eye(cohort.regimes) - cohort.first.slope[:, None, None] * came_from.swapaxes(1, 2)
    centre = np.linalg.solve(system, (came_from * intercept.reshape(came_from.shape)).sum(axis=1)[..., None])
    surprise = centre - (came_from * centre).sum(axis=1, keepdims=True)
    by_move = centre.repeat(cohort.regimes, axis=2).reshape(cohort.size, 1, -1)
    return np.asarray(form.between * surprise.reshape(cohort.size, 1, -1) - form.within * by_move)


def law_at(cohort: Cohort, spread: Array, points: Array) -> tuple[Law, Array]:
    """With its `Beliefs.offsets`."""
    form = form_of(cohort)
    persistence = cohort.first.slope[:, None]
    intercept = (1 - persistence) * np.log(resting_levels(cohort, points)).take(form.case, axis=1)
    slope = persistence.repeat(len(form.case), axis=1)
    offsets = np.empty((cohort.size, *form.within.shape))
    if form.slopes:
        offsets = _offsets(cohort, intercept)
        slopes = ((1 - persistence) * points[:, form.cases :] / spread[:, None])[..., None]
        intercept += (slopes * offsets).sum(axis=1)
        slope += (slopes * form.within).sum(axis=1)
        slope[np.abs(slope) > MOST_PERSISTENCE] = np.nan  # which fails the pass
    shape = cohort.risk.regime_transition.shape
    return Law(intercept.reshape(shape), slope.reshape(shape)), offsets


def beliefs_at(cohort: Cohort, spread: Array, points: Array) -> Beliefs:
    law, offsets = law_at(cohort, spread, points)
    span = LEAST_SPANS[cohort.predetermined]
    if cohort.stationary:
        state = law.intercept / (1 - law.slope)
        nodes = state * (1, 0) + (-span / 2 * (cohort.nodes > 1), span / 2)
        return Beliefs(law, offsets, state[:, 0].repeat(2, axis=1), nodes)
    regimes = cohort.history.regimes
    states = np.empty(regimes.shape)
    staying = np.arange(cohort.size), regimes[:, 0], regimes[:, 0]
    states[:, 0] = law.intercept[staying] / (1 - law.slope[staying])
    iterate_law(law, regimes, 0, states)
    return Beliefs(
        law,
        offsets,
        states,
        place_nodes(law, cohort.risk.regime_transition, regimes, states, cohort.nodes, span),
    )


def logs_of(aggregates: Array) -> Array:
    return np.asarray(np.log(np.concatenate([aggregates[:, :1], aggregates], axis=1)))


def states_of(cohort: Cohort, beliefs: Beliefs, aggregates: Array) -> Array:
    """What households forecast from, before the first period and then in each."""
    return logs_of(aggregates) if cohort.predetermined else beliefs.states


def forecasts_of(cohort: Cohort, law: Law, states: Array) -> Array:
    """Of the log of each period's aggregate, from the state of the period before."""
    intercept, slope = (cohort.history.look_up(each, MOVE) for each in law)
    return np.asarray(intercept + slope * states[:, :-1])
