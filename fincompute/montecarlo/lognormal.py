"""The commonest case, one European or digital option under Black-Scholes, in as few instructions as may be.

It takes the same draws as the general kernel.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from fincompute.device.jit import Array, formula, on_gpu, routine, summation
from fincompute.device.launch import TeamKernel
from fincompute.device.maths import LN2
from fincompute.device.precision import Real, exp2
from fincompute.device.team import lanes, leads, team_sum
from fincompute.models.model import Key
from fincompute.montecarlo.columns import TILE
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.draws import PathRange, draw_lane, draw_row, item_range
from fincompute.montecarlo.moments import CROSS, SHIFT, SQUARES, SUM
from fincompute.montecarlo.payoffs import Claim, payout, read_claim

RUN = 32 * TILE  # a float32 sum of more paths would lose digits
Sums: TypeAlias = tuple[float, float]


class Terminal(NamedTuple):
    """The final price is spot 2^(drift + total_vol z), so both of those are in units of ln 2."""

    spot: Real
    drift: Real
    total_vol: Real
    claim: Claim


def terminal_fields(asset: Asset, tau: float, claim: Claim, dtype: str) -> Array:
    """Those of the `Terminal` for a claim on this asset."""
    model, curve = asset
    total_vol = model.vol() * math.sqrt(tau)
    drift = curve.growth(tau) - total_vol**2 / 2
    return np.array([curve.spot, drift / LN2, total_vol / LN2, *claim], dtype)


@formula
def final_price(z: Real, option: Terminal) -> Real:
    return option.spot * exp2(option.drift + option.total_vol * z)


@formula
def value(z: Real, option: Terminal) -> Real:
    return payout(final_price(z, option), option.claim)


@summation
def sum_in_registers(key: Key, paths: int, option: Terminal, shift: Real) -> Sums:
    """Over whole tiles, the sums of the payoffs' deviations from `shift`, and of their squares."""
    real = type(shift)
    total = squares = real(0)
    for lane in lanes(paths // 4):
        z = draw_lane(real, key, False, lane)
        a = value(z[0], option) - shift
        b = value(z[1], option) - shift
        c = value(z[2], option) - shift
        d = value(z[3], option) - shift
        total += (a + b) + (c + d)
        squares += (a * a + b * b) + (c * c + d * d)
    return np.float64(total), np.float64(squares)


@routine
def price_row(option: Terminal, row: Array) -> None:
    """From normals to final prices."""
    for i in lanes(TILE):
        row[i] = final_price(row[i], option)


@summation
def sum_row(prices: Array, claim: Claim, shift: Real) -> Sums:
    total = squares = type(shift)(0)
    for i in lanes(len(prices)):
        deviation = payout(prices[i], claim) - shift
        total += deviation
        squares += deviation * deviation
    return np.float64(total), np.float64(squares)


@on_gpu(formula(lambda _row: True))
@formula
def keeps_to_registers(row: Array) -> bool:
    """In float64, a CPU is faster in several short loops over a row."""
    return row.itemsize == 4


@TeamKernel
def price_terminal(item: int, slot: int, paths: PathRange, fields: Array, rows: Array, sums: Array) -> None:
    """Fill `sums[item]` for the option whose `Terminal` has these fields. Every item has the same shift."""
    real = fields.dtype.type
    option = Terminal(fields[0], fields[1], fields[2], read_claim(fields[3:]))
    shift = real(value(real(0), option))
    start, stop = item_range(paths, item)
    row = rows[slot]
    total = squares = 0.0
    while start < stop:
        key = Key(paths.seed, start, 0, 0)
        count = min(RUN, (stop - start) // TILE * TILE)
        if count and keeps_to_registers(row):
            run_total, run_squares = sum_in_registers(key, count, option, shift)
        else:
            count = min(TILE, stop - start)
            draw_row(key, False, row)
            price_row(option, row)
            run_total, run_squares = sum_row(row[:count], option.claim, shift)
        start += count
        total += run_total
        squares += run_squares
    total = team_sum(total)
    squares = team_sum(squares)
    if leads():
        out = sums[item, 0, 0]
        out[SHIFT] = shift
        out[SUM] = total
        out[SQUARES] = out[CROSS] = squares
