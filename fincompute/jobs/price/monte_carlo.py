"""Prices by Monte Carlo: simulate the paths that the store lacks."""

from functools import partial
from typing import Any

import xarray as xr

from fincompute.core.checkpoints import Checkpoint, Checkpoints
from fincompute.core.runner import Plan, Round, capacity
from fincompute.device.choice import DeviceName, Work
from fincompute.jobs.job import RUNS_WHOLE
from fincompute.jobs.price.lone_option import priced_at_once
from fincompute.jobs.price.request import Method, Request, Rounds
from fincompute.jobs.price.results import price_dataset
from fincompute.montecarlo.joint.scratch import RowSizes
from fincompute.montecarlo.moments import Moments
from fincompute.montecarlo.particles import find_means, give_means, runs_for
from fincompute.montecarlo.sampler import BatchMoments, PathBatch, compute
from fincompute.montecarlo.simulation import PriceSimulation, Trace
from fincompute.montecarlo.task import PricingTask

ROW = ("checkpoint",)
BY_CONTRACT = ("checkpoint", "contract")
BY_QUANTITY = ("batch", "replicate", "contract", "quantity")
TRACE = Checkpoint("trace", {"paths": ROW, "price": BY_CONTRACT, "stderr": BY_CONTRACT, "device": ROW})
MOMENTS = Checkpoint(
    "moments",
    {"size": ("batch",), "mean": BY_QUANTITY, "m2": BY_QUANTITY, "cross": BY_QUANTITY},
    only_last=True,
)
"""Each row is of all the paths so far."""


def _refusal(request: Request) -> str:
    if request.settings.cash_dividends:
        return "takes no cash dividends"
    lacking = [model for model, _ in request.market.assets if not hasattr(model, "path_step")]
    return f"needs a path step, and {lacking[0]} cannot be simulated" if lacking else ""


def _task(request: Request, device: DeviceName) -> PricingTask:
    assets, correlation, _ = request.market
    return PricingTask(assets, request.contracts, request.simulation, device, correlation=correlation)


def _work(request: Request) -> Work:
    return _task(request, "cpu").work()


def _rounds(request: Request) -> Rounds:
    if RUNS_WHOLE.get() and (result := priced_at_once(request)) is not None:
        return partial(_finished, result)
    task = _task(request, request.device)
    if task.is_joint:
        RowSizes(task)  # which refuses what would not fit in memory
    return partial(_simulate, PriceSimulation(task), request)


def _finished(result: xr.Dataset, _: Checkpoints) -> Plan:
    yield from ()
    return result


def _simulate(simulation: PriceSimulation, request: Request, checkpoints: Checkpoints) -> Plan:
    task = simulation.task
    task.seed = checkpoints.remember("seed", task.seed)
    if trace := checkpoints.load(TRACE):
        simulation.resume(Trace(**trace), Moments(**checkpoints.load(MOMENTS, last=1)))

    def combine(_batch: PathBatch, result: BatchMoments) -> None:
        rows, moments = simulation.combine(result)
        if checkpoints.is_kept:
            checkpoints.save({MOMENTS: moments._asdict()} | ({TRACE: rows._asdict()} if rows else {}))

    if runs := runs_for(task):
        find, give = partial(find_means, task), partial(give_means, task)
        yield Round("Finding the leverage", find, runs, give, is_threaded=True, activity="calibrating")
    if task.schedules:
        yield _learning(task)
    for batches in simulation.plan(on_gpu=task.device != "cpu" and capacity(task.device).gpus > 0):
        if RUNS_WHOLE.get() and task.device == "cpu" and len(batches) == 1:
            combine(batch := next(batches), compute(task, batch))
            continue
        message = f"Simulating {batches.left.stop:,} paths"
        sample = partial(compute, task)
        # A batch of joint paths may have too few tiles to keep every core busy.
        yield Round(
            message,
            sample,
            batches,
            combine,
            task.device,
            is_threaded=not task.is_joint,
            activity="simulating",
        )
    return price_dataset(simulation, request.origin, request.market.names, single=request.settings.is_single)


def _learning(task: PricingTask) -> Round[range, Any]:
    from fincompute.montecarlo.regression import Lessons, regress  # other prices need not wait for it

    lessons = Lessons(task)
    learn = partial(regress, task)
    return Round(
        "Learning when to exercise", learn, lessons.swarms, lessons.add, task.device, activity="regressing"
    )


MONTE_CARLO = Method("Monte Carlo", _refusal, _rounds, _work, takes_several=True)
