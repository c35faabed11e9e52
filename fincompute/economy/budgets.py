"""An economy's equations as a table that kernels can read: cubics in the aggregate, on cells of equal ratio.

They are exact for a bond, and within 1e-6 of a power such as capital's return.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array, formula
from fincompute.device.maths import exp, log, quotient, reciprocal
from fincompute.device.team import unsigned
from fincompute.economy.model import Budget, ClearingPrice, EconomyModel

CELLS = 60
CELL_WIDTH = 0.1  # in the log of the aggregate
CELL_GROWTH = math.expm1(CELL_WIDTH)
REACH = CELLS * CELL_WIDTH / 2

# A table's columns. The income states' follow one another.
PRICE = 0
PAYOFF = 1
SUPPLY = 2
INCOME = 3

_FRACTIONS = np.array([0, 0.25, 0.75, 1])
_COEFFICIENTS = np.linalg.inv(np.vander(_FRACTIONS, increasing=True)).T
_MULTIPLES = np.outer(np.exp(CELL_WIDTH * np.arange(CELLS)), 1 + CELL_GROWTH * _FRACTIONS).ravel()


class Terms(NamedTuple):
    """What a value of the aggregate means to households."""

    cell: int
    fraction: float
    """Of the way through the cell."""
    rate: float
    """The derivative of `fraction` in the aggregate."""
    price: float
    payoff: float
    scale: float
    """Consumption over the policy: price ** (1 / gamma)."""


def evaluate(batch: EconomyModel, aggregates: Array) -> tuple[Array, dict[str, Array]]:
    """The columns, by economy, regime, column and value of the aggregate; and what the budget reports."""
    count, regimes, states, _ = batch.endowment.shape
    columns = np.empty((count, INCOME + states, regimes, aggregates.shape[-1])).swapaxes(1, 2)
    with np.errstate(all="ignore"):  # far from its guess, an economy's equations may not hold
        budget = batch.budget(aggregates)
        supply = batch.supply(aggregates) if isinstance(batch.aggregate, ClearingPrice) else aggregates
    if not isinstance(budget, Budget):
        raise InputError(f"{type(batch).__name__}.budget must return a Budget, not {budget!r:.60}")
    shared = np.empty((count, regimes, 1, aggregates.shape[-1]))
    for place, name, values in (
        (PRICE, "price", budget.price),
        (PAYOFF, "payoff", budget.payoff),
        (SUPPLY, "supply", supply),
    ):
        _fill(columns[:, :, place : place + 1], values, name)
    _fill(columns[:, :, INCOME:], budget.income, "income")
    return columns, {
        name: _fill(shared.copy(), values, name)[:, :, 0] for name, values in budget.reported.items()
    }


def _fill(target: Array, values: Any, name: str) -> Array:
    try:
        target[...] = values
    except ValueError:
        raise InputError(
            f"the economy's {name} has the shape {np.shape(values)}, which does not fit {target.shape}. Only "
            "income may differ between households; take `self.mean` of anything else."
        ) from None
    return target


def table_points(origin: Array) -> Array:
    """Where the equations are evaluated, for tables whose first cells start at these logs."""
    return np.asarray(np.exp(origin)[:, None, None, None] * _MULTIPLES)


def fit_table(columns: Array) -> Array:
    """By economy, regime, cell and column, a cubic's coefficients. They come from the `table_points`."""
    values = columns.reshape(*columns.shape[:3], CELLS, 4)
    cubics = (values - values[..., :1]) @ _COEFFICIENTS  # so that a constant stays exact
    cubics[..., 0] = values[..., 0]
    ends = np.s_[:, :, :, :: CELLS - 1]  # which carry on beyond the table, where a cubic would run wild
    cubics[ends][..., 1] = values[ends][..., 3] - values[ends][..., 0]
    cubics[ends][..., 2:] = 0
    return np.ascontiguousarray(cubics.swapaxes(2, 3))


def lowest_aggregates(columns: Array, origin: Array, borrowing_limit: Array) -> Array:
    """For each regime, where interest on the limit takes all of the lowest income; or 0 if it never does."""
    interest = (columns[:, :, PAYOFF, ::4] - columns[:, :, PRICE, ::4]) * borrowing_limit[:, None, None]
    left = (columns[:, :, INCOME:, ::4] - interest[:, :, None]).reshape(-1, CELLS)
    cell = (left >= 0).argmax(axis=1)
    rows = cell.nonzero()[0]
    cell = cell[rows]
    below = left[rows, cell - 1]
    multiples = np.zeros(len(left))
    multiples[rows] = _MULTIPLES[4 * cell - 4] * (1 + CELL_GROWTH * below / (below - left[rows, cell]))
    return np.asarray(np.exp(origin)[:, None] * multiples.reshape(*columns.shape[:2], -1).max(axis=2))


@formula
def power(base: float, exponent: float) -> float:
    return exp(exponent * log(base))


@formula
def _cubic(coefficients: Array, x: float) -> float:
    value: float = coefficients[0] + x * (coefficients[1] + x * (coefficients[2] + x * coefficients[3]))
    return value


@formula
def terms_at(table: Array, origin: float, aggregate: float, gamma: float) -> Terms:
    """From one regime's table. Its first and last cells are straight lines, which carry on."""
    position = (log(aggregate) - origin) * (1 / CELL_WIDTH)
    cell = int(min(position, CELLS - 1.0)) if position > 0 else 0
    rate = exp(-origin - cell * CELL_WIDTH) * (1 / CELL_GROWTH)
    fraction = aggregate * rate - 1 / CELL_GROWTH
    price = _cubic(table[unsigned(cell), PRICE], fraction)
    payoff = _cubic(table[unsigned(cell), PAYOFF], fraction)
    return Terms(cell, fraction, rate, price, payoff, power(price, reciprocal(gamma)))


@formula
def value_of(table: Array, column: int, terms: Terms) -> float:
    return _cubic(table[unsigned(terms.cell), unsigned(column)], terms.fraction)


@formula
def slope_of(table: Array, column: int, terms: Terms) -> float:
    """A column's derivative in the aggregate."""
    coefficients = table[unsigned(terms.cell), unsigned(column)]
    x = terms.fraction
    slope: float = terms.rate * (coefficients[1] + x * (2 * coefficients[2] + 3 * x * coefficients[3]))
    return slope


@formula
def wealth_that_buys(savings: float, consumption: float, income: float, price: float, payoff: float) -> float:
    return quotient(consumption + price * savings - income, payoff)


@formula
def consumption_left(wealth: float, savings: float, income: float, price: float, payoff: float) -> float:
    return payoff * wealth + income - price * savings
