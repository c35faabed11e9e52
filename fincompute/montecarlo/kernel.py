"""The general kernel: draw, step, pay and add up, one tile of paths at a time.

A contract is valued in several views, on the same draws: its price, a control variate, and bumps for Greeks.
The outer loops count in 32 bits and subscripts are `unsigned`, or a GPU would run out of registers.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula, routine, summation
from fincompute.device.launch import TeamKernel
from fincompute.device.team import afresh, lanes, leads, sync, team_sum, unsigned
from fincompute.models.model import Key
from fincompute.montecarlo.columns import HALF, TILE
from fincompute.montecarlo.draws import PathRange, item_range
from fincompute.montecarlo.moments import CROSS, SHIFT, SQUARES, SUM
from fincompute.montecarlo.scratch import TileRows, fill, rows_of
from fincompute.montecarlo.sobol import Bridge
from fincompute.montecarlo.valuing import Payoffs, UnderlyingRows, observe_view, read_group, value_claim
from fincompute.montecarlo.walk import Steps, Walk


class ViewTable(NamedTuple):
    """The `views.Views`, as arrays."""

    scenarios: Array
    """By view."""
    bumps: Array
    """By group and view: the factor on prices."""
    rows: Array
    """By view, its row of a tile's `values`."""
    differences: Array
    """By `views.Difference`: the rows of its quantity, its view and its base."""
    weights: Array
    """Likewise."""


class Tally(NamedTuple):
    """How a tile counts towards an item's sums."""

    size: int
    """Its paths, or its pairs."""
    mirrored: bool
    fresh: bool
    """Whether it is the item's first."""


@formula
def observe_asset(
    hooks: Any, key: Key, views: ViewTable, payoffs: Payoffs, place: tuple[int, int], tile: TileRows
) -> None:
    """Fill the tile's `statistics` and `alive`, for the group and the view at that place."""
    number, view = place
    watched = unsigned(views.scenarios[view]), unsigned(0)
    bump = views.bumps[place]
    is_repeat = view > 0 and views.scenarios[view] == views.scenarios[unsigned(np.int64(view) - 1)]
    rows = UnderlyingRows(
        key, tile.log_returns[watched], tile.variances[watched], bump, type(bump)(0), is_repeat, tile.spare
    )
    observe_view(hooks, rows, payoffs, number, view, tile)


@routine
def take_differences(views: ViewTable, values: Array) -> None:
    """Fill the rows of the quantities that are not views themselves, path by path."""
    for term in range(np.int32(len(views.weights))):
        places = views.differences[term]
        out = values[places[0]]
        view = values[places[1]]
        base = values[places[2]]
        weight = views.weights[term]
        if term == 0 or places[0] != views.differences[term - 1, 0]:
            fill(out, 0.0)
        for i in lanes(TILE):
            out[i] += weight * (view[i] - base[i])


@routine
def average_pairs(values: Array) -> None:
    for i in lanes(HALF):
        values[i] = values.dtype.type(0.5) * (values[i] + values[i + HALF])


@formula
def find_quantities(
    views: ViewTable, payoffs: Payoffs, claim: int, error_order: int, mirrored: bool, tile: TileRows
) -> None:
    """Fill the tile's `values` with each path's, or each pair's, share of the quantities to estimate."""
    for view in range(np.int32(len(views.rows))):
        out = tile.values[views.rows[view]]
        value_claim(payoffs, claim, view, error_order, tile, out)
        if mirrored:
            average_pairs(out)
    take_differences(views, tile.values)


@summation
def deviations(values: Array, shift: Any, prices: Array, price_shift: Any) -> tuple[float, float, float]:
    total = squares = cross = values.dtype.type(0)
    for i in lanes(len(values)):
        deviation = values[i] - shift
        total += deviation
        squares += deviation * deviation
        cross += deviation * (prices[i] - price_shift)
    return np.float64(total), np.float64(squares), np.float64(cross)


@routine
def add_to_sums(values: Array, count: int, fresh: bool, sums: Array) -> None:
    """Add a tile to an item's sums. They are taken about its first value, so that they lose no digits."""
    real = values.dtype.type
    for quantity in range(np.int32(len(sums))):
        if fresh and leads():
            sums[quantity, SHIFT] = values[quantity, 0]
        sync()
        shift = real(sums[quantity, SHIFT])
        total, squares, cross = deviations(values[quantity][:count], shift, values[0], real(sums[0, SHIFT]))
        total = team_sum(total)
        squares = team_sum(squares)
        cross = team_sum(cross)
        if leads():
            sums[quantity, SUM] += total
            sums[quantity, SQUARES] += squares
            sums[quantity, CROSS] += cross


@formula
def add_group(
    views: ViewTable, payoffs: Payoffs, number: int, tally: Tally, tile: TileRows, sums: Array
) -> None:
    """Add each of a group's contracts to an item's sums, once the group has been observed."""
    group = read_group(payoffs.groups[number])
    for claim in range(group.first_claim, group.end_claim):
        find_quantities(views, payoffs, claim, group.error_order, tally.mirrored, tile)
        add_to_sums(tile.values, tally.size, tally.fresh, sums[claim])


@formula
def tally_of(paths: PathRange, item: int, first: int) -> Tally:
    """For the item's tile that starts at this path."""
    start, stop = item_range(paths, item)
    return Tally(min(TILE, stop - first) >> paths.mirrored, paths.mirrored, first == start)


@formula
def clear_today(tile: TileRows) -> None:
    """Date 0 is today, when nothing has moved. No walk writes it."""
    scenarios, assets, dates, _ = tile.variances.shape
    for scenario in range(scenarios):
        for asset in range(assets):
            fill(tile.log_returns[scenario, asset, 0], 0.0)
            if dates:
                fill(tile.variances[scenario, asset, 0], 0.0)


@formula
def tile_of(scratch: TileRows, item: int, slot: int, is_kept: bool) -> TileRows:
    """Each stage takes its own, so that a GPU does not keep one's addresses in registers through another."""
    own = afresh(slot)
    return rows_of(scratch, own, afresh(item) if is_kept else own, own, own)


@cache
def pricing_kernel(walk: Walk) -> TeamKernel:
    """The kernel around one of the two loops of `montecarlo.walk`."""

    @TeamKernel
    def price_tiles(
        item: int,
        slot: int,
        hooks: Any,
        paths: PathRange,
        steps: Steps,
        bridge: Bridge,
        views: ViewTable,
        payoffs: Payoffs,
        scratch: TileRows,
        sums: Array,
    ) -> None:
        """Fill `sums[item]`. To keep the paths, give the log returns a part for each item, not each slot."""
        is_kept = len(scratch.log_returns) == len(sums)
        clear_today(tile_of(scratch, item, slot, is_kept))

        start, stop = item_range(paths, item)
        replicate = item % paths.replicates
        first = start
        while first < stop:
            key = Key(paths.seed, first, 0, replicate)
            walk(hooks, key, paths.mirrored, steps, bridge, tile_of(scratch, item, slot, is_kept))
            tally = tally_of(paths, item, first)
            for number in range(np.int32(len(payoffs.groups))):
                for view in range(np.int32(len(views.rows))):
                    tile = tile_of(scratch, item, slot, is_kept)
                    observe_asset(hooks, key, views, payoffs, (afresh(number), afresh(view)), tile)
                tile = tile_of(scratch, item, slot, is_kept)
                add_group(views, payoffs, afresh(number), tally, tile, sums[afresh(item)])
            first += TILE

    return price_tiles
