"""The moments of an estimation's trials."""

from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from fincompute.core.errors import InputError
from fincompute.core.statuses import Status
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.economy.cohort import Cohort, Specification
from fincompute.economy.iterate import Iterates
from fincompute.economy.measures import MEASURES
from fincompute.economy.questions import Questions
from fincompute.economy.solve import solve_batches
from fincompute.jobs.economy.results import cohort_results, economy_dataset
from fincompute.jobs.economy.users_code import UsersCode

Wanted: TypeAlias = Sequence[tuple[str, str | UsersCode]]
"""Each moment's name, with the solver's name for it or the user's function."""


def simulated_moments(trials: Sequence[Specification | None], wanted: Wanted, device: Device) -> Array:
    """A row of moments for each trial: NaN if it is None, or has no equilibrium."""
    moments = np.full((len(trials), len(wanted)), np.nan)
    valid = np.flatnonzero([trial is not None for trial in trials])
    for places, table in solve_batches(
        [trial for trial in trials if trial], device, partial(_moments, wanted, device)
    ):
        moments[valid[places]] = table
    return moments


def _moments(
    wanted: Wanted, device: Device, alike: Sequence[Specification], cohort: Cohort, iterates: Iterates
) -> Array:
    table = np.full((cohort.size, len(wanted)), np.nan)
    rows = (iterates.status == Status.OK.value).nonzero()[0]
    if any(isinstance(source, UsersCode) for _, source in wanted):
        results = economy_dataset(
            alike[0], cohort_results(Questions(), device, alike, cohort, iterates), several=True
        )
    for place, (name, source) in enumerate(wanted):
        if isinstance(source, str):
            table[rows, place] = iterates.measures[rows, MEASURES.index(source)]
            continue
        for row in rows:
            try:
                table[row, place] = float(source.value(results.isel(economy=row)))
            except Exception as error:
                raise InputError(
                    f"own_moments.{name} must give one number, but: {type(error).__name__}: {error}"
                ) from error
    return table
