"""A table of stress scenarios: which spots and vols each one moves, and how far."""

from typing import Any, NamedTuple

import numpy as np

from fincompute.core.errors import InputError
from fincompute.market.arrays import Floats
from fincompute.market.symbols import spelling_key
from fincompute.market.tables.cells import column_key
from fincompute.market.tables.reader import read_table
from fincompute.market.tables.table import InputTable


class Size(NamedTuple):
    """A column of shocks."""

    headers: tuple[str, ...]
    lowest: float
    highest: float
    example: str


SPOT = Size(
    ("spot", "spot shock", "spot move", "price shock"), -1.0, 4.0, "-0.2 or -20% for a fall of a fifth"
)
VOL = Size(("vol", "vol shock", "vol points", "vol move"), -2.0, 2.0, "0.05 or 5% for five points more")
RELATIVE_VOL = Size(("relative vol", "vol relative"), -1.0, 9.0, "0.5 or 50% for half as much again")
SIZES = (SPOT, VOL, RELATIVE_VOL)
SCENARIO = ("scenario", "stress", "name")
SYMBOL = ("symbol", "ticker", "underlying", "stock")
REMARKS = frozenset({"", "note", "notes", "comment", "comments", "remark", "remarks", "description"})
EVERYTHING = ("", "*", "all", "All")
"""ALL is a stock."""


class Shock(NamedTuple):
    """One row."""

    scenario: str
    symbol: str
    """Empty for every stock."""
    groups: tuple[tuple[str, str], ...]
    """Columns of the portfolio, each with the cell that a position must have."""
    sizes: Floats
    """One for each of `SIZES`, with NaN where the row leaves it to others."""


def read_shocks(source: Any) -> list[Shock]:
    """From a file or DataFrame with a row for each scenario and thing that it moves."""
    table = read_table(source, _choose_header)
    sized = [table.find(*size.headers) for size in SIZES]
    if all(column is None for column in sized) or not len(table):
        raise InputError(
            f"{table.source} needs a row for each shock, under the columns 'scenario', 'symbol', and 'spot', "
            f"'vol' or 'relative vol'. It has {len(table)} rows under: {', '.join(table.header)[:200]}"
        )
    sizes = np.transpose([_sizes(table, column, size) for column, size in zip(sized, SIZES, strict=True)])
    named = [table.find(*SCENARIO), table.find(*SYMBOL)]
    scenarios, symbols = (_cells(table, column) for column in named)
    others = {
        header: _cells(table, column)
        for column, header in enumerate(table.header)
        if column not in (*sized, *named) and column_key(header) not in REMARKS
    }
    shocks = []
    seen: set[Any] = set()
    scenario = "shock"
    for row, line in enumerate(table.lines):
        scenario = scenarios[row] or scenario  # a spreadsheet's merged cells leave the later rows blank
        symbol = "" if symbols[row] in EVERYTHING else symbols[row]
        groups = tuple(
            (header, cells[row]) for header, cells in others.items() if cells[row] not in EVERYTHING
        )
        moved = {
            (scenario, spelling_key(symbol), groups, each) for each in np.flatnonzero(~np.isnan(sizes[row]))
        }
        if not moved:
            raise InputError(
                f"{table.source}, line {line}: the row moves nothing. Give it a size, or remove it."
            )
        if moved & seen:
            raise InputError(
                f"{table.source}, line {line}: {scenario!r} has shocked the same thing already. Remove one "
                "row, or give it another name in the column 'scenario'."
            )
        seen |= moved
        shocks.append(Shock(scenario, symbol, groups, sizes[row]))
    return shocks


def _choose_header(row: list[str]) -> range | None:
    known = {column_key(header) for size in SIZES for header in size.headers}
    return range(len(row)) if known & set(map(column_key, row)) else None


def _cells(table: InputTable, column: int | None) -> list[str]:
    return [""] * len(table) if column is None else table.text(column).rows()


def _sizes(table: InputTable, column: int | None, size: Size) -> Floats:
    if column is None:
        return np.full(len(table), np.nan)
    numbers = table.numbers(column)
    if "%" in table.header[column]:
        numbers = np.where(table.text(column).apply(lambda cell: "%" in cell), numbers, numbers / 100)
    if (faulty := (numbers < size.lowest) | (numbers > size.highest)).any():
        row = int(faulty.argmax())
        raise InputError(
            f"{table.where(row, column)}: {numbers[row]:g} is not from {size.lowest:g} to {size.highest:g}. "
            f"Write a fraction, such as {size.example}."
        )
    return numbers
