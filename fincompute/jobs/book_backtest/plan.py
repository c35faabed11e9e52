"""Value and explain the days that the store lacks, some to a batch."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fincompute.book.batches import valuing_work
from fincompute.book.dates import Instants, days_at
from fincompute.book.market import Market
from fincompute.book.risks import Request
from fincompute.book.settings import GreekSettings
from fincompute.book.trades import Book
from fincompute.core.checkpoints import Arrays, Checkpoint, Checkpoints, join_rows
from fincompute.core.cutting import Cut, tapered_by_time
from fincompute.core.errors import InputError
from fincompute.core.runner import Plan, Round, capacity
from fincompute.core.settings import Moment
from fincompute.core.times import span_of
from fincompute.device.choice import Work, settle_device
from fincompute.device.jit import Array
from fincompute.jobs.book.fits import FitHistory
from fincompute.jobs.book.groups import Groups
from fincompute.jobs.book.reading import read_inputs, read_trades, with_fitted_spots
from fincompute.jobs.book.settings import BookInputs
from fincompute.jobs.book_backtest.days import COLUMNS, Backtest, Day, Verdicts
from fincompute.jobs.book_backtest.results import backtest_dataset
from fincompute.jobs.inputs import read_on_a_worker
from fincompute.market.portfolio import Portfolio
from fincompute.market.sessions import Sessions
from fincompute.market.symbols import listing

USUAL_DAYS = 250
MOST_SUMS = 2**27
"""Of days, groups and columns together."""
DAYS = Checkpoint(
    "days", {"total": ("day", "column"), "by_group": ("day", "group", "column"), "device": ("day",)}
)
TRADES = Checkpoint(
    "trades",
    {"gains": ("batch", "trade", "gain"), "status": ("batch", "trade"), "reason": ("batch", "trade")},
    only_last=True,
)
"""Each row is of all the days so far."""


class Timeline(NamedTuple):
    """The days on which any underlying has a fit."""

    history: FitHistory
    moments: Instants
    """Of each day's last."""
    places: dict[str, Array]
    """By symbol and day, its newest fit's in the history, or -1."""

    @classmethod
    def of(
        cls, history: FitHistory, sessions: Sessions, start: Moment | None, end: Moment | None
    ) -> "Timeline":
        daily = history.daily(sessions, start, end)
        times = history.rows["time"].astype("datetime64[s]")
        moments = np.unique(times[np.concatenate([np.empty(0, int), *daily.values()])])
        moments = moments[moments >= span_of(start, "start").first]
        days = days_at(sessions, moments)
        moments = moments[np.append(days[1:] != days[:-1], True)[: len(days)]]
        newest = {symbol: times[own].searchsorted(moments, side="right") for symbol, own in daily.items()}
        return cls(
            history, moments, {symbol: np.append(-1, daily[symbol])[each] for symbol, each in newest.items()}
        )

    def days(self, numbers: range) -> list[Day | None]:
        """These and the one after, with their fits read in one go."""
        known = range(numbers.start, min(numbers.stop + 1, len(self.moments)))
        wanted = [
            (day, symbol) for day in known for symbol, places in self.places.items() if places[day] >= 0
        ]
        parcels = self.history.parcels(np.array([self.places[symbol][day] for day, symbol in wanted], int))
        days = {day: Day(self.moments[day], {}) for day in known}
        for (day, symbol), parcel in zip(wanted, parcels, strict=True):
            days[day].fits[symbol] = parcel
        return [days.get(day) for day in range(numbers.start, numbers.stop + 1)]


class BookBacktestJob(GreekSettings, BookInputs):
    """Value a book on each day of a history of fits, and explain each change by Greek.

    For example: fincompute backtest book trades.csv --calibration fits.zarr --by desk
    """

    kind = "book-backtest"

    start: Moment | None = None
    """The first day. By default, that of the first fit."""
    end: Moment | None = None
    """The last day. By default, that of the last fit."""

    def work(self) -> Work:
        return valuing_work(read_trades(self), Request(self.greek_settings), USUAL_DAYS)

    def plan(self) -> Plan:
        if self.calibration is None:
            raise InputError("calibration: give the store of fits over which the book is to be valued")
        inputs = read_on_a_worker(self, partial(read_inputs, self.without_fits))
        sessions = inputs.givens.sessions
        history = self.history_of(inputs.trades)
        timeline = Timeline.of(history, sessions, self.start, self.end)
        if (count := len(timeline.moments)) < 2:
            raise InputError(
                f"A backtest needs good fits on two days or more, and there are {count} such days for "
                f"{listing(inputs.trades.symbols)}. Calibrate more, or widen start and end."
            )
        first_day = days_at(sessions, timeline.moments[0])[0]
        trades, givens = with_fitted_spots(inputs, history.spots(sessions, self.end), first_day)
        groups = Groups.of(trades, ("underlying", *self.by))
        if count * len(groups.name) * len(COLUMNS) > MOST_SUMS:
            raise InputError(
                f"by: {len(groups.name):,} groups are too many for {count:,} days. Use fewer of either."
            )
        opening, *_ = timeline.days(range(1))
        assert opening is not None
        market = opening.market(givens)
        book = Book.of(_by_quantity(trades, market), market)._replace(closed=timeline.moments[-1])
        work = valuing_work(trades, Request(self.greek_settings), count)
        backtest = Backtest(book, givens, groups, self.greek_settings, settle_device(self.device, work))
        fits = [history.identity(places[places >= 0]) for places in timeline.places.values()]
        rounds = partial(_follow, backtest, timeline, work.cpu_seconds / count)
        return (yield from self.resumable(rounds, fits, givens.closes))


def _follow(backtest: Backtest, timeline: Timeline, seconds_a_day: float, checkpoints: Checkpoints) -> Plan:
    stored = checkpoints.load(DAYS)
    parts = [stored] if stored else []
    so_far = {name: column[-1] for name, column in checkpoints.load(TRADES, last=1).items()}

    def keep(_days: list[Day | None], found: Arrays) -> None:
        verdicts = Verdicts(found["status"], found["reason"])
        if so_far:
            verdicts = Verdicts(so_far["status"].astype(object), so_far["reason"].astype(object)).followed_by(
                verdicts
            )
        so_far.update(verdicts._asdict(), gains=sum(found["gains"], so_far.get("gains", np.zeros(1))))
        parts.append({name: found[name] for name in DAYS.dims})
        checkpoints.save({DAYS: parts[-1], TRADES: {name: column[None] for name, column in so_far.items()}})

    device = backtest.device
    missing = range(len(stored.get("total", ())), len(timeline.moments))
    batches = Cut(
        missing, lambda left: tapered_by_time(len(left), capacity(device).slots, seconds_a_day), timeline.days
    )
    yield Round("Valuing each day", backtest.compute, batches, keep, device, activity="valuing")
    return backtest_dataset(backtest, timeline.moments, join_rows(parts), so_far)


def _by_quantity(trades: Portfolio, market: Market) -> Portfolio:
    """Money in a stock buys it on the first day. Any other trade needs its quantity."""
    quantity, fault = trades.quantity.copy(), trades.fault.copy()
    for row in np.flatnonzero(np.isnan(quantity) & (fault == "")):
        if trades.kind[row] == "stock" and (underlying := market.underlying(trades.symbol[row])):
            quantity[row] = trades.value[row] / underlying.spot
        else:
            fault[row] = (
                "Give its quantity: a backtest takes a value only for a stock with a price on its first day."
            )
    return replace(trades, quantity=quantity, fault=fault)
