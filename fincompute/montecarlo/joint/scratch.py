"""How large the joint kernels' rows are, and how many of them there are."""

import math
from collections.abc import Iterable

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.montecarlo.columns import TILE
from fincompute.montecarlo.exercise.rule import RANKING_CELLS
from fincompute.montecarlo.joint.rows import JointRows, Scratch
from fincompute.montecarlo.scratch import MOST_SCRATCH_BYTES, TileRows
from fincompute.montecarlo.task import PricingTask

WALKED = ("log_returns", "variances", "relatives", "vols")
OBSERVED = ("statistics", "alive")
ONLY_A_CPU_S = ("normals", "state", "cells")


class RowSizes:
    """Those of one tile. Rows that nothing reads have no dates, or only today's."""

    def __init__(self, task: PricingTask) -> None:
        shapes = task.row_shapes()
        scenarios, assets, dates, _ = shapes["log_returns"]
        watched = dates if task.has_levels else 1
        exercised = dates if task.schedules else 0
        has_vols = any(model.path_step.state_width > 1 for model, _ in task.assets)
        sees_each = any(each.sees_each for each in task.groups.functions)
        self.dtype = np.dtype(task.method.dtype)
        self.shapes = shapes | {
            "log_returns": (scenarios, assets, watched, TILE),
            "relatives": (scenarios, assets, exercised, TILE),
            "vols": (scenarios, assets, exercised if has_vols else min(exercised, 1), TILE),
            "levels": (1 + task.grid.continuous, watched, TILE),
            "by_asset": (assets, TILE),
            "cells": (RANKING_CELLS,),
            "listed": (TILE * shapes["prices"][1] if sees_each else 0, assets),
        }
        if (size := self.bytes_of(self.shapes)) > MOST_SCRATCH_BYTES:
            remedy = "Use fewer dates, or leave out the Greeks" if scenarios > 1 else "Use fewer dates"
            raise InputError(
                f"{TILE} paths of {assets} assets on {dates:,} dates would take {size / 2**30:,.1f} GiB, and "
                f"the most is {MOST_SCRATCH_BYTES / 2**30:g}. {remedy}."
            )

    def bytes_of(self, names: Iterable[str]) -> int:
        return sum(math.prod(self.shapes[name]) for name in names) * self.dtype.itemsize

    def scratch(self, device: Device, slots: int, walked: int = 0, observed: int = 0) -> Scratch:
        """For as many slots as memory allows. The other counts are of rows that outlast a slot's turn."""
        counts = dict.fromkeys(WALKED, walked) | dict.fromkeys(OBSERVED, observed)
        unused = ONLY_A_CPU_S if device.kind == "cuda" else ()
        own = self.bytes_of(name for name in self.shapes if not (counts.get(name) or name in unused))
        slots = max(1, min(slots, MOST_SCRATCH_BYTES // own))

        def rows(name: str) -> Array:
            first, *others = self.shapes[name]
            shape = counts.get(name) or slots, 0 if name in unused else first, *others
            return device.scratch(shape, self.dtype)

        return Scratch(TileRows(*map(rows, TileRows._fields)), JointRows(*map(rows, JointRows._fields)))
