"""American options under Black-Scholes, each by the quickest method that suits it.

Arrays are on the host, with one entry an option, and are not checked: a bad row gives NaN.
"""

from typing import NamedTuple

import numpy as np

from fincompute.american.kernel import value_options
from fincompute.american.options import Vanillas
from fincompute.device.base import CPU, Device
from fincompute.device.jit import Array

VOL_BUMP = 3e-4
"""As a share of the vol."""
RATE_BUMP = 2e-5


class Sensitivities(NamedTuple):
    """In the units of `fincompute.greeks`."""

    price: Array
    delta: Array
    gamma: Array
    vega: Array
    theta: Array
    rho: Array


def prices(options: Vanillas, vol: Array, *, device: Device = CPU) -> Array:
    return value_options(options, vol, device).price


def premiums(options: Vanillas, vol: Array, *, device: Device = CPU) -> Array:
    return value_options(options, vol, device).premium


def sensitivities(options: Vanillas, vol: Array, *, device: Device = CPU) -> Sensitivities:
    count = len(vol)
    higher = vol + VOL_BUMP * np.maximum(vol, 0.01)
    lower = np.maximum(2 * vol - higher, 0.0)
    rate = options.rate
    bumped = options.take(np.tile(np.arange(count), 5))._replace(
        rate=np.concatenate([rate, rate, rate, rate + RATE_BUMP, rate - RATE_BUMP])
    )
    values = value_options(bumped, np.concatenate([vol, higher, lower, vol, vol]), device)
    price, at_higher_vol, at_lower_vol, at_higher_rate, at_lower_rate = values.price.reshape(5, count)
    return Sensitivities(
        price=price,
        delta=values.delta[:count],
        gamma=values.gamma[:count],
        vega=(at_higher_vol - at_lower_vol) / (higher - lower),
        theta=values.theta[:count],
        rho=(at_higher_rate - at_lower_rate) / (2 * RATE_BUMP),
    )
