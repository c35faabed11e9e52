"""A table of positions, with its columns found by their roles."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from fincompute.core.errors import InputError
from fincompute.market.arrays import Flags, Floats
from fincompute.market.portfolio.headers import (
    AMOUNTS,
    NAMES,
    Header,
    Role,
    names_one_of,
    parse_header,
    roles_of,
)
from fincompute.market.tables.cells import DateOrder, column_key, is_missing
from fincompute.market.tables.reader import FRAME
from fincompute.market.tables.table import InputTable

Texts = NDArray[np.object_]
Fault = str | Callable[[int], str]
"""What is wrong with some rows, or a function that says it of each."""

SIDES = {
    **dict.fromkeys(("long", "l", "buy", "b", "bought", "buytoopen"), 1),
    **dict.fromkeys(("short", "s", "sell", "sold", "sellshort", "shortsell", "shortsale", "selltoopen"), -1),
}
TYPE_KEYS = ("type", "positiontype", "position")
"""Headers that mean one thing to a broker, and another to most people."""
ACCOUNT_TYPES = frozenset({"cash", "margin"})
"""How a broker says that a long position was paid for."""


@dataclass(frozen=True)
class PositionTable:
    table: InputTable
    roles: dict[Role, list[int]]
    """Each role's columns, in order of preference."""
    faults: dict[int, str] | None = None
    """If there is one, a row that is refused has its first fault put here by its line, and the rest go on."""

    @classmethod
    def of(cls, table: InputTable) -> Self:
        roles: dict[Role, list[int]] = {role: [] for role in NAMES}
        found = [
            (not parse_header(name).currency, rank, place, role)
            for place, name in enumerate(table.header)
            for role, rank in roles_of(name)
        ]
        for *_, place, role in sorted(found):
            roles[role].append(place)
        positions = cls(table, roles)
        for role in ("kind", "asset class", "quantity"):
            for place in [each for each in roles[role] if positions._holds_sides(each)]:
                roles[role].remove(place)
                roles["side"].append(place)
        positions._check_header()
        return positions

    def __len__(self) -> int:
        return len(self.table)

    @property
    def is_frame(self) -> bool:
        return self.table.source == FRAME

    @property
    def unread(self) -> list[int]:
        read = {place for places in self.roles.values() for place in places}
        return [place for place in self.table.columns if place not in read]

    def first(self, *roles: Role) -> int | None:
        return next((place for role in roles for place in self.roles[role]), None)

    def name(self, column: int) -> str:
        """Quoted, for a message."""
        return repr(self.table.header[column])

    def header(self, column: int) -> Header:
        return parse_header(self.table.header[column])

    def take(self, rows: Flags) -> Self:
        if rows.all():
            return self
        columns = {place: array.filter(rows) for place, array in self.table.columns.items()}
        return replace(self, table=replace(self.table, columns=columns, lines=self.table.lines[rows]))

    def cells(self, column: int) -> Texts:
        return np.array(self.table.text(column).rows(), object)

    def words(self, column: int) -> Texts:
        """Each cell's `column_key`, which is empty for a missing one."""
        return (
            self.table.text(column)
            .apply(lambda cell: "" if is_missing(cell) else column_key(cell))
            .astype(object)
        )

    def text(self, *roles: Role) -> Texts:
        """Each row's cell in the first of these roles' columns that it fills. `NA` may be a symbol."""
        found = np.full(len(self), "", object)
        for place in (place for role in roles for place in self.roles[role]):
            found = np.where(np.isin(found, ("", "-", "--")), self.cells(place), found)
        return np.where(np.isin(found, ("-", "--")), "", found)

    def numbers(self, *roles: Role) -> Floats:
        """Of the first column that has one of these roles, or else NaN."""
        column = self.first(*roles)
        return np.full(len(self), np.nan) if column is None else self.numbers_in(column)

    def numbers_in(self, column: int) -> Floats:
        numbers = self.table.amounts(column).copy()
        self._note_unread(np.isnan(numbers), column, "a number")
        return numbers

    def days(self, role: Role, date_order: DateOrder | None) -> NDArray[np.datetime64]:
        if (column := self.first(role)) is None:
            return np.full(len(self), "NaT", "datetime64[D]")
        days = self.table.times(column, date_order).clock.astype("datetime64[D]")
        self._note_unread(np.isnat(days), column, "a date")
        return days

    def _note_unread(self, is_unread: Flags, column: int, expected: str) -> None:
        """A strict table has refused such a cell already."""
        if self.faults is not None and is_unread.any():
            is_filled = ~self.table.text(column).apply(is_missing)
            self.refuse_cells(
                is_unread & is_filled, column, f"is not {expected}. Correct it or leave it empty"
            )

    def leniently(self) -> Self:
        """With NaN for a cell that is no number."""
        return replace(self, table=replace(self.table, strict=False), faults=None)

    def noting_faults(self) -> Self:
        return replace(self.leniently(), faults={})

    def refuse_column(self, column: int, fault: str) -> NoReturn:
        raise InputError(f"{self.table.source}, column {self.name(column)}: {fault}.")

    def refuse_cells(self, faulty: Flags, column: int, fault: Fault) -> None:
        """The fault completes a sentence that starts with the faulty cell."""
        if faulty.any():
            cells = self.cells(column)
            self._refuse(faulty, lambda row: f"{self.table.where(row, column)}: {cells[row][:40]!r}", fault)

    def refuse_rows(self, faulty: Flags, fault: Fault) -> None:
        if faulty.any():
            symbols = self.text("symbol", "underlying")
            source, lines = self.table.source, self.table.lines
            self._refuse(faulty, lambda row: f"{source}, line {lines[row]} ({symbols[row][:40]!r}):", fault)

    def _refuse(self, faulty: Flags, place: Callable[[int], str], fault: Fault) -> None:
        for row in np.flatnonzero(faulty).tolist():
            message = f"{place(row)} {fault if isinstance(fault, str) else fault(row)}."
            if self.faults is None:
                raise InputError(message)
            self.faults.setdefault(int(self.table.lines[row]), message)

    def _holds_sides(self, column: int) -> bool:
        """Whether a column such as `Type` or `Position` says how a position is held, not what it is."""
        if self.header(column).key not in TYPE_KEYS:
            return False
        words = set(self.words(column)) - {""}
        spelt_out = {word for word in SIDES if len(word) > 1}
        return bool(words) and ("margin" in words or words <= spelt_out | ACCOUNT_TYPES)

    def _check_header(self) -> None:
        source = self.table.source
        header = self.table.header
        if self.first("value", "notional", "quantity") is None:
            for place in self.unread:
                if names_one_of([header[place]], "value", "notional", "quantity"):
                    self.refuse_column(
                        place,
                        "its unit is not understood. Give plain money as 'value', or shares as 'quantity'",
                    )
        if self.first("symbol", "underlying") is None or self.first(*AMOUNTS) is None:
            raise InputError(
                f"{source} needs a column 'symbol' and a column 'value' (money) or 'quantity' (shares). "
                f"It has: {', '.join(header)[:200]}"
            )
        for role in (*AMOUNTS, "strike", "expiry", "multiplier"):
            for first, second in pairwise(self.roles[role]):
                if (
                    self.header(first) == self.header(second)
                    and (self.cells(first) != self.cells(second)).any()
                ):
                    self.refuse_column(first, "two columns have this name. Remove or rename one")
