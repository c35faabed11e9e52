"""Every variable of an economy's result. Some are named for its aggregate, asset or reported series."""

import copy
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from fincompute.core.errors import InputError
from fincompute.core.results import DEVICE, REASON, STATUS, Schema, Unit, Variable
from fincompute.economy.model import ClearingPrice, MeanWealth

CASE = ("last_regime", "regime")
PERIOD = ("period",)
PASS = ("pass_number",)
AGENT_AND_PERIOD = ("agent", "period")
STATE_AND_POINT = ("regime", "income_state", "point")
HOUSEHOLD = ("income_state", "start_point")

LABELS = {
    "regime": Variable("regime", Unit.NONE, ("regime",)),
    "last_regime": Variable("regime of the period before", Unit.NONE, ("last_regime",)),
    "income_state": Variable("income state", Unit.NONE, ("income_state",)),
    "period": Variable("period, counted from the start of the burn-in", Unit.NUMBER, PERIOD),
    "pass_number": Variable("pass", Unit.NUMBER, PASS),
    "horizon": Variable("periods since the impulse", Unit.NUMBER, ("horizon",)),
    "path_period": Variable("periods since the start of the path", Unit.NUMBER, ("path_period",)),
}
ECONOMIES = Schema("economy", LABELS)

_NAMED_FOR_THE_AGGREGATE = (
    "aggregate",
    "mean_aggregate",
    "aggregate_sd",
    "pass_mean_aggregate",
    "resting_aggregate",
    "trial_aggregate",
    "impulse_aggregate",
    "path_aggregate",
)


class Layout(NamedTuple):
    """What decides a result's variables."""

    aggregate: ClearingPrice | MeanWealth
    is_price: bool
    rule: str
    reported: tuple[str, ...]
    has_table: bool
    has_welfare: bool
    has_impulse: bool
    has_path: bool


def public_name(aggregate: ClearingPrice | MeanWealth, name: str) -> str:
    """From the solver's."""
    if name.removesuffix("_stderr") in _NAMED_FOR_THE_AGGREGATE:
        return name.replace("aggregate", aggregate.name)
    return aggregate.asset if name == "savings" else name


def _unit_of(aggregate: ClearingPrice | MeanWealth) -> Unit:
    return (
        Unit.GOODS_PER_BOND
        if aggregate.asset == "bonds" and isinstance(aggregate, ClearingPrice)
        else Unit.GOODS
    )


def moments_of(aggregate: ClearingPrice | MeanWealth) -> dict[str, Variable]:
    """By the solver's names."""
    return {
        "mean_interest_rate": Variable("mean interest rate", Unit.PER_PERIOD),
        "interest_rate_sd": Variable("standard deviation of the interest rate", Unit.PER_PERIOD),
        "interest_rate_autocorrelation": Variable("autocorrelation of the interest rate", Unit.NUMBER),
        "mean_aggregate": Variable(f"mean {aggregate.name}", _unit_of(aggregate)),
        "aggregate_sd": Variable(f"standard deviation of {aggregate.name}", _unit_of(aggregate)),
        "share_constrained": Variable("mean share of households at the borrowing limit", Unit.NUMBER),
        "share_in_debt": Variable("mean share of households in debt", Unit.NUMBER),
        "mean_debt": Variable("debt per household", Unit.GOODS),
        "wealth_sd": Variable("standard deviation of wealth", Unit.GOODS),
        "wealth_gini": Variable("Gini coefficient of wealth", Unit.NUMBER),
        "wealth_share_bottom_50": Variable("share of wealth that the poorest half hold", Unit.NUMBER),
        "wealth_share_top_10": Variable("share of wealth that the richest 10% hold", Unit.NUMBER),
        "wealth_share_top_1": Variable("share of wealth that the richest 1% hold", Unit.NUMBER),
        "mean_consumption": Variable("mean consumption", Unit.GOODS),
        "log_consumption_sd": Variable("standard deviation of log consumption", Unit.NUMBER),
        "mean_mpc": Variable("mean marginal propensity to consume", Unit.NUMBER),
        "equivalent_consumption": Variable("sure consumption that gives the mean utility", Unit.GOODS),
    }


