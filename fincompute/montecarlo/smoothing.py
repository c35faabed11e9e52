"""How widely a jump in a payoff is smoothed, for Greeks.

`payoffs.smooth_step` errs as the fourth power of its width over that of the density's features. A bump falls
as the fifth root of the paths, so at its power of 5/8 that bias falls as fast as the standard error.
"""

import math
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.models.model import Dynamics
from fincompute.montecarlo.grid import DECIMALS
from fincompute.montecarlo.law import has_transform, narrowness

WIDTH = 5.5
"""In standard deviations, at a bump of 1."""
SKEWED = 0.3
"""The `narrowness` of a law that has no characteristic function, such as that of an index's smile."""


def widths_on(times: Array, model: Dynamics, bump: float) -> Array:
    """In log price. The jumps of the dates to each side are features too, which time rounds off."""
    readings = model.own_time(times)
    gaps = np.diff(readings, prepend=0.0)
    if not (model.vol() and gaps.any()):
        return np.zeros(len(gaps))
    if model.lognormal:
        share = 1.0
    elif has_transform(model):
        spans = np.unique(np.geomspace(gaps[gaps > 0].min(), readings[-1], 3))
        share = min(narrowness(model, span) for span in spans.tolist())
    else:
        share = SKEWED
    gaps[:-1] = np.minimum(gaps[:-1], gaps[1:])
    return np.asarray(WIDTH * bump ** (5 / 8) * share * np.minimum(model.vol() * np.sqrt(gaps), 1.0))


class Sharpness(NamedTuple):
    """One over the widths of a group's steps, or 0 where there is no room to smooth them."""

    barrier: Array
    """By date of its monitoring."""
    schedule: Array
    """By observation."""


def sharpness_of(widths: Array) -> Array:
    return np.asarray(np.divide(1.0, widths, out=np.zeros(len(widths)), where=widths > 1e-9))


def barrier_sharpness(model: Dynamics, times: Array, last_room: float, bump: float) -> Array:
    """On a barrier's dates. The last step must not overlap a strike's kink, which is `last_room` away."""
    widths = widths_on(times, model, bump)
    widths[-1] = min(widths[-1], last_room)
    return sharpness_of(widths)


def note_sharpness(
    model: Dynamics, observed: Array, watched: Array | None, calls: Array, strike: float, bump: float
) -> Sharpness:
    """Of an autocallable, which is observed and has its barrier watched at these times, or else all the time.

    Its call levels and its strike are log returns from the barrier. The loss is the product of the steps at
    the barrier and at the calls, and of a kink at the strike. Those of one date must not overlap.
    """
    widths = widths_on(observed, model, bump)
    is_shared = np.isin(observed.round(DECIMALS), (observed if watched is None else watched).round(DECIMALS))
    widths[is_shared] = np.minimum(widths, np.abs(calls) / 2)[is_shared]
    if math.isfinite(calls[-1]):
        widths[-1] = min(widths[-1], abs(calls[-1] - strike))
    if watched is None or not len(watched):
        return Sharpness(np.empty(0), sharpness_of(widths))

    clear = float(np.abs(calls).min())
    own = widths_on(watched, model, bump)
    # A call on another date overlaps nothing, so the step need only be narrow beside the gap to it.
    floor = 0.0 if np.isfinite(calls[is_shared]).any() else widths.min()
    own = np.minimum(own, max(clear / 3, floor))
    own[-1] = min(own[-1], abs(strike))
    return Sharpness(sharpness_of(own), sharpness_of(widths))
