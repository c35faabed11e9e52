"""Run a range of a task's paths through the joint kernels."""

import math
from collections.abc import Iterator
from operator import itemgetter

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.device.launch import TeamKernel, slot_count
from fincompute.montecarlo.columns import QUARTER, TILE
from fincompute.montecarlo.draws import PathRange
from fincompute.montecarlo.exercise.rule import RANKING_CELLS
from fincompute.montecarlo.hooks import plugin_for
from fincompute.montecarlo.joint import stages
from fincompute.montecarlo.joint.kernel import joint_kernel
from fincompute.montecarlo.joint.rows import JointRows
from fincompute.montecarlo.joint.stages import Pass
from fincompute.montecarlo.joint.tables import joint_steps, kinds_of, levels_of, options_of
from fincompute.montecarlo.scratch import MOST_SCRATCH_BYTES, QUEUED_TEAMS, TileRows
from fincompute.montecarlo.task import PricingTask
from fincompute.montecarlo.valuing import Payoffs
from fincompute.montecarlo.walk import step_over_rows

MOST_PASS_BYTES = 2**32
"""What a GPU holds of one batch's paths at once."""
MOST_SHARES = 16
"""Of a tile's draws."""
WALKED = ("log_returns", "variances", "relatives", "vols")
OBSERVED = ("statistics", "alive")


