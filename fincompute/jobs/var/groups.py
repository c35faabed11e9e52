"""Positions' figures, summed by the portfolio's columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fincompute.core.results import Unit, Variable
from fincompute.device.jit import Array
from fincompute.market.portfolio import Portfolio
from fincompute.risk.estimates.contributions import Members

NO_GROUP = "(none)"
GROUP_VARIABLES: dict[str, Variable] = {
    "group": Variable("the cell that a group's positions share", dims=("group",)),
    "group_column": Variable(
        "the portfolio's column that has that cell", dims=("group",), is_coordinate=True
    ),
    "group_value": Variable("value of the group's positions", Unit.CURRENCY, ("group",)),
}


class Groups:
    """Those of each column, one column after another. Each column's add up to the whole portfolio."""

    def __init__(self, portfolio: Portfolio, columns: Sequence[str]) -> None:
        self.names: list[str] = []
        self.columns: list[str] = []
        self._of_positions = np.empty((len(columns), len(portfolio.symbol)), np.int64)
        """For each column, the place among `names` of each position's group."""
        for row, column in zip(self._of_positions, columns, strict=True):
            names, places = np.unique(portfolio.grouping(column), return_inverse=True)
            row[:] = len(self.names) + places
            self.names += [name or NO_GROUP for name in names]
            self.columns += [column] * len(names)

    @property
    def members(self) -> Members:
        places = self._of_positions.ravel()
        positions = np.argsort(places, kind="stable") % self._of_positions.shape[1]
        return Members(positions, np.append(0, np.bincount(places).cumsum()))

    def sums(self, by_position: Array) -> Array:
        """Along the last axis."""
        sums = np.zeros((len(self.names), *by_position.shape[:-1]))
        for places in self._of_positions:
            np.add.at(sums, places, np.moveaxis(by_position, -1, 0))
        return np.moveaxis(sums, 0, -1)

    def described(self, values: Array) -> dict[str, Any]:
        """The `GROUP_VARIABLES`, given the positions' values."""
        return {
            "group": self.names,
            "group_column": np.array(self.columns, object),
            "group_value": self.sums(values),
        }
