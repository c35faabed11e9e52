"""A GPU's joint kernels, one for each stage: draws, steps, observations and sums.

Each has as many teams as its work has independent parts. So a few dozen tiles fill a card if they have many
assets and Greeks: the steps have a team for each tile, scenario and asset, and the observations one for each
tile, group and view. A kernel steps one kind of model, so assets of several kinds need no new one.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula
from fincompute.device.launch import TeamKernel
from fincompute.device.team import unsigned
from fincompute.models.model import Key
from fincompute.montecarlo.columns import TILE
from fincompute.montecarlo.draws import PathRange, draw_outline, item_range
from fincompute.montecarlo.joint.kernel import date_count, exercise_view, joint_rows_of
from fincompute.montecarlo.joint.levels import observe_level
from fincompute.montecarlo.joint.rows import EXERCISED, JointSteps, Levels, Options, Scratch
from fincompute.montecarlo.joint.walk import asset_in_registers
from fincompute.montecarlo.kernel import ViewTable, add_group, tally_of
from fincompute.montecarlo.scratch import rows_of
from fincompute.montecarlo.sobol import Bridge
from fincompute.montecarlo.valuing import Payoffs
from fincompute.montecarlo.walk import draw_step


class Pass(NamedTuple):
    """The tiles that memory holds at once: so many `tiles` of each of some items, in that order."""

    paths: PathRange
    first_item: int
    first_tile: int
    tiles: int


@formula
def key_of(part: Pass, tile: int) -> tuple[Key, bool]:
    """That of one of its tiles, and whether the item has so many."""
    item = part.first_item + tile // part.tiles
    start, stop = item_range(part.paths, item)
    first = start + (part.first_tile + tile % part.tiles) * TILE
    return Key(part.paths.seed, first, 0, item % part.paths.replicates), first < stop


@TeamKernel
def draw_tiles(
    item: int, slot: int, part: Pass, shares: int, bridge: Bridge, normals: Array, scratch: Scratch
) -> None:
    """An item is one of so many shares of a tile's steps. The steps of a segment stay together."""
    tile, share = divmod(item, shares)
    key, exists = key_of(part, tile)
    if exists:
        outline = scratch.plain.outline[slot]
        draw_outline(key, bridge, scratch.plain.spare[slot, 0], outline)
        for step in range(np.int32(normals.shape[1])):
            if (bridge.segments[step] if len(outline) else step) % shares == share:
                draw_step(key, step, part.paths.mirrored, bridge, outline, normals[tile, step])


@cache
def stepping_kernel(model: type, driven: bool) -> TeamKernel:
    carry = asset_in_registers(model, driven)

    @TeamKernel
    def step_assets(
        item: int,
        _slot: int,
        part: Pass,
        assets: Array,
        joint: JointSteps,
        normals: Array,
        scratch: Scratch,
    ) -> None:
        """An item is a tile, a scenario and one of these assets."""
        tile, walk = divmod(item, len(joint.mixing) * len(assets))
        scenario, place = divmod(walk, len(assets))
        key, exists = key_of(part, tile)
        if exists:
            own = unsigned(tile)
            rows = rows_of(scratch.plain, 0, own, own, 0), joint_rows_of(scratch.joint, 0, own)
            carry(key, joint, normals[own], unsigned(scenario), unsigned(assets[place]), *rows)

    return step_assets


@formula
def _looking_at(item: int, slot: int, groups: int, views: int, scratch: Scratch) -> Any:
    """An item's tile, its group and view, and its rows."""
    observed, view = divmod(item, views)
    tile, number = divmod(observed, groups)
    own = unsigned(slot)
    walked = unsigned(tile)
    rows = rows_of(scratch.plain, own, walked, walked, unsigned(observed))
    return tile, (unsigned(number), unsigned(view)), rows, joint_rows_of(scratch.joint, own, walked)


@TeamKernel
def observe_levels(
    item: int, slot: int, hooks: Any, part: Pass, levels: Levels, payoffs: Payoffs, scratch: Scratch
) -> None:
    tile, place, rows, joint_rows = _looking_at(item, slot, len(levels.forms), len(levels.scenarios), scratch)
    key, exists = key_of(part, tile)
    if exists and levels.forms[place] != EXERCISED:
        observe_level(hooks, key, levels, payoffs, place, rows, joint_rows)


@TeamKernel
def exercise_options(item: int, slot: int, part: Pass, options: Options, scratch: Scratch) -> None:
    groups = len(options.entries)
    tile, place, rows, joint_rows = _looking_at(item, slot, groups, len(options.scenarios), scratch)
    dates = date_count(options, place[0])
    if key_of(part, tile)[1] and dates:
        exercise_view(options, place, (0, dates), rows, joint_rows)


@TeamKernel
def add_tiles(
    item: int, slot: int, part: Pass, views: ViewTable, payoffs: Payoffs, sums: Array, scratch: Scratch
) -> None:
    """An item is a group of one of the pass's items."""
    groups = len(payoffs.groups)
    place, number = divmod(item, groups)
    summed = part.first_item + place
    for tile in range(place * part.tiles, (place + 1) * part.tiles):
        key, exists = key_of(part, tile)
        if exists:
            rows = rows_of(scratch.plain, unsigned(slot), 0, 0, unsigned(tile * groups + number))
            add_group(views, payoffs, number, tally_of(part.paths, summed, key.path), rows, sums[summed])
