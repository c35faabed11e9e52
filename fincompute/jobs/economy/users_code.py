"""A user's own economy or moment, given as the object itself or as `file.py:name`."""

import runpy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import FunctionType
from typing import Any

from fincompute.core.errors import InputError
from fincompute.core.settings import resolve


@dataclass(frozen=True, repr=False)
class UsersCode:
    """A class or a function. One from a file or a script travels to workers whole, so they need no copy."""

    value: Any
    source_file: Path | None = None

    @classmethod
    def of(cls, given: Any) -> "UsersCode":
        """The file of `file.py:name` is run, as a script's imports are."""
        if not (isinstance(given, str) and ".py:" in given):
            return given if isinstance(given, cls) else cls(given)
        file, _, name = given.rpartition(":")
        if not (path := resolve(file)).is_file():
            raise InputError(f"{path} does not exist")
        defined = _definitions(path, path.read_bytes())
        if name not in defined:
            raise InputError(f"{path} defines no {name!r}")
        return cls(defined[name], path)

    def __repr__(self) -> str:
        return str(getattr(self.value, "__name__", type(self.value).__name__))

    def identifying_parts(self) -> list[Any]:
        """For a store. A name would not show an edit."""
        from fincompute.montecarlo.hooks import definition_of  # slow to import

        if not isinstance(self.value, type):
            return [definition_of(self.value) if isinstance(self.value, FunctionType) else self.value]
        parts = [repr(self.value.aggregate)]  # type: ignore[attr-defined]
        for base in self.value.__mro__:
            parts.append(base.__name__)
            if not base.__module__.startswith(("fincompute.", "pydantic", "builtins")):
                members = (getattr(member, "fget", member) for _, member in sorted(vars(base).items()))
                parts += [definition_of(each) for each in members if isinstance(each, FunctionType)]
        return parts


@lru_cache(maxsize=8)
def _definitions(path: Path, _contents: bytes) -> dict[str, Any]:
    """Once for each version, so that all the points of a sweep have one class."""
    try:
        return runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"{path} cannot be run: {type(error).__name__}: {error}") from None
