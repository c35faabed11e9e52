"""The Greeks of pieces, as differences of their values."""

import numpy as np

from fincompute.book.pieces import Holdings, Shocks, methods_of, piece_values
from fincompute.book.risks import Request, Risks
from fincompute.book.underlyings import Underlying
from fincompute.device.base import Device
from fincompute.device.jit import Array

SPOT_BUMPS = (2e-3, 2e-2)
"""As shares of the standard deviation at expiry: where a price is exact to rounding, and where it is not."""
OTHER_BUMPS = (1e-6, 1e-4)
"""Of a vol or a rate, or as a share of the time left."""
TYPICAL_VOL = 0.2
SHORTEST_TAU = 1e-6
BASE, UP, DOWN, VOL, RATE, DIVIDEND, TIME, GRID = range(8)
"""The scenarios. Those of the grid come last."""


def add_piece_risks(
    risks: Risks, holdings: Holdings, leg: Array, underlying: Underlying, request: Request, device: Device
) -> None:
    """Of holdings on this one underlying, each of which has its trade's `leg`."""
    pieces, weight, trade = holdings
    shocks = _shocks(holdings, underlying, request) if request.wants_greeks else Shocks()
    values = weight[:, None] * piece_values(pieces, underlying, shocks, device)
    risks.method[trade], errors = methods_of(pieces, underlying)
    np.add.at(risks.price, trade, values[:, BASE])
    np.add.at(risks.error, trade, errors * np.abs(weight))
    is_struck = pieces.is_option & (pieces.tau > 0)
    risks.log_moneyness[leg[is_struck]] = np.log(pieces.strike / underlying.forward(pieces.tau))[is_struck]
    if not request.wants_greeks:
        return
    changes = values - values[:, [BASE]]
    move = shocks.spot[:, UP] - 1
    gamma = np.where(pieces.is_option, changes[:, UP] + changes[:, DOWN], 0.0) / move**2
    np.add.at(risks.delta, leg, (changes[:, UP] - changes[:, DOWN]) / (2 * move))
    np.add.at(risks.own_gamma, leg, gamma)
    np.add.at(risks.gamma, trade, gamma)
    np.add.at(risks.vega, (leg, request.tenor_of(pieces.tau)), changes[:, VOL] / shocks.vol[:, VOL])
    np.add.at(risks.rho, trade, changes[:, RATE] / shocks.rate[:, RATE])
    np.add.at(risks.dividend_rho, leg, changes[:, DIVIDEND] / shocks.dividend[:, DIVIDEND])
    np.add.at(risks.theta, trade, changes[:, TIME] / shocks.years[:, TIME])
    np.add.at(risks.shocked, trade, changes[:, GRID:])


def _shocks(holdings: Holdings, underlying: Underlying, request: Request) -> Shocks:
    pieces = holdings.pieces
    tau = np.maximum(pieces.tau, SHORTEST_TAU)
    is_rough = pieces.is_american | (np.bincount(holdings.trade)[holdings.trade] > 1)
    spot_bump = np.take(SPOT_BUMPS, is_rough) * TYPICAL_VOL * np.sqrt(tau)
    bump = np.take(OTHER_BUMPS, is_rough)
    factors, vol_moves = request.grid
    shocks = Shocks(*np.zeros((len(Shocks._fields), len(tau), GRID + len(factors))))
    shocks.spot[:, :GRID] = 1.0
    shocks.spot[:, UP] += spot_bump
    shocks.spot[:, DOWN] -= spot_bump
    shocks.spot[:, GRID:] = factors
    shocks.vol[:, GRID:] = vol_moves
    shocks.vol[:, VOL] = shocks.rate[:, RATE] = shocks.dividend[:, DIVIDEND] = bump
    shocks.years[:, TIME] = bump * tau
    shocks.reading[:, TIME] = bump * tau * request.pace(underlying, tau)
    return shocks
