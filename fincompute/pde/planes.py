"""A step back in time, of values by price and variance.

It is in 't Hout and Welfert's modified Craig-Sneyd scheme, which solves along one direction at a time,
with a lane for each line of the grid. The correlation's term and the jumps are explicit.

Exercise adds a premium to the equation. The solve along the variances takes the last step's, as in Ikonen and
Toivanen's splitting, and that along the prices finds the new one exactly, by Brennan and Schwartz's sweep.
"""

from typing import NamedTuple

from fincompute.device.jit import Array, formula, routine
from fincompute.device.maths import quotient, reciprocal
from fincompute.device.team import lanes, leads, sync, unsigned
from fincompute.pde.jumps import add_jumps, mean_growth
from fincompute.pde.lines import (
    leverage_at,
)
from fincompute.pde.variance_line import (
    DOWN,
    LOWER,
    PIVOT,
    SLOPE_DOWN,
    SLOPE_UP,
    UP,
    UPPER,
    VARIANCES,
    Parameters,
    factorise,
)

IMPLICIT = 1 / 3
"""The least at which the scheme is stable for any correlation."""

VALUES, RISE, CHANGE, PREMIUM, LIFT, PIVOTS, LOWERS, UPPERS = range(PLANES := 8)
"""A plane has a row for each price, and a column for each variance, with one of padding at each side.

They are the values; a step's explicit change in them, and its implicit one; the yearly premium, and what the
sweep added to each value for it; and the factors of a step's matrices along the prices.
"""
PRICES, BACK, AHEAD, DRIFT_BACK, DRIFT_AHEAD, SPREAD, DRIFT, COVARIANCE, FLOOR = range(PRICE_ROWS := 9)
"""The rows by price.

They are the nodes and their `Weights`; a step's variance of the price's logarithm, its drift, and its
covariance with the variance, the first and last for each unit of the variance; and what exercise pays.
"""


class Grid(NamedTuple):
    """A team's scratch, or in a launch's arguments that of all teams."""

    planes: Array
    across: Array
    """The rows by price."""
    along: Array
    """The line of variances."""
    crossings: Array


@routine
def set_moves(across: Array, model: Parameters, time: float, drift: float, escrow: float) -> None:
    compensator = model.lam * time * (mean_growth(model) - 1.0)
    for i in lanes(across.shape[1]):
        leverage = leverage_at(across[PRICES, i], escrow)
        across[SPREAD, i] = time * leverage**2
        across[DRIFT, i] = drift - compensator * leverage
        across[COVARIANCE, i] = time * model.rho * model.sigma * leverage
    sync()


@routine
def take_step(grid: Grid, model: Parameters, time: float) -> None:
    """With the moves and the floors that are set."""
    if leads():
        factorise(grid.along, IMPLICIT * time)
    _factorise_across(grid, time)
    for stage in range(2):
        source = grid.planes[CHANGE if stage else VALUES]
        _add_rise(source, grid, model, time, 0.5 - IMPLICIT if stage else 1.0, 0.5 if stage else 1.0)
        sync()
        _solve_along(grid.planes[RISE], grid.planes[CHANGE], grid.along)
        sync()
        _solve_across(grid.planes, grid.across[FLOOR], time)
        sync()
    _advance(grid, time)


@routine
def find_rates(grid: Grid, model: Parameters) -> None:
    """Leave in the plane `RISE` what the moves that are set, which are a year's, add to the values."""
    _factorise_across(grid, 0.0)
    _add_rise(grid.planes[VALUES], grid, model, 1.0, 1.0, 1.0)
    sync()


@formula
def _chances(across: Array, i: int) -> tuple[float, float, float, float]:
    """Of moving back and ahead in a step, for each unit of the variance and apart from it."""
    spread = across[SPREAD, i]
    drift = across[DRIFT, i]
    return (
        spread * across[BACK, i],
        spread * across[AHEAD, i],
        drift * across[DRIFT_BACK, i],
        drift * across[DRIFT_AHEAD, i],
    )


@routine
def _factorise_across(grid: Grid, time: float) -> None:
    """It also starts the rise, at the last step's premium. The first and last prices stay as they are."""
    planes, across, along, _ = grid
    for row in range(1, planes.shape[1] - 1):
        i = unsigned(row)
        spread_back, spread_ahead, drift_back, drift_ahead = _chances(across, row)
        for node in lanes(planes.shape[2] - 2):
            j = unsigned(node + 1)
            back = IMPLICIT * (along[VARIANCES, j] * spread_back + drift_back)
            ahead = IMPLICIT * (along[VARIANCES, j] * spread_ahead + drift_ahead)
            pivot = reciprocal(1.0 + back + ahead - back * planes[UPPERS, unsigned(row - 1), j])
            planes[PIVOTS, i, j] = pivot
            planes[LOWERS, i, j] = back * pivot
            planes[UPPERS, i, j] = ahead * pivot
        for node in lanes(planes.shape[2] - 2):
            planes[RISE, i, unsigned(node + 1)] = time * planes[PREMIUM, i, unsigned(node + 1)]


