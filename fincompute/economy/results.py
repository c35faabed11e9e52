"""Solved economies as a Dataset. Every variable is described here."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from fincompute import __version__
from fincompute.datasets import assemble
from fincompute.device.jit import Array
from fincompute.economy.iterate import Iterate
from fincompute.economy.parameters import PREFERENCES
from fincompute.economy.problem import Problem, Solver
from fincompute.economy.statistics import Values, describe

GOODS, RATE, PRICE = "goods", "per period", "goods per bond"
STATE_AND_POINT = "regime income_state point"
MOMENTS = {
    "mean_interest_rate": ("", RATE, "mean interest rate"),
    "interest_rate_sd": ("", RATE, "standard deviation of the interest rate"),
    "share_constrained": ("", "1", "mean share of households at the borrowing limit"),
    "share_in_debt": ("", "1", "mean share of households in debt"),
    "mean_debt": ("", GOODS, "debt per household"),
    "wealth_sd": ("", GOODS, "standard deviation of wealth"),
    "log_consumption_sd": ("", "1", "standard deviation of log consumption"),
    "equivalent_consumption": ("", GOODS, "sure consumption that gives the mean utility"),
}
# Dimensions, units and long name. The dimension `case` stands for what the rule depends on.
VARIABLES = {
    "status": ("", "", "ok, or what went wrong"),
    "reason": ("", "", "why the status is not ok"),
    "rule": ("case", PRICE, "forecast bond price"),
    "rule_stderr": ("case", PRICE, "standard error of the rule, from sampling"),
    **MOMENTS,
    "price": ("period", PRICE, "bond price"),
    "interest_rate": ("period", RATE, "interest rate, 1 / price - 1"),
    "regime_path": ("period", "", "regime"),
    "constrained": ("period", "1", "share of households at the borrowing limit"),
    "consumption": (STATE_AND_POINT, GOODS, "consumption at the regime's mean price"),
    "bonds": (STATE_AND_POINT, GOODS, "bonds bought at the regime's mean price"),
    "distribution": (STATE_AND_POINT, "1", "share of periods and households"),
    "consumption_table": ("regime income_state price_point point", GOODS, "consumption"),
    "agent_wealth": ("agent period", GOODS, "wealth of a sample household"),
    "agent_income": ("agent period", GOODS, "income of a sample household"),
    "agent_consumption": ("agent period", GOODS, "consumption of a sample household"),
    "r_squared": ("", "1", "share of the price's variance that the rule explains"),
    "clearing_error": ("", GOODS, "largest mean bond holding in any period"),
    "euler_error_mean": ("", "log10", "log10 of the relative Euler error, mean"),
    "euler_error_max": ("", "log10", "log10 of the relative Euler error, largest"),
    "passes": ("", "1", "passes of policy and simulation"),
    "pass_rule": ("pass_number case", PRICE, "trial rule"),
    "pass_mean_price": ("pass_number case", PRICE, "mean price under the trial rule"),
    "pass_gap": ("pass_number", "1", "largest relative gap between rule and mean price"),
    "pass_points": ("pass_number", "1", "points of the wealth grid"),
    "pass_agents": ("pass_number", "1", "agents simulated; 0 is the histogram"),
    "beta": ("", "1", "discount factor"),
    "gamma": ("", "1", "relative risk aversion"),
    "borrowing_limit": ("", GOODS, "borrowing limit"),
    "income": ("regime income_state", GOODS, "income"),
    "parameters": ("", "", "all of the economy's parameters, as JSON"),
    "method": ("", "", "agents, histogram, or stationary if there is no aggregate risk"),
    "device": ("", "", "where it was computed"),
    "wealth": ("point", GOODS, "wealth at the start of the period"),
    "trial_price": ("price_point", PRICE, "bond price"),
    "regime_name": ("regime", "", "regime"),
}
COORDINATES = ("wealth", "trial_price", "regime_name")


def pass_history(problem: Problem, history: Array) -> Values:
    """An iterate's history, a variable a column."""
    rules, means = np.split(history[:, 2:], 2, axis=1)
    shape = (len(history), *_case_sizes(problem).values())
    return {
        "pass_rule": rules.reshape(shape),
        "pass_mean_price": means.reshape(shape),
        "pass_gap": np.abs(np.log(means / rules)).max(axis=1),
        "pass_points": history[:, 0],
        "pass_agents": history[:, 1],
    }


