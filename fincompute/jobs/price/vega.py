"""One meaning for vega: the slope of a price in implied vol, whatever the model and the method."""

from collections.abc import Sequence

import numpy as np

from fincompute.core.errors import AccuracyError
from fincompute.device.jit import Array
from fincompute.fourier.greeks import greeks
from fincompute.models import Model
from fincompute.montecarlo.contracts import Contract
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.local_vol import LocalVol

LEAST_VEGA = 1e-5
"""A European option with less than this share of the vega at the money has no implied vol to speak of."""


def implied_vol_slopes(assets: Sequence[Asset], asset: int, contracts: Sequence[Contract]) -> Array:
    """How fast an asset's implied vol at each contract's strike and expiry rises with its model's own vols.

    A contract with no strike, or with one too far to have a vol, goes by the forward.
    """
    model, curve = assets[asset]
    if model.lognormal:
        return np.ones(len(contracts))
    tau = np.array([contract.tau or 1.0 for contract in contracts])  # at expiry, any slope gives no vega
    forward = curve.spot * np.exp(curve.growth(tau))
    spots = [each.curve.spot for each in assets]
    strike = np.array([contract.price_levels(spots, asset)[0] for contract in contracts])
    strike = np.where(np.isnan(strike), forward, strike)
    if isinstance(model, LocalVol):
        return np.asarray(model.surface.implied_vol(tau, np.log(strike / forward)) / model.vol())
    if not (isinstance(model, Model) and hasattr(model, "transform")):
        return np.full(len(contracts), np.nan)
    try:
        europeans = greeks(model, spot=forward, strike=np.array([strike, forward]), tau=tau, device="cpu")
    except AccuracyError:
        return np.full(len(contracts), np.nan)
    powers = model.path_step.vol_powers
    by_name = dict(zip(model.parameter_names(), europeans["sensitivity"].values, strict=True))
    rise = sum(by_name[name] * powers[name] * vol ** (powers[name] - 1) for name, vol in model.vols().items())
    vega = europeans["vega"].values
    with np.errstate(all="ignore"):
        own, at_the_money = np.where(rise != 0, rise / vega, np.nan)
    return np.asarray(np.where(vega[0] > LEAST_VEGA * vega[1], own, at_the_money))
