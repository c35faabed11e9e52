"""Where an American put is exercised, from the integral equation of Andersen, Lake and Offengenden (2016).

The strike is 1, and levels are logs of the spot. The equation says that the put is worth its payoff on the
boundary. Their fixed-point iteration is replaced by Newton's method on all the nodes at once, which ends in
three or four steps, and leaves a price smooth enough to difference.

Where dividend < rate < 0, the put is exercised between two boundaries, which may meet. Until they do, neither
depends on the other (Andersen and Lake, 2021), so each is found as if it were alone.
"""

import math
from typing import NamedTuple

from fincompute.american.scheme import LAGS, NODES, POINTS, Scheme
from fincompute.device.jit import Array, formula, routine
from fincompute.device.maths import exp, log, log1p, quotient, sqrt
from fincompute.device.team import lanes, leads, sync
from fincompute.fourier.black import normal_cdf, normal_density

UPPER, LOWER = 0, 1
SETTLED = 12.0
"""So many times `settling_rate`'s inverse from expiry, a boundary has stopped moving."""
LAST_STEP = 2e-4
"""In standard deviations. The error that is left after a step is about its square."""
SHORT_STEP = 0.05
"""After one so short, the solution is near."""
LONGEST_STEP = 0.5
MOST_STEPS = 40
MOST_MISMATCH = 1e-8
"""If the steps run out, how far the put may be from its payoff on the boundary. It bounds the error."""
FASTEST_MEETING = 8.0
"""Two boundaries seldom close in on each other by more standard deviations than this."""
MOST_TRIALS = 30
MEETING_TOLERANCE = 1e-4


class Put(NamedTuple):
    tau: float
    rate: float
    dividend: float
    vol: float


class Region(NamedTuple):
    """The exercise region's outline. The boundaries' shapes are in a `Workspace`."""

    horizon: float
    """The years before expiry that the boundaries span; NaN if they were not found."""
    sides: int
    """How many boundaries it has."""
    closes: bool
    """Whether they meet at the horizon. If not, they stay level beyond it."""


class Workspace(NamedTuple):
    """A team's scratch rows. In each pair, *cash* is the strike's leg and *share* the spot's."""

    offset: Array
    cash_weight: Array
    share_weight: Array
    cash: Array
    share: Array
    cash_slope: Array
    share_slope: Array
    own_slope: Array
    jacobian: Array
    """By column."""
    mismatch: Array
    step: Array
    depths: Array
    """By side and node: how far the boundary is from its level at expiry, in the horizon's total vols."""
    shapes: Array
    """By side: the coefficients of that depth's polynomial."""


WORKSPACE = (len(Workspace._fields) + 2, POINTS)


@formula
def drift(put: Put) -> float:
    return put.rate - put.dividend - 0.5 * put.vol * put.vol


@formula
def settling_rate(put: Put) -> float:
    """The rate at which a boundary nears the perpetual put's. If it is not positive, there is none."""
    return put.rate + 0.5 * quotient(drift(put), put.vol) ** 2


@formula
def direction(side: int) -> float:
    """1 if the put is held above this boundary, and -1 if below."""
    return 1.0 if side == UPPER else -1.0


@formula
def level_at_expiry(put: Put, side: int) -> float:
    """The strike, or the level at which exercise gives up as much in dividends as it earns in interest."""
    breaks_even = side == LOWER or put.dividend > put.rate
    return log(quotient(put.rate, put.dividend)) if breaks_even else 0.0


