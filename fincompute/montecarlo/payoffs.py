"""What a claim pays on a statistic of the path."""

import math
from typing import NamedTuple, Self

from fincompute.device.jit import Array, formula, routine
from fincompute.device.precision import Real
from fincompute.device.team import lanes
from fincompute.montecarlo.columns import TILE


class Claim(NamedTuple):
    """With d = sign (statistic - strike), it pays slope max(d, floor), and `cash` if d is above the floor."""

    sign: float
    strike: float
    floor: float = 0.0
    slope: float = 1.0
    cash: float = 0.0
    rebate: float = 0.0
    """What it pays in place of that, if a barrier makes it void."""
    sharpness: float = 0.0
    """That of the `smooth_step` at which `cash` is paid."""

    @classmethod
    def fixed(cls, amount: float) -> Self:
        return cls(1, 0.0, -math.inf, 0.0, amount)

    @property
    def is_fixed(self) -> bool:
        return self.slope == 0 and self.floor == -math.inf


AMOUNTS = slice(Claim._fields.index("slope"), Claim._fields.index("sharpness"))
"""The fields of a `Claim` that are in money."""


@formula
def smooth_step(room: Real, sharpness: Real) -> Real:
    """1 if there is room, and else 0. With a sharpness, it turns from one to the other within 1 / that of 0.

    Its slope is a kernel of the fourth order, whose second moment is 0. So it overshoots a little, and in
    return moves a mean only as the fourth power of its width.
    """
    real = type(room)
    u = min(max(room * sharpness, real(-1)), real(1))
    square = u * u
    odd = u * (real(105) + square * (real(-175) + square * (real(147) - real(45) * square)))
    hard = real(1) if room > real(0) else real(0)
    return real(0.5) + odd * real(1 / 64) if sharpness > real(0) else hard


@formula
def payout(statistic: Real, claim: Claim) -> Real:
    distance = claim.sign * (statistic - claim.strike)
    return claim.slope * claim.floor if distance <= claim.floor else claim.slope * distance + claim.cash


@formula
def read_claim(fields: Array) -> Claim:
    return Claim(fields[0], fields[1], fields[2], fields[3], fields[4], fields[5], fields[6])


@routine
def pay(fields: Array, statistics: Array, alive: Array, out: Array) -> None:
    claim = read_claim(fields)
    one = out.dtype.type(1)
    if claim.sharpness:  # a digital, which has no barrier
        for i in lanes(TILE):
            out[i] = claim.cash * smooth_step(claim.sign * (statistics[i] - claim.strike), claim.sharpness)
        return
    for i in lanes(TILE):
        out[i] = alive[i] * payout(statistics[i], claim) + (one - alive[i]) * claim.rebate


@routine
def extrapolate(order: int, coarse: Array, fine: Array) -> None:
    """Richardson's rule, path by path, for an error of the first or second order in the step."""
    weight = fine.dtype.type(1 if order == 1 else 1 / 3)
    for i in lanes(TILE):
        fine[i] += weight * (fine[i] - coarse[i])
