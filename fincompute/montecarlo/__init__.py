"""Monte Carlo prices: paths, payoffs and mergeable moments."""

from fincompute.montecarlo.api import simulate_paths, simulate_price
from fincompute.montecarlo.contracts import Asian, Barrier, Digital, European, Lookback, PathPayoff

__all__ = [
    "Asian",
    "Barrier",
    "Digital",
    "European",
    "Lookback",
    "PathPayoff",
    "simulate_paths",
    "simulate_price",
]
