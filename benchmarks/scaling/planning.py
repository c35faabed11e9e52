"""What share of each kind's CPU time the flow's own process takes, on a local cluster of two workers."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, duration
from benchmarks.scaling import SIZE, workloads
from benchmarks.scaling.inputs import Inputs
from benchmarks.scaling.timed import Timing, Trial, time_jobs
from fincompute.jobs.calibration_backtest import CalibrationBacktestJob

MOST_PERCENT = 2


def trials(inputs: Inputs, folder: Path) -> dict[str, Trial]:
    """Each of some twelve seconds of a core."""
    days = sorted(inputs.daily.iterdir())[: max(round(48 * SIZE), 5)]
    agents = round(20_000 * SIZE)
    return {
        "calibration backtest": Trial(
            *(CalibrationBacktestJob(paths=some, device="cpu") for some in (days[:2], days))
        ),
        "Monte Carlo": Trial(workloads.price(10**6), workloads.price(10**10 * SIZE)),
        "VaR of 1,024 stocks": Trial(workloads.value_at_risk(2**11), workloads.value_at_risk(1.2e7 * SIZE)),
        "VaR backtest": Trial(*(workloads.var_backtest(count, 2**16) for count in (4, 800 * SIZE))),
        "VaR backtests of many books": Trial(
            *(workloads.books(count, folder, horizon=10) for count in (1, 24 * SIZE))
        ),
        "economies": Trial(workloads.economies(9, periods=100), workloads.economies(160 * SIZE)),
        "a sweep of economies": Trial(workloads.swept_economies(2), workloads.swept_economies(160 * SIZE)),
        "a sweep of prices": Trial(workloads.prices(2, 10**5), workloads.prices(1000 * SIZE, 10**7)),
        "estimation": Trial(
            *(
                workloads.estimation(method="agents", **solver)
                for solver in ({"periods": 100}, {"agents": agents})
            )
        ),
    }


def measure(inputs: Inputs, only: str = "") -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        chosen = {
            name: trial for name, trial in trials(inputs, Path(scratch)).items() if re.search(only, name)
        }
        yield from map(share, chosen, time_jobs(list(chosen.values()), cores=2, cluster="local"))


def share(name: str, timing: Timing) -> Figure:
    """Start-up is what the same flow costs that process for a tiny job."""
    own = max(timing.planning_cpu - timing.start_up_cpu, 0)
    detail = (
        f"{duration(own)} of {duration(own + timing.other_cpu)}; start-up {duration(timing.start_up_cpu)}"
    )
    return Figure(
        f"The flow's process: {name}", 100 * own / (own + timing.other_cpu), "%", MOST_PERCENT, True, detail
    )
