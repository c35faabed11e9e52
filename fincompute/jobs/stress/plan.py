"""Read and mark the book, and value it under each stress."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Self

import numpy as np
import xarray as xr
from pydantic import model_validator

from fincompute.core.checkpoints import Checkpoints
from fincompute.core.errors import InputError
from fincompute.core.runner import Plan
from fincompute.device.choice import Work
from fincompute.jobs.inputs import read_on_a_worker
from fincompute.jobs.stress.results import stress_dataset
from fincompute.jobs.var.reading import (
    StoredFits,
    check_reaches,
    marked_book,
    read_positions,
    read_with_prices,
    stored_fits,
)
from fincompute.jobs.var.settings import Grouping, PortfolioJob
from fincompute.jobs.var.stress_settings import StressSettings
from fincompute.market.prices import PriceHistory
from fincompute.market.shocks import read_shocks
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.markets.screening import screened
from fincompute.risk.stress.replay import Replayer
from fincompute.risk.stress.shocks import given_stresses, grid_stresses
from fincompute.risk.stress.stresses import Stresses

STANDARD_SPOT_SHOCKS = [-0.3, -0.2, -0.1, -0.05, 0.0, 0.05, 0.1, 0.2]
STANDARD_VOL_SHOCKS = [-0.05, 0.0, 0.1, 0.2]
STANDARD_WORST_DAYS = 10
MOST_FIGURES = 2**25
"""Stresses times positions."""


class StressJob(StressSettings, Grouping, PortfolioJob):
    """Compute a portfolio's profit and loss under shocks to spots and vols, or the moves of past dates."""

    kind = "stress"

    standard: bool = False
    """Add a standard grid and the ten worst past days. They are the default if no stress is named."""

    @model_validator(mode="after")
    def _has_its_past(self) -> Self:
        if (self.replay or self.worst_days) and not self.has_prices:
            raise ValueError("replay and worst_days need prices")
        return self

    @property
    def _is_standard(self) -> bool:
        return self.standard or not self.names_stresses

    @property
    def _worst_day_count(self) -> int:
        return self.worst_days or STANDARD_WORST_DAYS * (self._is_standard and self.has_prices)

    def work(self) -> Work:
        return Work(cpu_seconds=0, gpu_seconds=math.inf)

    def plan(self) -> Plan:
        if self.device == "cuda":
            raise InputError("A stress test is too small for a GPU, and runs on none. Leave device at auto.")
        days = None if self.replay or self._worst_day_count else 1
        stored = stored_fits(self, read_positions(self), days) if self.calibration else StoredFits()
        result = read_on_a_worker(self, partial(self._tested, stored))
        return (yield from self.resumable(partial(_finished, result), stored.keys(), result.attrs["date"]))

    def _tested(self, stored: StoredFits) -> xr.Dataset:
        read = read_with_prices(self, self.date)
        days = 1
        if read.history:
            check_reaches(read.history, self.date)
            days = self._days_replayed(read.history)
            read = read._replace(history=screened(read.history, days, self.verdicts))
        book, _, repairs = marked_book(self, read, stored, days)
        return stress_dataset(book, list(self._stresses(book, read.history)), self.groupings, repairs)

    def _days_replayed(self, history: PriceHistory) -> int:
        """The latest so many hold all that are."""
        if self._worst_day_count:
            return len(history.dates)
        earliest = min((each.start or each.end for each in self.episodes), default=history.dates[-1])
        return int(np.count_nonzero(history.dates >= earliest)) + 1

    def _stresses(self, book: MarkedBook, history: PriceHistory | None) -> Iterator[Stresses]:
        spots = self.spot_shocks or STANDARD_SPOT_SHOCKS * self._is_standard
        vols = self.vol_shocks or STANDARD_VOL_SHOCKS * (self._is_standard and book.has_options)
        shocks = [] if self.shocks is None else read_shocks(self.shocks)
        count = len({each.scenario for each in shocks}) + len(self.replay) + self._worst_day_count
        count += max(len(spots), 1) * max(len(vols), 1)
        if count * len(book.value) > MOST_FIGURES:
            raise InputError(
                f"{count:,} stresses would fill too much memory. This portfolio can take "
                f"{MOST_FIGURES // len(book.value):,} in a run."
            )
        if shocks:
            yield given_stresses(book, shocks)
        if history and (self.replay or self._worst_day_count):
            past = Replayer(book, history)
            if self.replay:
                yield past.episodes(self.episodes)
            if self._worst_day_count:
                yield past.worst_days(self._worst_day_count)
        if spots or vols:
            yield grid_stresses(book, spots or [0.0], vols or [0.0])


def _finished(result: xr.Dataset, _checkpoints: Checkpoints) -> Plan:
    yield from ()
    return result
