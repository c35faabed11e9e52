"""Richardson's extrapolation over grids that double, and how far to go for a tolerance."""

import itertools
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

    As an error grows from half of what is allowed to all of it, its grid hands its share of the result on to
    the next. So no result jumps when an input moves. A refinement of 1.25 gives a quarter to the grid of 2.

    Parameters
    ----------
    results_at
        `(level, places)`: a row of results for each of those options.
    error_of
        The errors of such rows, from how the last grid changed their extrapolated results.
    """
    places = np.arange(len(allowed))
    fine = results_at(1, places)
    extrapolated = _extrapolated(results_at(0, places), fine)
    total = Refined(np.zeros_like(fine), np.zeros(len(places)), np.zeros(len(places)))
    share = np.ones(len(places))
    for passed in itertools.count():
        coarse, fine = fine, results_at(FIRST_LEVEL + passed, places)
        earlier, extrapolated = extrapolated, _extrapolated(coarse, fine)
        error = error_of(extrapolated - earlier)
        wanted = np.fmax(2 * error / allowed[places] - 1, least[places] - passed)
        handed = share * np.clip(np.minimum(wanted, most[places] - passed), 0.0, 1.0)
        kept = np.flatnonzero(handed < share)
        total.results[places[kept]] += (share - handed)[kept, None] * extrapolated[kept]
        total.error[places[kept]] += (share - handed)[kept] * error[kept]
        total.refinement[places] += handed
        places, fine, extrapolated, share = (
            each[handed > 0] for each in (places, fine, extrapolated, handed)
        )
        if not len(places):
            break
    return total


def _extrapolated(coarse: Array, fine: Array) -> Array:
    """Errors go as the square of the nodes' spacing and of the steps."""
    return np.asarray(fine + (fine - coarse) / 3)
