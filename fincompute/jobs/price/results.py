"""Prices, and paths, as Datasets."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from fincompute import __version__
from fincompute.core.results import Schema, Unit, Variable
from fincompute.core.statuses import Status
from fincompute.device.jit import Array
from fincompute.jobs.price.assets import as_given
from fincompute.jobs.price.market import Names
from fincompute.jobs.price.origin import Origin
from fincompute.jobs.price.sensitivities import BY_ASSET, greek_values
from fincompute.montecarlo.contracts import VarianceSwap
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.doubts import statuses
from fincompute.montecarlo.method import SimulationSettings
from fincompute.montecarlo.particles import particle_count
from fincompute.montecarlo.simulation import PriceSimulation
from fincompute.montecarlo.task import PricingTask

CONTRACT = ("contract",)
CHECKPOINT = ("checkpoint",)
ASSET = ("asset",)
PAIR = ("pair",)
ASSET_GREEKS = {name + suffix: CONTRACT + ASSET for name in BY_ASSET for suffix in ("", "_stderr")}
"""Their dimensions, where there are several assets."""
LOW = "low"
NO_CORRELATION_VEGA = (
    "There is no slope in the correlations, which cannot move both ways: their matrix is all but singular, "
    "or the models have no Brownian motions."
)
PRICES = Schema(
    "price",
    {
        "price": Variable("price", Unit.CURRENCY, CONTRACT),
        "stderr": Variable("standard error of the price", Unit.CURRENCY, CONTRACT),
        "error": Variable("estimate of how far the grid leaves the price off", Unit.CURRENCY, CONTRACT),
        "low": Variable("lower end of the price's 95% interval", Unit.CURRENCY, CONTRACT),
        "high": Variable("upper end of the price's 95% interval", Unit.CURRENCY, CONTRACT),
        "delta": Variable("slope of the price in the spot", Unit.NUMBER, CONTRACT),
        "delta_stderr": Variable("standard error of delta", Unit.NUMBER, CONTRACT),
        "gamma": Variable("slope of delta in the spot", Unit.PER_CURRENCY, CONTRACT),
        "gamma_stderr": Variable("standard error of gamma", Unit.PER_CURRENCY, CONTRACT),
        "vega": Variable(
            "slope of the price in the implied vol at its strike and expiry", Unit.CURRENCY, CONTRACT
        ),
        "vega_stderr": Variable("standard error of vega", Unit.CURRENCY, CONTRACT),
        "model_vega": Variable("slope of the price in the model's own vols", Unit.CURRENCY, CONTRACT),
        "model_vega_stderr": Variable("standard error of model_vega", Unit.CURRENCY, CONTRACT),
        "correlation_vega": Variable(
            "slope of the price in all correlations at once", Unit.CURRENCY, CONTRACT
        ),
        "correlation_vega_stderr": Variable("standard error of correlation_vega", Unit.CURRENCY, CONTRACT),
        "pair_correlation_vega": Variable(
            "slope of the price in one pair's correlation", Unit.CURRENCY, CONTRACT + PAIR
        ),
        "pair_correlation_vega_stderr": Variable(
            "standard error of pair_correlation_vega", Unit.CURRENCY, CONTRACT + PAIR
        ),
        "rho": Variable("slope of the price in the rate", Unit.CURRENCY, CONTRACT),
        "rho_stderr": Variable("standard error of rho", Unit.CURRENCY, CONTRACT),
        "theta": Variable("change in the price as time passes", Unit.CURRENCY_PER_YEAR, CONTRACT),
        "theta_stderr": Variable("standard error of theta", Unit.CURRENCY_PER_YEAR, CONTRACT),
        "bias": Variable(
            "low if it is the value of an exercise rule, which the best one exceeds", Unit.NONE, CONTRACT
        ),
        "asset": Variable("asset", Unit.NONE, ASSET),
        "pair": Variable("pair of assets", Unit.NONE, PAIR),
        "implied_vol": Variable("Black-Scholes vol of the price", Unit.NUMBER, CONTRACT),
        "fair_strike": Variable(
            "strike at which a variance swap is worth nothing, with its cap where it is",
            Unit.NUMBER,
            CONTRACT,
        ),
        "fair_strike_stderr": Variable("standard error of fair_strike", Unit.NUMBER, CONTRACT),
        "status": Variable("ok, or why the price or its error is in doubt", Unit.NONE, CONTRACT),
        "description": Variable("contract", Unit.NONE, CONTRACT),
        "paths": Variable("paths simulated", Unit.NUMBER),
        "trace_paths": Variable("paths so far", Unit.NUMBER, CHECKPOINT),
        "trace_price": Variable("price so far", Unit.CURRENCY, CHECKPOINT + CONTRACT),
        "trace_stderr": Variable("standard error so far", Unit.CURRENCY, CHECKPOINT + CONTRACT),
    },
)
PATHS = Schema(
    "paths",
    {
        "prices": Variable("simulated price", Unit.CURRENCY, ("path", "time", "asset")),
        "asset": Variable("asset", Unit.NONE, ASSET),
        "time": Variable("time from now", Unit.YEARS, ("time",)),
        "status": Variable("ok, or why the paths are in doubt"),
    },
)


def price_dataset(simulation: PriceSimulation, origin: Origin, names: Names, *, single: bool) -> xr.Dataset:
    """A `single` contract's result has no dimension `contract`."""
    task = simulation.task
    trace = simulation.trace
    assert simulation.estimate is not None
    means, errors, freedom = simulation.estimate
    price = trace.price[-1]
    stderr = trace.stderr[-1]
    margin = stdtrit(freedom[-1], 0.975) * stderr
    values = {"price": price, "stderr": stderr, "low": price - margin, "high": price + margin}
    values |= greek_values(task, means[-1, :, 1:], errors[-1, :, 1:], names)
    if task.schedules:
        values["bias"] = [LOW if group in task.schedules else "" for group in task.groups.group_of]
    values |= _fair_strikes(task, price, stderr)
    values |= {
        "status": origin.statuses(statuses(simulation)),
        "description": [contract.describe() for contract in task.contracts],
        "paths": trace.paths[-1],
        "trace_paths": trace.paths,
        "trace_price": trace.price,
        "trace_stderr": trace.stderr,
    }
    made_by = _simulated_by(task, names, ", ".join(dict.fromkeys(trace.device.tolist()))) | origin.attrs
    if "delta" in values and "pair" not in values and len(task.assets) > 1:
        made_by["cautions"] = [*made_by.get("cautions", ()), NO_CORRELATION_VEGA]
    dims = None if names is None else ASSET_GREEKS
    return PRICES.dataset(values, made_by, squeezed=CONTRACT if single else (), dims=dims)


