"""How assets are correlated: each price's Brownian motion is a weighted sum of independent ones."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.models.correlation import ROUNDING, correlation_factor
from fincompute.models.model import Dynamics

MOST_ASSETS = 100
LEAST_EIGENVALUE = 1e-4
"""Nearer to singular, a correlation has no room to move both ways, and so no Greek."""


def correlation_matrix(given: Any, count: int) -> Array:
    """From a matrix, or from one number for every pair of so many assets."""
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.shape not in ((), (count, count)) or not np.isfinite(values).all():
        raise InputError(f"correlation must be a number or a {count} by {count} matrix, not {given!r:.60}")
    if not values.shape:
        lowest = -1 / max(count - 1, 1)
        if not lowest <= values <= 1:
            raise InputError(
                f"one correlation for {count} assets must be from {lowest:.4g} to 1, not {values:g}"
            )
        return np.where(np.eye(count), 1.0, values)
    mixing_of(values)  # which refuses one that is not symmetric, or has entries out of range
    if (least := np.linalg.eigvalsh(values)[0]) < -ROUNDING * count:
        raise InputError(
            f"no assets can have these correlations: their matrix has the eigenvalue {least:.3g}. Estimate "
            "them all from the same days, or multiply those off the diagonal by "
            f"{1 / (1 - least) - 5e-5:.4f}."
        )
    return values


def checked_correlation(given: Any, models: Sequence[Dynamics]) -> Array:
    """The matrix, if these models can have it."""
    if len(models) > MOST_ASSETS:
        raise InputError(f"a simulation takes at most {MOST_ASSETS} assets, not {len(models):,}")
    matrix = correlation_matrix(given, len(models))
    for model, row in zip(models, matrix, strict=True):
        if not model.path_step.driver and np.count_nonzero(row) > 1:
            raise InputError(
                f"{model} has no Brownian motion to correlate with another asset's. Give it correlations of "
                "0, or use Bates's model for jumps."
            )
    return matrix


def mixing_of(correlation: Array) -> Array:
    """By asset, its weights on the independent Brownian motions."""
    return _mixing_of(correlation.tobytes(), len(correlation))


@lru_cache(maxsize=8)
def _mixing_of(entries: bytes, count: int) -> Array:
    """Each batch of a run asks again."""
    factor, _ = correlation_factor(np.frombuffer(entries).reshape(count, count))
    factor = np.pad(factor, ((0, 0), (0, count - factor.shape[1])))  # a singular matrix needs fewer columns
    return np.asarray(factor / np.linalg.norm(factor, axis=1, keepdims=True))


def movable_pairs(correlation: Array, models: Sequence[Dynamics]) -> list[tuple[int, int]]:
    """Those whose correlation has a Greek."""
    if np.linalg.eigvalsh(correlation)[0] < LEAST_EIGENVALUE:
        return []
    return list(combinations([asset for asset, model in enumerate(models) if model.path_step.driver], 2))


def correlation_bump(correlation: Array, pairs: Sequence[tuple[int, int]], bump: float) -> Array:
    """By pair: `bump`, times the lesser share of their variances that other assets leave unexplained."""
    return np.asarray(bump / np.linalg.inv(correlation).diagonal()[np.array(pairs)].max(axis=1))


def nearer(mixing: Array, changes: Array) -> Array:
    """Each asset's weights if, to first order, its correlations change by its row of these.

    That holds beside the other assets as they were, whose paths so need not be run again.
    """
    weights = mixing + changes @ np.linalg.inv(mixing).T
    return np.asarray(weights / np.linalg.norm(weights, axis=1, keepdims=True))
