"""What one histogram of households says: of the inequality of wealth, and of consumption."""

import math

import numpy as np

from fincompute.device.jit import Array, cpu_kernel, formula, summation
from fincompute.device.maths import expm1, log
from fincompute.device.team import lanes
from fincompute.economy.choices import Occasions, Solutions, choices_at
from fincompute.economy.household import least_consumption

OF_WEALTH = (
    "mean_wealth",
    "wealth_sd",
    "mean_debt",
    "share_in_debt",
    "wealth_gini",
    "wealth_share_bottom_50",
    "wealth_share_top_10",
    "wealth_share_top_1",
)
OF_CONSUMPTION = ("consumption", "mpc", "log_gap", "log_variance", "welfare_gap")
"""The gaps are the logs of the geometric mean and of the certainty equivalent, over the mean."""
LEAST_WEALTH = 1e-6  # of the spread of wealth: a mean below it is zero, and has no shares
CACHED_NUMBERS = 2**15


def wealth_moments(wealth: Array, mass: Array) -> dict[str, Array]:
    """For histograms on each economy's grid, by economy and histogram."""
    moments = np.empty((*mass.shape[:2], len(OF_WEALTH)))
    _describe_wealth(wealth, np.ascontiguousarray(mass), moments)
    return dict(zip(OF_WEALTH, moments.transpose(2, 0, 1), strict=True))


def consumption_moments(solved: Solutions, occasions: Occasions, mass: Array) -> dict[str, Array]:
    """For histograms by economy, occasion, income state and point, each of which sums to one."""
    count, size = occasions.regimes.shape
    moments = np.empty((count, size, len(OF_CONSUMPTION)))
    step = max(CACHED_NUMBERS // (count * mass[0, 0].size), 1)
    for start in range(0, size, step):
        some = np.s_[:, start : start + step]
        choices = choices_at(solved, Occasions(*(each[some].copy() for each in occasions)))
        _describe_consumption(solved, mass, start, choices.consumption, choices.mpc, moments)
    return dict(zip(OF_CONSUMPTION, moments.transpose(2, 0, 1), strict=True))


@formula
def _held_by_poorest(share: float, below: float, mass: float, holding: float) -> float:
    """What a grid point adds to the wealth of the poorest share of households."""
    return min(max(share - below, 0.0), mass) * holding


@cpu_kernel
def _describe_wealth(grids: Array, masses: Array, moments: Array) -> None:
    for economy in range(len(masses)):
        wealth = grids[economy]
        for k in range(masses.shape[1]):
            mass = masses[economy, k]
            below = mean = square = debt = in_debt = ranked = half = nine_tenths = all_but_one = 0.0
            for j in range(len(wealth)):
                held = mass[j] * wealth[j]
                mean += held
                square += held * wealth[j]
                debt -= min(held, 0.0)
                ranked += held * (2 * below + mass[j] - 1)
                half += _held_by_poorest(0.5, below, mass[j], wealth[j])
                nine_tenths += _held_by_poorest(0.9, below, mass[j], wealth[j])
                all_but_one += _held_by_poorest(0.99, below, mass[j], wealth[j])
                if wealth[j] < 0:  # half of each point's mass lies on either side of it
                    after = min(j + 1, len(wealth) - 1)
                    fraction = min(wealth[j] / (wealth[j] - wealth[after]), 1.0)
                    in_debt = below + mass[j] / 2 + fraction * (mass[j] + mass[after]) / 2
                below += mass[j]
            spread = math.sqrt(max(square - mean * mean, 0.0))
            total = mean if mean > LEAST_WEALTH * (wealth[-1] - wealth[0]) else math.nan
            found = (
                mean,
                spread,
                debt,
                in_debt,
                ranked / total,
                half / total,
                1 - nine_tenths / total,
                1 - all_but_one / total,
            )
            for place in range(len(found)):
                moments[economy, k, place] = found[place]


@summation
def _mean(shares: Array, values: Array) -> float:
    total = 0.0
    for i in lanes(len(shares)):
        total += shares[i] * values[i]
    return total


@summation
def _log_moments(
    shares: Array, consumption: Array, least: float, centre: float, exponent: float
) -> tuple[float, float, float]:
    """The means of x, x^2 and expm1(exponent x), where x is log consumption less the centre."""
    mean = 0.0
    square = 0.0
    growth = 0.0
    for i in lanes(len(shares)):
        x = log(max(consumption[i], least)) - centre
        mean += shares[i] * x
        square += shares[i] * x * x
        growth += shares[i] * expm1(min(exponent * x, 690.0))
    return mean, square, growth


@cpu_kernel
def _describe_consumption(
    solved: Solutions, mass: Array, start: int, consumption: Array, mpc: Array, moments: Array
) -> None:
    """The certainty equivalent is written about the mean, so it is smooth through gamma = 1."""
    for economy in range(len(mass)):
        exponent = 1 - solved.households.gamma[economy]
        least = least_consumption(solved.households.wealth[economy])
        for k in range(consumption.shape[1]):
            shares = mass[economy, start + k]
            mean = propensity = log_gap = square = growth = 0.0
            for e in range(len(shares)):
                mean += _mean(shares[e], consumption[economy, k, e])
                propensity += _mean(shares[e], mpc[economy, k, e])
            for e in range(len(shares)):
                parts = _log_moments(shares[e], consumption[economy, k, e], least, log(mean), exponent)
                log_gap += parts[0]
                square += parts[1]
                growth += parts[2]
            welfare_gap = math.log1p(growth) / exponent if exponent else log_gap
            found = (mean, propensity, log_gap, square - log_gap**2, welfare_gap)
            for place in range(len(found)):
                moments[economy, start + k, place] = found[place]
