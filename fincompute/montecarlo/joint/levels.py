"""From the assets' paths to the one level a date that a contract watches: their best, worst or basket."""

import math
from typing import Any, NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula, routine
from fincompute.device.precision import exp, log, quotient, sqrt
from fincompute.device.team import lanes, unsigned
from fincompute.models.model import Key
from fincompute.montecarlo.columns import TILE
from fincompute.montecarlo.joint.rows import BASKET, BEST, EACH, GEOMETRIC, WORST, JointRows, Levels
from fincompute.montecarlo.scratch import TileRows, fill
from fincompute.montecarlo.valuing import Payoffs, UnderlyingRows, observe_view, read_group


class Mix(NamedTuple):
    """The assets in one view."""

    log_returns: Array
    variances: Array
    scenarios: Array
    weights: Array


@formula
def _place(mix: Mix, asset: int, date: int) -> tuple[int, int, int]:
    return unsigned(mix.scenarios[unsigned(asset)]), unsigned(asset), date


@routine
def lead(mix: Mix, date: int, is_best: bool, level: Array, variance: Array) -> None:
    """The best or the worst, and the variance of whichever asset that is."""
    side = level.dtype.type(1 if is_best else -1)
    fill(level, -side * math.inf)
    for asset in range(np.int32(len(mix.weights))):
        offset = mix.weights[asset]
        if abs(offset) < math.inf:
            own = mix.log_returns[_place(mix, asset, date)]
            if len(variance):
                own_variance = mix.variances[_place(mix, asset, date)]
                for i in lanes(TILE):
                    overtakes = side * (own[i] + offset) > side * level[i]
                    level[i] = own[i] + offset if overtakes else level[i]
                    variance[i] = own_variance[i] if overtakes else variance[i]
            else:
                for i in lanes(TILE):
                    level[i] = side * max(side * level[i], side * (own[i] + offset))


@routine
def add_up(mix: Mix, date: int, form: int, parts: Array, level: Array) -> None:
    """A weighted sum. It leaves each asset's part of the sum in `parts`."""
    real = level.dtype.type
    fill(level, 0.0)
    for asset in range(np.int32(len(mix.weights))):
        weight = mix.weights[asset]
        own = mix.log_returns[_place(mix, asset, date)]
        part = parts[asset]
        if form == GEOMETRIC:
            for i in lanes(TILE):
                level[i] += weight * own[i]
        elif weight:
            today = real(0) if form == BASKET else weight
            for i in lanes(TILE):
                part[i] = weight * exp(own[i])
                level[i] += part[i] - today


@routine
def add_variances(mix: Mix, date: int, mixing: Array, parts: Array, spare: Array, variance: Array) -> None:
    """That of the sum of these parts, from its loading on each independent Brownian motion."""
    assets = np.int32(len(mix.weights))
    fill(variance, 0.0)
    for asset in range(assets):
        own = mix.variances[_place(mix, asset, date)]
        for i in lanes(TILE):
            parts[asset, i] *= sqrt(own[i])
    for source in range(assets):
        fill(spare, 0.0)
        for asset in range(assets):
            loading = mixing[mix.scenarios[asset], asset, source]
            if loading and mix.weights[asset]:
                for i in lanes(TILE):
                    spare[i] += loading * parts[asset, i]
        for i in lanes(TILE):
            variance[i] += spare[i] * spare[i]


@routine
def take_logs(level: Array, variance: Array) -> None:
    for i in lanes(len(variance)):
        variance[i] = quotient(variance[i], level[i] * level[i])
    for i in lanes(TILE):
        level[i] = log(level[i])


@routine
def list_assets(mix: Mix, fixings: Array, dates: Array, out: Array) -> None:
    """Fill `JointRows.listed`."""
    assets = len(mix.weights)
    past = len(fixings) // assets
    count = past + len(dates)
    for i in lanes(TILE):
        for asset in range(assets):
            for number in range(past):
                out[i * count + number, asset] = fixings[number * assets + asset]
            for number in range(len(dates)):
                log_return = mix.log_returns[mix.scenarios[asset], asset, dates[number], i]
                out[i * count + past + number, asset] = mix.weights[asset] * exp(log_return)


@formula
def observe_level(
    hooks: Any,
    key: Key,
    levels: Levels,
    payoffs: Payoffs,
    place: tuple[int, int],
    tile: TileRows,
    rows: JointRows,
) -> None:
    """Fill the tile's `statistics` and `alive`, for the group and the view at that place."""
    number, view = place
    group = read_group(payoffs.groups[number])
    form = levels.forms[place]
    first_date, first_fixing = levels.starts[number, 0], levels.starts[number, 1]
    end_date, end_fixing = levels.starts[number + 1, 0], levels.starts[number + 1, 1]
    log_returns = rows.levels[0]
    variances = rows.levels[-1]
    fill(log_returns[0], 0.0)
    fill(variances[0], 0.0)
    mix = Mix(tile.log_returns, tile.variances, levels.scenarios[view], levels.weights[place])
    if form == EACH:
        dates = payoffs.dates[group.first_date : group.end_date]
        list_assets(mix, levels.fixings[first_fixing:end_fixing], dates, rows.listed)
    is_repeat = levels.repeats[place] != 0
    for entry in range(end_date if is_repeat else first_date, end_date):
        date = unsigned(levels.dates[entry])
        level = log_returns[date]
        variance = variances[date][: TILE if group.continuous and form != GEOMETRIC else 0]
        if form in (BEST, WORST):
            lead(mix, date, form == BEST, level, variance)
        elif form == EACH:
            fill(level, 0.0)
        else:
            add_up(mix, date, form, rows.by_asset, level)
            if len(variance):
                add_variances(mix, date, levels.mixing, rows.by_asset, tile.spare[0], variance)
            if form == BASKET:
                take_logs(level, variance)
    watched = UnderlyingRows(
        key, log_returns, variances, levels.bumps[place], levels.sizes[number], is_repeat, rows.listed
    )
    observe_view(hooks, watched, payoffs, number, view, tile)
