"""Solve heterogeneous-agent economies."""

from fincompute.jobs.economy.api import solve_economy
from fincompute.jobs.economy.plan import EconomyJob

__all__ = ["EconomyJob", "solve_economy"]
