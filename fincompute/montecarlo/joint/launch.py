"""Run a range of a task's paths through the joint kernels."""

import math
from itertools import product

import numpy as np

from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.device.launch import TeamKernel, slot_count
from fincompute.montecarlo.columns import QUARTER, TILE
from fincompute.montecarlo.draws import PathRange
from fincompute.montecarlo.hooks import plugin_for
from fincompute.montecarlo.joint.kernel import joint_kernel
from fincompute.montecarlo.joint.rows import Scratch, Tables
from fincompute.montecarlo.joint.scratch import OBSERVED, WALKED, RowSizes
from fincompute.montecarlo.joint.stages import (
    Pass,
    add_tiles,
    draw_tiles,
    exercise_options,
    observe_levels,
    stepping_kernel,
)
from fincompute.montecarlo.joint.tables import kinds_of, tables_of
from fincompute.montecarlo.scratch import QUEUED_TEAMS
from fincompute.montecarlo.task import PricingTask
from fincompute.montecarlo.walk import step_over_rows

MOST_PASS_BYTES = 2**32
"""What a GPU holds of one batch's paths at once."""
MOST_SHARES = 16
"""Of a tile's draws."""


def launch_on(device: Device, task: PricingTask, bump: float = 0.0) -> "JointLaunch":
    """`bump` is the move behind the task's Greeks."""
    return (StagedLaunch if device.kind == "cuda" else JointLaunch)(device, task, bump)


class JointLaunch:
    """A task's tables on a device. This one is a CPU's, which has one kernel."""

    def __init__(self, device: Device, task: PricingTask, bump: float) -> None:
        self.device = device
        self.task = task
        self.sizes = RowSizes(task)
        self.tables = device.put(tables_of(task, bump, in_turn=device.kind == "cpu"))

    def price(self, paths: PathRange, slots: int, sums: Array) -> None:
        """Fill the sums of each item, on so many slots if memory allows."""
        self._run(paths, self.tables, self.sizes.scratch(self.device, slots), sums)

    def walk(self, paths: PathRange, tiles: int) -> Scratch:
        """The paths themselves, in rows whose first axis is the item. Each item is one tile."""
        scratch = self.sizes.scratch(self.device, slot_count(self.device, tiles), walked=tiles)
        no_groups = self.tables.payoffs._replace(groups=self.tables.payoffs.groups[:0])
        self._run(paths, self.tables._replace(payoffs=no_groups), scratch, np.empty((tiles, 0, 0, 0)))
        return scratch

    def _run(self, paths: PathRange, tables: Tables, scratch: Scratch, sums: Array) -> None:
        task = self.task
        steps = tuple(step_over_rows(kind, task.is_driven) for kind in kinds_of(task)[0])
        hooks = plugin_for(steps, task.groups.functions, task.method.dtype)
        kernel = joint_kernel(task.has_levels, bool(task.schedules))
        kernel(self.device, len(sums), hooks, paths, tables, scratch, sums, slots=len(scratch.plain.spare))


class StagedLaunch(JointLaunch):
    """A GPU's, which takes the `stages` in passes."""

    def price(self, paths: PathRange, slots: int, sums: Array) -> None:
        task = self.task
        tables = self.tables
        groups = len(task.groups.monitorings)
        items, tiles = self._pass_size(paths, len(sums))
        looks = groups * task.view_count
        held = items * tiles
        scratch = self.sizes.scratch(self.device, self._slots(held * looks), held, held * groups)
        for first_item, first_tile in product(
            range(0, len(sums), items), range(0, paths.item_paths // TILE, tiles)
        ):
            part = Pass(paths, first_item, first_tile, tiles)
            count = min(items, len(sums) - first_item)
            self._step(part, count * tiles, scratch)
            if task.has_levels:
                hooks = plugin_for((), task.groups.functions, task.method.dtype)
                self._stage(
                    observe_levels, count * tiles * looks, scratch, hooks, part, tables.levels, tables.payoffs
                )
            if task.schedules:
                self._stage(exercise_options, count * tiles * looks, scratch, part, tables.options)
            self._stage(add_tiles, count * groups, scratch, part, tables.views, tables.payoffs, sums)

    def walk(self, paths: PathRange, tiles: int) -> Scratch:
        scratch = self.sizes.scratch(self.device, self._slots(tiles * MOST_SHARES), walked=tiles)
        self._step(Pass(paths, 0, 0, 1), tiles, scratch)
        return scratch

    def _pass_size(self, paths: PathRange, total: int) -> tuple[int, int]:
        """How many of all the items a pass has, and how many tiles of each."""
        task = self.task
        size = self.sizes.bytes_of
        tile = (
            size(WALKED) + len(task.groups.monitorings) * size(OBSERVED) + task.step_count * size(["normals"])
        )
        room = max(1, MOST_PASS_BYTES // tile)
        items = math.ceil(total / math.ceil(total / room))
        return items, min(room // items, paths.item_paths // TILE)

    def _step(self, part: Pass, tiles: int, scratch: Scratch) -> None:
        """The draws, and then the steps."""
        task = self.task
        device = self.device
        normals = device.scratch((tiles, task.step_count, *self.sizes.shapes["normals"]), task.method.dtype)
        shares = max(1, min(len(scratch.plain.spare) // tiles, task.step_count, MOST_SHARES))
        self._stage(draw_tiles, tiles * shares, scratch, part, shares, self.tables.bridge, normals)
        kinds, numbers = kinds_of(task)
        for number, kind in enumerate(kinds):
            assets = device.put(np.flatnonzero(np.equal(numbers, number)))
            walks = tiles * task.scenario_count * len(assets)
            arguments = part, assets, self.tables.joint, normals, scratch
            stepping_kernel(kind, task.is_driven)(device, walks, *arguments, slots=walks, team_size=QUARTER)

    def _stage(self, kernel: TeamKernel, items: int, scratch: Scratch, *arguments: object) -> None:
        slots = min(items, len(scratch.plain.spare))
        kernel(self.device, items, *arguments, scratch, slots=slots, team_size=QUARTER)

    def _slots(self, items: int) -> int:
        return slot_count(self.device, items, queued=QUEUED_TEAMS)
