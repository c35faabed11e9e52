"""European options on a weighted sum of assets, after Choi (2018).

The normals are turned so that the first one moves the basket the most, and always upwards. Given the others,
the option then has a formula like Black's, which is so smooth in them that a sparse grid integrates it.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from fincompute.device.base import Device
from fincompute.device.jit import Array, formula, routine
from fincompute.device.launch import TeamKernel, slot_count
from fincompute.device.maths import exp, log, quotient
from fincompute.device.team import lanes, leads, team_max, team_sum
from fincompute.fourier.black import normal_cdf
from fincompute.quadrature.market import Lognormals, Starts
from fincompute.quadrature.options import Option
from fincompute.quadrature.sparse_grid import SparseGrid, node_count, sparse_grid

LEVELS = (1, 2, 3, 4, 5, 7, 9, 12, 16, 21, 28, 36, 48, 64)
"""Of the grid, by refinement."""
MOST_COORDINATES = 2**22
"""A grid's nodes times its dimensions."""
LEAST_CORRELATION = 0.05
"""Of each leg with the first normal, so that the basket crosses the strike only once."""
TILE = 128
BLOCK = 16 * TILE
"""Nodes that a team takes."""
ROOT, LOW, HIGH, LONG, SHORT, LONG_RISE, SHORT_RISE, LEGS = range(8)
"""The rows of a team's scratch. Each asset has one from `LEGS` on."""
FARTHEST = 30.0
"""No root is sought beyond so many standard deviations."""
MOST_STEPS = 60
ROOT_TOLERANCE = 1e-7
TINY = 1e-200
LEG_SECONDS = 1e-8
"""For each node."""


