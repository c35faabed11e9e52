"""Richardson's extrapolation over grids that double, and how far to go for a tolerance."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array

FIRST_LEVEL = 2
"""The finest grid at a refinement of 0. An extrapolation needs the one before, and its error one more."""


class Refined(NamedTuple):
    """By option."""

    results: Array
    error: Array
    refinement: Array


def refine(
    results_at: Callable[[int, Array], Array],
    error_of: Callable[[Array], Array],
    allowed: Array,
    least: Array,
    most: Array,
) -> Refined:
    """Take each option to finer grids until its error is allowed, between a least and a most refinement.

    A refinement of 1.25 mixes a quarter of the results of 2 with those of 1. The next grid's share grows from
    nothing as an error passes half of what is allowed, so no result jumps when an input moves.

    Parameters
    ----------
    results_at
        `(level, places)`: a row of results for each of those options.
    error_of
        The errors of such rows, from how the last grid changed their extrapolated results.
    """
    places = np.arange(len(allowed))
    coarse = results_at(0, places)
    fine = results_at(1, places)
    extrapolated = _extrapolated(coarse, fine)
    wanted = np.zeros(len(places))
    share = np.ones(len(places))
    rounds: list[tuple[Array, Array, Array]] = []
    while len(places):
        coarse, fine = fine, results_at(FIRST_LEVEL + len(rounds), places)
        earlier, extrapolated = extrapolated, _extrapolated(coarse, fine)
        error = error_of(extrapolated - earlier)
        share = share * np.clip(np.nan_to_num(2 * error / allowed[places] - 1), 0.0, 1.0)
        wanted[places] += share
        goes_on = (len(rounds) < least[places]) | ((share > 0) & (len(rounds) < most[places]))
        rounds.append((places, extrapolated, error))
        places, fine, extrapolated, share = (each[goes_on] for each in (places, fine, extrapolated, share))

    refinement = np.clip(wanted, least, most)
    _, results, errors = rounds[0]
    for passed, (places, extrapolated, error) in enumerate(rounds[1:]):
        weight = np.clip(refinement[places] - passed, 0.0, 1.0)
        results[places] += weight[:, None] * (extrapolated - results[places])
        errors[places] += weight * (error - errors[places])
    return Refined(results, errors, refinement)


def _extrapolated(coarse: Array, fine: Array) -> Array:
    """Errors go as the square of the nodes' spacing and of the steps."""
    return np.asarray(fine + (fine - coarse) / 3)
