"""A DataFrame that is a price history as it stands, and so needs no parsing and no copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fincompute.market.prices.assembly import trading_days
from fincompute.market.prices.history import PriceHistory
from fincompute.market.prices.layouts import DATE, PRICE
from fincompute.market.symbols import spelling_key
from fincompute.market.tables.cells import column_key

_FIELDS = frozenset(map(column_key, (*DATE, *PRICE)))


def clean_frame(frame: Any, symbols: Sequence[str] | None, source: str) -> PriceHistory | None:
    """None unless its rows are rising days, its columns are stocks, and every price is a positive float."""
    names = frame.columns.tolist()
    has_days = isinstance(frame.index.dtype, np.dtype) and frame.index.dtype.kind == "M" and len(frame)
    if not (
        has_days and names and all(isinstance(name, str) and name == name.strip() != "" for name in names)
    ):
        return None
    places = {spelling_key(name): place for place, name in enumerate(names)}
    symbols = list(symbols or names)
    columns = [places.get(spelling_key(symbol), -1) for symbol in symbols]
    if len(places) < len(names) or -1 in columns or not _FIELDS.isdisjoint(map(column_key, names)):
        return None
    frame = frame if columns == list(range(len(names))) else frame.iloc[:, columns]
    days = frame.index.to_numpy().astype("datetime64[D]")
    if set(frame.dtypes) != {np.dtype(float)} or np.isnat(days[0]) or not (days[1:] > days[:-1]).all():
        return None
    prices = frame.to_numpy()
    if not 0 < prices.min() <= prices.max() < np.inf:
        return None
    return trading_days(PriceHistory(days, symbols, prices, source))
