"""The Black-Scholes vols that give prices, by the secant method within a bracket."""

from typing import NamedTuple

import numpy as np

from fincompute.american.options import Vanillas
from fincompute.american.pricing import prices
from fincompute.device.base import CPU, Device
from fincompute.device.jit import Array
from fincompute.fourier.vols import implied_total_vols
from fincompute.pde import TOLERANCE

LAST_STEP = 1e-7
"""As a share of the vol. The error that is left after it is far smaller."""
ROUGH_STEP = 1e-4
SECANT_STEPS = 20
"""Later steps halve the bracket."""
MOST_STEPS = 60
LEAST_TOTAL_VOL = 1e-7
MOST_TOTAL_VOL = 16.0


class _Search(NamedTuple):
    """For each option whose vol is still sought."""

    rows: Array
    vol: Array
    lower: Array
    upper: Array
    last_vol: Array
    last_miss: Array


@np.errstate(all="ignore")
def implied_vols(
    options: Vanillas,
    price: Array,
    *,
    device: Device = CPU,
    tolerance: float = TOLERANCE,
    last_step: float = LAST_STEP,
) -> Array:
    """The inverse of `prices`. It is NaN if no vol gives the price, or if many do, as at the exercise value.

    It works on the root of a price's excess over its floor, which is nearly linear in vol close to exercise.
    """
    floor = options.least_price
    found = np.where((price == 0) & (floor == 0) & (options.tau > 0), 0.0, np.nan)
    rows = np.flatnonzero((price > floor) & (price < np.inf) & (options.tau > 0))
    target = np.sqrt(price - floor)
    root_tau = np.sqrt(options.tau)
    first = _rough_vols(options, price, device)
    first = np.where(first > 0, first, 2 / root_tau)[rows]
    search = _Search(rows, first, np.zeros(len(rows)), np.full(len(rows), np.inf), first, first)
    for step in range(MOST_STEPS):
        rows, vol, lower, upper, last_vol, last_miss = search
        if not len(rows):
            break
        sought = options.take(rows)
        value = prices(sought, vol, device=device, tolerance=tolerance)
        miss = np.sqrt(np.maximum(value - floor[rows], 0.0)) - target[rows]
        lower = np.where(miss < 0, vol, lower)
        upper = np.where(miss > 0, vol, upper)
        if step:
            guess = vol - miss * (vol - last_vol) / (miss - last_miss)
        else:  # allow for what the rough vol left out
            guess = _rough_vols(sought, 2 * price[rows] - value, device)
        guess = np.where(miss == 0, vol, guess)
        settled = np.abs(guess - vol) <= last_step * vol
        is_sound = settled | ((lower < guess) & (guess < upper) & (step < SECANT_STEPS))
        guess = np.where(is_sound, guess, np.minimum((lower + upper) / 2, 2 * vol))
        settled |= upper - lower <= LAST_STEP * vol
        found[rows[settled]] = guess[settled]
        is_possible = (upper * root_tau[rows] > LEAST_TOTAL_VOL) & (lower * root_tau[rows] < MOST_TOTAL_VOL)
        goes_on = is_possible & ~settled & ~np.isnan(miss)
        search = _Search._make(each[goes_on] for each in (rows, guess, lower, upper, vol, miss))
    return found


def _rough_vols(options: Vanillas, price: Array, device: Device) -> Array:
    """Those of simpler options: with a yield in place of any cash, or else with no early exercise."""
    if options.cash.amount.size:
        return implied_vols(options.with_cash_as_yield(), price, device=device, last_step=ROUGH_STEP)
    spot, strike = options.prepaid()
    time_value = price - np.maximum(np.where(options.is_call, spot - strike, strike - spot), 0.0)
    return np.asarray(implied_total_vols(np.log(strike / spot), time_value / spot) / np.sqrt(options.tau))
