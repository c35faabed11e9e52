"""A book's actual profit and loss, day by day."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fincompute.core.errors import InputError
from fincompute.market.arrays import Floats
from fincompute.market.prices.layouts import DATE
from fincompute.market.tables.cells import DateOrder, column_key
from fincompute.market.tables.reader import read_table

PROFIT = (
    "pnl", "p&l", "actual pnl", "actual p&l", "daily pnl", "daily p&l", "profit and loss", "profit/loss",
    "profit", "gain", "gain/loss",
)  # fmt: skip
LOSS = ("loss", "actual loss")


class DailyPnl(NamedTuple):
    dates: NDArray[np.datetime64]
    """Rising."""
    amounts: Floats
    """A loss is negative."""

    def between(self, starts: NDArray[np.datetime64], ends: NDArray[np.datetime64], days: int) -> Floats:
        """The sums after each start, through its end. NaN where fewer than so many days have a figure."""
        first, last = (np.searchsorted(self.dates, each, "right") for each in (starts, ends))
        sums = np.add.reduceat(np.append(self.amounts, 0.0), np.ravel([first, last], "F"))[::2]
        return np.where(last - first >= days, sums, np.nan)


def read_pnl(source: Any, date_order: DateOrder | None = None) -> DailyPnl:
    """From a file or DataFrame with the columns `date` and `pnl`, or `loss`."""
    table = read_table(source, _choose_header)
    amount = table.find(*PROFIT, *LOSS)
    date = table.find(*DATE) or 0
    if amount is None or amount == date:
        raise InputError(
            f"{table.source} needs a column 'date', and a column 'pnl' in which a loss is negative, or "
            f"'loss' in which it is positive. It has: {', '.join(table.header)[:200]}"
        )
    amounts = table.amounts(amount) * (1 if table.find(*PROFIT) is not None else -1)
    dates = table.times(date, date_order).clock.astype("datetime64[D]")
    given = np.flatnonzero(~np.isnan(amounts))
    given = given[np.argsort(dates[given], kind="stable")]
    is_repeated = np.append(False, dates[given[1:]] == dates[given[:-1]])
    for faulty, column, fault in (
        (np.isnat(dates[given]), date, "the row has no date. Add it, or remove the row"),
        (np.isinf(amounts[given]), amount, "the amount is not finite. Correct it"),
        (is_repeated, date, "an earlier row has this date. Give each day's total once"),
    ):
        if faulty.any():
            raise InputError(f"{table.where(given[faulty.argmax()], column)}: {fault}.")
    return DailyPnl(dates[given], amounts[given])


def _choose_header(row: list[str]) -> range | None:
    is_header = set(map(column_key, row)) & set(map(column_key, (*PROFIT, *LOSS)))
    return range(len(row)) if is_header and sum(map(bool, row)) > 1 else None
