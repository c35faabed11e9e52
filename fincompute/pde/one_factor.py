"""The equation of one diffusing price, with a lane of a team for each option.

A step is a two-stage implicit Runge-Kutta step, which is of second order and damps what a kink leaves behind.
Its stages share one tridiagonal matrix. Each holds an American option above its payoff exactly, by Brennan
and Schwartz's (1977) sweep.
"""

import math

from fincompute.device.base import Device
from fincompute.device.jit import Array, formula, on_gpu, routine
from fincompute.device.launch import TeamKernel
from fincompute.device.maths import exp, reciprocal
from fincompute.device.team import lanes, unsigned
from fincompute.pde.events import apply_event
from fincompute.pde.lines import LADDER, Line, angles_of, leverage_at, node_price, read_results, weights_at
from fincompute.pde.local_table import LocalTable, place_of, row_of, total_at
from fincompute.pde.terms import Launch, Terms, slots_for, terms_of
from fincompute.pde.timeline import DIVIDEND, READING, Step, moment_at, node_growth, step_from, steps_before

WIDTH = 32
"""The options of a tile, which a team solves together."""
FEWEST_ABREAST = 3
"""A launch of fewer has a tile of its own width, which spares the caches."""
IMPLICIT = 1 - math.sqrt(0.5)
"""The share of a step that each stage takes implicitly."""
NEVER = 1e300
"""A strike at which nobody exercises."""

ROWS = 12
PRICES, VALUES, START, FLOOR, PIVOT, LOWER, UPPER, SHAPE, BACK, AHEAD, DRIFT_BACK, DRIFT_AHEAD = range(ROWS)
"""A tile's rows, by node, row and lane. The first and the last node are zeros that pad the sweeps.

They are a line's; the values as a step starts; what exercise pays; the factors of a step's matrix; the
variance over the lane's own; and a node's `Weights`.
"""
VARIANCE, DRIFT, SLOPE, OFFSET, STAGE_SLOPE, STAGE_OFFSET, EVENT, LEFT, ESCROW, IDLE = range(10)
"""A lane's state.

It is a stage's variance and drift; what exercise pays at the step's end, and at its first stage's; the event
last passed, and the steps left to the next; what the dividends passed take from today's spot; and whether it
has finished.
"""
ANGLE, PITCH, SPOT, CENTRE, CORE = range(10, FIELDS := 15)
"""And where its nodes lie."""


