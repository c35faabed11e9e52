"""A second opinion on a book's vol in the days ahead, from GARCH models weighed by how well they fit."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.device.launch import TeamKernel
from fincompute.device.maths import log
from fincompute.device.team import lanes

PERSISTENCES = (0.6, 0.85, 0.93, 0.965, 0.985, 0.996)
REACTIONS = (0.015, 0.035, 0.06, 0.095, 0.14, 0.22)
ASYMMETRIES = (-0.7, 0.0, 0.7)
"""How much more than the average a loss moves the variance. A short book's gains do so instead."""
STEADY_PRIOR = 0.2
"""The prior probability that the vol does not change at all."""
THIRD_MOMENT = 1.8
"""The mean cube of a day's size, in vols. The normal's is 1.6."""


class GarchModels(NamedTuple):
    """An entry a model of Glosten, Jagannathan and Runkle (1993), whose long-run variance is 1."""

    persistence: Array
    reaction: Array
    asymmetry: Array


MODELS = GarchModels(
    *np.array([(0, 0, 0), *itertools.product(PERSISTENCES, REACTIONS, ASYMMETRIES)]).T.copy()
)


class GarchSums(NamedTuple):
    """For each model, the next day's variance, and sums over the days."""

    variance: Array
    log_variances: Array
    squares: Array
    """Of the gains over their vols."""
    fourth_powers: Array


class VolForecast(NamedTuple):
    log_vol: float
    """Of a day's gain, over the horizon, as the tail of losses shows it."""
    error: float
    """Its standard deviation."""


class GarchFit:
    """The posterior over `MODELS`, given a book's daily gains. None of those may be zero."""

    def __init__(self, device: Device, gains: Array) -> None:
        self._days = len(gains)
        self._unit = math.sqrt(np.mean(gains**2))
        count = len(MODELS.reaction)
        sums = GarchSums(device.xp.ones(count), *(device.xp.zeros(count) for _ in range(3)))
        _run_models(device, 1, *device.put((gains / self._unit, MODELS)), sums)
        self.sums = sums = device.get(sums)
        self._scales = sums.squares / self._days
        likelihood = -0.5 * (sums.log_variances + self._days * np.log(self._scales))
        best = likelihood.argmax()
        self._kurtosis = max(3.0, sums.fourth_powers[best] / (self._days * self._scales[best] ** 2))
        # The likelihood is the normal's. Heavier tails make it that much less sure.
        self._weights = np.exp((likelihood - likelihood[best]) * 2 / (self._kurtosis - 1))
        self._weights[0] *= STEADY_PRIOR / (1 - STEADY_PRIOR) * (count - 1)
        self._weights /= self._weights.sum()

    def forecast(self, horizon: int, deviations: float) -> VolForecast:
        """For a loss of so many standard deviations, which is likelier if each day's news moves the vol."""
        remembered = (1 - MODELS.persistence**horizon) / ((1 - MODELS.persistence) * horizon)
        log_vols = 0.5 * np.log(self._scales * (1 + remembered * (self.sums.variance - 1)))
        echo = (1 - remembered) / (1 - MODELS.persistence)  # of a day's news, in the days that follow
        skew = 3 * THIRD_MOMENT * MODELS.asymmetry * MODELS.reaction * echo / math.sqrt(horizon)
        excess_kurtosis = 12 * MODELS.reaction * echo / horizon
        cornish_fisher = skew * (deviations - 1 / deviations) / 6 + excess_kurtosis * (deviations**2 - 3) / 24
        log_vols += np.clip(cornish_fisher, -0.5, 0.5)
        mean = self._weights @ log_vols
        between_models = self._weights @ (log_vols - mean) ** 2
        # Clustered days say less of the long-run variance, which takes over from today's with the horizon.
        clustering = 1 + MODELS.reaction * echo
        of_level = self._weights @ clustering**2 * log_vol_error(self._kurtosis, self._days) ** 2
        return VolForecast(mean + math.log(self._unit), math.sqrt(between_models + of_level))


def log_vol_error(kurtosis: float, days: int) -> float:
    """The standard error of the log of a vol that is estimated from independent days."""
    return 0.5 * math.sqrt((kurtosis - 1) / days)


@TeamKernel
def _run_models(_item: int, _slot: int, gains: Array, models: GarchModels, sums: GarchSums) -> None:
    persistence, reaction, asymmetry = models
    variances, log_variances, squares, fourth_powers = sums
    for day in range(len(gains)):
        square = gains[day] * gains[day]
        side = 1.0 if gains[day] < 0.0 else -1.0
        for i in lanes(len(variances)):
            variance = variances[i]
            surprise = square / variance
            log_variances[i] += log(variance)
            squares[i] += surprise
            fourth_powers[i] += surprise * surprise
            news = reaction[i] * ((1.0 + side * asymmetry[i]) * square - variance)
            variances[i] = 1.0 + persistence[i] * (variance - 1.0) + news
