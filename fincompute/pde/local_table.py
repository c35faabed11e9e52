"""A surface's local variance, summed over time, so that a step of any length reads its exact mean.

With z the price over its forward and w = (z - 1) / (z + 1), the nodes are evenly spaced in w / (|w| + scale).
So they crowd where the paths do and yet reach every price, and finding a place takes no logarithm.
"""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula, routine
from fincompute.device.maths import quotient
from fincompute.device.team import unsigned
from fincompute.pde.timeline import knot_before
from fincompute.surface.local_variance import LocalVariance

CENTRE = 256
REACH = CENTRE + 1
"""A price of 0, or an infinite one, would lie so many nodes from the centre."""
LAST_PLACE = 2 * CENTRE - 1e-3
MOST_SLICES = 48
"""The gap between two expiries takes its share of these by its share of the variance so far."""
LEAST_SLICES = 4


class LocalTable(NamedTuple):
    readings: Array
    totals: Array
    """The variance up to each reading of the clock, at each node."""
    scale: float
    """0 where there is no surface."""


NO_TABLE = LocalTable(np.zeros(1), np.zeros((1, 1)), 0.0)


def tabulate(model: LocalVariance, horizon: float) -> LocalTable:
    """As far as this reading of the clock. No entry depends on how far that is."""
    ends, variances, _ = model.surface.extended(horizon)
    roots = np.sqrt(ends)
    shares = np.diff(variances, prepend=0.0) / variances
    pieces = [np.zeros(1)]
    for gap in range(int(ends.searchsorted(horizon))):
        slices = max(LEAST_SLICES, round(MOST_SLICES * shares[gap]))
        # Local variance changes as fast as the density spreads, which is evenly in the root of time.
        pieces.append(np.linspace(roots[gap], roots[gap + 1], slices + 1)[1:] ** 2)
    readings = np.concatenate(pieces)

    fitted = model.surface.variance
    scale = float(fitted[0] * fitted[-1]) ** 0.25
    offsets = np.arange(-CENTRE, CENTRE + 1)
    nodes = 2 * np.arctanh(scale * offsets / ((1 + scale) * REACH - np.abs(offsets)))
    middles = (readings[1:] + readings[:-1]) / 2
    gains = model.at(middles, np.tile(nodes, (len(middles), 1))) * np.diff(readings)[:, None]
    return LocalTable(readings, np.vstack([np.zeros(len(nodes)), gains.cumsum(axis=0)]), scale)


@routine
def row_of(table: LocalTable, reading: float) -> tuple[int, float]:
    """The row before a reading, and how far it is on the way to the next."""
    row = knot_before(table.readings, reading)
    return row, (reading - table.readings[row]) / (table.readings[row + 1] - table.readings[row])


@formula
def place_of(price: float, forward: float, scale: float) -> float:
    """2.25 is a quarter of the way from node 2 to node 3. Even a NaN has a place in the table."""
    excess = price - forward
    place = CENTRE + REACH * (1.0 + scale) * quotient(excess, abs(excess) + scale * (price + forward))
    return min(place, LAST_PLACE) if place > 0.0 else 0.0


@formula
def total_at(totals: Array, row_and_share: tuple[int, float], place: float) -> float:
    row, share = row_and_share
    early = _across(totals, row, place)
    return early + share * (_across(totals, row + 1, place) - early)


@formula
def _across(totals: Array, row: int, place: float) -> float:
    node = int(place)
    before: float = totals[unsigned(row), unsigned(node)]
    after: float = totals[unsigned(row), unsigned(node + 1)]
    return before + (place - node) * (after - before)