@routine
def _add_rise(source: Array, grid: Grid, model: Parameters, time: float, own: float, mixed: float) -> None:
    """Add the explicit change in a plane over a step, with these weights on the terms that are solved for
    along each direction and on the others."""
    planes, across, along, crossings = grid
    rise = planes[RISE]
    for i in range(1, len(source) - 1):
        spread_back, spread_ahead, drift_back, drift_ahead = _chances(across, i)
        tilt_back = mixed * across[COVARIANCE, i] * across[DRIFT_BACK, i]
        tilt_ahead = mixed * across[COVARIANCE, i] * across[DRIFT_AHEAD, i]
        before = source[i - 1]
        here = source[i]
        after = source[i + 1]
        for node in lanes(source.shape[1] - 2):
            below = unsigned(node)
            j = unsigned(node + 1)
            above = unsigned(node + 2)
            variance = along[VARIANCES, j]
            back = before[j] - here[j]
            ahead = after[j] - here[j]
            moves = (variance * spread_back + drift_back) * back
            moves += (variance * spread_ahead + drift_ahead) * ahead
            moves += time * along[DOWN, j] * (here[below] - here[j])
            moves += time * along[UP, j] * (here[above] - here[j])
            tilt = tilt_back * back + tilt_ahead * ahead
            tilt_below = tilt_back * (before[below] - here[below]) + tilt_ahead * (after[below] - here[below])
            tilt_above = tilt_back * (before[above] - here[above]) + tilt_ahead * (after[above] - here[above])
            twist = along[SLOPE_DOWN, j] * (tilt_below - tilt) + along[SLOPE_UP, j] * (tilt_above - tilt)
            rise[unsigned(i), j] += own * moves + variance * twist
    if model.lam:
        add_jumps(source, rise, crossings, mixed * model.lam * time)


@routine
def _solve_along(rise: Array, change: Array, along: Array) -> None:
    for j in range(1, change.shape[1] - 1):
        pivot = along[PIVOT, j]
        lower = along[LOWER, j]
        for row in lanes(len(change) - 2):
            i = unsigned(row + 1)
            change[i, unsigned(j)] = pivot * rise[i, unsigned(j)] + lower * change[i, unsigned(j - 1)]
    for j in range(change.shape[1] - 2, 0, -1):
        upper = along[UPPER, j]
        for row in lanes(len(change) - 2):
            i = unsigned(row + 1)
            change[i, unsigned(j)] += upper * change[i, unsigned(j + 1)]


@routine
def _solve_across(planes: Array, floors: Array, time: float) -> None:
    for row in range(1, planes.shape[1] - 1):
        i = unsigned(row)
        for node in lanes(planes.shape[2] - 2):
            j = unsigned(node + 1)
            known = planes[CHANGE, i, j] - time * planes[PREMIUM, i, j]
            carried = planes[LOWERS, i, j] * planes[CHANGE, unsigned(row - 1), j]
            planes[CHANGE, i, j] = planes[PIVOTS, i, j] * known + carried
    for row in range(planes.shape[1] - 2, 0, -1):
        i = unsigned(row)
        floor = floors[i]
        for node in lanes(planes.shape[2] - 2):
            j = unsigned(node + 1)
            held = planes[CHANGE, i, j] + planes[UPPERS, i, j] * planes[CHANGE, unsigned(row + 1), j]
            planes[CHANGE, i, j] = change = max(held, floor - planes[VALUES, i, j])
            planes[LIFT, i, j] = change - held


@routine
def _advance(grid: Grid, time: float) -> None:
    """Add a step's change, and find the premium that its lifts came to."""
    planes = grid.planes
    for row in range(planes.shape[1]):
        i = unsigned(row)
        before = unsigned(max(row - 1, 0))
        floor = grid.across[FLOOR, i]
        for node in lanes(planes.shape[2] - 2):
            j = unsigned(node + 1)
            planes[VALUES, i, j] = max(planes[VALUES, i, j] + planes[CHANGE, i, j], floor)
            own = planes[LIFT, i, j] - planes[LOWERS, i, j] * planes[LIFT, before, j]
            planes[PREMIUM, i, j] = quotient(max(own, 0.0), time * planes[PIVOTS, i, j] + 1e-300)
    sync()
