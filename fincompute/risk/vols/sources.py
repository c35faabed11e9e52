"""An underlying's past implied vols, as a table of them or as fitted surfaces, and their moves.

Arrays of tenors and strikes have a row for each of the days that are asked for.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from fincompute.core.times import TRADING_DAYS
from fincompute.device.jit import Array
from fincompute.market.vols import VolColumns
from fincompute.models.curve import Curve
from fincompute.risk.vols.rule import SHORTEST_TENOR, tenor_scale

Method: TypeAlias = Literal["surfaces", "index"]

FITTED_TENORS = np.array([7, 14, 30, 61, 91, 182, 365, 730]) / 365
LEAST_VOL = 0.01
MOST_PATTERNS = 8
"""Of missing cells in a table. A day with a rarer pattern is read as if it had a poorer, common one."""


class VolSource(Protocol):
    method: Method
    name: str
    dates: Array
    spots: Array
    tenors: Array
    """Those at which its moves are worth keeping."""
    stale_dates: Array
    """Those that only repeat the two before them, as vols that were filled forward do."""

    def vols(self, days: Array, tau: Array, log_moneyness: Array) -> Array: ...
    def log_forwards(self, days: Array, tau: Array) -> Array: ...
    def quoted_tenors(self, days: Array, tau: Array) -> Array: ...
    def quoted_strikes(self, days: Array, tau: Array, log_moneyness: Array) -> Array: ...


class TabulatedVols:
    """Vols by tenor and by strike over spot, with none missing. An index has one strike a tenor."""

    def __init__(self, columns: VolColumns, spots: Array) -> None:
        self.dates = columns.dates
        self.spots = spots
        self.tenors = np.unique(columns.tenor)
        repeats: Array = ~np.asarray(np.diff(columns.vols, axis=0).any(axis=1))
        self.stale_dates = self.dates[2:][repeats[1:] & repeats[:-1]]
        self._smiles = [
            (columns.log_strike[own], columns.vols[:, own]) for own in self.tenors[:, None] == columns.tenor
        ]
        has_smile = len(columns.tenor) > len(self.tenors)
        self.method: Method = "surfaces" if has_smile else "index"
        self.name = "its past surfaces" if has_smile else ", ".join(columns.names)

    def vols(self, days: Array, tau: Array, log_moneyness: Array) -> Array:
        """Linear in log strike, with the end segments extended, and in total variance between tenors."""
        tau = self.quoted_tenors(days, tau)
        variance = np.zeros(tau.shape)
        for tenor, (strikes, vols), weight in zip(self.tenors, self._smiles, self._weights(tau), strict=True):
            if weight.any():
                variance += weight * tenor * _along_smile(strikes, vols[days], log_moneyness) ** 2
        return np.sqrt(variance / tau)

    def log_forwards(self, days: Array, tau: Array) -> Array:
        return np.log(self.spots[days])[:, None] + np.zeros(tau.shape)

    def quoted_tenors(self, days: Array, tau: Array) -> Array:
        return np.clip(tau, self.tenors[0], self.tenors[-1])

    def quoted_strikes(self, days: Array, tau: Array, log_moneyness: Array) -> Array:
        ends = np.array([strikes[[0, -1]] for strikes, _ in self._smiles]).T
        return np.clip(log_moneyness, *(np.interp(tau, self.tenors, end) for end in ends))

    def _weights(self, tau: Array) -> list[Array]:
        return [np.interp(tau, self.tenors, own) for own in np.eye(len(self.tenors))]


def _along_smile(strikes: Array, vols: Array, log_strike: Array) -> Array:
    if len(strikes) == 1:
        return vols
    below = strikes[1:-1].searchsorted(log_strike)
    low, high = (np.take_along_axis(vols, each, axis=1) for each in (below, below + 1))
    share = (log_strike - strikes[below]) / (strikes[below + 1] - strikes[below])
    return np.asarray(np.maximum(low + share * (high - low), LEAST_VOL))


def tabulated_sources(columns: VolColumns, spots: Array) -> list[TabulatedVols]:
    """One for each common pattern of missing cells, the fullest first. `spots` are of the same dates."""
    is_given = ~np.isnan(columns.vols) & ~np.isnan(spots)[:, None]
    patterns, counts = np.unique(is_given[is_given.any(axis=1)], axis=0, return_counts=True)
    common = patterns[np.argsort(-counts, kind="stable")[:MOST_PATTERNS]]
    sources = []
    for pattern in sorted(common, key=np.count_nonzero, reverse=True):
        days = np.asarray(is_given[:, pattern].all(axis=1))
        sources.append(TabulatedVols(columns.part(days, pattern), spots[days]))
    return sources


class FittedVols:
    """Fitted surfaces, one a day and in order."""

    method: Method = "surfaces"
    name = "its fitted surfaces"
    tenors = FITTED_TENORS

    def __init__(self, fits: Sequence[Any]) -> None:
        self.fits = fits
        self.dates = np.array([fit.time for fit in fits]).astype("datetime64[D]")
        self.stale_dates = self.dates[:0]
        self.spots = np.array([fit.spot for fit in fits])

    @cached_property
    def _curves(self) -> list[Curve]:
        return [Curve.of(fit, None) for fit in self.fits]

    def vols(self, days: Array, tau: Array, log_moneyness: Array) -> Array:
        points = zip(days, tau, log_moneyness, strict=True)
        return np.array([self.fits[day].model.implied_vol(*point) for day, *point in points])

    def log_forwards(self, days: Array, tau: Array) -> Array:
        growth = np.array([self._curves[day].growth(own) for day, own in zip(days, tau, strict=True)])
        return np.asarray(np.log(self.spots[days])[:, None] + growth)

    def quoted_tenors(self, days: Array, tau: Array) -> Array:
        """Under a week, a day's change says more of the hours that passed than of the market."""
        first, last = np.array([self.fits[day].tau[[0, -1]] for day in days]).T[:, :, None]
        return np.clip(tau, np.maximum(first, FITTED_TENORS[0]), last)

    def quoted_strikes(self, days: Array, tau: Array, log_moneyness: Array) -> Array:
        low, high = np.array([self.fits[day].moneyness for day in days]).T[:, :, None]
        return np.clip(log_moneyness, low * np.sqrt(tau), high * np.sqrt(tau))


