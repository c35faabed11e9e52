"""Any job over a grid of its settings, into one Dataset with those settings as dimensions."""

import math
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from pydantic import Field, field_validator, model_validator

from fincompute.core.checkpoints import Arrays, Checkpoints
from fincompute.core.errors import InputError, MissingFileError
from fincompute.core.results import Schema
from fincompute.core.runner import Plan, Round, capacity
from fincompute.core.settings import Settings, draw_seed, relative_to, resolve
from fincompute.device.choice import Work
from fincompute.jobs.inputs import Inputs, inputs_of
from fincompute.jobs.job import Job
from fincompute.jobs.sweep.batches import Outcomes, PointBatch, PointQueue, compute_points
from fincompute.jobs.sweep.blocks import Block, pack_all, unpack_all
from fincompute.jobs.sweep.checkpoints import BLOCKS
from fincompute.jobs.sweep.grid import MOST_POINTS, SweepGrid, axes_of, dimensions_of, labels_of, settings_on
from fincompute.jobs.sweep.side_by_side import run_side_by_side
from fincompute.jobs.sweep.stacking import stack
from fincompute.jobs.sweep.sweeper import sweeper_of
from fincompute.store import Reader

SAMPLED_POINTS = 8
"""From which the size of the work is estimated."""

SWEEP = Schema("sweep", {})
"""Its variables are those of the swept kind."""

S = TypeVar("S", bound=Settings)


class SweepJob(Job):
    """A job at every point of a grid of its settings. A point that fails has a status, and the rest go on."""

    kind = "sweep"
    reads_as_it_goes = True

    job: type[Job] = Field(exclude=True)
    base: dict[str, Any]
    """The settings that all points share."""
    sweep: SweepGrid
    """The values of each swept setting: a list, or a `Span`. Dots reach into tables, as in `economy.beta`."""
    folder: Path = Field(default_factory=partial(resolve, "."), exclude=True)
    """What the settings' paths are relative to."""

    @field_validator("sweep", mode="before")
    @classmethod
    def _list_values(cls, given: Any) -> Any:
        return dict(axes_of(given)) if isinstance(given, Mapping) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.sweep or self.sweep.keys() & Job.model_fields.keys():
            raise ValueError("sweep must give values for some settings, other than device and store")
        for name, values in self.sweep.items():
            if not values or len(set(labels_of(values))) < len(values):
                raise ValueError(f"sweep.{name} must have at least one value, and none twice")
        if (count := math.prod(map(len, self.sweep.values()))) > MOST_POINTS:
            raise ValueError(f"the sweep has {count:,} points, and the limit is {MOST_POINTS:,}; split it")
        if not self.jobs:
            raise ValueError(self.points[0])
        return self

    @cached_property
    def points(self) -> list[Job | str]:
        """In the grid's order, each point's job, or why its settings are not one."""
        with relative_to(self.folder):
            return list(map(self._point, settings_on(self.sweep, self.base | {"device": self.device})))

    @cached_property
    def jobs(self) -> list[Job]:
        return [point for point in self.points if not isinstance(point, str)]

    def _point(self, settings: dict[str, Any]) -> Job | str:
        try:
            return self.job.checked(settings)
        except MissingFileError:  # it may appear later, so it must not be stored as the point's outcome
            raise
        except InputError as error:
            return str(error)

    @property
    def numerics(self) -> str:
        return self.job.kind

    def work(self) -> Work:
        count = len(self.jobs)
        sampled = np.linspace(0, count - 1, min(count, SAMPLED_POINTS)).round().astype(int)
        return sweeper_of(self.jobs[0]).work([self.jobs[number] for number in sampled], count)

    def plan(self) -> Plan:
        inputs = list(map(inputs_of, self.jobs))
        sources = sorted(set().union(*inputs), key=str)
        contents = [each if isinstance(each, Path) else _growth(Reader(each)) for each in sources]
        return self.resumable(partial(self._run, inputs), self.job.kind, list(self.sweep), contents)

    def _run(self, inputs: list[Inputs], checkpoints: Checkpoints) -> Plan:
        # One seed for all points: their differences are then the settings', not the draws'.
        seed = checkpoints.remember("seed", draw_seed())
        jobs = [_seeded(job, seed) for job in self.jobs]
        blocks = unpack_all(checkpoints.load(BLOCKS))
        done = {point for block in blocks for point in block.points}
        device = self.settled_device
        queue = PointQueue(
            jobs, inputs, [number for number in range(len(jobs)) if number not in done], device
        )
        widths: dict[int, float] = {}

        def keep(packed: Arrays) -> list[int]:
            """Return the numbers of its points."""
            if found := unpack_all(packed):
                blocks.extend(found)
                checkpoints.save({BLOCKS: packed})
            return [point for block in found for point in block.points]

        def combine(batch: PointBatch, outcomes: Outcomes) -> None:
            if kept := keep(outcomes.packed):
                queue.sweeper.seconds_each = outcomes.seconds / len(kept)
            widths.update(outcomes.handed_back)
            queue.put_back(sorted(set(batch.numbers).difference(kept, outcomes.handed_back)))

        compute = partial(compute_points, device, jobs[0])
        yield Round(f"Sweeping {len(self.points):,} points", compute, queue.batches, combine, device)
        if widths:
            workers = capacity(device)
            settled = {"device": "cuda" if workers.gpus else "cpu"}
            large = {number: jobs[number].model_copy(update=settled) for number in sorted(widths)}
            to_fill = workers.slots / min(widths.values())
            run_side_by_side(large, to_fill, checkpoints, lambda block: keep(pack_all([block])))
        result = stack(self._on_the_grid(blocks), dimensions_of(self.sweep))
        return result.assign_attrs(SWEEP.stamp, swept_kind=self.job.kind)

    def _on_the_grid(self, computed: list[Block]) -> list[Block]:
        """The blocks numbered among all points, with those whose settings were refused."""
        valid = [place for place, point in enumerate(self.points) if not isinstance(point, str)]
        refused = [
            Block.failed(place, point) for place, point in enumerate(self.points) if isinstance(point, str)
        ]
        return [block.renumbered(valid) for block in computed] + refused


def sweep_of(job: Job, grid: Mapping[str, Any]) -> SweepJob:
    """A job's sweep over `grid`, which maps settings to their values. It takes the job's store and device."""
    given = sorted(job.model_fields_set - set(Job.model_fields))
    base = {name: _as_tables(getattr(job, name)) for name in given}
    return SweepJob.checked(
        {"job": type(job), "base": base, "sweep": grid, "device": job.device, "store": job.store}
    )


def _as_tables(value: Any) -> Any:
    """With dicts for dots to reach into. pydantic's dump would also take apart a model or a portfolio."""
    if isinstance(value, Settings):
        value = value.as_table()
    if isinstance(value, dict):
        return {name: _as_tables(each) for name, each in value.items()}
    return type(value)(map(_as_tables, value)) if type(value) in (list, tuple) else value


def _growth(history: Reader) -> int:
    """A history only grows, so this tells its states apart."""
    return history.size("snapshot") + history.size("retraction", "retractions")


def _seeded(settings: S, seed: int) -> S:
    """With this seed wherever a job, or one of its tables, leaves the seed to be drawn."""
    changes: dict[str, Any] = {}
    values = vars(settings)
    for name in settings.model_fields_set:
        is_table = Settings in type(values[name]).__mro__  # pydantic's `isinstance` is slow
        if is_table and (table := _seeded(values[name], seed)) is not values[name]:
            changes[name] = table
    if values.get("seed", seed) is None:
        changes["seed"] = seed
    return settings.model_copy(update=changes) if changes else settings
