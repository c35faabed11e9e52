"""A sweep's grid: the values of each swept setting, and the settings at each point."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from pydantic import Field

from fincompute.core.errors import InputError
from fincompute.core.settings import Settings
from fincompute.jobs.several import NamedInput, several_in

MOST_POINTS = 100_000

SweepGrid: TypeAlias = dict[str, list[Any]]


class Span(Settings):
    """Evenly spaced values, both ends included."""

    start: float
    stop: float
    count: int = Field(ge=2, le=MOST_POINTS)


def axes_of(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each swept setting's dotted name, with its values."""
    for key, values in table.items():
        name = f"{prefix}{key}"
        if isinstance(values, str | Path):
            yield name, several_in(values) or values
        elif not isinstance(values, Mapping):
            yield name, values.tolist() if isinstance(values, np.ndarray) else values
        elif any(isinstance(value, Mapping | list) for value in values.values()):
            yield from axes_of(values, f"{name}.")
        else:
            try:
                span = Span.checked(values)
            except InputError as error:
                raise InputError(f"{name} needs a list, or a start, stop and count: {error}") from None
            # Rounded, so that `.sel(beta=0.97)` finds its point.
            yield name, [float(f"{x:.12g}") for x in np.linspace(span.start, span.stop, span.count)]


def labels_of(values: Sequence[Any]) -> list[Any]:
    if all(isinstance(value, NamedInput) for value in values):
        return [value.label for value in values]
    if all(isinstance(value, int | float) for value in values):
        return list(values)
    return [
        json.dumps(value, default=str) if isinstance(value, dict | list) else str(value) for value in values
    ]


def dimensions_of(grid: SweepGrid) -> SweepGrid:
    """A dimension takes the last part of its setting's name, unless two would share it."""
    short = [name.rpartition(".")[2] for name in grid]
    return {
        last if short.count(last) == 1 else name.replace(".", "_"): labels_of(values)
        for last, (name, values) in zip(short, grid.items(), strict=True)
    }


def settings_on(grid: SweepGrid, base: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Each point's settings, with the last swept one varying fastest."""
    for values in itertools.product(*grid.values()):
        settings = _copied(base)
        for name, value in zip(grid, values, strict=True):
            *tables, key = name.split(".")
            table = settings
            for inner in tables:
                table = _table_in(table, inner, name)
            if not isinstance(table, dict):
                raise ValueError(f"sweep.{name}: {tables[-1]} is not a table of settings{_numbering(table)}")
            table[key] = _copied(value.value if isinstance(value, NamedInput) else value)
        yield settings


def _table_in(outer: Any, inner: str, name: str) -> Any:
    """A list of tables is entered by the number of one."""
    if isinstance(outer, dict):
        return outer.setdefault(inner, {})
    if isinstance(outer, list) and inner.isdecimal() and int(inner) < len(outer):
        return outer[int(inner)]
    raise ValueError(f"sweep.{name}: what comes before {inner} is not a table of settings{_numbering(outer)}")


def _numbering(tables: Any) -> str:
    return (
        f". Follow it with the number of one, from 0 to {len(tables) - 1}" if isinstance(tables, list) else ""
    )


def _copied(settings: Any) -> Any:
    """With tables and lists of its own, for one point to change."""
    if isinstance(settings, dict):
        return {name: _copied(value) for name, value in settings.items()}
    return list(map(_copied, settings)) if isinstance(settings, list) else settings
