"""What lognormal jumps add to values that are linear in the price between nodes."""

from fincompute.device.jit import Array, formula, routine
from fincompute.device.maths import exp, log, quotient
from fincompute.device.team import lanes, sync, unsigned
from fincompute.fourier.black import normal_cdf
from fincompute.pde.events import is_on_barrier
from fincompute.pde.terms import Terms
from fincompute.pde.variance_line import Parameters

NEGLIGIBLE = 1e-11


@formula
def mean_growth(model: Parameters) -> float:
    """What a jump multiplies the price by, on average."""
    return exp(model.mu_j + 0.5 * model.sigma_j**2)


@formula
def _mean_excess(mean: float, strike: float, sign: float, deviation: float) -> float:
    """Black's formula."""
    d = quotient(log(quotient(max(mean, 1e-150), max(strike, 1e-150))), deviation) + 0.5 * deviation
    return sign * (mean * normal_cdf(sign * d) - strike * normal_cdf(sign * (d - deviation)))


@routine
def set_crossings(crossings: Array, prices: Array, escrow: float, terms: Terms, model: Parameters) -> None:
    """By node and cell, the mean share of that cell which a jump crosses. It is negative going back.

    Beyond the grid, values go on along their last cell's line, unless it ends at a barrier.
    """
    last = len(prices) - 1
    deviation = max(model.sigma_j, 1e-9)
    for i in lanes(last + 1):
        mean = max(prices[i] - escrow, 0.0) * mean_growth(model)
        excess = terms.sign * (mean + escrow - prices[0])
        if is_on_barrier(prices[0], terms):
            excess = _mean_excess(mean, prices[0] - escrow, terms.sign, deviation)
        for cell in range(last):
            beyond = _mean_excess(mean, prices[cell + 1] - escrow, terms.sign, deviation)
            if cell + 1 == last and not is_on_barrier(prices[last], terms):
                beyond = 0.0
            share = (excess - beyond) / abs(prices[cell + 1] - prices[cell]) - (1.0 if cell < i else 0.0)
            crossings[i, cell] = share if prices[i] > escrow else 0.0
            excess = beyond
    sync()


@routine
def add_jumps(source: Array, target: Array, crossings: Array, expected: float) -> None:
    """Add what so many jumps add to the source, on average. Both are planes, and cells come in fours."""
    for i in range(1, len(source) - 1):
        for cell in range(0, len(source) - 1, 4):
            first = expected * crossings[i, cell]
            second = expected * crossings[i, cell + 1]
            third = expected * crossings[i, cell + 2]
            fourth = expected * crossings[i, cell + 3]
            if abs(first) + abs(fourth) + abs(second) + abs(third) < NEGLIGIBLE * expected:
                continue
            for node in lanes(source.shape[1] - 2):
                j = unsigned(node + 1)
                target[unsigned(i), j] += (
                    -first * source[unsigned(cell), j]
                    + (first - second) * source[unsigned(cell + 1), j]
                    + (second - third) * source[unsigned(cell + 2), j]
                    + (third - fourth) * source[unsigned(cell + 3), j]
                    + fourth * source[unsigned(cell + 4), j]
                )
