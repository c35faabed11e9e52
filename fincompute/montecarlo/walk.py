"""The two loops around a model's step, which carry a tile of paths from now to its last date.

A CPU takes each step over whole rows, which vectorise. A GPU thread keeps its lane in registers.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from fincompute.device.jit import Array, formula, routine
from fincompute.device.normals import Four
from fincompute.device.precision import Real
from fincompute.device.team import lanes, unsigned
from fincompute.models.model import REJECTED, Key, PathStep, Reals, no_variate
from fincompute.montecarlo.columns import (
    HALF,
    QUARTER,
    TILE,
    column_reader,
    column_writer,
    tuple_of,
    write_lane,
)
from fincompute.montecarlo.draws import (
    MODEL_STREAM,
    bridge_lane,
    bridge_row,
    draw_lane,
    draw_outline,
    draw_row,
    for_asset,
    with_draw,
)
from fincompute.montecarlo.scratch import TileRows, fill
from fincompute.montecarlo.sobol import Bridge
from fincompute.montecarlo.tables import cell_fetcher, cell_of, entry_reader, place_of

STEP = -1
"""The `hooks` task of a step over rows. Further kinds of step count down, and payoff functions up from 0."""


class Steps(NamedTuple):
    """The assets' models on the time grid. A scenario is those models or, for a vega, bumped copies."""

    constants: Array
    """By scenario, asset and step: the model's row."""
    start_states: Array
    """By asset, member of the state and scenario."""
    dates: Array
    """The date at which each step ends, or 0 if no contract looks at it."""
    drifts: Array
    """By scenario, asset and date: what to add to the state's x for ln(price / spot)."""


Walk: TypeAlias = Callable[[Any, Key, bool, Steps, Bridge, TileRows], None]
"""`(hooks, key, mirrored, steps, bridge, tile)` fills the log returns and variances of each date after 0."""


@formula
def variate_key(tile_key: Key, step: int, column: int) -> Key:
    return Key(tile_key.seed, tile_key.path + column, step, tile_key.stream + MODEL_STREAM)


def until_accepted(variate: Callable[..., Real]) -> Callable[..., Real]:
    """A formula that gives a `PathStep.variate`, from what its first attempt gave."""

    @formula
    def accepted(value: Real, z: Real, row: Array, key: Key) -> Real:
        attempt = 0
        while value == type(z)(REJECTED):
            attempt += 1
            value = variate(z, attempt, row, key)
        return value

    return accepted


@cache
def step_of(model: Any, driven: bool) -> PathStep:
    """The model's step or, if it is `driven`, one whose first normal is the move of the price's own."""
    step: PathStep = model.path_step
    if not (driven and step.driver):
        return step
    advance = step.advance
    split = step.driver.split

    @formula
    def advance_driven(state: Reals, normals: Reals, variate: Any, constants: Any) -> tuple[Reals, Real]:
        return advance(state, split(state, normals, variate, constants), variate, constants)

    return step._replace(advance=advance_driven, normals=step.driver.normals)


