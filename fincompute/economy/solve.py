"""Any economies, solved in cohorts."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from fincompute.device.base import Device
from fincompute.economy.cohort import Cohort, Specification, check_result_size, form_cohort, group_alike
from fincompute.economy.fixed_point import find_rules
from fincompute.economy.iterate import Iterates
from fincompute.economy.sizing import most_together

R = TypeVar("R")


def solve_batches(
    specifications: Sequence[Specification],
    device: Device,
    report: Callable[[Sequence[Specification], Cohort, Iterates], R],
) -> list[tuple[list[int], R]]:
    """Solve them a cohort at a time. Gives each one's places, and the `report` of how it ended."""
    reports = []
    for group in group_alike(specifications):
        check_result_size(specifications[group[0]])
        size = most_together(specifications[group[0]])
        for places in (group[start : start + size] for start in range(0, len(group), size)):
            alike = [specifications[place] for place in places]
            cohort = form_cohort(alike)
            reports.append((places, report(alike, cohort, find_rules(cohort, device))))
    return reports
