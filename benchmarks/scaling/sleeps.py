"""Sleeps in place of computing. Each function here times the real thing, and gives what replaces it.

A replacement returns a real result's copy, of the right size, so the process that plans does all its usual
work. Steps that are not replaced, such as setting up a value at risk, are really computed.
"""

import random
import time
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri
from threadpoolctl import threadpool_limits

from benchmarks.scaling.crowd import Replacements
from fincompute.device.base import CPU
from fincompute.device.threads import limit_threads
from fincompute.economy.cohort import form_cohort, rows_of, set_rows
from fincompute.economy.fixed_point import find_rules
from fincompute.jobs import run_job
from fincompute.jobs.economy.results import cohort_results
from fincompute.jobs.var.reading import StoredFits
from fincompute.montecarlo.sampler import PathBatch, compute
from fincompute.montecarlo.task import PricingTask
from fincompute.risk.simulation.selection import sampled
from fincompute.risk.simulation.tail import Tail


class Sleeps(NamedTuple):
    seconds: float
    """For each item, such as a path or a file."""
    replacements: Replacements


def timed(work, warm: bool = True) -> float:
    """In CPU seconds on one thread, which a busy machine does not stretch."""
    with limit_threads(1), threadpool_limits(1):
        if warm:
            work()
        started = time.process_time()
        work()
        return time.process_time() - started


def nap(seconds: float) -> None:
    """Uneven: from half as long to half as long again."""
    time.sleep(seconds * random.uniform(0.5, 1.5))


def for_paths(job) -> Sleeps:
    task = PricingTask(job.market()[0].assets, job.contracts(), job, "cpu")
    sample = PathBatch(2**20, 2**20 + 2**26 // task.path_work)
    seconds = timed(partial(compute, task, sample)) / (sample.stop - sample.start)
    sleeper = partial(_paths, seconds, compute(task, sample))
    return Sleeps(seconds, {"fincompute.montecarlo.sampler.compute": sleeper})


def _paths(seconds, real, _task, batch):
    count = batch.stop - batch.start
    nap(seconds * count)
    return real._replace(
        paths=np.array([batch.stop]), moments=real.moments._replace(size=np.array([1.0 * count]))
    )


def for_trials(job) -> Sleeps:
    few, many = (
        timed(partial(run_job, job.model_copy(update={"trials": trials}))) for trials in (2**15, 2**18)
    )
    seconds = (many - few) / (2**18 - 2**15)
    return Sleeps(seconds, {"fincompute.risk.simulation.trials.LossSimulation.tails": _tails_taking(seconds)})


def _tails_taking(seconds):
    def tails(simulation, _device, trials):
        """Normal losses, of which only those that are kept are drawn."""
        nap(seconds * len(trials))
        generator = np.random.default_rng(trials.start)
        sample = sampled(trials)
        kept_share = ndtr(-(simulation.selection.floors or [-np.inf])[0])
        rest = np.arange(trials.start + sample, trials.stop, 1 / kept_share)
        numbers = np.append(np.arange(trials.start, trials.start + sample), rest).astype(np.uint32)
        losses = np.append(generator.normal(size=sample), -ndtri(kept_share * generator.random(len(rest))))
        return [Tail(numbers, losses.astype(np.float32))]

    return tails


def for_forecasts(job) -> Sleeps:
    backtest, _ = job._backtest(StoredFits())
    last = range(len(backtest.days))[-4:]
    seconds = timed(partial(backtest.compute, "cpu", 0, last)) / len(last)

    def forecast(*_):
        nap(seconds)
        return 2.33, 2.67, random.gauss()

    return Sleeps(seconds, {"fincompute.risk.backtest.forecasts.VarBacktest._forecast": forecast})


def for_economies(job) -> Sleeps:
    cohort = form_cohort(job.specifications())
    solved = find_rules(cohort, CPU)
    describe = partial(cohort_results, job.questions, CPU, job.specifications(), cohort, solved)
    values = describe()
    seconds = timed(partial(find_rules, cohort, CPU), warm=False) + timed(describe, warm=False)
    replacements = {
        "fincompute.economy.fixed_point.carry_on": partial(_economies, seconds, solved),
        "fincompute.jobs.economy.batches.carry_on": partial(_economies, seconds, solved),
        "fincompute.jobs.economy.batches.cohort_results": partial(_values, values),
        "fincompute.jobs.economy.sweeper.cohort_results": partial(_values, values),
    }
    return Sleeps(seconds, replacements)


def _values(real, _questions, _device, alike, *_):
    return real._replace(values={name: rows.repeat(len(alike), axis=0) for name, rows in real.values.items()})


def _economies(seconds, solved, cohort, iterates, *_):
    nap(seconds * cohort.size)
    set_rows(iterates, np.arange(cohort.size), rows_of(solved, np.zeros(cohort.size, int)))


def for_moments(seconds: float) -> Sleeps:
    """Of an estimation's trials, each of which takes an economy's seconds."""
    return Sleeps(seconds, {"fincompute.jobs.estimation.plan.simulated_moments": partial(_moments, seconds)})


def _moments(seconds, trials, _names, _device):
    nap(seconds * len(trials))
    beta, limit = np.transpose([(trial.economy.beta, trial.economy.borrowing_limit) for trial in trials])
    return np.transpose([0.2 * np.sqrt(limit), 1 / beta - 1 - 0.05 / np.sqrt(limit)])
