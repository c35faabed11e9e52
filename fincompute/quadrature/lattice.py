"""Any option on a few assets, by backward induction on lattices of their independent Brownian motions.

From one date to the next each of those moves by a normal, so a mean is one matrix product along each axis.
The trapezoid rule is all but exact for that. Its error comes from the payoff's kinks, and cancels along a
kink that crosses the lattice obliquely.
"""

import math
from functools import cache
from itertools import product

import numpy as np

from fincompute.device.base import Device
from fincompute.device.blas import one_blas_thread
from fincompute.device.jit import Array
from fincompute.quadrature.market import Lognormals, Starts
from fincompute.quadrature.options import Option

MOST_MEMBERS = 3
MOST_POINTS = 2**23
"""Of one date's lattice."""
MOST_VISITS = 2**28
"""Of all the dates' together."""
GREEK_VISITS = 2**17
"""The fewest behind a Greek."""
REACH = 4.5
"""In standard deviations. Each refinement adds a quarter, so the error's estimate covers the tails too."""
WIDEST_SPACING = 0.4
"""As a share of the standard deviation from today."""
FEWEST_LOOKS = 2
"""Of an American option. Each refinement doubles them."""
AMERICAN_SPACING = 0.7
"""As a share of the standard deviation from one look to the next."""
TURNS = 24
FADING = 30
"""A lattice vector's share of a kink's error falls as exp(-FADING x^2), x from the kink's normal."""
LEAST_EXPONENT = -150.0
"""Of a weight. Products of smaller ones would be subnormal, and slow."""
POINT_SECONDS = 1e-8
DATE_SECONDS = 3e-5


class Lattice:
    """One option's. It is laid out for the market that it is given, and serves those near that one too."""

    def __init__(self, option: Option, market: Lognormals, device: Device) -> None:
        self.options = [option]
        self._option = option
        self._device = device
        self._vol = float(market.vols.max())
        self._turn = _oblique_turn(option, market)

    def only(self, _places: Array) -> "Lattice":
        return self

    def allows(self, refinement: int) -> bool:
        return fits(self._option, self._vol, refinement)

    def for_greeks(self, refinement: int) -> int:
        """A bump moves the kinks across the lattice, so a slope needs a finer one than the price."""
        while 0 < points(self._option, self._vol, refinement).sum() < GREEK_VISITS:
            refinement += 1
        return refinement

    def values(self, market: Lognormals, starts: Starts, refinements: range) -> Array:
        """By refinement, option and start."""
        option = self._option
        [moves], [years] = starts
        if option.has_expired:
            found = np.zeros((len(refinements), len(years)))
        else:
            needed = range(refinements.start, refinements.stop + option.is_american)
            with one_blas_thread():
                found = np.array([self._held(market, moves, years, each) for each in needed])
            if option.is_american:  # a Bermudan falls short in proportion to the time between its dates
                found = 2 * found[1:] - found[:-1]
        if option.is_exercisable_today:
            found = np.maximum(found, option.payoff(list((option.scales * market.spots * np.exp(moves)).T)))
        return found[:, None]

    def _held(self, market: Lognormals, moves: Array, years: Array, refinement: int) -> Array:
        """By start, the value if it is not exercised at once."""
        device = self._device
        times, spacings, halves = _layout(self._option, self._vol, refinement)
        mixing = market.vols[:, None] * np.linalg.cholesky(market.correlation) @ self._turn
        moments = np.concatenate([years, times])
        drifts = market.growths(moments) - 0.5 * market.vols**2 * moments[:, None]
        log_discounts = market.log_discounts(moments)
        # Values are in today's money throughout.
        discounts = np.exp(log_discounts[len(years) :]).tolist()
        medians = (self._option.scales * market.spots * np.exp(drifts[len(years) :])).tolist()
        on_device = device.put(mixing)

        def nodes_at(date: int) -> Array:
            return spacings[date] * device.xp.arange(-halves[date], halves[date] + 1.0)  # type: ignore[no-any-return]

        def payoff_at(date: int, nodes: Array) -> Array:
            discount: float = discounts[date]
            return discount * self._option.payoff(_legs(medians[date], on_device, nodes))

        nodes = nodes_at(-1)
        values = payoff_at(-1, nodes)
        for date in reversed(range(len(times) - 1)):
            later, nodes = nodes, nodes_at(date)
            weights = _weights(later[:, None] - nodes, spacings[date + 1], times[date + 1] - times[date])
            for _ in mixing:
                values = values.reshape(len(later), -1).T @ weights  # which makes the first axis the last
            payoff = payoff_at(date, nodes)
            values = np.maximum(values.reshape(payoff.shape), payoff)

        places = np.linalg.solve(mixing, (moves - drifts[: len(years)]).T)
        places, left = device.put((places[:, :, None], (times[0] - years)[:, None]))
        first, *others = _weights(nodes - places, spacings[0], left)
        values = first @ values.reshape(len(nodes), -1)
        for weights in others:
            values = (weights[:, :, None] * values.reshape(len(years), len(nodes), -1)).sum(axis=1)
        return np.asarray(device.get(values)[:, 0] * np.exp(-log_discounts[: len(years)]))


