"""A sweep's economies are solved in cohorts, each of which becomes one block of points."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from fincompute.core.timesheet import Capacity
from fincompute.device.choice import Work, choose_device
from fincompute.economy.cohort import Specification
from fincompute.economy.sizing import batch_size, work_of
from fincompute.economy.solve import solve_batches
from fincompute.jobs.economy.results import Results, cohort_results, economy_dataset
from fincompute.jobs.economy.settings import EconomySettings
from fincompute.jobs.sweep.blocks import Block
from fincompute.jobs.sweep.sweeper import Sweeper


class EconomySweeper(Sweeper[EconomySettings]):
    def work(self, sample: Sequence[EconomySettings], count: int) -> Work:
        return work_of([each for job in sample for each in job.specifications()], count / len(sample))

    def batch_size(self, upcoming: Iterable[EconomySettings], left: range, workers: Capacity) -> int:
        """By the largest economy that the batch would hold."""
        size = len(left)
        most_steps = 0
        for count, job in enumerate(upcoming):
            if isinstance(job.economy, list):
                return super().batch_size(upcoming, left, workers)
            specification = Specification(job.economy, job.solver)
            if (steps := specification.breadth * job.solver.periods) > most_steps:
                most_steps = steps
                size = max(count, batch_size(specification, len(left), left.stop, workers))
            if size <= count + 1:
                break
        return size

    def large(self, jobs: Sequence[EconomySettings], longest: float) -> dict[int, float]:
        """A large economy is alone in its batch."""
        return super().large(jobs, longest) if len(jobs) == 1 or isinstance(jobs[0].economy, list) else {}

    def compute(self, jobs: Sequence[EconomySettings]) -> list[Block]:
        specifications = [
            Specification(job.economy, job.solver) for job in jobs if not isinstance(job.economy, list)
        ]
        questions = jobs[0].questions
        if len(specifications) < len(jobs) or any(job.questions != questions for job in jobs):
            return super().compute(jobs)
        device = choose_device(jobs[0].device)
        cohorts = solve_batches(specifications, device, partial(cohort_results, questions, device))
        return [_as_block(places, results, specifications) for places, results in cohorts]


def _as_block(places: list[int], results: Results, specifications: Sequence[Specification]) -> Block:
    """A cohort as a sweep's points, which differ in their seeds and in how many passes they took."""
    solvers = [specifications[place].solver for place in places]
    block = Block.of(
        places, economy_dataset(specifications[places[0]], results, several=True), along="economy"
    )
    block.attrs["seed"] = [solver.seed for solver in solvers]
    numbers = block.fields["pass_number"]
    if not (taken := numbers.values <= results.values["passes"][:, None]).all():
        block.fields["pass_number"] = numbers._replace(values=np.where(taken, numbers.values, np.nan))
    return block
