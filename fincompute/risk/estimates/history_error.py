"""The error of having only so much history, which more trials would not shrink."""

import math
from statistics import NormalDist

import numpy as np

from fincompute.device.base import CPU
from fincompute.risk.estimates.measures import RiskMeasures
from fincompute.risk.markets.evidence import Evidence
from fincompute.risk.markets.garch import GarchFit, log_vol_error
from fincompute.risk.simulation.reach import deviations

MISFIT = 0.06
"""The standard error in today's log vol that is allowed for no market's being exactly GARCH."""
UNOBSERVED_MISFIT = 0.09
"""The same, where the tail is the model's own making, as it is over several days."""
TAIL_DOUBT = 0.11
"""At 99%, this takes 60% of how far a simulated tail lies beyond the normal's for its standard error."""
LARGEST_LOG = 5.0


class HistoryError:
    """Widens intervals, from the scenarios' own error to that about the true figure."""

    def __init__(self, evidence: Evidence, confidence: float) -> None:
        self._confidence = confidence
        self._evidence = evidence
        self._gains = evidence.gains[evidence.gains != 0]  # a day on which nothing traded says nothing
        self._is_flat = not (len(self._gains) and evidence.vol > 0)
        self._fit = GarchFit(CPU, self._gains) if evidence.is_of_today and not self._is_flat else None

    def widened(self, measures: RiskMeasures, horizon: int, level: float, elasticity: float) -> RiskMeasures:
        """Each interval reaches to where the second opinion puts the vol, and keeps all that it had.

        `elasticity` is that of the figures to the vol.
        """
        if self._is_flat:
            return measures
        is_observed = self._evidence.has_tail and horizon == 1
        normal_var, normal_es = _normal_figures(level)
        tail_error = 0.0 if is_observed or not self._fit else _tail_error(measures, normal_var, normal_es)
        z = deviations(self._confidence)

        def moved(ends: tuple[float, ...], normal_figure: float, tail_error: float) -> tuple[float, ...]:
            bias, vol_error = self._vol_error(horizon, normal_figure, is_observed)
            return _moved(ends, elasticity * bias, z * math.hypot(elasticity * vol_error, tail_error), z)

        var = moved(measures[:3], normal_var, tail_error)
        es = moved(measures[4:7], normal_es, 2 * tail_error)
        return RiskMeasures(*var, *es)

    def _vol_error(self, horizon: int, normal_figure: float, is_observed: bool) -> tuple[float, float]:
        """The log of the true vol over the model's: its mean and its standard deviation."""
        if self._fit:
            forecast = self._fit.forecast(horizon, max(1.0, normal_figure))
            misfit = MISFIT if is_observed else UNOBSERVED_MISFIT
            return forecast.log_vol - math.log(self._evidence.vol), math.hypot(forecast.error, misfit)
        if is_observed:
            return 0.0, 0.0
        squares = self._gains**2
        return 0.0, log_vol_error(max(3.0, np.mean(squares**2) / squares.mean() ** 2), len(squares))


def intervals_meaning(evidence: Evidence | None, has_options: bool) -> str:
    """What the intervals include, and what they leave out."""
    if evidence is None:
        return (
            "The intervals show only the simulation's error. They take the given model to be right, and "
            "leave out any error in its vols and correlations."
        )
    meaning = f"The intervals include the error of having only {len(evidence.gains):,} days of history"
    if evidence.is_of_today:
        meaning += ", and that of today's vol."
    elif evidence.has_tail:
        meaning += ". They take all days to be alike, and leave out that today's vol may differ."
    else:
        meaning += ". They take the model to be right, and leave out heavier tails and a vol that changes."
    return meaning + (" They leave out any error in how options' vols move." if has_options else "")


def _normal_figures(level: float) -> tuple[float, float]:
    """The VaR and the shortfall of a standard normal."""
    var = NormalDist().inv_cdf(level)
    return var, NormalDist().pdf(var) / (1 - level)


def _tail_error(measures: RiskMeasures, normal_var: float, normal_es: float) -> float:
    """In the log of the VaR. The heavier a tail that no past day showed, the less sure it is."""
    if measures.var <= 0:
        return 0.0
    heaviness = math.log(measures.es / measures.var * normal_var / normal_es)
    return TAIL_DOUBT * min(max(heaviness, 0.0), 1.0) * normal_var**2


def _moved(ends: tuple[float, ...], bias: float, reach: float, z: float) -> tuple[float, ...]:
    """A figure, its interval and its standard error, if its log may also be off by `bias` ± `reach`."""
    figure, low, high = ends
    size = abs(figure)
    factor = math.exp(min(bias, LARGEST_LOG))
    reach = min(reach, LARGEST_LOG)
    centre = figure + size * (factor - 1)
    low = min(low, centre - factor * math.hypot(figure - low, size * math.expm1(-reach)))
    high = max(high, centre + factor * math.hypot(high - figure, size * math.expm1(reach)))
    return figure, low, high, (high - low) / (2 * z)
