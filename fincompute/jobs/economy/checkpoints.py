"""An economy job's checkpoints: a row of `history` for people to read, and in `states` what a pass needs."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from fincompute.core.checkpoints import Changes, Checkpoint, Checkpoints
from fincompute.device.jit import Array
from fincompute.economy.cohort import rows_of
from fincompute.economy.iterate import RUNNING, Iterates, pass_history, stages_of
from fincompute.economy.passes import Outcomes
from fincompute.economy.search import RuleSearches
from fincompute.economy.settings import Solver

OF_A_PASS = ("pass_gap", "pass_points", "pass_agents")
HISTORY = Checkpoint(
    "history", dict.fromkeys((*OF_A_PASS, "economy", "pass_number", "status", "state_bytes"), ("row",))
)
STATES = Checkpoint("states", {"packed": ("byte",)})
"""Records end to end. Each is an .npz, whose names are the fields of `Iterates` and of the tuples in it."""
ON_THE_GRID = ("wealth", "mass", "policy", "distribution")
TEXT = ("status", "reason", "device")


def record_passes(economies: Array, iterates: Iterates, before: Array, solver: Solver) -> Changes:
    """Of those that have taken passes since they had taken `before`: a row for each pass, and one record.

    The last rows are those of the record's states, in its order, and the very last gives its size.
    """
    if not len(moved := (iterates.passes > before).nonzero()[0]):
        return {}
    numbers = 1 + np.arange(iterates.passes.max())
    earlier_rows, earlier = ((numbers > before[:, None]) & (numbers < iterates.passes[:, None])).nonzero()
    rows = np.append(earlier_rows, moved)
    passes = np.append(numbers[earlier], iterates.passes[moved])
    history = pass_history(iterates.history[rows, passes - 1])
    packed = _pack(rows_of(iterates, moved), solver)
    columns = {name: history[name] for name in OF_A_PASS} | {
        "economy": economies[rows],
        "pass_number": passes,
        "status": np.append(np.full(len(earlier), RUNNING, object), iterates.status[moved]),
        "state_bytes": np.append(np.zeros(len(rows) - 1, np.int64), len(packed)),
    }
    return {HISTORY: columns, STATES: {"packed": np.frombuffer(packed, np.uint8)}}


def stored_iterates(checkpoints: Checkpoints) -> Iterator[tuple[Array, Iterates]]:
    """Each economy's latest state, some at a time: their places in the job, and their iterates."""
    if not (history := checkpoints.load(HISTORY)):
        return
    economies = history["economy"]
    sizes = history["state_bytes"]
    last_rows = sizes.nonzero()[0]
    ends = sizes.cumsum()

    _, from_the_end = np.unique(economies[::-1], return_index=True)
    latest_rows = len(economies) - 1 - from_the_end
    records = np.searchsorted(last_rows, latest_rows)
    for record in np.unique(records):
        last = last_rows[record]
        packed = checkpoints.load(STATES, rows=slice(ends[last] - sizes[last], ends[last]))["packed"]
        rows = latest_rows[records == record]
        iterates = _unpack(packed.tobytes())
        yield economies[rows], rows_of(iterates, rows - (last + 1 - len(iterates.passes)))


def _pack(iterates: Iterates, solver: Solver) -> bytes:
    """Without the ends of rows that no economy has reached."""
    arrays = iterates._asdict()
    arrays |= arrays.pop("search")._asdict() | arrays.pop("outcome")._asdict()
    points = stages_of(solver)[iterates.stage.max()].points
    arrays |= {name: arrays[name][..., :points] for name in ON_THE_GRID}
    arrays |= {name: arrays[name].astype(str) for name in TEXT}
    arrays["history"] = iterates.history[:, : iterates.passes.max()]
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def _unpack(packed: bytes) -> Iterates:
    arrays: dict[str, Any] = dict(np.load(io.BytesIO(packed)))
    search = RuleSearches(*map(arrays.pop, RuleSearches._fields))
    outcome = Outcomes(*map(arrays.pop, Outcomes._fields))
    return Iterates(search=search, outcome=outcome, **arrays)
