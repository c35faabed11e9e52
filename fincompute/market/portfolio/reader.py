"""Portfolios from files, DataFrames and bare values."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from fincompute.core.errors import InputError
from fincompute.market.portfolio.amounts import read_amounts
from fincompute.market.portfolio.columns import PositionTable
from fincompute.market.portfolio.currencies import read_conversion
from fincompute.market.portfolio.exotics import read_exotics
from fincompute.market.portfolio.groups import read_groups, read_trade_names
from fincompute.market.portfolio.instruments import read_instruments
from fincompute.market.portfolio.positions import NO_DATE, NUMBERS, UNSTATED, Portfolio
from fincompute.market.portfolio.rows import held_rows
from fincompute.market.portfolio.statements import read_positions_table
from fincompute.market.portfolio.terms import read_terms
from fincompute.market.portfolio.unread import check_unread
from fincompute.market.tables.cells import DateOrder


def read_portfolio(source: Any, *, date_order: DateOrder | None = None, strict: bool = True) -> Portfolio:
    """Read positions.

    Parameters
    ----------
    source
        A file or DataFrame with `symbol` and either `value` or `quantity`; a dict or Series of the money held
        in each symbol; or a bare sequence of such values. Shorts are negative.
    date_order
        `dmy` or `mdy`, if no expiry shows which comes first.
    strict
        If false, a row that cannot be read is kept with its `fault`, and the rest go on.
    """
    if isinstance(source, Portfolio):
        return source
    if isinstance(source, str | Path) or hasattr(source, "columns"):
        return from_table(PositionTable.of(read_positions_table(source)), date_order, strict)
    return _from_values(source)


def _from_values(source: Any) -> Portfolio:
    names = list(source.keys()) if hasattr(source, "keys") else []
    try:
        values = np.atleast_1d(np.array(list(source.values()) if isinstance(source, dict) else source, float))
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim != 1 or not values.size:
        raise InputError("The portfolio must be a file, a DataFrame, or one number for each stock held.")
    named = names not in ([], list(range(len(values))))
    symbols = np.array([str(name) for name in (names or range(len(values)))], object)
    if not np.isfinite(values).all():
        raise InputError(f"The value of position {symbols[~np.isfinite(values)][0]} is not a finite number.")
    return Portfolio(symbol=symbols, value=values, **_bare_columns(len(values)), groups={}, named=named)


@lru_cache(4)
def _bare_columns(count: int) -> dict[str, Any]:
    """Of so many stocks with nothing but values. To make them anew would slow a small call."""
    cells = dict.fromkeys((*NUMBERS, "mark"), np.nan) | UNSTATED | {"kind": "stock", "expiry": NO_DATE}
    del cells["value"]
    columns = {
        name: np.full(count, cell, object if isinstance(cell, str) else None) for name, cell in cells.items()
    }
    for column in columns.values():
        column.flags.writeable = False
    return columns


def from_table(rows: PositionTable, date_order: DateOrder | None, strict: bool = True) -> Portfolio:
    positions, repairs, cash = held_rows(rows) if len(rows) else (rows, [], ())
    if not len(positions):
        raise InputError(f"{rows.table.source} holds no positions. Add a row for each.")
    if not strict:
        positions = positions.noting_faults()
    instruments = read_instruments(positions, date_order)
    check_unread(positions, instruments)
    exotics = read_exotics(positions, instruments, date_order)
    terms = read_terms(positions, instruments)
    conversion = read_conversion(positions)
    amounts = read_amounts(positions, instruments, exotics, conversion)
    trade_date = positions.days("trade date", date_order)
    trade_price = positions.numbers("trade price")
    faults = positions.faults or {}
    return Portfolio(
        symbol=instruments.symbol,
        kind=instruments.kind,
        strike=instruments.strike,
        expiry=instruments.expiry,
        value=amounts.value,
        quantity=amounts.quantity,
        mark=amounts.mark,
        **terms._asdict(),
        exercise=instruments.described.exercise,
        settles_at_close=instruments.settles_at_close,
        exotic=exotics,
        currency=conversion.currency,
        rate_to_base=conversion.rate,
        rate_symbol=np.full(len(positions), "", object),
        trade=read_trade_names(positions),
        trade_date=trade_date,
        trade_price=trade_price,
        fault=np.array([faults.get(line, "") for line in positions.table.lines.tolist()], object),
        groups=read_groups(positions),
        base_currency=conversion.base,
        needs_rates=conversion.needs_rates,
        cash=cash,
        repairs=(*repairs, *amounts.repairs),
    )
