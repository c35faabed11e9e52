"""A trade as its pricer takes it: pieces if the smile is enough for it, or else a contract in a market."""

from typing import Any, NamedTuple

import numpy as np

from fincompute.book.market import Market
from fincompute.book.pieces import Holdings, Pieces
from fincompute.book.pricers import Position
from fincompute.book.seasoning import Standing
from fincompute.book.trades import Book, Unvalued
from fincompute.book.underlyings import Underlying
from fincompute.core.statuses import Status
from fincompute.device.jit import Array
from fincompute.market.portfolio import Portfolio
from fincompute.market.symbols import listing
from fincompute.models import BlackScholes
from fincompute.models.curve import Curve
from fincompute.montecarlo.contracts import Contract, Digital, European

LINEAR = ("stock", "future", "forward")
"""The products that need no vol."""
SPREAD_WIDTH = 4e-3
"""A digital is a spread whose strikes lie this share of its own to each side, times the root of its years."""


def plain_holdings(trades: Portfolio, rows: Array, tau: Array, market: Market) -> Holdings:
    """Of stocks, futures, forwards, calls and puts."""
    own = own_terms(trades, rows, market)
    pieces = Pieces(trades.products[rows], trades.strike[rows], tau, trades.is_american[rows], *own)
    return Holdings(pieces, np.ones(len(rows)), rows)


def replication(trades: Portfolio, row: int, standing: Standing, market: Market) -> Holdings | None:
    """The pieces that an exotic has come to, if it is a sum of some."""
    contract: Any = standing.contract
    is_alone = len(trades.exotic[row].underlyings) == 1
    if standing.ended and not isinstance(contract, Digital):
        parts = [("cash", np.nan, 0.0)]
    elif isinstance(contract, Digital) and not contract.strike:
        parts = [("cash", np.nan, contract.cash * (contract.kind == "call"))]
    elif isinstance(contract, European) and is_alone and contract.strike:
        parts = [(contract.kind, contract.strike, 1.0)]
    elif isinstance(contract, Digital) and is_alone:
        width = SPREAD_WIDTH * contract.strike * np.sqrt(np.clip(contract.tau, 1e-6, 1.0))
        inward = width if contract.kind == "put" else -width
        size = contract.cash / (2 * width)
        parts = [
            (contract.kind, contract.strike + inward, size),
            (contract.kind, contract.strike - inward, -size),
        ]
    else:
        return None
    kinds, strikes, weights = map(np.array, zip(*parts, strict=True))
    rows = np.full(len(parts), row)
    terms = (np.full(len(parts), contract.tau), np.zeros(len(parts), bool), *own_terms(trades, rows, market))
    return Holdings(Pieces(kinds.astype(object), strikes, *terms), standing.units * weights, rows)


def position_of(book: Book, row: int, contract: Contract, market: Market) -> Position:
    exotic = book.trades.exotic[row]
    vol, rate, dividend = (each.item() for each in own_terms(book.trades, np.array([row]), market))
    position = Position(contract, [market.known(symbol) for symbol in exotic.underlyings])
    if not np.isnan(vol):
        flat = [_flat(each, position.tau, vol, rate, dividend) for each in position.underlyings]
        position = position._replace(underlyings=flat)
    if (count := len(exotic.underlyings)) == 1:
        return position
    if "correlation" in exotic.terms:
        return position._replace(correlation=np.where(np.eye(count), 1.0, exotic.terms["correlation"]))
    if (correlation := market.givens.correlations.get(exotic.underlyings)) is None:
        raise Unvalued(
            f"It needs the correlations of {listing(exotic.underlyings)}. Give `correlation`, or `prices`.",
            Status.NO_MARKET,
        )
    return position._replace(correlation=correlation)


class OwnTerms(NamedTuple):
    """What rows put in place of the market's, or NaN."""

    vol: Array
    rate: Array
    dividend: Array


def own_terms(trades: Portfolio, rows: Array, market: Market) -> OwnTerms:
    """A row's rates count unless it takes its vols from a fit. They are of rows on one underlying."""
    symbol = trades.symbol[rows[0]]
    vol = trades.vol[rows]
    counts = ~np.isnan(vol) | (symbol not in market.fits)
    dividend = trades.dividend[rows] + market.givens.borrow.get(symbol, 0.0)
    return OwnTerms(vol, *np.where(counts, [trades.rate[rows], dividend], np.nan))


def _flat(underlying: Underlying, tau: float, vol: float, rate: float, dividend: float) -> Underlying:
    underlying = underlying._replace(model=BlackScholes(vol))
    if np.isnan(rate) and np.isnan(dividend):
        return underlying
    rates = np.where(np.isnan([rate, dividend]), underlying.curve.zero_rates(tau), [rate, dividend])
    return underlying._replace(curve=Curve.flat(underlying.spot, *rates))
