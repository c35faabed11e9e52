"""What a contract looks at, and when."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.montecarlo.contracts.terms import Dates
from fincompute.montecarlo.contracts.underlying import Underlying
from fincompute.montecarlo.statistics import EXTREME, RANGE


class Observation(NamedTuple):
    """One of an autocallable's dates. A level of infinity is never reached."""

    time: float
    call_level: float
    coupon_barrier: float
    coupon: float


class Monitoring(NamedTuple):
    """Contracts with the same monitoring share that work."""

    statistic: int
    underlying: Underlying
    tau: float
    dates: Dates | None
    """None is continuous monitoring. An autocallable's are those of its barrier."""
    side: int = 0
    """1 looks up, to a maximum or a barrier above; -1 looks down."""
    barrier: float = 0.0
    hit: bool = False
    """Whether that barrier was touched before today."""
    terms: tuple[float, ...] = ()
    """What else its statistic reads, such as its past. Levels are log returns from today's."""
    schedule: tuple[Observation, ...] = ()
    function: Callable[..., float | None] | None = None
    fixings: tuple[float, ...] = ()
    """If the function sees each asset: by date that has passed, the share of its initial price of each."""

    def times(self) -> Array:
        """The dates in years; for continuous monitoring, only its end."""
        return times_of(1 if self.dates is None else self.dates, self.tau)

    def schedule_times(self) -> Array:
        return np.array([observation.time for observation in self.schedule])

    @property
    def sees_today(self) -> bool:
        """Whether today's price counts. The extreme of a lookback that has no past starts from it."""
        is_new_lookback = self.statistic in (EXTREME, RANGE) and not self.terms
        return self.dates is None or is_new_lookback or 0 in self.times()[:1]

    @property
    def sees_expiry(self) -> bool:
        return self.dates != () and math.isclose(self.times()[-1], self.tau)


def times_of(dates: Dates, tau: float, start: float = 0.0) -> Array:
    """In years. A count of dates is spread evenly from `start` to `tau`."""
    if dates == 1:
        return np.array([tau])
    if isinstance(dates, int):
        return start + (tau - start) * (np.arange(1, dates + 1) / dates)
    return np.array(dates, float)
