"""What is measured while the last pass's histograms are at hand: moments with their errors, and accuracy.

Every array has an economy a row, and no sum runs across rows.
"""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.economy.accuracy import OF_ACCURACY, euler_errors, forecast_errors
from fincompute.economy.budgets import INCOME, PAYOFF, PRICE, SUPPLY
from fincompute.economy.choices import Occasions, Solutions
from fincompute.economy.cohort import Cohort
from fincompute.economy.cross_sections import OF_WEALTH, consumption_moments, wealth_moments
from fincompute.economy.history import BIN, REGIME
from fincompute.economy.household import Households
from fincompute.economy.model import by_period
from fincompute.economy.passes import Outcomes, Trials, markets_of
from fincompute.economy.rules import Beliefs, states_of

MOMENTS = (
    "mean_interest_rate",
    "interest_rate_sd",
    "interest_rate_autocorrelation",
    "mean_aggregate",
    "aggregate_sd",
    "share_constrained",
    *OF_WEALTH[1:],
    "mean_consumption",
    "log_consumption_sd",
    "mean_mpc",
    "equivalent_consumption",
)
MOST_LIKENESS = 0.7
MEASURES = (*MOMENTS, *(f"{name}_stderr" for name in MOMENTS), *OF_ACCURACY, "least_consumption")


class Accounts(NamedTuple):
    """Series, by economy and period, from the economy's own equations."""

    budgets: Array
    """The columns of its table."""
    reported: dict[str, Array]
    interest_rate: Array
    consumption: Array
    """What households spend between them."""


def accounts_of(cohort: Cohort, beliefs: Beliefs, aggregates: Array, shares: Array, column: int) -> Accounts:
    """Over the whole history. `shares` are the income states', by this column of the timeline."""
    regimes = cohort.history.timeline[..., REGIME]
    budgets, reported = cohort.budgets_along(regimes, aggregates)
    held = budgets[..., SUPPLY]
    if cohort.predetermined and not cohort.stationary:
        last = np.arange(cohort.size), regimes[:, -1], 0
        forecast = np.exp(beliefs.law.intercept[last] + beliefs.law.slope[last] * np.log(held[:, -1]))
        held = np.column_stack([held, forecast])
    else:
        held = np.column_stack([held[:, 0], held])
    income = (by_period(shares, cohort.history.timeline[..., column]) * budgets[..., INCOME:]).sum(axis=2)
    consumption = budgets[..., PAYOFF] * held[:, :-1] + income - budgets[..., PRICE] * held[:, 1:]
    return Accounts(budgets, reported, budgets[..., PAYOFF] / budgets[..., PRICE] - 1, consumption)


def measure(cohort: Cohort, trials: Trials, outcomes: Outcomes, bins: Array) -> dict[str, Array]:
    """Each of the `MEASURES`."""
    households = Households(cohort.gamma, trials.wealth, outcomes.policy, trials.tolerance)
    solved = Solutions(households, markets_of(cohort, trials.beliefs))
    states = states_of(cohort, trials.beliefs, outcomes.aggregates)
    cells = _Cells(cohort, bins)
    accounts = accounts_of(cohort, trials.beliefs, outcomes.aggregates, cells.mass.sum(axis=3), BIN)
    estimates = _moments(cells, solved, states[:, 1:], outcomes, accounts)

    # Each moment comes first for each block, and last for the whole history.
    moments = np.stack([estimates[name] for name in MOMENTS])
    stderr = 0 * moments[..., -1] if cohort.stationary else _stderr_of_mean(moments[..., :-1])
    budgets = accounts.budgets[:, cohort.history.burn_in :]
    interest = (budgets[..., PAYOFF] - budgets[..., PRICE]) * cohort.borrowing_limit[:, None]
    return {
        **dict(zip(MEASURES, [*moments[..., -1], *stderr], strict=False)),
        **forecast_errors(cohort, trials.beliefs, states, outcomes.aggregates),
        **euler_errors(cohort, solved, trials.beliefs, states[:, 1:], outcomes.aggregates, bins),
        "least_consumption": (budgets[..., INCOME:].min(axis=2) - interest).min(axis=1),
    }


def _stderr_of_mean(blocks: Array) -> Array:
    """Wealth moves so slowly that one block may be like the last, and so count for less than a whole one."""
    count = blocks.shape[-1]
    gaps = blocks - blocks.mean(axis=-1, keepdims=True)
    squares = (gaps**2).sum(axis=-1)
    likeness = np.clip((gaps[..., 1:] * gaps[..., :-1]).sum(axis=-1) / (squares + 1e-300), 0, MOST_LIKENESS)
    return np.asarray(np.sqrt(squares * (1 + likeness) / (1 - likeness) / (count * (count - 1) or np.nan)))


