"""Each past day's value at risk, from the prices before it, and the loss that followed."""

import math
from collections.abc import Iterator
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
from fincompute.risk.backtest.holdings import Holdings
from fincompute.risk.backtest.rolling import PastGains, SteadyBook, rolling_forecasts
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.book.revaluation import scenario_losses
from fincompute.risk.book.spots import CLOSE
from fincompute.risk.estimates.measures import risk_measures
from fincompute.risk.markets.returns import fill_missing
from fincompute.risk.simulation.batches import rank_losses, simulate_whole
from fincompute.risk.simulation.pilot import piloted
from fincompute.risk.simulation.reach import enough_scenarios
from fincompute.risk.simulation.settings import VarSettings
from fincompute.risk.simulation.setup import set_up
from fincompute.risk.simulation.work import estimated_work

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
    return horizon == 1 and not portfolio.is_option.any()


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
        self, holdings: Holdings, settings: VarSettings, start: int | None, last: int | None
    ) -> None:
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
        self.days = days[holds_any[holdings.spells_of(days)]][-(last or len(days)) :]
        """On which a forecast is made."""
        self.spells = holdings.spells_of(self.days)
        if not len(days):
            raise InputError(
                f"{history.source} has {len(history.dates)} days of prices, which leaves nothing to test "
                f"after the first {first} returns. Give a longer history, or a smaller start."
            )
        if not len(self.days):
            earliest, latest = history.dates[days[[0, -1]]]
            raise InputError(
                f"{history.source} allows forecasts from {earliest} to {latest}, but no position is held "
                "then. Check the positions' dates and expiries."
            )
        self._steady = None
        if self.rolls and len(holdings.books) == 1 and not holdings.has_gaps:
            [values], [quantities] = holdings.amounts(self.spells[:1])
            self._steady = None if quantities.any() else SteadyBook(values, holdings.marks)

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
            var, es, loss = np.hstack([self._roll(device, run) for run in self._runs(batch)])
        else:
            var, es, loss = np.transpose([self._forecast(device, seed, index) for index in batch])
        labels = np.array(device.label, object).repeat(len(batch))  # `full` would make a string for each
        return {"var": var, "es": es, "loss": loss, "device": labels}

    def _runs(self, batch: range) -> Iterator[range]:
        """Stretches of days in a row on which the same stocks are held."""
        if self._steady:
            return iter([batch])
        later = np.arange(batch.start + 1, batch.stop)
        held = self.holdings.held[self.spells[batch]]
        changed = (held[1:] != held[:-1]).any(axis=1)
        cuts = later[changed | (later % RUN == 0) | (self.days[later] > self.days[later - 1] + 1)]
        return (range(*ends) for ends in pairwise([batch.start, *cuts, batch.stop]))

    def _roll(self, device: Device, run: range) -> Array:
        days = self.days[run.start : run.stop]
        spells = self.spells[run.start : run.stop]
        known = slice(max(0, days[0] - self.settings.memory), days[-1])
        held = self.holdings.held[spells[0]]
        values, quantities = self.holdings.amounts(spells[:1] if self._steady else spells)[:, :, held]
        if self._steady:
            exposures = values
            past = self._steady.past_gains(device, self.settings, known)
            loss = -self._steady.gains[days]
        else:
            symbols = list(compress(self.history.symbols, held))
            returns = fill_missing(self.holdings.returns[held, known], symbols, days[0] - known.start)
            marks = self.holdings.marks[held, days[0] : days[-1] + 2].T
            exposures = values + quantities * marks[:-1] if quantities.any() else values
            past = PastGains.of(device, self.settings, exposures, returns)
            loss = (exposures * (1 - marks[1:] / marks[:-1])).cumsum(axis=1)[
                :, -1
            ]  # `sum` has no fixed order
        return np.array(
            [*rolling_forecasts(past, exposures, self.settings.replayed_days(days), self.level), loss]
        )

    def _forecast(self, device: Device, seed: int, index: int) -> tuple[float, float, float]:
        """What `value_at_risk` gave on the day, and the loss that followed."""
        day = self.days[index]
        held = self.holdings.held[self.spells[index]]
        dates = self.history.dates
        symbols = list(compress(self.history.symbols, held))
        known = slice(max(0, day - self.settings.memory), day + 1)
        history = PriceHistory(dates[known], symbols, self.history.prices[known, held], self.history.source)
        spots = self.holdings.marks[held, day]
        book = MarkedBook(self.holdings.portfolio(self.spells[index]), spots, dates[day] + CLOSE, {})
        [simulation] = set_up(book, history, self.settings).simulations
        simulations = [piloted(device, simulation, (seed + int(day)) % 2**63, [self.level])]
        [losses] = rank_losses(simulations, simulate_whole(device, simulations))
        estimate = risk_measures(losses.worst, self.level, self.settings.confidence)
        moves = np.log(self.holdings.marks[held, day + self.horizon] / spots)[:, None]
        return estimate.var, estimate.es, scenario_losses(book.valuation(self.horizon), moves).sum()

    def repairs(self) -> Iterator[str]:
        holdings = self.holdings
        yield from dict.fromkeys(repair for book in holdings.books for repair in book.repairs)
        yield from self.history.repairs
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
