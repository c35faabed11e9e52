"""Past closing prices, from which exotics take their fixings and learn of their barriers."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fincompute.device.jit import Array
from fincompute.market.prices import PriceHistory
from fincompute.market.quotes import products
from fincompute.market.symbols import spelling_key

Days: TypeAlias = NDArray[np.datetime64]
NEAR = np.timedelta64(6, "D")
"""A day with no price may take that of a day so near."""
_MARKET_SUFFIX = re.compile(r" (INDEX|(US )?EQUITY)$")


class Series(NamedTuple):
    days: Days
    """Rising."""
    prices: Array

    def overlaid(self, other: "Series") -> "Series":
        """With the other's prices on the days that it has."""
        days, first = np.unique(np.append(other.days, self.days), return_index=True)
        return Series(days, np.append(other.prices, self.prices)[first])

    def until(self, day: np.datetime64) -> "Series":
        count = self.days.searchsorted(day, side="right")
        return Series(self.days[:count], self.prices[:count])

    def on(self, days: Days, within: np.timedelta64) -> Array:
        """Each day's price, or else the last before it or the first after it that is near enough, or NaN."""
        if not len(self.days):
            return np.full(len(days), np.nan)
        before = np.maximum(self.days.searchsorted(days, side="right") - 1, 0)
        after = np.minimum(before + 1, len(self.days) - 1)
        places = np.where(abs(self.days[before] - days) <= within, before, after)
        return np.where(abs(self.days[places] - days) <= within, self.prices[places], np.nan)


NO_SERIES = Series(np.empty(0, "datetime64[D]"), np.empty(0))


def closes_in(history: PriceHistory | None, symbols: Iterable[str]) -> dict[str, Series]:
    """Of those of these symbols that it has."""
    if history is None:
        return {}
    days = history.dates.astype("datetime64[D]")
    columns = {
        symbol: history.prices[:, place] for symbol, place in find_symbols(symbols, history.symbols).items()
    }
    return {symbol: Series(days[~np.isnan(each)], each[~np.isnan(each)]) for symbol, each in columns.items()}


def find_symbols(wanted: Iterable[str], known: Sequence[str]) -> dict[str, int]:
    """Where each one is among the known, if it is. `^SPX`, `SPXW` and `SPX Index` all find `SPX`."""
    exact = {symbol: place for place, symbol in enumerate(known)}
    loose = {_key(symbol): place for symbol, place in sorted(exact.items(), reverse=True)}
    places = {symbol: exact.get(symbol, loose.get(_key(symbol))) for symbol in wanted}
    return {symbol: place for symbol, place in places.items() if place is not None}


def _key(symbol: str) -> str:
    return spelling_key(products.underlying(_MARKET_SUFFIX.sub("", products.plain_symbol(symbol))))


def closes_on(series: Sequence[Series], days: Days, exactly: bool = False) -> Array:
    """A row a day and a column a series."""
    return np.column_stack([each.on(days, np.timedelta64(0, "D") if exactly else NEAR) for each in series])
