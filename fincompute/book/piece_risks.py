"""The Greeks of pieces, as differences of their values."""

import numpy as np

from fincompute.book.pieces import Holdings, Shocks, methods_of, piece_values
from fincompute.book.risks import Request, Risks
from fincompute.book.underlyings import Underlying
from fincompute.device.base import Device
from fincompute.device.jit import Array

# Each bump has a size for a price that is exact to rounding, for one that is smooth, and for one from a grid.
SPOT_BUMPS = (2e-3, 2e-2, 5e-2)
"""As shares of the standard deviation at expiry."""
VOL_BUMPS = (1e-5, 1e-4, 2e-3)
RATE_BUMPS = (1e-5, 2e-5, 5e-4)
TIME_BUMPS = (1e-6, 1e-4, 2e-3)
"""As shares of the time left."""
COARSEST = 1.0
"""A tolerance that refines no grid, so that all scenarios have the same one."""
TYPICAL_VOL = 0.2
SHORTEST_TAU = 1e-6
BASE, TIME, SPOT, VOL, RATE, DIVIDEND, GRID = 0, 1, 2, 4, 6, 8, 10
"""The first scenario of each kind. From the spot's on, they move up and then down."""


def add_piece_risks(
    risks: Risks, holdings: Holdings, leg: Array, underlying: Underlying, request: Request, device: Device
) -> None:
    """Of holdings on this one underlying, each with its trade's `leg`. If it raises, none is added."""
    pieces, weight, trade = holdings
    prices = weight * piece_values(pieces, underlying, Shocks(), device)[:, 0]
    if request.wants_greeks:
        _add_greeks(risks, holdings, leg, underlying, request, device)
    risks.method[trade], errors = methods_of(pieces, underlying)
    np.add.at(risks.price, trade, prices)
    np.add.at(risks.error, trade, errors * np.abs(weight))
    is_struck = pieces.is_option & (pieces.tau > 0)
    risks.log_moneyness[leg[is_struck]] = np.log(pieces.strike / underlying.forward(pieces.tau))[is_struck]


def _add_greeks(
    risks: Risks, holdings: Holdings, leg: Array, underlying: Underlying, request: Request, device: Device
) -> None:
    pieces, weight, trade = holdings
    shocks = _shocks(holdings, underlying, request)
    values = weight[:, None] * piece_values(pieces, underlying, shocks, device, COARSEST)
    changes = values - values[:, [BASE]]

    def slope(moves: Array, up: int) -> Array:
        return np.asarray((changes[:, up] - changes[:, up + 1]) / (moves[:, up] - moves[:, up + 1]))

    bend = np.where(pieces.is_option, changes[:, SPOT] + changes[:, SPOT + 1], 0.0)
    gamma = bend / (shocks.spot[:, SPOT] - 1) ** 2
    np.add.at(risks.delta, leg, slope(shocks.spot, SPOT))
    np.add.at(risks.own_gamma, leg, gamma)
    np.add.at(risks.gamma, trade, gamma)
    np.add.at(risks.vega, (leg, request.tenor_of(pieces.tau)), slope(shocks.vol, VOL))
    np.add.at(risks.rho, trade, slope(shocks.rate, RATE))
    np.add.at(risks.dividend_rho, leg, slope(shocks.dividend, DIVIDEND))
    np.add.at(risks.theta, trade, changes[:, TIME] / shocks.years[:, TIME])
    np.add.at(risks.shocked, trade, changes[:, GRID:])


def _shocks(holdings: Holdings, underlying: Underlying, request: Request) -> Shocks:
    pieces = holdings.pieces
    tau = np.maximum(pieces.tau, SHORTEST_TAU)
    is_spread = np.bincount(holdings.trade)[holdings.trade] > 1
    roughness = np.where(pieces.is_american, 1 + (underlying.dropped(tau) < 0), is_spread)
    factors, vol_moves = request.grid
    shocks = Shocks(*np.zeros((len(Shocks._fields), len(tau), GRID + len(factors))))
    for moves, up, sizes in (
        (shocks.spot, SPOT, np.take(SPOT_BUMPS, roughness) * TYPICAL_VOL * np.sqrt(tau)),
        (shocks.vol, VOL, np.take(VOL_BUMPS, roughness)),
        (shocks.rate, RATE, np.take(RATE_BUMPS, roughness)),
        (shocks.dividend, DIVIDEND, np.take(RATE_BUMPS, roughness)),
    ):
        moves[:, up : up + 2] = np.outer(sizes, [1, -1])
    shocks.spot[:, :GRID] += 1
    shocks.spot[:, GRID:] = factors
    shocks.vol[:, GRID:] = vol_moves
    years = np.minimum(np.take(TIME_BUMPS, roughness) * tau, underlying.ex_dates.min(initial=np.inf) / 10)
    shocks.years[:, TIME] = years
    shocks.reading[:, TIME] = years * request.pace(underlying, tau)
    return shocks
