"""`fc.greeks`: European prices with their slopes, which are the same Fourier sums with other weights."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from fincompute.core.errors import InputError
from fincompute.core.results import Schema, Unit, Variable
from fincompute.device.base import Device
from fincompute.device.choice import DeviceName
from fincompute.device.jit import Array
from fincompute.fourier.options import Europeans, checked_options
from fincompute.fourier.pricing import checked_model, time_values
from fincompute.fourier.slices import accuracy_for
from fincompute.fourier.sums import DELTA, GAMMA
from fincompute.fourier.vols import black_vegas, implied_total_vols
from fincompute.models import Model

ACCURACY = accuracy_for(1e-12, terms=None)
"""Differentiating a Fourier sum magnifies the terms left out, so Greeks leave out fewer."""

OPTION = ("option",)
VARIABLES = {
    "price": Variable("present value", Unit.CURRENCY, OPTION),
    "delta": Variable("slope of the price in spot", Unit.NUMBER, OPTION),
    "gamma": Variable("slope of delta in spot", Unit.PER_CURRENCY, OPTION),
    "vega": Variable("slope of the price in the implied vol at its strike and expiry", Unit.CURRENCY, OPTION),
    "theta": Variable("change in the price as time passes", Unit.CURRENCY_PER_YEAR, OPTION),
    "rho": Variable("slope of the price in the rate", Unit.CURRENCY, OPTION),
    "implied_vol": Variable("Black-Scholes vol of the price", Unit.NUMBER, OPTION),
    "status": Variable("ok, or why the price is in doubt", Unit.NONE, OPTION),
    "sensitivity": Variable("slope of the price in each parameter", Unit.CURRENCY, ("parameter", *OPTION)),
    "parameter": Variable("name of the model's parameter", Unit.NONE, ("parameter",)),
}
GREEKS = Schema("greeks", VARIABLES)


def greeks(
    model: Model,
    *,
    spot: ArrayLike,
    strike: ArrayLike,
    tau: ArrayLike,
    kind: ArrayLike = "call",
    rate: ArrayLike = 0.0,
    dividend: ArrayLike = 0.0,
    device: DeviceName = "auto",
) -> xr.Dataset:
    """`fincompute.greeks`, for a model in a market that is given."""
    options = checked_options(spot, strike, tau, kind, rate, dividend)
    check_alive(options.tau)
    names = checked_model(model).parameter_names()
    tau_index = len(names)  # it follows the parameters in a workspace's state
    varied = (DELTA, GAMMA, tau_index, *range(len(names)))
    values, target = time_values(model, options, ACCURACY, device, varied, acceptable=1e-8)
    values[varied.index(tau_index) + 1] *= model.own_time(options.tau) / options.tau  # a clock's mean pace
    return from_slopes(options, values, names, repr(model), target)


def check_alive(tau: Array) -> None:
    if (tau == 0).any():
        raise InputError("tau: should be greater than 0, since an option has no Greeks at its expiry")


def from_slopes(
    options: Europeans, values: Array, names: tuple[str, ...], model: str, target: Device
) -> xr.Dataset:
    """From rows of time values, puts' deltas and gammas, and slopes in tau and in each of `names`."""
    time_value, put_exposure, curvature, tau_slope, *slopes = options.prepaid_forward * values

    value = options.intrinsic + time_value
    exposure = put_exposure + options.is_call * options.prepaid_forward
    total_vol = implied_total_vols(options.log_moneyness, values[0], target)
    total_vega = options.prepaid_forward * black_vegas(options.log_moneyness, total_vol, target)
    columns = {
        "price": value,
        "delta": exposure / options.spot,
        "gamma": curvature / options.spot**2,
        "vega": total_vega * np.sqrt(options.tau),
        "theta": options.rate * value - (options.rate - options.dividend) * exposure - tau_slope,
        "rho": options.tau * (exposure - value),
        "implied_vol": total_vol / np.sqrt(options.tau),
    }
    return greeks_dataset(columns, np.array(slopes), options.shape, names, model, target)


def greeks_dataset(
    columns: Mapping[str, Array],
    slopes: Array,
    shape: tuple[int, ...],
    names: tuple[str, ...],
    model: str,
    target: Device,
) -> xr.Dataset:
    """From flat columns, and a row of slopes for each of `names`."""
    axes = OPTION if len(shape) == 1 else tuple(f"axis_{n}" for n in range(len(shape)))
    return GREEKS.dataset(
        {name: column.reshape(shape) for name, column in columns.items()}
        | {"sensitivity": slopes.reshape(len(names), *shape), "parameter": names},
        {"model": model, "device": target.label},
        dims=dict.fromkeys(columns, axes) | {"sensitivity": ("parameter", *axes)},
    )
