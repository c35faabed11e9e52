"""A finished run as a Dataset."""

import math
from collections.abc import Callable
from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from fincompute import __version__
from fincompute.device.jit import Array, cpu_kernel
from fincompute.models import Model
from fincompute.montecarlo.moments import estimate
from fincompute.montecarlo.payoffs import KNOCK_OUT
from fincompute.montecarlo.problem import Problem
from fincompute.montecarlo.simulation import Simulation

GREEKS = ("delta", "gamma", "vega")
VARIABLES = {
    "price": ("currency", "price"),
    "stderr": ("currency", "standard error of the price"),
    "low": ("currency", "lower end of the price's 95% interval"),
    "high": ("currency", "upper end of the price's 95% interval"),
    "delta": ("1", "slope of the price in the spot"),
    "delta_stderr": ("1", "standard error of delta"),
    "gamma": ("1/currency", "slope of delta in the spot"),
    "gamma_stderr": ("1/currency", "standard error of gamma"),
    "vega": ("currency", "slope of the price in the model's vol"),
    "vega_stderr": ("currency", "standard error of vega"),
    "status": ("", "ok, or why the price or its error is in doubt"),
    "description": ("", "contract"),
    "paths": ("1", "paths simulated"),
    "trace_paths": ("1", "paths so far"),
    "trace_price": ("currency", "price so far"),
    "trace_stderr": ("currency", "standard error so far"),
    "time": ("years", "time from now"),
    "prices": ("currency", "simulated price"),
}


def described(name: str, dims: tuple[str, ...], values: Any) -> xr.Variable:
    units, long_name = VARIABLES[name]
    attrs = {"long_name": long_name} | ({"units": units} if units else {})
    return xr.Variable(dims, np.asarray(values), attrs, fastpath=True)


def provenance(problem: Problem, device: str) -> dict[str, Any]:
    return {
        "model": repr(problem.model),
        "spot": problem.curve.spot,
        "method": "monte-carlo",
        "seed": problem.seed,
        "sampling": problem.method.sampling,
        "dtype": problem.method.dtype,
        "steps": problem.step_count,
        "device": device,
        "version": __version__,
    }


def describe(contract: Any) -> str:
    """Like its repr, without addresses or long lists of dates."""
    settings = {field.name: getattr(contract, field.name) for field in fields(contract)}
    if isinstance(dates := settings.get("dates"), tuple) and len(dates) > 4:
        settings["dates"] = f"({dates[0]:g}, ..., {dates[-1]:g})"
    parts = (f"{name}={getattr(v, '__name__', v)}" for name, v in settings.items() if v is not None)
    return f"{contract.name}({', '.join(parts)})"


def price_dataset(simulation: Simulation, alone: bool) -> xr.Dataset:
    """The result, on the dimension `contract` unless the contract was given `alone`."""
    problem, trace = simulation.problem, simulation.trace
    assert simulation.moments is not None
    mean, errors, freedom = (part[0] for part in estimate(simulation.moments, problem.control_means))
    price, stderr = trace.price[-1], trace.stderr[-1]
    margin = stdtrit(freedom, 0.975) * stderr
    columns = {"price": price, "stderr": stderr, "low": price - margin, "high": price + margin}
    for quantity, name in enumerate(GREEKS if problem.method.greeks else (), 1):
        columns |= {name: mean[:, quantity], f"{name}_stderr": errors[:, quantity]}
    columns |= {"status": _statuses(simulation), "description": np.array([*map(describe, problem.contracts)])}
    dims, pick = ((), 0) if alone else (("contract",), slice(None))
    variables = {name: described(name, dims, column[pick]) for name, column in columns.items()}
    variables["paths"] = described("paths", (), trace.paths[-1])
    variables["trace_paths"] = described("trace_paths", ("checkpoint",), trace.paths)
    for name, column in (("trace_price", trace.price), ("trace_stderr", trace.stderr)):
        variables[name] = described(name, ("checkpoint", *dims), column[:, pick])
    return xr.Dataset(variables, attrs=provenance(problem, ", ".join(dict.fromkeys(trace.device))))


def _statuses(simulation: Simulation) -> Array:
    trace, problem = simulation.traces[-1], simulation.problem
    stderr, paths = trace.stderr[-1], trace.paths[-1]
    statuses = np.full(len(stderr), "ok", dtype="U20")
    if simulation.target is not None:
        statuses[stderr > simulation.target] = "target_not_reached"
    statuses[simulation.unexplored(stderr)] = "all_paths_equal"
    heavy = {watch.tau: _has_heavy_tail(problem.model, watch.tau, paths) for watch in problem.watches}
    for number, (watch, claim) in enumerate(problem.terms):
        capped = watch.statistic == KNOCK_OUT and (watch.side > 0 or math.isinf(problem.log_barrier(watch)))
        if heavy[watch.tau] and claim.sign * claim.slope > 0 and not capped:
            statuses[number] = "heavy_tail"
    return statuses


def _has_heavy_tail(model: Model, tau: float, paths: int) -> bool:
    """Whether the mean of the price rests on paths too rare to have been met.

    For a lognormal price, the measure is its variance over its squared mean.
    """
    measure = 8 / 3 * _log_moment(type(model))(model.values(), 1.5, tau)
    return not measure <= math.log1p(paths / 100)


@cache
def _log_moment(model: type[Model]) -> Callable[[Array, float, float], float]:
    constants, log_cf, has_moment, _ = model.transform

    @cpu_kernel
    def log_moment(values: Array, power: float, tau: float) -> float:
        fixed = constants(values)
        return log_cf(-1j * power, tau, fixed).real if has_moment(power, tau, fixed) else math.inf

    return log_moment
