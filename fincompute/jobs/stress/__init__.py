"""A portfolio's profit and loss under chosen shocks, and under the moves of past dates."""

from fincompute.jobs.stress.api import stress_test
from fincompute.jobs.stress.plan import StressJob

__all__ = ["StressJob", "stress_test"]
