"""Any job over a grid of its settings, into one Dataset with those settings as dimensions."""

import copy
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from pydantic import Field, ValidationError, field_validator, model_validator

from fincompute.errors import DeviceError, FincomputeError, InputError
from fincompute.jobs.job import Job, Plan, Round
from fincompute.jobs.points import pack, stack, unpack
from fincompute.jobs.settings import MISSING_PATH, Settings, explain, matches, relative_to, resolve
from fincompute.store import JobStore, Reader
from fincompute.store.files import ROOT

MOST_POINTS = 100_000


class Span(Settings):
    """Evenly spaced values, both ends included."""

    start: float
    stop: float
    count: int = Field(ge=2, le=MOST_POINTS)


class Point(NamedTuple):
    """A point's job, or why its settings are not one."""

    job: Job | None
    refusal: str = ""


class SweepJob(Job):
    """A job at every point of a grid of its settings. A point that fails has a status, and the rest go on."""

    kind = "sweep"

    job: type[Job] = Field(exclude=True)
    base: dict[str, Any]
    """The settings that all points share."""
    sweep: dict[str, list[Any]]
    """The values of each swept setting: a list, or a `Span`. Dots reach into tables, as in `model.sigma`."""
    folder: Path = Field(default_factory=partial(resolve, "."), exclude=True)

    @field_validator("sweep", mode="before")
    @classmethod
    def _list_values(cls, given: Any) -> Any:
        return dict(_axes(given)) if isinstance(given, Mapping) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.sweep or self.sweep.keys() & Job.model_fields.keys():
            raise ValueError("sweep must give values for some settings, other than device and store")
        for name, values in self.sweep.items():
            if not values or len(set(_labels(values))) < len(values):
                raise ValueError(f"sweep.{name} must have at least one value, and none twice")
        if (count := math.prod(map(len, self.sweep.values()))) > MOST_POINTS:
            raise ValueError(f"the sweep has {count:,} points, and the limit is {MOST_POINTS:,}; split it")
        if not any(point.job for point in self.points):
            raise ValueError(self.points[0].refusal)
        return self

    @cached_property
    def points(self) -> list[Point]:
        """In the grid's order, with the last setting varying fastest."""
        with relative_to(self.folder):
            return [self._point(values) for values in itertools.product(*self.sweep.values())]

    def _point(self, values: tuple[Any, ...]) -> Point:
        settings: dict[str, Any] = copy.deepcopy(self.base) | {"device": self.device}
        for name, value in zip(self.sweep, values, strict=True):
            *tables, key = name.split(".")
            table = settings
            for inner in tables:
                if not isinstance(table := table.setdefault(inner, {}), dict):
                    raise ValueError(f"sweep.{name}: {inner} is not a table of settings")
            table[key] = value
        try:
            return Point(self.job.model_validate(settings))
        except ValidationError as error:
            if any(finding["type"] == MISSING_PATH for finding in error.errors()):
                raise ValueError(explain(error)) from None
            return Point(None, explain(error))

    def plan(self) -> Plan:
        jobs = [point.job for point in self.points if point.job]
        sources = sorted(_inputs(jobs), key=str)
        contents = [
            source if isinstance(source, Path) else Reader(source).size("snapshot") for source in sources
        ]
        with self.open_store(self.job.kind, list(self.sweep), contents) as store:
            if (result := store.result) is not None:
                return result
            # One seed for all points: their differences are then the settings', not the draws'.
            seed = store.remember("seed", int(np.random.default_rng().integers(2**32)))
            jobs = [
                job.model_copy(update={"seed": seed}) if getattr(job, "seed", 0) is None else job
                for job in jobs
            ]
            packed = _stored_points(store)

            def combine(_batch: list[Job], points: list[bytes]) -> None:
                packed.extend(points)
                sizes, joined = [len(point) for point in points], np.frombuffer(b"".join(points), np.uint8)
                checkpoint = xr.Dataset({"size": ("point", sizes), "packed": ("byte", joined)})
                store.append("checkpoints", checkpoint, along=("point", "byte"))

            batches = list(_batches(jobs[len(packed) :]))
            yield Round(f"Sweeping {len(self.points):,} points", _compute, batches, combine)
            computed = map(unpack, packed)
            outcomes = [next(computed) if point.job else point.refusal for point in self.points]
            result = stack(outcomes, self._dimensions())
            return store.finish(result.assign_attrs(swept_kind=self.job.kind))

    def _dimensions(self) -> dict[str, list[Any]]:
        """A dimension takes the last part of its setting's name, unless two would share it."""
        short = [name.rpartition(".")[2] for name in self.sweep]
        return {
            last if short.count(last) == 1 else name.replace(".", "_"): _labels(values)
            for last, (name, values) in zip(short, self.sweep.items(), strict=True)
        }


