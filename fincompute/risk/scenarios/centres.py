"""Importance sampling for a book that can lose in several ways: normals moved to a centre in each way.

Each centre has strata of its own, after those along the main direction. A trial then stands for one over the
sum of all the strata's densities at its place, each against the plain normal's. That is Veach and Guibas's
balance heuristic: any centres give the right answer, and a trial weighs no more than it would without them.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, routine
from fincompute.device.launch import TeamKernel
from fincompute.device.precision import exp
from fincompute.device.team import lanes
from fincompute.risk.scenarios.strata import MOST_STRATA, WORDS, Strata

SEARCH_STEPS = MOST_STRATA.bit_length() - 1


class Centres(NamedTuple):
    points: Array
    """A row each. The first is the origin, where the strata along the direction stay."""
    log_densities: Array
    """Of each point's strata together, at the origin."""
    of_stratum: Array
    starts: Array
    """Where on the direction each of its strata starts, filled out with infinities."""
    densities: Array
    """Of each of those strata."""

    @classmethod
    def of(cls, strata: Strata, points: Array, counts: Array) -> "Centres":
        """These points, with so many strata each, after those along the direction."""
        dtype = strata.direction.dtype
        starts, densities = line_densities(strata)
        of_stratum = np.arange(1 + len(points)).repeat([len(densities), *counts])
        log_densities = np.append(0.0, np.log(counts) - (points**2).sum(axis=1) / 2)
        points = np.vstack([np.zeros(points.shape[1]), points])
        starts = np.pad(starts, (0, MOST_STRATA - len(starts)), constant_values=np.inf)
        return cls(
            points.astype(dtype),
            log_densities.astype(dtype),
            of_stratum,
            starts.astype(dtype),
            densities.astype(dtype),
        )


def line_densities(strata: Strata) -> tuple[Array, Array]:
    """Where each stratum along the direction starts, and its density there against the plain normal's."""
    starts = [-np.inf, *(NormalDist().inv_cdf(edge / WORDS) for edge in strata.edges[1:-1])]
    return np.array(starts), WORDS / np.diff(strata.edges)


@routine
def _project(vector: Array, normals: Array, out: Array) -> None:
    for i in lanes(len(out)):
        out[i] = 0
    for row in range(len(vector)):
        component = vector[row]
        if component != 0:
            draws = normals[row]
            for i in lanes(len(out)):
                out[i] += component * draws[i]


@TeamKernel
def recentre(
    slab: int,
    _slot: int,
    trials: Array,
    direction: Array,
    centres: Centres,
    scales: Array,
    own: Array,
    along: Array,
    normals: Array,
    probabilities: Array,
) -> None:
    """Move each trial to its centre, find the probability that it stands for, and scale the rows."""
    rows = normals[slab]
    centre = own[slab]
    distance = along[slab]
    density = probabilities[slab]
    for i in lanes(len(centre)):
        centre[i] = centres.of_stratum[trials[slab, i] % len(centres.of_stratum)]
    for row in range(len(direction)):
        draws = rows[row]
        for i in lanes(len(centre)):
            draws[i] += centres.points[centre[i], row]

    _project(direction, rows, distance)
    for i in lanes(len(centre)):
        stratum = 0
        for step in range(SEARCH_STEPS):
            further = stratum + (MOST_STRATA >> (step + 1))
            stratum = further if centres.starts[further] <= distance[i] else stratum
        density[i] = centres.densities[stratum]
    for point in range(1, len(centres.points)):
        _project(centres.points[point], rows, distance)
        at_origin = centres.log_densities[point]
        for i in lanes(len(centre)):
            density[i] += exp(distance[i] + at_origin)
    for i in lanes(len(centre)):
        density[i] = density.dtype.type(1) / density[i]

    for row in range(len(direction)):
        draws = rows[row]
        scale = scales[row]
        for i in lanes(len(centre)):
            draws[i] *= scale
