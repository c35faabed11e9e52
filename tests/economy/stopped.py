"""Jobs that are stopped part of the way, and the archive of their stores as release 0.1.0 left them.

`stopped-0.1.0.zip` is never made again. That release's default rule was `current`.
"""

from pathlib import Path

import fincompute as fc
from fincompute.device.threads import limit_threads
from fincompute.jobs import run_job, sweep_of
from fincompute.jobs.economy import EconomyJob
from fincompute.jobs.estimation import EstimationJob

ARCHIVE = Path(__file__).with_name("stopped-0.1.0.zip")
SOLVER = {"periods": 60, "wealth_points": 110, "agents": 200, "sample_agents": 1, "rule": "current"}
# Histories start in the commonest regime, and rounding would break a tie differently on other CPUs.
UNEVEN = {"regime_duration": (6, 8)}
ECONOMIES = [
    fc.Economy(**UNEVEN),
    fc.Economy(income=[0.3, 1], transition=[[0.5, 0.5], [0.1, 0.9]]),
    fc.Economy(gamma=5, borrowing_limit=2, **UNEVEN),
]
JOBS = {
    "economy": EconomyJob(economy=ECONOMIES, solver=SOLVER),
    "estimation": EstimationJob(
        moments={"wealth_sd": 0.2, "mean_interest_rate": -0.01}, economy=UNEVEN, solver=SOLVER
    ),
    "sweep": sweep_of(  # its points are refused, fail on a worker as too large, or are solved
        EconomyJob(economy=UNEVEN, solver=SOLVER | {"method": "histogram", "wealth_points": 400}),
        {"economy.beta": [0.97, 1.5, 0.98], "solver.price_points": [0, 100_000]},
    ),
}


def run_counting(job, stop_after=None):
    """The job's result, or None if Ctrl-C is pressed after so many batches; and their messages."""
    batches = []

    def progress(message, done, _total):
        if done:
            batches.append(message)
        if len(batches) == stop_after:
            raise KeyboardInterrupt

    try:
        with limit_threads(1):
            return run_job(job, progress=progress), batches
    except KeyboardInterrupt:
        return None, batches
