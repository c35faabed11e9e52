"""Given moves of the market, under which a book can be valued."""

from typing import NamedTuple

from fincompute.device.jit import Array


class Moves(NamedTuple):
    """Each has a row for each of the portfolio's symbols, exchange rates too, and a column a scenario."""

    spot: Array
    """Log returns."""
    vol: Array | None = None
    """The log change of every vol on that stock, at a fixed strike."""
    vol_points: Array | None = None
    """What is then added to each of those vols, such as 0.05 for five points. None falls below zero."""
