"""From a trade's calendar dates to instants, by an exchange's sessions."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fincompute.book.closes import Days
from fincompute.device.jit import Array
from fincompute.market.portfolio import Portfolio
from fincompute.market.portfolio.term_cells import Schedule
from fincompute.market.quotes import products
from fincompute.market.sessions import DAY, YEAR, Sessions

Instants: TypeAlias = NDArray[np.datetime64]
"""In UTC, to the second."""

MONTHS = {"monthly": 1, "quarterly": 3, "half-yearly": 6, "yearly": 12}
DAYS_A_MONTH = 30
SHORTEST_STUB = 0.25
"""A first period of less than this share of the others is joined to the next."""
SAME_EXPIRY = np.timedelta64(14, "h")


def to_the_second(time: Any) -> np.datetime64:
    return np.datetime64(np.datetime64(time).astype("datetime64[s]"))


def years_between(start: np.datetime64, end: Instants | np.datetime64) -> Array:
    return np.asarray((end - start) / np.timedelta64(YEAR, "s"))


def after(start: np.datetime64, years: Array | float) -> Instants:
    return np.asarray(start + np.round(np.multiply(years, YEAR)).astype("timedelta64[s]"), "datetime64[s]")


def closes_of(sessions: Sessions, days: Days) -> Instants:
    """Of each day's session, or of the one before a holiday."""
    return sessions.closes[sessions.on_or_before(days.view(np.int64))].view("datetime64[s]")


def opens_of(sessions: Sessions, days: Days) -> Instants:
    """Of each day's session, or of the one after a holiday."""
    following = np.minimum(sessions.days.searchsorted(days.view(np.int64)), len(sessions.days) - 1)
    return sessions.opens[following].view("datetime64[s]")


def days_at(sessions: Sessions, instants: Instants | np.datetime64) -> Days:
    """By the exchange's clock."""
    seconds = np.atleast_1d(instants).astype("datetime64[s]").view(np.int64)
    return (sessions.clock(seconds) // DAY).view("datetime64[D]")


def sessions_within(sessions: Sessions, start: np.datetime64, end: np.datetime64) -> Instants:
    """The closes after one instant, and up to another."""
    closes = sessions.closes.view("datetime64[s]")
    return closes[slice(*closes.searchsorted([start, end], side="right"))]


def expiry_instants(
    trades: Portfolio, sessions: Sessions, moment: np.datetime64, quoted: Mapping[str, Instants]
) -> Instants:
    """When each trade ends, or NaT. One that gives years counts them from the moment.

    A trade that ends on the day of one of its underlying's `quoted` expiries ends with it, whatever its hour.
    """
    session = sessions.on_or_before(trades.expiry.view(np.int64))
    roots = np.array([products.underlying(products.plain_symbol(each)) for each in trades.symbols])[
        trades.rows
    ]
    has_mornings = np.isin(roots, list(products.MORNING_MONTHLIES))
    in_the_morning = (
        has_mornings & sessions.is_monthly(session) & ~trades.settles_at_close & ~trades.is_exotic
    )
    in_the_morning |= np.isin(roots, list(products.ON_FUTURES))
    instants = np.where(in_the_morning, sessions.opens[session], sessions.closes[session]).view(
        "datetime64[s]"
    )
    for place, rows in pd.Series(trades.rows).groupby(trades.rows).indices.items():
        if (expiries := quoted.get(trades.symbols[place])) is not None and not has_mornings[rows[0]]:
            nearest = expiries[abs(instants[rows, None] - expiries).argmin(axis=1)]
            instants[rows] = np.where(abs(nearest - instants[rows]) < SAME_EXPIRY, nearest, instants[rows])
    return np.where(np.isnat(trades.expiry), after(moment, trades.tau), instants)


def scheduled(sessions: Sessions, schedule: Schedule, start: np.datetime64, end: np.datetime64) -> Instants:
    """Its dates. A frequency counts back from the end, and a holiday gives way to the next session."""
    if isinstance(schedule, int):
        seconds = (end - start).astype(np.int64) * np.arange(1, schedule + 1) // schedule
        return np.asarray(start + seconds.astype("timedelta64[s]"))
    if schedule == "expiry":
        return np.array([end])
    if schedule in ("daily", "continuous"):
        return np.union1d(sessions_within(sessions, start, end - SAME_EXPIRY), [end])
    if isinstance(schedule, tuple):
        days = np.array(schedule)
    else:
        first, last = days_at(sessions, np.array([start, end]))
        days = _counted_back(schedule, first, last)
    instants = closes_of(sessions, days_at(sessions, opens_of(sessions, days)))
    is_the_last = (instants > end - SAME_EXPIRY) & (days <= days_at(sessions, end) + np.timedelta64(3, "D"))
    return np.unique(np.where(is_the_last, end, instants))


def _counted_back(frequency: str, first: np.datetime64, last: np.datetime64) -> Days:
    period = DAYS_A_MONTH * MONTHS[frequency] if frequency in MONTHS else 7
    steps = np.arange(max((last - first).astype(int), 0) // period + 1)
    if frequency in MONTHS:
        month = last.astype("datetime64[M]")
        months = month - MONTHS[frequency] * steps
        days = np.minimum(months + (last - month), (months + 1) - np.timedelta64(1, "D"))
    else:
        days = last - period * steps
    return np.asarray(days[((days - first).astype(int) > SHORTEST_STUB * period) | (steps == 0)])
