"""Control variates: for each contract, a payoff that moves with it and whose mean is known."""

import math

import numpy as np

from fincompute import fourier
from fincompute.models.model import Dynamics, Model
from fincompute.montecarlo.contracts import Monitoring
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.local_vol import LocalVol
from fincompute.montecarlo.payoffs import Claim
from fincompute.montecarlo.statistics import AVERAGE, EXTREME, FINAL, GEOMETRIC_AVERAGE, KNOCK_IN, KNOCK_OUT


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
