"""Contracts on the returns from each date to the next: cliquets and variance swaps."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.montecarlo.contracts.base import TRADING_DAYS, Contract, Terms, or_daily
from fincompute.montecarlo.contracts.monitoring import Monitoring, times_of
from fincompute.montecarlo.contracts.terms import Dates, Fixings
from fincompute.montecarlo.contracts.underlying import Underlying
from fincompute.montecarlo.payoffs import Claim
from fincompute.montecarlo.statistics import CLIPPED_RETURNS, SQUARED_RETURNS, ReturnTerms

POINTS = 100
"""In a vol of 1."""
HIGHEST_VOL = 5.0
LONGEST_WEEKEND = 6 / 365
"""Dates that lie further apart than this, on average, are not daily."""


class OnReturns(Contract):
    """The first return to come begins at the last fixing, at today's price, or at that of a later `start`."""

    tau: float
    dates: Dates | None
    start: float
    fixings: Fixings

    def levels(self) -> tuple[float, float]:
        return math.nan, math.nan

    def _check(self) -> None:
        if self.start and self.fixings:
            raise InputError("start cannot lie ahead if it has fixings")
        first_end = self.dates[0] if self.dates and isinstance(self.dates, tuple) else self.tau
        if self.start >= first_end and self.dates != () and not self.fixings:
            raise InputError(
                f"dates are the ends of its returns, so they must come after its start at {self.start:g}"
            )

    def _past_returns(self, underlying: Underlying) -> Array:
        """Their logs."""
        return np.diff(np.log([underlying.level_at(fixing) for fixing in self.fixings]))

    def _monitoring(
        self, statistic: int, underlying: Underlying, level: float, dates: Dates, terms: ReturnTerms
    ) -> Monitoring:
        if self.fixings:
            terms = terms._replace(last=underlying.distance(level, underlying.level_at(self.fixings[-1])))
        if self.start:
            dates = (self.start, *times_of(dates, self.tau, self.start).tolist())
            terms = terms._replace(has_started=0.0)
        return Monitoring(statistic, underlying, self.tau, dates, terms=terms)


@dataclass(frozen=True, repr=False)
class Cliquet(OnReturns):
    """Pays, at `tau`, the notional times the sum of the returns from each date to the next.

    Parameters
    ----------
    dates
        The ends of the periods that are still to end.
    local_floor, local_cap
        Limits on each return, such as -0.02 and 0.02. By default there are none.
    global_floor, global_cap
        Limits on their sum.
    start
        The years until the first period begins.
    fixings
        The prices at the start, and on the dates that have passed since. Without any, it starts today.
    """

    tau: float
    dates: Dates
    _: KW_ONLY
    local_floor: float | None = None
    local_cap: float | None = None
    global_floor: float | None = None
    global_cap: float | None = None
    notional: float = 100.0
    start: float = 0.0
    fixings: Fixings = ()

    def _check(self) -> None:
        super()._check()
        if (self.local_floor or 0.0) < -1:
            raise InputError(f"local_floor is a return, such as -0.02, so it cannot be {self.local_floor:g}")
        for scope in ("local", "global"):
            floor, cap = self._limits(scope)
            if floor > cap:
                raise InputError(f"{scope}_floor of {floor:g} is above its {scope}_cap of {cap:g}")

    def _limits(self, scope: str) -> tuple[float, float]:
        floor = getattr(self, f"{scope}_floor")
        cap = getattr(self, f"{scope}_cap")
        return -math.inf if floor is None else floor, math.inf if cap is None else cap

    def _terms(self, underlying: Underlying, level: float) -> Terms:
        lowest, highest = self._limits("local")
        floor, cap = self._limits("global")
        accrued = float(np.expm1(self._past_returns(underlying)).clip(lowest, highest).sum())
        terms = ReturnTerms(accrued, cap, lowest, highest)
        monitoring = self._monitoring(CLIPPED_RETURNS, underlying, level, self.dates, terms)
        return monitoring, Claim(1, 0.0, floor=floor, slope=self.notional)