def solve_tiles(device: Device, launch: Launch, cells: int, table: LocalTable) -> Array:
    """With so many cells on the coarsest grid."""
    tiles = -(-len(launch.terms) // WIDTH)
    width = len(launch.terms) if len(launch.terms) < FEWEST_ABREAST else WIDTH
    shape = ((cells << launch.level) + 3, ROWS, width)
    slots = slots_for(device, tiles, math.prod(shape))
    results: Array = device.xp.empty((len(launch.terms), LADDER + len(launch.ladder)))
    scratch = (device.scratch((slots, *shape)), device.shared_scratch(slots, (FIELDS, WIDTH)))
    _one_factor(device, tiles, launch, table, *scratch, results, slots=slots, team_size=WIDTH, resident=16)
    return results


@TeamKernel
def _one_factor(
    item: int, slot: int, launch: Launch, table: LocalTable, tiles: Array, states: Array, results: Array
) -> None:
    tile = tiles[slot]
    state = states[slot]
    first = item * WIDTH
    count = min(WIDTH, len(launch.terms) - first)
    _lay_out(tile, state, launch.terms[first : first + count])
    for _ in range(launch.steps[first + count - 1] << launch.level):
        for lane in lanes(count):
            _plan_step(tile, state, lane, terms_of(launch.terms[first + lane]), launch, table)
        _step(tile, state, count)
    for lane in lanes(count):
        _finish(tile, lane, terms_of(launch.terms[first + lane]), launch.ladder, results[first + lane])


@formula
def _is_wide(tile: Array) -> bool:
    """Behind this test the compiler knows that rows do not overlap, and vectorises freely."""
    return bool(tile.shape[1] == ROWS and tile.shape[2] == WIDTH)


@routine
def _lay_out(tile: Array, state: Array, rows: Array) -> None:
    nodes = len(tile) - 2
    count = len(rows)
    for lane in lanes(count):
        terms = terms_of(rows[lane])
        for row in range(ROWS):
            for i in (0, 1, nodes, nodes + 1):
                tile[i, row, lane] = 0.0
        state[ANGLE, lane], state[PITCH, lane] = angles_of(terms, nodes)
        state[SPOT, lane] = terms.spot
        state[CENTRE, lane] = terms.centre
        state[CORE, lane] = terms.core
        state[EVENT, lane] = terms.last_event + 1
        state[LEFT, lane] = state[ESCROW, lane] = 0.0
    for i in range(1, nodes + 1):
        for lane in lanes(count):
            angle = state[ANGLE, lane] + (i - 1) * state[PITCH, lane]
            price = node_price(state[SPOT, lane], state[CENTRE, lane], state[CORE, lane], angle)
            tile[i, PRICES, lane] = price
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
def _plan_step(tile: Array, state: Array, lane: int, terms: Terms, launch: Launch, table: LocalTable) -> None:
    """Pass the events that a lane has come to, and set its next step. A lane that has finished idles."""
    own = state[:, lane]
    rows = tile[1:-1, :, lane]
    line = Line(rows[:, PRICES], rows[:, VALUES], rows[:, START], rows[:, PIVOT])
    while own[LEFT] == 0 and own[EVENT] > terms.first_event:
        own[EVENT] -= 1
        event = launch.events[int(own[EVENT])]
        moment = moment_at(event[READING], terms, launch.timeline)
        apply_event(line, terms, moment, event[DIVIDEND], own[EVENT] == terms.last_event)
        own[LEFT] = steps_before(event, launch.level)
        own[ESCROW] += event[DIVIDEND] * exp(-moment.growth) if terms.escrow else 0.0

    own[VARIANCE] = own[DRIFT] = own[SLOPE] = own[STAGE_SLOPE] = 0.0
    own[OFFSET] = own[STAGE_OFFSET] = NEVER
    own[IDLE] = own[LEFT] == 0
    if own[IDLE]:
        return
    event = launch.events[int(own[EVENT])]
    taken = steps_before(event, launch.level) - int(own[LEFT])
    own[LEFT] -= 1
    step = step_from(event, taken, launch.level, terms, launch.timeline)
    own[VARIANCE] = IMPLICIT * terms.variance * (1.0 if table.scale else step.later - step.earlier)
    own[DRIFT] = IMPLICIT * step.drift
    if table.scale:
        _set_local_variance(line.prices, rows[:, SHAPE], own[ESCROW], step, terms, table)
    elif own[ESCROW] and (taken == 0 or terms.side):
        escrow = own[ESCROW] * node_growth(step, terms)
        for i in range(len(rows)):
            rows[i, SHAPE] = leverage_at(line.prices[i], escrow) ** 2
    if terms.is_american:
        start = terms.sign * (1.0 - IMPLICIT) * step.start.discount
        end = terms.sign * step.end.discount
        own[SLOPE] = end * step.end.frame
        own[OFFSET] = end * terms.strike
        own[STAGE_SLOPE] = start * step.start.frame + IMPLICIT * own[SLOPE]
        own[STAGE_OFFSET] = start * terms.strike + IMPLICIT * own[OFFSET]


@routine
def _set_local_variance(
    prices: Array, variances: Array, escrow: float, step: Step, terms: Terms, table: LocalTable
) -> None:
    """Over the whole step. The surface is that of the price less the dividends to come."""
    growth = node_growth(step, terms)
    escrow *= growth
    forward = (terms.spot - terms.escrow) * growth
    early = row_of(table, step.earlier)
    late = row_of(table, step.later)
    for i in range(len(prices)):
        leverage = leverage_at(prices[i], escrow) if escrow else 1.0
        place = place_of(prices[i] * leverage, forward, table.scale)
        variance = total_at(table.totals, late, place) - total_at(table.totals, early, place)
        variances[i] = leverage**2 * variance


@formula
def _eliminate(
    tile: Array, state: Array, i: int, lane: int, upper: float, value: float
) -> tuple[float, float]:
    """Factor a node's row, for the first stage. It takes, and gives, the `UPPER` and `VALUES` of a node."""
    variance = state[VARIANCE, lane] * tile[i, SHAPE, lane]
    back = variance * tile[i, BACK, lane] + state[DRIFT, lane] * tile[i, DRIFT_BACK, lane]
    ahead = variance * tile[i, AHEAD, lane] + state[DRIFT, lane] * tile[i, DRIFT_AHEAD, lane]
    pivot = reciprocal(1.0 + back + ahead - back * upper)
    tile[i, PIVOT, lane] = pivot
    tile[i, LOWER, lane] = back * pivot
    tile[i, UPPER, lane] = upper = ahead * pivot
    tile[i, START, lane] = start = tile[i, VALUES, lane]
    tile[i, VALUES, lane] = value = pivot * (start + back * value)
    tile[i, FLOOR, lane] = state[STAGE_SLOPE, lane] * tile[i, PRICES, lane] - state[STAGE_OFFSET, lane]
    return upper, value


@formula
def _eliminate_again(tile: Array, state: Array, i: int, lane: int, value: float) -> float:
    """For the second stage."""
    start = tile[i, START, lane]
    known = start + (1 - IMPLICIT) / IMPLICIT * (tile[i, VALUES, lane] - start)
    carried: float = tile[i, LOWER, lane] * value + tile[i, PIVOT, lane] * known
    tile[i, VALUES, lane] = carried
    tile[i, FLOOR, lane] = state[SLOPE, lane] * tile[i, PRICES, lane] - state[OFFSET, lane]
    return carried


@formula
def _substitute(tile: Array, i: int, lane: int, value: float) -> float:
    """From the value at the next node. This sweep starts deepest in the money, where exercise begins."""
    held = tile[i, VALUES, lane] + tile[i, UPPER, lane] * value
    best: float = max(held, tile[i, FLOOR, lane])
    tile[i, VALUES, lane] = best
    return best


@routine
def _step_each(tile: Array, state: Array, count: int) -> None:
    """A lane at a time, so that a sweep carries its values in registers."""
    for lane in lanes(count):
        if state[IDLE, lane]:
            continue
        upper = value = 0.0
        for node in range(1, len(tile) - 1):
            upper, value = _eliminate(tile, state, unsigned(node), lane, upper, value)
        _substitute_lane(tile, lane)
        value = 0.0
        for node in range(1, len(tile) - 1):
            value = _eliminate_again(tile, state, unsigned(node), lane, value)
        _substitute_lane(tile, lane)


@routine
def _substitute_lane(tile: Array, lane: int) -> None:
    value = 0.0
    for node in range(len(tile) - 2, 0, -1):
        value = _substitute(tile, unsigned(node), lane, value)


@on_gpu(_step_each)
@routine
def _step(tile: Array, state: Array, count: int) -> None:
    """A node at a time, across the lanes, if there are enough to gain by vectors."""
    if not _is_wide(tile):
        _step_each(tile, state, count)
        return
    for node in range(1, len(tile) - 1):
        before = tile[unsigned(node - 1)]
        for lane in lanes(count):
            _eliminate(tile, state, unsigned(node), lane, before[UPPER, lane], before[VALUES, lane])
    _substitute_lanes(tile, count)
    for node in range(1, len(tile) - 1):
        for lane in lanes(count):
            _eliminate_again(tile, state, unsigned(node), lane, tile[unsigned(node - 1), VALUES, lane])
    _substitute_lanes(tile, count)


@routine
def _substitute_lanes(tile: Array, count: int) -> None:
    """It reads only the tile, since a loop that runs backwards does not vectorise if arrays may overlap."""
    if not _is_wide(tile):
        return
    for node in range(len(tile) - 2, 0, -1):
        for lane in lanes(count):
            _substitute(tile, unsigned(node), lane, tile[unsigned(node + 1), VALUES, lane])


@routine
def _finish(tile: Array, lane: int, terms: Terms, ladder: Array, results: Array) -> None:
    rows = tile[1:-1, :, lane]
    line = Line(rows[:, PRICES], rows[:, VALUES], rows[:, START], rows[:, PIVOT])
    decays = rows[:, LOWER]
    for i in range(1, len(rows) - 1):
        back = rows[i, BACK] * (line.values[i - 1] - line.values[i])
        ahead = rows[i, AHEAD] * (line.values[i + 1] - line.values[i])
        decays[i] = terms.variance * leverage_at(line.prices[i], terms.escrow) ** 2 * (back + ahead)
    read_results(line, decays, terms, ladder, results)
