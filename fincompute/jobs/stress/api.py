"""`fincompute.stress_test`."""

from typing import Any

from fincompute.jobs.calls import python_call
from fincompute.jobs.stress.plan import StressJob


@python_call(StressJob)
def stress_test(portfolio: Any = None, prices: Any = None, **settings: Any) -> dict[str, Any]:
    """A portfolio's profit and loss if spots and vols moved at once: as given, or as on past dates.

    `portfolio` and `prices` are as for `value_at_risk`, and `shocks` may be a DataFrame. A period in `replay`
    may be a pair of dates. If no stress is named, it runs a standard grid and finds the ten worst past days.

    Returns
    -------
    xarray.Dataset
        `pnl` by `stress`, in which a loss is negative, and `position_pnl` by position too. `kind` says where
        each stress came from. A grid's have `spot_shock` and `vol_shock`, and past ones `start` and `end`.

    Examples
    --------
    >>> stress_test({"A": 1000, "B": -400}, spot_shocks=[-0.2, 0.1])["pnl"].values.round()
    array([-120.,   60.])
    """
    return {"portfolio": portfolio, "prices": prices, **settings}