class _Cells:
    """The history's bins, one for each block and regime, and how they make up the long run."""

    def __init__(self, cohort: Cohort, bins: Array) -> None:
        history = cohort.history
        count = cohort.size
        self.size = history.blocks * cohort.regimes
        self.regimes = np.arange(self.size)[None] % cohort.regimes
        self._history = history
        totals = history.sums(history.weights, BIN, self.size)
        self._totals = np.maximum(totals, 1e-300)
        self.is_empty = totals == 0
        self.mass = bins[:, : self.size] / self._totals[..., None, None]

        # A block gives each regime its long-run share. One that it lacks comes from the whole history.
        by_block = totals.reshape(count, history.blocks, -1)
        shares = by_block.sum(axis=1)
        own = np.eye(history.blocks)[..., None] * shares[:, None, None]
        self.mixture = np.empty((count, history.blocks + 1, self.size))
        self.mixture[:, :-1] = np.where(by_block[:, :, None] > 0, own, by_block[:, None]).reshape(
            count, -1, self.size
        )
        self.mixture[:, -1] = totals

    def means(self, series: Array) -> Array:
        """In each cell."""
        return np.asarray(self._history.sums(self._history.weights * series, BIN, self.size) / self._totals)

    def by_period(self, by_cell: Array) -> Array:
        return self._history.look_up(by_cell, BIN)

    def mixed(self, by_cell: Array) -> Array:
        """The long-run mean by each block, and last by the whole history."""
        return np.asarray((self.mixture * np.where(self.is_empty, 0, by_cell)[:, None]).sum(axis=2))

    def long_run(self, series: Array) -> Array:
        return self.mixed(self.means(series))

    def mean_and_deviations(self, series: Array) -> tuple[Array, Array]:
        """Taken from the last period, so that a constant has none."""
        shifted = series - series[:, -1:]
        mean = self.long_run(shifted)
        return series[:, -1:] + mean, shifted - mean[:, -1:]


def _moments(
    cells: _Cells, solved: Solutions, states: Array, outcomes: Outcomes, accounts: Accounts
) -> dict[str, Array]:
    """Within a cell, consumption is spread as at its mean aggregate, about what is spent in each period."""
    means = (
        np.where(cells.is_empty, each[:, -1:], cells.means(each)) for each in (states, outcomes.aggregates)
    )
    spending = consumption_moments(solved, Occasions.of(cells.regimes, *means), cells.mass)
    exponent = 1 - solved.households.gamma[:, None]
    with np.errstate(all="ignore"):  # the burn-in, empty cells, log utility and constant rates have no values
        log_spent = np.log(accounts.consumption)
        _, spread = cells.mean_and_deviations(log_spent + cells.by_period(spending["log_gap"]))
        centre, welfare = cells.mean_and_deviations(log_spent + cells.by_period(spending["welfare_gap"]))
        cost = np.log1p(cells.long_run(np.expm1(exponent * welfare))) / exponent
        mean_rate, rate = cells.mean_and_deviations(accounts.interest_rate)
        variance = cells.long_run(rate**2)
        autocorrelation = cells.long_run(rate * np.roll(rate, 1, axis=1)) / variance
    mean_aggregate, aggregate = cells.mean_and_deviations(outcomes.aggregates)
    return {
        "mean_interest_rate": mean_rate,
        "interest_rate_sd": np.sqrt(variance),
        "interest_rate_autocorrelation": autocorrelation,
        "mean_aggregate": mean_aggregate,
        "aggregate_sd": np.sqrt(cells.long_run(aggregate**2)),
        "share_constrained": cells.long_run(outcomes.constrained),
        **wealth_moments(
            solved.households.wealth, np.einsum("nbk,nkj->nbj", cells.mixture, cells.mass.sum(axis=2))
        ),
        "mean_consumption": cells.long_run(accounts.consumption),
        "log_consumption_sd": np.sqrt(
            np.maximum(cells.long_run(spread**2) + cells.mixed(spending["log_variance"]), 0)
        ),
        "mean_mpc": cells.mixed(spending["mpc"]),
        "equivalent_consumption": np.exp(np.where(exponent, centre[:, -1:] + cost, centre)),
    }
