"""The general kernel: draw, step, pay and add up, one tile of paths at a time."""

from typing import Any, NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula, routine, summation
from fincompute.device.launch import TeamKernel
from fincompute.device.precision import Real
from fincompute.device.team import lanes, leads, sync, team_sum
from fincompute.models.model import DIFFUSION, LOG_RETURN, VARIANCE, Key
from fincompute.montecarlo.draws import (
    HALF,
    MODEL_STREAM,
    TILE,
    Share,
    cross_segment,
    draw_outline,
    draw_row,
    item_range,
)
from fincompute.montecarlo.hooks import STEP
from fincompute.montecarlo.moments import CROSS, SHIFT, SQUARES, SUM
from fincompute.montecarlo.payoffs import (
    FUNCTION,
    Levels,
    Paths,
    extrapolate,
    fill,
    list_prices,
    observe,
    pay,
)
from fincompute.montecarlo.sobol import Bridge

UP, DOWN, VOL_UP, VOL_DOWN = -4, -3, -2, -1
"""With Greeks, a contract's last four views. The first view is its price, and a control variate is next."""


class Steps(NamedTuple):
    """The model on the time grid. A scenario is the model itself or, for a vega, a bumped copy."""

    constants: Array
    """By scenario and step: what the model's step needs."""
    start_variances: Array
    rows: Array
    """The row in which each step's end is kept, or 0."""
    growths: Array
    """ln(forward / spot) for each row."""


class Book(NamedTuple):
    """The contracts, grouped by what they watch. Each is valued in several views, on the same draws."""

    spot: Real
    greeks: bool
    scenarios: Array
    """By view."""
    statistics: Array
    """By group and view."""
    bumps: Array
    """By group and view: the factor on prices."""
    log_barriers: Array
    groups: Array
    """By group: where its `claims` start and end, and its expiry row, side, bridges and function.

    It has no bridges if it is watched on dates, 1 if those are exact, and else 2: fine and twice as long.
    """
    row_ends: Array
    """By group: where its `rows` start, where they end, and where those of its longer bridges end."""
    rows: Array
    claims: Array
    """By contract and view: the fields of a `Claim`."""


class Scratch(NamedTuple):
    """Working rows of a tile's width. Each array has a part for every slot."""

    normals: Array
    outline: Array
    state: Array
    log_returns: Array
    variances: Array
    statistics: Array
    alive: Array
    values: Array
    prices: Array


@routine
def keep(values: Array, added: Any, out: Array) -> None:
    for i in lanes(TILE):
        out[i] = values[i] + added


@routine
def accumulate(totals: Array, row: int, values: Array) -> None:
    before, after = totals[row - 1], totals[row]
    for i in lanes(TILE):
        after[i] = before[i] + values[i]


@formula
def walk(hooks: Any, key: Key, mirrored: bool, steps: Steps, bridge: Bridge, tile: Scratch) -> None:
    """Carry a tile from now to the last date, in every scenario."""
    factors = len(tile.normals)
    for scenario in range(len(tile.state)):
        fill(tile.state[scenario, LOG_RETURN], 0.0)
        fill(tile.state[scenario, VARIANCE], steps.start_variances[scenario])
    draw_outline(key, bridge, tile.normals[0], tile.outline)
    for step, row in enumerate(steps.rows):
        for factor in range(factors):
            draw = Key(key.seed, key.first_path, step * factors + factor, key.stream)
            if len(tile.outline):
                rest = tile.outline[bridge.segments[step], factor]
                cross_segment(draw, bridge.turns[step], rest, tile.normals[factor])
            else:
                draw_row(draw, mirrored, tile.normals[factor])
        for scenario in range(len(tile.state)):
            state, draw = tile.state[scenario], Key(key.seed, key.first_path, step, key.stream + MODEL_STREAM)
            hooks(STEP, draw, steps.constants[scenario, step], tile.normals, state)
            if row:
                keep(state[LOG_RETURN], steps.growths[row], tile.log_returns[scenario, row])
            if tile.variances.shape[1]:
                accumulate(tile.variances[scenario], row, state[DIFFUSION])


