"""The steps of correlated assets: over rows on a CPU, and in registers on a GPU.

Each asset's first normal is the move of its price's Brownian motion. Those moves are mixed from independent
ones, and all the other normals are the asset's own.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from fincompute.device.jit import Array, formula, routine
from fincompute.device.normals import Four
from fincompute.device.precision import Real, exp, sqrt
from fincompute.device.team import lanes, unsigned
from fincompute.models.model import Key, Reals
from fincompute.montecarlo.columns import QUARTER, TILE, column_reader, read_lane, tuple_of, write_lane
from fincompute.montecarlo.draws import for_asset, with_draw
from fincompute.montecarlo.joint.rows import JointRows, JointSteps
from fincompute.montecarlo.scratch import TileRows, fill
from fincompute.montecarlo.sobol import Bridge
from fincompute.montecarlo.walk import (
    STEP,
    draw_step,
    keep,
    keep_date,
    keep_lane,
    start_rows,
    step_in_registers,
    step_of,
)


@routine
def mix(weights: Array, sources: Array, out: Array) -> None:
    fill(out, 0.0)
    for source, weight in enumerate(weights):
        if weight:
            for i in lanes(TILE):
                out[i] += weight * sources[source, i]


@routine
def keep_for_exercise(state: Array, compensation: Real, place: tuple[int, int, int], rows: JointRows) -> None:
    """The state's members after x add up to the variance."""
    relatives = rows.relatives[place]
    for i in lanes(TILE):
        relatives[i] = exp(state[0, i] + compensation)
    if place[2] < rows.vols.shape[2]:
        vols = rows.vols[place]
        fill(vols, 0.0)
        for member in range(1, len(state)):
            for i in lanes(TILE):
                vols[i] += state[member, i]
        for i in lanes(TILE):
            vols[i] = sqrt(vols[i])


@formula
def keep_joint_date(state: Array, joint: JointSteps, place: tuple[int, int, int], rows: JointRows) -> None:
    if place[2] < rows.relatives.shape[2]:
        keep_for_exercise(state[: joint.kinds[place[1], 1]], joint.compensations[place], place, rows)


@formula
def walk_together(
    hooks: Any, key: Key, mirrored: bool, joint: JointSteps, bridge: Bridge, tile: TileRows, rows: JointRows
) -> None:
    """`walk_over_rows`, for every asset."""
    steps = joint.steps
    scenarios, assets, _ = joint.mixing.shape
    start_rows(key, steps, bridge, tile)
    for scenario in range(scenarios):
        for asset in range(assets):
            keep_joint_date(tile.state[scenario, asset], joint, (scenario, asset, 0), rows)
    for step, date in enumerate(steps.dates):
        draw_step(key, step, mirrored, bridge, tile.outline, tile.normals)
        for asset in range(assets):
            keep(tile.normals[asset, 0], tile.normals.dtype.type(0), rows.by_asset[asset])
        for asset in range(assets):
            normals = tile.normals[asset]
            own_key = with_draw(for_asset(key, asset), step)
            for scenario in range(scenarios):
                twin = joint.twins[scenario, asset]
                state = tile.state[twin, asset][: joint.kinds[asset, 2]]
                if twin == scenario:
                    mix(joint.mixing[scenario, asset], rows.by_asset, normals[0])
                    hooks(
                        STEP - joint.kinds[asset, 0],
                        own_key,
                        steps.constants[scenario, asset, step],
                        normals,
                        state,
                    )
                if date:
                    keep_date(state, steps, (scenario, asset, date), tile)
                    keep_joint_date(state, joint, (scenario, asset, date), rows)


@formula
def _mixed_lane(weights: Array, normals: Array, lane: int) -> Four:
    """A lane of `mix`, from a step's normals."""
    a = b = c = d = weights.dtype.type(0)
    for source in range(np.int32(len(weights))):
        weight = weights[unsigned(source)]
        z = read_lane(normals[unsigned(source), 0], lane)
        a += weight * z[0]
        b += weight * z[1]
        c += weight * z[2]
        d += weight * z[3]
    return a, b, c, d


@formula
def _own_factor(factor: int, normals: Array, lane: int) -> Four:
    return read_lane(normals[unsigned(factor + 1)], lane)


@formula
def _vol_of(state: Reals) -> Real:
    variance = type(state[0])(0)
    for member in range(1, len(state)):
        variance += state[member]
    return sqrt(variance)


@formula
def _keep_lane_for_exercise(
    states: Four, compensation: Real, place: tuple[int, int, int], rows: JointRows, lane: int
) -> None:
    a, b, c, d = states
    if place[2] < rows.relatives.shape[2]:
        logs = a[0] + compensation, b[0] + compensation, c[0] + compensation, d[0] + compensation
        write_lane(rows.relatives[place], lane, (exp(logs[0]), exp(logs[1]), exp(logs[2]), exp(logs[3])))
    if place[2] < rows.vols.shape[2]:
        write_lane(rows.vols[place], lane, (_vol_of(a), _vol_of(b), _vol_of(c), _vol_of(d)))


@cache
def asset_in_registers(model: type, driven: bool) -> Callable[..., None]:
    """A formula of `(key, joint, normals, scenario, asset, tile, rows)`, for one asset of this model.

    The normals of every step are read from memory, since all the scenarios and assets share them.
    """
    path_step = step_of(model, driven)
    read_state = column_reader(path_step.state_width)
    read_own = tuple_of(path_step.normals - 1, _own_factor)
    move_lane = step_in_registers(model, driven)

    @formula
    def carry(
        key: Key,
        joint: JointSteps,
        normals: Array,
        scenario: int,
        asset: int,
        tile: TileRows,
        rows: JointRows,
    ) -> None:
        steps = joint.steps
        zero = normals.dtype.type(0)
        own_key = for_asset(key, int(np.int64(asset)))
        for lane in lanes(QUARTER):
            start = read_state(steps.start_states[asset], scenario)
            states = start, start, start, start
            today = scenario, asset, unsigned(0)
            keep_lane(states, (zero, zero, zero, zero), steps, today, tile, lane)
            _keep_lane_for_exercise(states, zero, today, rows, lane)
            for step in range(len(steps.dates)):
                drawn = normals[unsigned(step)]
                z = (_mixed_lane(joint.mixing[scenario, asset], drawn, lane),) + read_own(drawn[asset], lane)  # noqa: RUF005
                row = steps.constants[scenario, asset, unsigned(step)]
                states, variances = move_lane(states, z, row, with_draw(own_key, step), lane)
                place = scenario, asset, unsigned(steps.dates[unsigned(step)])
                if place[2]:
                    if place[2] < tile.log_returns.shape[2]:
                        keep_lane(states, variances, steps, place, tile, lane)
                    _keep_lane_for_exercise(states, joint.compensations[place], place, rows, lane)

    return carry