def paths_dataset(task: PricingTask, prices: Array, origin: Origin, names: Names, device: str) -> xr.Dataset:
    """The prices are by path, time and asset."""
    values = {"prices": prices, "time": task.grid.kept, "status": origin.statuses([Status.OK.value])[0]}
    made_by = _simulated_by(task, names, device) | origin.attrs
    if names is None:
        return PATHS.dataset(values, made_by, squeezed=ASSET)
    return PATHS.dataset(values | {"asset": names}, made_by)


def _fair_strikes(task: PricingTask, price: Array, stderr: Array) -> dict[str, Array]:
    """Of any variance swaps."""
    swaps = {place: each for place, each in enumerate(task.contracts) if isinstance(each, VarianceSwap)}
    if not swaps:
        return {}
    strikes, errors = np.full((2, len(price)), np.nan)
    for place, swap in swaps.items():
        amount = swap.variance_amount * task.discounts[place]
        strikes[place] = math.sqrt(max(swap.strike**2 + price[place] / amount, 0.0))
        errors[place] = stderr[place] and stderr[place] / (2 * amount * strikes[place])
    return {"fair_strike": strikes, "fair_strike_stderr": errors}


def market_attrs(
    asset: Asset, tau: float, cash_dividends: dict[float, float] | None = None
) -> dict[str, Any]:
    rate, dividend = (round(float(each), 14) for each in asset.curve.zero_rates(tau))
    attrs = {"model": repr(asset.model), "spot": asset.curve.spot, "rate": rate, "dividend": dividend}
    if cash_dividends:
        attrs["cash_dividends"] = " and ".join(
            f"{amount:g} at {at:g}" for at, amount in cash_dividends.items()
        )
    return attrs


def joint_market_attrs(assets: Sequence[Asset], correlation: Array, tau: float) -> dict[str, Any]:
    by_asset = [market_attrs(asset, tau) for asset in assets]
    listed = {name: [each[name] for each in by_asset] for name in ("spot", "dividend")}
    models = ", ".join(each["model"] for each in by_asset)
    return by_asset[0] | listed | {"model": models, "correlation": as_given(correlation)}


def _simulated_by(task: PricingTask, names: Names, device: str) -> dict[str, Any]:
    tau = task.grid.times[-1]
    if names is None:
        market = market_attrs(task.assets[0], tau)
    else:
        market = joint_market_attrs(task.assets, task.correlation, tau)
    counts = {"particles": particle_count(task), "regression_paths": task.regression_paths}
    used = {name: count for name, count in counts.items() if count}
    return market | used | run_attrs(task.method, task.seed, task.step_count, device)


def run_attrs(method: SimulationSettings, seed: int, steps: int, device: str) -> dict[str, Any]:
    return {
        "method": "monte-carlo",
        "seed": seed,
        "sampling": method.sampling,
        "dtype": method.dtype,
        "steps": steps,
        "device": device,
        "version": __version__,
    }
