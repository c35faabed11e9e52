"""Names for a book's trades, and sums over groups of them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fincompute.device.jit import Array
from fincompute.market.portfolio import Portfolio
from fincompute.market.tables.cells import column_key

BLANK = "(blank)"


def trade_names(trades: Portfolio) -> Array:
    """The file's own, or else descriptions. One that comes again is numbered."""
    names = pd.Series(np.where(trades.trade == "", trades.labels, trades.trade), dtype=object)
    copies = names.groupby(names).cumcount().to_numpy()
    return np.array(
        [f"{name} ({copy + 1})" if copy else name for name, copy in zip(names, copies, strict=True)], object
    )


class Groups(NamedTuple):
    """Those of each column in turn, so a trade is in one group for each."""

    column: Array
    name: Array
    members: Array
    """By column and trade, the number of its group."""

    @classmethod
    def of(cls, trades: Portfolio, columns: Sequence[str]) -> Self:
        found: list[tuple[str, str]] = []
        members = []
        for column in {column_key(each): each for each in columns}.values():
            cells = trade_names(trades) if column_key(column) == "trade" else trades.grouping(column)
            codes, names = pd.factorize(np.where(cells == "", BLANK, cells), sort=True)
            members.append(len(found) + codes)
            found += [(column, name) for name in names]
        headers, cells = np.array(found, object).reshape(-1, 2).T
        return cls(headers, cells, np.array(members, np.int64).reshape(-1, len(trades.symbol)))

    @property
    def labels(self) -> Array:
        return np.asarray(self.column + "=" + self.name)

    def sums(self, amounts: Array) -> Array:
        """Along the first axis, which is by trade. What is not known counts for nothing."""
        return sums_by(self.members, len(self.name), amounts)


def sums_by(members: Array, count: int, amounts: Array) -> Array:
    sums = np.zeros((count, *amounts.shape[1:]))
    for numbers in np.atleast_2d(members):
        np.add.at(sums, numbers, np.nan_to_num(amounts).astype(float))
    return sums
