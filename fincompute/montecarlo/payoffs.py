"""Statistics of a tile of paths, and what a claim pays on them."""

import math
from typing import NamedTuple

from fincompute.device.jit import Array, formula, routine
from fincompute.device.philox import random_words, uniform
from fincompute.device.precision import Real, exp, log
from fincompute.device.team import lanes
from fincompute.models.model import Key
from fincompute.montecarlo.draws import EXTREME_STREAM, TILE

FINAL, AVERAGE, GEOMETRIC_AVERAGE, EXTREME, RANGE, FUNCTION, KNOCK_OUT, KNOCK_IN = range(8)


class Claim(NamedTuple):
    """With d = sign (statistic - strike), it pays slope max(d, floor), and `cash` if d is above 0."""

    sign: float
    strike: float
    floor: float = 0.0
    slope: float = 1.0
    cash: float = 0.0
    rebate: float = 0.0
    """What it pays in place of that, if a barrier makes it void."""


class Paths(NamedTuple):
    """A tile's paths as one contract sees them. The arrays have a row a date, and a column a path."""

    log_returns: Array
    variances: Array
    """Of the Brownian motion so far. It has no rows unless the watch is continuous."""
    rows: Array
    """The contract's dates."""
    spot: Real
    bump: Real
    """A factor on every price. It is kept apart from the spot, where rounding would spoil a gamma."""


class Levels(NamedTuple):
    expiry_row: int
    side: int
    log_barrier: float
    """ln(barrier / spot)."""


@formula
def payout(statistic: Real, claim: Claim) -> Real:
    real = type(statistic)
    distance = claim.sign * (statistic - claim.strike)
    linear = claim.slope * (claim.floor if distance < claim.floor else distance)
    return linear + (claim.cash if distance > real(0) else real(0))


@formula
def read_claim(fields: Array) -> Claim:
    return Claim(fields[0], fields[1], fields[2], fields[3], fields[4], fields[5])


@routine
def pay(fields: Array, statistics: Array, alive: Array, out: Array) -> None:
    claim, one = read_claim(fields), out.dtype.type(1)
    for i in lanes(TILE):
        out[i] = alive[i] * payout(statistics[i], claim) + (one - alive[i]) * claim.rebate


@routine
def extrapolate(coarse: Array, fine: Array) -> None:
    """Richardson's rule, path by path. Unless the vol is constant, a bridge errs in step with its length."""
    for i in lanes(TILE):
        fine[i] += fine[i] - coarse[i]


@routine
def fill(row: Array, value: float) -> None:
    cast = row.dtype.type(value)
    for i in lanes(TILE):
        row[i] = cast


@routine
def add_prices(log_returns: Array, spot: Real, factor: Real, out: Array) -> None:
    for i in lanes(TILE):
        out[i] += factor * (spot * exp(log_returns[i]))


@routine
def mean_log_return(paths: Paths, out: Array) -> None:
    weight = out.dtype.type(1) / out.dtype.type(len(paths.rows))
    for row in paths.rows:
        log_returns = paths.log_returns[row]
        for i in lanes(TILE):
            out[i] += weight * log_returns[i]


@routine
def extreme_log_return(paths: Paths, side: Real, key: Key, out: Array) -> None:
    """Between dates, the extreme of a Brownian bridge is drawn from its own law."""
    real = out.dtype.type
    for date, row in enumerate(paths.rows):
        after = paths.log_returns[row]
        if len(paths.variances) == 0:
            for i in lanes(TILE):
                out[i] = side * max(side * out[i], side * after[i])
        else:
            earlier = paths.rows[date - 1] if date else 0
            before, spent, total = paths.log_returns[earlier], paths.variances[earlier], paths.variances[row]
            for i in lanes(TILE):
                word = random_words(key.seed, key.first_path + i, row, key.stream + EXTREME_STREAM)[0]
                move = after[i] - before[i]
                reach = math.sqrt(move * move - real(2) * (total[i] - spent[i]) * log(uniform(real, word)))
                out[i] = side * max(side * out[i], real(0.5) * (side * (before[i] + after[i]) + reach))


@routine
def survival(paths: Paths, side: Real, level: Real, out: Array) -> None:
    """The chance that the log return stays short of the level, given its values on the dates."""
    real = out.dtype.type
    fill(out, 1.0 if side * level > 0 else 0.0)
    for date, row in enumerate(paths.rows):
        after = paths.log_returns[row]
        if len(paths.variances) == 0:
            for i in lanes(TILE):
                out[i] *= real(side * (level - after[i]) > real(0))
        else:
            earlier = paths.rows[date - 1] if date else 0
            before, spent, total = paths.log_returns[earlier], paths.variances[earlier], paths.variances[row]
            for i in lanes(TILE):
                room = (level - before[i]) * (level - after[i])
                missed = real(1) - exp(real(-2) * room / (total[i] - spent[i]))
                out[i] *= missed if room > real(0) else real(0)


@routine
def list_prices(paths: Paths, spare: Array, out: Array) -> None:
    """The prices on the dates, with a row a path, as a user's function wants them."""
    for date, row in enumerate(paths.rows):
        fill(spare, 0.0)
        add_prices(paths.log_returns[row], paths.spot, paths.bump, spare)
        for i in lanes(TILE):
            out[i, date] = spare[i]


@routine
def observe(statistic: int, paths: Paths, terms: Levels, key: Key, out: Array, alive: Array) -> None:
    """Set `out` to each path's statistic, and `alive` to the chance that its option is in force."""
    real = out.dtype.type
    side, final = real(terms.side), paths.log_returns[terms.expiry_row]
    fill(out, 0.0)
    if statistic == AVERAGE:
        for row in paths.rows:
            add_prices(paths.log_returns[row], paths.spot, real(1), out)
        for i in lanes(TILE):
            out[i] = paths.bump * (out[i] / real(len(paths.rows)))
    elif statistic == GEOMETRIC_AVERAGE:
        fill(alive, 0.0)  # until it is set below, this row is spare
        mean_log_return(paths, alive)
        add_prices(alive, paths.spot, paths.bump, out)
    elif statistic in (EXTREME, RANGE):
        fill(alive, 0.0)
        extreme_log_return(paths, side, key, alive)
        add_prices(alive, paths.spot, paths.bump * (side if statistic == RANGE else real(1)), out)
        if statistic == RANGE:
            add_prices(final, paths.spot, -side * paths.bump, out)
    else:
        add_prices(final, paths.spot, paths.bump, out)

    if statistic < KNOCK_OUT:
        fill(alive, 1.0)
    else:
        survival(paths, side, real(terms.log_barrier) - log(paths.bump), alive)
        if statistic == KNOCK_IN:
            for i in lanes(TILE):
                alive[i] = real(1) - alive[i]
