"""How busy each kind of job keeps 64 workers."""

import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Figure, duration
from benchmarks.scaling import SIZE, sleeps, workloads
from benchmarks.scaling.crowd import Team, busy_seconds, crowd, dismiss_joiners, join, replace_on_workers
from benchmarks.scaling.file_sleeps import for_files
from benchmarks.scaling.inputs import Inputs
from fincompute.flows import Session
from fincompute.jobs import Job
from fincompute.jobs.calibration import CalibrationJob
from fincompute.jobs.calibration_backtest import CalibrationBacktestJob

EARLY = [Team(15)] * 4
LATE = 4
JOIN_AFTER_SECONDS = 3
BUSY_PERCENT = 85
WORK_SECONDS = 64 * 16 * SIZE
FORECASTS_A_BOOK = 224
TRIALS_AN_ESTIMATION = 33
LARGE_ECONOMY = {"method": "agents", "agents": 100_000}


class Case(NamedTuple):
    name: str
    job_of: Callable[[float], Job]
    """From a number of items."""
    measure: Callable[[], sleeps.Sleeps]
    length: float = 1
    """How many times `WORK_SECONDS` it has. One whose batches are long needs more to even them out."""
    target: float | None = BUSY_PERCENT


def cases(inputs: Inputs, folder: Path) -> list[Case]:
    def on_files(kind: type[Job], count: float, **settings: object) -> Job:
        """As many names for one file. What is read from each is made up."""
        days = Path(tempfile.mkdtemp(dir=folder))
        for number in range(max(round(count), 2)):
            (days / f"{10_000 - number:05}.csv.gz").hardlink_to(min(inputs.warm_up.iterdir()))
        return kind(paths=days, device="cpu", **settings)

    calibration = partial(on_files, CalibrationJob, model="bates")
    backtest = partial(on_files, CalibrationBacktestJob)
    for_paths = cache(lambda: sleeps.for_paths(workloads.price(1)))
    for_economies = cache(lambda: sleeps.for_economies(workloads.economy(**LARGE_ECONOMY)))
    one_backtest = partial(workloads.var_backtest, trials=2**20)
    # Normal trials are screened, and so cheap that the most which a job takes would not occupy 64 workers.
    heavy_tailed = partial(workloads.value_at_risk, model="t")
    ten_day_books = partial(workloads.books, folder=folder, horizon=10, trials=2**16)
    return [
        Case(
            "calibration of daily files, Bates",
            calibration,
            lambda: for_files(calibration(2), inputs.warm_up),
            2,
        ),
        Case("calibration backtest", backtest, lambda: for_files(backtest(2), inputs.warm_up), 1.5),
        Case("Monte Carlo", workloads.price, for_paths),
        Case("a sweep of 4 large prices", lambda paths: workloads.prices(4, paths / 4), for_paths),
        Case(
            "VaR of 1,024 stocks, Student's t",
            heavy_tailed,
            lambda: sleeps.for_trials(heavy_tailed(2**15)),
            1.5,
        ),
        Case("VaR backtest", one_backtest, lambda: sleeps.for_forecasts(one_backtest(4))),
        Case(
            "VaR backtests of many books",
            lambda forecasts: ten_day_books(forecasts / FORECASTS_A_BOOK),
            lambda: sleeps.for_forecasts(ten_day_books(1).jobs[0]),
        ),
        Case("economies of 100,000 agents", partial(workloads.economies, **LARGE_ECONOMY), for_economies),
        Case("a sweep of them", partial(workloads.swept_economies, **LARGE_ECONOMY), for_economies),
        Case(
            "a sweep of estimations",
            lambda trials: workloads.estimations(trials / TRIALS_AN_ESTIMATION, **LARGE_ECONOMY),
            lambda: sleeps.for_moments(for_economies().seconds),
            2,
        ),
    ]


def measure(inputs: Inputs, only: str = "") -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(dir=inputs.daily.parent) as scratch, crowd(EARLY) as session:
        for case in cases(inputs, Path(scratch)):
            if re.search(only, case.name):
                yield _busy(session, case, Path(tempfile.mkdtemp(dir=scratch)))


def _busy(session: Session, case: Case, folder: Path) -> Figure:
    """From the start of the flow to its stored result. The late workers count from when they are started."""
    client = session.workers.client
    seconds_each, replacements = case.measure()
    replace_on_workers(client, replacements)
    job = case.job_of(case.length * WORK_SECONDS / seconds_each).model_copy(
        update={"store": f"{folder}/timed.zarr"}
    )
    session.run(case.job_of(0.2 / seconds_each).model_copy(update={"store": f"{folder}/warm-up.zarr"}))
    busy_seconds(client)

    joining = threading.Timer(JOIN_AFTER_SECONDS, join, (client, LATE))
    started = time.perf_counter()
    planning = time.process_time()
    joining.start()
    session.run(job)
    seconds = time.perf_counter() - started
    planning = time.process_time() - planning
    joining.join()
    busy = [each.total() for each in busy_seconds(client)]
    dismiss_joiners(client)
    offered = len(busy) * seconds - LATE * min(JOIN_AFTER_SECONDS, seconds)
    used = f"{sum(map(bool, busy))} of {len(busy)} had work"
    detail = f"{duration(seconds)}; {used}; the flow's process used {duration(planning)} of CPU"
    return Figure(f"64 workers busy: {case.name}", 100 * sum(busy) / offered, "%", case.target, detail=detail)
