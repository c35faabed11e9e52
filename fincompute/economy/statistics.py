"""What solved economies report: their rules, series, policies and sample households.

Every array has an economy a row, and no sum runs across rows.
"""

from functools import cached_property
from typing import Any

import numpy as np

from fincompute.core.statuses import Status
from fincompute.device.jit import Array
from fincompute.economy.accuracy import cautions
from fincompute.economy.choices import Biographies, Occasions, Solutions, choices_at, follow_households
from fincompute.economy.cohort import Cohort, rows_of
from fincompute.economy.fits import as_reported, fit_rules
from fincompute.economy.history import REGIME, uniform_draws
from fincompute.economy.household import Households
from fincompute.economy.iterate import Iterates
from fincompute.economy.measures import MEASURES, accounts_of
from fincompute.economy.passes import markets_of
from fincompute.economy.rules import beliefs_at, form_of, law_at, states_of

Values = dict[str, Any]
TABLE_MARGIN = 0.05  # of the consumption table, beyond the simulated aggregates
NUDGE = 1e-7  # of the rule's unknowns, for its derivatives


class Equilibria:
    """A cohort whose statuses are all ok."""

    def __init__(self, cohort: Cohort, iterates: Iterates) -> None:
        self.cohort = cohort
        self.iterates = iterates
        self.outcome = iterates.outcome
        self.wealth = iterates.wealth
        self.beliefs = beliefs_at(cohort, iterates.spread, iterates.search.best)
        households = Households(
            cohort.gamma, self.wealth, self.outcome.policy, np.full(cohort.size, cohort.solver.tolerance)
        )
        self.solved = Solutions(households, markets_of(cohort, self.beliefs))
        self.measures = dict(zip(MEASURES, iterates.measures.T.copy(), strict=True))
        self.regimes = cohort.history.timeline[..., REGIME]
        self.states = states_of(cohort, self.beliefs, self.outcome.aggregates)[:, 1:]

    def only(self, row: int) -> "Equilibria":
        return Equilibria(rows_of(self.cohort, np.array([row])), rows_of(self.iterates, np.array([row])))

    @cached_property
    def typical(self) -> Occasions:
        """Each regime at its mean state and aggregate."""
        history = self.cohort.history
        shares, state, aggregate = (
            history.sums(history.weights * each, REGIME, self.cohort.regimes)
            for each in (1, self.states, self.outcome.aggregates)
        )
        return Occasions.of(np.arange(self.cohort.regimes), state / shares, aggregate / shares)

    def describe(self) -> Values:
        """Every result."""
        cohort = self.cohort
        aggregates = self.outcome.aggregates
        shares = self.outcome.distribution.sum(axis=3)
        accounts = accounts_of(
            cohort, self.beliefs, aggregates, shares / shares.sum(axis=2, keepdims=True), REGIME
        )
        series = {
            "aggregate": aggregates,
            "interest_rate": accounts.interest_rate,
            "aggregate_consumption": accounts.consumption,
            "regime_path": self.regimes.astype(float),
            "constrained": self.outcome.constrained,
            **accounts.reported,
        }
        choices = choices_at(self.solved, self.typical)
        return {
            **{name: self._after_burn_in(each) for name, each in series.items()},
            **{name: getattr(choices, name) for name in ("consumption", "savings", "mpc")},
            **self.measures,
            **self._rule(),
            **self._sample_households(accounts.budgets),
            **(self._table() if cohort.solver.price_points else {}),
            "wealth": self.wealth,
            "distribution": self.outcome.distribution,
            "clearing_error": self.outcome.clearing_error,
            "caution": cautions(cohort, self.measures, aggregates),
        }

    def _after_burn_in(self, series: Array) -> Array:
        """With no aggregate risk, the one period stands for all."""
        kept = self.cohort.kept_periods
        return series.repeat(kept, axis=1) if self.cohort.stationary else series[:, -kept:].copy()

    def _table(self) -> Values:
        """Consumption at any aggregate. It is NaN where a price is so low that none is left at the limit."""
        cohort = self.cohort
        seen = self.outcome.aggregates[:, cohort.history.burn_in :]
        ends = (1 - TABLE_MARGIN) * seen.min(axis=1), (1 + TABLE_MARGIN) * seen.max(axis=1)
        aggregates = np.linspace(*ends, cohort.solver.price_points, axis=1)
        table = np.empty((*cohort.risk.income.shape, cohort.solver.price_points, self.wealth.shape[1]))
        for z in range(cohort.regimes):
            for first in range(0, aggregates.shape[1], 16):  # a few at a time, since they come with savings
                some = aggregates[:, first : first + 16]
                states = np.log(some) if cohort.predetermined else self.typical.states[:, z, None]
                consumption = choices_at(self.solved, Occasions.of(np.array(z), states, some)).consumption
                table[:, z, :, first : first + 16] = np.where(consumption > 0, consumption, np.nan).swapaxes(
                    1, 2
                )
        return {"trial_aggregate": aggregates, "consumption_table": table}

    def _rule(self) -> Values:
        """With its sampling error: that of the residuals, carried through the fixed point."""
        cohort = self.cohort
        form = form_of(cohort)
        spread = self.iterates.spread
        search = self.iterates.search
        aggregates = self.outcome.aggregates
        fits = fit_rules(
            cohort, spread, search.best, self.beliefs, aggregates, with_terms=not cohort.stationary
        )
        rule = as_reported(cohort, fits, fits.forecast)
        law = self.beliefs.law
        if cohort.stationary:
            return {"rule": rule, "rule_stderr": 0 * rule, "resting_aggregate": rule}

        # Each period's part in the error of each unknown.
        parts = np.einsum(
            "nij,njt->nit", np.linalg.pinv(search.jacobian)[..., : form.sought], fits.terms[:, : form.sought]
        )
        if not form.slopes:
            stderr = np.exp(search.best) * _stderr_of_sum(parts)
            return {"rule": rule, "rule_stderr": np.where(fits.visits > 1, stderr, np.nan)}

        kept = np.s_[:, cohort.history.burn_in :]
        cases = cohort.history.regimes[:, :-1] if cohort.predetermined else self.regimes
        is_in = cases[kept][:, None] == np.arange(cohort.regimes)[:, None]
        misses = (
            is_in
            * (aggregates[kept][:, None] - rule[..., None])
            / np.maximum(is_in.sum(axis=2, keepdims=True), 1)
        )
        values = {"rule": rule, "rule_stderr": _stderr_of_sum(misses)}
        if not cohort.predetermined:
            return values | {"rule_intercept": law.intercept, "rule_slope": law.slope}

        def coefficients(points: Array) -> Array:
            intercept, slope = (each[:, :, 0] for each in law_at(cohort, spread, points)[0])
            return np.stack([intercept, slope, np.exp(intercept / (1 - slope))], axis=1)

        found = coefficients(search.best)
        slopes = np.stack(
            [coefficients(search.best + step) - found for step in NUDGE * np.eye(form.sought)], axis=3
        )
        stderr = _stderr_of_sum(np.einsum("nkzi,nit->nkzt", slopes / NUDGE, parts))
        for place, name in enumerate(("rule_intercept", "rule_slope", "resting_aggregate")):
            values |= {name: found[:, place], f"{name}_stderr": stderr[:, place]}
        return values

    def _sample_households(self, budgets: Array) -> Values:
        """Households drawn from the long-run distribution of the first period's regime."""
        cohort = self.cohort
        periods = Occasions.of(
            *map(self._after_burn_in, (self.regimes, self.states, self.outcome.aggregates))
        )
        households = cohort.solver.sample_agents
        starts = self.outcome.distribution[np.arange(cohort.size), periods.regimes[:, 0]].reshape(
            cohort.size, -1
        )
        starts /= starts.sum(axis=1, keepdims=True)
        draws = uniform_draws(cohort.seed, households * (1 + cohort.kept_periods), 1)
        biographies = Biographies(self._after_burn_in(budgets), cohort.risk.income_transition, starts, *draws)
        lives = follow_households(self.solved, periods, biographies, households)
        return {f"agent_{name}": values for name, values in lives._asdict().items()}


def solved_only(cohort: Cohort, iterates: Iterates) -> tuple[Array, Equilibria | None]:
    """The rows whose status is ok, and their equilibria if there are any."""
    rows = (iterates.status == Status.OK.value).nonzero()[0]
    if len(rows) == cohort.size:
        return rows, Equilibria(cohort, iterates)
    return rows, Equilibria(rows_of(cohort, rows), rows_of(iterates, rows)) if len(rows) else None


def _stderr_of_sum(terms: Array) -> Array:
    """By overlapping batch means, for rows of terms that sum to zero and are correlated in time."""
    count = terms.shape[-1]
    length = round(2 * count**0.5)
    totals = np.zeros((*terms.shape[:-1], count + 1))
    terms.cumsum(axis=-1, out=totals[..., 1:])
    batch_sums = totals[..., length:] - totals[..., :-length]
    return np.asarray(np.sqrt((batch_sums**2).mean(axis=-1) * count**2 / (length * (count - length))))
