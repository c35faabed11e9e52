"""A table of named columns, which gives each as text, numbers or dates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fincompute.core.errors import InputError
from fincompute.market.arrays import Codes, Floats, Integers
from fincompute.market.tables import cells
from fincompute.market.tables.cells import CodedTimes, DateOrder, Times, column_key

_SHOWS_COMMA_OR_POINT = [cells.shows_decimal_mark(mark) for mark in ",."]

Chooser = Callable[[list[str]], Sequence[int] | None]
"""Given a row, the positions of the columns to read if it is the header, and None if it is not."""


def chosen_columns(header: list[str], choose: Chooser | None) -> Sequence[int]:
    return (choose and choose(header)) or range(len(header))


def contiguous(column: Any) -> Any:
    """An Arrow table's column as one array, with no copy if it is one already."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


class TextColumn(NamedTuple):
    """A column as its distinct values, stripped, and each row's index into them. An empty cell is `""`."""

    values: list[str]
    codes: Codes

    @classmethod
    def of(cls, array: Any) -> "TextColumn":
        encoded = pc.dictionary_encode(array, null_encoding="encode")
        values = ["" if value is None else str(value).strip() for value in encoded.dictionary.to_pylist()]
        return cls(values, _codes(encoded))

    def rows(self) -> list[str]:
        return [self.values[code] for code in self.codes]

    def apply(self, function: Callable[[str], Any]) -> NDArray[Any]:
        """The function of each row's cell, called once for each distinct value."""
        return np.array([function(value) for value in self.values])[self.codes]


