"""What makes two jobs the same: their settings, and the contents of their input. Stores depend on it."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from datetime import date, time
from functools import cache, partial
from pathlib import Path
from types import NoneType
from typing import Any

import cloudpickle
import numpy as np
from pydantic import BaseModel

from fincompute.core.inputs import file_hash
from fincompute.core.paths import matches
from fincompute.core.settings import KeyedIfSet

_PLAIN = (int, float, str, NoneType)  # a job may hold thousands of tables, so these are spared a call


def identifying(value: Any) -> Any:
    """Settings with their tables as dicts, less those that have no bearing on the result."""
    if isinstance(value, BaseModel):
        return {
            name: each if type(each) in _PLAIN else identifying(each)
            for name, if_set, default in _keyed_fields(type(value))
            for each in [value.__dict__[name]]
            if not (if_set and (each is default or np.array_equal(each, default)))
        }
    if isinstance(value, dict):
        return {str(key) if isinstance(key, date) else key: identifying(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return [each if type(each) in _PLAIN else identifying(each) for each in value]
    return value


@cache
def _keyed_fields(settings: type[BaseModel]) -> list[tuple[str, bool, Any]]:
    """Each one's name, whether it counts only if it is set, and its default."""
    fields = settings.model_fields.items()
    return [
        (name, KeyedIfSet in field.metadata, field.default) for name, field in fields if not field.exclude
    ]


def described(settings: BaseModel) -> dict[str, Any]:
    """The same in JSON's own types, for people. What only Python can give is merely named."""
    return {name: _shown(value) for name, value in identifying(settings).items()}


def _shown(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): each if type(each) in _PLAIN else _shown(each) for key, each in value.items()}
    if type(value) is list:
        if value[1:] and type(value[0]) not in _PLAIN and all(map(_is_in_memory, value)):
            return f"<{len(value)} {type(value[0]).__name__}s>"
        return [each if type(each) in _PLAIN else _shown(each) for each in value]
    if isinstance(value, Path | date | time):
        return str(value)
    return f"<{type(value).__name__}>" if _is_in_memory(value) else value


def _is_in_memory(value: Any) -> bool:
    return not isinstance(value, (*_PLAIN, dict, list, Path, date, time))


def content_hash(value: Any, hash_of_file: Callable[[Path], str] = file_hash) -> str:
    """A hash of any values, in which a `Path` stands for what it holds, or for what it matches as a glob."""
    text = json.dumps(value, sort_keys=True, default=partial(_contents, hash_of_file))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _contents(hash_of_file: Callable[[Path], str], value: Any) -> Any:
    if isinstance(value, Path):
        if value.is_dir():
            return {entry.name: entry for entry in value.iterdir() if not entry.name.startswith(".")}
        return hash_of_file(value) if value.exists() else matches(value)
    if isinstance(value, np.ndarray):
        numeric = value.dtype.kind in "biuf"
        return [value.shape, hashlib.sha256(value.tobytes()).hexdigest()] if numeric else value.tolist()
    if isinstance(value, np.generic | date | time):
        return str(value)
    if hasattr(value, "identifying_parts"):
        return value.identifying_parts()
    if hasattr(value, "columns"):  # a DataFrame's pickle changes with how its columns are grouped in memory
        return [value.index.to_numpy(), [(str(name), column.to_numpy()) for name, column in value.items()]]
    if dataclasses.is_dataclass(value):  # and an object's with what it has cached
        compared = [field.name for field in dataclasses.fields(value) if field.compare]
        return [type(value).__name__, [getattr(value, name) for name in compared]]
    return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()
