"""`fincompute.solve_economy`."""

from typing import Any

from fincompute.jobs.calls import python_call
from fincompute.jobs.economy.plan import EconomyJob
from fincompute.jobs.economy.settings import with_its_model


@python_call(EconomyJob)
def solve_economy(economy: Any = None, **settings: Any) -> dict[str, Any]:
    """Solve economies: find the forecasting rule that comes true when households act on it.

    Returns
    -------
    xarray.Dataset
        The rule, series, policy, distribution, moments with their standard errors, and diagnostics. Unless
        `status` is "ok" they are NaN, and `reason` says why. `caution` says what is poor about a solution.
        Several lie along a dimension `economy`.

    Raises
    ------
    InputError
        For a bad setting, and for a single economy whose borrowing limit cannot be repaid.
    """
    return settings if economy is None else with_its_model({"economy": economy, **settings})