def _with_errors(variables: dict[str, Variable]) -> Iterator[tuple[str, Variable]]:
    for name, each in variables.items():
        yield name, each
        yield f"{name}_stderr", each._replace(meaning=f"standard error: {each.meaning}")


def _rule(layout: Layout) -> Iterator[tuple[str, Variable]]:
    name = layout.aggregate.name
    unit = _unit_of(layout.aggregate)
    case = CASE if layout.rule == "last_and_current" else ("regime",)
    meaning = f"mean forecast of {name}" if layout.is_price else f"mean forecast of next period's {name}"
    yield from _with_errors({"rule": Variable(meaning, unit, case)})
    if not layout.is_price:
        law = {
            "rule_intercept": Variable(f"a, in ln {name}' = a + b ln {name}", Unit.NUMBER, case),
            "rule_slope": Variable(f"b, in ln {name}' = a + b ln {name}", Unit.NUMBER, case),
            "resting_aggregate": Variable(f"where {name} would settle if the regime lasted", unit, case),
        }
        yield from _with_errors(law)
    elif layout.rule == "auto":
        yield "rule_intercept", Variable("a, in ln forecast = a + b ln last forecast", Unit.NUMBER, CASE)
        yield "rule_slope", Variable("b, in ln forecast = a + b ln last forecast", Unit.NUMBER, CASE)
    yield "pass_rule", Variable("trial rule", unit, (*PASS, *case))
    yield "pass_mean_aggregate", Variable(f"mean {name} under the trial rule", unit, (*PASS, *case))


def _along(layout: Layout, prefix: str, words: str, dim: str) -> dict[str, Variable]:
    series = {
        "aggregate": (layout.aggregate.name, _unit_of(layout.aggregate)),
        "interest_rate": ("interest rate", Unit.PER_PERIOD),
        "consumption": ("mean consumption", Unit.GOODS),
        "equivalent_consumption": ("sure consumption that gives the mean utility", Unit.GOODS),
        "share_constrained": ("share at the borrowing limit", Unit.NUMBER),
        "wealth_gini": ("Gini coefficient of wealth", Unit.NUMBER),
        **{name: (name.replace("_", " "), Unit.NUMBER) for name in layout.reported},
    }
    return {
        f"{prefix}_{name}": Variable(f"{words}{meaning}", unit, (dim,))
        for name, (meaning, unit) in series.items()
    }


def _answers(layout: Layout) -> Iterator[tuple[str, Variable]]:
    if layout.has_welfare:
        yield (
            "value",
            Variable("expected discounted utility, at the regime's mean state", Unit.NUMBER, STATE_AND_POINT),
        )
        yield (
            "welfare",
            Variable("sure and constant consumption that has this value", Unit.GOODS, STATE_AND_POINT),
        )
        yield from _with_errors(
            {"cost_of_cycles": Variable("cost of cycles, as a share of consumption", Unit.NUMBER)}
        )
    if layout.has_impulse:
        yield "impulse_status", STATUS
        yield from _with_errors(_along(layout, "impulse", "response: ", "horizon"))
    if layout.has_path:
        yield from {
            "path_status": STATUS,
            **_along(layout, "path", "along the path: ", "path_period"),
            "path_regime": Variable("along the path: regime", Unit.NONE, ("path_period",)),
            "path_forecast_error_percent": Variable("largest forecast error along the path, %", Unit.NUMBER),
            "path_start_wealth": Variable(
                "wealth at the start of the path", Unit.GOODS, ("start_point",), True
            ),
            "path_start_distribution": Variable("share of households at the start", Unit.NUMBER, HOUSEHOLD),
            "path_value": Variable("discounted utility of a life along the path", Unit.NUMBER, HOUSEHOLD),
            "path_welfare_gain": Variable(
                "gain from the path, as a share of consumption", Unit.NUMBER, HOUSEHOLD
            ),
            "path_mean_welfare_gain": Variable("mean gain from the path, in consumption", Unit.NUMBER),
            "path_share_better_off": Variable("share of households that gain from the path", Unit.NUMBER),
        }.items()


