"""How far to trust a solution: Den Haan's (2010) test of its rule, and Euler errors at clearing prices."""

import math

import numpy as np

from fincompute.device.base import CPU
from fincompute.device.jit import Array, cpu_kernel, summation
from fincompute.device.maths import log
from fincompute.device.team import lanes
from fincompute.economy.budgets import CELL_WIDTH, REACH, power
from fincompute.economy.choices import Choices, Occasions, Solutions, choices_at
from fincompute.economy.cohort import Cohort
from fincompute.economy.history import REGIME, SNAPSHOTS
from fincompute.economy.household import least_consumption
from fincompute.economy.nodes import iterate_law
from fincompute.economy.passes import Journeys, follow, with_no_move
from fincompute.economy.rules import Beliefs, forecasts_of

OF_ACCURACY = (
    "r_squared",
    "den_haan_mean_percent",
    "den_haan_max_percent",
    "euler_error_mean",
    "euler_error_max",
)
LEAST_ERROR = np.finfo(float).eps
LEAST_MASS = 1e-12  # at a grid point whose Euler error counts

POOR_EULER_ERROR = -3.5
POOR_SHARE_OF_SPREAD = 0.08  # of the aggregate's own variation, for Den Haan's mean error
POOR_LARGEST_PERCENT = 1.0
NEGLIGIBLE_PERCENT = 1e-3
UNSTEADY_SHARES = 1e-3


def forecast_errors(cohort: Cohort, beliefs: Beliefs, states: Array, aggregates: Array) -> dict[str, Array]:
    """One period ahead, and of the rule iterated alone from the end of the burn-in."""
    first = cohort.history.burn_in
    logs = np.log(aggregates[:, first:])
    alone = states.copy()
    iterate_law(beliefs.law, cohort.history.regimes, first, alone)
    percent = 100 * np.abs((beliefs.states if cohort.stationary else alone)[:, first + 1 :] - logs)
    variance = logs.var(axis=1)
    misses = logs - forecasts_of(cohort, beliefs.law, states)[:, first:]
    return {
        "r_squared": 1 - misses.var(axis=1) / np.where(variance > 0, variance, np.nan),
        "den_haan_mean_percent": percent.mean(axis=1),
        "den_haan_max_percent": percent.max(axis=1),
    }


def euler_errors(
    cohort: Cohort, solved: Solutions, beliefs: Beliefs, states: Array, aggregates: Array, bins: Array
) -> dict[str, Array]:
    """log10 |1 - c* / c| for the unconstrained, in some periods of the history.

    c* solves the Euler equation with the aggregates that would clear the market in each of tomorrow's
    regimes.
    """
    periods = cohort.history.snapshots
    mass = bins if cohort.stationary else bins[:, -SNAPSHOTS:][:, : len(periods)].copy()
    now = Occasions.of(
        cohort.history.timeline[:, periods, REGIME], states[:, periods], aggregates[:, periods]
    )
    today = choices_at(solved, now)
    economies = np.arange(cohort.size)[:, None]
    expected = np.zeros(mass.shape)
    for regime in range(cohort.regimes):
        then = now if cohort.stationary else _tomorrow(cohort, solved, beliefs, now, mass, regime)
        chances = cohort.risk.transition[economies, now.regimes, :, regime]
        for state in range(mass.shape[2]):
            tomorrow = choices_at(solved, then, today.savings[:, :, state : state + 1])
            _add_marginals(
                solved,
                chances[:, :, state] * tomorrow.payoff[..., None],
                tomorrow.consumption,
                state,
                expected,
            )
    discount = cohort.beta[:, None] / today.price[..., None]
    errors = np.empty((2, cohort.size))
    _compare(solved, discount, expected, today, mass, errors)
    return {"euler_error_mean": errors[0], "euler_error_max": errors[1]}


def _tomorrow(
    cohort: Cohort, solved: Solutions, beliefs: Beliefs, now: Occasions, mass: Array, regime: int
) -> Occasions:
    """What follows each occasion in this regime. One that cannot follow it is left as was forecast."""
    move = np.arange(cohort.size)[:, None], now.regimes, regime
    forecast = beliefs.law.intercept[move] + beliefs.law.slope[move] * now.states

    def pairs(first: Array | int, second: Array | int) -> Array:
        both = np.empty((*forecast.shape, 2))
        both[..., 0] = first
        both[..., 1] = second
        return both.reshape(-1, 2)

    is_possible = cohort.risk.regime_transition[move] > 0
    no_move = cohort.regimes**2
    journeys = Journeys(
        regimes=pairs(now.regimes, regime),
        moves=pairs(no_move, np.where(is_possible, now.regimes * cohort.regimes + regime, no_move)),
        forecasts=pairs(now.states, forecast),
        guesses=pairs(now.aggregates, np.exp(forecast)),
        start=mass.reshape(-1, *mass.shape[2:]),
    )
    records = follow(CPU, *solved, with_no_move(cohort.risk.income_transition), journeys, keeps=False)
    cleared = np.where(is_possible, records.aggregates[:, 1].reshape(forecast.shape), np.exp(forecast))
    return Occasions.of(np.array(regime), np.log(cleared) if cohort.predetermined else forecast, cleared)


