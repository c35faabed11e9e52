"""Some days of a book's backtest. Each needs only its own fits, the next day's, and the closes before."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fincompute.book.explanation import PARTS, explain, request_until
from fincompute.book.market import Givens, Market
from fincompute.book.risks import UNVALUED, Risks
from fincompute.book.settings import GreekSettings
from fincompute.book.trades import Book, Legs
from fincompute.book.valuation import value_trades
from fincompute.core.checkpoints import Arrays
from fincompute.core.statuses import Status
from fincompute.device.choice import DeviceName, choose_device
from fincompute.device.jit import Array
from fincompute.jobs.book.fits import Parcel
from fincompute.jobs.book.groups import Groups
from fincompute.jobs.book.results import summed_risks

DAILY_RISKS: tuple[str, ...] = ("value", "error", "cash_delta", "cash_gamma", "vega")
COLUMNS = (*DAILY_RISKS, "unvalued", "cash", *(f"by {part}" for part in PARTS))
"""Of a day's sums. The cash and the parts are of the move from that day to the next."""
IN_DUE_COURSE = (Status.OK, Status.NOT_STARTED, Status.EXPIRED, Status.ENDED)


class Day(NamedTuple):
    moment: np.datetime64
    fits: dict[str, Parcel]

    def market(self, givens: Givens) -> Market:
        return Market(self.moment, {symbol: parcel() for symbol, parcel in self.fits.items()}, {}, givens)


class Verdicts(NamedTuple):
    """By trade, over some days: the first day's of its gravest statuses, or else the last day's."""

    status: Array
    reason: Array

    @classmethod
    def on(cls, day: np.datetime64, risks: Risks) -> "Verdicts":
        is_dated = ~np.isin(risks.status, (*IN_DUE_COURSE, Status.UNREADABLE))
        return cls(risks.status, np.where(is_dated, f"On {day}: " + risks.reason, risks.reason))

    def followed_by(self, later: "Verdicts") -> "Verdicts":
        stands = self._gravity() >= np.maximum(later._gravity(), 1)
        return Verdicts(*(np.where(stands, *pair) for pair in zip(self, later, strict=True)))

    def _gravity(self) -> Array:
        is_doubted = ~np.isin(self.status, (Status.OK, Status.NOT_STARTED, Status.EXPIRED))
        return np.asarray(
            1 * is_doubted + ~np.isin(self.status, IN_DUE_COURSE) + np.isin(self.status, UNVALUED)
        )


class Backtest(NamedTuple):
    """What every batch shares."""

    book: Book
    givens: Givens
    groups: Groups
    settings: GreekSettings
    device: DeviceName

    def compute(self, days: list[Day | None]) -> Arrays:
        """Of all but the last, which only follows them, and is None at the end of the history."""
        device = choose_device(self.device)
        trades = self.book.trades
        legs = Legs.of(trades)
        rows: list[Arrays] = []
        verdicts = None
        for market, following in pairwise(day and day.market(self.givens) for day in days):
            assert market is not None
            risks = value_trades(self.book, market, request_until(market, following, self.settings), device)
            today = Verdicts.on(market.day, risks)
            parts, cash = np.zeros((len(trades.symbol), len(PARTS))), np.zeros(len(trades.symbol))
            if following:
                parts, cash, after = explain(self.book, risks, market, following, self.settings, device)
                today = today.followed_by(Verdicts.on(following.day, after))
            verdicts = today if verdicts is None else verdicts.followed_by(today)
            summed = summed_risks(trades, legs, risks)
            table = np.column_stack([*(summed[name] for name in DAILY_RISKS), ~risks.is_valued, cash, parts])
            gains = np.column_stack([parts.sum(axis=1) + cash, parts[:, -1]])
            rows.append(
                {"total": np.nansum(table, axis=0), "by_group": self.groups.sums(table), "gains": gains}
            )
        assert verdicts is not None
        found = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return found | verdicts._asdict() | {"device": np.full(len(rows), device.label, object)}
