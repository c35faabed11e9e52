"""A file as people save it, read into a table of named columns.

Delimited text (plain, gzipped or zipped), Parquet and DataFrames all become a `Table`. Title rows, empty
rows, a byte-order mark, the delimiter, the decimal mark and the spelling of headers and dates are dealt with
here, so that no other reader needs to know of them.
"""

import csv
import gzip
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from fincompute.errors import InputError
from fincompute.market import cells
from fincompute.market.cells import DateOrder, Times

MAX_BYTES = 2**30
"""The largest file, once unpacked. A file is read whole."""
DELIMITERS = ",;\t|"
HEAD_LINES = 40
"""The header is looked for among this many lines."""


def column_key(name: object) -> str:
    """A header without its case, spaces and punctuation: `[Quote_Date]` and `quote date` are the same."""
    return re.sub(r"[\W_]", "", str(name)).casefold()


class Text(NamedTuple):
    """A column as its distinct values, stripped, and each row's index into them. An empty cell is `""`."""

    values: list[str]
    codes: NDArray[np.int32]

    def rows(self) -> list[str]:
        return [self.values[code] for code in self.codes]


@dataclass(frozen=True)
class Table:
    """Columns by position. With `strict`, a cell that cannot be read is an error; without, it is missing."""

    source: str
    header: list[str]
    columns: dict[int, Any]
    """The Arrow arrays of the columns that were asked for."""
    lines: NDArray[np.int64]
    """Each row's line in the file, or its position in a DataFrame or Parquet file, counted from one."""
    title: tuple[str, ...] = ()
    """The lines above the header."""
    ragged: tuple[int, ...] = ()
    """Lines that were left out, because they have more or fewer cells than the rest."""
    strict: bool = True

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, *names: str) -> int | None:
        """The position of the first of these columns that the table has."""
        keys = [column_key(name) for name in self.header]
        return next((keys.index(key) for key in map(column_key, names) if key in keys), None)

    def where(self, row: int, column: int) -> str:
        return f"{self.source}, line {self.lines[row]}, column {self.header[column]!r}"

    def text(self, column: int) -> Text:
        encoded = pc.dictionary_encode(self.columns[column], null_encoding="encode")
        values = ["" if value is None else str(value).strip() for value in encoded.dictionary.to_pylist()]
        return Text(values, encoded.indices.to_numpy())

    def numbers(self, column: int) -> NDArray[np.float64]:
        """A column as floats, with NaN for an empty cell."""
        array = self.columns[column]
        if not (_is_text(array) and self._decimal_mark == ","):
            try:
                return np.asarray(pc.cast(array, pa.float64(), safe=False).to_numpy(zero_copy_only=False))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                pass  # some cell is more than a plain number
        values = self._parse(column, lambda cell: cells.number(cell, self._decimal_mark), "a number")
        return np.array(values.values, dtype=np.float64)[values.codes]

    def times(self, column: int, order: DateOrder | None = None, usual: DateOrder | None = None) -> Times:
        """A column of dates or stamps.

        Whether 01/02/2024 has its day first is settled by `order`, or else by any date in the table that can
        be read only one way, or else by `usual`, the habit of whoever wrote the file.
        """
        array = self.columns[column]
        if pa.types.is_timestamp(array.type) and array.type.tz is None:
            return cells.from_clock(array.to_numpy(zero_copy_only=False))

        def parse(cell: str) -> cells.Stamp:
            return cells.stamp(cell, lambda: order or self._date_order or usual)

        stamps = self._parse(column, parse, "a date")
        return cells.from_stamps(stamps.values).take(stamps.codes)

    def _parse(self, column: int, parse: Callable[[str], Any], expected: str) -> "_Parsed":
        text = self.text(column)
        values: list[Any] = [None] * len(text.values)
        for code, cell in enumerate(text.values):
            try:
                values[code] = None if cell.casefold() in cells.MISSING else parse(cell)
            except (ValueError, OverflowError) as error:
                ambiguous = isinstance(error, cells.AmbiguousError)
                if ambiguous or self.strict:
                    fault = str(error) if ambiguous else f"is not {expected}. Correct it or leave it empty."
                    where = self.where(int(np.argmax(text.codes == code)), column)
                    raise InputError(f"{where}: {cell[:40]!r} {fault}") from None
        return _Parsed(values, text.codes)

    def _cells_matching(self, pattern: str) -> int:
        """How many distinct cells match, over every column of text."""
        return sum(pc.sum(pc.match_substring_regex(cell, pattern)).as_py() or 0 for cell in self._distinct)

    @cached_property
    def _distinct(self) -> list[Any]:
        return [pc.unique(array) for array in self.columns.values() if _is_text(array)]

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The mark that most numbers show. None if there are commas, and each could be either kind."""
        texts = (array for array in self.columns.values() if _is_text(array))
        if not any(b"," in (array.buffers()[2] or pa.py_buffer(b"")).to_pybytes() for array in texts):
            return "."
        commas, points = (self._cells_matching(cells.shows_decimal_mark(mark)) for mark in ",.")
        if commas or points:
            return "," if commas > points else "."
        return None

    @cached_property
    def _date_order(self) -> DateOrder | None:
        days, months = (self._cells_matching(pattern) for pattern in (cells.DAY_FIRST, cells.MONTH_FIRST))
        return None if days == months else "dmy" if days > months else "mdy"


class _Parsed(NamedTuple):
    values: list[Any]
    codes: NDArray[np.int32]


Chooser = Callable[[list[str]], Sequence[int] | None]
"""Given a row, the positions of the columns to read if it is the header, and None if it is not."""


def read_table(source: Any, choose: Chooser | None = None, *, strict: bool = True) -> Table:
    """Read a path or a DataFrame.

    Without `choose`, or if it accepts no row, the header is the first row that fills the table's width, and
    every column is read. With `strict`, a ragged row or an unreadable cell is an error.
    """
    if hasattr(source, "columns"):
        return _from_frame(source, choose, strict)
    return parse_table(read_bytes(Path(source)), str(source), choose, strict=strict)


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzipped or zipped."""
    try:
        with path.open("rb") as file:
            start = file.peek(4)[:4]
            _check_size(path, path.stat().st_size)
            if start[:2] == b"\x1f\x8b":
                data = gzip.GzipFile(fileobj=file).read(MAX_BYTES + 1)
            elif start == b"PK\x03\x04":
                archive = zipfile.ZipFile(file)
                member = _only_member(archive, path)
                _check_size(path, member.file_size)
                data = archive.read(member)
            else:
                data = file.read()
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    _check_size(path, len(data))
    return data


