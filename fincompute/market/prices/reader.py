"""Price histories from files, folders, workbooks and DataFrames."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fincompute.core.errors import InputError
from fincompute.core.inputs import read_once
from fincompute.core.paths import expanded
from fincompute.market.arrays import Integers
from fincompute.market.prices.adjustments import RawPrices
from fincompute.market.prices.assembly import PriceSeries, assemble
from fincompute.market.prices.frames import clean_frame
from fincompute.market.prices.history import PriceHistory
from fincompute.market.prices.layouts import (
    DATE,
    Layout,
    choose_header,
    closes_of_frame,
    closes_of_saved_frame,
    find_layout,
    own_name,
)
from fincompute.market.symbols import SYMBOL_HEADERS, match_symbols, spelling_key
from fincompute.market.tables.cells import DateOrder, column_key
from fincompute.market.tables.listing import list_files
from fincompute.market.tables.reader import read_tables
from fincompute.market.tables.table import InputTable, TextColumn


def read_prices(
    source: Any, symbols: Sequence[str] | None = None, *, date_order: DateOrder | None = None
) -> PriceHistory:
    """Read daily closing prices.

    Parameters
    ----------
    source
        A file, a folder or a glob of files, a DataFrame or a `PriceHistory`.
    symbols
        Read these alone, in this order. One that has no prices is an error.
    date_order
        `dmy` or `mdy`, if no date in the file shows which comes first.
    """
    if isinstance(source, PriceHistory):
        return source.select(symbols or source.symbols)
    if hasattr(source, "columns"):
        name = "the DataFrame of prices"
        if clean := clean_frame(closes_of_frame(source), symbols, name):
            return clean
    elif isinstance(source, str | Path):
        name = str(source)
    else:
        raise InputError(f"prices must be a file, a folder or a DataFrame, not {type(source).__name__}")
    tables = daily_tables(source)
    keys = set(map(spelling_key, symbols or ()))
    layouts = [find_layout(table, keys) for table in tables]
    if not symbols:
        layouts = list(map(_without_text, tables, layouts))
    known = {spelling_key(symbol): symbol for layout in layouts for symbol in layout.symbols.values()}
    if absent := keys - known.keys():
        _check_price_columns(tables, absent)
        match_symbols(symbols or (), list(known.values()), name)
    wanted = {key: column for column, key in enumerate(dict.fromkeys(map(spelling_key, symbols or known)))}
    series = [
        each for pair in zip(tables, layouts, strict=True) for each in _series(*pair, wanted, date_order)
    ]
    return assemble(series, wanted, name).select(symbols or list(known.values()))


def symbols_in(source: Any, held: Sequence[str]) -> list[str]:
    """All that it has prices for. The `held` ones settle its layout, as they do for `read_prices`."""
    if isinstance(source, PriceHistory):
        return source.symbols
    if hasattr(source, "columns"):
        names = list(map(str, closes_of_frame(source).columns))
        if set(held) <= set(names):
            return names
    keys = set(map(spelling_key, held))
    return [symbol for table in daily_tables(source) for symbol in find_layout(table, keys).symbols.values()]


def daily_tables(source: Any) -> list[InputTable]:
    """Those of a file, a folder, a glob or a DataFrame."""
    if hasattr(source, "columns"):
        return read_once(id(source), partial(_read_tables, [closes_of_frame(source)]))
    files = list_files(source)
    # A folder's subfolders count only if it has no files of its own.
    own = [file for file in files if file.path.parent == expanded(source)] or files
    return read_once(str(source), partial(_read_tables, own))


def _read_tables(sources: list[Any]) -> list[InputTable]:
    return [closes_of_saved_frame(table) for each in sources for table in read_tables(each, choose_header)]


def _without_text(table: InputTable, layout: Layout) -> Layout:
    """A column of notes is no stock's."""
    if layout.price is not None:
        return layout
    lenient = replace(table, strict=False)
    stocks = {
        place: name for place, name in layout.symbols.items() if not np.isnan(lenient.numbers(place)).all()
    }
    return layout._replace(symbols=stocks)


def _check_price_columns(tables: list[InputTable], absent: set[str]) -> None:
    """A table may be about an absent stock, and lack only a header that is known for a price."""
    for table in tables:
        column = table.find(*SYMBOL_HEADERS)
        about = [own_name(table)] if column is None else table.text(column).values
        if absent & set(map(spelling_key, about)) and find_layout(table, absent).price is None:
            raise InputError(
                f"{table.source} has no column 'close', 'adj close' or 'price'. Name or add the closing "
                f"prices, since returns value no position. It has: {', '.join(table.header)[:200]}"
            )


def _series(
    table: InputTable, layout: Layout, wanted: dict[str, int], date_order: DateOrder | None
) -> Iterator[PriceSeries]:
    keys = {place: key for place, name in layout.symbols.items() if (key := spelling_key(name)) in wanted}
    if not keys:
        return
    times = row_times(table, layout.date, date_order)
    if layout.price is None:
        yield from (PriceSeries(key, times, table.numbers(place)) for place, key in keys.items())
        return
    raw = RawPrices.of(table, layout.price)
    if layout.symbol is None:
        yield raw.series(keys[layout.price], times, np.arange(len(table)))
    else:
        for key, rows, repairs in _rows_by_stock(table.text(layout.symbol), keys, times):
            series = raw.series(key, times, rows)
            yield series._replace(repairs=(*series.repairs, *repairs))


def _rows_by_stock(
    names: TextColumn, keys: dict[int, str], times: Any
) -> Iterator[tuple[str, Integers, list[str]]]:
    """Each wanted stock's key, its rows, and a line on any that were under another spelling."""
    groups = np.split(np.argsort(names.codes, kind="stable"), np.bincount(names.codes).cumsum())
    rows_of = defaultdict[str, list[Integers]](list)
    for code, key in keys.items():
        rows_of[key].append(groups[code])
    strays = defaultdict[str, list[int]](list)
    for code, name in enumerate(names.values):
        if code not in keys:
            strays[_letters(name)].append(code)
    for key, parts in rows_of.items():
        own = np.concatenate(parts)
        # A few rows whose symbol has a stray mark belong to the stock, if they only fill its gaps.
        alike = (code for code in strays[_letters(key)] if len(groups[code]) < len(own))
        taken = [code for code in alike if not np.isin(times[groups[code]], times[own]).any()]
        repairs = [f"{key}: the rows of {names.values[code]!r} were taken for its own" for code in taken]
        yield key, np.concatenate([own, *(groups[code] for code in taken)]), repairs


def _letters(symbol: str) -> str:
    return column_key(unicodedata.normalize("NFKC", symbol))


def row_times(table: InputTable, column: int, date_order: DateOrder | None) -> Any:
    try:
        times = table.times(column, date_order).clock
    except InputError as error:
        if table.find(*DATE) is None:
            raise InputError(f"{error} If the dates are in another column, name it 'date'.") from None
        raise
    if np.isnat(times).any():
        raise InputError(
            f"{table.where(int(np.isnat(times).argmax()), column)}: the row has no date. Add it."
        )
    return times
