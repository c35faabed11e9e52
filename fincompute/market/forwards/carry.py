"""The market of each slice, in the form that the American pricer takes."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fincompute.market.arrays import Flags, Floats, Integers

if TYPE_CHECKING:
    from fincompute.american import Vanillas


class Carry(NamedTuple):
    """How the underlying reaches its forward. One entry a slice."""

    tau: Floats
    spot: Floats
    """What an American option is exercised against."""
    forward: Floats
    rate: Floats
    dividend_tau: Floats
    """Years to each cash dividend, a row a slice."""
    dividend_cash: Floats
    """The amount of each, the same for every slice."""

    @property
    def discount(self) -> Floats:
        return np.exp(-self.rate * self.tau)

    def options(self, slices: Integers, strike: Floats, is_call: Flags) -> "Vanillas":
        """Their yields give their forwards, so they hold any cash dividends."""
        from fincompute.american import CashDividends, Vanillas  # European quotes need not wait for it

        dividend = self.rate - np.log(self.forward / self.spot) / self.tau
        spot, tau, rate, dividend = (column[slices] for column in (self.spot, self.tau, self.rate, dividend))
        cash = CashDividends(self.dividend_tau[slices], self.dividend_cash)
        return Vanillas(spot, strike, tau, is_call, rate, dividend, cash=cash, quoted=True)
