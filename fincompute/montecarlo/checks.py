"""Checks on what a user passes, with messages that name the setting."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

from fincompute.errors import InputError


def number(name: str, value: Any, lowest: float = -math.inf, *, strictly: bool = False) -> float:
    """A finite number that is at least `lowest`, or above it."""
    value = value.item() if getattr(value, "size", None) == 1 else value
    usable = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not usable or value < lowest or (strictly and value == lowest):
        bound = "" if lowest == -math.inf else f" {'above' if strictly else 'of at least'} {lowest:g}"
        raise InputError(f"{name} must be a finite number{bound}, not {value!r:.60}")
    return float(value)


def count(name: str, value: Any, most: int) -> int:
    """A whole number from 1 to `most`. A float such as 1e6 will do."""
    usable = isinstance(value, Real) and not isinstance(value, bool) and 1 <= value <= most  # type: ignore[operator]
    if not usable or value != int(value):
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {value!r:.60}")
    return int(value)


def choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r:.60}")
