"""`fincompute.value_book`."""

from typing import Any

from fincompute.jobs.book.plan import BookJob
from fincompute.jobs.calls import python_call


@python_call(BookJob)
def value_book(trades: Any = None, calibration: Any = None, **settings: Any) -> dict[str, Any]:
    """Value each trade by the best method for it, with its Greeks and a grid of spot and vol shocks.

    `trades` may be a DataFrame. `calibration` may be a calibration's result, or what `fitted_model` gives,
    or a list of those with one for each underlying.

    Returns
    -------
    xarray.Dataset
        `value`, `error`, `delta`, `gamma`, `vega`, `theta`, `rho`, `vega_by_tenor`, `shock_gain`, `method`,
        `status` and `reason` by `trade`. Sums have the prefixes `underlying_`, `group_` and `total_`.
        `total_status` is `incomplete` if any trade could not be valued.

    Examples
    --------
    >>> import pandas as pd
    >>> calls = pd.DataFrame([{"symbol": "A", "kind": "call", "quantity": 10, "strike": 100, "tau": 1}])
    >>> round(float(value_book(calls.assign(spot=100, vol=0.2))["total_value"]), 2)
    79.66
    """
    return {"trades": trades, "calibration": calibration, **settings}
