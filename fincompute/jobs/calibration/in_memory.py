"""The plan for chains that are in memory and go to no store. Its result keeps their order."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from fincompute.calibration.batch import RUN_LENGTH, Run, count_quotes, fit_runs, fitting_work
from fincompute.calibration.columns import QUOTE_COLUMNS, Columns, join, quote_columns, select_rows
from fincompute.calibration.settings import FitSettings
from fincompute.core.runner import Plan, Round, capacity
from fincompute.device.choice import DeviceName, choose_device, settle_device
from fincompute.jobs.calibration.results import as_result
from fincompute.jobs.calibration.runs import Load, in_batches
from fincompute.market import Chain

LARGEST_CPU_BATCH = 2**19
LARGEST_GPU_BATCH = 2**23
"""In quotes."""
SHORTEST_SECONDS = 0.05
BATCHES_A_THREAD = 8


class _Room(NamedTuple):
    """A batch's part of the result's quotes, which it fills in place. Another process gets none."""

    columns: Columns | None

    def __reduce__(self) -> tuple[type["_Room"], tuple[None]]:
        return _Room, (None,)


def fit_in_memory(chains: list[Chain], models: list[FitSettings], device: DeviceName, single: bool) -> Plan:
    """A row for each chain, and within it for each model."""
    run_rows = _cut_into_runs(chains, whole_series=any(each.tie for each in models))
    runs = [Run([chains[row] for row in rows]) for rows in run_rows]
    counts = [count_quotes(runs, settings) for settings in models]
    whole = quote_columns(sum(counts))
    parts: list[Columns] = []
    start = 0

    def keep(_batch: object, fits: Columns) -> None:
        parts.append(fits)

    for settings, quotes in zip(models, counts, strict=True):
        work = fitting_work(settings, quotes, len(runs), max(map(len, run_rows)))
        own_device = settle_device(device, work)
        batches = []
        for batch in _in_batches(runs, Load(quotes, work.cpu_seconds), own_device):
            end = start + count_quotes(batch, settings)
            batches.append((batch, _Room({name: column[start:end] for name, column in whole.items()})))
            start = end
        compute = partial(_fit, settings, own_device)
        yield Round(f"Fitting {settings.model}", compute, batches, keep, own_device, activity="fitting")

    in_place = sum(len(part["strike"]) for part in parts if part["strike"].base is whole["strike"])
    if in_place == len(whole["strike"]):  # and so no refused snapshot has left a gap
        by_snapshot = [{name: part[name] for name in part if name not in QUOTE_COLUMNS} for part in parts]
        columns = join(by_snapshot) | whole
    else:
        columns = join(parts)
    fitted_rows = [row for rows in run_rows for row in rows] * len(models)
    return as_result(
        select_rows(columns, np.argsort(fitted_rows, kind="stable")), single and len(models) == 1
    )


def _fit(settings: FitSettings, device: DeviceName, batch: tuple[list[Run], _Room]) -> Columns:
    runs, room = batch
    return fit_runs(runs, settings, choose_device(device), room.columns)


def _cut_into_runs(chains: list[Chain], whole_series: bool) -> list[list[int]]:
    """Each run's rows, in order of time. Symbols keep their order, so that most results need no sorting."""
    rows_of = defaultdict(list)
    for row, chain in enumerate(chains):
        rows_of[chain.symbol].append(row)
    times = np.array([chain.time for chain in chains], "datetime64[ns]").view(np.int64).tolist()
    runs = []
    for rows in rows_of.values():
        rows.sort(key=times.__getitem__)
        length = len(rows) if whole_series else RUN_LENGTH
        runs += [rows[first : first + length] for first in range(0, len(rows), length)]
    return runs


def _in_batches(runs: list[Run], whole: Load, device: str) -> Iterable[list[Run]]:
    """With nothing to commit, batches may be as large as keeps every worker busy."""
    if len(runs) == 1:
        return [runs]
    workers = capacity(device)
    share = whole.seconds / (workers.gpu_slots or BATCHES_A_THREAD * workers.slots)
    full = Load(LARGEST_GPU_BATCH if workers.gpus else LARGEST_CPU_BATCH, max(share, SHORTEST_SECONDS))
    pace = whole.seconds / max(whole.quotes, 1)

    def load_of(run: Run) -> Load:
        quotes = sum(map(len, run.chains))
        return Load(quotes, pace * quotes)

    return in_batches(runs, load_of, lambda _: full)
