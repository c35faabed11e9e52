"""What differs between simulations, as one plugin: the model's step, and users' payoff functions.

A CPU calls it through a pointer, so a new model or payoff does not compile the kernel again. A GPU has the
step in its kernel.
"""

import hashlib
import inspect
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import POLICY, Array, formula, on_gpu, routine
from fincompute.device.launch import Plugin
from fincompute.device.reach import enclosed_values, referenced_globals
from fincompute.device.team import lanes
from fincompute.models.model import Key
from fincompute.montecarlo.walk import STEP

LIBRARIES = ("numpy", "numba")
"""numba knows their functions already."""

_plugins: dict[Any, Plugin] = {}


class PayoffFunction(NamedTuple):
    function: Callable[..., float | None]
    sees_each: bool
    """Whether its prices have a column for each asset."""


def plugin_for(steps: tuple[Callable[..., None], ...], functions: list[PayoffFunction], dtype: str) -> Plugin:
    """`hooks(task, key, row, inputs, outputs)`. A payoff's input rows start with `key.draw` prices."""
    versions = tuple((definition_of(function), sees_each) for function, sees_each in functions)
    if (steps, versions, dtype) not in _plugins:
        hooks = _step_only(steps[0]) if steps else _nothing
        for kind, step in enumerate(steps[1:], 1):
            hooks = _with_step(hooks, STEP - kind, step)
        for task, (payoff, (version, _)) in enumerate(zip(functions, versions, strict=True)):
            hooks = _with_payoff(hooks, task, _compiled(payoff, dtype), payoff.sees_each, version)
        _plugins[steps, versions, dtype] = Plugin(hooks, _signature(dtype))
    return _plugins[steps, versions, dtype]


@cache
def _signature(dtype: str) -> Any:
    real = numba.from_dtype(np.dtype(dtype))
    return numba.void(numba.int64, numba.typeof(Key(0, 0, 0, 0)), real[::1], real[:, ::1], real[:, ::1])


@routine
def _nothing(_task: int, _key: Key, _row: Array, _inputs: Array, _outputs: Array) -> None:
    """The plugin of a GPU that has no payoff functions."""


def _step_only(step: Callable[..., None]) -> Any:
    @routine
    def model_step(_task: int, key: Key, constants: Array, normals: Array, state: Array) -> None:
        step(key, constants, normals, state)

    return model_step


def _with_step(others: Any, number: int, step: Callable[..., None]) -> Any:
    @routine
    def other_step(task: int, key: Key, constants: Array, normals: Array, state: Array) -> None:
        if task == number:
            step(key, constants, normals, state)
        else:
            others(task, key, constants, normals, state)

    return other_step


def takes_payments(function: Callable[..., Any]) -> bool:
    """Whether a payoff is a function of `(prices, payments)`."""
    return function.__code__.co_argcount - len(function.__defaults__ or ()) == 2


def _with_payoff(others: Any, number: int, function: Any, sees_each: bool, version: str) -> Any:
    @routine
    def payoff(task: int, key: Key, out: Array, prices: Array, listed: Array) -> None:
        _ = version  # which makes it part of the key of the disk cache
        if task == number:
            for i in lanes(len(out)):
                row = prices[i]
                payments = row[key.draw : 2 * key.draw]
                if sees_each:  # a constant, so the other branch is never typed
                    out[i] = function(listed[i * key.draw : (i + 1) * key.draw], payments)
                else:
                    out[i] = function(row[: key.draw], payments)
        else:
            others(task, key, out, prices, listed)

    return payoff


def _compiled(payoff: PayoffFunction, dtype: str) -> Any:
    """On a CPU it may allocate, and an exception gives NaN, which the result then refuses."""
    function: Any = payoff.function
    real = numba.from_dtype(np.dtype(dtype))
    checking = numba.njit(**POLICY, _nrt=True, boundscheck=True)
    checked = _with_payments(function, checking)

    @on_gpu(_with_payments(function, routine))
    @numba.njit(**POLICY, _nrt=True)  # type: ignore[untyped-decorator]
    def guarded(prices: Array, payments: Array) -> Any:
        try:
            return np.float64(checked(prices, payments)) + 0.0
        except Exception:
            return math.nan

    try:
        guarded.compile((real[:, ::1] if payoff.sees_each else real[::1], real[::1]))
    except numba.NumbaError as error:
        columns = (
            " Its prices have a row a date and a column an asset, unless it has `on`." * payoff.sees_each
        )
        raise InputError(
            f"numba cannot compile the payoff {function.__name__}. It may use loops, math, NumPy and "
            f"other such functions, and must return one number.{columns}\n{str(error)[:800]}"
        ) from None
    return guarded


def _with_payments(function: FunctionType, decorator: Any) -> Any:
    """Compiled, as a function of `(prices, payments)` that returns a number."""
    own = _jit(function, decorator, {})
    if takes_payments(function):
        return decorator(lambda prices, payments: _or_zero(own(prices, payments)))
    return decorator(lambda prices, _payments: own(prices))


@formula
def _or_zero(amount: float | None) -> float:
    if amount is None:
        return 0.0
    return amount


def _jit(value: Any, decorator: Any, done: dict[Any, Any]) -> Any:
    """Compile a user's function together with the plain functions that it calls."""
    if not _is_users(value):
        return value
    if value not in done:
        scope = dict(value.__globals__)
        cells = tuple(CellType() for _ in enclosed_values(value))
        done[value] = decorator(FunctionType(value.__code__, scope, None, value.__defaults__, cells))
        scope |= {name: _jit(each, decorator, done) for name, each in referenced_globals(value).items()}
        for cell, each in zip(cells, enclosed_values(value), strict=True):
            cell.cell_contents = _jit(each, decorator, done)
    return done[value]


def _is_users(value: Any) -> bool:
    return isinstance(value, FunctionType) and not (value.__module__ or "").startswith(LIBRARIES)


def definition_of(function: Callable[..., Any]) -> str:
    """A hash of a function's code and of all that it reads, wherever it was written.

    Compiled code freezes what it reads, so a changed global or module setting makes a new function.
    """
    return hashlib.sha256(repr(list(_definition(function, set(), set()))).encode()).hexdigest()


def _definition(value: Any, names: set[str], seen: set[Any]) -> Iterator[Any]:
    """`names` are those that the enclosing function mentions, and so may take from a module."""
    value = inspect.unwrap(value) if callable(value) else value
    members: Iterable[Any] = ()
    if _is_users(value):
        if value not in seen:
            seen.add(value)
            names = set(_attribute_names(value.__code__))
            members = (
                value.__code__,
                value.__defaults__,
                *referenced_globals(value).values(),
                *enclosed_values(value),
            )
    elif isinstance(value, ModuleType):
        yield value.__name__
        if (visit := (value, frozenset(names))) not in seen and value.__name__.partition(".")[
            0
        ] not in LIBRARIES:
            seen.add(visit)
            members = [vars(value)[name] for name in sorted(names & vars(value).keys())]
    elif isinstance(value, CodeType):
        members = value.co_code, value.co_names, value.co_consts
    elif isinstance(value, tuple):
        yield len(value), getattr(value, "_fields", None)
        members = value
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, frozenset):
        yield sorted(map(repr, value))
    else:
        yield getattr(value, "__name__", value)
    for member in members:
        yield from _definition(member, names, seen)


def _attribute_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _attribute_names(constant)