@cpu_kernel
def _add_marginals(
    solved: Solutions, weights: Array, consumption: Array, state: int, expected: Array
) -> None:
    """To what those in one income state expect, the weighted marginal utilities of tomorrow's states."""
    count, occasions, states, points = consumption.shape
    for economy in range(count):
        gamma = solved.households.gamma[economy]
        least = least_consumption(solved.households.wealth[economy])
        for k in range(occasions):
            total = expected[economy, k, state]
            for e in range(states):
                weight = weights[economy, k, e]
                row = consumption[economy, k, e]
                for j in lanes(points if weight > 0 else 0):
                    total[j] += weight * power(max(row[j], least), -gamma)


@summation
def _digits(wanted: Array, consumption: Array, discount: float, gamma: float) -> None:
    """From expectations to the logs of the errors, in place."""
    for j in lanes(len(wanted)):
        error = abs(1 - power(discount * wanted[j], -1 / gamma) / consumption[j])
        wanted[j] = log(LEAST_ERROR if error < LEAST_ERROR else error) / math.log(10.0)


@cpu_kernel
def _compare(
    solved: Solutions, discount: Array, expected: Array, today: Choices, mass: Array, errors: Array
) -> None:
    count, occasions, states, points = mass.shape
    for economy in range(count):
        limit = solved.households.wealth[economy, 0]
        total = counted = 0.0
        largest = -math.inf
        for k in range(occasions):
            for e in range(states):
                digits = expected[economy, k, e]
                _digits(
                    digits,
                    today.consumption[economy, k, e],
                    discount[economy, k, e],
                    solved.households.gamma[economy],
                )
                for j in range(points):
                    share = mass[economy, k, e, j]
                    if share > LEAST_MASS and today.savings[economy, k, e, j] > limit:
                        total += share * digits[j]
                        counted += share
                        largest = max(largest, digits[j])
        errors[0, economy] = total / counted
        errors[1, economy] = largest if counted else math.nan


def cautions(cohort: Cohort, measures: dict[str, Array], aggregates: Array) -> Array:
    """For each economy, in sentences, whatever is poor about its solution."""
    name = cohort.model.aggregate.name
    mean_percent = measures["den_haan_mean_percent"]
    largest_percent = measures["den_haan_max_percent"]
    spread_percent = 100 * measures["aggregate_sd"] / measures["mean_aggregate"]
    is_loose = mean_percent > np.maximum(POOR_SHARE_OF_SPREAD * spread_percent, NEGLIGIBLE_PERCENT)
    is_loose |= largest_percent > POOR_LARGEST_PERCENT
    is_loose &= not cohort.stationary
    remedy = "Part of the distribution's effect is beyond this rule."
    if cohort.solver.rule != "auto" and not cohort.predetermined:
        remedy = "The default rule is more accurate."
    elif cohort.solver.method == "agents":
        remedy = "More agents, or the histogram, would take out their sampling noise."

    texts = np.full(cohort.size, "", object)
    for row in is_loose.nonzero()[0]:
        texts[row] += (
            f"The rule is poor: iterated alone it misses the {name} by {mean_percent[row]:.2g}% on average "
            f"and {largest_percent[row]:.2g}% at most, where that varies by {spread_percent[row]:.2g}%. "
            f"{remedy} "
        )
    for row in (measures["euler_error_mean"] > POOR_EULER_ERROR).nonzero()[0]:
        texts[row] += (
            f"Euler errors are poor: typically {10 ** measures['euler_error_mean'][row]:.1e} of consumption. "
        )
        is_the_rules = mean_percent[row] / 100 > 10 ** measures["euler_error_mean"][row]
        texts[row] += (
            "They come from the rule's misses. "
            if is_the_rules
            else "Raise wealth_points or aggregate_points. "
        )
    strays = np.abs(np.log(aggregates) - (cohort.origin + REACH)[:, None]).max(axis=1) > REACH - CELL_WIDTH
    texts[strays] += f"The {name} is so far from the economy's guess that its equations were extrapolated. "
    if cohort.predetermined:
        drifts = _drift_in_shares(cohort) > UNSTEADY_SHARES
        texts[drifts] += "Labour varies within a regime, but prices and taxes take its mean there. "
    return np.array([text.strip() for text in texts.tolist()])


def _drift_in_shares(cohort: Cohort) -> Array:
    """How far a move between regimes leaves the mean endowment from that of its regime, at most."""
    risk = cohort.risk
    shares = cohort.calibrations.shares
    after = ((shares[:, :, None, :, None] * risk.income_transition).sum(axis=3) * risk.income[:, None]).sum(
        axis=3
    )
    drift = np.abs(after / (shares * risk.income).sum(axis=2)[:, None] - 1)
    return np.asarray(np.where(risk.regime_transition > 0, drift, 0).max(axis=(1, 2)))
