"""Finding the table of positions in a broker's statement, among its other tables and its headings."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fincompute.core.errors import InputError
from fincompute.market.portfolio.headers import choose_header
from fincompute.market.tables.delimited import read_delimited
from fincompute.market.tables.files import loaded, read_bytes
from fincompute.market.tables.listing import one_file
from fincompute.market.tables.reader import parsing, read_table
from fincompute.market.tables.table import InputTable

_OPEN_POSITIONS = re.compile(rb'(\xef\xbb\xbf)?"?Open Positions"?[,;\t]"?(Header|Data)\b', re.I)
"""Every line of an Interactive Brokers statement starts with the name of its table."""
_ASIDE = re.compile(
    rb'"?[^,;\t"]*(\.\.\.|XXXX-?)\d{3,4}"?[,;\t" ]*\s*$'  # Schwab names each account on a line of its own
    rb'|(?i:[^\n]*[,;\t]"?Pending activity"?[,;\t])'  # and this row of Fidelity's has too few cells
)


def read_positions_table(source: Any) -> InputTable:
    if hasattr(source, "columns"):
        return read_table(_with_lists_as_text(source), choose_header)
    file = loaded(one_file(source))
    data = read_bytes(file)
    lines = [] if b"\0" in data else data.splitlines(keepends=True)
    kept = _open_positions(lines, str(file)) or [
        at for at, line in enumerate(lines) if not _ASIDE.match(line)
    ]
    if len(kept) == len(lines):
        return read_table(file, choose_header)
    with parsing(file):
        table = read_delimited(b"".join(lines[at] for at in kept), str(file), choose_header)
    numbers = np.array([0, *kept]) + 1
    if table.ragged:
        line = numbers[table.ragged[0]]
        raise InputError(f"{file}, line {line}: the row has more or fewer cells than the others.")
    return replace(table, lines=numbers[table.lines])


def _with_lists_as_text(frame: Any) -> Any:
    """A DataFrame's cell may hold a list of symbols, dates or fixings, which a file would write out."""

    def as_text(cell: Any, between: str = ";") -> Any:
        is_list = isinstance(cell, list | tuple | np.ndarray | pd.Index | pd.Series)
        return between.join(str(as_text(each, "/")) for each in cell) if is_list else cell

    if not (places := [place for place, dtype in enumerate(frame.dtypes) if dtype == np.dtype(object)]):
        return frame
    frame = frame.copy(deep=False)
    for place in places:
        frame.isetitem(place, frame.iloc[:, place].map(as_text))
    return frame


def _open_positions(lines: list[bytes], source: str) -> list[int]:
    """Which lines are that table's, less its totals. It repeats its header for each class of asset."""
    found = {at: match for at, line in enumerate(lines) if (match := _OPEN_POSITIONS.match(line))}
    headers = [at for at, match in found.items() if match[2].lower() == b"header"]
    if not 0 < len(headers) < len(found):
        return []
    if len({lines[at][found[at].end() :].strip() for at in headers}) > 1:
        raise InputError(f"{source} has positions under different headers. Export stocks and options alone.")
    return [at for at in found if at not in headers[1:]]
