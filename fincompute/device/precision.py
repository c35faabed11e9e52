"""Functions that compute in the precision of their argument, so that one formula serves float64 and float32.

A Python literal is a float64. Such a formula casts its constants: `real = type(x)`, then `real(0.5) * x`.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from numba import types
from numba.extending import overload

from fincompute.device import maths, maths32
from fincompute.device.jit import POLICY, formula, on_gpu
from fincompute.device.maths import polynomial

Real: TypeAlias = Any
"""A float64 or a float32."""
Function: TypeAlias = Callable[[Real], Any]


def by_precision(double: Function, single: Function, gpu: Function) -> Function:
    """One function from the CPU's two. The GPU's must take either precision."""

    @on_gpu(gpu)
    def either(x: Real) -> Any:
        return single(x) if isinstance(x, np.float32) else double(x)

    def choose(x):  # type: ignore[no-untyped-def]
        chosen = single if x == types.float32 else double
        return lambda x: chosen(x)

    overload(either, jit_options=POLICY | {"forceinline": True})(choose)
    return either


_hardware_exp = numba.njit(fastmath=True)(lambda x: math.exp(x))  # in float32, two instructions of a GPU

exp = by_precision(maths.exp, maths32.exp32, _hardware_exp)
log = by_precision(maths.log, maths32.log32, math.log)
sincos = by_precision(maths.sincos, maths32.sincos32, maths.sincos.gpu_variant)  # type: ignore[attr-defined]


def approximation(function: Callable[[float], float], low: float, high: float, terms: int) -> Function:
    """A polynomial that stands for a smooth function from `low` to `high`, in its argument's precision."""
    middle, half_width = (high + low) / 2, (high - low) / 2
    doubles = maths32.fitted(np.vectorize(lambda t: function(middle + half_width * t)), -1, 1, terms, float)
    singles: tuple[Real, ...] = tuple(map(np.float32, doubles))

    @formula
    def in_float32(x: Real) -> Real:
        return polynomial((x - np.float32(middle)) * np.float32(1 / half_width), singles)

    @formula
    def in_float64(x: Real) -> Real:
        return polynomial((x - middle) * (1 / half_width), doubles)

    @formula
    def in_either(x: Real) -> Real:
        real = type(x)
        t, total = (x - real(middle)) * real(1 / half_width), real(0)
        for coefficient in doubles:
            total = total * t + real(coefficient)
        return total

    return by_precision(in_float64, in_float32, in_either)
