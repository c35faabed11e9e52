"""The columns that name trades, and those by which results may be grouped, such as a desk or a sector."""

import re

import numpy as np

from fincompute.market.portfolio.columns import PositionTable, Texts
from fincompute.market.portfolio.headers import TRADE_NAMES

_WHOLE_NUMBER = re.compile(r"^(\d+)\.0$")
"""As a column with gaps is saved."""


def read_groups(positions: PositionTable) -> dict[str, Texts]:
    """The cells of each column that bears on no value, by its header."""
    roles = positions.roles
    further_symbols = roles["symbol"] if roles["underlying"] else roles["symbol"][1:]
    columns = sorted({*positions.unread, *further_symbols, *roles["asset class"], *roles["side"]})
    header = positions.table.header
    return {header[column]: positions.cells(column) for column in columns if header[column]}


def read_trade_names(positions: PositionTable) -> Texts:
    column = positions.table.find(*TRADE_NAMES)
    is_the_symbol = column == positions.first("underlying", "symbol")
    if column is None or is_the_symbol:
        return np.full(len(positions), "", object)
    return positions.table.text(column).apply(lambda cell: _WHOLE_NUMBER.sub(r"\1", cell)).astype(object)
