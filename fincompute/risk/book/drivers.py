"""The moves on which options and foreign positions depend, each a weighted sum of a trial's shocks."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, routine
from fincompute.device.precision import exp
from fincompute.device.team import lanes


class VolWeights(NamedTuple):
    """For each of a book's vols, the rows of the shocks that add up to its move, and their weights."""

    row: Array
    weight: Array


class Drivers(NamedTuple):
    """A row a move: the log return of each stock or exchange rate, and then the log change of each vol."""

    row: Array
    weight: Array
    drift: Array
    first_vol: int

    @classmethod
    def of(cls, rows: Array, scale: float, drift: Array, vols: VolWeights, dtype: str) -> "Drivers":
        """Log returns are `scale` times these rows of the shocks, plus `drift`."""
        stocks = len(rows)
        terms = vols.row.shape[1]
        shape = stocks + len(vols.row), terms | 1  # `drive` takes one term, and then pairs
        out = cls(np.zeros(shape, np.int64), np.zeros(shape, dtype), np.zeros(shape[0], dtype), stocks)
        out.row[:stocks, 0] = rows
        out.weight[:stocks, 0] = scale
        out.drift[:stocks] = drift
        out.row[stocks:, :terms] = vols.row
        out.weight[stocks:, :terms] = vols.weight
        return out

    def without_vols(self) -> "Drivers":
        weight = self.weight.copy()
        weight[self.first_vol :] = 0
        return self._replace(weight=weight)


@routine
def drive(drivers: Drivers, move: int, shocks: Array, out: Array) -> None:
    """One of the moves, in each of a slab's trials."""
    drift = drivers.drift[move]
    row = drivers.row[move]
    weight = drivers.weight[move]
    first = shocks[row[0]]
    first_weight = weight[0]
    for i in lanes(len(out)):
        out[i] = drift + first_weight * first[i]
    for term in range(1, len(row), 2):  # two at a time, which halves the passes
        one = shocks[row[term]]
        other = shocks[row[term + 1]]
        one_weight = weight[term]
        other_weight = weight[term + 1]
        if one_weight != 0 or other_weight != 0:
            for i in lanes(len(out)):
                out[i] += one_weight * one[i] + other_weight * other[i]


@routine
def convert(drivers: Drivers, rate: int, shocks: Array, spare: Array, worth: Array) -> None:
    """From today's exchange rate to each trial's."""
    drive(drivers, rate, shocks, spare)
    for i in lanes(len(worth)):
        worth[i] *= exp(spare[i])
