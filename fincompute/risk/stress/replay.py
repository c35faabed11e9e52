"""Today's book under what happened on past dates, as it happened."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.market.prices import PriceHistory
from fincompute.market.symbols import listing
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.book.past import past_losses
from fincompute.risk.markets.returns import FEWEST_RETURNS, LONGEST_CLOSURE, SUSPECT_RETURNS
from fincompute.risk.stress.stresses import Stresses

LOSSES_AT_ONCE = 2**22


class Episode(NamedTuple):
    name: str
    start: np.datetime64 | None
    """The close from which the market moves. None is the one before `end`."""
    end: np.datetime64


class Replayer:
    def __init__(self, book: MarkedBook, history: PriceHistory) -> None:
        self._book = book
        self._history = history
        self._filled = _with_stand_ins(history, list(book.currencies.values()))

    def episodes(self, episodes: Sequence[Episode]) -> Stresses:
        starts, ends = np.transpose([self._rows_of(episode) for episode in episodes])
        return self._replayed("replay", [episode.name for episode in episodes], starts, ends)

    def worst_days(self, count: int) -> Stresses:
        """The worst first."""
        dates = self._history.dates
        eves = np.flatnonzero(np.diff(dates) <= LONGEST_CLOSURE)
        if not len(eves):
            raise InputError(f"{self._history.source} has no day's move to replay. Give a longer history.")
        size = max(1, LOSSES_AT_ONCE // len(self._book.row))
        parts = np.split(eves, range(size, len(eves), size))
        totals = np.hstack(
            [past_losses(self._book, self._filled, each, each + 1).sum(axis=0) for each in parts]
        )
        eves = eves[np.argsort(-totals, kind="stable")[:count]]
        names = [f"worst day {rank}: {date}" for rank, date in enumerate(dates[eves + 1], 1)]
        return self._replayed("worst day", names, eves, eves + 1)

    def _replayed(self, kind: str, names: list[str], starts: Array, ends: Array) -> Stresses:
        losses = past_losses(self._book, self._filled, starts, ends)
        dates = self._history.dates
        return Stresses(
            kind, names, losses, list(self._doubts(starts, ends)), start=dates[starts], end=dates[ends]
        )

    def _doubts(self, starts: Array, ends: Array) -> Iterator[str]:
        history = self._history
        growth = history.prices[ends] / history.prices[starts]
        lacking = np.isnan(growth)
        if lacking.any():
            symbols = [history.symbols[stock] for stock in np.flatnonzero(lacking.any(axis=0))]
            dates = history.dates[ends[lacking.any(axis=1)]]
            when = dates[0] if len(dates) == 1 else f"{len(dates)} dates from {dates.min()} to {dates.max()}"
            yield (
                f"For want of prices in the stress of {when}, each of {listing(symbols)} follows the other "
                "stocks by its beta to them"
            )
        lowest, highest = np.add(SUSPECT_RETURNS, 1)
        for stress, stock in np.argwhere(
            ((growth < lowest) | (growth > highest)) & (ends - starts == 1)[:, None]
        ):
            yield (
                f"{history.symbols[stock]}: a return of {growth[stress, stock] - 1:+.0%} on "
                f"{history.dates[ends[stress]]} was kept; if it is a split, give adjusted prices"
            )

    def _rows_of(self, episode: Episode) -> tuple[int, int]:
        """The ends of a period fall back to the last close on or before them."""
        dates = self._history.dates
        source = self._history.source
        end = int(np.searchsorted(dates, episode.end, "right")) - 1
        start = end - 1 if episode.start is None else int(np.searchsorted(dates, episode.start, "right")) - 1
        if start < 0 or episode.end > np.busday_offset(dates[-1], 1, "backward") - 1:
            raise InputError(
                f"{source} runs from {dates[0]} to {dates[-1]}, so {episode.name!r} cannot be replayed. Add "
                "prices from the close before it to its end."
            )
        wanted = [dates[end] if episode.start is None else episode.start, episode.end]
        is_closed = dates[end] != episode.end if episode.start is None else start == end
        if is_closed or (wanted - dates[[start, end]] > LONGEST_CLOSURE).any():
            raise InputError(
                f"{source} has no prices for {episode.name!r}. Its last day with any before {episode.end} is "
                f"{dates[end]}. Give days on which the market was open."
            )
        return start, end


def _with_stand_ins(history: PriceHistory, rates: list[int]) -> PriceHistory:
    """From its nearest earlier price, or its first, a stock with none follows the others by its beta to them.

    The exchange rates in these columns are no part of the market that it follows.
    """
    if not history.has_gaps.any():
        return history
    log_prices = np.log(history.prices)
    returns = np.diff(log_prices, axis=0)
    counted = ~np.isnan(returns)
    counted[:, rates] = False
    totals = np.where(counted, returns, 0.0).sum(axis=1)
    counts = counted.sum(axis=1)
    for stock in np.flatnonzero(history.has_gaps):
        own = returns[:, stock]
        is_counted = counted[:, stock]
        others = (totals - np.where(is_counted, own, 0.0)) / np.maximum(counts - is_counted, 1)
        both = ~np.isnan(own) & (others != 0)
        beta = (
            own[both] @ others[both] / (others[both] @ others[both]) if both.sum() >= FEWEST_RETURNS else 1.0
        )
        followed = beta * np.append(0.0, others.cumsum())
        log_prices[:, stock] = followed + pd.Series(log_prices[:, stock] - followed).ffill().bfill()
    return replace(history, prices=np.where(np.isnan(history.prices), np.exp(log_prices), history.prices))
