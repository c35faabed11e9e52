"""Checks of the numbers that a caller gives."""

from numbers import Real
from typing import Any

import numpy as np

from fincompute.device.jit import Array
from fincompute.errors import InputError


def finite(name: str, given: Any) -> Array:
    """A copy as float64."""
    try:
        array = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be numbers, not {given!r:.60}") from None
    if not array.size or not np.isfinite(array).all():
        raise InputError(f"{name} must be finite numbers, with none missing")
    return array


def between(name: str, given: Any, lowest: float, highest: float, example: float) -> float:
    if not isinstance(given, Real) or not lowest < float(given) < highest:
        raise InputError(
            f"{name} must lie between {lowest:g} and {highest:g}, such as {example}, not {given!r:.60}"
        )
    return float(given)
