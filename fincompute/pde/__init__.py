"""Finite differences: early exercise, barriers and cash dividends, for many options a launch."""

from fincompute.pde.market import NO_DIVIDENDS, CashDividends, Market
from fincompute.pde.options import Options
from fincompute.pde.schemes import can_solve
from fincompute.pde.solver import TOLERANCE, Solution, solve, work

__all__ = [
    "NO_DIVIDENDS",
    "TOLERANCE",
    "CashDividends",
    "Market",
    "Options",
    "Solution",
    "can_solve",
    "solve",
    "work",
]
