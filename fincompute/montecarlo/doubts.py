"""Why a simulated price, or its standard error, may not be trusted."""

import math

import numpy as np

from fincompute.core.statuses import Status
from fincompute.device.jit import Array
from fincompute.models.model import Dynamics
from fincompute.montecarlo.law import has_transform, log_moment
from fincompute.montecarlo.simulation import PriceSimulation
from fincompute.montecarlo.together import Together


def statuses(simulation: PriceSimulation) -> Array:
    """By contract. Where there are several doubts, the gravest."""
    task = simulation.task
    paths = int(simulation.trace.paths[-1])
    stderr = simulation.trace.stderr[-1]
    unexplored = simulation.unexplored(stderr)
    outlooks = task.groups.outlooks
    models = {(each.monitoring.underlying, each.monitoring.tau): each.asset.model for each in outlooks}
    heavy = {horizon: has_heavy_tail(model, horizon[1], paths) for horizon, model in models.items()}
    found = np.array([Status.OK.value] * len(stderr), dtype="U20")
    for number, outlook in enumerate(outlooks):
        if heavy[outlook.monitoring.underlying, outlook.monitoring.tau] and outlook.grows_with_price():
            found[number] = Status.HEAVY_TAIL.value
        elif unexplored[number]:
            found[number] = Status.ALL_PATHS_EQUAL.value
        elif simulation.target is not None and stderr[number] > simulation.target:
            found[number] = Status.TARGET_NOT_REACHED.value
    return found


def has_heavy_tail(model: Dynamics, tau: float, paths: int) -> bool:
    """Whether the mean of the price rests on paths too rare to have been met.

    For a lognormal price, the measure is the variance of its logarithm. Other laws may lack a second moment,
    so it is taken from the moment of order 1.5.
    """
    if isinstance(model, Together):
        return any(has_heavy_tail(member, tau, paths) for member in model.members)
    if model.lognormal:
        measure = model.vol() ** 2 * tau
    elif has_transform(model):
        measure = 8 / 3 * log_moment(model, 1.5, float(model.own_time(np.array(tau))))
    else:
        return False
    return not measure <= math.log1p(paths / 100)