def _each_economy(layout: Layout) -> Iterator[tuple[str, Variable]]:
    name = layout.aggregate.name
    unit = _unit_of(layout.aggregate)
    yield "status", STATUS
    yield "reason", REASON
    yield "caution", Variable("what is poor about a solution whose status is ok")
    yield from _rule(layout)
    yield from _with_errors(moments_of(layout.aggregate))
    yield from {
        "aggregate": Variable(name, unit, PERIOD),
        "interest_rate": Variable("interest rate, payoff / price - 1", Unit.PER_PERIOD, PERIOD),
        "aggregate_consumption": Variable("consumption a household", Unit.GOODS, PERIOD),
        "regime_path": Variable("regime", Unit.NONE, PERIOD),
        "constrained": Variable("share of households at the borrowing limit", Unit.NUMBER, PERIOD),
        "consumption": Variable(f"consumption at the regime's mean {name}", Unit.GOODS, STATE_AND_POINT),
        "savings": Variable(
            f"{layout.aggregate.asset} at the regime's mean {name}", Unit.GOODS, STATE_AND_POINT
        ),
        "mpc": Variable("marginal propensity to consume", Unit.NUMBER, STATE_AND_POINT),
        "distribution": Variable("long-run share of periods and households", Unit.NUMBER, STATE_AND_POINT),
        "agent_wealth": Variable("wealth of a sample household", Unit.GOODS, AGENT_AND_PERIOD),
        "agent_income": Variable("income of a sample household", Unit.GOODS, AGENT_AND_PERIOD),
        "agent_consumption": Variable("consumption of a sample household", Unit.GOODS, AGENT_AND_PERIOD),
        "r_squared": Variable(f"share of the variance of {name} that is forecast", Unit.NUMBER),
        "den_haan_mean_percent": Variable("error of the rule iterated alone, mean %", Unit.NUMBER),
        "den_haan_max_percent": Variable("error of the rule iterated alone, largest %", Unit.NUMBER),
        "clearing_error": Variable("largest excess demand in any period", Unit.GOODS),
        "euler_error_mean": Variable("log10 of the relative Euler error, mean", Unit.LOG10),
        "euler_error_max": Variable("log10 of the relative Euler error, largest", Unit.LOG10),
        "passes": Variable("passes of policy and simulation", Unit.NUMBER),
        "pass_gap": Variable("largest relative gap between rule and outcome", Unit.NUMBER, PASS),
        "pass_points": Variable("points of the wealth grid", Unit.NUMBER, PASS),
        "pass_agents": Variable("agents simulated; 0 is the histogram", Unit.NUMBER, PASS),
        "beta": Variable("discount factor", Unit.NUMBER),
        "gamma": Variable("relative risk aversion", Unit.NUMBER),
        "borrowing_limit": Variable("borrowing limit", Unit.GOODS),
        "discount_factor": Variable("discount factor of each type", Unit.NUMBER, ("income_state",)),
        "income": Variable(
            f"income after tax, at the regime's mean {name}", Unit.GOODS, ("regime", "income_state")
        ),
        "parameters": Variable("all of the economy's parameters, as JSON"),
        "method": Variable("agents, histogram, or stationary if there is no aggregate risk"),
        "device": DEVICE,
        "wealth": Variable("wealth at the start of the period", Unit.GOODS, ("point",), is_coordinate=True),
        "regime_name": Variable("regime", Unit.NONE, ("regime",), is_coordinate=True),
    }.items()
    for each in layout.reported:
        yield each, Variable(each.replace("_", " "), Unit.NUMBER, PERIOD)
    if layout.has_table:
        yield (
            "consumption_table",
            Variable("consumption", Unit.GOODS, ("regime", "income_state", "price_point", "point")),
        )
        yield "trial_aggregate", Variable(name, unit, ("price_point",), is_coordinate=True)
    yield from _answers(layout)


@cache
def variables_of(layout: Layout) -> dict[str, Variable]:
    """Those of each economy, by the solver's names."""
    variables = list(_each_economy(layout))
    names = [
        *LABELS,
        "economy",
        "point",
        "agent",
        *(public_name(layout.aggregate, name) for name, _ in variables),
    ]
    if taken := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"a result has {taken[0]!r} already; give the economy's aggregate or report another name"
        )
    return dict(variables)


@cache
def schema_of(layout: Layout) -> Schema:
    schema = copy.copy(ECONOMIES)
    schema.variables = LABELS | {
        public_name(layout.aggregate, name): each._replace(dims=("economy", *each.dims))
        for name, each in variables_of(layout).items()
    }
    return schema
