"""Tables of cash dividends."""

from typing import Any

import numpy as np

from fincompute.core.errors import InputError
from fincompute.market.quotes.products import plain_symbol
from fincompute.market.symbols import SYMBOL_HEADERS, spelling_key
from fincompute.market.tables.cells import DateOrder
from fincompute.market.tables.reader import read_table

HEADERS = {
    "symbol": ("underlying", *SYMBOL_HEADERS),
    "ex date": ("ex date", "ex dividend date", "ex div date", "ex eff date", "date"),
    "amount": (
        "amount",
        "dividend",
        "dividends",
        "cash amount",
        "cash dividend",
        "dividend per share",
        "dps",
    ),
}


def read_dividends(source: Any, date_order: DateOrder | None = None) -> dict[str, dict[np.datetime64, float]]:
    """Each symbol's amounts a share by ex-date, from a row a dividend. Those of one day are added up."""
    table = read_table(source)
    symbol, day, amount = (table.find(*names) for names in HEADERS.values())
    if symbol is None or day is None or amount is None:
        raise InputError(
            f"{table.source} needs the columns 'symbol', 'ex date' and 'amount'. "
            f"It has: {', '.join(table.header)[:200]}"
        )
    symbols = np.array([spelling_key(plain_symbol(cell)) for cell in table.text(symbol).rows()], object)
    days = table.times(day, date_order).clock.astype("datetime64[D]")
    amounts = table.numbers(amount)
    checks = {
        symbol: symbols == "",
        day: np.isnat(days),
        amount: ~((amounts >= 0) & (amounts < np.inf)),
    }
    for column, faulty in checks.items():
        if faulty.any():
            where = table.where(int(faulty.argmax()), column)
            raise InputError(f"{where}: give a symbol, an ex-date and an amount of 0 or more.")
    dividends: dict[str, dict[np.datetime64, float]] = {}
    for name, ex_date, cash in zip(symbols, days, amounts.tolist(), strict=True):
        own = dividends.setdefault(name, {})
        own[ex_date] = own.get(ex_date, 0.0) + cash
    return dividends
