"""The ways in which an option book can lose, found by valuing it along rays among the normals.

A pilot's random trials miss a loss that is rare and large, such as a far short put's. So the rays fan out
from each underlying's return towards each noise of its vols, and trials are centred where they lack most.
"""

import itertools

import numpy as np

from fincompute.device.base import CPU
from fincompute.device.jit import Array
from fincompute.risk.book.revaluation import as_slabs, portfolio_losses
from fincompute.risk.scenarios.centres import Centres, line_densities
from fincompute.risk.scenarios.diffusion import DiffusionScenarios
from fincompute.risk.scenarios.strata import Strata
from fincompute.risk.simulation.tail import RankedTail
from fincompute.risk.simulation.trials import LossSimulation
from fincompute.risk.slabs import SlabWorkspace, block_size, map_parts

DISTANCES = np.linspace(1.8, 6.0, 8)
"""Along a ray, in standard deviations. A centre's trials reach some two further each way."""


def centres_for(
    simulation: LossSimulation, strata: Strata, tails: list[RankedTail], levels: list[float]
) -> Centres | None:
    """For the strata that are to be centred, given the pilot's tails. None if no ray reaches a tail.

    A place adds to the estimates' variance by its density, times the square of what it adds to them, over the
    density of trials there. Each stratum in turn goes to the place that adds most.
    """
    assert simulation.scanned is not None
    assert isinstance(simulation.scenarios, DiffusionScenarios)
    rays = simulation.scenarios.rays(simulation.scanned, strata.direction)
    losses = _losses_along(simulation, simulation.scenarios, rays)
    cases = itertools.product(zip(losses, tails, strict=True), levels)
    squares = np.sum([_squares(each, tail, level) for (each, tail), level in cases], axis=0)
    ray, step = np.nonzero(squares)
    if not len(ray):
        return None
    distance = DISTANCES[step]
    importance = squares[ray, step] * np.exp(-(distance**2) / 2)
    starts, densities = line_densities(strata)
    density = densities[starts.searchsorted(distance * (rays @ strata.direction)[ray], "right") - 1]

    counts = np.zeros(len(ray), int)
    added: dict[int, Array] = {}
    for _ in range(strata.centred):
        best = int(np.argmax(importance / density))
        if best not in added:
            cosines = (rays @ rays[ray[best]])[ray]
            added[best] = np.exp(distance[best] * (distance * cosines - distance[best] / 2))
        density += added[best]
        counts[best] += 1
    chosen = np.flatnonzero(counts)
    return Centres.of(strata, distance[chosen, None] * rays[ray[chosen]], counts[chosen])


def _squares(losses: Array, tail: RankedTail, level: float) -> Array:
    """Of what each loss adds to the probability beyond the VaR, and to the mean excess, as shares of them."""
    var = tail.quantile(1 - level)
    weights = tail.shortfall_weights(level)
    usual_excess = max(float(weights @ tail.losses[: len(weights)]) - var, 1e-3 * abs(var)) or 1.0
    excess = np.nan_to_num(losses.astype(np.float64) - var, posinf=0.0) / usual_excess
    squares: Array = (excess > 0) * (1 + excess**2) / (1 - level) ** 2
    return squares


def _losses_along(simulation: LossSimulation, scenarios: DiffusionScenarios, rays: Array) -> Array:
    """By horizon, ray and distance."""

    def losses_of(workspace: SlabWorkspace, part: slice) -> Array:
        points = (rays[part, None, :] * DISTANCES[:, None]).reshape(-1, rays.shape[1])
        shocks = scenarios.shocks_at(workspace, as_slabs(points.T))
        losses = np.empty((len(simulation.valuations), len(shocks), 1, workspace.width), scenarios.dtype)
        for valuation, out in zip(simulation.valuations, losses, strict=True):
            portfolio_losses(workspace, valuation, shocks, out)
        return losses.reshape(len(losses), -1)[:, : len(points)]

    size = block_size("cpu", scenarios.rows) // len(DISTANCES)
    return np.hstack(map_parts(CPU, losses_of, len(rays), size)).reshape(-1, len(rays), len(DISTANCES))
