"""Calls and puts on the final price, an average or an extreme, with or without a barrier."""

from dataclasses import dataclass, field

from fincompute.montecarlo.contracts.base import KEYED_IF_SET, SIGNS, Contract, Terms, fixed_payment, or_daily
from fincompute.montecarlo.contracts.monitoring import Monitoring, times_of
from fincompute.montecarlo.contracts.terms import Average, BarrierStyle, Dates, Fixings, OptionKind
from fincompute.montecarlo.contracts.underlying import Underlying
from fincompute.montecarlo.payoffs import Claim
from fincompute.montecarlo.statistics import (
    AVERAGE,
    EXTREME,
    FINAL,
    GEOMETRIC_AVERAGE,
    KNOCK_IN,
    KNOCK_OUT,
    RANGE,
)


@dataclass(frozen=True, repr=False)
class European(Contract):
    """A call or put on the price at `tau`."""

    strike: float
    tau: float
    kind: OptionKind = "call"

    def _terms(self, underlying: Underlying, level: float) -> Terms:
        return Monitoring(FINAL, underlying, self.tau, 1), Claim(SIGNS[self.kind], self.strike)


@dataclass(frozen=True, repr=False)
class Digital(Contract):
    """Pays `cash` if the price at `tau` is above the strike, for a call, or below it, for a put."""

    strike: float
    tau: float
    kind: OptionKind = "call"
    cash: float = 1.0

    def _terms(self, underlying: Underlying, level: float) -> Terms:
        claim = Claim(SIGNS[self.kind], self.strike, slope=0.0, cash=self.cash)
        return Monitoring(FINAL, underlying, self.tau, 1), claim


@dataclass(frozen=True, repr=False)
class Asian(Contract):
    """A call or put on the average price.

    Parameters
    ----------
    dates
        Those still to come. They are daily if left out.
    fixings
        The prices on the dates that have passed. Each counts as much as a date to come.
    """

    strike: float
    tau: float
    kind: OptionKind = "call"
    dates: Dates | None = None
    average: Average = "arithmetic"
    fixings: Fixings = field(default=(), kw_only=True, metadata=KEYED_IF_SET)

    def _terms(self, underlying: Underlying, level: float) -> Terms:
        sign = SIGNS[self.kind]
        dates = or_daily(self.dates, self.tau)
        past = [underlying.level_at(fixing) for fixing in self.fixings]
        if self.average == "geometric":
            terms = (len(past), sum(underlying.distance(level, each) for each in past)) if past else ()
            monitoring = Monitoring(GEOMETRIC_AVERAGE, underlying, self.tau, dates, terms=terms)
            return monitoring, Claim(sign, self.strike)
        # The past only moves the strike of an option on the average of the rest.
        lead = sum(past) - len(past) * self.strike
        to_come = len(times_of(dates, self.tau))
        if not to_come:
            return fixed_payment(underlying, self.tau, max(sign * lead / len(past), 0.0))
        claim = Claim(sign, self.strike - lead / to_come, slope=to_come / (to_come + len(past)))
        return Monitoring(AVERAGE, underlying, self.tau, dates), claim


@dataclass(frozen=True, repr=False)
class Barrier(Contract):
    """A European option that touching the barrier knocks in or out. If it ends void, it pays `rebate`.

    Parameters
    ----------
    dates
        When the price is still to be watched. If they are left out, it is all the time from now.
    fixings
        Prices that it has already seen.
    hit
        Whether it has touched the barrier, whatever those show.
    """

    strike: float
    tau: float
    kind: OptionKind = "call"
    barrier: float = field(kw_only=True)
    style: BarrierStyle = field(kw_only=True)
    dates: Dates | None = field(default=None, kw_only=True)
    rebate: float = field(default=0.0, kw_only=True)
    fixings: Fixings = field(default=(), kw_only=True, metadata=KEYED_IF_SET)
    hit: bool = field(default=False, kw_only=True, metadata=KEYED_IF_SET)

    def _terms(self, underlying: Underlying, level: float) -> Terms:
        statistic = KNOCK_OUT if self.style.endswith("out") else KNOCK_IN
        side = 1 if self.style.startswith("up") else -1
        claim = Claim(SIGNS[self.kind], self.strike)
        hit = self.hit or any(side * (underlying.level_at(each) - self.barrier) >= 0 for each in self.fixings)
        if not hit and self.dates != ():
            monitoring = Monitoring(statistic, underlying, self.tau, self.dates, side, self.barrier)
            return monitoring, claim._replace(rebate=self.rebate)
        if hit == (statistic == KNOCK_OUT):
            return fixed_payment(underlying, self.tau, self.rebate)
        return Monitoring(FINAL, underlying, self.tau, 1), claim


@dataclass(frozen=True, repr=False, kw_only=True)
class Lookback(Contract):
    """With a strike, a call on the highest price or a put on the lowest.

    Without one, a call pays the final price less the lowest, and a put the highest less the final.

    Parameters
    ----------
    dates
        When the price is still to be watched. If they are left out, it is all the time from now.
    fixings, extreme
        Prices that it has already seen, or the highest or lowest level so far. With neither, the extreme
        starts from today's price.
    """

    strike: float | None = None
    tau: float
    kind: OptionKind = "call"
    dates: Dates | None = None
    fixings: Fixings = field(default=(), kw_only=True, metadata=KEYED_IF_SET)
    extreme: float | None = field(default=None, kw_only=True, metadata=KEYED_IF_SET)

    def _terms(self, underlying: Underlying, level: float) -> Terms:
        sign = SIGNS[self.kind]
        side = -sign if self.strike is None else sign
        seen = [*map(underlying.level_at, self.fixings), *filter(None, [self.extreme])]
        terms = (max(side * underlying.distance(level, each) for each in seen),) if seen else ()
        monitoring = Monitoring(EXTREME, underlying, self.tau, self.dates, side, terms=terms)
        if self.strike is None:
            return monitoring._replace(statistic=RANGE), Claim(1, 0.0)
        return monitoring, Claim(sign, self.strike)