def _check_size(path: object, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds more than {MAX_BYTES / 2**30:g} GiB once unpacked, which is the limit for one "
            "file. Split it into smaller files, by date or by symbol."
        )


def _only_member(archive: zipfile.ZipFile, path: Path) -> zipfile.ZipInfo:
    members = [m for m in archive.infolist() if not m.is_dir() and not Path(m.filename).name.startswith(".")]
    if any(member.filename == "[Content_Types].xml" for member in members):
        raise InputError(f"{path} is an Excel workbook. Save the sheet as CSV UTF-8.")
    if len(members) != 1:
        raise InputError(f"{path} holds {len(members)} files, not one. Unpack it and give the folder.")
    return members[0]


def parse_table(data: bytes, source: str, choose: Chooser | None = None, *, strict: bool = True) -> Table:
    """`read_table` for a file's unpacked content."""
    try:
        if data.startswith(b"PAR1"):
            return _from_parquet(data, source, choose, strict)
        return _from_text(data, source, choose, strict)
    except (pa.ArrowException, csv.Error, OSError) as error:
        cause = str(error).splitlines()[0][:200]
        raise InputError(f"{source} cannot be read ({cause}). Save it again as CSV UTF-8.") from None


def _chosen(header: list[str], choose: Chooser | None) -> Sequence[int]:
    return (choose and choose(header)) or range(len(header))


def _is_text(array: Any) -> bool:
    return bool(pa.types.is_string(array.type) or pa.types.is_large_string(array.type))


def _plain(array: Any) -> Any:
    """One Arrow array, of a type that computes."""
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
    # Through text, a float32 2.05 is 2.05 again, and not 2.0499999523.
    return pc.cast(array, pa.string()) if array.type in (pa.float32(), pa.null(), pa.string_view()) else array


