"""`solve_economy`."""

from collections.abc import Iterable, Sequence
from typing import Any

import xarray as xr

from fincompute.device.choice import Device, DeviceName, choose_device
from fincompute.device.threads import thread_map
from fincompute.economy.checks import from_table
from fincompute.economy.fixed_point import advance
from fincompute.economy.iterate import Iterate, first_iterate
from fincompute.economy.parameters import Economy
from fincompute.economy.problem import Problem, Solver
from fincompute.economy.results import as_dataset, economy_values, stack_values
from fincompute.economy.statistics import Values
from fincompute.errors import InputError

BATCH_NUMBERS = 2**24  # about what the economies of one launch may hold together


def solve_economy(
    economy: Economy | Iterable[Economy] | None = None, *, device: DeviceName = "auto", **settings: Any
) -> xr.Dataset:
    """Find the forecasting rule that equals the mean bond price which it leads to.

    Parameters
    ----------
    economy
        One economy, by default `Economy()`; or many, which are solved together, along a dimension `economy`.
    device
        "auto", "cpu" or "cuda".
    **settings
        Those of `fincompute.economy.Solver`: `method` ("agents" or "histogram"), `rule` ("current" or
        "last_and_current"), `periods`, `burn_in`, `agents`, `seed`, `wealth_points`, `wealth_max`,
        `price_points`, `sample_agents`, `tolerance` and `max_passes`.

    Returns
    -------
    xarray.Dataset
        `rule` and `rule_stderr` by regime, series, policy, distribution, moments and diagnostics. Unless
        `status` is "ok" they are NaN, and `reason` says why.

    Raises
    ------
    InputError
        For a bad setting, and for a single economy whose borrowing limit cannot be repaid.
    """
    solver, where = from_table(Solver, settings), choose_device(device)
    if not isinstance(economy, Iterable):
        problem = Problem(Economy() if economy is None else economy, solver)
        [iterate] = solve_problems([problem], where)
        return single_result(problem, iterate, where.label)
    if not (problems := [Problem(each, solver) for each in economy]):
        raise InputError("there are no economies to solve")
    return as_dataset(problems[0], stack_values(solved_values(problems, where)), ("economy",))


def single_result(problem: Problem, iterate: Iterate, device: str) -> xr.Dataset:
    if iterate.status == "limit_not_repayable":
        raise InputError(iterate.reason)
    return as_dataset(problem, economy_values(problem, iterate, device))


def solved_values(problems: Sequence[Problem], device: Device) -> list[Values]:
    ends = zip(problems, solve_problems(problems, device), strict=True)
    return thread_map(lambda end: economy_values(*end, device.label), ends)


def solve_problems(problems: Sequence[Problem], device: Device) -> list[Iterate]:
    """Each problem's last iterate."""

    def solve(batch: Sequence[Problem]) -> list[Iterate]:
        passes = max(problem.solver.max_passes for problem in batch)
        return advance(batch, [first_iterate(problem) for problem in batch], device, passes)

    if device.kind == "cpu":  # a thread need not wait for the others' passes
        return [iterate for [iterate] in thread_map(solve, ([problem] for problem in problems))]
    size = min(map(batch_size, problems), default=1)
    return [each for start in range(0, len(problems), size) for each in solve(problems[start : start + size])]


def batch_size(problem: Problem) -> int:
    """How many such economies a GPU takes in one launch."""
    return max(1, BATCH_NUMBERS // (problem.breadth + problem.solver.periods))