class VolPoints(NamedTuple):
    """Where on their surfaces some options lie."""

    tau: Array
    moneyness: Array
    """ln(strike / forward), in standard deviations at the option's own vol."""
    vol: Array
    """That vol, or zero if it is not known."""

    def take(self, chosen: Array) -> "VolPoints":
        return VolPoints(*(each[chosen] for each in self))


class QuotedMoves(NamedTuple):
    """Of the quoted options that were nearest to some points, and those options' own places."""

    moves: Array
    tau: Array
    moneyness: Array


def quoted_moves(source: VolSource, starts: Array, ends: Array, points: VolPoints, days: int) -> QuotedMoves:
    """From each of the source's days to a later one, with a column a point, holding strikes fixed.

    A scenario takes `days` trading days off an option's life. If it takes any, the past option ages by the
    calendar, and its move is the one that leaves it the same total variance.
    """
    elapsed = (source.dates[ends] - source.dates[starts])[:, None] / np.timedelta64(365, "D") * bool(days)
    taken = days / TRADING_DAYS
    tau = source.quoted_tenors(starts, np.tile(points.tau, (len(starts), 1)))
    tau = np.maximum(tau, np.maximum(elapsed, taken) + SHORTEST_TENOR)
    before = points.vol
    for _ in range(2):  # the strike depends on the vol at that strike
        wanted = points.moneyness * before * np.sqrt(tau)
        strike = source.quoted_strikes(starts, tau, wanted)
        before = source.vols(starts, tau, strike)
    growth = source.log_forwards(ends, tau - elapsed) - source.log_forwards(starts, tau)
    after = source.vols(ends, tau - elapsed, strike - growth)
    moves = np.log(after / before) + 0.5 * np.log((tau - elapsed) / (tau - taken))
    moneyness = np.where(strike == wanted, points.moneyness, strike / (before * np.sqrt(tau)))
    return QuotedMoves(moves / tenor_scale(tau, days), tau, moneyness)
