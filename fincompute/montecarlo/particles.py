"""The particle method (Guyon and Henry-Labordere, 2012): E[v | x], from paths that move by it as it is found.

A step needs that mean at its middle. So the particles first try half of the step under the mean before, and
then take all of it under the mean that they showed.
"""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from fincompute.device.base import CPU
from fincompute.device.jit import Array
from fincompute.device.launch import TeamKernel, slot_count
from fincompute.device.team import lanes, unsigned
from fincompute.models.model import Key
from fincompute.montecarlo.columns import TILE
from fincompute.montecarlo.draws import PARTICLE_STREAM, draw_row
from fincompute.montecarlo.readings import readings_of
from fincompute.montecarlo.stochastic_local_vol import LeveredHeston, levered_constants
from fincompute.montecarlo.tables import NODES, place_of
from fincompute.montecarlo.task import PricingTask
from fincompute.montecarlo.views import Scenario
from fincompute.montecarlo.walk import step_over_rows

GROUPS = 32
"""Each keeps a tally of its own, so that the sums do not depend on the number of threads."""
FEWEST_PARTICLES = GROUPS * TILE
MOST_PARTICLES = 2**22
NOISE = 0.5
"""The leverage moves a price by at most about this share of the error of as many paths as particles."""
VEGA_STRETCH = 1 / 32

COUNT, TOTAL = range(2)
BEND = 1e5
SLOPE = 1e2
"""The smoother's penalties on the second and first differences of ln E[v | x], in particles."""
NEWTON_STEPS = 6
LEAST_MEAN = 1e-3
"""Of the mean variance over all particles. It bounds the leverage where they have no variance left."""

_STEP = LeveredHeston.path_step
_take_step = step_over_rows(LeveredHeston, False)


class ParticleRun(NamedTuple):
    asset: int
    stretch: float
    """A factor on its implied vols."""


class Swarm(NamedTuple):
    states: Array
    """By tile: x and v, then the normals of the step that is under way."""
    scratch: Array
    """By slot: the rows that a step works on."""
    tallies: Array
    """By group and node: the particles near it, and the sum of their v."""


def particle_count(task: PricingTask) -> int:
    """Most tasks need none. A target takes more, since no number of paths makes up for too few."""
    if not _levered(task):
        return 0
    method = task.method
    wanted = 2 * method.plain_paths(task.spread) if method.target_stderr else method.most_paths / 2
    return FEWEST_PARTICLES * max(1, math.ceil(min(wanted, MOST_PARTICLES) / FEWEST_PARTICLES))


def runs_for(task: PricingTask) -> list[ParticleRun]:
    """Those that the task needs. An asset's leverage does not depend on the others."""
    stretches = [1.0, 1 + VEGA_STRETCH, 1 - VEGA_STRETCH] if task.method.greek_names else [1.0]
    return [ParticleRun(asset, stretch) for asset in _levered(task) for stretch in stretches]


def find_means(task: PricingTask, run: ParticleRun) -> Array:
    model = _levered(task)[run.asset]
    dt = np.diff(readings_of(model, Scenario(task.assets), task.grid))
    return log_mean_variances(replace(model, stretch=run.stretch), dt, particle_count(task), task.seed)


def give_means(task: PricingTask, run: ParticleRun, log_means: Array) -> None:
    """Let the task's paths move by what that run found."""
    model = _levered(task)[run.asset]
    model = replace(model, log_means={**model.log_means, run.stretch: log_means})
    task.assets = [
        each._replace(model=model) if asset == run.asset else each for asset, each in enumerate(task.assets)
    ]


def _levered(task: PricingTask) -> dict[int, LeveredHeston]:
    return {asset: model for asset, (model, _) in enumerate(task.assets) if isinstance(model, LeveredHeston)}


