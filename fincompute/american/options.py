"""Calls and puts in a flat market, as arrays."""

from typing import Any, NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.pde.market import NO_DIVIDENDS, CashDividends

YIELD_STEPS = 6


class Vanillas(NamedTuple):
    """Each array has one entry an option."""

    spot: Array
    strike: Array
    tau: Array
    is_call: Array
    rate: Array
    """The zero rate to the option's expiry."""
    dividend: Array
    """The yield to its expiry, with any fee for borrowing the share."""
    is_american: Any = True
    """For all of them, or by option."""
    cash: CashDividends = NO_DIVIDENDS
    quoted: bool = False
    """Whether the yields already hold the cash, and vols are Black's on the forward, as they are in a fit.

    Cash then changes no European price. If not, it comes on top of the yields, and vols are the spot's.
    """

    def take(self, rows: Any) -> "Vanillas":
        is_american = self.is_american[rows] if np.ndim(self.is_american) else self.is_american
        spot, strike, tau, is_call, rate, dividend = (column[rows] for column in self[:6])
        cash = self.cash.taken(rows)
        return Vanillas(spot, strike, tau, is_call, rate, dividend, is_american, cash, self.quoted)

    def repeated(self, times: int) -> "Vanillas":
        """All of them, and then all of them again."""
        return self.take(np.tile(np.arange(len(self.tau)), times))

    def as_keywords(self) -> dict[str, Any]:
        """For a European pricer."""
        kind = np.where(self.is_call, "call", "put")
        market = {"spot": self.spot, "rate": self.rate, "dividend": self.dividend}
        return {"strike": self.strike, "tau": self.tau, "kind": kind, **market}

    @property
    def payoff(self) -> Array:
        """Of exercise now."""
        return np.maximum(np.where(self.is_call, self.spot - self.strike, self.strike - self.spot), 0.0)

    @property
    def sees_cash(self) -> Array:
        """Whether a cash dividend bears on each option's price."""
        is_due = self.cash.due_by(self.tau).any(axis=1)
        return np.asarray(is_due & (self.is_american | (not self.quoted)))

    @property
    def may_be_exercised(self) -> Array:
        """Whether early exercise might be worth anything, under any model."""
        earned = np.where(self.is_call, self.dividend, self.rate)
        forgone = np.where(self.is_call, self.rate, self.dividend)
        return np.asarray(self.is_american & ((earned > 0) | (earned > forgone) | self.sees_cash))

    @property
    def least_price(self) -> Array:
        """No vol gives less."""
        spot, strike = self.prepaid()
        intrinsic = np.maximum(np.where(self.is_call, spot - strike, strike - spot), 0.0)
        return np.asarray(np.maximum(intrinsic, self.is_american * self.payoff))

    @property
    def most_price(self) -> Array:
        """The price at infinite vol."""
        later = np.where(self.is_call, *self.prepaid())
        return np.asarray(
            np.maximum(later, self.is_american * np.where(self.is_call, self.spot, self.strike))
        )

    def prepaid(self) -> tuple[Array, Array]:
        """What the share and the strike at expiry are worth now."""
        spot = (
            self.spot
            if self.quoted
            else np.maximum(self.spot - self._cash_worth(self.rate - self.dividend)[0], 0)
        )
        return spot * np.exp(-self.dividend * self.tau), self.strike * np.exp(-self.rate * self.tau)

    def with_cash_as_yield(self) -> "Vanillas":
        """Options on the same forwards, which need no grids."""
        dividend = self.dividend if self.quoted else np.log(self.spot / self.prepaid()[0]) / self.tau
        return self._replace(dividend=dividend, cash=NO_DIVIDENDS)

    def yield_without_cash(self) -> Array:
        """The yield which, with the cash on top, gives each option's forward."""
        if not self.quoted:
            return self.dividend
        forward = self.spot * np.exp((self.rate - self.dividend) * self.tau)
        growth = np.log((forward + self.cash.due_by(self.tau).sum(axis=1)) / self.spot) / self.tau
        for _ in range(YIELD_STEPS):  # Newton's, on what the forward and the cash are worth less the spot
            worth, duration = self._cash_worth(growth)
            left = forward * np.exp(-growth * self.tau)
            growth = growth + (left + worth - self.spot) / (left * self.tau + duration)
        return np.asarray(self.rate - growth)

    def _cash_worth(self, growth: Array) -> tuple[Array, Array]:
        """What the cash takes from today's spot, and how fast that falls as the growth rises."""
        worth = self.cash.due_by(self.tau) * np.exp(-growth[:, None] * self.cash.tau)
        return worth.sum(axis=1), (worth * self.cash.tau).sum(axis=1)


class Valuation(NamedTuple):
    """Each has one entry an option."""

    price: Array
    delta: Array
    gamma: Array
    theta: Array