@cache
def step_over_rows(model: type, driven: bool) -> Callable[[Key, Array, Array, Array], None]:
    """A routine of `(key, row, normals, state)` that takes step number `key.draw`."""
    advance, read_constants, width, factors, _, variate, tabled, _ = step_of(model, driven)
    read_state = column_reader(width)
    write_state = column_writer(width)
    read_normals = column_reader(factors)
    accepted = until_accepted(variate)
    has_variate = variate is not no_variate
    fetch_cells = cell_fetcher(tabled)
    read_entries = entry_reader(tabled)

    def step_by_table(_key: Key, row: Array, normals: Array, state: Array) -> None:
        cells = state[width:].reshape(-1)
        places = variances = state[width + 2 * tabled]
        fetch_cells(row, state[0], places, cells)
        constants = read_constants(row)
        for i in lanes(TILE):
            entries = read_entries((cells, 2 * tabled * i), places[i])
            after, variance = advance(read_state(state, i), read_normals(normals, i), entries, constants)
            write_state(state, i, after)
            variances[i] = variance

    def step_by_variate(key: Key, row: Array, normals: Array, state: Array) -> None:
        # They share a row: each path's variate is read just before its variance is written.
        variates = state[width]
        variances = state[width]
        if has_variate:
            z = normals[factors - 1]
            any_rejected = False
            for i in lanes(TILE):
                variates[i] = variate(z[i], 0, row, variate_key(key, key.draw, i))
                any_rejected |= variates[i] < 0
            if any_rejected:  # this loop alone is not vectorised
                for i in lanes(TILE):
                    variates[i] = accepted(variates[i], z[i], row, variate_key(key, key.draw, i))
        constants = read_constants(row)
        for i in lanes(TILE):
            after, variance = advance(read_state(state, i), read_normals(normals, i), variates[i], constants)
            write_state(state, i, after)
            variances[i] = variance

    step_rows = step_by_table if tabled else step_by_variate
    # Cached code of one name could be linked for another's.
    step_rows.__qualname__ = f"{'driven_' * driven}step_{model.__name__}"
    return routine(step_rows)


@routine
def keep(values: Array, added: Real, out: Array) -> None:
    for i in lanes(TILE):
        out[i] = values[i] + added


@formula
def draw_step(key: Key, step: int, mirrored: bool, bridge: Bridge, outline: Array, normals: Array) -> None:
    """Fill a step's normals, which are by asset and factor."""
    assets, factors, _ = normals.shape
    for asset in range(assets):
        for factor in range(factors):
            draw = with_draw(for_asset(key, asset), step * factors + factor)
            if len(outline):
                rest = outline[bridge.segments[step], asset * factors + factor]
                bridge_row(draw, bridge.turns[step], rest, normals[asset, factor])
            else:
                draw_row(draw, mirrored, normals[asset, factor])


@formula
def start_rows(key: Key, steps: Steps, bridge: Bridge, tile: TileRows) -> None:
    """Set every path's state to today's, and draw any outline."""
    assets, members, scenarios = steps.start_states.shape
    for scenario in range(scenarios):
        for asset in range(assets):
            for member in range(members):
                fill(tile.state[scenario, asset, member], steps.start_states[asset, member, scenario])
    draw_outline(key, bridge, tile.normals[0, 0], tile.outline)


@formula
def keep_date(state: Array, steps: Steps, place: tuple[int, int, int], tile: TileRows) -> None:
    """Store what contracts see of a step's end, if it is a date. The place is a scenario, asset and date."""
    if 0 < place[2] < tile.log_returns.shape[2]:
        keep(state[0], steps.drifts[place], tile.log_returns[place])
    if tile.variances.shape[2]:
        keep(state[-1], state.dtype.type(0), tile.variances[place])


@formula
def walk_over_rows(
    hooks: Any, key: Key, mirrored: bool, steps: Steps, bridge: Bridge, tile: TileRows
) -> None:
    """All scenarios share each step's normals. The model is behind `hooks`, so this compiles only once."""
    start_rows(key, steps, bridge, tile)
    for step, date in enumerate(steps.dates):
        draw_step(key, step, mirrored, bridge, tile.outline, tile.normals)
        for scenario in range(len(tile.state)):
            state = tile.state[scenario, 0]
            hooks(STEP, with_draw(key, step), steps.constants[scenario, 0, step], tile.normals[0], state)
            keep_date(state, steps, (scenario, 0, date), tile)


@formula
def _draw_factor(factor: int, source: tuple[Array, Key, bool], lane: int) -> Four:
    like, key, mirrored = source
    return draw_lane(like.dtype.type, with_draw(key, key.draw + factor), mirrored, lane)


@formula
def _bridge_factor(factor: int, source: tuple[tuple[Four, ...], Array, Array], lane: int) -> Four:
    normals, turn, rests = source
    return bridge_lane(normals[factor], turn, rests[unsigned(factor)], lane)


