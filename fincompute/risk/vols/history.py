"""An underlying's daily vol moves on a grid of tenor and moneyness, each day's from the best source."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.risk.vols.rule import (
    LEVEL_NOISE,
    NOISY_MONEYNESS,
    SHORTEST_TENOR,
    expected_moves,
    running_vols,
    skew_noise,
    twist_noise,
)
from fincompute.risk.vols.sources import FittedVols, QuotedMoves, VolPoints, VolSource, quoted_moves

LONGEST_TENOR = 30.0
SMILE_KNOTS = np.array([-3.0, -2.0, -1.25, -0.5, 0.0, 0.5, 1.25, 2.0, 3.0])
SAME_RETURN = 0.1
"""A source whose spot moved so much more or less than the prices has a split between its strikes."""
OLDEST_VOLS = np.timedelta64(7, "D")
NO_SOURCE = -1


class Corners(NamedTuple):
    """The four nodes about each of some points, and their weights."""

    nodes: Array
    weights: Array


class DailyMoves(NamedTuple):
    """With a row a node and a column a day: the move as far as it is known, and the noises' sizes."""

    known: Array
    level: Array
    twist: Array
    skew: Array


class VolHistory:
    """`sources` come best first, and may be none. `closes` are the underlying's prices on `dates`.

    Forecasts use only the sources of a `method`, if one is named. What really happened comes from them all.
    """

    def __init__(
        self, sources: Sequence[VolSource], dates: Array, closes: Array, method: str = "auto"
    ) -> None:
        self.sources = sources
        self.used = [each for each in sources if method in ("auto", each.method)]
        self.dates = dates
        self.closes = closes
        # The rule is linear in log tenor and in moneyness, so it needs only the grid's corners.
        self._tenors = np.unique(
            np.hstack([SHORTEST_TENOR, LONGEST_TENOR, *(each.tenors for each in self.used)])
        )
        has_smile = any(each.method == "surfaces" for each in self.used)
        self._strikes = SMILE_KNOTS if has_smile else np.array([-NOISY_MONEYNESS, NOISY_MONEYNESS])
        tau, moneyness = (each.ravel() for each in np.meshgrid(self._tenors, self._strikes, indexing="ij"))
        self._nodes = VolPoints(tau, moneyness, np.zeros(len(tau)))

        later = dates[1:] if self.used else dates[:0]
        self._source, self._quoted = self._best(dates[: len(later)], later, self._nodes, 1, is_forecast=True)
        self._vols = running_vols(self._quoted.moves) if self.used else np.empty((0, 0))

    def between(self, starts: Array, ends: Array, points: VolPoints, days: int) -> Array:
        """The moves from dates to later ones, with a row a point, and NaN where no source has both."""
        return self._best(starts, ends, points, days, is_forecast=False)[1].moves

    def shows(self, starts: Array, ends: Array) -> Array:
        """Whether some source has both dates of each pair."""
        shows = np.zeros(len(starts), bool)
        for source in self.sources:
            shows |= self._spans(source, starts, ends)
        return shows

    def latest(self, day: np.datetime64) -> tuple[VolSource, Array] | None:
        """The best of the freshest sources on a day, and its place for that day. None if all are old."""
        places = [source.dates.searchsorted([day], "right") - 1 for source in self.sources]
        known = [(source, place) for source, place in zip(self.sources, places, strict=True) if place >= 0]
        ages = [day - source.dates[place[0]] for source, place in known]
        return known[np.argmin(ages)] if known and min(ages) <= OLDEST_VOLS else None

    def has_vols(self, days: Array) -> Array:
        """Whether each day has a `latest`."""
        known = np.unique(np.hstack([source.dates for source in self.sources]))
        places = known.searchsorted(days, "right") - 1
        has_vols: Array = (places >= 0) & (days - known[places] <= OLDEST_VOLS)
        return has_vols

    def fit_on(self, day: np.datetime64) -> Any:
        """The fitted surface that is `latest` on a day, or None."""
        source, place = self.latest(day) or (None, None)
        return source.fits[place[0]] if isinstance(source, FittedVols) and place is not None else None

    def _best(
        self, starts: Array, ends: Array, points: VolPoints, days: int, is_forecast: bool
    ) -> tuple[Array, QuotedMoves]:
        """For pairs of dates, the best source that has both, and its moves with a row a point, or NaN."""
        best = np.full(len(starts), NO_SOURCE)
        found = np.full((3, len(points.tau), len(starts)), np.nan)
        for rank, source in enumerate(self.used if is_forecast else self.sources):
            is_stale = is_forecast and np.isin(ends, source.stale_dates)
            pairs = np.flatnonzero(
                (best == NO_SOURCE) & self._spans(source, starts, ends) & np.logical_not(is_stale)
            )
            if len(pairs):
                first, last = (source.dates.searchsorted(each[pairs]) for each in (starts, ends))
                quoted = np.array(quoted_moves(source, first, last, points, days))
                is_whole = np.isfinite(quoted).all(axis=(0, 2))
                found[:, :, pairs[is_whole]] = quoted[:, is_whole].transpose(0, 2, 1)
                best[pairs[is_whole]] = rank
        return best, QuotedMoves(*found)

    def _spans(self, source: VolSource, starts: Array, ends: Array) -> Array:
        own = values_on(ends, source.dates, source.spots) / values_on(starts, source.dates, source.spots)
        market = values_on(ends, self.dates, self.closes) / values_on(starts, self.dates, self.closes)
        spans: Array = np.abs(np.log(own / market)) < SAME_RETURN
        return spans

    def corners(self, points: VolPoints) -> Corners:
        tenor, later = _bracket(np.log(self._tenors), np.log(np.maximum(points.tau, SHORTEST_TENOR)))
        strike, higher = _bracket(self._strikes, points.moneyness)
        across = len(self._strikes)
        nodes = (tenor * across + strike)[:, None] + [0, 1, across, across + 1]
        weights = [
            by_tenor * by_strike for by_tenor in (1 - later, later) for by_strike in (1 - higher, higher)
        ]
        return Corners(nodes, np.stack(weights, axis=1))

    def daily_moves(self, nodes: Array, dates: Array, surprises: Array, is_filtered: bool) -> DailyMoves:
        """On the days that end on these dates, the last of which is today. The rule fills in for no source.

        The filter scales a past move up if such moves are now larger than they were on its eve, and never
        down: vols jump most after a calm.
        """
        tau, moneyness, _ = (each[:, None] for each in self._nodes.take(nodes))
        moves = np.empty((4, len(nodes), len(dates)))
        rule: tuple[Any, ...] = (
            expected_moves(surprises),
            LEVEL_NOISE,
            twist_noise(tau),
            skew_noise(moneyness),
        )
        for row, part in zip(moves, rule, strict=True):
            row[:] = part
        is_quoted, days = self._quoted_days(dates)
        if len(days):
            known, near_tau, near_moneyness = (each[nodes][:, days] for each in self._quoted)
            if is_filtered:
                vols = self._vols[nodes]
                then, now = vols[:, days], vols[:, days[-1:] + 1]
                known = known * np.divide(now, then, out=np.ones(then.shape), where=(then > 0) & (then < now))
            noises = twist_noise(tau, near_tau), skew_noise(moneyness, near_moneyness)
            moves[:, :, is_quoted] = known, np.zeros(known.shape), *noises
        return DailyMoves(*moves)

    def days_by_source(self, dates: Array) -> Iterator[tuple[str, int]]:
        """Of the days that end on these dates, how many each source gives, under its name."""
        names = np.array([source.name for source in self.used])[self._source[self._quoted_days(dates)[1]]]
        for name in dict.fromkeys(source.name for source in self.used):
            if count := np.count_nonzero(names == name):
                yield name, int(count)

    def _quoted_days(self, dates: Array) -> tuple[Array, Array]:
        """Which of the days that end on these dates have a source, and their places here."""
        days = np.flatnonzero(self._source != NO_SOURCE)
        places = values_on(dates, self.dates[days + 1], days)
        is_quoted = ~np.isnan(places)
        return is_quoted, places[is_quoted].astype(np.intp)


def values_on(wanted: Array, dates: Array, values: Array) -> Array:
    """The values on the wanted dates, with NaN for a date that has none."""
    if not len(dates):
        return np.full(len(wanted), np.nan)
    places = np.minimum(dates.searchsorted(wanted), len(dates) - 1)
    return np.where(dates[places] == wanted, values[places], np.nan)


def _bracket(knots: Array, values: Array) -> tuple[Array, Array]:
    """The knot below each value, and how far it lies towards the next, from 0 to 1."""
    place = np.interp(values, knots, np.arange(len(knots)))
    below = np.minimum(place.astype(np.intp), len(knots) - 2)
    return below, place - below


NO_HISTORY = VolHistory((), np.empty(0, "datetime64[D]"), np.empty(0))
