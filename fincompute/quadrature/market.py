"""Correlated assets under Black-Scholes, and the states from which an option on them is valued."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fincompute.device.jit import Array
from fincompute.models.curve import Curve


class Lognormals(NamedTuple):
    curves: Sequence[Curve]
    """By asset. The first one's discount factors serve them all."""
    vols: Array
    correlation: Array
    rate: float = 0.0
    """Added to every zero rate."""

    @property
    def spots(self) -> Array:
        return np.array([curve.spot for curve in self.curves])

    def only(self, members: Sequence[int]) -> Self:
        if len(members) == len(self.curves):
            return self
        return self._replace(
            curves=[self.curves[each] for each in members],
            vols=self.vols[list(members)],
            correlation=self.correlation[np.ix_(members, members)],
        )

    def growths(self, times: Array) -> Array:
        """ln(forward / spot), with a last axis for the assets."""
        own = np.stack([curve.growth(times) for curve in self.curves], axis=-1)
        return np.asarray(own + self.rate * times[..., None])

    def log_discounts(self, times: Array) -> Array:
        return np.asarray(self.curves[0].log_discount(times) - self.rate * times)


class Starts(NamedTuple):
    """States near today's, by option and start. No grid follows them, so values are smooth in them."""

    moves: Array
    """In the log of each asset's spot, along the last axis."""
    years: Array
    """That have passed."""

    @classmethod
    def today(cls, options: int, assets: int) -> Self:
        return cls(np.zeros((options, 1, assets)), np.zeros((options, 1)))
