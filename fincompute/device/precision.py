"""Functions that compute in the precision of their argument, so that one formula serves float64 and float32.

A Python literal is a float64. Such a formula casts its constants: `real = type(x)`, then `real(0.5) * x`.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numba import types
from numba.extending import overload

from fincompute.device import maths, maths32
from fincompute.device.jit import POLICY, formula
from fincompute.device.maths import polynomial

Real: TypeAlias = Any
"""A float64 or a float32."""
Function: TypeAlias = Callable[..., Any]


def by_precision(double: Function, single: Function) -> Function:
    """One function from two, chosen by the type of its first argument."""

    def either(*values: Real) -> Any:
        return single(*values) if isinstance(values[0], np.float32) else double(*values)

    def choose(*values):  # type: ignore[no-untyped-def]
        chosen = single if values[0] == types.float32 else double
        return lambda *values: chosen(*values)

    overload(either, jit_options=POLICY | {"forceinline": True})(choose)
    either.precisions = (double, single)  # type: ignore[attr-defined]
    return either


exp = by_precision(maths.exp, maths32.exp32)
exp2 = by_precision(maths.exp2, maths32.exp2_32)
log = by_precision(maths.log, maths32.log32)
log1p = by_precision(maths.log1p, maths32.log1p32)
sqrt = by_precision(maths.sqrt, maths32.sqrt32)
reciprocal = by_precision(maths.reciprocal, maths32.reciprocal32)
quotient = by_precision(maths.quotient, maths32.quotient32)


def approximation(function: Callable[[float], float], low: float, high: float, terms: int) -> Function:
    """A polynomial that stands for a smooth function from `low` to `high`, in its argument's precision."""
    middle = (high + low) / 2
    half_width = (high - low) / 2
    doubles = maths32.fitted(np.vectorize(lambda t: function(middle + half_width * t)), -1, 1, terms, float)
    singles: tuple[Real, ...] = tuple(map(np.float32, doubles))

    @formula
    def in_float32(x: Real) -> Real:
        return polynomial((x - np.float32(middle)) * np.float32(1 / half_width), singles)

    @formula
    def in_float64(x: Real) -> Real:
        return polynomial((x - middle) * (1 / half_width), doubles)

    return by_precision(in_float64, in_float32)
