"""Headers, numbers and dates, in the spellings that people and spreadsheets give them."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias
from zoneinfo import ZoneInfo

import dateutil.parser
import numpy as np
from numpy.typing import NDArray

from fincompute.market.arrays import Codes, Flags, Integers

DateOrder = Literal["dmy", "mdy"]

_MISSING = frozenset(
    ["", "-", "--", ".", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "<na>", "<empty>"]
)
_IGNORED = r"\s'’$€£¥\xa0"  # noqa: RUF001
_PAST_TWELVE = r"(1[3-9]|2\d|3[01])"
DAY_FIRST = re.compile(rf"{_PAST_TWELVE}[-/.]\d\d?[-/.]\d\d")
MONTH_FIRST = re.compile(rf"\d\d?[-/.]{_PAST_TWELVE}[-/.]\d\d")
GROUPED_BY_POINT = re.compile(r"(?<![\d.])[1-9]\d{0,2}\.\d{3}(?![\d.])")
DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b(.*)")
_GROUPED = re.compile(r"\d{1,3}([,.\s']\d{3}){2,}")
_PLAIN = re.compile(r"\d+([.,]\d+)?|\d[.,]\d{9,}[eE]\+?\d+")  # a spreadsheet's 1.39E+09 has lost the date
_ZONE_HOURS = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONE_HOURS |= {"BST": 1, "CET": 1, "CEST": 2, "HKT": 8, "SGT": 8, "JST": 9}
_ZONE_NAMES = {"ET": "America/New_York", "CT": "America/Chicago", "PT": "America/Los_Angeles"}


class AmbiguousError(ValueError):
    """A cell has two readings. The message completes a sentence that starts with the cell."""


@lru_cache(4096)
def column_key(name: object) -> str:
    """A header without its case, spaces and punctuation: `[Quote_Date]` and `quote date` are the same."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def shows_decimal_mark(mark: str) -> str:
    """A pattern for numbers in which `mark` cannot be separating thousands."""
    other = "." if mark == "," else ","
    whole = rf"[\d{other}'\s\xa0]"
    digits = rf"{whole}*[{mark}](\d\d?|\d{{4,}})|(0|\d{{4,}}|\d+[{other}]\d+)[{mark}]\d+"
    return rf"^[-+({_IGNORED}]*({digits})([eE][-+]?\d+)?[)%{_IGNORED}]*$"


def parse_number(cell: str, decimal_mark: str | None) -> float:
    """A number with any of a currency sign, grouped thousands, a per cent sign, or a minus in any form."""
    text = re.sub(f"[{_IGNORED}]", "", cell).replace("\N{MINUS SIGN}", "-")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-") and text[:1].isdigit():  # as ledgers write it
        text = "-" + text[:-1]
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%")
    if decimal_mark is None and re.fullmatch(r"[-+]?\d{1,3},\d{3}", text):
        raise AmbiguousError("may have a decimal comma or a thousands comma. Write it without the comma.")
    group = "." if decimal_mark == "," else ","
    if group in text and not re.match(rf"[-+]?[1-9]\d{{0,2}}([{group}]\d{{3}})+(?![\d{group}])", text):
        raise ValueError(cell)
    return float(text.replace(group, "").replace(",", ".")) / scale


class Stamp(NamedTuple):
    moment: datetime
    has_time: bool


class Times(NamedTuple):
    """A column of dates or stamps. A missing one is NaT."""

    clock: NDArray[np.datetime64]
    """The date and time as written, to the second."""
    offset: NDArray[np.timedelta64]
    """How far that clock is ahead of UTC; NaT where the cell does not say."""
    has_time: Flags
    """False for a bare date, and for midnight with no zone, which is how programs write one."""

    @property
    def utc(self) -> Integers:
        """Seconds since 1970, for the cells that name their zone."""
        return (self.clock - self.offset).view(np.int64)

    def take(self, rows: Any) -> "Times":
        return Times(self.clock[rows], self.offset[rows], self.has_time[rows])


CodedTimes: TypeAlias = tuple[Times, Codes]
"""A column's distinct times, and each row's index into them."""


def from_clock(clock: NDArray[np.datetime64]) -> Times:
    clock = clock.astype("datetime64[s]")
    return Times(clock, np.full(len(clock), "NaT", "timedelta64[s]"), clock > clock.astype("datetime64[D]"))


def from_stamps(stamps: Sequence[Stamp | None]) -> Times:
    return Times(
        np.array([stamp and stamp.moment.replace(tzinfo=None) for stamp in stamps], "datetime64[s]"),
        np.array([stamp and stamp.moment.utcoffset() for stamp in stamps], "timedelta64[s]"),
        np.array([bool(stamp and stamp.has_time) for stamp in stamps], np.bool_),
    )


