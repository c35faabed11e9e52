"""`fincompute.estimate_economy`."""

from typing import Any

from fincompute.jobs.calls import python_call
from fincompute.jobs.economy.settings import with_its_model
from fincompute.jobs.estimation.plan import EstimationJob


@python_call(EstimationJob)
def estimate_economy(
    moments: Any, parameters: Any = None, economy: Any = None, **settings: Any
) -> dict[str, Any]:
    """Find the parameters at which the economy's moments match those given.

    Returns
    -------
    xarray.Dataset
        A variable a parameter; `estimate` and `stderr` by parameter; `target` and `fitted` by moment; every
        trial; and `status`: ok, at_bound, poor_fit, or, with NaN estimates, not_identified or not_converged.
    """
    optional = {"parameters": parameters, "economy": economy}
    given = {name: value for name, value in optional.items() if value is not None}
    return with_its_model({"moments": moments, **given, **settings})
