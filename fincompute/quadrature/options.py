"""A contract, in the terms that both rules read."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from fincompute.device.jit import Array
from fincompute.montecarlo.contracts import American, Bermudan, Contract, Digital, European
from fincompute.pde.solver import DIGITAL_SIZE

INTEGRATED = (European, Digital, Bermudan, American)
INSTANT = 1e-9
"""Dates that are fewer years apart are one."""


class Option(NamedTuple):
    """With d = sign (level - strike), it pays slope d + cash if d is above 0."""

    sign: float
    strike: float
    slope: float
    cash: float
    members: tuple[int, ...]
    """The assets that it watches."""
    scales: tuple[float, ...]
    """By member: its leg is so many times its price."""
    leader: str | None
    """The level is the best or the worst of the legs, or else their sum."""
    tau: float
    early_dates: tuple[float, ...]
    """Between today and expiry, on which a Bermudan may be exercised."""
    is_american: bool
    is_exercisable_today: bool
    size: float
    """What its tolerance is a share of."""

    @classmethod
    def of(cls, contract: Contract, spots: Sequence[float]) -> Self:
        monitoring, claim = contract.terms(spots)
        underlying = monitoring.underlying
        members = tuple(underlying.members)
        weights = underlying.on if isinstance(underlying.on, tuple) else (1.0,) * len(spots)
        tau = contract.tau
        dates = monitoring.times().tolist() if isinstance(contract, Bermudan) else [tau]
        is_american = isinstance(contract, American)
        return cls(
            claim.sign,
            claim.strike,
            claim.slope,
            claim.cash,
            members,
            tuple(weights[each] / underlying.initial[each] for each in members),
            underlying.on if isinstance(underlying.on, str) else None,
            tau,
            tuple(date for date in dates if INSTANT < date < tau - INSTANT),
            is_american,
            is_american or dates[0] <= INSTANT,
            DIGITAL_SIZE * abs(claim.cash) or underlying.size or underlying.level(spots),
        )

    @property
    def is_european_basket(self) -> bool:
        return not (self.leader or self.early_dates or self.is_exercisable_today)

    @property
    def has_expired(self) -> bool:
        return self.tau <= INSTANT

    @property
    def first_date(self) -> float:
        return self.early_dates[0] if self.early_dates else self.tau

    def payoff(self, legs: Sequence[Array]) -> Array:
        """From an array for each member, on any device."""
        join = {"best": np.maximum, "worst": np.minimum, None: np.add}[self.leader]
        level = reduce(join, legs)
        distance = level - self.strike if self.sign > 0 else self.strike - level
        return np.maximum(distance, 0.0) if self.slope else self.cash * (distance > 0)
