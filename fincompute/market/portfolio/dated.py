"""A book that changes: its positions on each of several dates."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from fincompute.core.errors import InputError
from fincompute.market.arrays import Integers
from fincompute.market.portfolio.columns import PositionTable
from fincompute.market.portfolio.positions import COLUMNS, Portfolio
from fincompute.market.portfolio.reader import from_table, read_portfolio
from fincompute.market.portfolio.statements import read_positions_table
from fincompute.market.tables.cells import DateOrder
from fincompute.market.tables.listing import list_files

DatedBooks: TypeAlias = dict[np.datetime64, Callable[[], Portfolio]]
"""For each date, in rising order, a call that reads its book."""

_DATE_IN_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)(?!\d)")


def dated_books(source: Any, date_order: DateOrder | None = None) -> DatedBooks:
    """The books in a table with a column of dates, in files named for dates, or in a mapping from dates."""
    found: list[tuple[np.datetime64, Callable[[], Portfolio]]]
    if isinstance(source, Mapping):
        found = [
            (_day(date), partial(read_portfolio, book, date_order=date_order))
            for date, book in source.items()
        ]
    else:
        tables = [source] if hasattr(source, "columns") else list_files(source)
        found = [each for table in tables for each in _books_in(table, date_order)]
    found.sort(key=lambda each: each[0])
    dates = np.array([date for date, _ in found], "datetime64[D]")
    if not len(dates):
        raise InputError("positions holds no book. Give one for each date on which it changed.")
    if len(repeated := dates[1:][dates[1:] == dates[:-1]]):
        raise InputError(f"positions has two books for {repeated[0]}. Keep one, or put them in one file.")
    return dict(found)


def book_on(books: DatedBooks, date: str | None) -> Portfolio:
    """The one that was held at the close of that day, or else the newest."""
    known = [day for day in books if date is None or day <= np.datetime64(date)]
    if not known:
        raise InputError(f"positions starts on {next(iter(books))}, so it has no book for {date}.")
    return books[known[-1]]()


def joined(books: Sequence[Portfolio]) -> Portfolio:
    """All their rows, in order, without the columns for grouping."""
    columns: dict[str, Any] = {
        name: np.concatenate([getattr(book, name) for book in books]) for name in COLUMNS
    }
    repairs = dict.fromkeys(repair for book in books for repair in book.repairs)
    return replace(books[0], **columns, groups={}, repairs=tuple(repairs))


def _day(date: Any) -> np.datetime64:
    try:
        return np.datetime64(pd.Timestamp.fromisoformat(str(date)[:10]).date())
    except ValueError:
        raise InputError(f"positions has the date {date!r:.40}. Write it like 2024-06-28.") from None


def _books_in(
    source: Any, order: DateOrder | None
) -> Iterable[tuple[np.datetime64, Callable[[], Portfolio]]]:
    rows = PositionTable.of(read_positions_table(source))
    if (column := rows.first("as of")) is None:
        if not (named := _DATE_IN_NAME.search(Path(rows.table.source).name)):
            raise InputError(
                f"{rows.table.source} does not say on which date it was held. Give it a column 'date', or "
                "a name such as positions-2024-06-28.csv."
            )
        return [(_day("-".join(named.groups())), partial(from_table, rows, order))]
    days = rows.days("as of", order)
    rows.refuse_cells(np.isnat(days), column, "is no date. Give each row the day on which it was held")
    by_day = pd.Series(days).groupby(days).indices.values()
    return [(days[own[0]], partial(_read_rows, rows, own, order)) for own in by_day]


def _read_rows(rows: PositionTable, chosen: Integers, order: DateOrder | None) -> Portfolio:
    table = rows.table
    columns = {place: array.take(chosen) for place, array in table.columns.items()}
    return from_table(replace(rows, table=replace(table, columns=columns, lines=table.lines[chosen])), order)
