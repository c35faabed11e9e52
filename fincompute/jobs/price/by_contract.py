"""The rounds of a method that solves each contract on its own, in batches that any worker may take."""

from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias

import numpy as np

from fincompute.core.checkpoints import Checkpoint, Checkpoints
from fincompute.core.cutting import Cut, tapered_by_time
from fincompute.core.runner import Round, capacity
from fincompute.device.choice import DeviceName
from fincompute.device.jit import Array

Columns: TypeAlias = dict[str, Array]


def solve_in_batches(
    solve: Callable[[Sequence[Any]], Columns],
    contracts: Sequence[Any],
    seconds: float,
    device: DeviceName,
    checkpoint: Checkpoint,
    checkpoints: Checkpoints,
    *,
    is_threaded: bool,
) -> Generator[Round[Any, Any], None, Columns]:
    """`seconds` are those of all the contracts. No result depends on the cut, so it follows the workers."""
    stored = checkpoints.load(checkpoint)
    parts = [stored] if stored else []

    def size_of(left: range) -> int:
        return tapered_by_time(len(left), capacity(device).slots, seconds / len(contracts))

    def combine(_batch: Sequence[Any], columns: Columns) -> None:
        parts.append(columns)
        checkpoints.save({checkpoint: columns})

    left = range(len(stored.get("price", ())), len(contracts))
    batches = Cut(left, size_of, lambda places: contracts[places.start : places.stop])
    yield Round("Solving", solve, batches, combine, device, is_threaded=is_threaded, activity="solving")
    return {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
