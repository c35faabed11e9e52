"""European options' prices and Greeks on a surface. When the spot moves, the smile moves with the forward."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fincompute.device.base import Device
from fincompute.device.choice import DeviceName, Work, choose_device, settle_device
from fincompute.fourier.options import Europeans
from fincompute.surface.model import SLICES_A_TASK, Surface

if TYPE_CHECKING:
    import xarray as xr


def price(surface: Surface, options: Europeans, device: DeviceName) -> Any:
    time_value = surface.time_value(options.tau, options.log_moneyness, _device_for(options, device))
    return options.shaped(options.intrinsic + options.prepaid_forward * time_value)


def greeks(surface: Surface, options: Europeans, device: DeviceName) -> "xr.Dataset":
    """Theta is for a year of trading time, so that it does not depend on the hour of an option's expiry."""
    from fincompute.fourier.greeks import check_alive, from_slopes  # xarray is slow to import

    check_alive(options.tau)
    target = _device_for(options, device)
    values = surface.read(surface.clock.at(options.tau), options.log_moneyness, target)
    curvature = values.density * np.exp(2 * options.log_moneyness)
    slopes = np.array([values.time_value, values.put_exposure, curvature, values.growth])
    return from_slopes(options, slopes, (), repr(surface), target)


def _device_for(options: Europeans, name: DeviceName) -> Device:
    """Sorting and copying the options is most of the work, so a GPU gains little."""
    count = len(options.tau)
    return choose_device(settle_device(name, Work(5e-8 * count, count / SLICES_A_TASK, 5e-3 + 5e-8 * count)))
