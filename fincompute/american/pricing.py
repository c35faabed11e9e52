"""Calls and puts under Black-Scholes, each by the quickest method that suits it.

That is the closed form if early exercise is worthless, finite differences if a cash dividend falls before
expiry, and otherwise the boundary's integral equation. Arrays are on the host, and are not checked: an option
that is invalid, or that misses its tolerance, has NaN.
"""

from typing import Any, NamedTuple

import numpy as np

from fincompute.american.grids import flat_market, premiums_on_grids, value_on_grids
from fincompute.american.kernel import value_without_cash
from fincompute.american.options import Valuation, Vanillas
from fincompute.device.base import CPU, Device
from fincompute.device.jit import Array
from fincompute.pde import TOLERANCE, CashDividends


class Bumps(NamedTuple):
    vol: Any
    """As a share of the vol."""
    rate: Any
    short: Any
    """As a share of the total vol, for the spot, and of the time to the next date, for a theta."""

    @classmethod
    def of(cls, options: Vanillas) -> "Bumps":
        return cls(*np.where(options.sees_cash[:, None], GRID_BUMPS, SMOOTH_BUMPS).T)


SMOOTH_BUMPS = Bumps(vol=3e-4, rate=2e-5, short=2e-3)
GRID_BUMPS = Bumps(vol=0.02, rate=3e-3, short=0.05)
"""A grid's price has small kinks, which wide bumps step over."""
ROUNDING = 1e-14
NO_ROWS = np.empty(0, int)


class Sensitivities(NamedTuple):
    """In the units of `fincompute.greeks`."""

    price: Array
    delta: Array
    gamma: Array
    vega: Array
    theta: Array
    rho: Array


def prices(options: Vanillas, vol: Array, *, device: Device = CPU, tolerance: float = TOLERANCE) -> Array:
    """Each option's price at its own vol.

    Parameters
    ----------
    options, vol
        With one entry an option.
    tolerance
        The error that finite differences are allowed, as a share of the spot.
    """
    return _value(options, vol, device, tolerance).price


def premiums(options: Vanillas, vol: Array, *, device: Device = CPU, tolerance: float = TOLERANCE) -> Array:
    """Each option's price less the European one's. The arguments are those of `prices`."""
    rows, values, premium = _without_grids(options, vol, device)
    if len(rows):
        black = values.price[rows]
        premium[rows] = premiums_on_grids(options.take(rows), vol[rows], black, device, tolerance)
    return premium


def sensitivities(
    options: Vanillas, vol: Array, *, device: Device = CPU, tolerance: float = TOLERANCE
) -> Sensitivities:
    """Prices with their Greeks. Vega and rho are central differences. The arguments are those of `prices`."""
    count = len(vol)
    bumps = Bumps.of(options)
    higher = vol + bumps.vol * np.maximum(vol, 0.01)
    lower = np.maximum(2 * vol - higher, 0.0)
    move = bumps.rate
    bumped = options.repeated(5)._replace(rate=(options.rate + np.outer([0, 0, 0, 1, -1], move)).ravel())
    values = _value(bumped, np.concatenate([vol, higher, lower, vol, vol]), device, tolerance)
    price, at_higher_vol, at_lower_vol, at_higher_rate, at_lower_rate = values.price.reshape(5, count)
    _, delta, gamma, theta = (column[:count] for column in values)
    if options.quoted and len(rows := np.flatnonzero(options.sees_cash)):
        slopes = _quoted_slopes(options.take(rows), vol[rows], price[rows], device, tolerance)
        delta[rows], gamma[rows], theta[rows] = slopes
    vega = (at_higher_vol - at_lower_vol) / (higher - lower)
    return Sensitivities(price, delta, gamma, vega, theta, (at_higher_rate - at_lower_rate) / (2 * move))


def _without_grids(options: Vanillas, vol: Array, device: Device) -> tuple[Array, Valuation, Array]:
    """The rows that need grids; and values and premiums, in which those rows are European and see no cash."""
    if not options.cash.amount.size:
        return NO_ROWS, *value_without_cash(options, vol, device)
    sees_cash = options.sees_cash
    others = options._replace(is_american=options.is_american & ~sees_cash)
    return np.flatnonzero(sees_cash), *value_without_cash(others, vol, device)


def _value(options: Vanillas, vol: Array, device: Device, tolerance: float) -> Valuation:
    """Quoted options that see cash get only their price from this."""
    rows, values, _ = _without_grids(options, vol, device)
    if not len(rows):
        return values
    paying = options.take(rows)
    if options.quoted:
        black = values.price[rows]
        price = black + premiums_on_grids(paying, vol[rows], black, device, tolerance)
        values.price[rows] = np.where(price < paying.payoff * (1 + ROUNDING), paying.payoff, price)
    else:
        solved = value_on_grids(vol[rows], paying, flat_market(paying), device, tolerance)
        for column, on_grid in zip(values, solved, strict=True):
            column[rows] = on_grid
    return values


def spot_bumps(options: Vanillas, vol: Array) -> Array:
    """For differences in the spot."""
    return np.asarray(options.spot * Bumps.of(options).short * np.clip(vol * np.sqrt(options.tau), 1e-3, 1.0))


def _quoted_slopes(
    options: Vanillas, vol: Array, price: Array, device: Device, tolerance: float
) -> tuple[Array, Array, Array]:
    """Delta, gamma and theta with the yields held, where a grid's own would hold the yields without cash."""
    move = spot_bumps(options, vol)
    is_due = options.cash.due_by(options.tau) > 0
    lapse = GRID_BUMPS.short * np.where(is_due, options.cash.tau, np.inf).min(axis=1)
    lapses = np.outer([0, 0, 1, -1], lapse).ravel()
    bumped = options.repeated(4)
    bumped = bumped._replace(
        spot=bumped.spot + np.outer([1, -1, 0, 0], move).ravel(),
        tau=bumped.tau - lapses,
        cash=CashDividends(bumped.cash.tau - lapses[:, None], bumped.cash.due_by(bumped.tau)),
    )
    values = prices(bumped, np.tile(vol, 4), device=device, tolerance=tolerance)
    up, down, later, sooner = values.reshape(4, -1)
    return (up - down) / (2 * move), (up - 2 * price + down) / move**2, (later - sooner) / (2 * lapse)
