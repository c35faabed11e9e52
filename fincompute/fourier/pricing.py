"""European prices under any model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fincompute.core.errors import AccuracyError, InputError
from fincompute.device.base import Device
from fincompute.device.choice import DeviceName, choose_device, settle_device
from fincompute.device.jit import Array
from fincompute.fourier.grid import arrange
from fincompute.fourier.grid_prices import price_grid, pricing_work
from fincompute.fourier.options import Europeans, checked_options
from fincompute.fourier.slices import MOST_TERMS, Accuracy, accuracy_for
from fincompute.fourier.vols import black_time_values, device_for_black
from fincompute.models import BlackScholes, Model


def price(
    model: Model,
    *,
    spot: ArrayLike,
    strike: ArrayLike,
    tau: ArrayLike,
    kind: ArrayLike = "call",
    rate: ArrayLike = 0.0,
    dividend: ArrayLike = 0.0,
    tolerance: float = 1e-8,
    terms: int | None = None,
    device: DeviceName = "auto",
) -> Any:
    """`fincompute.price`, for a model in a market that is given."""
    options = checked_options(spot, strike, tau, kind, rate, dividend)
    tolerance = checked_tolerance(tolerance)
    if type(model) is BlackScholes and terms is None:  # a subclass may have a law of its own
        target = device_for_black(device, options.tau)
        time_value = black_time_values(options.log_moneyness, model.sigma * np.sqrt(options.tau), target)
    else:
        share = tolerance / np.max(options.prepaid_forward / options.spot, initial=1.0)
        values, _ = time_values(model, options, accuracy_for(share, _checked_terms(terms)), device)
        time_value = values[0]
    return options.shaped(options.intrinsic + options.prepaid_forward * time_value)


def checked_tolerance(tolerance: Any) -> float:
    if not (isinstance(tolerance, (float, np.floating)) and 0 < tolerance < 1):
        raise InputError(f"tolerance: should be a share of spot, between 0 and 1, not {tolerance!r}")
    return float(tolerance)


def _checked_terms(terms: float | None) -> int | None:
    if terms is None:
        return None
    if not (isinstance(terms, int | float | np.number) and 2 <= terms <= MOST_TERMS and terms % 1 == 0):
        raise InputError(f"terms: should be a whole number from 2 to {MOST_TERMS:,}, not {terms!r}")
    return int(terms)


def checked_model(model: Model) -> Model:
    if not isinstance(model, Model):
        raise InputError(f"model: should have its parameters, as BlackScholes(0.2) does, not {model!r}")
    if not hasattr(model, "transform"):
        raise InputError(f"{model.name} has no transform, so it can only be priced by Monte Carlo")
    return model


def time_values(
    model: Model,
    options: Europeans,
    accuracy: Accuracy,
    device_name: DeviceName,
    varied: tuple[int, ...] = (),
    acceptable: float = 0.0,
) -> tuple[Array, Device]:
    """Each option's time value and sensitivities, and what computed them.

    It raises if the error is above both the tolerance and what is `acceptable`.
    """
    grid, points = arrange(options.tau, options.log_moneyness)
    work = pricing_work(len(grid.tau), len(points), len(varied))
    device = choose_device(settle_device(device_name, work))
    values = checked_model(model).values()
    inputs = device.put((values[None], grid._replace(tau=model.own_time(grid.tau))))
    prices = device.get(price_grid(device, type(model), *inputs, accuracy, varied))
    allowed = 1.0 if accuracy.fixed_terms else max(accuracy.tolerance, acceptable)
    if (missed := prices.errors > allowed).any():
        where = f"{model} at tau = {grid.tau[missed.argmax()]:g}"
        if accuracy.fixed_terms:
            raise AccuracyError(f"{where} has tails too heavy for a cosine series. Leave terms unset.")
        raise AccuracyError(f"{where} cannot be priced to {allowed:.0e} of spot. Ask for a larger tolerance.")
    return np.where(options.tau > 0, prices.values.take(points, axis=1), 0.0), device
