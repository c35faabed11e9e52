"""The spot, and how it grows: rates, yields, curves and cash dividends."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.models.curve import Curve


class CashDividends(NamedTuple):
    """At each of these years from now, the spot drops by the amount, or to 0 if it is less.

    The arrays have one row for all options, or a row for each, padded with amounts of 0. An option sees those
    after now and up to its expiry.
    """

    tau: Array
    amount: Array

    @classmethod
    def of(cls, given: Any) -> "CashDividends":
        """From a user's amounts by years from now, such as {0.25: 1.1}."""
        if isinstance(given, CashDividends):
            return given
        try:
            table = np.array(sorted(given.items()), float) if isinstance(given, Mapping) else None
        except (TypeError, ValueError):
            table = None
        if table is None or not np.isfinite(table).all() or (table < 0).any():
            raise InputError(
                "cash_dividends: should be amounts by years from now, neither of them negative, such as "
                f"{{0.25: 1.1, 0.5: 1.1}}, not {given!r:.60}"
            )
        return cls(*table.reshape(-1, 2).T.copy())

    def due_by(self, tau: Array) -> Array:
        """The amounts, with a row for each of these expiries, and 0 for those that it does not see."""
        return np.where((self.tau > 0) & (self.tau <= tau[:, None]), self.amount, 0.0)

    def taken(self, places: Array) -> "CashDividends":
        """For the options at these places."""
        return CashDividends(*(each[places] if each.ndim == 2 and len(each) > 1 else each for each in self))


NO_DIVIDENDS = CashDividends(np.empty(0), np.empty(0))
NO_CURVE = Curve.flat(1.0, 0.0, 0.0)
MOST_PASSES = 1000
"""Each shrinks the error in a carry by about the dividends' share of the spot."""


class Market(NamedTuple):
    """The spot, the rate and the dividend are each a number for all options, or an array."""

    spot: Any
    rate: Any = 0.0
    """Continuously compounded. It adds to the curve's."""
    dividend: Any = 0.0
    """A yield, with the cost of borrowing the asset. It adds to the curve's."""
    curve: Curve | None = None
    """Its forwards are before cash dividends, and its spot is not read."""
    cash_dividends: CashDividends = NO_DIVIDENDS
    escrowed: bool = False
    """Whether a model's vol is that of the spot less the dividends due by expiry, and not of the spot itself.

    A European option's price then follows from its forward alone, which is how a fit reads quotes.
    """

    @classmethod
    def of_fit(cls, curve: Curve, cash_dividends: CashDividends = NO_DIVIDENDS) -> Self:
        """For a curve whose forwards already allow for these dividends. It keeps those at its nodes."""
        amounts = cash_dividends.due_by(curve.nodes)
        if amounts[-1].sum() >= curve.spot:
            raise InputError(f"cash_dividends: they come to more than the spot of {curve.spot:g}")
        # A forward before dividends is the fit's, plus those dividends with their growth since they fell.
        carry = curve
        for _ in range(MOST_PASSES if amounts.any() else 0):
            share = amounts @ np.exp(-carry.growth(cash_dividends.tau)) / curve.spot
            growths = np.log(np.exp(curve.growths) + share * np.exp(carry.growths))
            change = np.abs(growths - carry.growths).max()
            carry = curve._replace(growths=growths)
            if change < 1e-14:
                break
        return cls(curve.spot, 0.0, 0.0, carry, cash_dividends, escrowed=True)

    def growth(self, times: Array) -> Array:
        """ln(forward / spot) before cash dividends. The times' last axis is the options'."""
        flat: Array = (self.rate - self.dividend) * times
        return flat if self.curve is None else flat + self.curve.growth(times)

    def log_discount(self, times: Array) -> Array:
        flat: Array = -self.rate * times
        return flat if self.curve is None else flat + self.curve.log_discount(times)

    def dividends_due(self, tau: Array) -> Array:
        """What the dividends up to each option's expiry take from today's spot."""
        times = np.atleast_2d(self.cash_dividends.tau).T
        return np.asarray(sum(self.cash_dividends.due_by(tau).T * np.exp(-self.growth(times)), 0 * tau))

    def taken(self, places: Array) -> Self:
        """For the options at these places, if the spot, the rate and the dividend are arrays."""
        return self._replace(
            spot=self.spot[places],
            rate=self.rate[places],
            dividend=self.dividend[places],
            cash_dividends=self.cash_dividends.taken(places),
        )
