"""Delimited text, with its header found among title rows, and its footnotes and empty rows set aside."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fincompute.core.errors import InputError
from fincompute.market.tables.table import Chooser, InputTable, chosen_columns, contiguous

DELIMITERS = ",;\t|"
HEAD_LINES = 40
"""The header is looked for among these first lines."""
TAIL_LINES = 5
"""Footnotes are looked for among these last lines."""
HEAD_BYTES = 2**22
TAIL_BYTES = 2**12
BLOCK_BYTES = 2**23
_PROSE = re.compile(r"#.*|.*[A-Za-z]: .*|(\S+ +){3,}\S+")


def _split_line(line: str, delimiter: str) -> list[str]:
    return list(map(str.strip, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))))


class TextForm(NamedTuple):
    """What the first lines of a file say of the rest."""

    source: str
    delimiter: str
    title: tuple[str, ...]
    header: list[str]
    width: int
    """The number of cells in a row."""
    chosen: Sequence[int]
    begin: int
    """Where the line after the header starts."""


def read_delimited(data: bytes, source: str, choose: Chooser | None) -> InputTable:
    form = find_form(data, source, choose)
    data = _without_stray_quote(data, form.delimiter)
    end, footer = find_footer(data, form.begin, form.delimiter)
    return read_body(data, slice(form.begin, end), form, footer)[0]


def find_form(data: bytes, source: str, choose: Chooser | None) -> TextForm:
    """From the first `HEAD_BYTES` of a file, or more."""
    raw_lines = _first_lines(data)
    lines = [_decode(line) for line in raw_lines]
    if not any(line.strip(DELIMITERS + '" ') for line in lines):
        raise InputError(f"{source} is empty.")
    if "\0" in lines[0]:
        raise InputError(f"{source} is neither UTF-8 text nor Parquet. Save it as CSV UTF-8.")
    delimiter, header_line, header, width = _find_header(lines, choose)
    title = tuple(lines[: header_line - 1])
    begin = sum(map(len, raw_lines[:header_line]))
    return TextForm(source, delimiter, title, header, width, chosen_columns(header, choose), begin)


def read_body(data: bytes, body: slice, form: TextForm, footer: tuple[str, ...]) -> tuple[InputTable, int]:
    """Whole lines, numbered as if they came straight after the header, and how many there are."""
    source, delimiter, title, header, _, chosen, _ = form
    header_line = len(title) + 1
    rows, skipped = _read_rows(data, body, form)
    count = len(rows) + len(skipped)
    line_numbers = np.arange(header_line + 1, header_line + 1 + count)
    if skipped:
        line_numbers = np.delete(line_numbers, [row.number - 1 for row in skipped])
    # Files that were joined end to end repeat their header.
    last = rows.column(len(chosen) - 1)
    is_padded = str(last[0]).startswith(" ") if len(last) else False
    unwanted = pc.equal(
        pc.ascii_ltrim(last, " ") if is_padded else last, pa.scalar(header[chosen[-1]], pa.string())
    )
    if len(chosen) > 1 and header[chosen[-2]] and pc.any(unwanted).as_py():  # one cell may match by chance
        before_last = rows.column(len(chosen) - 2).fill_null("")
        unwanted = pc.and_(unwanted, pc.match_substring(before_last, header[chosen[-2]]))
    if all(column.null_count for column in rows.columns):
        unwanted = pc.or_kleene(unwanted, reduce(pc.and_, map(pc.is_null, rows.columns)))
    if pc.any(unwanted).as_py():
        wanted = ~unwanted.fill_null(False).to_numpy()
        rows = rows.filter(wanted)
        line_numbers = line_numbers[wanted]
    columns = dict(zip(chosen, map(contiguous, rows.columns), strict=True))
    remarks = tuple("\t".join(_split_line(line, delimiter)) for line in title + footer)
    others = {header_line + row.number: row.text for row in skipped}
    headings = {line: text for line, text in others.items() if _is_remark(text, delimiter)}
    ragged = tuple(line for line in others if line not in headings)
    headings = dict(enumerate(title, 1)) | headings
    around = (title, remarks, ragged, headings)
    return InputTable(source, header, columns, line_numbers, *around, delimiter=delimiter), count


def _decode(line: bytes) -> str:
    return line.decode(errors="replace").removeprefix("\ufeff").rstrip("\r\n")


def _first_lines(data: bytes) -> list[bytes]:
    size = 2**13
    while len(lines := data[:size].splitlines(keepends=True)) <= HEAD_LINES and size < min(
        len(data), HEAD_BYTES
    ):
        size *= 8
    return lines[:HEAD_LINES]


def _without_stray_quote(data: bytes, delimiter: str) -> bytes:
    """Blank a quotation mark that is never closed, which would take the rest of the file into its cell."""
    if b'"' not in data or data.count(b'"') % 2 == 0:
        return data
    opening = rb'(?m)(^|[%s])"(?=[^"\n]*$)' % delimiter.encode()
    return re.sub(opening, rb"\1 ", data, count=1)


def _is_remark(line: str, delimiter: str) -> bool:
    """Whether a line is blank, or one cell of prose."""
    first, *others = _split_line(line.replace("\n", " ").replace("\r", " "), delimiter) or [""]
    return first.startswith("#") or (not any(others) and (not first or bool(_PROSE.fullmatch(first))))


def find_footer(data: bytes, begin: int, delimiter: str) -> tuple[int, tuple[str, ...]]:
    """Where the rows end, and the lines after them."""
    end = len(data)
    footer = list[str]()
    for line in reversed(data[max(begin, end - TAIL_BYTES) :].splitlines(keepends=True)[1:][-TAIL_LINES:]):
        if not _is_remark(_decode(line), delimiter):
            break
        end = end - len(line)
        footer = [_decode(line), *footer]
    return end, tuple(footer)


def _find_header(lines: list[str], choose: Chooser | None) -> tuple[str, int, list[str], int]:
    """The delimiter, the header's line number and cells, and the number of cells in a row."""
    present = [mark for mark in DELIMITERS if mark == "," or any(mark in line for line in lines)]
    splits = {mark: [_split_line(line, mark) for line in lines] for mark in present}
    # Commas lose a tie, because decimal commas can split every row evenly too.
    delimiter = max(present, key=lambda mark: (_usual_width(splits[mark]).rows, mark != ","))
    rows = splits[delimiter]
    start = next((index for index, row in enumerate(rows) if choose and choose(row)), None)
    if start is None:
        filled = [sum(map(bool, row)) for row in rows]
        enough = min(max(filled), max(2, max(filled) - 1))  # an index column has no name
        start = next(index for index, count in enumerate(filled) if count >= enough)
    header = rows[start]
    named = max(position for position, name in enumerate(header) if name) + 1
    usual = _usual_width(rows[start + 1 :])
    return delimiter, start + 1, header[:named], max(named, usual.cells if usual.rows else len(header))


class _RowWidth(NamedTuple):
    rows: int
    cells: int


def _usual_width(rows: list[list[str]]) -> _RowWidth:
    """The commonest number of cells in a row, and how many rows have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1 and any(row))
    return max((_RowWidth(count, cells) for cells, count in widths.items()), default=_RowWidth(0, 1))


def _read_rows(data: bytes, span: slice, form: TextForm) -> tuple[Any, list[Any]]:
    """The chosen columns as text, and the rows that are not of the usual width."""
    _, delimiter, _, _, width, chosen, _ = form
    is_ascii = data.isascii()
    # Arrow cannot hand over a row that is not UTF-8, though it be only a remark.
    body = (
        pa.py_buffer(data)[span] if is_ascii else pa.py_buffer(data[span].decode(errors="replace").encode())
    )
    names = [str(position) for position in range(width)]
    skipped = []

    def skip(row: Any) -> str:
        skipped.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        body if body.size else pa.py_buffer(b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=BLOCK_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=skip
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=[names[position] for position in chosen],
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    if not is_ascii and any(pc.any(pc.match_substring(each, "\ufffd")).as_py() for each in table.columns):
        raise InputError(f"{form.source} has cells that are not UTF-8 text. Save it again as CSV UTF-8.")
    return table, skipped