def parse_stamp(cell: str, order: Callable[[], DateOrder | None], usual: DateOrder | None) -> Stamp:
    """A date or a stamp. `order`, and failing that `usual`, settles a date such as 01/02/2024."""
    return _parse_stamp(cell, order() if DAY_AND_MONTH.fullmatch(cell) else None, usual)


@lru_cache(2**14)  # the next file has nearly the same expiries
def _parse_stamp(cell: str, order: DateOrder | None, usual: DateOrder | None) -> Stamp:
    if _GROUPED.fullmatch(cell):
        moment = _from_number(float(re.sub(r"\D", "", cell)))
    elif _PLAIN.fullmatch(cell):
        moment = _from_number(float(cell.replace(",", ".")))
    elif match := DAY_AND_MONTH.fullmatch(cell):
        moment = _from_words(_year_first(match, order, usual))
    else:
        moment = _from_words(cell)
    if not 1900 <= moment.year <= 2200:
        raise ValueError(cell)
    return Stamp(moment, moment.tzinfo is not None or moment.time() != time.min)


def is_date(cell: str) -> bool:
    """Whether it is a date or a stamp, with either its day or its month first."""
    try:
        _parse_stamp(cell, None, None)
    except (ValueError, OverflowError) as error:
        return isinstance(error, AmbiguousError)
    return True


def _year_first(match: re.Match[str], order: DateOrder | None, usual: DateOrder | None) -> str:
    """A match of `DAY_AND_MONTH`, with its date rewritten as YYYY-MM-DD."""
    first, separator, second, year, rest = match.groups()
    if order is None and separator != ".":  # dots show that another locale has saved the vendor's file again
        order = usual
    if order is None and max(int(first), int(second)) > 12:
        order = "dmy" if int(first) > 12 else "mdy"
    if order is None and int(first) != int(second):
        raise AmbiguousError("may have its day or its month first. Set date_order to dmy or mdy.")
    day, month = (first, second) if order == "dmy" else (second, first)
    if len(year) == 2:
        year = ("19" if int(year) >= 69 else "20") + year
    return f"{datetime(int(year), int(month), int(day)).date()}{rest}"


def seconds_of(moment: time) -> int:
    return moment.hour * 3600 + moment.minute * 60 + moment.second


def time_of_day(cell: str) -> int | None:
    """Seconds since midnight, if the cell is a time of day and no more."""
    try:
        return seconds_of(dateutil.parser.parse(cell, ignoretz=True).time()) if ":" in cell[:3] else None
    except (ValueError, OverflowError):
        return None


def format_utc(moment: np.datetime64) -> str:
    return f"{str(moment.astype('datetime64[s]')).replace('T', ' ')} UTC"


def _from_number(value: float) -> datetime:
    """A spreadsheet's day number, YYYYMMDD, or the time since 1970 in seconds or a fraction of them."""
    if 10_000 <= value < 100_000:
        return datetime(1899, 12, 30) + timedelta(seconds=round(value * 86_400))
    if value < 1e8 or 1.9e11 < value < 2.1e11 or 1.9e13 < value < 2.1e13:  # to the day, minute or second
        digits = f"{value:.0f}"
        if len(digits) < 8:
            raise ValueError(value)
        return datetime.strptime(digits.ljust(14, "0"), "%Y%m%d%H%M%S")
    while value > 1e11:
        value /= 1000
    return datetime.fromtimestamp(value, UTC)


def _from_words(cell: str) -> datetime:
    try:
        return datetime.fromisoformat(cell)
    except ValueError:
        pass
    cell = re.sub(r"(GMT|UTC)(?=[-+]\d)|@", " ", cell)  # the parser would take GMT+1 to be behind GMT
    # The parser fills in what a cell lacks, so two different defaults expose one that is not a whole date.
    moment: datetime = dateutil.parser.parse(cell, default=datetime(2000, 1, 1), tzinfos=_zone)
    if moment != dateutil.parser.parse(cell, default=datetime(2004, 3, 2), tzinfos=_zone):
        raise ValueError(cell)
    return moment


def _zone(name: str | None, offset: int | None) -> ZoneInfo | int | None:
    if name is None or offset is not None:
        return offset
    if name not in _ZONE_NAMES | _ZONE_HOURS:
        raise ValueError(name)
    return ZoneInfo(_ZONE_NAMES[name]) if name in _ZONE_NAMES else _ZONE_HOURS[name] * 3600
