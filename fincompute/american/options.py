"""Calls and puts in a flat market, as arrays."""

from typing import Any, NamedTuple

import numpy as np

from fincompute.device.jit import Array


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

    def take(self, rows: Any) -> "Vanillas":
        return Vanillas._make(column[rows] for column in self)

    @property
    def payoff(self) -> Array:
        """Of exercise now."""
        return np.maximum(np.where(self.is_call, self.spot - self.strike, self.strike - self.spot), 0.0)

    def prepaid(self) -> "Vanillas":
        """With the spot and the strike at their present values, so that the payoff is a European's least."""
        spot = self.spot * np.exp(-self.dividend * self.tau)
        return self._replace(spot=spot, strike=self.strike * np.exp(-self.rate * self.tau))
