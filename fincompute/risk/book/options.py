"""Black's formula for each option in each trial, at the trial's own spot, vol and exchange rate."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula
from fincompute.device.launch import TeamKernel
from fincompute.device.maths import polynomial
from fincompute.device.maths32 import exp32, fitted, quotient32, reciprocal32
from fincompute.device.precision import Real, by_precision, exp
from fincompute.device.team import lanes
from fincompute.fourier.black import MILLS, PEAK_DENSITY, PIVOT, black_time_value
from fincompute.market.portfolio.positions import AT_HOME
from fincompute.risk.book.drivers import Drivers, convert, drive

SCRATCH_ROWS = 4
MILLS_32 = fitted(lambda t: np.polyval(MILLS, t), -1, 1, 10)
FURTHEST_32 = np.float32(11)
"""Standard deviations. Further out the density would be subnormal, which slows a CPU many times."""


class OptionPositions(NamedTuple):
    """All but the stocks and futures in the book's own currency, on the terms that hold at the horizon.

    A share is a call with no strike, and a future is a share less its price in cash.
    """

    position: Array
    """Its place in the portfolio."""
    spot: Array
    vol: Array
    rate: Array
    """These three are places among the `Drivers`."""
    largest_move: Real
    """Of a log vol."""
    value: Array
    """Today's."""
    prepaid_forward: Array
    """If the spot has not moved, and times the quantity held."""
    cash: Array
    log_moneyness: Array
    """Of the strike over the forward."""
    sign: Array
    """1 for a call and -1 for a put."""
    total_vol: Array


@formula
def _share_64(distance: float, total_vol: float) -> float:
    return black_time_value(abs(distance), total_vol)


@formula
def _mills_32(inverse: Real) -> Real:
    """The Mills ratio at a, given 1 / (a + PIVOT)."""
    return inverse * polynomial(np.float32(1) - np.float32(2 * PIVOT) * inverse, MILLS_32)


@formula
def _share_32(distance: Real, total_vol: Real) -> Real:
    """At twice the vector width, with half the terms, and with one division for both tails."""
    half = np.float32(0.5)
    near = min(quotient32(abs(distance), total_vol) - half * total_vol, FURTHEST_32)
    density = exp32(-half * near * near) * np.float32(PEAK_DENSITY)
    near_pivot = abs(near) + np.float32(PIVOT)
    far_pivot = near + total_vol + np.float32(PIVOT)
    inverse = reciprocal32(near_pivot * far_pivot)
    near_tail = density * _mills_32(inverse * far_pivot)
    far_tail = density * _mills_32(inverse * near_pivot)
    return (near_tail if near > 0 else np.float32(1) - near_tail) - far_tail


time_value_share = by_precision(_share_64, _share_32)
"""An option's time value, as a share of the lesser of its forward and its strike."""


@TeamKernel
def add_option_losses(
    slab: int,
    _slot: int,
    options: OptionPositions,
    drivers: Drivers,
    shocks: Array,
    scratch: Array,
    out: Array,
) -> None:
    """`out` has a row for each position, or one for them all."""
    zero = out.dtype.type(0)
    rows = out[slab]
    moves = shocks[slab]
    log_return = scratch[slab, 0]
    growth = scratch[slab, 1]
    vol = scratch[slab, 2]
    worth = scratch[slab, 3]
    limit = options.largest_move
    for held in range(len(options.position)):
        if held == 0 or options.spot[held] != options.spot[held - 1]:
            drive(drivers, options.spot[held], moves, log_return)
            for i in lanes(len(worth)):
                growth[i] = exp(log_return[i])

        moneyness = options.log_moneyness[held]
        total_vol = options.total_vol[held]
        if total_vol > 0:
            drive(drivers, options.vol[held], moves, vol)
            for i in lanes(len(worth)):
                vol[i] = total_vol * exp(min(max(vol[i], -limit), limit))
            for i in lanes(len(worth)):
                worth[i] = time_value_share(moneyness - log_return[i], vol[i])
        else:
            for i in lanes(len(worth)):
                worth[i] = zero

        prepaid = options.prepaid_forward[held]
        cash = options.cash[held]
        sign = options.sign[held]
        strike = exp(moneyness)
        for i in lanes(len(worth)):
            price = worth[i] * min(growth[i], strike) + max(sign * (growth[i] - strike), zero)
            worth[i] = prepaid * price + cash
        if options.rate[held] != AT_HOME:
            convert(drivers, options.rate[held], moves, vol, worth)

        value = options.value[held]
        loss = rows[min(options.position[held], len(rows) - 1)]
        for i in lanes(len(worth)):
            loss[i] += value - worth[i]
