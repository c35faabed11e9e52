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

    def __repr__(self) -> str:
        return str(getattr(self.value, "__name__", type(self.value).__name__))

    def identifying_parts(self) -> list[Any]:
        """For a store. A name would not show an edit."""
        from fincompute.montecarlo.hooks import definition_of  # slow to import

        if not isinstance(self.value, type):
            return [definition_of(self.value) if isinstance(self.value, FunctionType) else self.value]
        own = [
            each
            for each in self.value.__mro__
            if not each.__module__.startswith(("fincompute.", "pydantic", "builtins"))
        ]
        members = {
            (place, name): member for place, each in enumerate(own) for name, member in vars(each).items()
        }
        functions = {key: getattr(member, "fget", member) for key, member in sorted(members.items())}
        bases = [each.__name__ for each in self.value.__mro__]
        return [
            bases,
            repr(getattr(self.value, "aggregate", None)),
            *(definition_of(each) for each in functions.values() if isinstance(each, FunctionType)),
        ]


def named_in_a_file(text: str) -> Any:
    """What `file.py:name` names. The file is run, as a script's imports are."""
    file, _, name = text.rpartition(":")
    if not (path := resolve(file)).is_file():
        raise InputError(f"{path} does not exist")
    defined = _definitions(path, path.read_bytes())
    if name not in defined:
        raise InputError(f"{path} defines no {name!r}")
    return defined[name]


@lru_cache(maxsize=8)
def _definitions(path: Path, _contents: bytes) -> dict[str, Any]:
    """Once for each version, so that all the points of a sweep have one class."""
    try:
        return runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"{path} cannot be run: {type(error).__name__}: {error}") from None
