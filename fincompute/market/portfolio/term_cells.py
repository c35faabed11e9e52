"""Cells that hold an exotic's terms: lists of numbers or dates, schedules, and yes or no."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from fincompute.market.portfolio.columns import PositionTable
from fincompute.market.portfolio.headers import Role
from fincompute.market.tables.cells import AmbiguousError, DateOrder, column_key

Schedule: TypeAlias = str | int | tuple[np.datetime64, ...]
"""A value of `FREQUENCIES`, a count of evenly spaced dates, or the dates."""

FREQUENCIES = {
    "continuous": "continuous continuously cont american",
    "expiry": "expiry atexpiry maturity atmaturity european",
    "dates": "dates observationdates schedule",
    "daily": "daily day d 1d close dailyclose",
    "weekly": "weekly week w 1w",
    "monthly": "monthly month m 1m",
    "quarterly": "quarterly quarter q 3m",
    "half-yearly": "halfyearly semiannual semiannually s 6m",
    "yearly": "yearly annual annually year y 1y 12m",
}
LONG_AGO = np.datetime64("1900-01-01")
"""The day of a barrier's hit, if a row says only that there was one."""
_FREQUENCY_OF = {word: frequency for frequency, words in FREQUENCIES.items() for word in words.split()}
_ANSWERS = dict.fromkeys(("yes", "y", "true", "1", "10", "x", "hit", "knocked", "breached", "touched"), True)
_ANSWERS |= dict.fromkeys(("no", "n", "false", "0", "00", "nothit"), False)
_BETWEEN = re.compile(r"\s*[;|\n]\s*")
_BRACKETS = "[]{} "


@dataclass(frozen=True)
class TermCells:
    """Parsers for one column. A `ValueError`'s message completes a sentence that starts with the cell."""

    positions: PositionTable
    column: int
    date_order: DateOrder | None

    def parser(self, role: Role) -> Callable[[str], Any]:
        parsers: dict[Role, Callable[[str], Any]] = {
            **dict.fromkeys(("initial", "weights", "coupon", "coupon barrier", "call level"), self.numbers),
            **dict.fromkeys(("schedule", "monitoring"), self.schedule),
            **dict.fromkeys(("start", "first call"), self.day),
            "fixings": self.fixings,
            "memory": self.answer,
            "hit": self.hit,
        }
        return parsers.get(role, self.number)

    def number(self, cell: str) -> float:
        """Under a header such as `Coupon (%)`, a bare number is in hundredths."""
        try:
            number = self.positions.table.number(cell)
        except AmbiguousError:
            raise
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise ValueError("is not a number. Correct it or leave it empty")
        is_bare = "%" not in cell and not (self.positions.table.sheet and abs(number) <= 1)
        return number / 100 if self.positions.header(self.column).per_cent and is_bare else number

    def numbers(self, cell: str) -> tuple[float, ...]:
        cell = cell.strip(_BRACKETS)
        pieces = _pieces(cell) if _BETWEEN.search(cell) else re.split(r"\s*/\s*|,?\s+(?!%)", cell)
        try:
            return tuple(map(self.number, pieces))
        except AmbiguousError:
            raise
        except ValueError:
            return tuple(map(self.number, cell.split(",")))

    def fixings(self, cell: str) -> tuple[tuple[float, ...], ...]:
        """A tuple a date, with a price an underlying."""
        if "/" not in cell:
            return tuple((price,) for price in self.numbers(cell))
        return tuple(tuple(map(self.number, each.split("/"))) for each in _pieces(cell))

    def day(self, cell: str) -> np.datetime64:
        try:
            return np.datetime64(self.positions.table.stamp(cell, self.date_order).moment.date())
        except AmbiguousError:
            raise
        except (ValueError, OverflowError):
            raise ValueError("is not a date. Correct it or leave it empty") from None

    def schedule(self, cell: str) -> Schedule:
        if (frequency := _FREQUENCY_OF.get(column_key(cell))) is not None:
            return frequency
        if (count := re.fullmatch(r"(\d{1,4})([.,]0+)?", cell)) and int(count[1]) > 0:
            return int(count[1])
        is_spaced = not _BETWEEN.search(cell) and not re.search("[A-Za-z:]", cell)
        pieces = re.split(r"[,\s]+", cell.strip(_BRACKETS)) if is_spaced else _pieces(cell)
        try:
            return tuple(sorted(set(map(self.day, pieces))))
        except AmbiguousError:
            raise
        except ValueError:
            raise ValueError(
                "is no schedule. Write daily, weekly, monthly, quarterly, half-yearly or yearly, a count, or "
                "dates with ; between them"
            ) from None

    def answer(self, cell: str) -> bool:
        if (answer := _ANSWERS.get(column_key(cell))) is None:
            raise ValueError("is not understood. Write yes or no")
        return answer

    def hit(self, cell: str) -> np.datetime64 | None:
        """The day on which the barrier was hit, or None if it was not."""
        if column_key(cell) in _ANSWERS:
            return LONG_AGO if self.answer(cell) else None
        try:
            return self.day(cell)
        except AmbiguousError:
            raise
        except ValueError:
            raise ValueError("is not understood. Write yes, no, or the date of the hit") from None


def _pieces(cell: str) -> list[str]:
    return list(filter(None, _BETWEEN.split(cell.strip(_BRACKETS))))
