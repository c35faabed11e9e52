"""One-day historical forecasts of a book of stocks, for many days at once.

Such a book is linear in its stocks' returns, so a scenario's loss is the day's own, scaled. The numbers are
those of `value_at_risk`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fincompute.device.base import Device
from fincompute.device.jit import Array, cpu_kernel
from fincompute.device.team import lanes
from fincompute.risk.markets.historical import filter_gains
from fincompute.risk.markets.settings import MarketSettings


class PastGains(NamedTuple):
    """With a column a day, and a row for each forecast's exposures or one for all."""

    gains: Array
    vols: Array
    """On the eve of each day, and then after the last. They are 1 if the days are not filtered."""
    falls: Array
    """The greatest of any stock."""
    returns_on: Callable[[Array], Array]
    """Each stock's, on these days."""

    @classmethod
    def of(cls, device: Device, settings: MarketSettings, exposures: Array, returns: Array) -> "PastGains":
        gains, vols = filter_gains(device, exposures, returns, np.zeros(returns.shape[1]), settings.decay)
        vols = vols if settings.is_filtered else np.ones_like(vols)
        return cls(gains, vols, -returns.min(axis=0), lambda days: returns[:, days])


class SteadyBook:
    """Values that never change, so that one pass over the prices gives every gain but those at gaps."""

    def __init__(self, values: Array, prices: Array) -> None:
        self.values = values
        self._prices = prices
        self.gains, self._falls = _gains_and_falls(values, prices)

    def past_gains(self, device: Device, settings: MarketSettings, days: slice) -> PastGains:
        def returns_on(chosen: Array) -> Array:
            eves = days.start + chosen
            return np.asarray(self._prices[:, eves + 1] / self._prices[:, eves] - 1)

        whole = PastGains.of(device, settings, np.ones((1, 1)), self.gains[None, days])
        return whole._replace(falls=self._falls[days], returns_on=returns_on)


@cpu_kernel
def _gains_and_falls(values: Array, prices: Array) -> tuple[Array, Array]:
    gains = np.zeros(prices.shape[1] - 1)
    falls = np.full(len(gains), -np.inf)
    for stock, value in enumerate(values):
        before = prices[stock, :-1]
        after = prices[stock, 1:]
        for day in lanes(len(gains)):
            change = after[day] / before[day] - 1.0
            gains[day] += value * change
            falls[day] = max(falls[day], -change)
    return gains, falls


def rolling_forecasts(past: PastGains, exposures: Array, windows: Array, level: float) -> Array:
    """The VaR and the shortfall after each of the last days, from so many days each."""
    eves = past.vols[:, :-1]
    with np.errstate(divide="ignore", invalid="ignore"):
        losses, drops = (np.where(eves > 0, each / eves, 0) for each in (-past.gains, past.falls))
    highest = past.vols[:, -len(windows) :].max(axis=1, keepdims=True)
    steep = np.flatnonzero((highest * drops > 1).any(axis=0))
    returns = np.ascontiguousarray(past.returns_on(steep).T)
    history = ScaledHistory(np.ascontiguousarray(exposures), past.vols, losses, drops, steep, returns)
    out = np.empty((2, len(windows)))
    _forecast(history, windows, 1 - level, out)
    return out


class ScaledHistory(NamedTuple):
    """The first four have a row a set of exposures."""

    exposures: Array
    vols: Array
    losses: Array
    """In units of the day's vol, as is `drops`."""
    drops: Array
    """The greatest fall of any stock."""
    steep_days: Array
    """Those whose drop, at some forecast's vol, would take a stock below zero."""
    steep_returns: Array
    """A row for each of those."""


@cpu_kernel
def _forecast(past: ScaledHistory, windows: Array, beyond: float, out: Array) -> None:
    worst = np.zeros(1)
    reusable = False
    for forecast, window in enumerate(windows):
        book = min(forecast, len(past.vols) - 1)
        today = past.vols.shape[1] - len(windows) + forecast
        rank = (window + 1) * beyond
        count = window * beyond
        first = today - window
        vol = past.vols[book, today]
        losses = past.losses[book]
        needed = int(rank) + 1
        wipes_out = False
        for day in past.steep_days:
            wipes_out |= first <= day < today and vol * past.drops[book, day] > 1.0
        # Yesterday's worst days stand until one that matters enters the window or leaves it.
        stands = reusable and len(worst) == needed and max(losses[first - 1], losses[today - 1]) < worst[-1]
        if wipes_out:
            worst = _largest(_floored(past, book, first, today), needed)
        elif not stands:
            worst = _largest(losses[first:today], needed)
        reusable = len(past.vols) == 1 and not wipes_out
        out[0, forecast] = vol * (worst[-2] + (rank - int(rank)) * (worst[-1] - worst[-2]))
        out[1, forecast] = (
            vol * (worst[: int(count)].sum() + (count - int(count)) * worst[int(count)]) / count
        )


@cpu_kernel
def _floored(past: ScaledHistory, book: int, first: int, today: int) -> Array:
    """The window's losses, less whatever would take a stock below zero."""
    vol = past.vols[book, today]
    losses = past.losses[book, first:today].copy()
    for steep, day in enumerate(past.steep_days):
        if first <= day < today and vol * past.drops[book, day] > 1.0:
            for stock, exposure in enumerate(past.exposures[book]):
                scaled = past.steep_returns[steep, stock] / past.vols[book, day]
                losses[day - first] += exposure * min(1 / vol + scaled, 0.0)
    floored: Array = losses
    return floored


@cpu_kernel
def _largest(values: Array, count: int) -> Array:
    """In falling order. Few values displace one of the leaders, so insertion beats a partition."""
    leaders = np.full(count, -np.inf)
    for value in values:
        if value > leaders[-1]:
            place = count - 1
            while place and leaders[place - 1] < value:
                leaders[place] = leaders[place - 1]
                place -= 1
            leaders[place] = value
    return leaders