@dataclass(frozen=True, repr=False)
class VarianceSwap(OnReturns):
    """Pays, at `tau`, the variance notional times the realised variance less the square of the strike.

    Realised variance is 252 times the mean of the squared log returns. No mean return is taken off.

    Parameters
    ----------
    strike
        A vol, such as 0.2.
    dates
        The ends of the returns that are still to end. They are daily if left out.
    vega_notional
        About what it pays for each vol point above the strike. It is 1 unless `variance_notional` is given.
    variance_notional
        What it pays for each squared vol point: the vega notional over twice the strike in points.
    cap
        The most that the realised vol counts for, as a multiple of the strike. Single stocks' is often 2.5.
    days_a_year
        What takes the place of 252. For a new swap whose dates are not daily, it is their number in a year.
    start
        The years until the first return begins.
    fixings
        The prices at the start, and on the dates that have passed since. Without any, it starts today.
    realised_vol, realised_returns
        The vol of so many returns, which came before the first of the `fixings`.
    """

    strike: float
    tau: float
    dates: Dates | None = None
    _: KW_ONLY
    vega_notional: float | None = None
    variance_notional: float | None = None
    cap: float | None = None
    days_a_year: float | None = None
    start: float = 0.0
    fixings: Fixings = ()
    realised_vol: float | None = None
    realised_returns: int | None = None

    @property
    def variance_amount(self) -> float:
        """What it pays for each unit of variance, as in 0.2 squared."""
        if self.variance_notional:
            return self.variance_notional * POINTS**2
        return (self.vega_notional or 1.0) * POINTS / (2 * self.strike)

    def _check(self) -> None:
        super()._check()
        for name, vol in (("strike", self.strike), ("realised_vol", self.realised_vol or 0.0)):
            if vol > HIGHEST_VOL:
                raise InputError(f"{name} is a vol, so {vol:g} points are {vol / POINTS:g}")
        if self.vega_notional and self.variance_notional:
            raise InputError("vega_notional and variance_notional say the same thing, so give only one")
        if not self.strike and (self.cap or not self.variance_notional):
            raise InputError("strike can be 0 only with a variance_notional, and with no cap")
        if (self.realised_vol is None) != (self.realised_returns is None):
            raise InputError("realised_vol and realised_returns go together: the vol so far, and its returns")
        if self.start and self.realised_returns:
            raise InputError("start cannot lie ahead if it has realised_returns")
        if self.dates == () and len(self.fixings) < 2 and not self.realised_returns:
            raise InputError("dates and fixings give it no return")
        has_past = self.fixings[1:] or self.realised_returns
        if has_past and not self.days_a_year and self._usual_frequency() != TRADING_DAYS:
            raise InputError(
                "dates are not daily, so give days_a_year: 52 for weekly returns, 12 for monthly"
            )

    def _usual_frequency(self) -> float:
        times = times_of(self.dates or (), self.tau, self.start)
        gap = (times[-1] - self.start) / len(times) if len(times) else 0.0
        return float(1 / gap) if gap > LONGEST_WEEKEND else TRADING_DAYS

    def _terms(self, underlying: Underlying, level: float) -> Terms:
        frequency = self.days_a_year or self._usual_frequency()
        dates = or_daily(self.dates, self.tau - self.start, frequency)
        past = self._past_returns(underlying)
        earlier = self.realised_returns or 0
        accrued = float(past @ past) + (self.realised_vol or 0.0) ** 2 * earlier / frequency
        years = (earlier + len(past) + len(times_of(dates, self.tau))) / frequency
        strike = self.strike**2 * years
        terms = ReturnTerms(accrued, self.cap**2 * strike if self.cap else math.inf)
        monitoring = self._monitoring(SQUARED_RETURNS, underlying, level, dates, terms)
        return monitoring, Claim(1, strike, floor=-math.inf, slope=self.variance_amount / years)
