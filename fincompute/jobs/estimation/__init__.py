"""Estimate an economy's parameters from moments."""

from fincompute.jobs.estimation.api import estimate_economy
from fincompute.jobs.estimation.plan import EstimationJob

__all__ = ["EstimationJob", "estimate_economy"]
