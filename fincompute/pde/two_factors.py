"""The equation of a price and its variance, under Heston or Bates, with a team for each option."""

import math

from fincompute.device.base import Device
from fincompute.device.jit import Array, routine
from fincompute.device.launch import TeamKernel
from fincompute.device.maths import exp
from fincompute.device.team import lanes, leads, sync
from fincompute.pde.events import apply_event, exercise_value
from fincompute.pde.jumps import set_crossings
from fincompute.pde.lines import (
    LADDER,
    Line,
    angles_of,
    cell_of,
    cubic,
    node_price,
    read_results,
    weights_at,
)
from fincompute.pde.planes import (
    AHEAD,
    BACK,
    CHANGE,
    DRIFT_AHEAD,
    DRIFT_BACK,
    FLOOR,
    PIVOTS,
    PLANES,
    PREMIUM,
    PRICE_ROWS,
    PRICES,
    RISE,
    VALUES,
    Grid,
    find_rates,
    set_moves,
    take_step,
)
from fincompute.pde.terms import Launch, Terms, slots_for, terms_of
from fincompute.pde.timeline import DIVIDEND, READING, Moment, moment_at, node_growth, step_from, steps_before
from fincompute.pde.variance_line import (
    ROWS,
    VARIANCES,
    Parameters,
    lay_out,
)

COARSEST_VARIANCE_CELLS = 9
TEAM_SIZE = 64


def solve_planes(device: Device, launch: Launch, cells: int, model: Parameters) -> Array:
    """With so many cells in the price on the coarsest grid, a multiple of four."""
    count = len(launch.terms)
    prices = (cells << launch.level) + 1
    columns = (COARSEST_VARIANCE_CELLS << launch.level) + 3
    crossings = (prices, prices - 1) if model.lam else (1, 1)
    shapes = [(PLANES, prices, columns), (PRICE_ROWS, prices), (ROWS, columns), crossings]
    slots = slots_for(device, count, sum(map(math.prod, shapes)))
    grids = Grid(*(device.scratch((slots, *shape)) for shape in shapes))
    results: Array = device.xp.empty((count, LADDER + len(launch.ladder)))
    _two_factors(device, count, launch, model, grids, results, slots=slots, team_size=TEAM_SIZE, resident=8)
    return results


@TeamKernel
def _two_factors(
    option: int, slot: int, launch: Launch, model: Parameters, grids: Grid, results: Array
) -> None:
    terms = terms_of(launch.terms[option])
    grid = Grid(grids.planes[slot], grids.across[slot], grids.along[slot], grids.crossings[slot])
    _lay_out(grid, terms)
    lay_out(grid.along, model, launch.events[terms.last_event, READING])
    escrow = 0.0
    jumps_set_for = -1.0
    for number in range(terms.last_event, terms.first_event - 1, -1):
        event = launch.events[number]
        moment = moment_at(event[READING], terms, launch.timeline)
        _pass_event(grid, terms, moment, event[DIVIDEND], number == terms.last_event)
        escrow += event[DIVIDEND] * exp(-moment.growth) if terms.escrow else 0.0
        for taken in range(steps_before(event, launch.level)):
            step = step_from(event, taken, launch.level, terms, launch.timeline)
            time = step.later - step.earlier
            at_nodes = escrow * node_growth(step, terms)
            if model.lam and at_nodes != jumps_set_for:
                jumps_set_for = at_nodes
                set_crossings(grid.crossings, grid.across[PRICES], at_nodes, terms, model)
            set_moves(grid.across, model, time, step.drift, at_nodes)
            for i in lanes(grid.across.shape[1]):
                payoff = exercise_value(grid.across[PRICES, i], terms, step.end)
                grid.across[FLOOR, i] = payoff if terms.is_american else -math.inf
            take_step(grid, model, time)
    _finish(grid, terms, model, launch.ladder, results[option])


@routine
def _lay_out(grid: Grid, terms: Terms) -> None:
    planes, across, _, _ = grid
    nodes = across.shape[1]
    start, pitch = angles_of(terms, nodes)
    for i in lanes(nodes):
        across[PRICES, i] = node_price(terms.spot, terms.centre, terms.core, start + i * pitch)
        for plane in range(PLANES):
            for j in range(planes.shape[2]):
                planes[plane, i, j] = 0.0
    sync()
    for node in lanes(nodes - 2):
        i = node + 1
        weights = weights_at(across[PRICES, i - 1], across[PRICES, i], across[PRICES, i + 1])
        across[BACK, i] = weights.back
        across[AHEAD, i] = weights.ahead
        across[DRIFT_BACK, i] = weights.drift_back
        across[DRIFT_AHEAD, i] = weights.drift_ahead


@routine
def _pass_event(grid: Grid, terms: Terms, moment: Moment, dividend: float, is_expiry: bool) -> None:
    planes = grid.planes
    for node in lanes(planes.shape[2] - 2):
        columns = planes[:, :, node + 1]
        line = Line(grid.across[PRICES], columns[VALUES], columns[RISE], columns[PIVOTS])
        apply_event(line, terms, moment, dividend, is_expiry)
        for i in range(planes.shape[1]):
            columns[PREMIUM, i] = 0.0
    sync()


@routine
def _finish(grid: Grid, terms: Terms, model: Parameters, ladder: Array, results: Array) -> None:
    """Read the line at today's variance."""
    planes, across, along, _ = grid
    set_moves(across, model, 1.0, 0.0, terms.escrow)
    find_rates(grid, model)
    columns = planes[:, :, 0]
    variances = along[VARIANCES, 1:-1]
    first = cell_of(model.v0, variances, 0) - 1
    for i in lanes(planes.shape[1]):
        columns[VALUES, i] = cubic(model.v0, variances, planes[VALUES, i, 1:-1], first)
        columns[CHANGE, i] = cubic(model.v0, variances, planes[RISE, i, 1:-1], first)
    sync()
    if leads():
        line = Line(across[PRICES], columns[VALUES], columns[RISE], columns[PIVOTS])
        read_results(line, columns[CHANGE], terms, ladder, results)
