"""From each stock's prices, as its files give them, to one history with a price a day."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fincompute.core.errors import InputError
from fincompute.market.arrays import Floats, Integers
from fincompute.market.prices.history import PriceHistory

LONGEST_USUAL_STEP = np.timedelta64(4, "D")


class PriceSeries(NamedTuple):
    symbol: str
    """Its `spelling_key`."""
    times: NDArray[np.datetime64]
    prices: Floats
    is_adjusted: bool = False
    """Whether the file says so."""
    repairs: tuple[str, ...] = ()


def assemble(series: list[PriceSeries], columns: dict[str, int], source: str) -> PriceHistory:
    """The series on one axis of days. `columns` gives each symbol's place."""
    # A wide table's columns share one array of times, so its days are looked up once, under the array's id.
    dates = {id(each.times): each.times for each in series}
    dates = {key: times.astype("datetime64[D]") for key, times in dates.items()}
    if not any(map(len, dates.values())):
        raise InputError(f"{source} holds no prices. It needs a column of dates and a column a stock.")
    days = np.sort(np.concatenate(list(dates.values())))
    days = days[np.append(True, days[1:] > days[:-1])]
    places = {key: np.searchsorted(days, each) for key, each in dates.items()}
    daily = {key for key, each in places.items() if (np.diff(each) > 0).all()}
    prices = np.full((len(columns), len(days)), np.nan)
    repairs = [repair for each in series for repair in each.repairs]
    seen = set()
    for each in series:
        day = places[id(each.times)]
        given = each.prices
        row = prices[columns[each.symbol]]
        one_a_day = id(each.times) in daily and each.symbol not in seen
        if not (one_a_day and 0 < given.min() <= given.max() < np.inf):
            kept = _closing_rows(each, row[day], source, repairs)
            day = day[kept]
            given = given[kept]
        row[day if len(day) < len(row) else slice(None)] = given
        seen.add(each.symbol)
    adjusted = frozenset(columns) - {each.symbol for each in series if not each.is_adjusted}
    return trading_days(PriceHistory(days, list(columns), prices.T, source, tuple(sorted(repairs)), adjusted))


def _closing_rows(series: PriceSeries, earlier: Floats, source: str, repairs: list[str]) -> Integers:
    """Each day's last usable row, in order. `earlier` is what another file or column gave for a row's day."""
    symbol, times, prices, *_ = series
    if (prices < 0).sum() > 0.1 * len(prices):
        raise InputError(f"{source}: {symbol!r} is often negative, as returns are. Give prices instead.")
    rows = np.flatnonzero((prices > 0) & (prices < np.inf))
    if unusable := (~np.isnan(prices)).sum() - len(rows):
        repairs.append(f"{symbol}: {unusable} prices that are not positive numbers were taken as missing")
    rows = rows[np.argsort(times[rows], kind="stable")]
    days = times[rows].astype("datetime64[D]")
    last = np.ones(len(rows), bool)
    last[:-1] = days[:-1] < days[1:]
    clash = last & (np.abs(earlier[rows] - prices[rows]) > 0)
    clash[:-1] |= (times[rows[:-1]] == times[rows[1:]]) & (np.diff(prices[rows]) != 0)
    if clash.any():
        raise InputError(f"{source}: {symbol!r} has two prices on {days[clash][0]}. Keep one.")
    if not last.all():
        repairs.append(f"{symbol}: {(~last).sum()} extra prices were dropped, leaving each day's last")
    return rows[last]


def trading_days(history: PriceHistory) -> PriceHistory:
    """The history without weekend days that only repeat the day before. It must be daily."""
    dates = history.dates
    prices = history.prices
    if len(dates) > 2 and (step := np.median(np.diff(dates))) > LONGEST_USUAL_STEP:
        raise InputError(f"{history.source} has a price every {step}. Value at risk needs daily prices.")
    weekend = np.flatnonzero(~np.is_busday(dates[1:])) + 1
    copies = weekend[((prices[weekend] == prices[weekend - 1]) | np.isnan(prices[weekend])).all(axis=1)]
    if not len(copies):
        return history
    repairs = (*history.repairs, f"{len(copies)} weekend days that bring no new price were dropped")
    return replace(
        history, dates=np.delete(dates, copies), prices=np.delete(prices, copies, 0), repairs=repairs
    )
