"""From a backtest's forecasts to its result, with the tests of its exceptions."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from fincompute.core.checkpoints import Arrays
from fincompute.core.errors import InputError
from fincompute.core.results import STATUS, Schema, Unit, Variable
from fincompute.core.statuses import Status
from fincompute.device.jit import Array
from fincompute.jobs.var.results import VAR
from fincompute.market.pnl import DailyPnl
from fincompute.risk.backtest.coverage import coverage_tests, shortfall_test
from fincompute.risk.backtest.forecasts import VarBacktest

DAILY = ("date",)
VARIABLES = {
    "date": Variable("day on which the forecast's horizon ends", dims=DAILY),
    "var": Variable("value at risk, forecast from earlier prices", Unit.CURRENCY, DAILY),
    "es": Variable("expected shortfall, forecast from earlier prices", Unit.CURRENCY, DAILY),
    "loss": Variable("loss that followed", Unit.CURRENCY, DAILY),
    "hypothetical_loss": Variable(
        "loss of the positions, had they been left as they were", Unit.CURRENCY, DAILY
    ),
    "exception": Variable("the loss exceeded the value at risk", dims=DAILY),
    "stocks": Variable("stocks held", Unit.NUMBER, DAILY),
    "days": Variable("forecasts", Unit.NUMBER),
    "exceptions": Variable("exceptions", Unit.NUMBER),
    "expected_exceptions": Variable("exceptions expected at this level", Unit.NUMBER),
    "kupiec_p": Variable("p-value of Kupiec's test of the exception rate", Unit.NUMBER),
    "independence_p": Variable("p-value of Christoffersen's test of independence", Unit.NUMBER),
    "christoffersen_p": Variable(
        "p-value of Christoffersen's test of rate and independence together", Unit.NUMBER
    ),
    "hypothetical_exceptions": Variable("exceptions by the hypothetical loss", Unit.NUMBER),
    "es_ratio": Variable("realised expected shortfall over its forecast", Unit.NUMBER),
    "es_p": Variable("p-value of the test that the expected shortfall is not too low", Unit.NUMBER),
    "basel_exceptions": Variable("exceptions in the latest 250 forecasts", Unit.NUMBER),
    "basel_zone": Variable("Basel traffic-light zone of the latest 250 forecasts"),
    "level": VAR.variables["level"]._replace(dims=()),
    "horizon": VAR.variables["horizon"]._replace(dims=()),
    "status": STATUS,
}
BACKTEST = Schema("var-backtest", VARIABLES)
RECORDED = ("window", "decay", "factors", "dof", "trials", "sampling")
FEWEST_COMPARED = 20


def actual_losses(backtest: VarBacktest, pnl: DailyPnl) -> Array:
    """Over each forecast's horizon, or NaN where some day has no figure."""
    starts, ends = (backtest.history.dates[backtest.days + ahead] for ahead in (0, backtest.horizon))
    losses = -pnl.between(starts, ends, backtest.horizon)
    if np.isnan(losses).all():
        raise InputError(
            f"pnl has no figures for the forecasts' days, from {ends[0]} to {ends[-1]}. Check its dates."
        )
    return losses


def verdicts(days: Arrays, level: float) -> dict[str, float | str]:
    """The counts and tests of these days' forecasts and losses."""
    loss, var, es = (days[name] for name in ("loss", "var", "es"))
    found = coverage_tests(loss > var, level) | shortfall_test(loss, var, es, level)
    if "hypothetical_loss" in days:
        found["hypothetical_exceptions"] = int((days["hypothetical_loss"] > var).sum())
    return found


def backtest_dataset(backtest: VarBacktest, forecasts: Arrays, actual: Array | None, seed: int) -> xr.Dataset:
    days = {
        "date": backtest.history.dates[backtest.days + backtest.horizon].astype("datetime64[ns]"),
        **{name: forecasts[name] for name in ("var", "es", "loss")},
        "stocks": backtest.holdings.held.sum(axis=1)[backtest.spells],
    }
    repairs = list(backtest.repairs())
    if actual is not None:
        known = ~np.isnan(actual)
        days |= {"loss": actual, "hypothetical_loss": days["loss"]}
        days = {name: each[known] for name, each in days.items()}
        repairs += _doubts_of_actual(days, len(known))
    values = days | {
        "exception": days["loss"] > days["var"],
        **verdicts(days, backtest.level),
        "level": backtest.level,
        "horizon": backtest.horizon,
        "status": Status.OK.value,
    }
    settings = backtest.settings
    attrs = {name: getattr(settings, name) for name in RECORDED} | {
        "model": "historical" if backtest.replays and settings.is_filtered else settings.model,
        "seed": seed,
        "device": ", ".join(sorted(set(forecasts["device"]))),
        "repairs": repairs,
    }
    return BACKTEST.dataset(values, attrs | backtest.described())


def _doubts_of_actual(days: Arrays, forecasts: int) -> Iterator[str]:
    """A wrong sign, or figures under the wrong dates, would else pass for a good or a bad model."""
    actual = days["loss"]
    hypothetical = days["hypothetical_loss"]
    if len(actual) < forecasts:
        yield f"{forecasts - len(actual):,} forecasts have no actual figure, and were left out"
    if len(actual) < FEWEST_COMPARED or not (actual.std() and hypothetical.std()):
        return
    correlation = np.corrcoef(actual, hypothetical)[0, 1]
    size = actual.std() / hypothetical.std()
    if correlation < 0.5 or not 1 / 3 < size < 3:
        yield (
            f"The actual profit and loss has a correlation of {correlation:.2f} with the positions' own, and "
            f"{size:.3g} times its size. Check its sign, dates and unit, and that it is not cumulative"
        )
