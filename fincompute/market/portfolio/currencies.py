"""Bringing positions in several currencies into one."""

import re
from typing import NamedTuple

import numpy as np

from fincompute.market.arrays import Floats
from fincompute.market.portfolio.columns import PositionTable, Texts
from fincompute.market.portfolio.headers import CURRENCIES
from fincompute.market.symbols import listing

_SIGNS = re.compile("[$€£¥]")
_REMEDY = "Give all values in one, or add a column 'fx rate to base' by which each row's are to be multiplied"


class Conversion(NamedTuple):
    currency: Texts
    base: str
    """The book's currency, if the table shows it."""
    rate: Floats
    """What a unit of each row's currency is worth in the book's. NaN if only its value is known in that."""
    values_are_converted: bool
    needs_rates: bool = False
    """Whether it has several currencies and nothing by which to convert them."""


def read_conversion(positions: PositionTable) -> Conversion:
    value_column = positions.first("value", "notional")
    base = "" if value_column is None else positions.header(value_column).currency
    currencies = _currencies(positions)
    named = sorted(set(currencies.tolist()) - {""})
    rate = np.ones(len(positions))
    if (column := positions.first("rate to base")) is not None:
        rate = positions.numbers("rate to base")
        rate[np.isnan(rate) & (currencies == base)] = 1.0
        positions.refuse_cells(
            ~((rate > 0) & (rate < np.inf)), column, "is no exchange rate. Write 1 for the base"
        )
    elif base and named and named != [base]:
        rate[(currencies != base) & (currencies != "")] = np.nan
    elif len(named) > 1:
        return Conversion(currencies.astype(object), "", rate, False, needs_rates=True)
    else:
        _check_signs(positions)
    at_par = set(currencies[rate == 1].tolist()) - {""}
    shown = base if base in CURRENCIES else at_par.pop() if len(at_par) == 1 else ""
    return Conversion(currencies.astype(object), shown, rate, bool(base))


def read_cash(rows: PositionTable, labels: Texts) -> tuple[tuple[str, float], ...]:
    """Of rows of cash, each balance that shows its currency and its amount in that currency."""
    stated = _currencies(rows)
    currencies = np.where((stated == "") & np.isin(labels, list(CURRENCIES)), labels, stated)
    value_column = rows.first("value", "notional")
    value = rows.numbers("value", "notional")
    if value_column is not None and rows.header(value_column).currency:
        value = value / rows.numbers("rate to base")
    amounts = np.where(np.isnan(quantity := rows.numbers("quantity")), value, quantity)
    is_shown = np.isin(currencies, list(CURRENCIES)) & np.isfinite(amounts)
    return tuple(zip(currencies[is_shown].tolist(), amounts[is_shown].tolist(), strict=True))


def _currencies(positions: PositionTable) -> Texts:
    return np.array([{"GBp": "GBX"}.get(cell, cell.upper()) for cell in positions.text("currency")], str)


def _check_signs(positions: PositionTable) -> None:
    """Reading a number drops its currency's sign."""
    column = positions.first("value", "notional", "price")
    if column is not None and len(signs := set(_SIGNS.findall("".join(positions.cells(column))))) > 1:
        positions.refuse_column(column, f"it has {listing(sorted(signs))}. {_REMEDY}")
