"""The polynomial wealth grid, and Young's (2010) lottery between its points."""

import math
from typing import Any

import numpy as np

from fincompute.device.jit import Array, formula, routine
from fincompute.device.precision import exp, log
from fincompute.device.team import lanes, sync


@formula
def _stretch(index: float) -> float:
    """The paper's spacing, index ** (1 / 0.4): dense near the limit, where the policy bends."""
    return index * index * math.sqrt(index)


def wealth_grid(bottom: float, top: float, points: int) -> Array:
    return bottom + (top - bottom) * np.linspace(0, 1, points) ** 2.5


@routine
def locate(wealth: Array, holdings: Array, positions: Array) -> None:
    """Where holdings lie on the grid: a cell's index plus the fraction of the way through it."""
    bottom, last = wealth[0], len(wealth) - 1
    scale = _stretch(float(last)) / (wealth[last] - bottom)
    for i in lanes(len(holdings)):  # float32 can miss a cell only at its edge, where either side serves
        height = np.float32(max((holdings[i] - bottom) * scale, 1e-30))
        positions[i] = np.int32(exp(np.float32(0.4) * log(height)))
    for i in lanes(len(holdings)):
        cell = positions[i]
        below, above = _stretch(cell), _stretch(cell + 1.0)
        fraction = ((holdings[i] - bottom) * scale - below) / (above - below)
        positions[i] = min(cell + fraction, last * (1 - 1e-15))


@routine
def interpolate(values: Array, positions: Array, out: Array) -> None:
    for i in lanes(len(positions)):
        cell = np.uint32(positions[i])
        out[i] = values[cell] + (positions[i] - cell) * (values[cell + 1] - values[cell])


@formula
def _enter(ledger: Array, cell: Any, lower: float, upper: float) -> None:
    ledger[2 * cell + 1] += lower
    ledger[2 * cell + 2] += upper


@routine
def tally(positions: Array, weights: Array, ledgers: Array, mass: Array) -> None:
    """Split each weight between the two points around its position, which keeps the mean.

    Members add into ledgers of their own, which are zero before and after, so sums have a fixed order. A
    ledger has two entries a point, and a run in one cell is summed first: no addition waits on a store.
    """
    sync()
    for part in lanes(len(ledgers)):
        ledger, run, lower, upper = ledgers[part], np.uint32(0), 0.0, 0.0
        for i in range(part, len(positions), len(ledgers)):
            position, weight = positions[np.uint64(i)], weights[np.uint64(i)]
            cell = np.uint32(position)
            if cell != run:
                _enter(ledger, run, lower, upper)
                run, lower, upper = cell, 0.0, 0.0
            share = weight * (position - cell)
            lower, upper = lower + (weight - share), upper + share
        _enter(ledger, run, lower, upper)
    sync()
    for j in lanes(len(mass)):
        mass[j] = 0.0
    for part in range(len(ledgers)):
        ledger = ledgers[part]
        for j in lanes(len(mass)):
            mass[j] += ledger[2 * j] + ledger[2 * j + 1]
            ledger[2 * j] = ledger[2 * j + 1] = 0.0


def move_mass(mass: Array, wealth: Array, onto: Array) -> Array:
    """Each row of a distribution, on another grid."""
    positions = np.interp(wealth, onto, np.arange(len(onto)))
    cells = np.minimum(positions.astype(int), len(onto) - 2)
    points = np.concatenate([cells, cells + 1])
    shares = np.concatenate([cells + 1 - positions, positions - cells])
    return np.array([np.bincount(points, np.tile(row, 2) * shares, len(onto)) for row in mass])
