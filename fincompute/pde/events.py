"""What expiry, a dividend, a date of exercise and a barrier's date do to a line of values."""

from fincompute.device.jit import formula, routine
from fincompute.device.maths import quotient
from fincompute.device.team import unsigned
from fincompute.pde.lines import Line, cell_of, chord, cubic
from fincompute.pde.terms import Terms
from fincompute.pde.timeline import Moment

ON_BARRIER = 1e-11
"""A node this near a barrier, as a share of it, is on it."""


@routine
def apply_event(line: Line, terms: Terms, moment: Moment, dividend: float, is_expiry: bool) -> None:
    """Take the values from just after an event to just before it."""
    if is_expiry:
        _pay(line, terms, moment)
    elif dividend > 0.0:
        _drop(line, dividend / moment.frame)

    if terms.side == 0:
        if not is_expiry and (dividend == 0.0 or terms.is_american):
            _exercise(line, terms, moment)
    elif terms.is_continuous:
        if terms.side < 0 and dividend > 0.0:
            _knock_out(line, terms.side, terms.barrier + dividend)
        for end in (0, len(line.prices) - 1):
            if is_on_barrier(line.prices[end], terms):
                line.values[end] = 0.0
    elif not is_expiry and dividend == 0.0:
        _knock_out(line, terms.side, terms.barrier)


@formula
def is_on_barrier(price: float, terms: Terms) -> bool:
    """Whether a grid that ends at this price ends at a barrier."""
    return bool(terms.is_continuous and terms.side * (price - terms.barrier) > -ON_BARRIER * terms.barrier)


@formula
def exercise_value(price: float, terms: Terms, moment: Moment) -> float:
    """At a node. It is negative out of the money."""
    value: float = moment.discount * terms.sign * (moment.frame * price - terms.strike)
    return value


@routine
def _pay(line: Line, terms: Terms, moment: Moment) -> None:
    prices, values, margins, gains = line
    for i in range(len(prices)):
        values[i] = -moment.discount * terms.rebate
        margins[i] = exercise_value(prices[i], terms, moment)
        gains[i] = moment.discount * terms.cash if terms.cash > 0.0 else margins[i]
    _switch(line)


@routine
def _exercise(line: Line, terms: Terms, moment: Moment) -> None:
    prices, values, margins, gains = line
    for i in range(len(prices)):
        margins[i] = gains[i] = exercise_value(prices[i], terms, moment) - values[i]
    _switch(line)


@routine
def _knock_out(line: Line, side: float, barrier: float) -> None:
    prices, values, margins, gains = line
    for i in range(len(prices)):
        margins[i] = side * (prices[i] - barrier)
        gains[i] = -values[i]
    _switch(line)


@routine
def _drop(line: Line, dividend: float) -> None:
    """Each node takes the value at its price less the dividend. Below the grid, values are linear."""
    prices, values, after, _ = line
    lowest = min(prices[0], prices[len(prices) - 1])
    for i in range(len(prices)):
        after[i] = values[i]
    cell = 0
    for i in range(len(prices)):
        price = max(prices[i] - dividend, 0.0)
        cell = cell_of(price, prices, cell)
        if price < lowest:
            values[i] = chord(price, prices, after, cell)
        else:
            values[i] = cubic(price, prices, after, cell - 1)


@routine
def _switch(line: Line) -> None:
    """Add the gains where the margins are positive.

    The two nodes around a change of sign take the mean under their hat functions. The error then does not
    depend on where in its cell a kink or a jump falls, so it is smooth in the inputs and can be extrapolated.
    """
    prices, values, margins, gains = line
    for i in range(len(prices)):
        values[i] += gains[i] if margins[i] > 0.0 else 0.0
    for i in range(1, len(prices) - 2):
        if (margins[i] > 0.0) == (margins[unsigned(i + 1)] > 0.0):
            continue
        inside, outside = (i, i + 1) if margins[i] > 0.0 else (i + 1, i)
        reach = margins[inside] / (margins[inside] - margins[outside])
        jump = gains[inside] + reach * (gains[outside] - gains[inside])
        for node, cut, sign in ((inside, 1.0 - reach, -1.0), (outside, reach, 1.0)):
            # Taken about the node, these are the same from either cell, so nothing jumps as a kink passes it.
            slope = 0.5 * (gains[node + 1] - gains[node - 1]) * (inside - outside)
            cell_share = 2.0 * quotient(prices[i + 1] - prices[i], prices[node + 1] - prices[node - 1])
            values[node] += cut * cut * (cut * slope / 6.0 + sign * cell_share * jump / 2.0)
