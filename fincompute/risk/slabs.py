"""How a block of trials lies in memory: as slabs, each with a row a stock and a column a trial.

A team works on one slab. On a CPU a slab is contiguous and stays in cache. On a GPU a row runs on through
all the slabs, so that the block is also one matrix for its BLAS.
"""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fincompute.device.choice import Device
from fincompute.device.jit import Array
from fincompute.device.threads import limit_threads, thread_count, thread_map

R = TypeVar("R")

WIDTH = {"cpu": 64, "cuda": 128}
"""The trials in a slab."""
BLOCK_ELEMENTS = {"cpu": 2**19, "cuda": 2**28}
FEWEST_ROWS = 8
CACHED_SLABS = 4
"""A block has a multiple of this many slabs, which share each pass over the correlation factor."""


class Workspace:
    """The arrays of one thread, which it uses again for block after block."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.width = WIDTH[device.kind]
        self._arrays: dict[str, Array] = {}

    def slabs(self, name: str, count: int, rows: int, dtype: Any) -> Array:
        """An uninitialised array of shape (count, rows, width)."""
        shape, held = (count, rows, self.width), self._arrays.get(name)
        if held is None or held.shape != shape:
            self._arrays[name] = held = self._allocate(shape, np.dtype(dtype))
        return held

    def _allocate(self, shape: tuple[int, int, int], dtype: np.dtype[Any]) -> Array:
        if self.device.kind == "cuda":
            by_row: Array = self.device.xp.empty((shape[1], shape[0], shape[2]), dtype)
            return by_row.transpose(1, 0, 2)
        return self.device.scratch(shape, dtype)

    def numbered(self, trials: range | Array) -> Array:
        """Trial numbers with a row a slab. Spare places in the last slab hold trials that nobody reads."""
        spare = -len(trials) % self.width
        if isinstance(trials, range):
            numbers: Array = self.device.xp.arange(trials.start, trials.stop + spare)
        else:
            numbers = self.device.put(np.pad(trials.astype(np.int64), (0, spare)))
        return numbers.reshape(-1, self.width)


def as_matrix(slabs: Array) -> Array:
    """A block with a column a trial. On a GPU it is a view."""
    return slabs.transpose(1, 0, 2).reshape(slabs.shape[1], -1)


def map_blocks(device: Device, work: Callable[[Workspace, slice], R], trials: int, rows: int) -> list[R]:
    """`work` on each block of the trials, in order. A block keeps its device busy and its memory small."""
    unit, mine = CACHED_SLABS * WIDTH[device.kind], threading.local()
    size = unit * max(1, BLOCK_ELEMENTS[device.kind] // (unit * max(rows, FEWEST_ROWS)))

    def run(start: int) -> R:
        if not hasattr(mine, "workspace"):
            mine.workspace = Workspace(device)
        return work(mine.workspace, slice(start, start + size))

    with limit_threads(1 if device.kind == "cuda" or trials <= size else thread_count()):
        return thread_map(run, range(0, trials, size))