def sweep_of(job: Job, grid: Mapping[str, Any]) -> SweepJob:
    """A job's sweep over `grid`, which maps settings to their values. It takes the job's store and device."""
    dumped = job.model_dump(exclude_unset=True)  # tables as dicts, but without the fields that a job hides
    base = {
        name: dumped.get(name, getattr(job, name))
        for name in sorted(job.model_fields_set - set(Job.model_fields))
    }
    return SweepJob(job=type(job), base=base, sweep=dict(grid), device=job.device, store=job.store)


def _axes(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, values in table.items():
        if not isinstance(values, Mapping):
            yield prefix + name, values.tolist() if isinstance(values, np.ndarray) else values
        elif any(isinstance(value, Mapping | list) for value in values.values()):
            yield from _axes(values, f"{prefix}{name}.")
        else:
            span = Span.model_validate(values)
            # Rounded, so that `.sel(beta=0.97)` finds its point.
            yield prefix + name, [float(f"{x:.12g}") for x in np.linspace(span.start, span.stop, span.count)]


def _labels(values: Sequence[Any]) -> list[Any]:
    if all(isinstance(value, int | float) for value in values):
        return list(values)
    return [
        json.dumps(value, default=str) if isinstance(value, dict | list) else str(value) for value in values
    ]


def _inputs(settings: Any) -> set[Path | str]:
    """The files, folders and globs that settings name, and the locations of the stores."""
    if isinstance(settings, Settings):
        return _inputs(dict(settings))
    if isinstance(settings, dict | list | tuple):
        return set().union(*map(_inputs, settings.values() if isinstance(settings, dict) else settings))
    is_store = isinstance(settings, str) and (
        settings.startswith("s3://") or (settings.startswith("/") and Path(settings, ROOT).is_file())
    )
    return {settings} if is_store or isinstance(settings, Path) else set()


def _batches(jobs: list[Job]) -> Iterator[list[Job]]:
    start = 0
    while start < len(jobs):
        yield (batch := jobs[start : start + jobs[start].points_per_batch()])
        start += len(batch)


def _compute(jobs: list[Job]) -> list[bytes]:
    """A fault of the worker's is raised, since it must not be stored as the points' own."""
    for path in _inputs(jobs):
        if isinstance(path, Path) and not (path.exists() or matches(path)):
            raise InputError(
                f"A worker cannot see {path}. Workers read a sweep's input, so put it on a shared disk."
            )
    try:
        outcomes = type(jobs[0]).compute_points(jobs)
    except (ArithmeticError, ValueError) as error:
        if len(jobs) == 1:
            return [pack(f"{type(error).__name__}: {error}")]
        return [packed for job in jobs for packed in _compute([job])]
    for outcome in outcomes:
        if isinstance(outcome, DeviceError):
            raise outcome
    return [pack(str(outcome) if isinstance(outcome, FincomputeError) else outcome) for outcome in outcomes]


def _stored_points(store: JobStore) -> list[bytes]:
    if not (stored := store.read("checkpoints")):
        return []
    return [part.tobytes() for part in np.split(stored["packed"].values, stored["size"].values.cumsum()[:-1])]
