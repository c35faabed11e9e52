"""A line of nodes in the asset's price: where they lie, differences on them, and values between them."""

from typing import NamedTuple

from fincompute.device.jit import Array, formula, routine
from fincompute.device.maths import exp, log1p, quotient, reciprocal
from fincompute.device.team import unsigned
from fincompute.pde.terms import Terms
from fincompute.surface.grid import asinh

DELTA, GAMMA, DECAY, BELOW, ABOVE, PRICE, LADDER = range(7)
"""A result's columns. Decay is what a year of diffusion adds to the price.

The rest are values: a little to each side of the spot, to judge the error by; at the spot; and on the ladder.
"""
ASIDE = 0.15
"""Of a grid's core."""
TIED = 1e-13
"""A value that is within this share of the strike of what exercise pays is that of exercise."""


class Weights(NamedTuple):
    """The chances of moving to the node before and to the next, for each unit of variance and of drift.

    They give the price and its logarithm their exact means, so parity holds on any grid.
    """

    back: float
    ahead: float
    drift_back: float
    drift_ahead: float


@formula
def angles_of(terms: Terms, nodes: int) -> tuple[float, float]:
    """Node i lies at centre + core sinh(start + i pitch)."""
    low = asinh((terms.low - terms.centre) / terms.core)
    high = asinh((terms.high - terms.centre) / terms.core)
    return low if terms.sign > 0 else high, terms.sign * (high - low) / (nodes - 1)


@formula
def node_price(spot: float, centre: float, core: float, angle: float) -> float:
    rise = exp(angle)
    return spot * exp(centre + 0.5 * core * (rise - reciprocal(rise)))


@formula
def weights_at(before: float, price: float, after: float) -> Weights:
    fall = quotient(before - price, price)
    rise = quotient(after - price, price)
    log_fall = log1p(fall)
    log_rise = log1p(rise)
    scale = reciprocal(fall * log_rise - rise * log_fall)
    return Weights(
        back=0.5 * rise * scale,
        ahead=-0.5 * fall * scale,
        drift_back=(log_rise - rise) * scale,
        drift_ahead=(fall - log_fall) * scale,
    )


@formula
def leverage_at(price: float, escrow: float) -> float:
    """The share of a price that diffuses."""
    return max(1.0 - quotient(escrow, price), 0.0)


@routine
def cell_of(price: float, prices: Array, cell: int) -> int:
    """The first node of the cell that holds a price, or of the nearest. The search goes on from `cell`."""
    direction = prices[1] - prices[0]
    while cell < len(prices) - 2 and direction * (price - prices[unsigned(cell + 1)]) > 0.0:
        cell += 1
    return cell


@routine
def cubic(point: float, points: Array, values: Array, first: int) -> float:
    """Through the four nodes from `first`, or the nearest four, in Newton's form."""
    first = max(min(first, len(points) - 4), 0)
    a = unsigned(first)
    b = unsigned(first + 1)
    c = unsigned(first + 2)
    d = unsigned(first + 3)
    slope = quotient(values[b] - values[a], points[b] - points[a])
    middle_slope = quotient(values[c] - values[b], points[c] - points[b])
    last_slope = quotient(values[d] - values[c], points[d] - points[c])
    bend = quotient(middle_slope - slope, points[c] - points[a])
    last_bend = quotient(last_slope - middle_slope, points[d] - points[b])
    twist = quotient(last_bend - bend, points[d] - points[a])
    rise = slope + (point - points[b]) * (bend + (point - points[c]) * twist)
    value: float = values[a] + (point - points[a]) * rise
    return value


@formula
def chord(point: float, points: Array, values: Array, cell: int) -> float:
    slope = quotient(values[cell + 1] - values[cell], points[cell + 1] - points[cell])
    value: float = values[cell] + (point - points[cell]) * slope
    return value


class Line(NamedTuple):
    """An entry a node. The last two are for whatever a step needs."""

    prices: Array
    values: Array
    spare: Array
    other_spare: Array


@routine
def read_results(line: Line, decays: Array, terms: Terms, ladder: Array, results: Array) -> None:
    """Today's values, at the spot and at its multiples."""
    prices, values, deltas, gammas = line
    results[BELOW] = _value_at(terms.spot * exp(max(-ASIDE * terms.core, terms.low)), line, terms)
    results[ABOVE] = _value_at(terms.spot * exp(min(ASIDE * terms.core, terms.high)), line, terms)
    results[PRICE] = _value_at(terms.spot, line, terms)
    for rung in range(len(ladder)):
        results[LADDER + rung] = _value_at(terms.spot * ladder[rung], line, terms)

    # Gamma jumps where exercise begins, so the Greeks are read from nodes on the near side.
    first = cell_of(terms.spot, prices, 0) - 1
    for _ in range(3):
        last = min(first + 3, len(prices) - 1)
        time_value = values[last] - terms.sign * (prices[last] - terms.strike)
        if terms.is_american and time_value <= TIED * terms.strike:
            first -= 1
    first = max(min(first, len(prices) - 5), 1)
    for i in range(first, first + 4):
        before = prices[i] - prices[i - 1]
        after = prices[i + 1] - prices[i]
        slope = (values[i] - values[i - 1]) / before
        gammas[i] = 2.0 * ((values[i + 1] - values[i]) / after - slope) / (before + after)
        deltas[i] = slope + 0.5 * before * gammas[i]
    results[DELTA] = cubic(terms.spot, prices, deltas, first)
    results[GAMMA] = cubic(terms.spot, prices, gammas, first)
    results[DECAY] = cubic(terms.spot, prices, decays, first)


@routine
def _value_at(price: float, line: Line, terms: Terms) -> float:
    """An American option is convex, so it lies between its payoff and the chord, which meet at exercise."""
    cell = cell_of(price, line.prices, 0)
    value = cubic(price, line.prices, line.values, cell - 1)
    if not terms.is_american:
        return value
    payoff: float = terms.sign * (price - terms.strike)
    return max(min(value, chord(price, line.prices, line.values, cell)), payoff)
