"""Each past day's value at risk, from the prices before it, and the loss that followed."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import compress, pairwise

import numpy as np

from fincompute.core.cutting import tapered_by_time
from fincompute.core.errors import InputError
from fincompute.core.timesheet import Capacity
from fincompute.device.base import GPU_STREAMS, Device
from fincompute.device.choice import Work, choose_device
from fincompute.device.jit import Array
from fincompute.market.portfolio import Portfolio
from fincompute.market.prices import PriceHistory
from fincompute.market.symbols import listing
from fincompute.risk.backtest.holdings import Holdings
from fincompute.risk.backtest.rolling import PastGains, SteadyBook, rolling_forecasts
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.book.past import past_losses
from fincompute.risk.book.spots import CLOSE
from fincompute.risk.estimates.measures import risk_measures
from fincompute.risk.markets.returns import fill_missing
from fincompute.risk.simulation.batches import rank_losses, simulate_whole
from fincompute.risk.simulation.pilot import piloted
from fincompute.risk.simulation.reach import enough_scenarios
from fincompute.risk.simulation.settings import VarSettings
from fincompute.risk.simulation.setup import set_up
from fincompute.risk.simulation.work import estimated_work
from fincompute.risk.vols.description import described_vols
from fincompute.risk.vols.history import NO_HISTORY, VolHistory

DEFAULT_START = 250
DEFAULT_TRIALS = 2**14
RUN = 250
"""One-day historical forecasts are made this many at a time."""
ROLLING_WORK = Work(gpu_seconds=math.inf)
"""No GPU would speed those forecasts up: only the filter of the vols has a kernel for one."""
# What a forecast costs a core before it simulates.
SET_UP_SECONDS = 5e-4
RETURN_SECONDS = 2e-8  # for each that it looks back on


def can_roll(portfolio: Portfolio, horizon: int) -> bool:
    """Whether historical forecasts follow from one another, with no simulation."""
    return horizon == 1 and not (portfolio.optioned or portfolio.is_foreign.any())


def forecasting_work(portfolio: Portfolio, returns: int, settings: VarSettings, forecasts: int) -> Work:
    """Of so many simulated forecasts, each from up to so many returns."""
    each = estimated_work(portfolio, returns, settings)
    set_up = SET_UP_SECONDS + RETURN_SECONDS * len(portfolio.symbols) * min(returns, settings.memory)
    on_gpu = each.gpu_seconds + set_up / GPU_STREAMS
    return Work(forecasts * (set_up + each.cpu_seconds), forecasts, forecasts * on_gpu)


class VarBacktest:
    """Day t's forecast knows the prices up to row t, and so the returns before column t.

    Forecasts begin after `start` returns, and only the `last` so many are made.
    """

    def __init__(
        self,
        holdings: Holdings,
        settings: VarSettings,
        start: int | None,
        last: int | None,
        vols: Mapping[str, VolHistory],
    ) -> None:
        self.vols = vols
        self.holdings = holdings
        self.history = history = holdings.history
        self.settings = settings
        [self.level] = settings.levels
        [self.horizon] = settings.horizons

        first = start or self._default_start()
        self.replays = settings.replays(first, self.level)
        self.rolls = self.replays and all(can_roll(book, self.horizon) for book in holdings.books)
        days = np.arange(first, len(history.dates) - self.horizon, self.horizon)
        holds_any = np.append(holdings.held.any(axis=1), False)
        is_forecast = holds_any[holdings.spells_of(days)]
        self._unmarked = is_forecast & ~self._can_mark(days)
        self.days = days[is_forecast & ~self._unmarked][-(last or len(days)) :]
        """On which a forecast is made."""
        self.spells = holdings.spells_of(self.days)
        if not len(days):
            raise InputError(
                f"{history.source} has {len(history.dates)} days of prices, which leaves nothing to test "
                f"after the first {first} returns. Give a longer history, or "
                "run the backtest alone with a smaller start."
            )
        if self._unmarked.any() and not len(self.days):
            raise InputError(
                "Some options have no vol, and no history of vols reaches a day that can be forecast. Give a "
                "column 'vol', or earlier prices."
            )
        if not len(self.days):
            earliest, latest = history.dates[days[[0, -1]]]
            raise InputError(
                f"{history.source} allows forecasts from {earliest} to {latest}, but no position is held "
                "then. Check the positions' dates and expiries."
            )
        self._steady, self._steady_from = self._steady_book()

    def _steady_book(self) -> tuple[SteadyBook | None, int]:
        """The book, if it is of unchanging values, and the first forecast from which on none sees a gap."""
        holdings = self.holdings
        if self.rolls and len(holdings.books) == 1:
            [values], [quantities] = holdings.amounts(self.spells[:1])
            gaps = np.flatnonzero(holdings.has_gaps and np.isnan(holdings.returns).any(axis=0))
            first = (
                int(np.searchsorted(self.days, gaps[-1] + self.settings.memory, "right")) if len(gaps) else 0
            )
            if not quantities.any() and first < len(self.days):
                return SteadyBook(values, holdings.marks), first
        return None, len(self.days)

    def _can_mark(self, days: Array) -> Array:
        """An option with no vol of its own is held only while its history of vols has one."""
        can_mark = np.ones(len(days), bool)
        if not self.vols:
            return can_mark
        books = self.holdings.book_of[self.holdings.spells_of(days)]
        for number in np.unique(books):
            book = self.holdings.books[number]
            for symbol in self.vols.keys() & set(book.symbol[book.is_option & np.isnan(book.vol)]):
                can_mark &= (books != number) | self.vols[symbol].has_vols(self.history.dates[days])
        return can_mark

    def _default_start(self) -> int:
        """Late enough to replay past days, if a full window is enough for that."""
        warm_up = self.settings.warm_up
        can_replay = self.settings.replays(self.settings.window + warm_up, self.level)
        return max(DEFAULT_START, enough_scenarios(self.level) + warm_up if can_replay else 0)

    @cached_property
    def work(self) -> Work:
        if self.rolls:
            return ROLLING_WORK
        portfolio = self.holdings.portfolio(self.spells[-1])
        return forecasting_work(portfolio, int(self.days[-1]), self.settings, len(self.days))

    def batch_size(self, left: range, workers: Capacity) -> int:
        """How many of the forecasts that are left to make next. Rolling ones go in whole `RUN`s."""
        if self.rolls:
            return 8 * RUN
        seconds = self.work.gpu_seconds if workers.gpus else self.work.cpu_seconds
        return min(tapered_by_time(len(left), workers.slots, seconds / len(self.days)), RUN)

    def compute(self, device_name: str, seed: int, batch: range) -> dict[str, Array]:
        device = choose_device(device_name)
        if self.rolls:
            var, es, loss = np.hstack(list(self._rolled(device, batch)))
        else:
            var, es, loss = np.transpose([self._forecast(device, seed, index) for index in batch])
        labels = np.array(device.label, object).repeat(len(batch))  # `full` would make a string for each
        return {"var": var, "es": es, "loss": loss, "device": labels}

    def _rolled(self, device: Device, batch: range) -> Iterator[Array]:
        """The VaR, the shortfall and the loss of one stretch of forecasts after another."""
        split = min(max(batch.start, self._steady_from), batch.stop)
        if split > batch.start:
            yield from (self._roll(device, run) for run in self._runs(range(batch.start, split)))
        if self._steady and split < batch.stop:
            days = self.days[split : batch.stop]
            past = self._steady.past_gains(device, self.settings, self._known_to(days))
            yield self._with_losses(past, self._steady.values[None], days, -self._steady.gains[days])

    def _runs(self, batch: range) -> Iterator[slice]:
        """Stretches of days in a row on which the same stocks are held."""
        later = np.arange(batch.start + 1, batch.stop)
        held = self.holdings.held[self.spells[batch.start : batch.stop]]
        changed = (held[1:] != held[:-1]).any(axis=1)
        cuts = later[changed | (later % RUN == 0) | (self.days[later] > self.days[later - 1] + 1)]
        return (slice(*ends) for ends in pairwise([batch.start, *cuts, batch.stop]))

    def _known_to(self, days: Array) -> slice:
        """The returns that any of these forecasts uses."""
        return slice(max(0, days[0] - self.settings.memory), days[-1])

    def _roll(self, device: Device, run: slice) -> Array:
        days = self.days[run]
        known = self._known_to(days)
        held = self.holdings.held[self.spells[run.start]]
        symbols = list(compress(self.history.symbols, held))
        returns = fill_missing(self.holdings.returns[held, known], symbols, days[0] - known.start)
        marks = self.holdings.marks[held, days[0] : days[-1] + 2].T
        values, quantities = self.holdings.amounts(self.spells[run])[:, :, held]
        exposures = values + quantities * marks[:-1] if quantities.any() else values
        losses = exposures * (1 - marks[1:] / marks[:-1])
        totals = losses.cumsum(axis=1)[:, -1]  # `sum` has no fixed order
        return self._with_losses(
            PastGains.of(device, self.settings, exposures, returns), exposures, days, totals
        )

    def _with_losses(self, past: PastGains, exposures: Array, days: Array, losses: Array) -> Array:
        windows = self.settings.replayed_days(days)
        return np.vstack([rolling_forecasts(past, exposures, windows, self.level), losses])

    def _forecast(self, device: Device, seed: int, index: int) -> tuple[float, float, float]:
        """What `value_at_risk` gave on the day, and the loss that followed."""
        day = self.days[index]
        portfolio = self.holdings.portfolio(self.spells[index])
        stocks = self.holdings.places(portfolio.symbols)
        dates = self.history.dates
        first = max(0, day - self.settings.memory)
        known, seen = (
            PriceHistory(
                dates[rows], portfolio.symbols, self.history.prices[rows, stocks], self.history.source
            )
            for rows in (slice(first, day + 1), slice(first, day + self.horizon + 1))
        )
        fits = {symbol: fit for symbol, vols in self.vols.items() if (fit := vols.fit_on(dates[day]))}
        book = MarkedBook(
            portfolio, self.holdings.marks[stocks, day], dates[day] + CLOSE, fits, self.vols, known
        )
        [simulation] = set_up(book, known, self.settings).simulations
        simulations = [piloted(device, simulation, (seed + int(day)) % 2**63, [self.level])]
        [losses] = rank_losses(simulations, simulate_whole(device, simulations))
        estimate = risk_measures(losses.worst, self.level, self.settings.confidence)
        start = np.array([day - first])
        return (
            estimate.var,
            estimate.es,
            past_losses(book, seen, start, start + self.horizon, self.horizon).sum(),
        )

    @cached_property
    def _optioned(self) -> list[str]:
        return list(dict.fromkeys(symbol for book in self.holdings.books for symbol in book.optioned))

    def described(self) -> dict[str, list[str]]:
        """How the forecasts move vols, as the result records it."""
        dates = self.history.dates[max(1, self.days[0] + 1 - self.settings.window) : self.days[-1] + 1]
        return described_vols(dict.fromkeys(self._optioned, dates), self.vols, self.settings.vol_moves)

    def _vol_repairs(self) -> Iterator[str]:
        if self._unmarked.any():
            yield f"{self._unmarked.sum():,} days have no forecast, since some options had no vol on them"
        starts, ends = self.history.dates[[self.days, self.days + self.horizon]]
        unseen = {
            symbol: len(starts) - self.vols.get(symbol, NO_HISTORY).shows(starts, ends).sum()
            for symbol in self._optioned
        }
        for count in sorted(set(unseen.values()) - {0}):
            yield (
                f"For {count:,} of {len(starts):,} losses, no history shows how the vols of "
                f"{listing([symbol for symbol in unseen if unseen[symbol] == count])} moved. They moved "
                "only as the return implies, so those days do not test their risk. Give vols or a calibration"
            )

    def repairs(self) -> Iterator[str]:
        holdings = self.holdings
        yield from dict.fromkeys(repair for book in holdings.books for repair in book.repairs)
        yield from self.history.repairs
        yield from self._vol_repairs()
        if not holdings.has_gaps:
            return
        forecasts = np.bincount(self.spells, minlength=len(holdings.held))
        counts = (
            forecasts @ holdings.wanted,
            forecasts @ holdings.held,
            np.isnan(holdings.returns).sum(axis=1),
        )
        for symbol, wanted, held, missing in zip(self.history.symbols, *counts, strict=True):
            if held < wanted:
                yield f"{symbol}: held on only {held} of {wanted} days, for want of prices"
            if held and missing:
                yield f"{symbol}: {missing} missing returns were filled in for the forecasts that used them"
