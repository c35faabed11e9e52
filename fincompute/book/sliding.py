"""A surface's local vol, for scenarios whose clocks slide its expiries past the time steps."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from fincompute.device.jit import Array
from fincompute.montecarlo.local_vol import LocalVol
from fincompute.montecarlo.tables import nodes_for

Tables: TypeAlias = dict[Any, Array]
DECIMALS = 11
"""Readings that differ only by the rounding of a clock are the same."""


@dataclass(frozen=True, repr=False)
class SlidingLocalVol(LocalVol):
    """A step takes the mean of the local variance on each side of any expiry, so prices move smoothly."""

    tables: Tables = field(default_factory=dict, compare=False)
    """What has been read, which one trade's scenarios share: most differ only in their curves or clocks."""

    def at(self, readings: Array, log_moneyness: Array) -> Array:
        places = (
            each.round(DECIMALS).tobytes()
            for each in (readings, log_moneyness[:, :: log_moneyness.shape[1] - 1])
        )
        key = (self.surface.shape.tobytes(), self.stretch, log_moneyness.shape, *places)
        if key not in self.tables:
            self.tables[key] = super().at(readings, log_moneyness)
        return self.tables[key]

    def breaks(self, reading: float) -> Array:
        return np.empty(0)

    def local_variances(self, dt: Array) -> Array:
        ends = np.append(0.0, dt.cumsum())
        expiries = self.surface.extended(ends[-1])[0][1:]
        edges = np.sort(np.append(ends, expiries[expiries < ends[-1] - 10.0**-DECIMALS]))
        lengths = np.diff(edges)
        steps = np.minimum(ends.searchsorted(edges[:-1], side="right") - 1, len(dt) - 1)
        gains = np.zeros_like(nodes := nodes_for(self.scales(dt)))
        np.add.at(gains, steps, lengths[:, None] * self.at(edges[:-1] + lengths / 2, nodes[steps]))
        return np.asarray(gains / dt[:, None])
