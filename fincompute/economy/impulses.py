"""Impulse responses: what is expected after a change of regime or a shock, less what is without it."""

import numpy as np

from fincompute.core.errors import AccuracyError
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.economy.cohort import Specification
from fincompute.economy.courses import lasting, series_of, travel, usual_course
from fincompute.economy.questions import Impulse
from fincompute.economy.statistics import Equilibria, Values
from fincompute.economy.transitions import Events, settle

GROUPS = 4  # of independent draws, for the standard errors
FUTURES = 64  # in each group
NUMBERS_AT_ONCE = 2**21


def impulse_response(
    equilibrium: Equilibria, specification: Specification, impulse: Impulse, device: Device
) -> Values:
    """Of one economy, with their standard errors."""
    chances = equilibrium.cohort.risk.regime_transition[0]
    shares = equilibrium.cohort.risk.shares[0].sum(axis=1)
    if not impulse.shock:
        shares = shares * (chances[:, impulse.regime] > 0) * (np.arange(len(shares)) != impulse.regime)
    origin = int(shares.argmax()) if impulse.from_regime is None else impulse.from_regime
    respond = _to_a_shock if impulse.shock else _to_a_regime
    responses = {}
    for name, by_group in respond(equilibrium, specification, impulse, origin, device).items():
        responses[name] = by_group.mean(axis=0)
        responses[f"{name}_stderr"] = by_group.std(axis=0) / max(len(by_group) - 1, 1) ** 0.5
    return responses


def _to_a_shock(
    equilibrium: Equilibria, specification: Specification, impulse: Impulse, regime: int, device: Device
) -> Values:
    def shocks(periods: int) -> dict[str, Array]:
        return {
            name: size * impulse.persistence ** np.arange(periods)
            for name, size in (impulse.shock or {}).items()
        }

    regimes = lasting(equilibrium, regime, impulse.periods + 1)
    equilibrium, course, trip = settle(
        equilibrium, specification, Events(None, shocks, impulse.periods), regimes, device
    )
    usual = usual_course(equilibrium, regime)
    without = series_of(equilibrium, usual, travel(equilibrium, usual, regimes[None], device))
    series = series_of(equilibrium, course, trip)
    return {name: (each - without[name])[:, :-1] for name, each in series.items()}


def _to_a_regime(
    equilibrium: Equilibria, specification: Specification, impulse: Impulse, origin: int, device: Device
) -> Values:
    """Against staying in the first regime for that period (Koop, Pesaran and Potter, 1996)."""
    chances = equilibrium.cohort.risk.regime_transition[0]
    for regime in (impulse.regime, origin):
        if chances[origin, regime] == 0:
            raise AccuracyError(f"regime {regime} never follows regime {origin}.")
    generator = np.random.default_rng([equilibrium.cohort.seed[0], 2])
    futures = np.array([_futures(chances, origin, impulse, generator) for _ in range(GROUPS)])
    distinct, rows = np.unique(futures.reshape(-1, impulse.periods + 1), axis=0, return_inverse=True)

    course = usual_course(equilibrium, origin)
    size = max(NUMBERS_AT_ONCE // (distinct.shape[1] * course.mass.size), 1)
    parts = []
    for first in range(0, len(distinct), size):
        trip = travel(equilibrium, course, distinct[first : first + size], device)
        if np.isnan(trip.records.clearing_error).any():
            raise AccuracyError("the market does not clear along some of the regimes that may follow.")
        parts.append(series_of(equilibrium, course, trip))

    def response(series: list[Array]) -> Array:
        paths = np.concatenate(series)[rows].reshape(futures.shape)[..., 1:]
        return np.asarray((paths[:, 0] - paths[:, 1]).mean(axis=1))

    return {name: response([part[name] for part in parts]) for name in parts[0]}


def _futures(chances: Array, origin: int, impulse: Impulse, generator: np.random.Generator) -> Array:
    """Pairs of paths, with the impulse and without, from the period before it.

    A pair shares its draws. Those of the pairs that are in the same regimes are evenly spaced, so the number
    that go each way is as near to its expectation as can be.
    """
    paths = np.full((2, FUTURES, impulse.periods + 1), origin)
    paths[0, :, 1] = impulse.regime
    thresholds = chances.cumsum(axis=1)[:, :-1]
    draws = np.empty(FUTURES)
    for t in range(1, impulse.periods):
        pairs = paths[0, :, t] * len(chances) + paths[1, :, t]
        for pair in np.unique(pairs):
            alike = (pairs == pair).nonzero()[0]
            draws[alike] = (generator.permutation(len(alike)) + generator.random()) / len(alike)
        paths[:, :, t + 1] = (draws[:, None] >= thresholds[paths[:, :, t]]).sum(axis=2)
    return paths
