"""Solved economies as arrays, which workers make, and as a Dataset."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from fincompute.core.errors import InputError
from fincompute.core.statuses import Status
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.economy.answers import answers_to
from fincompute.economy.budgets import INCOME
from fincompute.economy.cohort import Cohort, Specification
from fincompute.economy.iterate import Iterates, pass_history
from fincompute.economy.questions import Questions
from fincompute.economy.statistics import Values, solved_only
from fincompute.jobs.economy.variables import Layout, public_name, schema_of, variables_of

REGIME_NAMES = ["recession", "expansion"]
TEXT = ("caution", "impulse_status", "path_status")


class Results(NamedTuple):
    """Of some economies, by the solver's names for their variables."""

    layout: Layout
    values: Values


def cohort_results(
    questions: Questions, device: Device, alike: Sequence[Specification], cohort: Cohort, iterates: Iterates
) -> Results:
    """Every variable, by economy. Unless an economy's status is ok, all that it was solved for is NaN."""
    solver = cohort.solver
    rows, equilibria = solved_only(cohort, iterates)
    resting = cohort.first.resting.copy()
    if equilibria:
        resting[rows] = equilibria.typical.aggregates
    budgets, reported = cohort.budgets_along(
        np.arange(cohort.regimes)[None].repeat(cohort.size, axis=0), resting
    )
    aggregate = cohort.model.aggregate
    asked = map(bool, (solver.price_points, *questions))
    layout = Layout(aggregate, not cohort.predetermined, solver.rule, tuple(reported), *asked)
    variables = variables_of(layout)

    numbered = [f"regime {number}" for number in range(cohort.regimes)]
    shares = cohort.risk.shares.sum(axis=1)
    known = {
        "status": iterates.status.astype(str),
        "reason": iterates.reason.astype(str),
        "passes": iterates.passes,
        **pass_history(iterates.history[:, : iterates.passes.max()].copy()),
        "beta": cohort.beta[:, 0] + (shares * (cohort.beta - cohort.beta[:, :1])).sum(axis=1),
        "gamma": cohort.gamma,
        "borrowing_limit": cohort.borrowing_limit,
        "discount_factor": cohort.beta,
        "income": budgets[..., INCOME:],
        "parameters": np.array([each.economy.as_json() for each in alike]),
        "method": np.full(cohort.size, "stationary" if cohort.stationary else solver.method),
        "device": iterates.device.astype(str),
        "regime_name": np.array(
            [REGIME_NAMES if each.economy.income is None else numbered for each in alike]
        ),
    }
    found: Values = {}
    if equilibria:
        found = equilibria.describe()
        if any(questions):
            answers = answers_to(questions, equilibria, [alike[row] for row in rows], device)
            found |= _stacked(answers, found["caution"])

    sizes = _sizes(cohort, questions) | {"pass_number": int(iterates.passes.max())}
    values = {}
    for name, variable in variables.items():
        shape = [sizes[dim] for dim in variable.dims]
        if name in known or (name in found and len(rows) == cohort.size):
            values[name] = (known[name] if name in known else found[name]).reshape(cohort.size, *shape)
            continue
        values[name] = np.full(
            (cohort.size, *shape),
            "" if name in TEXT else np.nan,
            found[name].dtype if name in found else None,
        )
        if name in found:
            values[name][rows] = found[name].reshape(len(rows), *shape)
    return Results(layout, values)


def _sizes(cohort: Cohort, questions: Questions) -> dict[str, int]:
    path = questions.path
    return {
        "last_regime": cohort.regimes,
        "regime": cohort.regimes,
        "income_state": cohort.risk.income.shape[2],
        "point": cohort.solver.wealth_points,
        "price_point": cohort.solver.price_points,
        "period": cohort.kept_periods,
        "agent": cohort.solver.sample_agents,
        "horizon": questions.impulse.periods if questions.impulse else 0,
        "path_period": path.length if path else 0,
        "start_point": len(path.wealth) if path and path.wealth else cohort.solver.wealth_points,
    }


def _stacked(answers: list[Values], cautions: Array) -> Values:
    """Each economy's answers as arrays, with NaN for those that it lacks."""
    for each, caution in zip(answers, cautions, strict=True):
        each["caution"] = f"{caution} {each['caution']}".strip()
    some = {name: value for each in answers for name, value in each.items()}
    return {
        name: np.array([each[name] if name in each else np.nan * value for each in answers])
        for name, value in some.items()
    }


def join_results(cohorts: Sequence[tuple[Sequence[int], Results]]) -> Results:
    """Cohorts' values, each at its economies' places, and padded where they differ in size."""
    if len(cohorts) == 1:
        return cohorts[0][1]
    layout, first = cohorts[0][1]
    if any(results.layout != layout for _, results in cohorts):
        raise InputError("economies that are solved together must all report the same series")
    count = sum(len(places) for places, _ in cohorts)
    rows = [np.asarray(places) for places, _ in cohorts]
    joined = {}
    for name in first:
        arrays = [results.values[name] for _, results in cohorts]
        shapes = {array.shape[1:] for array in arrays}
        dtype = np.result_type(*{array.dtype for array in arrays})
        joined[name] = np.empty((count, *map(max, zip(*shapes, strict=True))), dtype)
        if len(shapes) > 1:
            joined[name].fill(np.nan if dtype.kind == "f" else dtype.type())
        for places, array in zip(rows, arrays, strict=True):
            corner: Any = (places, *map(slice, array.shape[1:]))
            joined[name][corner] = array
    return Results(layout, joined)


def economy_dataset(specification: Specification, results: Results, several: bool) -> xr.Dataset:
    """Along a dimension `economy`, or else those of the only economy."""
    layout, values = results
    if not several and values["status"][0] == Status.LIMIT_NOT_REPAYABLE:
        raise InputError(values["reason"].item())
    sizes = {
        dim: size
        for name, each in variables_of(layout).items()
        for dim, size in zip(each.dims, values[name].shape[1:], strict=True)
    }
    firsts = {
        "regime": 0,
        "last_regime": 0,
        "income_state": 0,
        "period": specification.burn_in,
        "pass_number": 1,
        "horizon": 0,
        "path_period": 0,
    }
    labels = {dim: first + np.arange(sizes[dim]) for dim, first in firsts.items() if dim in sizes}
    named = {public_name(layout.aggregate, name): each for name, each in values.items()}
    names = {"aggregate": layout.aggregate.name, "asset": layout.aggregate.asset}
    attrs = solver_attrs(specification) | names | {"economy_class": type(specification.economy).__name__}
    return schema_of(layout).dataset(named | labels, attrs, squeezed=() if several else ("economy",))


def solver_attrs(specification: Specification) -> dict[str, Any]:
    settings = specification.solver.as_table() | {"burn_in": specification.burn_in}
    return {name: value for name, value in settings.items() if value is not None}
