"""A put's early-exercise premium: the interest less the dividends that it earns while in the exercise region.

This is Kim's (1990) integral over the *lag* from now. Its slopes in the spot are integrals too. Near the
boundary they gather at tiny lags, and at a tiny vol the integrand is almost a step, so each option gets its
own window of lags, with points spaced evenly in their logarithm.
"""

from typing import NamedTuple

from fincompute.american.boundary import Put, Region, Workspace, direction, drift, level_at_expiry
from fincompute.american.scheme import FAR_POINTS, NEAR_POINTS, NODES, Scheme
from fincompute.device.jit import Array, formula, routine, summation
from fincompute.device.maths import exp, log, quotient, reciprocal, sqrt
from fincompute.device.team import lanes, team_sum
from fincompute.fourier.black import normal_cdf, normal_density

REACH = 8.0
"""So many standard deviations from a boundary, the spot is taken to be sure of its side."""
ON_BOUNDARY = 1e-5
"""So few standard deviations outside the region, a put is exercised. That costs it about their square."""


class Value(NamedTuple):
    """In units of the strike."""

    price: float
    exposure: float
    """Delta times the spot."""
    curvature: float
    """Gamma times the spot's square."""


class Boundary(NamedTuple):
    """Its level is start - scale * depth."""

    start: float
    scale: float
    horizon: float
    shape: Array


@formula
def added(value: Value, weight: float, other: Value) -> Value:
    return Value(
        value.price + weight * other.price,
        value.exposure + weight * other.exposure,
        value.curvature + weight * other.curvature,
    )


@routine
def premium_of(level: float, put: Put, region: Region, scheme: Scheme, work: Workspace) -> tuple[Value, bool]:
    """The premium at this log of the spot, or else nothing and the news that the put is exercised now."""
    total_vol = put.vol * sqrt(region.horizon)
    premium = Value(0.0, 0.0, 0.0)
    exercised = not region.closes
    for side in range(region.sides):
        distance = direction(side) * (level - level_at_expiry(put, side)) / total_vol
        exercised &= distance + work.depths[side, NODES - 1] < ON_BOUNDARY
    if not exercised:
        for side in range(region.sides):
            scale = direction(side) * total_vol
            boundary = Boundary(level_at_expiry(put, side), scale, region.horizon, work.shapes[side])
            earliest = put.tau - region.horizon if region.closes else 0.0
            premium = added(premium, direction(side), _earned_below(level, put, boundary, earliest, scheme))
    return premium, exercised


@routine
def _earned_below(level: float, put: Put, boundary: Boundary, earliest: float, scheme: Scheme) -> Value:
    """What is earned below one boundary, from the earliest lag until expiry."""
    last_years = min(0.5 * put.tau, boundary.horizon)
    latest = put.tau - last_years
    distance = level - _level_at(boundary, put.tau - earliest)

    # In roots of the lag: when the spot can first reach the boundary, and when it has drifted clear of it.
    spread = REACH * put.vol
    fastest = abs(put.rate - put.dividend) + 0.5 * put.vol * put.vol
    slowest = abs(fastest - put.vol * put.vol)
    opens = quotient(2.0 * abs(distance), spread + sqrt(spread * spread + 4.0 * fastest * abs(distance)))
    shuts = quotient(spread + sqrt(spread * spread + 4.0 * slowest * abs(distance)), 2.0 * slowest)
    opens = min(max(opens, sqrt(earliest), 1e-7 * sqrt(boundary.horizon)), sqrt(latest))
    shuts = min(max(shuts, opens), sqrt(latest))

    share = _near_sum(level, put, boundary, opens, shuts, scheme.near_rule)
    share = added(share, 1.0, _far_sum(level, put, boundary, last_years, scheme.far_rule))
    total = Value(team_sum(share.price), team_sum(share.exposure), team_sum(share.curvature))
    if distance < 0.0:
        total = added(total, 1.0, _surely_earned(level, put, earliest, opens * opens, True))
    if shuts < sqrt(latest) and drift(put) < 0.0:
        share_is_below = drift(put) + put.vol * put.vol < 0.0
        total = added(total, 1.0, _surely_earned(level, put, shuts * shuts, latest, share_is_below))
    return total


@formula
def _level_at(boundary: Boundary, tau: float) -> float:
    root = sqrt(min(quotient(tau, boundary.horizon), 1.0))
    variable = 2.0 * sqrt(root) - 1.0
    depth = 0.0
    for power in range(NODES):
        depth = depth * variable + boundary.shape[NODES - 1 - power]
    return boundary.start - boundary.scale * root * depth


@formula
def _earning_rate(level: float, put: Put, boundary_level: float, lag_root: float) -> Value:
    """Kim's integrand and its slopes."""
    lag = lag_root * lag_root
    total_vol = put.vol * lag_root
    inverse = reciprocal(total_vol)
    deviations = (boundary_level - level - drift(put) * lag) * inverse
    interest = put.rate * exp(-put.rate * lag)
    dividends = put.dividend * exp(level - put.dividend * lag)
    forgone = dividends * normal_cdf(deviations - total_vol)
    crossing_interest = interest * normal_density(deviations) * inverse
    crossing = crossing_interest - dividends * normal_density(deviations - total_vol) * inverse
    return Value(
        interest * normal_cdf(deviations) - forgone,
        -forgone - crossing,
        crossing_interest - crossing * deviations * inverse,
    )


@summation
def _near_sum(level: float, put: Put, boundary: Boundary, opens: float, shuts: float, rule: Array) -> Value:
    """A member's share of the integral between these roots of the lag."""
    span = log(quotient(shuts, opens))
    price = exposure = curvature = 0.0
    for point in lanes(NEAR_POINTS):
        root = opens * exp(span * rule[0, point])
        rate = _earning_rate(level, put, _level_at(boundary, put.tau - root * root), root)
        years = 2.0 * span * root * root * rule[1, point]
        price += years * rate.price
        exposure += years * rate.exposure
        curvature += years * rate.curvature
    return Value(price, exposure, curvature)


@summation
def _far_sum(level: float, put: Put, boundary: Boundary, last_years: float, rule: Array) -> Value:
    """A member's share of the integral over the last years, in which the boundary moves fastest."""
    price = exposure = curvature = 0.0
    for point in lanes(FAR_POINTS):
        tau = last_years * rule[0, point] ** 2
        rate = _earning_rate(level, put, _level_at(boundary, tau), sqrt(put.tau - tau))
        years = 2.0 * last_years * rule[0, point] * rule[1, point]
        price += years * rate.price
        exposure += years * rate.exposure
        curvature += years * rate.curvature
    return Value(price, exposure, curvature)


@formula
def _surely_earned(level: float, put: Put, first: float, last: float, share_is_below: bool) -> Value:
    """The integral between two lags at which the spot is below the boundary.

    At a huge vol, most paths are below it while those that carry the share's mean are above.
    """
    interest = exp(-put.rate * first) - exp(-put.rate * last)
    dividends = exp(level - put.dividend * first) - exp(level - put.dividend * last)
    forgone = dividends if share_is_below else 0.0
    return Value(interest - forgone, -forgone, 0.0)
