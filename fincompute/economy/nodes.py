"""The aggregate state: how a rule moves it, and the nodes through which the policy is a polynomial in it.

The state is the log of mean wealth, where that is the aggregate. Where a price is, it is the log of the price
that was forecast, and so sums up the past regimes.
"""

import math
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, cpu_kernel, formula
from fincompute.device.maths import exp, quotient
from fincompute.economy.budgets import terms_at, value_of

FURTHEST = 1.5  # how many times their span the polynomial reaches beyond the nodes


class Law(NamedTuple):
    """Tomorrow's state is intercept + slope * today's. Both are by economy, today's regime and tomorrow's."""

    intercept: Array
    slope: Array


@formula
def place_among(nodes: Array, count: int, state: float) -> float:
    """In steps from the first node."""
    place = quotient(state - nodes[0], nodes[1])
    return min(max(place, -FURTHEST * (count - 1)), (1 + FURTHEST) * (count - 1))


@formula
def node_weight(node: int, count: int, place: float) -> float:
    """Lagrange's, for evenly spaced nodes."""
    top = 1.0
    bottom = 1.0
    for other in range(count):
        if other != node:
            top *= place - other
            bottom *= node - other
    return quotient(top, bottom)


@cpu_kernel
def iterate_law(law: Law, regimes: Array, first: int, states: Array) -> None:
    """Carry each row of states on alone from its entry `first`, along its row of regimes."""
    for economy in range(len(states)):
        state = states[economy, first]
        for period in range(first + 1, states.shape[1]):
            last = regimes[economy, period - 1]
            regime = regimes[economy, period]
            state = law.intercept[economy, last, regime] + law.slope[economy, last, regime] * state
            states[economy, period] = state


@cpu_kernel
def _span_states(law: Law, chances: Array, regimes: Array, states: Array, ends: Array) -> None:
    """In each regime, the lowest and highest of the states, and of those that may follow them."""
    count, size, _ = chances.shape
    for economy in range(count):
        seen = ends[economy, 0]
        for z in range(size):
            seen[z, 0] = math.inf
            seen[z, 1] = -math.inf
        for period in range(states.shape[1]):
            z = regimes[economy, period]
            seen[z, 0] = min(seen[z, 0], states[economy, period])
            seen[z, 1] = max(seen[z, 1], states[economy, period])
        for z_next in range(size):
            low = seen[z_next, 0]
            high = seen[z_next, 1]
            for z in range(size):
                for end in range(2 if chances[economy, z, z_next] > 0 else 0):
                    state = seen[z, end] if seen[z, 0] < math.inf else states[economy, 0]
                    following = law.intercept[economy, z, z_next] + law.slope[economy, z, z_next] * state
                    low = min(low, following)
                    high = max(high, following)
            ends[economy, 1, z_next, 0] = low
            ends[economy, 1, z_next, 1] = high


def place_nodes(
    law: Law, chances: Array, regimes: Array, states: Array, count: int, least_span: float
) -> Array:
    """By economy and regime, the first node and the step to the next, so that they span the states."""
    ends = np.empty((len(states), 2, chances.shape[1], 2))
    _span_states(law, chances, regimes, states, ends)
    low = ends[:, 1, :, 0]
    high = ends[:, 1, :, 1]
    high[high < low] = np.nan  # a law that is NaN spans nothing
    nodes = np.empty(ends[:, 0].shape)
    nodes[..., 1] = np.maximum(high - low, least_span) / max(count - 1, 1)
    nodes[..., 0] = (low + high - nodes[..., 1] * (count - 1)) / 2
    return nodes


@cpu_kernel
def look_ahead(law: Law, nodes: Array, table: Array, origin: Array, budgets: Array, weights: Array) -> None:
    """Fill an `Outlook`'s budgets and weights."""
    count, regimes, size, columns = budgets.shape
    for economy in range(count):
        for z in range(regimes):
            for node in range(size):
                state = nodes[economy, z, 0] + node * nodes[economy, z, 1]
                terms = terms_at(table[economy, z], origin[economy], exp(state), 1.0)
                for column in range(columns):
                    budgets[economy, z, node, column] = value_of(table[economy, z], column, terms)
                for z_next in range(regimes):
                    following = law.intercept[economy, z, z_next] + law.slope[economy, z, z_next] * state
                    place = place_among(nodes[economy, z_next], size, following)
                    for other in range(size):
                        weights[economy, z, node, z_next, other] = node_weight(other, size, place)
