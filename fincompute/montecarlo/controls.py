"""Control variates: for each contract, a payoff that moves with it and whose mean is known."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fincompute import fourier
from fincompute.device.jit import Array
from fincompute.models import BlackScholes
from fincompute.models.curve import Curve
from fincompute.models.model import Dynamics, Model
from fincompute.montecarlo.contracts import Monitoring, Underlying
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.local_vol import LocalVol
from fincompute.montecarlo.outlook import Outlook
from fincompute.montecarlo.payoffs import Claim
from fincompute.montecarlo.statistics import (
    AVERAGE,
    EXERCISE,
    EXTREME,
    FINAL,
    GEOMETRIC_AVERAGE,
    KNOCK_IN,
    KNOCK_OUT,
)
from fincompute.montecarlo.together import Together


class Control(NamedTuple):
    statistic: int
    claim: Claim
    mean: float


def control_for(outlook: Outlook, assets: Sequence[Asset], correlation: Array) -> Control:
    """Of several assets, it is on their geometric mean if that is lognormal, and else on their basket."""
    monitoring, claim, asset = outlook
    underlying = monitoring.underlying
    if monitoring.statistic == EXERCISE:  # its hedge has done what one could
        return Control(FINAL, Claim.fixed(0.0), 0.0)
    spots = [curve.spot for _, curve in assets]
    if is_geometric(underlying, assets):
        asset = _geometric_mean(assets, correlation, underlying.shares(spots), asset.curve)
    statistic = control_statistic(asset.model, monitoring)
    if not isinstance(asset.model, Together):
        return Control(statistic, *control_claim(asset, monitoring, claim))
    times = np.array([monitoring.tau]) if statistic == FINAL else monitoring.times()
    returns = [np.expm1(curve.growth(times)).mean() for _, curve in assets]
    level = asset.curve.spot
    mean = level + (underlying.size or level) * underlying.shares(spots) @ returns
    return Control(statistic, Claim(1, 0.0, floor=-math.inf), float(mean))


def is_geometric(underlying: Underlying, assets: Sequence[Asset]) -> bool:
    is_basket = isinstance(underlying.on, tuple) and not underlying.size
    return is_basket and all(assets[each].model.lognormal for each in underlying.members)


def _geometric_mean(assets: Sequence[Asset], correlation: Array, shares: Array, curve: Curve) -> Asset:
    vols = np.array([model.vol() for model, _ in assets])
    variance = max((shares * vols) @ correlation @ (shares * vols), 0.0)
    growths = shares @ [each.curve.growth(curve.nodes) for each in assets]
    growths += (variance - shares @ vols**2) / 2 * curve.nodes
    return Asset(BlackScholes(math.sqrt(variance)), curve._replace(growths=growths))


def control_statistic(model: Dynamics, monitoring: Monitoring) -> int:
    if monitoring.dates == ():
        return FINAL
    if monitoring.statistic == AVERAGE and model.lognormal:
        return GEOMETRIC_AVERAGE
    return AVERAGE if monitoring.statistic in (AVERAGE, GEOMETRIC_AVERAGE) else FINAL


def control_claim(asset: Asset, monitoring: Monitoring, claim: Claim) -> tuple[Claim, float]:
    """A claim on `control_statistic`, and its mean. It is the same option where that has a known price."""
    model, curve = asset
    statistic = control_statistic(model, monitoring)
    times = np.array([monitoring.tau]) if statistic == FINAL else monitoring.times()
    forward = curve.spot * float(np.exp(curve.growth(times)).mean())
    tau = monitoring.tau
    if statistic == GEOMETRIC_AVERAGE:  # which is lognormal (Kemna and Vorst, 1990)
        later_dates = np.arange(len(times))[::-1]
        tau = float(times @ (2 * later_dates + 1)) / len(times) ** 2  # its variance is sigma^2 tau
        convexity = model.vols()["sigma"] ** 2 * (times - tau) / 2
        forward = curve.spot * math.exp(np.mean(curve.growth(times) - convexity))
    is_option = statistic == GEOMETRIC_AVERAGE or monitoring.statistic in (KNOCK_OUT, KNOCK_IN, EXTREME)
    is_option |= monitoring.statistic == FINAL and isinstance(monitoring.underlying.on, tuple)
    if not is_option or claim.strike <= 0:
        return Claim(1, 0.0), forward
    if isinstance(model, LocalVol):
        time_value = float(model.surface.time_value(tau, math.log(claim.strike / forward)))
        intrinsic = max(claim.sign * (forward - claim.strike), 0.0)
        return Claim(claim.sign, claim.strike), intrinsic + forward * time_value
    assert isinstance(model, Model)
    kind = "call" if claim.sign > 0 else "put"
    mean = fourier.price(model, spot=forward, strike=claim.strike, tau=tau, kind=kind, device="cpu")
    return Claim(claim.sign, claim.strike), float(mean)
