"""Stocks' closing prices on one axis of days."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fincompute.core.errors import InputError
from fincompute.market.arrays import Flags, Floats
from fincompute.market.symbols import listing, match_symbols


@dataclass(frozen=True, eq=False)
class PriceHistory:
    dates: NDArray[np.datetime64]
    """Rising, with some price on each."""
    symbols: list[str]
    prices: Floats
    """A row a date and a column a symbol, with NaN where there is no price."""
    source: str = "the price history"
    repairs: tuple[str, ...] = ()
    adjusted: frozenset[str] = frozenset()
    """The `spelling_key` of each symbol whose source says that its prices allow for splits."""

    @cached_property
    def has_gaps(self) -> Flags:
        """For each symbol, whether some day has no price."""
        return np.asarray(np.isnan(self.prices.min(axis=0, initial=np.inf)))

    def up_to(self, date: str | None) -> "PriceHistory":
        """Without later prices."""
        if date is None:
            return self
        known = slice(np.searchsorted(self.dates, np.datetime64(date), "right"))
        name = f"{self.source} up to {date}"
        return replace(self, dates=self.dates[known], prices=self.prices[known], source=name).select(
            self.symbols
        )

    def select(self, symbols: Sequence[str]) -> "PriceHistory":
        """These symbols alone, on the days when one of them has a price."""
        if list(symbols) == self.symbols and len(self.dates) and not self.has_gaps.any():
            return self
        columns = match_symbols(symbols, self.symbols, self.source)
        prices = self.prices if columns == list(range(len(self.symbols))) else self.prices.T[columns].T
        missing = np.isnan(prices)
        if empty := [symbols[column] for column in np.flatnonzero(missing.all(axis=0)).tolist()]:
            raise InputError(
                f"{self.source} has no prices for {listing(empty)}. Add them, or drop the position."
            )
        blank = missing.all(axis=1)
        kept = ~blank if blank.any() else slice(None)
        return replace(self, dates=self.dates[kept], symbols=list(symbols), prices=prices[kept])

    def identifying_parts(self) -> list[Any]:
        """For a store."""
        return [self.dates, self.symbols, self.prices, self.source, self.repairs]
