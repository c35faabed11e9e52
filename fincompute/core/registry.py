"""Every kind of job. This is the only list of them, and it imports none until it is asked for."""

import pkgutil
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any, NamedTuple, TypeAlias

from fincompute.core.errors import InputError

WarmUp: TypeAlias = Callable[[Any], object]
"""Runs tiny made jobs on the device of that name, so that their kernels are compiled and cached."""


class Workload(NamedTuple):
    """A folder, named for its kind, that defines `<Kind>Job` in plan.py and `<Kind>Report` in page.py."""

    kind: str
    """What a job file and a store call it, such as `var-backtest`, whose job is `VarBacktestJob`."""
    command: str | None
    call: str | None
    """The function in api.py, which is also `fincompute.<call>`."""
    summary: str
    parent: str = "fincompute.jobs"

    def job(self) -> Any:
        return self._member("plan", f"{self._class_stem}Job")

    def report(self) -> Any:
        return self._member("page", f"{self._class_stem}Report")

    def function(self) -> Any:
        return self._member("api", str(self.call))

    def warm_ups(self) -> Mapping[str, WarmUp]:
        """`WARM_UPS` in warm.py, by feature. A workload that runs only others' kernels needs no such file."""
        return self._member("warm", "WARM_UPS") if find_spec(f"{self._package}.warm") else {}

    @property
    def _package(self) -> str:
        return f"{self.parent}.{self.kind.replace('-', '_')}"

    @property
    def _class_stem(self) -> str:
        return self.kind.title().replace("-", "")

    def _member(self, module: str, name: str) -> Any:
        return pkgutil.resolve_name(f"{self._package}.{module}:{name}")


WORKLOADS = [
    Workload("calibration", "calibrate", "calibrate", "Fit a model to option chains."),
    Workload(
        "calibration-backtest",
        "backtest calibration",
        "backtest_calibration",
        "Rank models on a history of chains.",
    ),
    Workload("recalibration", "recalibrate", "recalibrate", "Fit an inbox's new files, into a history."),
    Workload("price", "price", "simulate_price", "Price an option."),
    Workload("book", "book", "value_book", "Value a book of trades, with its Greeks and shocks."),
    Workload("book-backtest", "backtest book", "backtest_book", "Explain a book's daily changes in value."),
    Workload("var", "var", "value_at_risk", "Compute a portfolio's value at risk and expected shortfall."),
    Workload("var-backtest", "backtest var", "backtest_var", "Count the days on which a VaR was exceeded."),
    Workload(
        "stress", "stress", "stress_test", "Value a portfolio under shocks, or the moves of past dates."
    ),
    Workload("economy", "economy", "solve_economy", "Solve a heterogeneous-agent economy."),
    Workload("estimation", "estimate", "estimate_economy", "Estimate an economy's parameters from moments."),
    Workload("sweep", None, None, "Any other job, over a grid of its settings."),
]

REVISIONS = {
    "economy": 1,
    "estimation": 1,
    "calibration": 2,
    "calibration-backtest": 2,
    "price": 2,
    "var": 2,
    "var-backtest": 2,
}
"""Of each kind's numerics; any other's is 0. Raise one in a release that changes that kind's numbers, or
what its checkpoints mean. Stores then keep what they hold, and compute it again."""

OTHER_COMMANDS = {
    "store retract": (
        "fincompute.jobs.calibration.retracting:retract_command",
        "Take fits out of a history. Nothing is erased.",
    ),
    "store restore": (
        "fincompute.jobs.calibration.retracting:restore_command",
        "Put retracted fits back into a history.",
    ),
}
"""Those of a workload that run no job, each with its function and its summary."""

COMMAND_GROUPS = {
    "backtest": "Test calibrations, a book or value at risk against history.",
    "store": "Check, copy or amend a store.",
}


def find_workload(kind: object) -> Workload | None:
    return next((workload for workload in WORKLOADS if workload.kind == kind), None)


def revision_of(kind: str) -> int:
    return REVISIONS.get(kind, 0)


def job_class(kind: str) -> Any:
    """The job that a file of this kind describes."""
    workload = find_workload(kind)
    if workload is None or workload.command is None:
        kinds = ", ".join(workload.kind for workload in WORKLOADS if workload.command)
        raise InputError(f"kind must be one of {kinds}, not {kind!r}")
    return workload.job()
