"""The options that finite differences price."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fincompute.device.jit import Array


class Options(NamedTuple):
    """Calls and puts. Each field but `dates` is a number for all of them, or an array with an entry each."""

    strike: Any
    tau: Any
    """Years to expiry."""
    is_call: Any
    is_american: Any = False
    dates: Sequence[Array | None] | None = None
    """For each option, None or rising years. A barrier is watched on them. Without one, they are when the
    option may be exercised, apart from at expiry."""
    cash: Any = 0.0
    """If it is above 0, the option is a digital that pays this."""
    barrier: Any = 0.0
    side: Any = 0
    """1 for a barrier above, -1 for one below, and 0 for none. A barrier option has no early exercise."""
    knocks_in: Any = False
    rebate: Any = 0.0
    """What a barrier option that ends void pays at expiry."""

    def dated(self) -> dict[int, Array]:
        """The dates of those that have any, by the option's place."""
        listed = enumerate(() if self.dates is None else self.dates)
        return {place: np.asarray(dates, float) for place, dates in listed if dates is not None}

    def margins(self, spots: Array) -> Array:
        """How far in the money these spots are. They have a column an option."""
        return np.asarray(np.where(self.is_call, 1.0, -1.0) * (spots - self.strike))

    def is_beyond(self, spots: Array) -> Array:
        """Whether they touch a barrier."""
        return np.asarray((self.side != 0) & (self.side * (spots - self.barrier) >= 0))

    def taken(self, places: Array) -> "Options":
        """Those at these places, if every field is an array."""
        dates = None if self.dates is None else [self.dates[place] for place in places]
        columns = {name: column[places] for name, column in self._asdict().items() if name != "dates"}
        return Options(**columns, dates=dates)
