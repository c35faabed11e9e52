"""How a CPU spares most trials of a large book of stocks their matrix product.

Such a book's loss is nearly a function of one number: the trial's place along the direction, among its
normals, in which the book loses. That place costs one row of the product. It picks the trials that may lie in
the tail, and only those are valued in full.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from fincompute.device.base import CPU
from fincompute.device.jit import Array
from fincompute.risk.book.revaluation import Valuation
from fincompute.risk.scenarios.diffusion import DiffusionScenarios
from fincompute.risk.scenarios.draws import Draws
from fincompute.risk.scenarios.matmul import PackedTriangular, multiply, pack
from fincompute.risk.slabs import SlabWorkspace, block_size

PLACES = np.linspace(-6, 6, 49)
FEWEST_FACTORS = 32
FEWEST_LOADINGS = 2**14
"""A smaller product costs little beside its normals."""
FEWEST_TRIALS = 2**12
PROBES = 256
"""So many trials are valued both ways, to see how far the rough loss errs."""
MARGIN = 4.0
"""A trial passes if its rough loss misses the tail by less than so many times the probes' largest error."""
WIDEST_SHARE = 0.25
"""A screen that passes more, as a tight hedge's would, is not used."""
LARGEST_SPREAD = 0.25
"""Of any stock's log return. Beyond it, a rare rise could cost a short more than any probe showed."""


class LinearScreen(NamedTuple):
    direction: PackedTriangular
    rough: Array
    """For each horizon, the mean loss of the trials at each of the `PLACES`."""
    cutoffs: Array
    """For each horizon, the rough loss above which a trial passes."""

    def rough_losses(
        self, workspace: SlabWorkspace, scenarios: DiffusionScenarios, draws: Draws, trials: range
    ) -> Array:
        numbers = workspace.numbered(trials)
        places = workspace.slabs("places", len(numbers), self.direction.rows, scenarios.dtype)
        slabs = block_size("cpu", scenarios.rows) // workspace.width
        for first in range(0, len(numbers), slabs):
            normals = scenarios.normals(workspace, draws, numbers[first : first + slabs])
            multiply(CPU, self.direction, normals, places[first : first + slabs])
        along = places[:, 0].ravel()[: len(trials)]
        return np.array([np.interp(along, PLACES, each) for each in self.rough], scenarios.dtype)

    def passes(self, rough: Array) -> Array:
        return np.asarray((rough > self.cutoffs[:, None]).any(axis=0))


def is_screenable(scenarios: DiffusionScenarios, valuations: tuple[Valuation, ...], trials: int) -> bool:
    """Whether the book is of stocks alone, with normal returns, and the work is large enough to gain."""
    model = scenarios.model
    is_large = scenarios.factors >= FEWEST_FACTORS and model.loadings.size >= FEWEST_LOADINGS
    if not is_large or trials < FEWEST_TRIALS or model.dof or valuations[0].options:
        return False
    return bool(max(each.stocks.scale for each in valuations) * model.vol.max() <= LARGEST_SPREAD)


def linear_screen(
    scenarios: DiffusionScenarios, valuations: tuple[Valuation, ...], draws: Draws, reach: float, exact: Array
) -> LinearScreen | None:
    """None if it would pass too many trials.

    `reach` is the probability of a tail that must be exact, and `exact` has the probes' losses.
    """
    model = scenarios.model
    stocks = [each.stocks for each in valuations]
    vols = model.vol
    has_own = model.specific_vol.any()  # the stocks' own normals then follow the factors'
    rows = stocks[0].row - (scenarios.factors if has_own else 0)
    exposures = np.bincount(rows, stocks[0].value, len(vols))
    weights = np.append(exposures @ model.loadings, exposures if has_own else [])
    covariances = model.loadings @ weights[: scenarios.factors] + model.specific_vol**2 * exposures
    spread = math.sqrt(max(0.0, exposures @ covariances))
    if not spread > 0 or reach > WIDEST_SHARE:
        return None

    betas = -covariances[rows] / spread
    rough = np.empty((len(stocks), len(PLACES)))
    for losses, held in zip(rough, stocks, strict=True):
        rest = held.drift + held.scale**2 * (vols[rows] ** 2 - betas**2) / 2
        losses[:] = -np.expm1(rest + np.outer(PLACES, held.scale * betas)) @ held.value
    screen = LinearScreen(pack(CPU, -weights[None] / spread, scenarios.dtype), rough, np.empty(0))

    probed = screen.rough_losses(SlabWorkspace(CPU), scenarios, draws, range(PROBES))
    errors = np.abs(exact - probed).max(axis=1)
    edge = -NormalDist().inv_cdf(reach)
    floors = [min(np.interp(edge, PLACES, each), each[edge < PLACES].min()) for each in rough]
    screen = screen._replace(cutoffs=floors - MARGIN * errors)
    density = np.exp(-(PLACES**2) / 2)
    return screen if density[screen.passes(rough)].sum() < WIDEST_SHARE * density.sum() else None
