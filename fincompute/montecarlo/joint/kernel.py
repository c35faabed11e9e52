"""A CPU's joint kernel, which takes each tile from its draws to its sums, and what a GPU's stages share."""

from collections.abc import Callable
from functools import cache
from typing import Any

from fincompute.device.jit import Array, formula, routine
from fincompute.device.launch import TeamKernel
from fincompute.device.team import lanes
from fincompute.models.model import Key
from fincompute.montecarlo.columns import TILE
from fincompute.montecarlo.draws import PathRange, item_range
from fincompute.montecarlo.exercise.rule import POOLED, PREMIUM, RANKED, Held, Policy
from fincompute.montecarlo.joint.levels import observe_level
from fincompute.montecarlo.joint.rows import JointRows, Options, Scratch, Tables
from fincompute.montecarlo.joint.walk import walk_together
from fincompute.montecarlo.kernel import add_group, clear_today, tally_of
from fincompute.montecarlo.scratch import TileRows, fill, rows_of

DATES_IN_CACHE = 8
"""A CPU takes all the views through so many dates at a time, since most of their rows are the same."""

_roll_pooled = POOLED.roll_back
_roll_ranked = RANKED.roll_back


@routine
def joint_rows_of(scratch: JointRows, own: int, walked: int) -> JointRows:
    return JointRows(
        scratch.relatives[walked],
        scratch.vols[walked],
        scratch.levels[own],
        scratch.by_asset[own],
        scratch.cells[own],
        scratch.listed[own],
    )


@routine
def held_in(options: Options, number: int, view: int, relatives: Array, vols: Array) -> Held:
    first = options.entries[number, 0]
    end = options.entries[number, 1]
    policy = Policy(options.policies.rules[first:end], options.policies.outlooks[first:end])
    is_exercised_today = policy.rules[0, PREMIUM] < 0
    return Held(
        relatives,
        vols,
        options.forwards,
        options.scenarios[view],
        options.weights[number, view],
        options.weights[number, view] if is_exercised_today else options.weights[number, 0],
        options.discounts[view],
        options.dates[first:end],
        policy,
    )


@routine
def exercise_view(
    options: Options, place: tuple[int, int], entries: tuple[int, int], tile: TileRows, rows: JointRows
) -> None:
    """Take the statistic of the group and the view at that place back through a range of its dates."""
    number, view = place
    first, end = entries
    held = held_in(options, number, view, rows.relatives, rows.vols)
    values = tile.statistics[view]
    if end == len(held.dates):
        fill(values, 0.0)
        fill(tile.alive[view], 1.0)
    if not options.priced[view]:
        return
    if options.entries[number, 2]:
        _roll_ranked(held, first, end, rows.cells, values)
    else:
        _roll_pooled(held, first, end, rows.cells, values)
    if first == 0:
        sign, strike = options.claims[number, 0], options.claims[number, 1]
        for i in lanes(TILE):
            values[i] = strike + sign * values[i]


@formula
def date_count(options: Options, number: int) -> int:
    """0 for a group that cannot be exercised early."""
    return options.entries[number, 1] - options.entries[number, 0]  # type: ignore[no-any-return]


@formula
def _leave_out(*_arguments: Any) -> None:
    """In place of what no contract of a task needs, which then is not compiled."""


@cache
def joint_kernel(has_levels: bool, has_exercise: bool) -> TeamKernel:
    observe: Callable[..., None] = observe_level if has_levels else _leave_out
    exercise: Callable[..., None] = exercise_view if has_exercise else _leave_out

    @TeamKernel
    def price_jointly(
        item: int, slot: int, hooks: Any, paths: PathRange, tables: Tables, scratch: Scratch, sums: Array
    ) -> None:
        """Fill `sums[item]`. With no groups it keeps the paths instead, in a part for each item."""
        joint, bridge, views, payoffs, levels, options = tables
        walked = slot if len(payoffs.groups) else item
        tile = rows_of(scratch.plain, slot, walked, walked, slot)
        rows = joint_rows_of(scratch.joint, slot, walked)
        clear_today(tile)
        start, stop = item_range(paths, item)
        for first in range(start, stop, TILE):
            key = Key(paths.seed, first, 0, item % paths.replicates)
            walk_together(hooks, key, paths.mirrored, joint, bridge, tile, rows)
            for number in range(len(payoffs.groups)):
                for end in range(date_count(options, number), 0, -DATES_IN_CACHE):
                    for view in range(len(views.rows)):
                        exercise(options, (number, view), (max(end - DATES_IN_CACHE, 0), end), tile, rows)
                for view in range(0 if date_count(options, number) else len(views.rows)):
                    observe(hooks, key, levels, payoffs, (number, view), tile, rows)
                add_group(views, payoffs, number, tally_of(paths, item, first), tile, sums[item])

    return price_jointly