@routine
def find_region(put: Put, scheme: Scheme, work: Workspace) -> Region:
    """For a put that may be worth exercising. Two boundaries are followed in trials, until they meet."""
    settling = settling_rate(put)
    furthest = put.tau if settling * put.tau < SETTLED else SETTLED / settling
    sides = 2 if put.rate < 0.0 else 1
    width = -level_at_expiry(put, LOWER) if sides == 2 else math.inf
    horizon = min(furthest, (width / (FASTEST_MEETING * put.vol)) ** 2)
    for _ in range(MOST_TRIALS):
        found = True
        for side in range(sides):
            found &= _find_boundary(put, side, horizon, scheme, work)
        if sides == 1:
            return Region(horizon if found else math.nan, sides, False)
        if not found:  # soon after they cross, the upper one ceases to exist
            horizon *= 0.5
            continue
        last = work.depths[UPPER, NODES - 1] + work.depths[LOWER, NODES - 1]
        before = work.depths[UPPER, NODES - 2] + work.depths[LOWER, NODES - 2]
        sync()
        room = log(width / (last * put.vol * sqrt(horizon)))
        if horizon == furthest and room >= 0.0:
            return Region(horizon, sides, False)
        if abs(room) < MEETING_TOLERANCE:
            return Region(horizon, sides, True)
        # Newton's step, with the depths taken to grow as a power of time.
        power = max(log(before / last) / (2.0 * log(scheme.node_roots[NODES - 2])), 0.01)
        horizon = min(furthest, horizon * exp(min(room / power, 2.0)))
    return Region(math.nan, sides, False)


@routine
def _find_boundary(put: Put, side: int, horizon: float, scheme: Scheme, work: Workspace) -> bool:
    """Fill in this side's depths and shape, and say whether they solve the equation."""
    depths = work.depths[side]
    total_vol = put.vol * sqrt(horizon)
    start = level_at_expiry(put, side)
    for node in lanes(len(scheme.node_roots)):  # LLVM would not vectorise a loop that it knew to be so short
        depths[node] = _guess(put, side, start, horizon * scheme.node_roots[node] ** 2) / total_vol
    _weigh_points(put, side, horizon, scheme, work)
    sync()
    length = math.inf
    for _ in range(MOST_STEPS):
        _linearise(start, direction(side) * total_vol, depths, length < SHORT_STEP, scheme, work)
        if leads():
            _eliminate(work.jacobian, work.mismatch, work.step)
        sync()
        squares = 0.0
        for node in range(NODES):
            squares += work.step[node] ** 2
        length = sqrt(squares)
        for node in lanes(NODES):
            shallowest = -LONGEST_STEP * min(depths[node], scheme.node_roots[node])
            depths[node] += min(max(work.step[node], shallowest), LONGEST_STEP * scheme.node_roots[node])
        sync()
        if length < LAST_STEP:
            break
    mismatch = 0.0
    for node in range(NODES):
        mismatch += abs(work.mismatch[node])
    for power in lanes(NODES):
        coefficient = 0.0
        for node in range(NODES):
            coefficient += scheme.coefficients[power, node] * depths[node]
        work.shapes[side, power] = coefficient
    sync()
    return length < LAST_STEP or (mismatch < MOST_MISMATCH and length < math.inf)


@formula
def _guess(put: Put, side: int, start: float, tau: float) -> float:
    """The distance from its start: the boundary's law near expiry, bent to level off at its limit.

    The constants are fitted to solved boundaries, and bear only on the number of steps.
    """
    total_vol = put.vol * sqrt(tau)
    distance = 0.6 * total_vol
    if side == UPPER:
        carry = quotient(max(put.rate - put.dividend, 0.0), total_vol)
        earned = tau * (carry + 2.5 * max(min(put.rate, put.dividend), 0.0))
        deviations = sqrt(2.0 * log1p(quotient(0.25, earned)))
        distance = max(distance, deviations * total_vol + start) + 0.25 * total_vol * total_vol
    settling = settling_rate(put)
    pull = drift(put) + direction(side) * put.vol * sqrt(2.0 * settling)
    perpetual = direction(side) * (start + log1p(quotient(put.vol * put.vol, pull)))
    levels_off = pull > 0.0 and perpetual > 0.0
    return quotient(distance, sqrt(1.0 + quotient(distance, perpetual) ** 2)) if levels_off else distance


