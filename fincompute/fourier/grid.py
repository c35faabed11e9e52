"""Options arranged for pricing: a call and its put are one point, and the points of an expiry form slices."""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, cpu_kernel
from fincompute.fourier.workspace import STRIKES


class Grid(NamedTuple):
    tau: Array
    """Of each slice."""
    edges: Array
    """Slice s holds the points from `edges[s]` up to `edges[s + 1]`."""
    log_moneyness: Array
    """Of each point, ascending within a slice."""


def arrange(tau: Array, log_moneyness: Array, group: Array | None = None) -> tuple[Grid, Array]:
    """The grid, and each option's point on it. Options of different groups share no slice."""
    group = np.zeros(len(tau), np.int64) if group is None else group
    if _is_sorted(group, tau, log_moneyness):
        order = np.arange(len(tau))
    else:
        order = np.lexsort((log_moneyness, tau, group))
    *grid, points = _cut(order, group, tau, log_moneyness)
    return Grid(*grid), points


@cpu_kernel
def _is_sorted(group: Array, tau: Array, log_moneyness: Array) -> bool:
    for i in range(1, len(tau)):
        if (group[i], tau[i], log_moneyness[i]) < (group[i - 1], tau[i - 1], log_moneyness[i - 1]):
            return False
    return True


@cpu_kernel
def _cut(order: Array, group: Array, tau: Array, log_moneyness: Array) -> tuple[Array, Array, Array, Array]:
    taus, strikes = np.empty(len(order)), np.empty(len(order))
    edges, point_of = np.empty(len(order) + 1, np.int64), np.empty(len(order), np.int64)
    slices, points, before = 0, 0, 0
    for option in order:
        same_expiry = points > 0 and tau[option] == tau[before] and group[option] == group[before]
        if not (same_expiry and log_moneyness[option] == log_moneyness[before]):
            if not same_expiry or points - edges[slices - 1] == STRIKES:
                taus[slices], edges[slices] = tau[option], points
                slices += 1
            strikes[points] = log_moneyness[option]
            points += 1
        point_of[option], before = points - 1, option
    edges[slices] = points
    return taus[:slices], edges[: slices + 1], strikes[:points], point_of
