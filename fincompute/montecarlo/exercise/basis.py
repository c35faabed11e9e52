"""The functions of a path's state on which the value of waiting is regressed.

Only the three leading assets count, so their number does not grow with that of the assets. Distances are
measured in the spread of the price by expiry, and enter through bounded functions. These have the shape of a
European option's time value at any vol and expiry, and stay tame where no regression path has been.
"""

from typing import NamedTuple

from fincompute.device.jit import formula
from fincompute.device.precision import Real, quotient
from fincompute.models.model import Reals

STRIKE_DECAY = 0.4
RIVAL_DECAY = 0.7
"""How fast the terms fade, for each spread between the leader and the strike, or between it and a rival."""
FAR_BEHIND = -1e30


class Contender(NamedTuple):
    """An asset on one date of one path, or a basket of them. Under "worst" its price is negated."""

    price: Real
    spread: Real
    """About the standard deviation of its price at expiry."""
    carry: Real
    """Its forward less its price, as if the drift to the next date lasted until expiry."""
    gain: Real
    """Its price on the next date less the forward, which has a mean of 0."""


class Ranking(NamedTuple):
    first: Contender
    second: Contender
    third: Contender


class Terms(NamedTuple):
    inside: Reals
    """Of the premium of waiting over exercising, in the money."""
    outside: Reals
    """Of the value out of the money, which is fitted only to keep its noise out of the hedge."""
    hedges: Reals
    """Gains, times the terms of a hedge ratio."""


class Widths(NamedTuple):
    """How many `Terms` of each kind there are."""

    inside: int
    outside: int
    hedges: int


LONE_WIDTHS = Widths(16, 2, 5)
RANKED_WIDTHS = Widths(29, 3, 14)


@formula
def alone(entrant: Contender) -> Ranking:
    real = type(entrant.price)
    nobody = Contender(real(FAR_BEHIND), real(0), real(0), real(0))
    return Ranking(entrant, nobody, nobody)


@formula
def pooled(ranking: Ranking, entrant: Contender) -> Ranking:
    """A basket, with one more asset in it."""
    price, spread, carry, gain = ranking.first
    return alone(
        Contender(price + entrant.price, spread + entrant.spread, carry + entrant.carry, gain + entrant.gain)
    )


@formula
def _in_order(one: Contender, other: Contender) -> tuple[Contender, Contender]:
    overtakes = other.price > one.price
    return other if overtakes else one, one if overtakes else other


@formula
def ranked(ranking: Ranking, entrant: Contender) -> Ranking:
    first, entrant = _in_order(ranking.first, entrant)
    second, entrant = _in_order(ranking.second, entrant)
    third, _ = _in_order(ranking.third, entrant)
    return Ranking(first, second, third)


@formula
def _nearness(distance: Real, spread: Real) -> Real:
    """From 1 at no distance to 0."""
    return quotient(spread, spread + distance + type(spread)(1e-30))


@formula
def _place(leader: Contender, moneyness: Real) -> tuple[Real, Real]:
    """The nearness of the strike, and a like measure that runs from -1 out of the money to 1 in it."""
    real = type(moneyness)
    p = _nearness(real(STRIKE_DECAY) * abs(moneyness), leader.spread)
    depth = real(1) - p * p
    return p, depth if moneyness > real(0) else -depth


@formula
def lone_terms(ranking: Ranking, moneyness: Real, usual_spread: Real) -> Terms:
    """For one asset or a basket. A random variance acts through d, which sets the spread beside the usual."""
    _, s, carry, gain = ranking.first
    u = usual_spread
    p, z = _place(ranking.first, moneyness)
    p2 = p * p
    p3 = p2 * p
    p4 = p2 * p2
    d = type(s)(2) * _nearness(u, s) - type(s)(1)
    bend = u * d * d
    tilt = gain * z
    linear_terms = u, moneyness, carry, s
    time_value_terms = s * p, s * p2, s * p3, s * p4, u * p, u * p2, u * p3, u * p4
    return Terms(
        linear_terms + time_value_terms + (carry * p, bend * p, bend * p3, bend * d * p2),
        (s * p2, s * p4),
        (gain, tilt, tilt * abs(z), tilt * z, tilt * z * z),
    )


@formula
def ranked_terms(ranking: Ranking, moneyness: Real, usual_spread: Real) -> Terms:
    """For the best or the worst of several: q and r are the nearness of the second and the third."""
    real = type(moneyness)
    first, second, third = ranking
    lone = lone_terms(ranking, moneyness, usual_spread)
    p, z = _place(first, moneyness)
    both = first.spread + second.spread
    q = _nearness(real(RIVAL_DECAY) * (first.price - second.price), both)
    q *= q
    r = _nearness(real(RIVAL_DECAY) * (first.price - third.price), both)
    r *= r
    rival = both * q
    rival_terms = rival, rival * q, rival * q * q, rival * p, rival * q * p, rival * p * p
    unlike_terms = q * moneyness, q * (second.carry - first.carry), q * (second.spread - first.spread)
    outsider = both * r
    outsider_terms = outsider, outsider * r, outsider * q, outsider * p
    ceded = first.gain * q
    won = second.gain * q
    rival_hedges = ceded, ceded * q, ceded * z, won, won * q, won * z
    outsider_hedges = first.gain * r, third.gain * r, third.gain * r * r
    return Terms(
        lone.inside + rival_terms + unlike_terms + outsider_terms,
        lone.outside + (rival * p * p,),  # noqa: RUF005
        lone.hedges + rival_hedges + outsider_hedges,
    )
