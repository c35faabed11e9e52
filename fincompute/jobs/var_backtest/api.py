"""`fincompute.backtest_var`."""

from typing import Any

from fincompute.jobs.calls import python_call
from fincompute.jobs.var_backtest.plan import VarBacktestJob


@python_call(VarBacktestJob)
def backtest_var(
    portfolio: Any = None, prices: Any = None, model: Any = "auto", **settings: Any
) -> dict[str, Any]:
    """Forecast each day's value at risk from the prices before it, and test how often the loss was greater.

    `portfolio` and `prices` are as for `value_at_risk`. A value is held anew each day; a quantity stays
    as it is. `positions` takes the place of `portfolio` for a book that changes, and may also be a DataFrame
    or a mapping from dates to portfolios. `pnl` may be a DataFrame, or a Series by date.

    Returns
    -------
    xarray.Dataset
        `var`, `es`, `loss` and `exception` by `date`; `days`, `exceptions`, `kupiec_p`, `independence_p`,
        `christoffersen_p`, `es_ratio`, `es_p` and `basel_zone`.
    """
    return {"portfolio": portfolio, "prices": prices, "model": model, **settings}
