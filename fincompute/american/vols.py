"""The Black-Scholes vols of American prices, by the secant method within a bracket."""

from collections.abc import Callable

import numpy as np

from fincompute.american.options import Vanillas
from fincompute.american.pricing import prices
from fincompute.device.base import CPU, Device
from fincompute.device.jit import Array
from fincompute.fourier.vols import implied_total_vols

LAST_STEP = 1e-7
"""As a share of the vol. The error that is left after it is far smaller."""
MOST_STEPS = 60
TOTAL_VOLS = (1e-7, 16.0)
"""A price that needs a total vol outside these has none."""


def implied_vols(options: Vanillas, price: Array, *, device: Device = CPU) -> Array:
    """NaN where no vol gives the price, or where many do, as when it is the value of exercise now."""
    floor = np.maximum(options.payoff, options.prepaid().payoff)
    return search(lambda rows, vol: prices(options.take(rows), vol, device=device), options, price, floor)


def european_vols(options: Vanillas, price: Array) -> Array:
    prepaid = options.prepaid()
    time_value = (price - prepaid.payoff) / prepaid.spot
    return np.asarray(
        implied_total_vols(np.log(prepaid.strike / prepaid.spot), time_value) / np.sqrt(options.tau)
    )


@np.errstate(all="ignore")
def search(price_at: Callable[[Array, Array], Array], options: Vanillas, price: Array, floor: Array) -> Array:
    """The vols at which `price_at(rows, vols)` gives these prices, which no vol brings below `floor`.

    It works on the root of a price's excess over its floor, which is nearly linear in vol beside the boundary.
    """
    found = np.where((price == 0) & (floor == 0) & (options.tau > 0), 0.0, np.nan)
    rows = np.flatnonzero((price > floor) & (price < np.inf) & (options.tau > 0))
    least, most = np.divide.outer(TOTAL_VOLS, np.sqrt(options.tau))
    target = np.sqrt(price - floor)
    vol = european_vols(options, price)[rows]
    vol = np.where(vol > 0, vol, most[rows] / 8)
    lower = np.zeros(len(rows))
    upper = np.full(len(rows), np.inf)
    last_vol = last_miss = None
    for _ in range(MOST_STEPS):
        if not len(rows):
            break
        value = price_at(rows, vol)
        miss = np.sqrt(np.maximum(value - floor[rows], 0.0)) - target[rows]
        lower = np.where(miss < 0, vol, lower)
        upper = np.where(miss > 0, vol, upper)
        if last_vol is None:  # take off the premium that the first vol gave
            guess = european_vols(options.take(rows), 2 * price[rows] - value)
        else:
            guess = vol - miss * (vol - last_vol) / (miss - last_miss)
        guess = np.where(miss == 0, vol, guess)
        settled = np.abs(guess - vol) <= LAST_STEP * vol
        inside = settled | ((lower < guess) & (guess < upper))
        guess = np.where(inside, guess, np.minimum((lower + upper) / 2, 2 * vol))
        settled |= upper - lower <= LAST_STEP * vol
        found[rows[settled]] = guess[settled]
        going = ~settled & ~np.isnan(miss) & (upper > least[rows]) & (lower < most[rows])
        rows, lower, upper, last_vol, last_miss, vol = (
            each[going] for each in (rows, lower, upper, vol, miss, guess)
        )
    return found
