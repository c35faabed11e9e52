"""A portfolio's trades, with the instants at which they end."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fincompute.book.dates import Instants, expiry_instants
from fincompute.book.market import Market, quoted_expiries
from fincompute.core.errors import InputError
from fincompute.core.statuses import Status
from fincompute.device.jit import Array
from fincompute.market.portfolio import Portfolio


class Unvalued(InputError):
    """Why one trade cannot be valued."""

    def __init__(self, reason: str, status: Status = Status.FAILED) -> None:
        super().__init__(reason)
        self.status = status


class Book(NamedTuple):
    trades: Portfolio
    expires: Instants
    opened: np.datetime64
    """The first moment at which it is valued. What a row says of its past, with no date, is as of then."""
    closed: np.datetime64
    """The last."""

    @classmethod
    def of(cls, trades: Portfolio, market: Market) -> Self:
        expires = expiry_instants(trades, market.givens.sessions, market.moment, quoted_expiries(market.fits))
        return cls(trades, expires, market.moment, market.moment)

    def take(self, rows: Any) -> "Book":
        return self._replace(trades=self.trades.take(rows), expires=self.expires[rows])

    def underlyings_of(self, row: int) -> tuple[str, ...]:
        exotic = self.trades.exotic[row]
        return exotic.underlyings if exotic else (self.trades.symbol[row],)


class Legs(NamedTuple):
    """A leg is one of a trade's underlyings. They are listed trade by trade."""

    trade: Array
    symbol: Array
    first: Array
    """By trade, and then one more: where its legs begin."""

    @classmethod
    def of(cls, trades: Portfolio) -> Self:
        counts = np.ones(len(trades.symbol), np.int64)
        exotics = np.flatnonzero(trades.is_exotic)
        counts[exotics] = [len(exotic.underlyings) for exotic in trades.exotic[exotics]]
        first = np.append(0, counts.cumsum())
        symbols = trades.symbol.repeat(counts)
        for row in exotics:
            symbols[first[row] : first[row + 1]] = trades.exotic[row].underlyings
        return cls(np.arange(len(counts)).repeat(counts), symbols, first)

    def by_trade(self, amounts: Array) -> Array:
        return np.add.reduceat(amounts, self.first[:-1])


def places_by(symbols: Array, chosen: Array) -> dict[str, Array]:
    """The places of each symbol, among those that are chosen."""
    places = np.flatnonzero(chosen)
    return {
        str(symbol): places[own] for symbol, own in pd.Series(places).groupby(symbols[places]).indices.items()
    }
