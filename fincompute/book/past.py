"""What one exotic has seen so far: its dates, its fixings, and the prices that its barrier has watched."""

from collections.abc import Sequence

import numpy as np

from fincompute.book import dates
from fincompute.book.closes import closes_on
from fincompute.book.dates import Instants
from fincompute.book.market import Market
from fincompute.book.trades import Book, Unvalued
from fincompute.core.statuses import Status
from fincompute.device.jit import Array
from fincompute.market.portfolio import Exotic
from fincompute.market.portfolio.term_cells import LONG_AGO, Schedule
from fincompute.market.symbols import listing

A_SECOND = np.timedelta64(1, "s")
A_YEAR = np.timedelta64(366, "D")


class Past:
    """Prices come from the trade's own row first, and then from the market's closes.

    A trade with no start and no trade date begins when the book is opened. Any other begins at the
    close of that day, for which the spot stands in until then.
    """

    def __init__(self, book: Book, row: int, market: Market) -> None:
        self.exotic: Exotic = book.trades.exotic[row]
        self.terms = self.exotic.terms
        self.market = market
        self.sessions = market.givens.sessions
        self.opened = book.opened
        self.closed = book.closed
        self.end = book.expires[row]
        self.now = min(market.moment, self.end)
        self.doubts: list[str] = []
        """Sentences on what had to be assumed."""
        day = self.terms.get("start", book.trades.trade_date[row])
        self.has_start = not np.isnat(day)
        self.has_begun = not day > market.day
        self.start = self.opened
        if self.has_start:
            if day > self._days(self.end)[0]:
                raise Unvalued("It starts after it expires. Correct one of those dates.")
            self.start = min(dates.closes_of(self.sessions, np.array([day]))[0], self.end - A_SECOND)

    def years(self, instants: Instants | np.datetime64) -> Array:
        return np.maximum(dates.years_between(self.now, instants), 0.0)

    def to_come(self, instants: Instants) -> tuple[float, ...]:
        return tuple(self.years(instants[instants > self.now]).tolist())

    def schedule(self, schedule: Schedule, fixed: int = 0) -> Instants:
        """Its dates. If nothing says when it began, it has had as many as are `fixed` already."""
        if schedule == "dates":
            raise Unvalued("Its 'schedule' should be a frequency, a count or some dates.")
        is_under_way = fixed > 0 and not self.has_start and not isinstance(schedule, tuple)
        start = self.start - A_YEAR if is_under_way and isinstance(schedule, str) else self.start
        instants = dates.scheduled(self.sessions, schedule, start, self.end)
        if instants[-1] > self.end:
            raise Unvalued(f"Its schedule runs to {self._days(instants)[-1]}, which is after its expiry.")
        if not is_under_way:
            return instants
        return np.append(np.full(fixed, LONG_AGO, instants.dtype), instants[instants > self.start])

    def fixings(self, instants: Instants, given: Sequence[Sequence[float]] = ()) -> Array:
        """A row for each of these dates that has passed, and a column an underlying."""
        prices = self.known_fixings(instants, given)
        return _whole(prices, self.exotic.underlyings, self._days(instants[: len(prices)]))

    def known_fixings(self, instants: Instants, given: Sequence[Sequence[float]] = ()) -> Array:
        """The same, with NaN for what is not known."""
        passed = instants[instants <= self.now]
        if len(given) > (due := np.count_nonzero(instants <= self.closed)):
            self.doubts.append(f"Only {due} of its {len(given)} fixings are due, and the rest are unused.")
        stated = np.reshape(given[: len(passed)], (-1, len(self.exotic.underlyings)))
        days = self._days(passed[len(stated) :])
        found = self._closes(days)
        if (is_borrowed := (np.isnan(self._closes(days, exactly=True)) > np.isnan(found)).any(axis=1)).any():
            self.doubts.append(f"No close is known {_on(days[is_borrowed])}, so the nearest was taken.")
        return np.vstack([stated, found])

    def initial(self) -> tuple[float, ...]:
        if "initial" in self.terms:
            return tuple(self.terms["initial"])
        if not self.has_begun:
            raise Unvalued("Its initial prices are still to be fixed, and such a trade cannot be valued.")
        return tuple(self.fixings(np.array([min(self.start, self.now)]))[0].tolist())

    def watched(self, monitoring: Schedule) -> tuple[Array, bool]:
        """The prices that its barrier has seen beyond what its row says, and whether that says it was hit."""
        if (hit := self.terms.get("hit")) is not None and hit <= self._days(self.now)[0]:
            return np.empty((0, len(self.exotic.underlyings))), True
        instants = self.schedule(monitoring)
        since = self.opened if "hit" in self.terms else LONG_AGO
        days = self._days(instants[(instants > since) & (instants <= self.now)])
        prices = self._closes(days, exactly=True)
        if (unknown := np.isnan(prices).any(axis=1)).any():
            self.doubts.append(
                f"Its barrier is taken not to have been hit {_on(days[unknown])}. "
                "Give `prices`, or say in 'hit'."
            )
        return prices[~unknown], False

    def spots(self) -> list[float]:
        underlyings = map(self.market.underlying, self.exotic.underlyings)
        return [underlying.spot if underlying else np.nan for underlying in underlyings]

    def count_before_opening(self, instants: Instants) -> int:
        return int(instants.searchsorted(self.opened, side="right"))

    def _days(self, instants: Instants | np.datetime64) -> Array:
        return dates.days_at(self.sessions, instants)

    def _closes(self, days: Array, exactly: bool = False) -> Array:
        return closes_on([self.market.closes(symbol) for symbol in self.exotic.underlyings], days, exactly)


def known_closes(market: Market, symbols: Sequence[str], instants: Instants) -> Array:
    days = dates.days_at(market.givens.sessions, instants)
    return _whole(closes_on([market.closes(symbol) for symbol in symbols], days), symbols, days)


def _whole(prices: Array, symbols: Sequence[str], days: Array) -> Array:
    if (missing := np.isnan(prices)).any():
        lacking = listing(np.array(symbols)[missing.any(axis=0)].tolist())
        raise Unvalued(
            f"It needs the price of {lacking} {_on(days[missing.any(axis=1)])}. "
            "Give `prices`, or put its past in its row.",
            Status.NO_FIXINGS,
        )
    return prices


def _on(days: Array) -> str:
    return f"on {days[0]}" if len(days) == 1 else f"on {len(days):,} days from {days[0]} to {days[-1]}"
