"""Values that are too slow to compute in every trial, read from tables of two moves each."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, routine
from fincompute.device.launch import TeamKernel
from fincompute.device.precision import quotient
from fincompute.device.team import lanes, unsigned
from fincompute.market.portfolio.positions import AT_HOME
from fincompute.risk.book.drivers import Drivers, convert, drive
from fincompute.risk.vols.rule import LARGEST_MOVE, TRADING_DAYS

VOL_WIDTH = 0.3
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
        width = 3 * np.maximum(vols, LEAST_SPOT_VOL) * np.sqrt(max(days, 1) / TRADING_DAYS)
        return cls(moves, width, np.maximum(3 * width, 1.0))

    @classmethod
    def of_vols(cls, moves: Array) -> "Axis":
        return cls(moves, np.full(len(moves), VOL_WIDTH), np.full(len(moves), LARGEST_MOVE))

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
    """Each trial's place among the nodes."""
    real = out.dtype.type
    drive(drivers, axis.move[table], shocks, out)
    width = axis.width[table]
    middle = real(0.5) * real(nodes - 1)
    stretch = middle * quotient(axis.reach[table] + width, axis.reach[table])
    for i in lanes(len(out)):
        out[i] = middle + min(max(stretch * quotient(out[i], abs(out[i]) + width), -middle), middle)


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
