"""What a backtest holds on each day, and at what price."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from fincompute.device.jit import Array, cpu_kernel
from fincompute.market.portfolio import Portfolio
from fincompute.market.prices import PriceHistory
from fincompute.risk.markets.returns import FEWEST_RETURNS, LONGEST_CLOSURE, STALE_DAYS, daily_returns


class Holdings:
    """The days, cut into spells in which the book stays the same, and so do its stocks that have prices.

    `books` has each portfolio under the date from whose close it is held, in rising order.
    """

    def __init__(self, books: Mapping[np.datetime64, Portfolio], history: PriceHistory, window: int) -> None:
        self.history = history
        books = dict(_as_options_expire(books))
        self.books = list(books.values())
        book_starts = np.searchsorted(history.dates, np.array(list(books)))
        self.has_gaps = bool(history.has_gaps.any() or (np.diff(history.dates) > LONGEST_CLOSURE).any())
        self.marks = np.ascontiguousarray(history.prices.T)
        """The last known prices, with a row a stock."""
        if self.has_gaps:
            self.marks, priced = _marks(self.marks, self.returns, window)
            changes = np.flatnonzero((priced[:, 1:] != priced[:, :-1]).any(axis=0)) + 1
        else:
            priced = np.arange(len(history.dates))[None].clip(max=window) >= FEWEST_RETURNS
            changes = np.array([FEWEST_RETURNS])
        starts = np.union1d(book_starts, changes[changes > book_starts[0]])
        self._starts = starts = starts[starts < len(history.dates)]
        self.book_of = np.searchsorted(book_starts, starts, "right") - 1
        """For each spell, its place among `books`."""

        self._place_of = {symbol: place for place, symbol in enumerate(history.symbols)}
        self._places = [self.places(book.symbols) for book in self.books]
        self.wanted = np.zeros((len(starts), len(history.symbols)), bool)
        """For each spell, the stocks that its book has."""
        for row, book in zip(self.wanted, self.book_of, strict=True):
            row[self._places[book]] = True
        self.held = self.wanted & priced[:, starts].T
        """Those of which enough is known to hold them."""

    @cached_property
    def returns(self) -> Array:
        return daily_returns(self.history)

    def places(self, symbols: list[str]) -> Array:
        """Among the history's."""
        return np.array([self._place_of[symbol] for symbol in symbols], int)

    def spells_of(self, days: Array) -> Array:
        """-1 before the first book."""
        return np.searchsorted(self._starts, days, "right") - 1

    def portfolio(self, spell: int) -> Portfolio:
        """Its book, less the positions that have no prices."""
        number = int(self.book_of[spell])
        book = self.books[number]
        return book.take(book.needs_only(self.held[spell, self._places[number]]))

    def amounts(self, spells: Array) -> Array:
        """The values that are held, and the quantities, each with a row a spell and a column a stock."""
        numbers, rows = np.unique(self.book_of[spells], return_inverse=True)
        amounts = np.zeros((2, len(numbers), len(self.marks)))
        for row, number in enumerate(numbers):
            book = self.books[number]
            stated = np.nan_to_num([book.value, book.quantity])
            amounts[:, row, self._places[number]] = [book.per_stock(each) for each in stated]
        return amounts if len(numbers) == 1 else amounts[:, rows]


def _as_options_expire(books: Mapping[np.datetime64, Portfolio]) -> Iterator[tuple[np.datetime64, Portfolio]]:
    """Each book, and what is left of it from the close of each expiry that comes before the next book."""
    for date, following in zip(books, [*books, None][1:], strict=True):
        book = books[date]
        expiries = np.unique(book.expiry[book.expiry > date])
        for start in (date, *(expiries if following is None else expiries[expiries < following])):
            expired = book.expiry <= start
            yield start, book.take(~expired) if expired.any() else book


@cpu_kernel
def _marks(prices: Array, returns: Array, window: int) -> tuple[Array, Array]:
    """For each stock and day, its last price so far, and whether enough is known of it to hold it."""
    marks = np.empty(prices.shape)
    held = np.empty(prices.shape, np.bool_)
    for stock in range(len(prices)):
        mark = np.nan
        age = 0  # of the mark, in days
        seen = 0  # returns within the window
        for day, price in enumerate(prices[stock]):
            age = age + 1 if np.isnan(price) else 0
            mark = mark if np.isnan(price) else price
            seen += day > 0 and not np.isnan(returns[stock, day - 1])
            seen -= day > window and not np.isnan(returns[stock, day - 1 - window])
            marks[stock, day] = mark
            held[stock, day] = seen >= FEWEST_RETURNS and age <= STALE_DAYS
    return marks, held