class JointLaunch:
    """A task's tables on a device. `bump` is the move behind its Greeks."""

    def __init__(self, device: Device, task: PricingTask, bump: float) -> None:
        self.device = device
        self.task = task
        self.has_levels = len(task.schedules) < len(task.groups.monitorings)
        self.shapes = row_shapes(task)
        scenarios = task.views.scenarios(task.assets, bump)
        joint, forwards = joint_steps(task, scenarios)
        factors = task.spot_factors(scenarios, bump)
        payoffs = task.payoffs(scenarios, bump)
        levels = levels_of(task, factors, joint.mixing, in_turn=device.kind == "cpu")
        options = options_of(task, factors, forwards, payoffs.discounts)
        self.joint, self.bridge = device.put((joint, task.bridge()))
        tables = device.put((task.view_table(factors), payoffs, levels, options))
        self.views, self.payoffs, self.levels, self.options = tables

    def price(self, paths: PathRange, slots: int, sums: Array) -> None:
        """Fill the sums of each item. A CPU takes them on so many slots, if memory allows."""
        if self.device.kind == "cpu":
            self._on_cpu(paths, self._scratch(slots), self.payoffs, sums)
            return
        groups = len(self.task.groups.monitorings)
        tile_bytes = self._bytes(*WALKED) + groups * self._bytes(*OBSERVED) + self._drawn_bytes()
        room = max(1, MOST_PASS_BYTES // tile_bytes)
        items = math.ceil(len(sums) / math.ceil(len(sums) / room))  # in even passes
        tiles = min(room // items, paths.item_paths // TILE)
        looks = items * tiles * groups * self.task.view_count
        scratch = self._scratch(self._slots(looks), walked=items * tiles, observed=items * tiles * groups)
        for count, held in _passes(paths, len(sums), items, tiles):
            self._step(held, count * tiles, scratch)
            looks = count * tiles * groups * self.task.view_count
            if self.has_levels:
                hooks = plugin_for((), self.task.groups.functions, self.task.method.dtype)
                self._stage(
                    stages.observe_levels, looks, scratch, hooks, held, self.levels, self.payoffs, scratch
                )
            if self.task.schedules:
                self._stage(stages.exercise_options, looks, scratch, held, self.options, scratch)
            self._stage(
                stages.add_tiles, count * groups, scratch, held, self.views, self.payoffs, scratch[0], sums
            )

    def walk(self, paths: PathRange, tiles: int) -> tuple[TileRows, JointRows]:
        """Rows whose first axis is the item, of which each is one tile."""
        scratch = self._scratch(
            self._slots(tiles * MOST_SHARES if self.device.kind == "cuda" else tiles), tiles
        )
        if self.device.kind == "cpu":
            no_groups = self.payoffs._replace(groups=self.payoffs.groups[:0])
            self._on_cpu(paths, scratch, no_groups, np.empty((tiles, 0, 0, 0)))
        else:
            self._step(Pass(paths, 0, 0, 1), tiles, scratch)
        return scratch

    def _on_cpu(
        self, paths: PathRange, scratch: tuple[TileRows, JointRows], payoffs: Payoffs, sums: Array
    ) -> None:
        task = self.task
        steps = tuple(step_over_rows(kind, task.is_driven) for kind in kinds_of(task)[0])
        hooks = plugin_for(steps, task.groups.functions, task.method.dtype)
        kernel = joint_kernel(self.has_levels, bool(task.schedules))
        tables = self.views, payoffs, self.levels, self.options
        slots = len(scratch[0].spare)
        kernel(
            self.device, len(sums), hooks, paths, self.joint, self.bridge, tables, scratch, sums, slots=slots
        )

    def _step(self, held: Pass, tiles: int, scratch: tuple[TileRows, JointRows]) -> None:
        """A GPU's draws, and then its steps."""
        task = self.task
        normals = self.device.scratch((tiles, task.step_count, *self.shapes["normals"]), task.method.dtype)
        shares = max(1, min(len(scratch[0].spare) // tiles, task.step_count, MOST_SHARES))
        self._stage(
            stages.draw_tiles, tiles * shares, scratch, held, shares, self.bridge, scratch[0], normals
        )
        kinds, numbers = kinds_of(task)
        for number, kind in enumerate(kinds):
            assets = self.device.put(np.flatnonzero(np.equal(numbers, number)))
            walks = tiles * task.scenario_count * len(assets)
            kernel = stages.stepping_kernel(kind, task.is_driven)
            kernel(
                self.device, walks, held, assets, self.joint, normals, scratch, slots=walks, team_size=QUARTER
            )

    def _stage(
        self, kernel: TeamKernel, items: int, scratch: tuple[TileRows, JointRows], *arguments: object
    ) -> None:
        kernel(self.device, items, *arguments, slots=min(items, len(scratch[0].spare)), team_size=QUARTER)

    def _slots(self, items: int) -> int:
        return slot_count(self.device, items, queued=QUEUED_TEAMS)

    def _bytes(self, *names: str) -> int:
        return sum(math.prod(self.shapes[name]) for name in names) * np.dtype(self.task.method.dtype).itemsize

    def _drawn_bytes(self) -> int:
        return self.task.step_count * self._bytes("normals")

    def _scratch(self, slots: int, walked: int = 0, observed: int = 0) -> tuple[TileRows, JointRows]:
        """For as many slots as memory allows. The other counts are of rows that outlast a slot's turn."""
        counts = dict.fromkeys(WALKED, walked) | dict.fromkeys(OBSERVED, observed)
        if self.device.kind == "cuda":
            counts |= dict.fromkeys(("normals", "state", "cells"), 1)  # its kernels have no use for them
        own = self._bytes(*(name for name in self.shapes if not counts.get(name)))
        slots = max(1, min(slots, MOST_SCRATCH_BYTES // own))
        dtype = self.task.method.dtype
        rows = {
            name: self.device.scratch((counts.get(name) or slots, *shape), dtype)
            for name, shape in self.shapes.items()
        }
        return TileRows(*itemgetter(*TileRows._fields)(rows)), JointRows(
            *itemgetter(*JointRows._fields)(rows)
        )


def row_shapes(task: PricingTask) -> dict[str, tuple[int, ...]]:
    """Those of one tile. Rows that nothing reads have no dates, or only today's."""
    shapes = task.row_shapes()
    scenarios, assets, dates, _ = shapes["log_returns"]
    watched = dates if len(task.schedules) < len(task.groups.monitorings) else 1
    exercised = dates if task.schedules else 0
    has_vols = any(model.path_step.state_width > 1 for model, _ in task.assets)
    shapes |= {
        "log_returns": (scenarios, assets, watched, TILE),
        "relatives": (scenarios, assets, exercised, TILE),
        "vols": (scenarios, assets, exercised if has_vols else min(exercised, 1), TILE),
        "levels": (1 + task.grid.continuous, watched, TILE),
        "by_asset": (assets, TILE),
        "cells": (RANKING_CELLS,),
    }
    size = sum(map(math.prod, shapes.values())) * np.dtype(task.method.dtype).itemsize
    if size > MOST_SCRATCH_BYTES:
        remedy = "Use fewer dates, or leave out the Greeks" if scenarios > 1 else "Use fewer dates"
        raise InputError(
            f"{TILE} paths of {assets} assets on {dates:,} dates would take {size / 2**30:,.1f} GiB, and the "
            f"most is {MOST_SCRATCH_BYTES / 2**30:g}. {remedy}."
        )
    return shapes


def _passes(paths: PathRange, total: int, items: int, tiles: int) -> Iterator[tuple[int, Pass]]:
    """Each with the number of its items."""
    for first_item in range(0, total, items):
        for first_tile in range(0, paths.item_paths // TILE, tiles):
            yield min(items, total - first_item), Pass(paths, first_item, first_tile, tiles)
