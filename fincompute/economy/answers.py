"""The answers to a job's `Questions`, for a cohort that is solved."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fincompute.core.errors import AccuracyError, InputError
from fincompute.core.statuses import Status
from fincompute.device.base import Device
from fincompute.economy.cohort import Specification, without_cycles
from fincompute.economy.fixed_point import find_rules
from fincompute.economy.impulses import impulse_response
from fincompute.economy.measures import MEASURES
from fincompute.economy.questions import Questions
from fincompute.economy.statistics import Equilibria, Values
from fincompute.economy.transitions import transition
from fincompute.economy.values import Valuation

POOR_FORECAST_PERCENT = 0.5


def answers_to(
    questions: Questions, equilibria: Equilibria, alike: Sequence[Specification], device: Device
) -> list[Values]:
    """For each economy. A question that has no answer gets a status, and its reason is a `caution`."""
    costs = _costs_of_cycles(equilibria, device) if questions.welfare else {}
    found = []
    for row, specification in enumerate(alike):
        equilibrium = equilibria.only(row)
        values: Values = {"caution": "", **{name: each[row] for name, each in costs.items()}}
        if questions.welfare:
            valuation = Valuation(equilibrium)
            values["value"] = valuation.typical()
            values["welfare"] = valuation.as_consumption(values["value"], valuation.annuity[..., None])
            if np.isnan(values["cost_of_cycles"]):
                values["caution"] += (
                    "There is no cost of cycles, since the economy without them was not solved. "
                )
        if questions.impulse:
            _answer(
                values, "impulse", impulse_response, equilibrium, specification, questions.impulse, device
            )
        if questions.path:
            _answer(values, "path", transition, equilibrium, specification, questions.path, device)
            if (miss := values.get("path_forecast_error_percent", 0)) > POOR_FORECAST_PERCENT:
                values["caution"] += f"Along the path, households' forecasts miss by up to {miss:.2g}%. "
        found.append(values)
    return found


def _answer(values: Values, prefix: str, ask: Callable[..., Values], *arguments: Any) -> None:
    try:
        with np.errstate(invalid="ignore", divide="ignore"):  # a trial that fails is NaN, and is tried again
            answer = ask(*arguments)
    except (AccuracyError, InputError) as error:
        values[f"{prefix}_status"] = Status.FAILED.value
        values["caution"] += f"There is no {prefix}: {str(error).rstrip('.')}. "
    else:
        values |= {f"{prefix}_{name}": each for name, each in answer.items()}
        values[f"{prefix}_status"] = Status.OK.value


def _costs_of_cycles(equilibria: Equilibria, device: Device) -> Values:
    """The share by which consumption would have to rise for the long run to be as good as without cycles."""
    welfare = equilibria.measures["equivalent_consumption"]
    ratio = np.ones(len(welfare))
    if not equilibria.cohort.stationary:
        smooth = find_rules(without_cycles(equilibria.cohort), device)
        is_solved = smooth.status == Status.OK.value
        ratio = (
            np.where(is_solved, smooth.measures[:, MEASURES.index("equivalent_consumption")], np.nan)
            / welfare
        )
    stderr = ratio * equilibria.measures["equivalent_consumption_stderr"] / welfare
    return {"cost_of_cycles": ratio - 1, "cost_of_cycles_stderr": stderr}
