"""From the tails of all batches to the result."""

from typing import Any

import numpy as np
import xarray as xr

from fincompute.core.results import STATUS, Schema, Unit, Variable
from fincompute.core.statuses import Status
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.jobs.var.groups import GROUP_VARIABLES, Groups
from fincompute.jobs.var.scenarios import SCENARIO_VARIABLES, scenario_values
from fincompute.jobs.var.settings import ReportedVar
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.estimates.contributions import contributions
from fincompute.risk.estimates.histogram import histogram
from fincompute.risk.estimates.history_error import HistoryError, intervals_meaning
from fincompute.risk.estimates.measures import RiskMeasures, risk_measures
from fincompute.risk.estimates.scenarios import tail_elasticity
from fincompute.risk.simulation.batches import Finished, HorizonLosses, rank_losses
from fincompute.risk.simulation.setup import VarSetup

RISKS = {"var": "VaR", "es": "expected shortfall"}
CASE = ("horizon", "level")
PART = (*CASE, "position")
VARIABLES = {
    "var": Variable("value at risk", Unit.CURRENCY, CASE),
    "var_low": Variable("lower end of the confidence interval of the value at risk", Unit.CURRENCY, CASE),
    "var_high": Variable("upper end of the confidence interval of the value at risk", Unit.CURRENCY, CASE),
    "var_stderr": Variable("standard error of the value at risk", Unit.CURRENCY, CASE),
    "es": Variable("expected shortfall", Unit.CURRENCY, CASE),
    "es_low": Variable("lower end of the confidence interval of the expected shortfall", Unit.CURRENCY, CASE),
    "es_high": Variable(
        "upper end of the confidence interval of the expected shortfall", Unit.CURRENCY, CASE
    ),
    "es_stderr": Variable("standard error of the expected shortfall", Unit.CURRENCY, CASE),
    "var_sampling_stderr": Variable(
        "the part of the value at risk's standard error that more scenarios would shrink", Unit.CURRENCY, CASE
    ),
    "es_sampling_stderr": Variable(
        "the part of the shortfall's standard error that more scenarios would shrink", Unit.CURRENCY, CASE
    ),
    "var_contribution": Variable("contribution to the value at risk", Unit.CURRENCY, PART),
    "var_contribution_stderr": Variable(
        "standard error of the contribution to the value at risk", Unit.CURRENCY, PART
    ),
    "es_contribution": Variable("contribution to the expected shortfall", Unit.CURRENCY, PART),
    "es_contribution_stderr": Variable(
        "standard error of the contribution to the expected shortfall", Unit.CURRENCY, PART
    ),
    **{
        f"{name}_{part}_contribution": Variable(
            f"contribution to the {risk} from {cause}", Unit.CURRENCY, PART
        )
        for name, risk in (("var", "value at risk"), ("es", "expected shortfall"))
        for part, cause in (("spot", "spots, exchange rates and time"), ("vol", "the moves of vols"))
    },
    "trials": Variable("scenarios", Unit.NUMBER, ("horizon",)),
    "bin_loss": Variable("loss at the middle of a histogram bin", Unit.CURRENCY, ("horizon", "bin")),
    "bin_density": Variable("probability density of the loss", Unit.PER_CURRENCY, ("horizon", "bin")),
    "symbol": Variable("stock, or an option's underlying", dims=("position",), is_coordinate=True),
    "value": Variable("value of the position", Unit.CURRENCY, ("position",)),
    "portfolio_value": Variable("value of the portfolio", Unit.CURRENCY),
    "status": STATUS,
    "horizon": Variable("horizon", Unit.TRADING_DAYS, ("horizon",)),
    "level": Variable("probability of a loss no greater than the value at risk", Unit.NUMBER, ("level",)),
    "position": Variable("position", dims=("position",)),
}
BY_GROUP = {
    f"group_{name}": variable._replace(dims=(*CASE, "group"))
    for name, variable in VARIABLES.items()
    if variable.dims == PART
}
VAR: Schema = Schema("var", VARIABLES | BY_GROUP | GROUP_VARIABLES | SCENARIO_VARIABLES)


def var_dataset(
    device: Device, book: MarkedBook, setup: VarSetup, finished: Finished, settings: ReportedVar
) -> xr.Dataset:
    """The device makes the worst trials again, for the contributions."""
    ranked = list(rank_losses(setup.simulations, finished))
    error = setup.evidence and HistoryError(setup.evidence, settings.confidence)
    groups = Groups(book.portfolio, settings.groupings) if settings.groupings else None
    members = groups.members if groups else None
    horizons = []
    for horizon, losses in zip(settings.horizons, ranked, strict=True):
        figures = _figures(book, losses, horizon, error, settings)
        parts = contributions(device, losses, settings.levels, figures["var"], figures["es"], members)
        figures |= _by_position_and_group(book, parts, groups)
        figures["bin_loss"], figures["bin_density"] = histogram(losses, figures["es"].max())
        horizons.append(figures)
    values: dict[str, Any] = {name: [each[name] for each in horizons] for name in horizons[0]} | {
        "symbol": book.portfolio.symbol[book.as_written],
        "value": book.value[book.as_written],
        "portfolio_value": book.value.sum(),
        "horizon": settings.horizons,
        "level": settings.levels,
        "status": Status.OK.value,
        "position": book.portfolio.labels[book.as_written],
    }
    if groups:
        values |= groups.described(book.value)
    if settings.keeps_scenarios:
        values |= scenario_values(device, book, ranked, setup.dates, settings)
    attrs = setup.described | {
        "date": str(book.day),
        "seed": setup.simulations[0].draws.seed,
        "confidence": settings.confidence,
        "intervals": intervals_meaning(setup.evidence, book.has_options),
        "device": ", ".join(sorted({found.device for _, found in finished})),
        "repairs": list(setup.repairs),
    }
    single = [name for name in CASE if not isinstance(getattr(settings, name), list)]
    return VAR.dataset(values, attrs, squeezed=single)


def _figures(
    book: MarkedBook, losses: HorizonLosses, horizon: int, error: HistoryError | None, settings: ReportedVar
) -> dict[str, Any]:
    """Those of the whole portfolio at one horizon."""
    copies = losses.simulation.copies
    by_level = [risk_measures(losses.worst, each, settings.confidence, copies) for each in settings.levels]
    sampling = {
        f"{name}_sampling_stderr": [getattr(each, f"{name}_stderr") for each in by_level] for name in RISKS
    }
    if error:
        by_level = [
            error.widened(each, horizon, level, tail_elasticity(losses, level) if book.has_options else 1.0)
            for each, level in zip(by_level, settings.levels, strict=True)
        ]
    values: dict[str, Any] = dict(zip(RiskMeasures._fields, np.array(by_level).T, strict=True))
    return values | sampling | {"trials": losses.simulation.trials}


def _by_position_and_group(
    book: MarkedBook, parts: dict[str, Array], groups: Groups | None
) -> dict[str, Array]:
    count = len(book.value)
    values = {name: each[:, :count][:, book.as_written] for name, each in parts.items()}
    if groups:
        for name, each in parts.items():
            values[f"group_{name}"] = each[:, count:] if name.endswith("stderr") else groups.sums(each)
    return values