@formula
def observe_group(hooks: Any, key: Key, book: Book, group: int, tile: Scratch) -> None:
    _, _, expiry_row, side, bridges, function = book.groups[group]
    levels, views = Levels(expiry_row, side, book.log_barriers[group]), len(book.scenarios)
    for look in range(views * max(bridges, 1)):
        view, coarse = look % views, look // views
        rows = book.rows[book.row_ends[group, coarse] : book.row_ends[group, coarse + 1]]
        scenario, bump = book.scenarios[view], book.bumps[group, view]
        variances = tile.variances[scenario][: tile.variances.shape[1] if bridges else 0]
        paths = Paths(tile.log_returns[scenario], variances, rows, book.spot, bump)
        statistic, out, alive = book.statistics[group, view], tile.statistics[look], tile.alive[look]
        if statistic == FUNCTION:
            list_prices(paths, out, tile.prices)
            hooks(function, Key(0, 0, len(rows), 0), out, tile.prices, tile.state[0])
            fill(alive, 1.0)
        else:
            observe(statistic, paths, levels, key, out, alive)


@routine
def difference(values: Array) -> None:
    """Turn the last four views into the differences behind delta, gamma and vega, path by path."""
    price, up, down, vol_up, vol_down = values[0], values[UP], values[DOWN], values[VOL_UP], values[VOL_DOWN]
    for i in lanes(TILE):
        up[i], down[i] = up[i] - down[i], (up[i] - price[i]) + (down[i] - price[i])
        vol_up[i] -= vol_down[i]


@routine
def average_pairs(values: Array) -> None:
    for i in lanes(HALF):
        values[i] = values.dtype.type(0.5) * (values[i] + values[i + HALF])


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
def tally(values: Array, count: int, fresh: bool, sums: Array) -> None:
    """Add a tile to an item's sums. They are taken about its first value, so that they lose no digits."""
    real = values.dtype.type
    for quantity in range(len(sums)):
        if fresh and leads():
            sums[quantity, SHIFT] = values[quantity, 0]
        sync()
        shift, price_shift = real(sums[quantity, SHIFT]), real(sums[0, SHIFT])
        total, squares, cross = deviations(values[quantity][:count], shift, values[0], price_shift)
        total, squares, cross = team_sum(total), team_sum(squares), team_sum(cross)
        if leads():
            sums[quantity, SUM] += total
            sums[quantity, SQUARES] += squares
            sums[quantity, CROSS] += cross


@TeamKernel
def price_tiles(
    item: int,
    slot: int,
    hooks: Any,
    share: Share,
    steps: Steps,
    bridge: Bridge,
    book: Book,
    scratch: Scratch,
    sums: Array,
) -> None:
    """Fill `sums[item]`. If each item has its own part of the log returns, its last tile's stay there."""
    tile = Scratch(
        scratch.normals[slot],
        scratch.outline[slot],
        scratch.state[slot],
        scratch.log_returns[item if len(scratch.log_returns) == len(sums) else slot],
        scratch.variances[slot],
        scratch.statistics[slot],
        scratch.alive[slot],
        scratch.values[slot],
        scratch.prices[slot],
    )
    (start, stop), views = item_range(share, item), len(book.scenarios)
    for first in range(start, stop, TILE):
        key = Key(share.seed, first, 0, item % share.replicates)
        walk(hooks, key, share.mirrored, steps, bridge, tile)
        count = min(TILE, stop - first) >> share.mirrored
        for group in range(len(book.groups)):
            observe_group(hooks, key, book, group, tile)
            for claim in range(book.groups[group, 0], book.groups[group, 1]):
                for view in range(views):
                    fields, spare = book.claims[claim, view], tile.normals[0]
                    pay(fields, tile.statistics[view], tile.alive[view], tile.values[view])
                    if book.groups[group, 4] == 2:
                        pay(fields, tile.statistics[views + view], tile.alive[views + view], spare)
                        extrapolate(spare, tile.values[view])
                    if share.mirrored:
                        average_pairs(tile.values[view])
                if book.greeks:
                    difference(tile.values)
                tally(tile.values, count, first == start, sums[item, claim])
