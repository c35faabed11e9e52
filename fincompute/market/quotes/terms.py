"""Expiries that are given as a length of time: days, years, or tenors such as 3M."""

import math
import re

import numpy as np

from fincompute.core.errors import InputError
from fincompute.market.arrays import Flags, Floats, Integers
from fincompute.market.layouts import Role
from fincompute.market.sessions import DAY, NO_TIME, Sessions, day_number
from fincompute.market.tables.cells import CodedTimes, Times
from fincompute.market.tables.table import InputTable

TERM_ROLES: tuple[Role, ...] = ("days_to_expiry", "years_to_expiry", "term")
DAYS_IN = {"d": 1.0, "w": 7.0, "m": 365 / 12, "y": 365.0}
LONGEST_DAYS = 100 * 365
LAST_SATURDAY_EXPIRY = day_number("2015-01-17")
_TENOR = re.compile(r"(\d+(?:[.,]\d+)?)[ -]?(d|days?|w|wks?|weeks?|m|mos?|mths?|months?|y|yrs?|years?)", re.I)
_SMALL_NUMBER = re.compile(r"\d{1,4}([.,]\d+)?|\d[.,]\d+[eE](-\d+|\+?0?[0-3])")


def is_term(cell: str) -> bool:
    return bool(_SMALL_NUMBER.fullmatch(cell) or _TENOR.fullmatch(cell))


def holds_terms(table: InputTable, column: int) -> bool:
    """Whether a column of expiries has lengths of time in place of dates."""
    if not any(is_term(str(cell).strip()) for cell in table.columns[column][:9].to_pylist()):
        return False
    values = table.text(column).values
    terms = list(filter(is_term, values))
    # Numbers that all have four digits are something else, such as 2405 for May 2024.
    return len(terms) >= len(values) / 2 and not all(re.match(r"\d{4}", term) for term in terms)


def read_terms(table: InputTable, column: int, role: Role) -> tuple[Floats, Flags, str]:
    """Each row's days to expiry, whether they count to a date, and a note on how they were read."""
    text = table.text(column)
    if any(map(_TENOR.fullmatch, text.values)):
        note = "Expiries are tenors: a month is a twelfth of a year of 365 days."
        return text.apply(tenor_days), np.zeros(len(table), bool), note
    numbers = table.numbers(column)
    if role == "term":
        role = _unit_of(np.unique(numbers[numbers >= 0]), table.where(0, column))
    if role == "years_to_expiry":
        return 365 * numbers, np.zeros(len(table), bool), "Expiries are in years, of 365 days."
    return numbers, numbers % 1 == 0, "Expiries are in calendar days."


def tenor_days(cell: str) -> float:
    match = _TENOR.fullmatch(cell)
    return float(match[1].replace(",", ".")) * DAYS_IN[match[2][0].lower()] if match else math.nan


def _unit_of(terms: Floats, where: str) -> Role:
    """Whether these distinct numbers are days or years, if only one reading is likely."""
    longest = terms.max(initial=0)
    fractions = np.unique((terms % 1).round(3))
    like_months = 12 in terms and not (terms[terms > 12] % 3).any() and (terms < 12).any()
    if fractions.any() and longest <= 30 and (len(fractions) > 1 or longest < 1):  # days share their fraction
        return "years_to_expiry"
    if longest > (30 if fractions.any() else 12) and not like_months:
        return "days_to_expiry"
    raise InputError(
        f"{where}: these expiries may be days, months or years. Write them as dates or as tenors such as 3M, "
        "or set layout.columns to name the column as days_to_expiry or years_to_expiry."
    )


def expiries_after(
    days: Floats, to_a_date: Flags, today: Integers, quoted: Integers, sessions: Sessions
) -> CodedTimes:
    """A count of days gives a bare date if options can expire on it, and any other term an exact instant."""
    known = (np.abs(days) < LONGEST_DAYS) & (quoted != NO_TIME)
    days = np.where(known, days, 0)
    date = today + days.astype(np.int64)
    is_session = sessions.days[sessions.on_or_before(date)] == date
    is_saturday = np.is_busday(date.view("M8[D]"), weekmask="Sat")
    is_date = to_a_date & (is_session | (is_saturday & (date <= LAST_SATURDAY_EXPIRY)))
    clock = np.where(is_date, date * DAY, quoted + np.rint(days * DAY).astype(np.int64))
    # The lowest bit keeps a date apart from an instant at its midnight.
    distinct, codes = np.unique(np.where(known, 2 * clock + is_date, NO_TIME), return_inverse=True)
    clock = np.where(distinct == NO_TIME, NO_TIME, distinct // 2)
    has_time = (distinct % 2 == 0) & (distinct != NO_TIME)
    return Times(clock.view("M8[s]"), np.where(has_time, 0, NO_TIME).view("m8[s]"), has_time), codes
