"""An estimation's result."""

import copy
from collections.abc import Mapping
from typing import Any

import xarray as xr

from fincompute.core.results import REASON, STATUS, Schema, Unit, Variable
from fincompute.jobs.estimation.settings import EstimationSettings

PARAMETER = ("parameter",)
MOMENT = ("moment",)

ESTIMATES = Schema(
    "estimation",
    {
        "status": STATUS,
        "reason": REASON,
        "estimate": Variable("estimate", Unit.NUMBER, PARAMETER),
        "stderr": Variable("standard error of the estimate", Unit.NUMBER, PARAMETER),
        "target": Variable("moment in the data", Unit.NUMBER, MOMENT),
        "fitted": Variable("moment at the estimate", Unit.NUMBER, MOMENT),
        "moment_stderr": Variable("standard error of the gap between the two", Unit.NUMBER, MOMENT),
        "loss": Variable("length of the weighted gaps", Unit.NUMBER),
        "trial": Variable("parameters tried", Unit.NUMBER, ("evaluation", "parameter")),
        "trial_loss": Variable("loss of the parameters tried", Unit.NUMBER, ("evaluation",)),
        "parameter": Variable("parameter", Unit.NONE, PARAMETER),
        "moment": Variable("moment", Unit.NONE, MOMENT),
    },
)


def estimation_dataset(
    settings: EstimationSettings, found: Mapping[str, Any], attrs: Mapping[str, Any]
) -> xr.Dataset:
    """What the search found, with each estimate under its parameter's name too."""
    own = {name: Variable(f"estimate of {name}", Unit.NUMBER) for name in settings.bounds}
    schema = copy.copy(ESTIMATES)
    schema.variables = {**own, **ESTIMATES.variables}
    values = dict(zip(settings.bounds, found["estimate"], strict=True))
    values |= {name: found[name] for name in ESTIMATES.variables if name in found}
    result = schema.dataset(values, {**attrs, "parameters": settings.economy.as_json()})
    return schema.describe(
        result.assign_coords(parameter=list(settings.bounds), moment=list(settings.moments))
    )
