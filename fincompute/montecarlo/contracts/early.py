"""Calls and puts that may be exercised before expiry."""

import math
from dataclasses import dataclass, field
from typing import Any

from fincompute.montecarlo.contracts.base import SIGNS, Contract, Terms, or_daily
from fincompute.montecarlo.contracts.monitoring import Monitoring
from fincompute.montecarlo.contracts.terms import Dates, OptionKind
from fincompute.montecarlo.contracts.underlying import Underlying
from fincompute.montecarlo.payoffs import Claim
from fincompute.montecarlo.statistics import EXERCISE, FINAL, ExerciseTerms

FEWEST_LOOKS = 64


@dataclass(frozen=True, repr=False)
class Bermudan(Contract):
    """A call or put that may be exercised on each of the `dates`, and at `tau`.

    Parameters
    ----------
    dates
        How many evenly spaced dates there are, or the dates in years. Today is one only if 0 is listed.
    """

    strike: float
    tau: float
    kind: OptionKind = "call"
    dates: Dates = field(kw_only=True)

    def _terms(self, underlying: Underlying, level: float) -> Terms:
        return _exercised(self, underlying, self.dates, at_any_time=False)


@dataclass(frozen=True, repr=False)
class American(Contract):
    """A call or put that may be exercised at any time, today included.

    Parameters
    ----------
    dates
        When Monte Carlo considers exercise. If left out, it is daily, and at least 64 times.
    """

    strike: float
    tau: float
    kind: OptionKind = "call"
    dates: Dates | None = None

    def _terms(self, underlying: Underlying, level: float) -> Terms:
        daily: Any = self.dates or or_daily(None, self.tau)
        return _exercised(self, underlying, self.dates or max(daily, FEWEST_LOOKS), at_any_time=True)


def _exercised(option: Bermudan | American, underlying: Underlying, dates: Dates, at_any_time: bool) -> Terms:
    """The statistic is the price at expiry for which a forward would pay as much."""
    sign = SIGNS[option.kind]
    if not option.tau:
        return Monitoring(FINAL, underlying, 0.0, 1), Claim(sign, option.strike)
    terms = ExerciseTerms(option.strike, at_any_time)
    monitoring = Monitoring(EXERCISE, underlying, option.tau, dates, sign, terms=terms)
    return monitoring, Claim(sign, option.strike, floor=-math.inf)
