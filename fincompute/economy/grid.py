"""The polynomial wealth grid, and Young's (2010) lottery between its points.

A position on the grid is a cell's index plus the fraction of the way through that cell.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fincompute.device.atomics import add_whole
from fincompute.device.jit import Array, cpu_kernel, formula, routine
from fincompute.device.maths import quotient, sqrt
from fincompute.device.precision import exp, log
from fincompute.device.team import lanes, unsigned

POPULATION = 2.0**62
"""Households are tallied in whole numbers, this many in all, so that the order of a sum cannot matter."""


class WealthGrid(NamedTuple):
    bottom: float
    scale: float
    """Wealth above the bottom, times this, is the `_stretch` of its index."""
    highest_position: float


@lru_cache(maxsize=8)
def _unit_grid(points: int) -> Array:
    return np.linspace(0, 1, points) ** 2.5


def wealth_grids(bottom: Array, top: Array, points: int) -> Array:
    """A row for each bottom and top."""
    return np.asarray(bottom[:, None] + (top - bottom)[:, None] * _unit_grid(points))


@formula
def _stretch(index: float) -> float:
    """The paper's spacing, index ** (1 / 0.4): dense near the limit, where the policy bends."""
    return index * index * sqrt(index)


@formula
def grid_of(wealth: Array) -> WealthGrid:
    last = len(wealth) - 1
    scale = quotient(_stretch(float(last)), wealth[unsigned(last)] - wealth[0])
    return WealthGrid(wealth[0], scale, last * (1 - 1e-15))


@formula
def _cell_of(grid: WealthGrid, holding: float) -> float:
    """In float32, which can miss a cell only at its edge, where either side serves."""
    height = np.float32(max((holding - grid.bottom) * grid.scale, 1e-30))
    return float(np.int32(exp(np.float32(0.4) * log(height))))


@formula
def _position_in(grid: WealthGrid, cell: float, holding: float) -> float:
    below = _stretch(cell)
    fraction = quotient((holding - grid.bottom) * grid.scale - below, _stretch(cell + 1.0) - below)
    return min(cell + fraction, grid.highest_position)


@formula
def position_of(grid: WealthGrid, holding: float) -> float:
    return _position_in(grid, _cell_of(grid, holding), holding)


@routine
def locate(grid: WealthGrid, holdings: Array, positions: Array) -> None:
    """`position_of` each holding, in a loop for each precision, as a CPU's vectors want."""
    for i in lanes(len(holdings)):
        positions[i] = _cell_of(grid, holdings[i])
    for i in lanes(len(holdings)):
        positions[i] = _position_in(grid, positions[i], holdings[i])


@formula
def value_at(values: Array, position: float) -> float:
    cell = np.uint32(position)
    value: float = values[cell] + (position - cell) * (values[cell + 1] - values[cell])
    return value


@formula
def bisect(rising: Array, value: float) -> int:
    """The cell that holds the value, or else the nearest. Every value takes as many steps."""
    cell = 0
    span = len(rising) - 1
    while span > 1:
        half = span >> 1
        cell += half if rising[unsigned(cell + half)] <= value else 0
        span -= half
    return cell


@formula
def split(counts: Array, cell: int, fraction: float, weight: float) -> None:
    """Split a share of the population between the ends of a cell, which keeps the mean."""
    upper = np.int64(weight * POPULATION * fraction)
    add_whole(counts, cell, np.int64(weight * POPULATION) - upper)  # type: ignore[arg-type]
    add_whole(counts, cell + 1, upper)  # type: ignore[arg-type]


@formula
def tally(counts: Array, position: float, weight: float) -> None:
    cell = np.uint32(position)
    split(counts, cell, position - cell, weight)  # type: ignore[arg-type]


@routine
def collect(counts: Array, mass: Array) -> None:
    """Turn each row of finished tallies into shares of the population, and empty it for the next."""
    for e in range(len(mass)):
        row = counts[e]
        shares = mass[e]
        for j in lanes(len(row)):
            shares[j] = row[j] * (1 / POPULATION)
            row[j] = 0


@formula
def position_among(wealth: Array, holding: float) -> float:
    """Exactly, and within the grid's ends."""
    cell = bisect(wealth, holding)
    fraction: float = (holding - wealth[cell]) / (wealth[cell + 1] - wealth[cell])
    return min(cell + min(max(fraction, 0.0), 1.0), (len(wealth) - 1) * (1 - 1e-15))


@cpu_kernel
def move_mass(mass: Array, wealth: Array, onto: Array, out: Array) -> None:
    """Add each economy's rows of a distribution to `out`, which lies on another grid."""
    for economy in range(len(mass)):
        for j in range(wealth.shape[1]):
            position = position_among(onto[economy], wealth[economy, j])
            cell = int(position)
            for row in range(mass.shape[1]):
                out[economy, row, cell] += mass[economy, row, j] * (cell + 1 - position)
                out[economy, row, cell + 1] += mass[economy, row, j] * (position - cell)


@cpu_kernel
def resample(values: Array, wealth: Array, onto: Array, out: Array) -> None:
    """Each economy's rows of a function of wealth, on another grid."""
    for economy in range(len(values)):
        for j in range(onto.shape[1]):
            position = position_among(wealth[economy], onto[economy, j])
            for row in range(values.shape[1]):
                out[economy, row, j] = value_at(values[economy, row], position)


def on_grids(kernel: Any, values: Array, wealth: Array, onto: Array) -> Array:
    """`move_mass` or `resample`, for an array with any axes between those of the economies and the grid."""
    rows = np.ascontiguousarray(values).reshape(len(values), -1, values.shape[-1])
    out = np.zeros((*rows.shape[:2], onto.shape[1]))
    kernel(rows, np.ascontiguousarray(wealth), onto, out)
    return out.reshape(*values.shape[:-1], -1)