@routine
def _weigh_points(put: Put, side: int, horizon: float, scheme: Scheme, work: Workspace) -> None:
    """What the equation's terms keep from step to step."""
    total_vol = put.vol * sqrt(horizon)
    pace = direction(side) * drift(put) * horizon / total_vol
    strike_depth = level_at_expiry(put, side) / total_vol
    pays = 1.0 if side == UPPER else 0.0  # below the lower boundary, the put is sure to end in the money
    for point in lanes(POINTS):
        root = scheme.lag_roots[point]
        lag = horizon * root * root
        years = horizon * scheme.weights[point]
        payoff = pays * scheme.at_expiry[point]
        work.offset[point] = pace * root + quotient(payoff * strike_depth, root)
        work.cash_weight[point] = (put.rate * years + payoff) * exp(-put.rate * lag)
        work.share_weight[point] = (put.dividend * years + payoff) * exp(-put.dividend * lag)


@routine
def _linearise(
    start: float, scale: float, depths: Array, is_near: bool, scheme: Scheme, work: Workspace
) -> None:
    """Each node's payoff less the put's value there, and its slopes. A level is start - scale * depth.

    The slopes include the gap between the two deltas, which is nil at the solution. Far from it, a negative
    gap can send Newton's method the wrong way, and is left out.
    """
    for point in lanes(POINTS):
        deviations = work.offset[point]
        for node in range(NODES):
            deviations += scheme.rises[node * POINTS + point] * depths[node]
        work.cash[point] = deviations
        work.share[point] = deviations + scale * scheme.lag_roots[point]
    _weigh_chances(work.cash_weight, work.cash, work.cash_slope)
    _weigh_chances(work.share_weight, work.share, work.share_slope)
    sync()
    for node in lanes(len(scheme.node_roots)):
        spot = exp(start - scale * depths[node])
        cash = 0.0
        share = 0.0
        crossing = 0.0
        for lag in range(LAGS):
            point = lag * NODES + node
            cash += work.cash[point]
            share += spot * work.share[point]
            work.cash_slope[point] -= spot * work.share_slope[point]
            crossing += quotient(work.cash_slope[point], scheme.lag_roots[point])
        work.mismatch[node] = cash - share
        work.own_slope[node] = scale * share if is_near else max(scale * share, crossing)
    for other in range(NODES):
        for node in lanes(len(scheme.node_roots)):
            slope = work.own_slope[node] if node == other else 0.0
            for lag in range(LAGS):
                point = lag * NODES + node
                slope += work.cash_slope[point] * scheme.rises[other * POINTS + point]
            work.jacobian[other * NODES + node] = slope
    sync()


@routine
def _weigh_chances(weights: Array, values: Array, slopes: Array) -> None:
    """Turn standard deviations into the weighted chances that the put is held, in place."""
    for point in lanes(POINTS):
        deviations = values[point]
        weight = weights[point]
        values[point] = weight * normal_cdf(deviations)
        slopes[point] = weight * normal_density(deviations)


@routine
def _eliminate(matrix: Array, mismatch: Array, step: Array) -> None:
    """Newton's step, by Gauss's elimination. A node hardly depends on later ones, so no pivots are needed."""
    for row in range(NODES):
        step[row] = -mismatch[row]
    for pivot in range(NODES):
        inverse = quotient(1.0, matrix[pivot * NODES + pivot])
        matrix[pivot * NODES + pivot] = inverse
        for row in range(pivot + 1, NODES):
            factor = matrix[pivot * NODES + row] * inverse
            step[row] -= factor * step[pivot]
            for column in range(pivot + 1, NODES):
                matrix[column * NODES + row] -= factor * matrix[column * NODES + pivot]
    for row in range(NODES - 1, -1, -1):
        left = step[row]
        for column in range(row + 1, NODES):
            left -= matrix[column * NODES + row] * step[column]
        step[row] = left * matrix[row * NODES + row]
