"""What a date or a time means when it chooses rows: all of the month, day, minute or second that it names."""

from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fincompute.core.errors import InputError

EARLIEST = pd.Timestamp.min.to_datetime64()
LATEST = pd.Timestamp.max.to_datetime64()

TRADING_DAYS = 252
"""In a year."""


class Span(NamedTuple):
    """In UTC, to the nanosecond, with both ends included."""

    first: np.datetime64
    last: np.datetime64

    def holds(self, times: NDArray[np.datetime64]) -> NDArray[np.bool_]:
        return (times >= self.first) & (times <= self.last)


def span_of(when: Any, setting: str = "time") -> Span:
    """The times that `when` names. A slice runs from the start of one end to the end of the other.

    Text is ISO 8601, and in UTC unless it has a zone. A `datetime` is one instant, and None is all time.

    >>> print(span_of("2019-05-07").last)
    2019-05-07T23:59:59.999999999
    """
    if when is None:
        return Span(EARLIEST, LATEST)
    if isinstance(when, slice):
        return Span(span_of(when.start, setting).first, span_of(when.stop, setting).last)
    try:
        first, last = _ends(np.asarray(when)[()])
        return Span(first.as_unit("ns").to_datetime64(), last.as_unit("ns").to_datetime64())
    except (TypeError, ValueError, OverflowError):
        wanted = "a UTC date or time such as 2024-03-01 or 2024-03-01T15:45"
        raise InputError(f"{setting}: should be {wanted}, not {when!r:.60}") from None


def _ends(when: Any) -> tuple[pd.Timestamp, pd.Timestamp]:
    if not isinstance(when, str | date | np.datetime64 | pd.Period):
        raise TypeError
    start = when.start_time if isinstance(when, pd.Period) else pd.to_datetime(str(when), format="ISO8601")
    if start is pd.NaT:
        raise ValueError
    if isinstance(when, datetime) or start.tz:
        return start, start
    period = when if isinstance(when, pd.Period) else pd.Period(str(when))
    return start, (period + 1).start_time.as_unit("ns") - pd.Timedelta(1, "ns")


def matching(column: NDArray[Any], wanted: Any) -> NDArray[np.bool_]:
    """Which entries are the name or the time that is wanted, or one of several."""
    several = not isinstance(wanted, str) and np.iterable(wanted)
    choices = list(np.asarray(wanted) if hasattr(wanted, "dtype") else wanted) if several else [wanted]
    if column.dtype.kind != "M" or (several and getattr(wanted, "dtype", None) == column.dtype):
        return np.isin(column, choices)
    chosen = np.zeros(column.shape, bool)
    for choice in choices:
        chosen |= span_of(choice).holds(column)
    return chosen
