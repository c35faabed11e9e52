"""What is settled now and not on a grid: expiry, exercise today, a knock-out's rebate, and theta."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.pde.lines import DECAY, DELTA, GAMMA, PRICE, TIED
from fincompute.pde.problems import Problems


class Values(NamedTuple):
    price: Array
    delta: Array
    gamma: Array
    theta: Array
    ladder: Array


def settled(results: Array, problems: Problems, ladder: Array) -> Values:
    """From the grids' results, which an option that has expired need not have."""
    options = problems.options
    market = problems.market
    spots = problems.spots(ladder)
    margins = options.margins(spots)
    payoffs = np.where(options.cash > 0, options.cash * (margins > 0), np.maximum(margins, 0.0))
    has_barrier = options.side != 0
    log_discount = market.log_discount(options.tau)

    values = results[:, PRICE:].T + (has_barrier & ~options.knocks_in) * options.rebate * np.exp(log_discount)
    floors = payoffs * (problems.sees_today & ~has_barrier)
    is_exercised = (floors[0] > 0) & (values[0] <= floors[0] + TIED * options.strike)
    is_void = has_barrier & (options.is_beyond(spots) != options.knocks_in)
    has_expired = options.tau == 0
    values = np.where(has_expired, np.where(is_void, options.rebate, payoffs), np.maximum(values, floors))

    # The equation itself gives theta. Rates are those to expiry, as they are for a European's formula.
    exposure = market.spot * results[:, DELTA]
    carry = (log_discount * values[0] + market.growth(options.tau) * exposure) / options.tau
    theta = 0.0 - carry - results[:, DECAY]

    is_settled = is_exercised | has_expired
    slope = np.where(options.is_call, 1.0, -1.0) * ((margins[0] > 0) & (options.cash == 0) & ~is_void[0])
    delta = np.where(is_settled, slope, results[:, DELTA])
    gamma, theta = np.where(is_settled, 0.0, [results[:, GAMMA], theta])
    return Values(values[0], delta, gamma, theta, values[1:].T)
