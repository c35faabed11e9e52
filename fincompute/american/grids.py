"""Calls and puts by finite differences, for cash dividends and for models other than Black-Scholes."""

from typing import Any

import numpy as np

from fincompute import pde
from fincompute.american.options import Valuation, Vanillas
from fincompute.core.statuses import Status
from fincompute.device.base import Device
from fincompute.device.jit import Array


def flat_market(options: Vanillas) -> pde.Market:
    dividend = options.yield_without_cash() if options.cash.amount.size else options.dividend
    return pde.Market(options.spot, options.rate, dividend, None, options.cash, escrowed=options.quoted)


def value_on_grids(
    model: Any, options: Vanillas, market: pde.Market, device: Device, tolerance: float, greeks: bool = True
) -> Valuation:
    """Under vols, or any other model that `pde` takes. An option that misses the tolerance has NaN."""
    contracts = pde.Options(options.strike, options.tau, options.is_call, options.is_american)
    solution = pde.solve(model, contracts, market, device, tolerance=tolerance, greeks=greeks)
    values = (solution.price, solution.delta, solution.gamma, solution.theta)
    return Valuation(*np.where(solution.status == Status.OK.value, values, np.nan))


def premiums_on_grids(options: Vanillas, vol: Array, black: Array, device: Device, tolerance: float) -> Array:
    """The American less the European price, whose grids' errors mostly cancel.

    If the options are quoted, the premium will be added to Black's price, and leaves no error where they are
    exercised.
    """
    both = options.repeated(2)._replace(is_american=np.repeat([True, False], len(vol)))
    values = value_on_grids(np.tile(vol, 2), both, flat_market(both), device, tolerance)
    american, european = values.price.reshape(2, -1)
    premium = american - european
    if options.quoted:
        payoff = options.payoff
        premium = np.clip(premium, payoff - black, 2 * american - payoff - black)
    return np.asarray(np.maximum(premium, 0.0) * options.is_american)