def points(option: Option, vol: float, refinement: int) -> Array:
    """By date, in the finest lattices that a refinement takes. On one asset, the weights are what count."""
    if option.has_expired:
        return np.zeros(0)
    _, _, halves = _layout(option, vol, refinement + option.is_american)
    return np.asarray((2 * np.array(halves) + 1) ** max(len(option.members), 2))


def fits(option: Option, vol: float, refinement: int) -> bool:
    sizes = points(option, vol, refinement)
    return bool(sizes.max(initial=0) <= MOST_POINTS and sizes.sum() <= MOST_VISITS)


def _layout(option: Option, vol: float, refinement: int) -> tuple[Array, list[float], list[float]]:
    """The dates; and for each, the spacing of its nodes and how many lie on either side of the middle."""
    shrinkage = 0.5 ** (refinement / 2)
    times = np.array([*option.early_dates, option.tau])
    if option.is_american:
        looks = FEWEST_LOOKS << refinement
        times = option.tau * np.arange(1, looks + 1) / looks
    steps = np.sqrt(np.diff(times, prepend=0.0))
    narrowest = np.minimum(steps, np.append(steps[1:], np.inf))  # of the normals that arrive and leave
    spreads = np.sqrt(times)
    share = AMERICAN_SPACING if option.is_american else shrinkage
    spacings = np.minimum(share * narrowest, WIDEST_SPACING * shrinkage * spreads)
    halves = np.ceil((REACH + refinement / 4 + vol * spreads) * spreads / spacings)
    return times, spacings.tolist(), halves.tolist()


def _weights(distances: Array, spacing: float, variance: Array | float) -> Array:
    exponents = np.maximum(distances * distances * (-0.5 / variance), LEAST_EXPONENT)
    return np.exp(exponents) * (spacing / (2 * math.pi * variance) ** 0.5)  # type: ignore[no-any-return]


def _legs(medians: list[float], mixing: Array, nodes: Array) -> list[Array]:
    """Each is a product of a factor for each axis."""
    legs = []
    for median, (first, *others) in zip(medians, np.exp(mixing[:, :, None] * nodes), strict=True):
        leg = median * first
        for factor in others:
            leg = leg[..., None] * factor
        legs.append(leg)
    return legs


def _oblique_turn(option: Option, market: Lognormals) -> Array:
    """The rotation of the lattice that leaves its short vectors farthest from the kinks' normals.

    The payoff bends where a leg meets the strike or another leg, or the basket meets the strike.
    """
    mixing = market.vols[:, None] * np.linalg.cholesky(market.correlation)
    if option.leader:
        normals = np.array(
            [*mixing, *(row - other for place, row in enumerate(mixing) for other in mixing[:place])]
        )
    else:
        normals = ((option.scales * market.spots) @ mixing)[None]
    turns, vectors = _candidates(len(mixing))
    along = (normals / np.linalg.norm(normals, axis=1, keepdims=True)) @ turns @ vectors.T
    lengths = (vectors * vectors).sum(axis=1)
    errors = np.exp(np.maximum(FADING * (along * along - lengths), LEAST_EXPONENT)) / lengths
    return np.asarray(turns[errors.sum(axis=(1, 2)).argmin()])


@cache
def _candidates(dimensions: int) -> tuple[Array, Array]:
    """Some rotations, and the lattice's short vectors."""
    turns, _ = np.linalg.qr(np.random.RandomState(0).standard_normal((TURNS, dimensions, dimensions)))
    vectors = [each for each in product(range(-3, 4), repeat=dimensions) if each > (0,) * dimensions]
    return turns, np.array(vectors, float)
