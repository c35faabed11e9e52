"""The rule for whatever no history of vols shows.

A move is the log change in the vol at a fixed strike and expiry. It is kept in the units of an option of
three months, and `tenor_scale` carries it to any other tenor and horizon.
"""

import numpy as np

from fincompute.core.times import TRADING_DAYS
from fincompute.device.jit import Array, cpu_kernel

USUAL_TENOR = 0.25
SHORTEST_TENOR = 2 / 365
"""A shorter option's vol moves as this one's."""
TENOR_POWER = 0.4
LARGEST_MOVE = 1.5

LEVERAGE = -0.03
"""The move for each standard deviation of the stock's return."""
TURMOIL = 0.01
USUAL_SIZE = 0.8
"""A return that is larger than this many standard deviations, either way, raises vols by `TURMOIL` each."""

NOISES = 3
"""For each underlying: of its vols' level, of their twist with tenor, and of their skew."""
# They are Student's t with four degrees of freedom, and these are their standard deviations.
LEVEL_NOISE = 0.035
TWIST_NOISE = 0.02
"""For each unit of log tenor beyond those that the history quotes."""
SKEW_NOISE = 0.012
"""For each standard deviation of moneyness beyond the quoted strikes, up to `NOISY_MONEYNESS`."""
NOISY_MONEYNESS = 2.0
COMMON_WEIGHT = 0.45**0.5
OWN_WEIGHT = 0.55**0.5
"""Of the level's noise, which so has a correlation of 0.45 between stocks."""

DECAY = 0.94
FEWEST_CHANGES = 10
"""What a series needs before its own vol is known."""


def tenor_scale(tau: Array, days: int = 1) -> Array:
    """How far a day's news moves the vol of these options, as a root mean square over a horizon's days.

    News moves the variance at a later time by a power of the wait. So it counts for less in a long option,
    and it has partly faded by the end of a long horizon.
    """
    waits = np.arange(max(days, 1)) / TRADING_DAYS
    distinct, places = np.unique(tau, return_inverse=True)
    left = np.maximum(distinct - waits[-1], SHORTEST_TENOR)[:, None]
    share = ((left + waits) ** (1 - TENOR_POWER) - waits ** (1 - TENOR_POWER)) / left
    scale: Array = USUAL_TENOR**TENOR_POWER * np.sqrt((share**2).mean(axis=1))
    return scale[places]


def expected_moves(surprises: Array) -> Array:
    """Given days' returns, in standard deviations."""
    moves: Array = LEVERAGE * surprises + TURMOIL * (np.abs(surprises) - USUAL_SIZE)
    return moves


def twist_noise(tau: Array, quoted: Array | float = USUAL_TENOR) -> Array:
    """`quoted` is the nearest tenor whose move is known."""
    noise: Array = TWIST_NOISE * np.log(tau / quoted)
    return noise


def skew_noise(moneyness: Array, quoted: Array | float = 0.0) -> Array:
    """`quoted` is the nearest moneyness whose move is known."""
    own, known = (np.clip(each, -NOISY_MONEYNESS, NOISY_MONEYNESS) for each in (moneyness, quoted))
    noise: Array = SKEW_NOISE * (own - known)
    return noise


def surprises_of(log_returns: Array) -> Array:
    """Each return over its stock's vol on the eve, with a row a stock. One that is not known is zero."""
    vols = running_vols(np.ascontiguousarray(log_returns))[:, :-1]
    is_known = (vols > 0) & np.isfinite(log_returns)
    surprises: Array = np.divide(log_returns, vols, out=np.zeros(vols.shape), where=is_known)
    return surprises


@cpu_kernel
def running_vols(changes: Array) -> Array:
    """Each row's exponentially weighted vol, on the eve of each day and after the last. At first it is 0."""
    vols = np.zeros((changes.shape[0], changes.shape[1] + 1))
    for row in range(len(changes)):
        squares = 0.0
        weight = 0.0
        seen = 0
        for day, change in enumerate(changes[row]):
            if abs(change) > 0.0:  # neither missing, nor a day on which nothing traded
                squares = DECAY * squares + change * change
                weight = DECAY * weight + 1.0
                seen += 1
            vols[row, day + 1] = np.sqrt(squares / weight) if seen >= FEWEST_CHANGES else 0.0
    return vols
