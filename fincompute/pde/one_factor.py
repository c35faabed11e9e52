"""The equation of one diffusing price, with a lane of a team for each option.

A step is a two-stage implicit Runge-Kutta step, which is of second order and damps what a kink leaves behind.
Its stages share one tridiagonal matrix. Each holds an American option above its payoff exactly, by Brennan
and Schwartz's (1977) sweep.
"""

import math

from fincompute.device.base import Device
from fincompute.device.jit import Array, formula, routine
from fincompute.device.launch import TeamKernel, slot_count
from fincompute.device.maths import exp, log, quotient, reciprocal
from fincompute.device.team import lanes, unsigned
from fincompute.pde.events import apply_event
from fincompute.pde.lines import LADDER, Line, angles_of, node_price, read_results, weights_at
from fincompute.pde.local_table import LocalTable, place_of, total_at
from fincompute.pde.terms import Launch, Terms, terms_of
from fincompute.pde.timeline import DIVIDEND, READING, knot_before, moment_at, reading_after, steps_before

COARSEST_CELLS = 24
WIDTH = 32
"""The options of a tile, which a team solves together."""
IMPLICIT = 1 - math.sqrt(0.5)
"""The share of a step that each stage takes implicitly."""
MOST_SCRATCH_BYTES = 2**30

PRICES, VALUES, STAGE, PIVOT, LOWER, UPPER, SHAPE, BACK, AHEAD, DRIFT_BACK, DRIFT_AHEAD = range(ROWS := 11)
"""A tile's rows, by node, row and lane. The first and the last node are zeros that pad the sweeps.

They are a line's; the factors of a step's matrix; the variance over the step's own; and a node's `Weights`.
"""
VARIANCE, DRIFT, SLOPE, OFFSET, STAGE_SLOPE, STAGE_OFFSET = range(6)
"""By lane, a step's variance and drift, and what exercise pays at its end and at its stage."""
DEFLATOR, ESCROW, PURE_SPOT, EARLIER, LATER = range(6, 11)
"""Its shape's inputs. A node's price times the deflator, less the escrow, is a price that diffuses."""
EVENT, TAKEN, GROWTH = range(11, FIELDS := 14)
"""Where the lane stands: so many steps back from an event."""


