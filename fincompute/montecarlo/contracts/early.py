"""Calls and puts that may be exercised before expiry."""

from dataclasses import dataclass, field

import numpy as np

from fincompute.montecarlo.contracts.base import SIGNS, Contract, Terms, or_daily
from fincompute.montecarlo.contracts.monitoring import Monitoring
from fincompute.montecarlo.contracts.terms import Dates, OptionKind
from fincompute.montecarlo.contracts.underlying import Underlying
from fincompute.montecarlo.payoffs import Claim
from fincompute.montecarlo.statistics import EXERCISE

FEWEST_LOOKS = 64


@dataclass(frozen=True, repr=False)
class Bermudan(Contract):
    """A call or put that may be exercised on each of the `dates`, and at `tau`."""

    strike: float
    tau: float
    kind: OptionKind = "call"
    dates: Dates = field(kw_only=True)

    def _terms(self, underlying: Underlying, level: float) -> Terms:
        sign = SIGNS[self.kind]
        return Monitoring(EXERCISE, underlying, self.tau, self.dates, sign), Claim(sign, self.strike)


@dataclass(frozen=True, repr=False)
class American(Contract):
    """A call or put that may be exercised at any time. `dates` says only when Monte Carlo looks."""

    strike: float
    tau: float
    kind: OptionKind = "call"
    dates: Dates | None = None

    def _terms(self, underlying: Underlying, level: float) -> Terms:
        sign = SIGNS[self.kind]
        dates = self.dates or int(np.maximum(FEWEST_LOOKS, or_daily(None, self.tau)))
        return Monitoring(EXERCISE, underlying, self.tau, dates, sign), Claim(sign, self.strike)
