"""Values that are too slow to compute in every trial, read from tables of two moves each."""

from typing import NamedTuple

import numpy as np

from fincompute.core.times import TRADING_DAYS
from fincompute.device.jit import Array, routine
from fincompute.device.launch import TeamKernel
from fincompute.device.precision import quotient
from fincompute.device.team import lanes, unsigned
from fincompute.market.portfolio.positions import AT_HOME
from fincompute.risk.book.drivers import Drivers, convert, drive
from fincompute.risk.vols.rule import LARGEST_MOVE, tenor_scale

REACH = 15
"""Standard deviations of a move. A wider table would be less exact where trials lie."""
USUAL_VOL_MOVE = 0.05
LEAST_SPOT_REACH = 0.5
LEAST_SPOT_VOL = 0.15


class Axis(NamedTuple):
    """An entry a table. Its nodes lie evenly in m / (|m| + width), and so crowd where the move m is small."""

    move: Array
    """Its place among the `Drivers`."""
    width: Array
    reach: Array
    """The outermost nodes' move. A larger one is read there."""

    @classmethod
    def of_spots(cls, moves: Array, vols: Array, days: int) -> "Axis":
        deviation = np.maximum(vols, LEAST_SPOT_VOL) * np.sqrt(max(days, 1) / TRADING_DAYS)
        return cls(moves, 3 * deviation, np.clip(REACH * deviation, LEAST_SPOT_REACH, 1 + 6 * deviation))

    @classmethod
    def of_vols(cls, moves: Array, tau: Array, days: int) -> "Axis":
        deviation = USUAL_VOL_MOVE * tenor_scale(tau, days) * np.sqrt(max(days, 1))
        reach = np.minimum(REACH * deviation, LARGEST_MOVE)
        return cls(moves, reach / 3, reach)

    def reaching(self, largest: Array | None) -> "Axis":
        """Out to the largest moves of the `Drivers`, if those are known."""
        if largest is None:
            return self
        reach = np.maximum(largest[self.move], self.width / 3)
        return Axis(self.move, np.maximum(self.width, reach / 4), reach)

    def nodes(self, count: int) -> Array:
        """With a row a table. The middle one of an odd count is no move."""
        even = np.outer(self.reach / (self.reach + self.width), np.linspace(-1, 1, count))
        nodes: Array = self.width[:, None] * even / (1 - np.abs(even))
        return nodes


class Tables(NamedTuple):
    """Each adds to a position's worth at the horizon, at today's exchange rate."""

    position: Array
    rate: Array
    down: Axis
    across: Axis
    worth: Array
    """By table, by the node down, and by the node across."""

    def astype(self, dtype: str) -> "Tables":
        down, across = (Axis(move, *np.array(sizes, dtype)) for move, *sizes in (self.down, self.across))
        return self._replace(down=down, across=across, worth=np.ascontiguousarray(self.worth, dtype))


@routine
def _locate(axis: Axis, table: int, nodes: int, drivers: Drivers, shocks: Array, out: Array) -> None:
    """Each trial's place among the nodes: the one below, plus its share of the way to the next."""
    real = out.dtype.type
    drive(drivers, axis.move[table], shocks, out)
    width = axis.width[table]
    middle = real(0.5) * real(nodes - 1)
    unreached = middle * quotient(axis.reach[table] + width, axis.reach[table])  # an infinite move's place
    for i in lanes(len(out)):
        even = min(max(unreached * quotient(out[i], abs(out[i]) + width), -middle), middle)
        below = real(min(int(middle + even), nodes - 2)) - middle
        stretch = quotient(unreached - abs(below + real(1)), unreached - abs(even))
        out[i] = middle + below + stretch * (even - below)


@TeamKernel
def add_table_losses(
    slab: int, _slot: int, tables: Tables, drivers: Drivers, shocks: Array, scratch: Array, out: Array
) -> None:
    """`out` has a row for each position, or one for them all."""
    real = out.dtype.type
    rows = out[slab]
    down = scratch[slab, 0]
    across = scratch[slab, 1]
    worth = scratch[slab, 2]
    _, height, breadth = tables.worth.shape
    for table in range(len(tables.position)):
        _locate(tables.down, table, height, drivers, shocks[slab], down)
        _locate(tables.across, table, breadth, drivers, shocks[slab], across)
        nodes = tables.worth[table]
        for i in lanes(len(worth)):
            row = min(max(int(down[i]), 0), height - 2)
            column = min(max(int(across[i]), 0), breadth - 2)
            share = across[i] - real(column)
            left = unsigned(column)
            right = unsigned(column + 1)
            above = nodes[unsigned(row), left]
            above += share * (nodes[unsigned(row), right] - above)
            below = nodes[unsigned(row + 1), left]
            below += share * (nodes[unsigned(row + 1), right] - below)
            worth[i] = above + (down[i] - real(row)) * (below - above)
        if tables.rate[table] != AT_HOME:
            convert(drivers, tables.rate[table], shocks[slab], down, worth)
        loss = rows[min(tables.position[table], len(rows) - 1)]
        for i in lanes(len(worth)):
            loss[i] -= worth[i]
