"""The commonest case, one European or digital option under Black-Scholes, in as few instructions as may be.

It takes the same draws as the general kernel.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from fincompute.device.jit import Array, formula, on_gpu, summation
from fincompute.device.launch import TeamKernel
from fincompute.device.normals import box_muller
from fincompute.device.precision import Real, exp
from fincompute.device.team import lanes, leads, team_sum
from fincompute.models.model import Key
from fincompute.montecarlo.draws import TILE, Share, draw_row, item_range, quarter_uniforms
from fincompute.montecarlo.moments import CROSS, SHIFT, SQUARES, SUM
from fincompute.montecarlo.payoffs import Claim, payout, read_claim

RUN = 32 * TILE  # a float32 sum of more paths would lose digits
Sums: TypeAlias = tuple[float, float]


class Terminal(NamedTuple):
    """The final price is spot exp(drift + total_vol z)."""

    spot: Real
    drift: Real
    total_vol: Real
    claim: Claim


@formula
def value(z: Real, option: Terminal) -> Real:
    return payout(option.spot * exp(option.drift + option.total_vol * z), option.claim)


@summation
def sum_in_registers(key: Key, paths: int, option: Terminal, shift: Real) -> Sums:
    """Over whole tiles, the sums of the payoffs' deviations from `shift`, and of their squares."""
    real = type(shift)
    total = squares = real(0)
    for lane in lanes(paths // 4):
        a, b, c, d = quarter_uniforms(real, key, lane)
        (a, b), (c, d) = box_muller(a, b), box_muller(c, d)
        a, b = value(a, option) - shift, value(b, option) - shift
        c, d = value(c, option) - shift, value(d, option) - shift
        total += (a + b) + (c + d)
        squares += (a * a + b * b) + (c * c + d * d)
    return np.float64(total), np.float64(squares)


@summation
def sum_row(normals: Array, option: Terminal, shift: Real) -> Sums:
    total = squares = type(shift)(0)
    for i in lanes(len(normals)):
        deviation = value(normals[i], option) - shift
        total, squares = total + deviation, squares + deviation * deviation
    return np.float64(total), np.float64(squares)


@on_gpu(formula(lambda _row: True))
@formula
def keeps_to_registers(row: Array) -> bool:
    """In float64, a CPU is faster in several short loops over a row."""
    return row.itemsize == 4


@TeamKernel
def price_terminal(item: int, slot: int, share: Share, options: Array, rows: Array, sums: Array) -> None:
    """Fill `sums[item]` for the option whose `Terminal` fields are in `options`."""
    option = Terminal(options[0], options[1], options[2], read_claim(options[3:]))
    real = options.dtype.type
    shift = real(value(real(0), option))
    start, stop = item_range(share, item)
    row, total, squares = rows[slot], 0.0, 0.0
    while start < stop:
        key, paths = Key(share.seed, start, 0, 0), min(RUN, (stop - start) // TILE * TILE)
        if paths and keeps_to_registers(row):
            run = sum_in_registers(key, paths, option, shift)
        else:
            paths = min(TILE, stop - start)
            draw_row(key, False, row)
            run = sum_row(row[:paths], option, shift)
        start, total, squares = start + paths, total + run[0], squares + run[1]
    total, squares = team_sum(total), team_sum(squares)
    if leads():
        out = sums[item, 0, 0]
        out[SHIFT], out[SUM], out[SQUARES], out[CROSS] = shift, total, squares, squares