@dataclass(frozen=True)
class InputTable:
    """Columns by position. With `strict`, a cell that cannot be read is an error; without, it is missing."""

    source: str
    header: list[str]
    columns: dict[int, Any]
    """The Arrow arrays of the columns that were asked for."""
    lines: Integers
    """Each row's line in the file, or its position in a DataFrame or Parquet file, counted from one."""
    title: tuple[str, ...] = ()
    """The lines above the header."""
    remarks: tuple[str, ...] = ()
    """The lines above and below the table, with tabs between their cells."""
    ragged: tuple[int, ...] = ()
    """Lines that were left out, because they have more or fewer cells than the rest."""
    headings: dict[int, str] = field(default_factory=dict)
    """The lines of prose that head the table and its sections, by their numbers."""
    strict: bool = True
    sheet: str = ""
    """Its name, if it is a sheet of a workbook."""
    delimiter: str = ""

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, *names: str) -> int | None:
        """The position of the first of these columns that the table has."""
        keys = [column_key(name) for name in self.header]
        return next((keys.index(key) for key in map(column_key, names) if key in keys), None)

    def where(self, row: int, column: int) -> str:
        sheet = f", sheet {self.sheet!r}" if self.sheet else ""
        return f"{self.source}{sheet}, line {self.lines[row]}, column {self.header[column]!r}"

    def text(self, column: int) -> TextColumn:
        if column not in self._coded:
            self._coded[column] = TextColumn.of(self.columns[column])
        return self._coded[column]

    @cached_property
    def _coded(self) -> dict[int, TextColumn]:
        return {}

    def numbers(self, column: int) -> Floats:
        """A column as floats, with NaN for an empty cell."""
        array = self.columns[column]
        if not (is_text(array) and self._decimal_mark == ","):
            try:
                return np.asarray(pc.cast(array, pa.float64(), safe=False).to_numpy(zero_copy_only=False))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                pass  # some cell is more than a plain number
        values, codes = self._parse(column, self.number, "a number")
        return np.array(values, dtype=np.float64)[codes]

    def amounts(self, column: int) -> Floats:
        """`numbers` whose size matters, as a position's does.

        Spreadsheets write semicolons where a point groups thousands, so there 2.000 may well be two thousand.
        """
        if self.delimiter == ";" and not any(_count_matches(self._texts, *_SHOWS_COMMA_OR_POINT)):
            for row, cell in enumerate(self.text(column).rows()):
                if cells.GROUPED_BY_POINT.search(cell):
                    raise InputError(
                        f"{self.where(row, column)}: {cell[:40]!r} may have a decimal point or a thousands "
                        "point. Write it with no thousands mark, or with more or fewer than three decimals."
                    )
        return self.numbers(column)

    def number(self, cell: str) -> float:
        """One cell or a part of one, by the table's decimal mark. It raises `ValueError`."""
        return cells.parse_number(cell, self._decimal_mark)

    def stamp(self, cell: str, order: DateOrder | None, usual: DateOrder | None = None) -> cells.Stamp:
        """Likewise a date. See `distinct_times`."""
        return cells.parse_stamp(cell, lambda: order or self._date_order, usual)

    def times(self, column: int, order: DateOrder | None = None) -> Times:
        """A column of dates or stamps. See `distinct_times`."""
        times, codes = self.distinct_times(column, order)
        return times.take(codes)

    def distinct_times(
        self, column: int, order: DateOrder | None = None, usual: DateOrder | None = None
    ) -> CodedTimes:
        """A column's distinct dates or stamps, and each row's index into them.

        Whether 01/02/2024 has its day first is settled by `order`, or else by the dates in the table that can
        be read only one way, or else by `usual`, the habit of whoever wrote the file.
        """
        array = self.columns[column]
        if pa.types.is_timestamp(array.type) and array.type.tz is None:
            clock = pc.dictionary_encode(array, null_encoding="encode")
            return cells.from_clock(clock.dictionary.to_numpy(zero_copy_only=False)), _codes(clock)
        stamps, codes = self._parse(column, partial(self.stamp, order=order, usual=usual), "a date")
        return cells.from_stamps(stamps), codes

    def _parse(self, column: int, parse: Callable[[str], Any], expected: str) -> tuple[list[Any], Codes]:
        text = self.text(column)
        values: list[Any] = [None] * len(text.values)
        for code, cell in enumerate(text.values):
            try:
                values[code] = None if cells.is_missing(cell) else parse(cell)
            except (ValueError, OverflowError) as error:
                ambiguous = isinstance(error, cells.AmbiguousError)
                if ambiguous or self.strict:
                    fault = str(error) if ambiguous else f"is not {expected}. Correct it or leave it empty."
                    where = self.where(int(np.argmax(text.codes == code)), column)
                    raise InputError(f"{where}: {cell[:40]!r} {fault}") from None
        return values, text.codes

    @property
    def _texts(self) -> list[Any]:
        return [array for array in self.columns.values() if is_text(array)]

    @property
    def has_commas(self) -> bool:
        return any(map(_has_comma, self._texts))

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that most numbers show. None if there are commas, and each could be either kind."""
        if not self.has_commas:
            return "."
        commas, points = _count_matches(self._texts, *_SHOWS_COMMA_OR_POINT)
        if not commas and not points:
            return None
        return "," if commas > points else "."

    @cached_property
    def _date_order(self) -> DateOrder | None:
        """The order that most dates show, in the columns whose first cells look like 01/02/2024."""
        dated = [
            place for place, array in self.columns.items() if is_text(array) and _starts_with_date(array)
        ]
        dates = [cell for place in dated for cell in self.text(place).values]
        days = sum(map(bool, map(cells.DAY_FIRST.match, dates)))
        months = sum(map(bool, map(cells.MONTH_FIRST.match, dates)))
        if days == months:
            return None
        return "dmy" if days > months else "mdy"


def _codes(encoded: Any) -> Codes:
    """As wide as NumPy's own indices, since it would widen narrower ones at each use."""
    return np.asarray(encoded.indices.to_numpy(), np.int64)


def _starts_with_date(array: Any) -> bool:
    filled = array.drop_null() if array.null_count else array
    return bool(cells.DAY_AND_MONTH.search(str(filled[:9].to_pylist())))


def _has_comma(array: Any) -> bool:
    _validity, _offsets, characters = array.buffers()
    return bool(characters) and b"," in characters.to_pybytes()


def _count_matches(arrays: list[Any], *patterns: str) -> list[int]:
    """How many distinct cells match each pattern."""
    distinct = pa.chunked_array([pc.unique(array).cast(pa.string()) for array in arrays], pa.string())
    return [pc.sum(pc.match_substring_regex(distinct, pattern)).as_py() or 0 for pattern in patterns]


def is_text(array: Any) -> bool:
    return bool(pa.types.is_string(array.type) or pa.types.is_large_string(array.type))
