"""The commonest case, one European or digital option under Black-Scholes, with nothing leaving the registers.

It takes the same draws as the general kernel.
"""

from typing import Any, NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula, summation
from fincompute.device.launch import TeamKernel
from fincompute.device.precision import Real, exp
from fincompute.device.team import lanes, leads, team_sum
from fincompute.models.model import Key
from fincompute.montecarlo.draws import QUARTER, TILE, Share, item_range, quarter_normals
from fincompute.montecarlo.moments import CROSS, SHIFT, SQUARES, SUM
from fincompute.montecarlo.payoffs import Claim, payout, read_claim

RUN = 32 * TILE  # a float32 sum of more paths would lose digits


class Terminal(NamedTuple):
    """The final price is spot exp(drift + total_vol z)."""

    spot: Real
    drift: Real
    total_vol: Real
    claim: Claim


@formula
def value(z: Real, option: Terminal) -> Real:
    return payout(option.spot * exp(option.drift + option.total_vol * z), option.claim)


@formula
def deviation(z: Real, option: Terminal, shift: Real, counts: bool) -> Real:
    return value(z, option) - shift if counts else type(z)(0)


def _sums(whole_tiles: bool) -> Any:
    @summation
    def run_sums(key: Key, paths: int, option: Terminal, shift: Real) -> tuple[float, float]:
        real = type(shift)
        total = squares = real(0)
        for lane in lanes(paths // 4 if whole_tiles else QUARTER):
            z = quarter_normals(real, key, lane)
            a = deviation(z[0], option, shift, whole_tiles or lane < paths)
            b = deviation(z[1], option, shift, whole_tiles or lane + QUARTER < paths)
            c = deviation(z[2], option, shift, whole_tiles or lane + 2 * QUARTER < paths)
            d = deviation(z[3], option, shift, whole_tiles or lane + 3 * QUARTER < paths)
            total += (a + b) + (c + d)
            squares += (a * a + b * b) + (c * c + d * d)
        return np.float64(total), np.float64(squares)

    return run_sums


sum_tiles, sum_part_of_tile = _sums(True), _sums(False)


@TeamKernel
def price_terminal(item: int, _slot: int, share: Share, options: Array, sums: Array) -> None:
    """Fill `sums[item]` for the option whose `Terminal` fields are in `options`."""
    option = Terminal(options[0], options[1], options[2], read_claim(options[3:]))
    shift = value(options.dtype.type(0), option)
    start, stop = item_range(share, item)
    whole = stop - stop % TILE
    total = squares = 0.0
    for first in range(start, whole, RUN):
        run = sum_tiles(Key(share.seed, first, 0, 0), min(RUN, whole - first), option, shift)
        total, squares = total + run[0], squares + run[1]
    if whole < stop:
        run = sum_part_of_tile(Key(share.seed, whole, 0, 0), stop - whole, option, shift)
        total, squares = total + run[0], squares + run[1]
    total, squares = team_sum(total), team_sum(squares)
    if leads():
        out = sums[item, 0, 0]
        out[SHIFT], out[SUM], out[SQUARES], out[CROSS] = shift, total, squares, squares
