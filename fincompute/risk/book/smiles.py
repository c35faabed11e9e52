"""A calibrated model's vols, at any strikes and expiries."""

from typing import Any

import numpy as np

from fincompute.device.jit import Array
from fincompute.models import Model
from fincompute.surface import Surface

LEAST_PRICE = 1e-7
"""Of the forward. A smaller price is lost in the pricer's error."""
NEAREST = 1e-4


def fitted_vols(model: Model | Surface, tau: Array, log_moneyness: Array) -> Array:
    """Where a price is too small to have a vol, it is that of the nearest strike tried that has one."""
    from fincompute.fourier import implied_vol, price

    if isinstance(model, Surface):
        return np.nan_to_num(model.implied_vol(tau, log_moneyness))
    vols = np.zeros(len(tau))
    left = np.flatnonzero(tau > 0)
    while len(left):
        strikes = log_moneyness[left]
        kind = np.where(strikes < 0, "put", "call")
        options: dict[str, Any] = {"spot": 1.0, "strike": np.exp(strikes), "tau": tau[left], "kind": kind}
        prices = price(model, **options, device="cpu")
        is_read = (prices > LEAST_PRICE) | (np.abs(strikes) < NEAREST)
        vols[left] = implied_vol(prices, **options, device="cpu")
        left = left[~is_read]
        log_moneyness = 0.8 * log_moneyness
    return np.nan_to_num(vols)
