"""Options on several Black-Scholes assets, by integrating over their normal draws, with no paths."""

from fincompute.quadrature.market import Lognormals
from fincompute.quadrature.options import INTEGRATED, Option
from fincompute.quadrature.solver import refusal, solve, work

__all__ = ["INTEGRATED", "Lognormals", "Option", "refusal", "solve", "work"]
