"""Economies' fixed points as a job. A few take a round for each pass, and many are solved in batches."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fincompute.core.checkpoints import Checkpoints
from fincompute.core.cutting import LONGEST_SECONDS
from fincompute.core.runner import Plan, Round, computed
from fincompute.core.settings import draw_seed
from fincompute.device.choice import Work
from fincompute.economy.settings import Solver
from fincompute.economy.sizing import work_of
from fincompute.jobs.economy.batches import Stint, Unsolved, UnsolvedQueue, take_passes
from fincompute.jobs.economy.checkpoints import stored_iterates
from fincompute.jobs.economy.results import Results, economy_dataset, join_results
from fincompute.jobs.economy.settings import EconomySettings
from fincompute.jobs.job import RECORDS_JOB

MOST_WATCHED = 8
"""A command or a flow shows each pass of up to so many economies. More would wait for each other."""


class EconomyJob(EconomySettings):
    """Solve economies: find the forecasting rule that comes true when households act on it."""

    kind = "economy"

    def work(self) -> Work:
        return work_of(self.specifications())

    def sweeper(self) -> Any:
        from fincompute.jobs.economy.sweeper import EconomySweeper  # sweeps are slow to import

        return EconomySweeper()

    def plan(self) -> Plan:
        return self.resumable(self._solve)

    def _solve(self, checkpoints: Checkpoints) -> Plan:
        solver = with_seed(self.solver, checkpoints)
        specifications = self.specifications(solver)
        device = self.settled_device
        queue = UnsolvedQueue(specifications, stored_iterates(checkpoints), device)
        solved: list[tuple[list[int], Results]] = []

        def combine(_batch: Unsolved, stint: Stint) -> None:
            solved.extend(stint.solved)
            queue.begun.extend(stint.unsolved)
            if stint.changes:
                checkpoints.save(stint.changes)

        compute = partial(take_passes, self.questions, device, checkpoints.is_kept)
        if queue.ended:
            for _, stint in computed(partial(compute, None), queue.ended, device, activity="summing up"):
                solved.extend(stint.solved)
        if len(specifications) <= MOST_WATCHED and (checkpoints.is_kept or RECORDS_JOB.get()):
            while batches := list(queue):
                yield Round(
                    _describe_pass(batches),
                    partial(compute, None),
                    batches,
                    combine,
                    device,
                    activity="solving",
                )
        else:
            seconds = 2 * LONGEST_SECONDS if checkpoints.is_kept else math.inf  # few batches take so long
            yield Round("Solving", partial(compute, seconds), queue, combine, device, activity="solving")
        return economy_dataset(
            specifications[0], join_results(solved), several=isinstance(self.economy, list)
        )


def with_seed(solver: Solver, checkpoints: Checkpoints) -> Solver:
    if solver.seed is not None:
        return solver
    return solver.model_copy(update={"seed": checkpoints.remember("seed", draw_seed())})


def _describe_pass(batches: Sequence[Unsolved]) -> str:
    begun = [batch.iterates for batch in batches if batch.iterates]
    passes = [each.passes[each.running] for each in begun]
    passes += [np.zeros(len(batch.places), int) for batch in batches if not batch.iterates]
    taken = np.concatenate(passes)
    message = f"Pass {taken.min() + 1}"
    if len(taken) > 1:
        message += f" of {len(taken):,} economies"
    gaps = [gap for each in begun for gap in each.search.gap[each.running] if gap < np.inf]
    return f"{message}: rule and outcome {max(gaps):.0e} apart" if gaps else f"{message}: a new grid"