def log_mean_variances(model: LeveredHeston, dt: Array, particles: int, seed: int) -> Array:
    """ln E[v | x] at the middle of each of these steps, by node."""
    scales = model.scales(dt)
    local_variances = model.local_variances(dt)
    slots = slot_count(CPU, GROUPS)
    swarm = Swarm(
        states=CPU.scratch((particles // TILE, _STEP.state_width + _STEP.normals, TILE)),
        scratch=CPU.scratch((slots, _STEP.row_count, TILE)),
        tallies=np.empty((GROUPS, NODES, 2)),
    )
    swarm.states[:, : _STEP.state_width] = np.array(model.start_state())[:, None]

    def row_for(step: int, share: float, log_means: Array) -> Array:
        own = slice(step, step + 1)
        tables = scales[own], local_variances[own], np.exp(log_means)[None]
        return np.concatenate(levered_constants(model.heston, share * dt[own], *tables))

    found = np.empty((len(dt), NODES))
    heston = model.heston
    first_mean = heston.v0 - (heston.theta - heston.v0) * np.expm1(-heston.kappa * dt[:1].sum() / 2)
    log_means = np.full(NODES, math.log(max(first_mean, 1e-12)))
    last_row = np.empty(0)
    for step in range(len(dt)):
        key = Key(seed, 0, step, PARTICLE_STREAM)
        _move(CPU, GROUPS, key, last_row, row_for(step, 0.5, log_means), swarm, slots=slots)
        counts, totals = swarm.tallies.sum(axis=0).T
        found[step] = log_means = _smoothed(counts, totals, log_means)
        last_row = row_for(step, 1.0, log_means)
    return found


@TeamKernel
def _move(group: int, slot: int, key: Key, last_row: Array, trial_row: Array, swarm: Swarm) -> None:
    """Take the step before, and tally where the trial of this one leads. A team is one thread of a CPU."""
    rows = swarm.scratch[slot]
    tally = swarm.tallies[group]
    tally[:] = 0.0
    for tile in range(group, len(swarm.states), GROUPS):
        x, v = swarm.states[tile, 0], swarm.states[tile, 1]
        normals = swarm.states[tile, 2:]
        for i in lanes(TILE):
            rows[0, i] = x[i]
            rows[1, i] = v[i]
        if len(last_row):
            _take_step(key, last_row, normals, rows)
            for i in lanes(TILE):
                x[i] = rows[0, i]
                v[i] = rows[1, i]
        for factor in range(len(normals)):
            draw = Key(key.seed, tile * TILE, key.draw * len(normals) + factor, key.stream)
            draw_row(draw, True, normals[factor])
        _take_step(key, trial_row, normals, rows)

        scale = trial_row[0]
        for i in lanes(TILE):
            rows[0, i] = place_of(rows[0, i], scale)
        for i in range(TILE):
            node = int(rows[0, i])
            past = rows[0, i] - node
            tally[unsigned(node), COUNT] += 1.0 - past
            tally[unsigned(node), TOTAL] += (1.0 - past) * rows[1, i]
            tally[unsigned(node + 1), COUNT] += past
            tally[unsigned(node + 1), TOTAL] += past * rows[1, i]


@cache
def _roughness() -> tuple[Array, Array]:
    """The penalty's matrix, and its upper bands."""
    slopes, bends = (np.diff(np.eye(NODES), order, axis=0) for order in (1, 2))
    matrix = SLOPE * slopes.T @ slopes + BEND * bends.T @ bends
    return matrix, np.array([np.pad(matrix.diagonal(band), (band, 0)) for band in (2, 1, 0)])


def _smoothed(counts: Array, totals: Array, guess: Array) -> Array:
    """A gamma regression with a penalty on roughness. It reaches further where there are fewer particles."""
    from scipy.linalg import solveh_banded

    penalty, penalty_bands = _roughness()
    totals = totals + 1e-12 * counts
    log_means = guess
    for _ in range(NEWTON_STEPS):
        implied_counts = totals * np.exp(-log_means)
        bands = penalty_bands.copy()
        bands[-1] += np.maximum(counts, implied_counts)  # at least the curvature, so it cannot overshoot
        gradient = implied_counts - counts - penalty @ log_means
        log_means = log_means + solveh_banded(bands, gradient, check_finite=False)
    return np.maximum(log_means, math.log(LEAST_MEAN * totals.sum() / counts.sum()))
