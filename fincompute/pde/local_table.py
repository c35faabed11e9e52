"""A surface's local variance, summed over time, so that a step of any length reads its exact mean."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula
from fincompute.device.maths import quotient
from fincompute.device.team import unsigned
from fincompute.surface.local_variance import LocalVariance

CENTRE = 256
REACH = CENTRE + 1
"""Nodes are evenly spaced in x / (|x| + scale), where an infinite x would lie so many from the centre."""
LAST_PLACE = 2 * CENTRE - 1e-3
MOST_SLICES = 48
"""The gap between two expiries takes its share of these by its share of the variance so far."""
LEAST_SLICES = 4


class LocalTable(NamedTuple):
    readings: Array
    totals: Array
    """The variance up to each reading of the clock, at each node in x = ln(price / forward)."""
    scale: float


NO_TABLE = LocalTable(np.zeros(1), np.zeros((1, 1)), 0.0)


def tabulate(model: LocalVariance, horizon: float) -> LocalTable:
    """As far as this reading of the clock. No entry depends on how far that is."""
    ends, variances, _ = model.surface.extended(horizon)
    shares = np.diff(variances, prepend=0.0) / variances
    pieces = [np.zeros(1)]
    for gap in range(max(ends.searchsorted(horizon), 1)):
        slices = max(LEAST_SLICES, round(MOST_SLICES * shares[gap]))
        # Local variance changes as fast as the density spreads, which is evenly in the root of time.
        pieces.append(np.linspace(*np.sqrt(ends[gap : gap + 2]), slices + 1)[1:] ** 2)
    readings = np.concatenate(pieces)

    fitted = model.surface.variance
    scale = 2 * float(fitted[0] * fitted[-1]) ** 0.25
    offsets = np.arange(-CENTRE, CENTRE + 1)
    nodes = np.tile(scale * offsets / (REACH - np.abs(offsets)), (len(readings) - 1, 1))
    gains = model.at((readings[1:] + readings[:-1]) / 2, nodes) * np.diff(readings)[:, None]
    return LocalTable(readings, np.vstack([np.zeros(len(offsets)), gains.cumsum(axis=0)]), scale)


@formula
def place_of(x: float, scale: float) -> float:
    """2.25 is a quarter of the way from node 2 to node 3. Even a NaN has a place in the table."""
    place = CENTRE + REACH * quotient(x, abs(x) + scale)
    return min(place, LAST_PLACE) if place > 0.0 else 0.0


@formula
def total_at(totals: Array, row: int, row_share: float, place: float) -> float:
    """This share of the way from a row to the next."""
    node = int(place)
    share = place - node
    early = _across(totals, row, node, share)
    return early + row_share * (_across(totals, row + 1, node, share) - early)


@formula
def _across(totals: Array, row: int, node: int, share: float) -> float:
    before: float = totals[unsigned(row), unsigned(node)]
    after: float = totals[unsigned(row), unsigned(node + 1)]
    return before + share * (after - before)
