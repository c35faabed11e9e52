"""The columns that name trades, and those by which results may be grouped, such as a desk or a sector."""

import numpy as np

from fincompute.market.portfolio.columns import PositionTable, Texts
from fincompute.market.portfolio.headers import TRADE_NAMES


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
    return np.full(len(positions), "", object) if column is None or is_the_symbol else positions.cells(column)
