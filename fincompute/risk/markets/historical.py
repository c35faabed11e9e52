"""Filtered historical simulation: past days replayed at the portfolio's vol of today."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fincompute.device.base import CPU, Device
from fincompute.device.jit import Array
from fincompute.device.launch import TeamKernel
from fincompute.device.team import lanes, leads, sync
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.markets.settings import DEFAULT_DECAY, DEFAULT_WINDOW, MarketSettings

RECENT_DAYS = 250
"""These say how far each stock moves in a day, and so where its options' slopes are measured."""


@dataclass
class FilteredHistorical:
    """Each past day's returns, scaled by the portfolio's vol today over its vol on that day.

    Parameters
    ----------
    prices
        Daily prices: a file, a folder or a DataFrame. Left out, they are the call's `prices`.
    window
        How many of the latest days to replay.
    decay
        The weight that the exponentially weighted variance keeps from one day to the next.
    """

    prices: Any = None
    window: int = DEFAULT_WINDOW
    decay: float = DEFAULT_DECAY

    def as_settings(self) -> dict[str, Any]:
        """Those of a call that it stands for."""
        own = {name: value for name, value in vars(self).items() if value is not None}
        return own | {"model": "historical"}


class FilteredGains(NamedTuple):
    """A row for each set of exposures."""

    gains: Array
    """What the exposures would have made on each day."""
    vols: Array
    """Of those gains, as known on the eve of each day, and then after the last."""


def filter_gains(
    device: Device, exposures: Array, returns: Array, unseen: Array, decay: float
) -> FilteredGains:
    """`unseen` is each day's variance from the curvature of options, which exposures miss."""
    books = len(exposures)
    days = returns.shape[1]
    out = FilteredGains(device.xp.zeros((books, days)), device.xp.zeros((books, days + 1)))
    inputs = device.put(tuple(map(np.ascontiguousarray, (exposures, returns, unseen))))
    _filter(device, books, decay, *inputs, out)
    return device.get(out)


@TeamKernel
def _filter(
    book: int, _slot: int, decay: float, exposures: Array, returns: Array, unseen: Array, out: FilteredGains
) -> None:
    gains = out.gains[book]
    vols = out.vols[book]
    for stock in range(len(returns)):
        exposure = exposures[book, stock]
        own = returns[stock]
        for day in lanes(len(gains)):
            gains[day] += exposure * own[day]
    sync()
    if leads():
        squares = 0.0
        weight = 0.0
        for day in range(len(gains)):
            square = gains[day] * gains[day] + unseen[day]
            if square > 0.0:  # a day on which nothing traded says nothing of the vol
                squares = decay * squares + square
                weight = decay * weight + 1.0
            vols[day + 1] = math.sqrt(squares / weight) if weight > 0.0 else 0.0


class PastDays(NamedTuple):
    returns: Array
    """A row a stock."""
    ratio: Array
    """Today's vol over each day's."""
    next_variance: Array
    """The factor by which each day, once drawn, changes the variance of the next."""

    def without_drift(self) -> "PastDays":
        """With no expected return. Along a path, the window's own would grow faster than the vol does."""
        drift = (self.returns * self.ratio).mean(axis=1, keepdims=True)
        return self._replace(returns=self.returns - drift / self.ratio)


class BookGains(NamedTuple):
    """Of today's book on each past day."""

    linear: Array
    squares: Array
    """With the variance from the curvature of options."""
    vols: Array
    """As `FilteredGains` has them."""

    @property
    def signed(self) -> Array:
        """The linear gains, at the size that the curvature gives them."""
        return np.copysign(np.sqrt(self.squares), self.linear)


def book_gains(settings: MarketSettings, returns: Array, book: MarkedBook) -> BookGains:
    spread = np.sqrt((returns[:, -RECENT_DAYS:] ** 2).mean(axis=1))
    slope, curvature = book.sensitivities(spread)
    bent = np.flatnonzero(curvature)
    unseen = 0.5 * (((curvature * spread)[bent, None] * returns[bent]) ** 2).sum(axis=0)
    (gains,), (vols,) = filter_gains(CPU, slope[None], returns, unseen, settings.decay)
    return BookGains(gains, gains**2 + unseen, vols)


def past_days(settings: MarketSettings, returns: Array, gains: BookGains) -> PastDays:
    kept = slice(-settings.replayed_days(returns.shape[1]), None)
    returns = np.ascontiguousarray(returns[:, kept])
    if not settings.is_filtered:
        return PastDays(returns, *np.ones((2, returns.shape[1])))
    vols = gains.vols
    ratio = np.divide(vols[-1], vols, out=np.ones(len(vols)), where=vols > 0)[:-1][kept]
    squares = gains.squares[kept] * ratio**2
    surprise = squares / squares.mean() if squares.any() else np.ones(len(squares))
    return PastDays(returns, ratio, settings.decay + (1 - settings.decay) * surprise)