def solve_tiles(device: Device, launch: Launch, table: LocalTable) -> Array:
    """A row of results for each option. All the arrays are on the device."""
    tiles = -(-len(launch.terms) // WIDTH)
    shape = ((COARSEST_CELLS << launch.level) + 3, ROWS, WIDTH)
    slots = min(slot_count(device, tiles, queued=16), max(1, MOST_SCRATCH_BYTES // (8 * math.prod(shape))))
    results: Array = device.xp.empty((len(launch.terms), LADDER + len(launch.ladder)))
    scratch = (device.scratch((slots, *shape)), device.shared_scratch(slots, (FIELDS, WIDTH)))
    _solve(device, tiles, launch, table, *scratch, results, slots=slots, team_size=WIDTH, resident=16)
    return results


@TeamKernel
def _solve(
    item: int, slot: int, launch: Launch, table: LocalTable, tiles: Array, states: Array, results: Array
) -> None:
    tile = tiles[slot]
    state = states[slot]
    first = item * WIDTH
    count = min(WIDTH, len(launch.terms) - first)
    _lay_out(tile, state, launch.terms[first : first + count])
    for step in range(launch.steps[first + count - 1] << launch.level):
        for lane in lanes(count):
            _plan_step(tile, state, lane, terms_of(launch.terms[first + lane]), launch, step == 0)
        if launch.is_escrowed or table.scale > 0.0:
            _set_shape(tile, state, count, table)
        _step(tile, state, count)
    for lane in lanes(count):
        _finish(tile, lane, terms_of(launch.terms[first + lane]), launch.ladder, results[first + lane])


@formula
def _is_tile(tile: Array) -> bool:
    """Always true. Behind this test the compiler knows that rows do not overlap, and vectorises freely."""
    return bool(tile.shape[1] == ROWS and tile.shape[2] == WIDTH)


@routine
def _lay_out(tile: Array, state: Array, rows: Array) -> None:
    nodes = len(tile) - 2
    count = len(rows)
    for lane in lanes(count):
        terms = terms_of(rows[lane])
        state[0, lane], state[1, lane] = angles_of(terms, nodes)
        state[2, lane] = terms.spot
        state[3, lane] = terms.centre
        state[4, lane] = terms.core
        for row in range(ROWS):
            tile[0, row, lane] = tile[1, row, lane] = tile[nodes, row, lane] = tile[nodes + 1, row, lane] = (
                0.0
            )
    if not _is_tile(tile):
        return
    for i in range(1, nodes + 1):
        for lane in lanes(count):
            angle = state[0, lane] + (i - 1) * state[1, lane]
            tile[i, PRICES, lane] = node_price(state[2, lane], state[3, lane], state[4, lane], angle)
    for i in range(2, nodes):
        for lane in lanes(count):
            before = tile[unsigned(i - 1), PRICES, lane]
            weights = weights_at(before, tile[i, PRICES, lane], tile[unsigned(i + 1), PRICES, lane])
            tile[i, BACK, lane] = weights.back
            tile[i, AHEAD, lane] = weights.ahead
            tile[i, DRIFT_BACK, lane] = weights.drift_back
            tile[i, DRIFT_AHEAD, lane] = weights.drift_ahead
            tile[i, SHAPE, lane] = 1.0


@routine
def _plan_step(tile: Array, state: Array, lane: int, terms: Terms, launch: Launch, is_first: bool) -> None:
    """Pass the events that a lane has come to, and set its next step. A lane that has finished idles."""
    own = state[:, lane]
    if is_first:
        own[ESCROW] = 0.0
        own[PURE_SPOT] = terms.spot - terms.escrow
    event = terms.last_event + 1 if is_first else int(own[EVENT])
    left = 0 if is_first else steps_before(launch.events[event], launch.level) - int(own[TAKEN])
    while left == 0 and event > terms.first_event:
        event -= 1
        dividend = launch.events[event, DIVIDEND]
        moment = moment_at(launch.events[event, READING], terms, launch.timeline)
        line = Line(
            tile[1:-1, PRICES, lane],
            tile[1:-1, VALUES, lane],
            tile[1:-1, STAGE, lane],
            tile[1:-1, PIVOT, lane],
        )
        apply_event(line, terms, moment, dividend, event == terms.last_event)
        left = steps_before(launch.events[event], launch.level)
        own[EVENT] = event
        own[TAKEN] = 0.0
        own[GROWTH] = moment.growth
        own[EARLIER] = launch.events[event, READING] - terms.lag
        own[SLOPE] = terms.sign * moment.discount * moment.frame
        own[OFFSET] = terms.sign * moment.discount * terms.strike
        if terms.escrow > 0.0:
            own[ESCROW] += dividend * exp(-moment.growth)
    if left == 0:
        own[VARIANCE] = own[DRIFT] = 0.0
        own[STAGE_OFFSET] = own[OFFSET] = NEVER
        return

    taken = int(own[TAKEN])
    later = reading_after(taken, launch.events[event], launch.level)
    earlier = reading_after(taken + 1, launch.events[event], launch.level)
    moment = moment_at(earlier, terms, launch.timeline)
    own[VARIANCE] = IMPLICIT * terms.variance * (later - earlier)
    own[DRIFT] = IMPLICIT * (own[GROWTH] - moment.growth) if terms.side else 0.0
    own[DEFLATOR] = exp(-0.5 * (own[GROWTH] + moment.growth)) if terms.side else 1.0
    own[LATER] = later - terms.lag
    own[EARLIER] = earlier - terms.lag
    slope = terms.sign * moment.discount * moment.frame
    offset = terms.sign * moment.discount * terms.strike
    own[STAGE_SLOPE] = own[SLOPE] + IMPLICIT * (slope - own[SLOPE])
    own[STAGE_OFFSET] = own[OFFSET] + IMPLICIT * (offset - own[OFFSET]) if terms.is_american else NEVER
    own[SLOPE] = slope
    own[OFFSET] = offset if terms.is_american else NEVER
    own[GROWTH] = moment.growth
    own[TAKEN] = taken + 1


NEVER = 1e300


@routine
def _set_shape(tile: Array, state: Array, count: int, table: LocalTable) -> None:
    if not _is_tile(tile):
        return
    for i in range(2, len(tile) - 2):
        for lane in lanes(count):
            price = tile[i, PRICES, lane] * state[DEFLATOR, lane]
            tile[i, STAGE, lane] = pure = max(price - state[ESCROW, lane], 0.0)
            tile[i, SHAPE, lane] = quotient(pure, price) ** 2
    if table.scale == 0.0:
        return
    for i in range(2, len(tile) - 2):
        for lane in lanes(count):
            x = log(quotient(tile[i, STAGE, lane], state[PURE_SPOT, lane]))
            tile[i, STAGE, lane] = place_of(x, table.scale)
    for lane in lanes(count):
        early, early_share = _row_of(table.readings, state[EARLIER, lane])
        late, late_share = _row_of(table.readings, state[LATER, lane])
        per_year = reciprocal(state[LATER, lane] - state[EARLIER, lane] + 1e-300)
        for i in range(2, len(tile) - 2):
            place = tile[i, STAGE, lane]
            total = total_at(table.totals, late, late_share, place) - total_at(
                table.totals, early, early_share, place
            )
            tile[i, SHAPE, lane] *= total * per_year


@formula
def _row_of(readings: Array, reading: float) -> tuple[int, float]:
    row = knot_before(readings, reading)
    return row, max((reading - readings[row]) / (readings[row + 1] - readings[row]), 0.0)


@routine
def _step(tile: Array, state: Array, count: int) -> None:
    if not _is_tile(tile):
        return
    for node in range(1, len(tile) - 1):
        i = unsigned(node)
        before = unsigned(node - 1)
        for lane in lanes(count):
            variance = state[VARIANCE, lane] * tile[i, SHAPE, lane]
            back = variance * tile[i, BACK, lane] + state[DRIFT, lane] * tile[i, DRIFT_BACK, lane]
            ahead = variance * tile[i, AHEAD, lane] + state[DRIFT, lane] * tile[i, DRIFT_AHEAD, lane]
            pivot = reciprocal(1.0 + back + ahead - back * tile[before, UPPER, lane])
            tile[i, PIVOT, lane] = pivot
            tile[i, LOWER, lane] = back * pivot
            tile[i, UPPER, lane] = ahead * pivot
            tile[i, STAGE, lane] = pivot * (tile[i, VALUES, lane] + back * tile[before, STAGE, lane])
    _substitute(tile, state, count, STAGE, STAGE_SLOPE)
    for node in range(1, len(tile) - 1):
        i = unsigned(node)
        before = unsigned(node - 1)
        for lane in lanes(count):
            start = tile[i, VALUES, lane]
            known = start + (1 - IMPLICIT) / IMPLICIT * (tile[i, STAGE, lane] - start)
            tile[i, STAGE, lane] = (
                tile[i, PIVOT, lane] * known + tile[i, LOWER, lane] * tile[before, STAGE, lane]
            )
    _substitute(tile, state, count, VALUES, SLOPE)


@formula
def _substitute(tile: Array, state: Array, count: int, row: int, payoff: int) -> None:
    """Back from the deepest node in the money, where exercise begins."""
    for node in range(len(tile) - 2, 0, -1):
        i = unsigned(node)
        after = unsigned(node + 1)
        for lane in lanes(count):
            held = tile[i, STAGE, lane] + tile[i, UPPER, lane] * tile[after, row, lane]
            exercised = state[payoff, lane] * tile[i, PRICES, lane] - state[payoff + 1, lane]
            tile[i, row, lane] = exercised if exercised > held else held


@routine
def _finish(tile: Array, lane: int, terms: Terms, ladder: Array, results: Array) -> None:
    for i in range(2, len(tile) - 2):
        value = tile[i, VALUES, lane]
        back = tile[i, BACK, lane] * (tile[i - 1, VALUES, lane] - value)
        ahead = tile[i, AHEAD, lane] * (tile[i + 1, VALUES, lane] - value)
        tile[i, LOWER, lane] = (
            terms.variance * (1.0 - terms.escrow / tile[i, PRICES, lane]) ** 2 * (back + ahead)
        )
    line = Line(
        tile[1:-1, PRICES, lane], tile[1:-1, VALUES, lane], tile[1:-1, STAGE, lane], tile[1:-1, PIVOT, lane]
    )
    read_results(line, tile[1:-1, LOWER, lane], terms, ladder, results)