def _from_frame(frame: Any, choose: Chooser | None, strict: bool) -> Table:
    if any(frame.index.names) or frame.index.dtype.kind == "M":
        frame = frame.reset_index(allow_duplicates=True)
    header = [str(name).strip() for name in frame.columns]

    def convert(series: Any) -> Any:
        try:
            return _plain(pa.array(series, from_pandas=True))
        except pa.ArrowException:  # cells of mixed types
            return _plain(pa.array(series.astype("string"), from_pandas=True))

    columns = {position: convert(frame.iloc[:, position]) for position in _chosen(header, choose)}
    return Table("the DataFrame", header, columns, np.arange(1, len(frame) + 1), strict=strict)


def _from_parquet(data: bytes, source: str, choose: Chooser | None, strict: bool) -> Table:
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(data))
    names = file.schema_arrow.names
    chosen = _chosen(names, choose)
    _check_size(source, 8 * file.metadata.num_rows * len(chosen))
    table = file.read([names[position] for position in chosen], use_threads=False)
    columns = {position: _plain(table[names[position]]) for position in chosen}
    return Table(source, names, columns, np.arange(1, len(table) + 1), strict=strict)


def _from_text(data: bytes, source: str, choose: Chooser | None, strict: bool) -> Table:
    head = data[: 2**20].splitlines(keepends=True)[:HEAD_LINES]
    lines = [line.decode("utf-8-sig", errors="replace").rstrip("\r\n") for line in head]
    if not any(line.strip() for line in lines):
        raise InputError(f"{source} is empty.")
    if any("\0" in line for line in lines[:2]):
        raise InputError(f"{source} is neither UTF-8 text nor Parquet. Save it as CSV UTF-8.")
    delimiter, start, header, width = _find_header(lines, choose)
    chosen = _chosen(header, choose)
    skipped: list[Any] = []
    names = [str(position) for position in range(width)]
    body = pa.py_buffer(data).slice(sum(map(len, head[: start + 1])))
    table = pyarrow.csv.read_csv(
        body if body.size else pa.py_buffer(b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**22),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: skipped.append(row) or "skip",  # type: ignore[func-returns-value]
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=[names[position] for position in chosen],
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    numbers = np.delete(np.arange(len(table) + len(skipped)), [row.number - 1 for row in skipped]) + start + 2
    filled = np.any([column.is_valid().to_numpy() for column in table.columns], axis=0)
    if not filled.all():
        table, numbers = table.filter(filled), numbers[filled]
    # A line with one cell at most is a blank or a footnote.
    ragged = tuple(row.number + start + 1 for row in skipped if delimiter in row.text.strip(f"{delimiter} "))
    if strict and ragged:
        raise InputError(f"{source}, line {ragged[0]}: the row does not have {width} cells like the others.")
    columns = dict(zip(chosen, map(_plain, table.columns), strict=True))
    return Table(source, header, columns, numbers, tuple(lines[:start]), ragged, strict)


def _find_header(lines: list[str], choose: Chooser | None) -> tuple[str, int, list[str], int]:
    """The delimiter, the header's index and cells, and the number of cells in a row."""
    splits = {mark: [next(csv.reader([line], delimiter=mark)) for line in lines] for mark in DELIMITERS}

    def usual_width(rows: list[list[str]]) -> tuple[int, int]:
        widths = Counter(len(row) for row in rows if len(row) > 1 and any(row))
        return max(((count, width) for width, count in widths.items()), default=(0, 1))

    # Commas lose a tie, because decimal commas can split every row evenly too.
    delimiter = max(DELIMITERS, key=lambda mark: (usual_width(splits[mark])[0], mark != ","))
    rows = [[cell.strip() for cell in row] for row in splits[delimiter]]
    filled = [sum(map(bool, row)) for row in rows]
    start = next((index for index, row in enumerate(rows) if choose and choose(row)), None)
    if start is None:
        enough = min(max(filled), max(2, max(filled) - 1))  # an index column has no name
        start = next(index for index, count in enumerate(filled) if count >= enough)
    header = rows[start]
    while header and not header[-1]:
        header.pop()
    return delimiter, start, header, max(len(header), usual_width(rows[start + 1 :] or rows)[1])