def economy_values(problem: Problem, iterate: Iterate, device: str) -> Values:
    """Every variable of one economy. Unless its status is ok, all that it was solved for is NaN."""
    economy, solver = problem.economy, problem.solver
    values = {
        "status": iterate.status,
        "reason": iterate.reason,
        "passes": len(iterate.history),
        **pass_history(problem, iterate.history),
        **{name: getattr(economy, name) for name in PREFERENCES},
        "income": economy.risk.income.copy(),
        "parameters": economy.as_json(),
        "method": "stationary" if problem.stationary else solver.method,
        "device": device,
        "regime_name": np.array(_regime_names(problem)),
    }
    if iterate.status == "ok":
        values |= describe(problem, iterate) | {"wealth": iterate.wealth}
    sizes = _case_sizes(problem) | {
        "income_state": economy.risk.income.shape[1],
        "point": solver.wealth_points,
        "price_point": solver.price_points,
        "period": solver.periods - solver.discarded,
        "agent": solver.sample_agents,
        "pass_number": len(iterate.history),
    }
    shaped = {}
    for name in VARIABLES:
        dims = _dims(problem, name)
        shape = [sizes[dim] for dim in dims]
        if solver.price_points or "price_point" not in dims:
            shaped[name] = np.reshape(values[name], shape) if name in values else np.full(shape, np.nan)
    return shaped


def as_dataset(problem: Problem, values: Values, leading: tuple[str, ...] = ()) -> xr.Dataset:
    """Described variables, with the settings that made them."""
    variables = {}
    for name, value in values.items():
        _, units, long_name = VARIABLES[name]
        attrs = {"long_name": long_name} | ({"units": units} if units else {})
        variables[name] = xr.Variable((*leading, *_dims(problem, name)), value, attrs)
    sizes = {
        dim: size for each in variables.values() for dim, size in zip(each.dims, each.shape, strict=True)
    }
    firsts = {
        "regime": 0,
        "last_regime": 0,
        "income_state": 0,
        "period": problem.solver.discarded,
        "pass_number": 1,
    }
    labels = {
        dim: xr.Variable(dim, first + np.arange(sizes[dim])) for dim, first in firsts.items() if dim in sizes
    }
    return assemble(variables | labels, provenance("economy", problem.solver), variables.keys() & COORDINATES)


def provenance(kind: str, solver: Solver) -> dict[str, Any]:
    settings = asdict(solver) | {
        "burn_in": solver.discarded,
        "fincompute_kind": kind,
        "fincompute_version": __version__,
    }
    return {name: value for name, value in settings.items() if value is not None}


def stack_values(economies: Sequence[Values]) -> Values:
    """Each variable along a new first axis, padded where economies differ in size."""
    stacked = {}
    for name in economies[0]:
        arrays = [values[name] for values in economies]
        shape = tuple(map(max, zip(*(array.shape for array in arrays), strict=True)))
        dtype = np.result_type(*{array.dtype for array in arrays})
        stacked[name] = np.full((len(arrays), *shape), np.nan if dtype.kind == "f" else dtype.type(), dtype)
        for place, array in enumerate(arrays):
            corner: Any = (place, *map(slice, array.shape))
            stacked[name][corner] = array
    return stacked


def _case_sizes(problem: Problem) -> dict[str, int]:
    lasts, regimes = problem.rule_shape
    return (
        {"regime": regimes} if problem.solver.rule == "current" else {"last_regime": lasts, "regime": regimes}
    )


def _dims(problem: Problem, name: str) -> list[str]:
    return VARIABLES[name][0].replace("case", " ".join(_case_sizes(problem))).split()


def _regime_names(problem: Problem) -> list[str]:
    risk = problem.economy.risk
    if problem.economy.income is None:
        return ["recession", "expansion"]
    return [f"regime {z}" for z in range(len(risk.income))]
