"""The heterogeneous-agent bond economy: household policy, market clearing, and the forecasting rule."""

from fincompute.economy.chains import rouwenhorst
from fincompute.economy.parameters import Economy
from fincompute.economy.solve import solve_economy

__all__ = ["Economy", "rouwenhorst", "solve_economy"]
