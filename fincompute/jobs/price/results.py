"""Prices, and paths, as Datasets."""

import math
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import stdtrit

from fincompute import __version__
from fincompute.core.results import Schema, Unit, Variable
from fincompute.core.statuses import Status
from fincompute.device.jit import Array
from fincompute.jobs.price.origin import Origin
from fincompute.jobs.price.vega import implied_vol_slopes
from fincompute.montecarlo.contracts import VarianceSwap
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.doubts import statuses
from fincompute.montecarlo.particles import particle_count
from fincompute.montecarlo.simulation import PriceSimulation
from fincompute.montecarlo.task import PricingTask

GREEKS = ("delta", "gamma", "vega")

CONTRACT = ("contract",)
CHECKPOINT = ("checkpoint",)
PRICES = Schema(
    "price",
    {
        "price": Variable("price", Unit.CURRENCY, CONTRACT),
        "stderr": Variable("standard error of the price", Unit.CURRENCY, CONTRACT),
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
        "prices": Variable("simulated price", Unit.CURRENCY, ("path", "time")),
        "time": Variable("time from now", Unit.YEARS, ("time",)),
        "status": Variable("ok, or why the paths are in doubt"),
    },
)


def price_dataset(simulation: PriceSimulation, origin: Origin, *, single: bool) -> xr.Dataset:
    """A `single` contract's result has no dimension `contract`."""
    task = simulation.task
    trace = simulation.trace
    assert simulation.estimate is not None
    means, errors, freedom = simulation.estimate
    price = trace.price[-1]
    stderr = trace.stderr[-1]
    margin = stdtrit(freedom[-1], 0.975) * stderr
    values = {"price": price, "stderr": stderr, "low": price - margin, "high": price + margin}
    for quantity, name in enumerate(GREEKS if task.method.greeks else (), 1):
        values |= {name: means[-1, :, quantity], f"{name}_stderr": errors[-1, :, quantity]}
    if task.method.greeks:
        slopes = implied_vol_slopes(task.assets[0], task.contracts)
        values |= {"model_vega": values["vega"], "model_vega_stderr": values["vega_stderr"]}
        values |= {"vega": values["vega"] / slopes, "vega_stderr": values["vega_stderr"] / np.abs(slopes)}
    values |= _fair_strikes(task, price, stderr)
    values |= {
        "status": origin.statuses(statuses(simulation)),
        "description": [contract.describe() for contract in task.contracts],
        "paths": trace.paths[-1],
        "trace_paths": trace.paths,
        "trace_price": trace.price,
        "trace_stderr": trace.stderr,
    }
    made_by = _simulated_by(task, ", ".join(dict.fromkeys(trace.device.tolist())))
    return PRICES.dataset(values, made_by | origin.attrs, squeezed=CONTRACT if single else ())


def paths_dataset(task: PricingTask, prices: Array, origin: Origin, device: str) -> xr.Dataset:
    values = {"prices": prices, "time": task.grid.kept, "status": origin.statuses([Status.OK.value])[0]}
    return PATHS.dataset(values, _simulated_by(task, device) | origin.attrs)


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


def market_attrs(asset: Asset, tau: float) -> dict[str, Any]:
    rate, dividend = (round(float(each), 14) for each in asset.curve.zero_rates(tau))
    return {"model": repr(asset.model), "spot": asset.curve.spot, "rate": rate, "dividend": dividend}


def _simulated_by(task: PricingTask, device: str) -> dict[str, Any]:
    [asset] = task.assets
    particles = {"particles": count} if (count := particle_count(task)) else {}
    return (
        market_attrs(asset, task.grid.times[-1])
        | particles
        | {
            "method": "monte-carlo",
            "seed": task.seed,
            "sampling": task.method.sampling,
            "dtype": task.method.dtype,
            "steps": task.step_count,
            "device": device,
            "version": __version__,
        }
    )