class Baskets:
    """Options on the same members."""

    def __init__(self, options: Sequence[Option], device: Device) -> None:
        self.options = options
        self._device = device
        self._claims = np.array([option[:4] for option in options], float)
        self._scales = np.array([option.scales for option in options])
        self._tau = np.array([[option.tau] for option in options])
        self._others = self._scales.shape[1] - 1

    def only(self, places: Array) -> "Baskets":
        return Baskets([self.options[place] for place in places], self._device)

    def allows(self, refinement: int) -> bool:
        return refinement < len(LEVELS) and coordinates(self._others + 1, refinement) <= MOST_COORDINATES

    def for_greeks(self, refinement: int) -> int:
        return refinement

    def values(self, market: Lognormals, starts: Starts, refinements: range) -> Array:
        """By refinement, option and start."""
        times = np.concatenate([self._tau, starts.years], axis=1)
        growths = market.growths(times)
        log_discounts = market.log_discounts(times)
        legs = (self._scales * market.spots)[:, None] * np.exp(growths[:, :1] - growths[:, 1:] + starts.moves)
        total_vols = np.sqrt(self._tau - starts.years)[..., None] * market.vols

        cases = legs.reshape(-1, self._others + 1)
        loadings = _loadings(cases, total_vols.reshape(cases.shape), np.linalg.cholesky(market.correlation))
        terms = self._device.put((self._claims.repeat(legs.shape[1], axis=0), cases, loadings))
        means = np.array([self._means(terms, LEVELS[each]) for each in refinements])
        discounts = np.exp(log_discounts[:, :1] - log_discounts[:, 1:])
        return np.asarray(discounts * np.maximum(means.reshape(-1, *discounts.shape), 0.0))

    def _means(self, terms: tuple[Array, ...], level: int) -> Array:
        device = self._device
        grid = _grid_on(device, self._others, level)
        nodes = len(grid.weights)
        sums = device.xp.empty((len(terms[0]), -(-nodes // BLOCK)))
        slots = slot_count(device, sums.size, grain=4 * BLOCK // min(nodes, BLOCK))
        scratch = device.shared_scratch(slots, (LEGS + self._others + 1, TILE), fixed=False)
        _integrate_block(device, sums.size, *terms, grid, scratch, sums, slots=slots, team_size=TILE)
        return np.asarray(device.get(sums).sum(axis=1))


def coordinates(members: int, refinement: int) -> float:
    return node_count(members - 1, LEVELS[refinement]) * (members - 1)


@lru_cache(maxsize=16)
def _grid_on(device: Device, dimensions: int, level: int) -> SparseGrid:
    grid = device.put(sparse_grid(dimensions, level))
    device.wait()
    return grid


def _loadings(legs: Array, total_vols: Array, factor: Array) -> Array:
    """By case, asset and normal: how far that normal moves the asset's log price.

    `factor` is Cholesky's, of the correlations. `einsum` rounds each case alike, however many there are.
    """
    signs = np.sign(legs)
    direction = _unit(np.einsum("ci,ij->cj", legs * total_vols, factor))
    correlations = signs * np.maximum(signs * np.einsum("cj,ij->ci", direction, factor), LEAST_CORRELATION)
    mirror = _unit(np.einsum("ci,ji->cj", correlations, np.linalg.inv(factor)))
    mirror[:, 0] += signs[:, 0]
    mirror = _unit(mirror)
    # Householder's reflection takes the first axis to that direction, or to its opposite.
    turned = factor - 2 * np.einsum("cj,ij->ci", mirror, factor)[:, :, None] * mirror[:, None]
    turned[:, :, 0] *= -signs[:, :1]
    return np.asarray(total_vols[:, :, None] * turned)


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.sqrt(np.einsum("ci,ci->c", rows, rows))[:, None])


@TeamKernel
def _integrate_block(
    item: int,
    slot: int,
    claims: Array,
    legs: Array,
    loadings: Array,
    grid: SparseGrid,
    scratch: Array,
    sums: Array,
) -> None:
    case = item // sums.shape[1]
    block = item % sums.shape[1]
    rows = scratch[slot]
    share = 0.0
    for first in range(block * BLOCK, min((block + 1) * BLOCK, len(grid.weights)), TILE):
        count = min(TILE, len(grid.weights) - first)
        _condition(legs[case], loadings[case], grid.nodes, first, count, rows)
        _find_roots(claims[case, 1], legs[case], loadings[case], count, rows)
        _pay(claims[case], loadings[case], count, rows)
        for i in lanes(count):
            share += grid.weights[first + i] * rows[LONG, i]
    total = team_sum(share)
    if leads():
        sums[case, block] = total


@routine
def _condition(legs: Array, loadings: Array, nodes: Array, first: int, count: int, rows: Array) -> None:
    """Each leg's mean, given all the normals but the first."""
    for asset in range(len(legs)):
        row = rows[LEGS + asset]
        for i in lanes(count):
            row[i] = 0.0
        for other in range(len(nodes)):
            loading = loadings[asset, other + 1]
            normals = nodes[other, first : first + count]
            for i in lanes(count):
                row[i] += loading * (normals[i] - 0.5 * loading)
        leg = legs[asset]
        for i in lanes(count):
            row[i] = leg * exp(row[i])


@routine
def _find_roots(strike: float, legs: Array, loadings: Array, count: int, rows: Array) -> None:
    """The first normal at which the long legs are worth the short ones and the strike."""
    for i in lanes(count):
        rows[ROOT, i] = 0.0
        rows[LOW, i] = -2 * FARTHEST
        rows[HIGH, i] = 2 * FARTHEST
    for _ in range(MOST_STEPS):
        for i in lanes(count):
            rows[LONG, i] = TINY
            rows[SHORT, i] = strike + TINY
            rows[LONG_RISE, i] = 0.0
            rows[SHORT_RISE, i] = 0.0
        for asset in range(len(legs)):
            loading = loadings[asset, 0]
            worth = rows[LONG if legs[asset] > 0 else SHORT]
            rise = rows[LONG_RISE if legs[asset] > 0 else SHORT_RISE]
            for i in lanes(count):
                leg = abs(rows[LEGS + asset, i]) * exp(loading * (rows[ROOT, i] - 0.5 * loading))
                worth[i] += leg
                rise[i] += leg * abs(loading)
        for i in lanes(count):
            rows[LONG, i] = _step(rows, i)
        longest = 0.0
        for i in lanes(count):
            longest = max(longest, rows[LONG, i])
        if team_max(longest) < ROOT_TOLERANCE:
            break


@formula
def _step(rows: Array, i: int) -> float:
    """Newton's on the log of their ratio, which is all but straight, or a bisection. Gives its length."""
    root = rows[ROOT, i]
    excess = log(quotient(rows[LONG, i], rows[SHORT, i]))
    slope = quotient(rows[LONG_RISE, i], rows[LONG, i]) + quotient(rows[SHORT_RISE, i], rows[SHORT, i])
    low = root if excess < 0.0 else rows[LOW, i]
    high = rows[HIGH, i] if excess < 0.0 else root
    newton = min(max(root - quotient(excess, slope), -FARTHEST), FARTHEST)
    moved = newton if (newton == root) | ((low < newton) & (newton < high)) else 0.5 * (low + high)
    rows[LOW, i] = low
    rows[HIGH, i] = high
    rows[ROOT, i] = moved
    return abs(moved - root)  # type: ignore[no-any-return]


@routine
def _pay(claim: Array, loadings: Array, count: int, rows: Array) -> None:
    """The mean payoff over the first normal, into the row `LONG`."""
    sign = claim[0]
    slope = sign * claim[2]
    fixed = claim[3] - slope * claim[1]
    for i in lanes(count):
        rows[LONG, i] = fixed * normal_cdf(-sign * rows[ROOT, i])
    for asset in range(len(loadings)):
        loading = loadings[asset, 0]
        for i in lanes(count):
            rows[LONG, i] += slope * rows[LEGS + asset, i] * normal_cdf(sign * (loading - rows[ROOT, i]))
