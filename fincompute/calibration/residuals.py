"""One candidate's loss on one snapshot, with the Gauss-Newton terms that the local search needs."""

import math

from fincompute.calibration.book import SMALLEST_VALUE, Book
from fincompute.device.jit import Array, routine, summation
from fincompute.device.team import lanes, sync
from fincompute.fourier.black import black_vega, ceiling, invert
from fincompute.fourier.slices import Accuracy, price_slice
from fincompute.fourier.spectrum import Spectrum
from fincompute.fourier.surface import load_state
from fincompute.fourier.workspace import Workspace, padded

WORST_ERROR = 1e3
"""A candidate that the pricer misses by this many tolerances has no loss that can be trusted."""


@routine
def measure(
    spectrum: Spectrum,
    work: Workspace,
    book: Book,
    snapshot: int,
    parameters: Array,
    varied: Array,
    accuracy: Accuracy,
    gram: Array,
) -> float:
    """The squared loss, or infinity if the candidate cannot be priced.

    `gram` gets the products of [r, J], the weighted residuals beside their Jacobian in the varied parameters:
    J'r in its first row and column, and J'J in the rest.
    """
    grid, rows = book.grid, len(varied) + 1
    sync()
    for pair in lanes(rows * rows):
        gram[pair // rows, pair % rows] = 0.0
    for index in range(book.first_slice[snapshot], book.first_slice[snapshot + 1]):
        start, end = grid.edges[index], grid.edges[index + 1]
        strikes = grid.log_moneyness[start:end]
        load_state(work, parameters, grid.tau[index])
        error = price_slice(spectrum, work, strikes, varied, accuracy)
        if not error <= (1.0 if accuracy.fixed_terms else WORST_ERROR * accuracy.tolerance):
            return math.inf
        if book.in_vols:
            _to_total_vols(work, strikes, rows)
        _to_residuals(work.values, book.target[start:end], book.weight[start:end], rows)
        sync()
        for pair in lanes(rows * rows):
            row, column = pair // rows, pair % rows
            if row <= column:
                gram[row, column] += _dot(work.values[row], work.values[column], end - start)
                gram[column, row] = gram[row, column]
    sync()
    squared_loss: float = gram[0, 0] + book.remainder[snapshot]
    return squared_loss if squared_loss < math.inf else math.inf


@routine
def _to_total_vols(work: Workspace, log_moneyness: Array, rows: int) -> None:
    count = len(log_moneyness)
    values, strikes, bounded, per_value = work.values, work.strikes[0], work.strikes[1], work.strikes[2]
    for i in lanes(padded(count)):
        strikes[i] = log_moneyness[i] if i < count else 0.0
        value = values[0, i] if i < count else SMALLEST_VALUE
        bounded[i] = min(max(value, SMALLEST_VALUE), (1.0 - SMALLEST_VALUE) * ceiling(strikes[i]))
        per_value[i] = 1.0 if bounded[i] == value else 0.0
    invert(strikes[: padded(count)], bounded, values[0])
    if rows > 1:
        for i in lanes(padded(count)):
            per_value[i] /= black_vega(strikes[i], values[0, i])
    for row in range(1, rows):
        for i in lanes(count):
            values[row, i] *= per_value[i]


@routine
def _to_residuals(values: Array, target: Array, weight: Array, rows: int) -> None:
    for i in lanes(len(target)):
        values[0, i] -= target[i]
    for row in range(rows):
        for i in lanes(len(target)):
            values[row, i] *= weight[i]


@summation
def _dot(left: Array, right: Array, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += left[i] * right[i]
    return total
