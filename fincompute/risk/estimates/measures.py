"""The VaR and the expected shortfall of a ranked tail, with their confidence intervals."""

import math
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.risk.simulation.reach import deviations, widened
from fincompute.risk.simulation.tail import RankedTail


class RiskMeasures(NamedTuple):
    var: float
    var_low: float
    var_high: float
    var_stderr: float
    es: float
    es_low: float
    es_high: float
    es_stderr: float


def risk_measures(tail: RankedTail, level: float, confidence: float, copies: int = 1) -> RiskMeasures:
    """Where each past day gives several `copies`, the errors count them as one."""
    beyond = 1 - level
    var = tail.quantile(beyond)
    weights = tail.shortfall_weights(level)
    leading = tail.losses[: len(weights)]
    es = max(var, float((weights * leading).sum()))

    z = deviations(confidence)
    is_stratified = len(tail.stratum_sizes) > 1
    mass_error = math.sqrt(copies) * _stderr(tail, np.ones(len(leading)))
    if is_stratified:  # a quantile on a stratum's edge shows no variance, but is a trial off
        mass_error = math.hypot(mass_error, tail.weights[len(leading) - 1])
    low, high = (tail.quantile(min(1.0, widened(beyond, side * z * mass_error))) for side in (1, -1))

    excess = es - var
    es_stderr = math.sqrt(copies) * _stderr(tail, np.maximum(leading - var, 0)) / beyond
    # The mean excess over the VaR is skewed, and its logarithm much less so.
    stretch = math.exp(z * es_stderr / excess) if excess > 0 else 1.0
    es_low = max(low, es - z * es_stderr)
    es_high = max(high, var + excess * min(stretch, 1e3))
    return RiskMeasures(var, low, high, (high - low) / (2 * z), es, es_low, es_high, es_stderr)


def _stderr(tail: RankedTail, values: Array) -> float:
    """Of a weighted sum, in which the leading trials have these values and the others zero."""
    terms = tail.weights[: len(values)] * values
    sums = np.bincount(tail.strata[: len(values)], terms, len(tail.stratum_sizes))
    return math.sqrt(max(0.0, (terms**2).sum() - (sums**2 / tail.stratum_sizes).sum()))
