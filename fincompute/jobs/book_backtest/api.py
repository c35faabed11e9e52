"""`fincompute.backtest_book`."""

from typing import Any

from fincompute.jobs.book_backtest.plan import BookBacktestJob
from fincompute.jobs.calls import python_call


@python_call(BookBacktestJob)
def backtest_book(trades: Any = None, calibration: Any = None, **settings: Any) -> dict[str, Any]:
    """Value a book on each day of a history of fits, and explain each day's change by Greek.

    `trades` and `calibration` are as for `value_book`.

    Returns
    -------
    xarray.Dataset
        `value`, `change`, `cash` and `pnl` by `date`, and `explained` by `date` and `part`, which adds up to
        `change`. The same by `group` have the prefix `group_`. `status` and `reason` are by `trade`, and
        `total_status` is `incomplete` if any trade could not be valued on any day.
    """
    return {"trades": trades, "calibration": calibration, **settings}
