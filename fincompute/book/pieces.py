"""Whatever needs no more than the forwards and the smile: stocks, futures, calls and puts, and their sums.

An American option is its European price and the premium for early exercise at that price's implied vol, which
is how its quotes were read.
"""

from typing import Any, NamedTuple

import numpy as np

from fincompute import american, pde
from fincompute.book.underlyings import FOURIER_TOLERANCE, INSTANT, LEAST_VOL_SHARE, Underlying
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.fourier.vols import black_time_values
from fincompute.surface import Surface

AMERICAN_TOLERANCE = 1e-6
"""As a share of the spot, like the other methods' tolerances."""
LINEAR_METHODS = {"stock": "spot", "future": "forward", "forward": "forward", "cash": "discounting"}


class Pieces(NamedTuple):
    """An entry each."""

    kind: Array
    """`call`, `put`, or a key of `LINEAR_METHODS`. A future's value is its price."""
    strike: Array
    tau: Array
    is_american: Array
    vol: Array
    """It and the rates are its own, or NaN for the market's."""
    rate: Array
    dividend: Array

    @property
    def is_option(self) -> Array:
        return np.asarray((self.kind == "call") | (self.kind == "put"))

    def take(self, rows: Any) -> "Pieces":
        return Pieces._make(column[rows] for column in self)


class Holdings(NamedTuple):
    """A trade of quantity one is the sum of its pieces, each times its weight."""

    pieces: Pieces
    weight: Array
    trade: Array


class Shocks(NamedTuple):
    """Each broadcasts to a row a piece and a column a scenario."""

    spot: Any = 1.0
    """A factor."""
    vol: Any = 0.0
    """It and the rest are added."""
    rate: Any = 0.0
    dividend: Any = 0.0
    years: Any = 0.0
    reading: Any = 0.0
    """How much of the model's clock passes in those years."""


def piece_values(
    pieces: Pieces, underlying: Underlying, shocks: Shocks, device: Device, tolerance: float = pde.TOLERANCE
) -> Array:
    """A row a piece, and a column a scenario. The tolerance is for finite differences."""
    strike, tau = pieces.strike[:, None], pieces.tau[:, None]
    shocks = Shocks(*np.broadcast_arrays(*shocks, tau)[:-1])
    own = np.array([pieces.rate, pieces.dividend])[..., None]
    rate, dividend = np.where(np.isnan(own), underlying.curve.zero_rates(tau), own)
    rate = rate + shocks.rate
    left = np.maximum(tau - shocks.years, 0.0)
    spot = underlying.spot * shocks.spot
    growth = (rate - dividend - shocks.dividend) * left + underlying.dropped(tau)
    forward = spot * np.exp(growth)
    discount = np.exp(-rate * left)
    kind = pieces.kind[:, None]
    values: Array = np.select(
        [kind == "stock", kind == "future", kind == "cash", kind == "put"],
        [spot, forward, discount, discount * (strike - forward)],
        discount * (forward - strike),
    )
    if not (rows := pieces.is_option).any():
        return values

    options = pieces.take(rows)
    log_moneyness = np.log(strike[rows] / forward[rows])
    root = np.sqrt(left[rows])
    total_vol = _total_vols(options, underlying, shocks.reading[rows], root, log_moneyness, device)
    total_vol = np.maximum(total_vol + shocks.vol[rows] * root, LEAST_VOL_SHARE * total_vol)
    time_value = black_time_values(log_moneyness.ravel(), total_vol.ravel(), device).reshape(root.shape)
    prices = np.maximum(values[rows], 0.0) + (discount * forward)[rows] * time_value

    if (early := options.is_american[:, None] & (root > 0)).any():
        terms = (spot, strike, left, kind == "call", rate, rate - growth / np.maximum(left, INSTANT))
        vanillas = american.Vanillas(*(np.broadcast_to(each, spot.shape)[rows][early] for each in terms))
        cash = _cash_dividends(underlying, shocks.years[rows][early])
        vol = total_vol[early] / root[early]
        prices[early] += american.premiums(
            vanillas._replace(cash=cash, quoted=True), vol, device=device, tolerance=tolerance
        )
    values[rows] = prices
    return values


def methods_of(pieces: Pieces, underlying: Underlying) -> tuple[Array, Array]:
    """What values each piece, and a bound on its error."""
    if not underlying.has_smile:
        smile = "black-scholes"
    else:
        smile = "surface" if isinstance(underlying.model, Surface) else "fourier"
    methods = np.where(np.isnan(pieces.vol), smile, "black-scholes").astype(object)
    errors = np.where(pieces.is_option & (methods == "fourier"), FOURIER_TOLERANCE, 0.0)
    pays_cash = underlying.dropped(pieces.tau) < 0
    methods += np.select(
        [~pieces.is_american, pays_cash], ["", " + finite differences"], " + exercise boundary"
    )
    errors += pieces.is_american * np.where(pays_cash, pde.TOLERANCE, AMERICAN_TOLERANCE)
    for kind, method in LINEAR_METHODS.items():
        methods[pieces.kind == kind] = method
    return methods, underlying.spot * errors


def _total_vols(
    options: Pieces, underlying: Underlying, passed: Array, root: Array, log_moneyness: Array, device: Device
) -> Array:
    total_vols = options.vol[:, None] * root
    if (fitted := np.isnan(options.vol)).any():
        readings = np.maximum(underlying.clock.at(options.tau[fitted, None]) - passed[fitted], 0.0)
        found = underlying.total_vols(readings.ravel(), log_moneyness[fitted].ravel(), device)
        total_vols[fitted] = found.reshape(readings.shape)
    return total_vols


def _cash_dividends(underlying: Underlying, years: Array) -> pde.CashDividends:
    if not len(underlying.ex_dates):
        return pde.NO_DIVIDENDS
    ex_dates = underlying.ex_dates - years[:, None]
    return pde.CashDividends(ex_dates, np.broadcast_to(underlying.dividends(), ex_dates.shape))
