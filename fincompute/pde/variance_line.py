"""A line of nodes in Heston's variance: where they lie, and differences on them.

They are evenly spaced in vol near 0, where the variance lingers if Feller's condition fails. The first cell's
width then goes as the square of the pitch, so a one-sided difference across it is of second order too.
"""

from typing import NamedTuple

from fincompute.device.jit import Array, formula, routine
from fincompute.device.maths import exp, expm1, sqrt
from fincompute.device.team import lanes, sync
from fincompute.surface.grid import asinh

VARIANCES, DOWN, UP, SLOPE_DOWN, SLOPE_UP, PIVOT, LOWER, UPPER = range(ROWS := 8)
"""The line's rows. The first and the last entry of each are padding.

They are the nodes; the yearly rates of moving to the one below and above; the weights of a slope; and the
factors of a step's matrix.
"""
TAIL = 3.5
"""The vol passes the top node with a chance of about exp(-TAIL^2)."""


class Parameters(NamedTuple):
    """Bates's. Without jumps they are Heston's."""

    v0: float
    kappa: float
    theta: float
    sigma: float
    rho: float
    lam: float = 0.0
    mu_j: float = 0.0
    sigma_j: float = 0.0


@formula
def _sinh(x: float) -> float:
    return 0.5 * (expm1(x) - expm1(-x))


@routine
def lay_out(line: Array, model: Parameters, time: float) -> None:
    """The vols are a sinh of the node's number, with today's a third of the way up unless it is tiny."""
    cells = line.shape[1] - 3
    kappa = max(model.kappa, 1e-9)
    tail = model.sigma * sqrt(-expm1(-kappa * time) / (2.0 * kappa))
    usual = max(model.v0, model.theta + (model.v0 - model.theta) * exp(-kappa * time), 1e-12)
    anchor = sqrt(max(model.v0, usual / 16))
    ratio = max((sqrt(usual) + TAIL * tail) / anchor, 3.01)
    third = asinh(0.5 * sqrt(ratio - 3.0))  # since sinh(3 x) / sinh(x) is 3 + 4 sinh(x)^2
    for j in lanes(cells + 3):
        line[VARIANCES, j] = (anchor * _sinh(3.0 * third * (j - 1) / cells) / _sinh(third)) ** 2
    sync()
    for node in lanes(cells + 1):
        j = node + 1
        variance = line[VARIANCES, j]
        below = variance - line[VARIANCES, j - 1]
        above = line[VARIANCES, j + 1] - variance
        pull = model.kappa * (model.theta - variance)
        if 0 < node < cells:
            line[SLOPE_DOWN, j] = -above / (below * (below + above))
            line[SLOPE_UP, j] = below / (above * (below + above))
            spread = model.sigma**2 * variance / (below + above)
            line[DOWN, j] = spread / below + pull * line[SLOPE_DOWN, j]
            line[UP, j] = spread / above + pull * line[SLOPE_UP, j]
        else:  # only the pull inwards acts at an end
            line[SLOPE_DOWN, j] = line[SLOPE_UP, j] = 0.0
            line[DOWN, j] = max(-pull, 0.0) / below if node else 0.0
            line[UP, j] = 0.0 if node else pull / above
    sync()


@routine
def factorise(line: Array, time: float) -> None:
    """The matrix of an implicit step of this length. One member calls it."""
    upper = 0.0
    for j in range(1, line.shape[1] - 1):
        down = time * line[DOWN, j]
        up = time * line[UP, j]
        pivot = 1.0 / (1.0 + down + up - down * upper)
        upper = up * pivot
        line[PIVOT, j] = pivot
        line[LOWER, j] = down * pivot
        line[UPPER, j] = upper
