"""Trials that are made again: for each position's loss in them all, and to see how losses grow with moves."""

import numpy as np

from fincompute.device.base import CPU, Device
from fincompute.device.jit import Array
from fincompute.risk.book.revaluation import position_losses
from fincompute.risk.simulation.batches import HorizonLosses
from fincompute.risk.slabs import SlabWorkspace, as_matrix, block_size, map_parts

STRETCH = 1.1
MOST_STRETCHED = 128
HIGHEST_ELASTICITY = 3.0


def losses_by_position(device: Device, losses: HorizonLosses) -> Array:
    """With a row a trial. They are made again, since a simulation keeps only the portfolio's."""
    simulation = losses.simulation
    valuation = device.put(simulation.valuations[losses.horizon])

    def block_losses(workspace: SlabWorkspace, block: slice) -> Array:
        trials = range(simulation.trials)[block]
        shocks = simulation.scenarios.shocks(workspace, simulation.draws, workspace.numbered(trials))
        slabs = position_losses(workspace, valuation, shocks)
        return np.array(device.get(as_matrix(slabs))[:, : len(trials)].T)

    size = block_size(device.kind, max(simulation.scenarios.rows, valuation.positions))
    return np.concatenate(map_parts(device, block_losses, simulation.trials, size))


def tail_elasticity(losses: HorizonLosses, level: float) -> float:
    """The share by which the tail's losses change for each share that its moves do.

    It is 1 for stocks, about 2 for short options, and 0 for a premium that is lost already.
    """
    simulation = losses.simulation
    weights = losses.worst.shortfall_weights(level)
    # By their numbers, since devices rank near ties differently.
    chosen = np.argsort(losses.worst.trials[: len(weights)])[:MOST_STRETCHED]
    trials = losses.worst.trials[chosen]
    workspace = SlabWorkspace(CPU)
    shocks = simulation.scenarios.shocks(workspace, simulation.draws, workspace.numbered(trials))
    valuation = simulation.valuations[losses.horizon]

    def tail_loss(shocks: Array) -> float:
        totals = position_losses(workspace, valuation, shocks).sum(axis=1).ravel()
        return float((totals[: len(chosen)] * weights[chosen]).sum())

    plain = tail_loss(shocks)
    stretched = tail_loss(shocks * STRETCH)
    return min(abs(stretched / plain - 1) / (STRETCH - 1), HIGHEST_ELASTICITY) if plain else 1.0
