"""An economy job's batches. One that is not solved within its stint comes back, and is queued again."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import NamedTuple, Self

import numpy as np

from fincompute.core.checkpoints import Changes
from fincompute.core.cutting import Cut
from fincompute.core.runner import capacity
from fincompute.device.choice import choose_device
from fincompute.device.jit import Array
from fincompute.economy.cohort import (
    Specification,
    check_result_size,
    form_cohort,
    group_alike,
    rows_of,
    set_rows,
)
from fincompute.economy.fixed_point import advance, carry_on
from fincompute.economy.iterate import Iterates, first_iterates
from fincompute.economy.questions import Questions
from fincompute.economy.sizing import batch_size
from fincompute.jobs.economy.checkpoints import record_passes
from fincompute.jobs.economy.results import Results, cohort_results


class Unsolved(NamedTuple):
    """Some of a job's economies, which are alike and take their passes together."""

    places: list[int]
    specifications: list[Specification]
    iterates: Iterates | None = None
    """None before their first pass."""

    def part(self, rows: Array, iterates: Iterates) -> "Unsolved":
        places = [self.places[row] for row in rows]
        return Unsolved(places, [self.specifications[row] for row in rows], rows_of(iterates, rows))


class Stint(NamedTuple):
    """What came of a batch. Either list may be empty."""

    solved: list[tuple[list[int], Results]]
    unsolved: list[Unsolved]
    changes: Changes


def take_passes(
    questions: Questions, device_name: str, is_kept: bool, seconds: float | None, batch: Unsolved
) -> Stint:
    """For about so long, or else one pass."""
    device = choose_device(device_name)
    cohort = form_cohort(batch.specifications)
    iterates = first_iterates(cohort, device.label)
    if batch.iterates:
        set_rows(iterates, np.arange(cohort.size), batch.iterates)
    before = iterates.passes.copy()
    if seconds is None:
        advance(cohort, iterates, device)
    else:
        carry_on(cohort, iterates, device, seconds)
    changes = record_passes(np.array(batch.places), iterates, before, cohort.solver) if is_kept else {}

    if not len(running := iterates.running.nonzero()[0]):
        return Stint(
            [(batch.places, cohort_results(questions, device, batch.specifications, cohort, iterates))],
            [],
            changes,
        )
    solved = []
    if len(ended := (~iterates.running).nonzero()[0]):
        places, alike, _ = batch.part(ended, iterates)
        solved.append(
            (
                places,
                cohort_results(questions, device, alike, rows_of(cohort, ended), rows_of(iterates, ended)),
            )
        )
    return Stint(solved, [batch.part(running, iterates)], changes)


class UnsolvedQueue:
    """The batches that have `begun`, and then the rest. Once it has run out, it gives any that are added."""

    def __init__(
        self, specifications: Sequence[Specification], stored: Iterable[tuple[Array, Iterates]], device: str
    ) -> None:
        self._specifications = specifications
        self._device = device
        self._given_again = 0
        self.begun: deque[Unsolved] = deque()
        self.ended: list[Unsolved] = []
        """Those whose last pass an earlier run took. They are not in the queue."""
        known = set()
        for places, iterates in stored:
            (self.begun if iterates.running.any() else self.ended).append(
                self._batch(places.tolist(), iterates)
            )
            known.update(places.tolist())

        groups = group_alike(specifications)
        for group in groups:
            check_result_size(specifications[group[0]])
        groups = [[place for place in group if place not in known] for group in groups]
        self._order = list(chain.from_iterable(groups))
        self._group_ends = list(accumulate(map(len, groups)))
        self._fresh = Cut(range(len(self._order)), self._size_of, self._fresh_batch)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Unsolved:
        if not self.begun:
            return next(self._fresh)
        self._given_again += 1
        return self.begun.popleft()

    def __len__(self) -> int:
        return self._given_again + len(self.begun) + len(self._fresh)

    def _size_of(self, left: range) -> int:
        first = self._specifications[self._order[left.start]]
        alike = self._group_ends[bisect_right(self._group_ends, left.start)] - left.start
        return min(alike, batch_size(first, len(left), left.stop, capacity(self._device)))

    def _fresh_batch(self, items: range) -> Unsolved:
        return self._batch(self._order[items.start : items.stop], None)

    def _batch(self, places: list[int], iterates: Iterates | None) -> Unsolved:
        return Unsolved(places, [self._specifications[place] for place in places], iterates)
