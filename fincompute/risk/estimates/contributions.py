"""The positions' parts in the VaR and the shortfall: their mean losses over the tail's trials."""

from typing import NamedTuple

import numpy as np

from fincompute.device.base import Device
from fincompute.device.jit import Array, summation
from fincompute.device.launch import TeamKernel
from fincompute.device.team import lanes, leads, team_sum
from fincompute.risk.book.revaluation import position_losses
from fincompute.risk.simulation.batches import HorizonLosses
from fincompute.risk.simulation.reach import NEIGHBOURHOOD
from fincompute.risk.simulation.tail import RankedTail
from fincompute.risk.slabs import SlabWorkspace, block_size, map_parts

MOST_REGENERATED = 2**15
"""Trials, for each estimate."""


class Members(NamedTuple):
    """Each group's positions, end to end."""

    positions: Array
    starts: Array
    """Where each group's begin, and then their number."""


def contributions(
    device: Device,
    losses: HorizonLosses,
    levels: list[float],
    var: Array,
    es: Array,
    groups: Members | None = None,
) -> dict[str, Array]:
    """The parts of these totals, and their standard errors, with a row a level and a column a position.

    A part's spot part is its mean loss in the same trials with vols held still, and its vol part the rest.
    The errors of `groups` follow the positions', in further columns.
    """
    near_var = [_neighbour_weights(losses.worst, level) for level in levels]
    beyond_var = [losses.worst.shortfall_weights(level) for level in levels]
    means, stderr = _mean_losses(device, losses, near_var + beyond_var, groups)
    whole = _adding_up(means[0], np.append(var, es))
    parts = {"contribution": whole, "contribution_stderr": stderr}
    if len(means) > 1:
        by_vol = (means[0] - means[1]) * np.divide(
            whole, means[0], out=np.ones(whole.shape), where=means[0] != 0
        )
        parts |= {"spot_contribution": whole - by_vol, "vol_contribution": by_vol}
    rows = {"var": slice(len(levels)), "es": slice(len(levels), None)}
    return {f"{risk}_{name}": part[own] for risk, own in rows.items() for name, part in parts.items()}


def _neighbour_weights(tail: RankedTail, level: float) -> Array:
    """A triangular kernel about the VaR, over the leading trials."""
    count = np.searchsorted(tail.mass, (1 + NEIGHBOURHOOD) * (1 - level)) + 1
    offsets = np.clip((np.append(0, tail.mass[:count]) / (1 - level) - 1) / NEIGHBOURHOOD, -1, 1)
    weights: Array = np.diff(offsets - offsets * np.abs(offsets) / 2)
    return weights


def _mean_losses(
    device: Device, losses: HorizonLosses, weightings: list[Array], groups: Members | None
) -> tuple[Array, Array]:
    """Weighted means over the worst trials, then the same with any vols held still, and the errors.

    The trials are made again, to spare memory.
    """
    simulation = losses.simulation
    trials, weights = _thinned(losses.worst.trials, weightings, simulation.trials)
    valuation = simulation.valuations[losses.horizon]
    valuations = device.put((valuation, valuation.without_vols()) if valuation.has_vols else (valuation,))
    count = valuation.positions
    group_count = len(groups.starts) - 1 if groups else 0

    def block_sums(workspace: SlabWorkspace, block: slice) -> Array:
        numbers = workspace.numbered(device.put(trials[block]))
        shocks = simulation.scenarios.shocks(workspace, simulation.draws, numbers)
        padded = np.zeros((len(weights), numbers.size))
        padded[:, : len(trials[block])] = weights[:, block]
        by_slab = device.put(padded.reshape(-1, *numbers.shape))
        sums: Array = device.xp.empty((len(valuations), 3, len(weights), count + group_count))
        for each, out in zip(valuations, sums, strict=True):
            each_loss = position_losses(workspace, each, shocks)
            workspace.launch(_sum_moments, count, each_loss, by_slab, 0, out)
            if groups:
                by_group = workspace.slabs("group losses", len(shocks), group_count, shocks.dtype)
                workspace.launch(
                    _sum_members, group_count, workspace.put("groups", groups), each_loss, by_group
                )
                workspace.launch(_sum_moments, group_count, by_group, by_slab, count, out)
        return device.get(sums)

    size = block_size(device.kind, max(simulation.scenarios.rows, count))
    sums = sum(map_parts(device, block_sums, len(trials), size), np.zeros(()))
    mean, first, second = sums[0]
    variance = second - 2 * mean * first + mean**2 * np.einsum("ij,ij->i", weights, weights)[:, None]
    return sums[:, 0, :, :count], np.sqrt(np.maximum(variance, 0))


def _adding_up(parts: Array, totals: Array) -> Array:
    """A smoothed or thinned mean misses its total a little. The parts take up the rest by their sizes."""
    sizes = np.where(parts.any(axis=1, keepdims=True), np.abs(parts), 1.0)
    missing = totals - parts.sum(axis=1)
    adjusted: Array = parts + missing[:, None] * (sizes / sizes.sum(axis=1, keepdims=True))
    return adjusted


def _thinned(trials: Array, weightings: list[Array], total: int) -> tuple[Array, Array]:
    """The trials to make again, and their weights. Of a long tail, only the earliest are."""
    matrix = np.zeros((len(weightings), max(map(len, weightings))))
    trials = trials[: matrix.shape[1]]
    for row, weights in zip(matrix, weightings, strict=True):
        row[: len(weights)] = weights
        if (used := np.count_nonzero(weights > 0)) > MOST_REGENERATED:
            row[trials >= total * MOST_REGENERATED / used] = 0
        row /= row.sum()
    weighed = (matrix > 0).any(axis=0)
    return (trials, matrix) if weighed.all() else (trials[weighed], matrix[:, weighed])


@summation
def _moments(position: int, losses: Array, weights: Array) -> tuple[float, float, float]:
    """The sums of w x, w^2 x and w^2 x^2, for weights w and the position's losses x."""
    mean = 0.0
    first = 0.0
    second = 0.0
    for slab in range(len(losses)):
        loss = losses[slab, position]
        weight = weights[slab]
        for i in lanes(len(loss)):
            weighted = weight[i] * loss[i]
            mean += weighted
            first += weight[i] * weighted
            second += weighted * weighted
    return mean, first, second


@TeamKernel
def _sum_moments(position: int, _slot: int, losses: Array, weights: Array, first: int, sums: Array) -> None:
    for weighting in range(len(weights)):
        shares = _moments(position, losses, weights[weighting])
        for moment in range(3):
            total = team_sum(shares[moment])
            if leads():
                sums[moment, weighting, first + position] = total


@TeamKernel
def _sum_members(group: int, _slot: int, groups: Members, losses: Array, out: Array) -> None:
    for slab in range(len(losses)):
        total = out[slab, group]
        for i in lanes(len(total)):
            total[i] = 0
        for member in range(groups.starts[group], groups.starts[group + 1]):
            loss = losses[slab, groups.positions[member]]
            for i in lanes(len(total)):
                total[i] += loss[i]
