"""How widely a jump in a payoff is smoothed, for Greeks.

`payoffs.smooth_step` errs as the fourth power of its width over the spread of the log price, so the width
goes as the root of a Greek's bump, and the two biases fall together.
"""

import math
from collections.abc import Sequence

import numpy as np

from fincompute.device.jit import Array
from fincompute.models.model import Dynamics
from fincompute.montecarlo.contracts import Monitoring
from fincompute.montecarlo.statistics import AUTOCALL

WIDTH = 3.0
"""In standard deviations, at a bump of 1."""
PEAKED = 3.0
"""How many times narrower it is if the law is not lognormal, and so may have a sharp peak."""


def widths(model: Dynamics, times: Array, bump: float) -> Array:
    """In log price, on each date. They go by the spread from the date before, or to the next."""
    gaps = np.diff(model.own_time(times), prepend=0.0)
    gaps[:-1] = np.minimum(gaps[:-1], gaps[1:])
    spreads = np.minimum(min(model.vols().values()) * np.sqrt(gaps), 1.0)
    return np.asarray(WIDTH * math.sqrt(bump) * spreads / (1.0 if model.lognormal else PEAKED))


def sharpness_at(
    times: Array, model: Dynamics, monitoring: Monitoring, kinks: Sequence[float], bump: float
) -> Array:
    """One over the width at these of its dates, or 0 where there is no room to smooth.

    Steps that multiply one another, or a kink at expiry, must not overlap. `kinks` are log distances from the
    barrier. The steps of calls and coupons only add up, so they may.
    """
    watched = monitoring.times() if monitoring.dates is not None else monitoring.schedule_times()
    dates = np.union1d(watched.round(12), monitoring.schedule_times().round(12))
    found = widths(model, dates, bump)
    room = np.full(len(dates), math.inf)
    if monitoring.statistic == AUTOCALL and monitoring.barrier:
        with np.errstate(divide="ignore"):
            calls = np.log([each.call_level / monitoring.barrier for each in monitoring.schedule])
        places = dates.searchsorted(monitoring.schedule_times().round(12))
        room[places] = np.where(np.isin(dates[places], watched.round(12)), np.abs(calls), math.inf)
        room[-1] = min(room[-1], abs(calls[-1] - kinks[0]))
    if monitoring.sees_expiry:
        room[-1] = min([room[-1], *map(abs, kinks)])
    found = np.minimum(found, room / 2)[dates.searchsorted(times.round(12))]
    return np.asarray(np.divide(1.0, found, out=np.zeros(len(found)), where=found > 1e-9))
