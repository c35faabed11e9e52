"""From each trial's shocks to its losses, with every option priced anew."""

from typing import NamedTuple

import numpy as np

from fincompute.device import maths
from fincompute.device.base import CPU
from fincompute.device.jit import Array, formula, on_gpu, routine
from fincompute.device.launch import TeamKernel
from fincompute.device.maths import polynomial
from fincompute.device.maths32 import EXP_TAIL, exp32
from fincompute.device.precision import Real, by_precision
from fincompute.device.team import lanes, unsigned
from fincompute.risk.book.drivers import Drivers
from fincompute.risk.book.options import SCRATCH_ROWS, OptionPositions, add_option_losses
from fincompute.risk.book.tables import Tables, add_table_losses
from fincompute.risk.slabs import WIDTH, SlabWorkspace, as_matrix


class StockPositions(NamedTuple):
    """An entry a position. Its log return is `scale` times its row of the shocks, plus its drift."""

    position: Array
    """Its place in the portfolio."""
    row: Array
    scale: Real
    drift: Array
    value: Array


class Valuation(NamedTuple):
    stocks: StockPositions
    options: OptionPositions | None = None
    drivers: Drivers | None = None
    tables: tuple[Tables, ...] = ()
    """What they add to the worth of some of the `options`."""

    @property
    def positions(self) -> int:
        return len(self.stocks.position) + (len(self.options.position) if self.options else 0)

    @property
    def has_vols(self) -> bool:
        return self.drivers is not None and len(self.drivers.drift) > self.drivers.first_vol

    def without_vols(self) -> "Valuation":
        """In which only spots, exchange rates and time move."""
        return self._replace(drivers=self.drivers and self.drivers.without_vols())


def portfolio_losses(workspace: SlabWorkspace, valuation: Valuation, shocks: Array, out: Array) -> None:
    """Fill slabs of one row with the whole portfolio's losses."""
    workspace.launch(_sum_stock_losses, len(shocks), valuation.stocks, shocks, out)
    _add_options(workspace, valuation, shocks, out)


def position_losses(workspace: SlabWorkspace, valuation: Valuation, shocks: Array) -> Array:
    """Slabs with a row for each position's losses."""
    stocks = valuation.stocks
    out = workspace.slabs("position losses", len(shocks), valuation.positions, shocks.dtype)
    if valuation.options:
        out.fill(0)
    if len(stocks.position):
        workspace.launch(_each_stock_loss, len(stocks.position), stocks, shocks, out)
    _add_options(workspace, valuation, shocks, out)
    return out


def scenario_losses(valuation: Valuation, shocks: Array) -> Array:
    """Each position's loss in given scenarios, which are the columns."""
    workspace = SlabWorkspace(CPU)
    return as_matrix(position_losses(workspace, valuation, as_slabs(shocks)))[:, : shocks.shape[1]]


def as_slabs(matrix: Array) -> Array:
    """For a CPU, from a matrix with a column a trial. The last slab is filled out with zeros."""
    rows, trials = matrix.shape
    padded = np.zeros((rows, trials + -trials % WIDTH["cpu"]), matrix.dtype)
    padded[:, :trials] = matrix
    return np.ascontiguousarray(padded.reshape(rows, -1, WIDTH["cpu"]).transpose(1, 0, 2))


def _add_options(workspace: SlabWorkspace, valuation: Valuation, shocks: Array, out: Array) -> None:
    _, options, drivers, tables = valuation
    if options:
        scratch = workspace.array("options", (len(shocks), SCRATCH_ROWS, workspace.width), shocks.dtype)
        workspace.launch(add_option_losses, len(shocks), options, drivers, shocks, scratch, out)
        for each in tables:
            workspace.launch(add_table_losses, len(shocks), each, drivers, shocks, scratch, out)


@formula
def _expm1_32(x: Real) -> Real:
    near_zero = x + x * x * polynomial(x, EXP_TAIL)
    further = exp32(x) - np.float32(1)
    return near_zero if abs(x) < np.float32(0.34) else further


expm1 = by_precision(maths.expm1, _expm1_32)


@formula
def _gain(value: Real, scale: Real, drift: Real, shock: Real) -> Real:
    return value * expm1(scale * shock + drift)


@formula
def interpolate(table: Array, place: float) -> Real:
    """A table's value between two entries, or its first or last one outside it."""
    place = min(max(place, 0.0), len(table) - 1.0)
    below = min(int(place), len(table) - 2)
    return table[below] + (place - below) * (table[below + 1] - table[below])


@routine
def _sum_by_trial(slab: int, stocks: StockPositions, shocks: Array, out: Array) -> None:
    """Four shocks are loaded before any is used, so that their waits for memory overlap."""
    _, row, scale, drift, value = stocks
    fours = len(row) // 4
    for i in lanes(out.shape[2]):
        column = shocks[slab, :, i]
        loss = out.dtype.type(0)
        for four in range(fours):
            a = unsigned(4 * four)
            b = unsigned(4 * four + 1)
            c = unsigned(4 * four + 2)
            d = unsigned(4 * four + 3)
            shock_a = column[unsigned(row[a])]
            shock_b = column[unsigned(row[b])]
            shock_c = column[unsigned(row[c])]
            shock_d = column[unsigned(row[d])]
            loss -= _gain(value[a], scale, drift[a], shock_a)
            loss -= _gain(value[b], scale, drift[b], shock_b)
            loss -= _gain(value[c], scale, drift[c], shock_c)
            loss -= _gain(value[d], scale, drift[d], shock_d)
        for extra in range(3):  # a constant count, or the compiler would unroll it into many more registers
            held = unsigned(4 * fours + extra)
            if held < unsigned(len(row)):
                loss -= _gain(value[held], scale, drift[held], column[unsigned(row[held])])
        out[slab, 0, i] = loss


@on_gpu(_sum_by_trial)
@routine
def _sum_by_stock(slab: int, stocks: StockPositions, shocks: Array, out: Array) -> None:
    loss = out[slab, 0]
    for i in lanes(len(loss)):
        loss[i] = 0
    for held in range(len(stocks.row)):
        shock = shocks[slab, stocks.row[held]]
        value = stocks.value[held]
        drift = stocks.drift[held]
        for i in lanes(len(loss)):
            loss[i] -= _gain(value, stocks.scale, drift, shock[i])


@TeamKernel
def _sum_stock_losses(slab: int, _slot: int, stocks: StockPositions, shocks: Array, out: Array) -> None:
    _sum_by_stock(slab, stocks, shocks, out)


@TeamKernel
def _each_stock_loss(held: int, _slot: int, stocks: StockPositions, shocks: Array, out: Array) -> None:
    row = stocks.row[held]
    position = stocks.position[held]
    value = stocks.value[held]
    drift = stocks.drift[held]
    for slab in range(len(shocks)):
        shock = shocks[slab, row]
        loss = out[slab, position]
        for i in lanes(len(loss)):
            loss[i] = -_gain(value, stocks.scale, drift, shock[i])
