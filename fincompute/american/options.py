"""Calls and puts in a flat market, as arrays."""

from typing import Any, NamedTuple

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