@cache
def step_in_registers(model: type, driven: bool) -> Callable[..., tuple[Four, Four]]:
    """A formula of `(states, normals, row, key, lane)` that takes a lane's paths through step `key.draw`.

    The normals are by factor and path. It gives the next states, and the variances of the moves.
    """
    advance, read_constants, _, factors, _, variate, tabled, _ = step_of(model, driven)
    read_normals = column_reader(factors)
    accepted = until_accepted(variate)
    read_entries = entry_reader(tabled)

    @formula
    def move_by_variate(state: Reals, normals: Reals, row: Array, key: Key) -> tuple[Reals, Real]:
        z = normals[-1]
        return advance(state, normals, accepted(variate(z, 0, row, key), z, row, key), read_constants(row))

    @formula
    def move_by_table(state: Reals, normals: Reals, row: Array, _key: Key) -> tuple[Reals, Real]:
        place = place_of(state[0], row[0])
        entries = read_entries((row, cell_of(place, tabled)), place)
        return advance(state, normals, entries, read_constants(row))

    move = move_by_table if tabled else move_by_variate

    @formula
    def move_lane(states: Four, z: tuple[Four, ...], row: Array, key: Key, lane: int) -> tuple[Four, Four]:
        a, b, c, d = states
        step = key.draw
        a, variance_a = move(a, read_normals(z, 0), row, variate_key(key, step, lane))
        b, variance_b = move(b, read_normals(z, 1), row, variate_key(key, step, lane + QUARTER))
        c, variance_c = move(c, read_normals(z, 2), row, variate_key(key, step, lane + HALF))
        d, variance_d = move(d, read_normals(z, 3), row, variate_key(key, step, lane + HALF + QUARTER))
        return (a, b, c, d), (variance_a, variance_b, variance_c, variance_d)

    return move_lane


@formula
def keep_lane(
    states: Four, variances: Four, steps: Steps, place: tuple[int, int, int], tile: TileRows, lane: int
) -> None:
    """A lane of `keep_date`."""
    a, b, c, d = states
    drift = steps.drifts[place]
    write_lane(tile.log_returns[place], lane, (a[0] + drift, b[0] + drift, c[0] + drift, d[0] + drift))
    if tile.variances.shape[2]:
        write_lane(tile.variances[place], lane, variances)


@cache
def walk_in_registers(model: type) -> Walk:
    """Only dates are stored. Each scenario draws its normals again, which is cheaper than keeping them."""
    path_step = step_of(model, False)
    factors = path_step.normals
    read_state = column_reader(path_step.state_width)
    draw_factors = tuple_of(factors, _draw_factor)
    bridge_factors = tuple_of(factors, _bridge_factor)
    move_lane = step_in_registers(model, False)

    @formula
    def carry(
        key: Key, mirrored: bool, steps: Steps, bridge: Bridge, tile: TileRows, scenario: int, lane: int
    ) -> None:
        """Take a lane's four paths through every step."""
        start = read_state(steps.start_states[0], scenario)
        states = start, start, start, start
        for step in range(len(steps.dates)):
            row = steps.constants[unsigned(scenario), 0, unsigned(step)]
            date = steps.dates[unsigned(step)]
            z = draw_factors((row, with_draw(key, step * factors), mirrored), lane)
            if len(tile.outline):
                rests = tile.outline[unsigned(bridge.segments[unsigned(step)])]
                z = bridge_factors((z, bridge.turns[unsigned(step)], rests), lane)
            states, variances = move_lane(states, z, row, with_draw(key, step), lane)
            if date:
                keep_lane(
                    states, variances, steps, (unsigned(scenario), unsigned(0), unsigned(date)), tile, lane
                )

    @formula
    def walk(_hooks: Any, key: Key, mirrored: bool, steps: Steps, bridge: Bridge, tile: TileRows) -> None:
        for scenario in range(np.int32(len(steps.drifts))):
            draw_outline(key, bridge, tile.normals[0, 0], tile.outline)
            for lane in lanes(QUARTER):
                carry(key, mirrored, steps, bridge, tile, scenario, lane)

    return walk
