"""From the tails of all batches to the result."""

from typing import Any

import numpy as np
import xarray as xr

from fincompute.core.results import STATUS, Schema, Unit, Variable
from fincompute.core.statuses import Status
from fincompute.device.base import Device
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.estimates.contributions import contributions
from fincompute.risk.estimates.histogram import histogram
from fincompute.risk.estimates.history_error import HistoryError, intervals_meaning
from fincompute.risk.estimates.measures import RiskMeasures, risk_measures
from fincompute.risk.simulation.batches import Finished, HorizonLosses, rank_losses
from fincompute.risk.simulation.settings import VarSettings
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
VAR: Schema = Schema("var", VARIABLES)


def var_dataset(
    device: Device, book: MarkedBook, setup: VarSetup, finished: Finished, settings: VarSettings
) -> xr.Dataset:
    """The device makes the worst trials again, for the contributions."""
    horizons = [_estimates(device, book, each, settings) for each in rank_losses(setup.simulations, finished)]
    if setup.evidence:
        _add_history_error(horizons, HistoryError(setup.evidence), settings)
    values = {name: [each[name] for each in horizons] for name in horizons[0]} | {
        "symbol": book.portfolio.symbol[book.as_written],
        "value": book.value[book.as_written],
        "portfolio_value": book.value.sum(),
        "horizon": settings.horizons,
        "level": settings.levels,
        "status": Status.OK.value,
        "position": book.portfolio.labels[book.as_written],
    }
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


def _estimates(
    device: Device, book: MarkedBook, losses: HorizonLosses, settings: VarSettings
) -> dict[str, Any]:
    """Those of one horizon."""
    by_level = [
        risk_measures(losses.worst, each, settings.confidence, losses.simulation.copies)
        for each in settings.levels
    ]
    values: dict[str, Any] = dict(zip(RiskMeasures._fields, np.array(by_level).T, strict=True))
    values |= {f"{name}_sampling_stderr": values[f"{name}_stderr"] for name in RISKS}
    parts = contributions(device, losses, settings.levels, values["var"], values["es"])
    values |= {name: each[:, book.as_written] for name, each in parts.items()}
    values["bin_loss"], values["bin_density"] = histogram(losses, values["es"].max())
    return values | {"trials": losses.simulation.trials}


def _add_history_error(horizons: list[dict[str, Any]], error: HistoryError, settings: VarSettings) -> None:
    for horizon, values in zip(settings.horizons, horizons, strict=True):
        sampled = map(RiskMeasures, *(values[name] for name in RiskMeasures._fields))
        by_level = [
            error.widened(each, horizon, level, settings.confidence)
            for each, level in zip(sampled, settings.levels, strict=True)
        ]
        values |= zip(RiskMeasures._fields, np.array(by_level).T, strict=True)
