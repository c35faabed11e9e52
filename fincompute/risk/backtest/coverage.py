"""Tests of whether exceptions came as often, as independently and as large as their forecasts promise."""

import math

import numpy as np

from fincompute.device.jit import Array

BASEL_DAYS = 250
EXCESS_SQUARE = 3.0
"""The mean square of a loss's excess over its VaR, in units of the mean. It is Student's t's with 4 degrees
of freedom, since a test that took a thinner tail for granted would fail true forecasts too often."""


def _log_likelihood(hits: int, days: int, rate: float | None = None) -> float:
    """Of so many hits in independent days, at this rate or else at the best one."""
    rate = hits / max(days, 1) if rate is None else rate
    return sum(count * math.log(chance) for count, chance in ((hits, rate), (days - hits, 1 - rate)) if count)


def kupiec_statistic(exceptions: int, days: int, level: float) -> float:
    """Kupiec's (1995) likelihood ratio for the proportion of failures."""
    return max(0.0, 2 * (_log_likelihood(exceptions, days) - _log_likelihood(exceptions, days, 1 - level)))


def independence_statistic(exception: Array) -> float:
    """Christoffersen's (1998) likelihood ratio against an exception's making the next day's likelier."""
    yesterday = exception[:-1]
    today = exception[1:]
    after_exception, after_calm, pooled = (
        _log_likelihood(int(days.sum()), len(days)) for days in (today[yesterday], today[~yesterday], today)
    )
    return max(0.0, 2 * (after_exception + after_calm - pooled))


def binomial_cdf(hits: int, days: int, rate: float) -> float:
    return math.fsum(math.comb(days, k) * math.exp(_log_likelihood(k, days, rate)) for k in range(hits + 1))


def _basel_zone(recent: Array, level: float) -> str:
    """The traffic light of the Basel Committee (1996)."""
    probability = binomial_cdf(int(recent.sum()), len(recent), 1 - level)
    if probability < 0.95 or not recent.any():
        return "green"
    return "yellow" if probability < 0.9999 else "red"


def coverage_tests(exception: Array, level: float) -> dict[str, float | str]:
    """The counts and p-values, and the Basel zone of the latest 250 days."""
    days = len(exception)
    exceptions = int(exception.sum())
    recent = exception[-BASEL_DAYS:]
    kupiec = kupiec_statistic(exceptions, days, level)
    independence = independence_statistic(exception)
    return {
        "days": days,
        "exceptions": exceptions,
        "expected_exceptions": days * (1 - level),
        "kupiec_p": math.erfc(math.sqrt(kupiec / 2)),
        "independence_p": math.erfc(math.sqrt(independence / 2)),
        "christoffersen_p": math.exp(-(kupiec + independence) / 2),
        "basel_exceptions": int(recent.sum()),
        "basel_zone": _basel_zone(recent, level),
    }


def shortfall_test(loss: Array, var: Array, es: Array, level: float) -> dict[str, float]:
    """The shortfall that came about, over its forecast, and the chance of so high a ratio if that was true.

    A day's realised shortfall is its VaR plus the loss beyond that over 1 - level (Acerbi and Szekely, 2017).
    Its mean is the true shortfall if the VaR is right, and only a little more if not.
    """
    at_risk = es > 0
    if not at_risk.any():
        return {"es_ratio": math.nan, "es_p": math.nan}
    beyond = 1 - level
    forecast = (es - var)[at_risk] / es[at_risk]
    realised = np.maximum(loss - var, 0)[at_risk] / es[at_risk] / beyond
    ratio = 1 + float(realised.mean() - forecast.mean())
    if not forecast.any():
        return {"es_ratio": ratio, "es_p": float(not realised.any())}
    # The sum of the excesses is taken to be a gamma variable, whose cube root is nearly normal.
    ninth = (EXCESS_SQUARE / beyond - 1) * (forecast**2).sum() / forecast.sum() ** 2 / 9
    deviations = (np.cbrt(realised.sum() / forecast.sum()) - 1 + ninth) / math.sqrt(ninth)
    return {"es_ratio": ratio, "es_p": math.erfc(deviations / math.sqrt(2)) / 2 if realised.any() else 1.0}
