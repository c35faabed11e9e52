"""The only module that imports `numba.cuda`: it recompiles routines for a GPU, and launches them."""

import importlib
import inspect
import warnings
from collections.abc import Callable
from functools import cache
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
from numba import cuda

from fincompute.device import team
from fincompute.device.choice import map_arrays
from fincompute.device.launch import Plugin
from fincompute.device.reach import enclosed_values, referenced_globals

SIMULATED = bool(numba.config.ENABLE_CUDASIM)
LARGEST_TEAM = 4 if SIMULATED else 1024  # a simulated thread is a Python thread
BLOCKS_PER_MULTIPROCESSOR = 8


def is_available() -> bool:
    return bool(cuda.is_available())


def card_name() -> str:
    return "simulator" if SIMULATED else str(cuda.get_current_device().name)


def array_module() -> ModuleType:
    return importlib.import_module("numpy" if SIMULATED else "cupy")


def resident_blocks() -> int:
    """Enough blocks to fill the card."""
    if SIMULATED:
        return 2
    return BLOCKS_PER_MULTIPROCESSOR * int(cuda.get_current_device().MULTIPROCESSOR_COUNT)


def launch(body: Callable[..., None], slots: int, team_size: int, items: int, arguments: Any) -> None:
    """Run a `TeamKernel`'s body for each item, a block at a time."""
    plugin = None
    if isinstance(arguments[0], Plugin):
        plugin, arguments = arguments[0].function, arguments[1:]
    if not SIMULATED:
        # CuPy and numba share the default stream, so nothing needs to wait.
        arguments = map_arrays(lambda array: cuda.as_cuda_array(array, sync=False), arguments)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Grid size")  # a small batch is the caller's choice
        members = min(team_size, LARGEST_TEAM)
        kernel_for(body, plugin)[slots, members, 0, 8 * members](items, arguments)


@cache
def kernel_for(body: Callable[..., None], plugin: Callable[..., Any] | None) -> Any:
    """The `numba.cuda` kernel around a body."""
    each, plugged = translate(body), translate(plugin)

    def run_items(items: int, arguments: Any) -> None:
        for item in range(cuda.blockIdx.x, items, cuda.gridDim.x):
            each(item, numba.int64(cuda.blockIdx.x), *arguments)
            cuda.syncthreads()

    def run_items_with_plugin(items: int, arguments: Any) -> None:
        for item in range(cuda.blockIdx.x, items, cuda.gridDim.x):
            each(item, numba.int64(cuda.blockIdx.x), plugged, *arguments)
            cuda.syncthreads()

    return cuda.jit(run_items if plugin is None else run_items_with_plugin)


def translate(value: Any) -> Any:
    """The GPU's version of anything that a compiled function refers to."""
    return _translate_function(value) if callable(value) else value


@cache
def _translate_function(function: Any) -> Any:
    if function in _TEAM:
        return cuda.jit(device=True)(_TEAM[function])
    if SIMULATED and not _cooperates(function):
        return function  # compiled, it keeps the typed arithmetic that plain Python lacks
    if hasattr(function, "gpu_variant"):
        return translate(function.gpu_variant)
    if not hasattr(function, "py_func"):
        return function
    source = function.py_func
    scope = source.__globals__ | {name: translate(v) for name, v in referenced_globals(source).items()}
    cells = tuple(CellType(translate(value)) for value in enclosed_values(source))
    twin = FunctionType(source.__code__, scope, source.__name__, source.__defaults__, cells)
    approximate = function.targetoptions.get("fastmath") is True  # float32 then uses the hardware's functions
    return twin if SIMULATED else cuda.jit(device=True, fastmath=approximate)(twin)


@cache
def _cooperates(function: Any) -> bool:
    """Whether it is a routine, or a formula that reaches a team primitive."""
    if function in _TEAM or (hasattr(function, "py_func") and not function.targetoptions.get("forceinline")):
        return True
    if not hasattr(function, "py_func"):
        return False
    source = inspect.unwrap(function)
    reached = [*referenced_globals(source).values(), *enclosed_values(source)]
    return any(_cooperates(value) for value in reached if callable(value))


def _lanes(count: int) -> range:
    return range(cuda.threadIdx.x, count, cuda.blockDim.x)


def _leads() -> bool:
    return bool(cuda.threadIdx.x == 0)


def _sync() -> None:
    cuda.syncthreads()


@cuda.jit(device=True)  # type: ignore[untyped-decorator]
def _reduce(share: float, take_largest: bool) -> Any:
    """A tree in shared memory: its order is fixed, so a sum has the same bits on every run."""
    # Sized at launch: a static array fails to link once two routines of a kernel both reach it.
    shares = cuda.shared.array(0, numba.float64)
    member = cuda.threadIdx.x
    shares[member] = share
    cuda.syncthreads()
    half = cuda.blockDim.x // 2
    while half > 0:
        if member < half:
            mine, other = shares[member], shares[member + half]
            shares[member] = max(mine, other) if take_largest else mine + other
        cuda.syncthreads()
        half //= 2
    result = shares[0]
    cuda.syncthreads()
    return result


def _team_sum(share: float) -> Any:
    return _reduce(share, False)


def _team_max(share: float) -> Any:
    return _reduce(share, True)


_TEAM: dict[Any, Any] = {
    team.lanes: _lanes,
    team.leads: _leads,
    team.sync: _sync,
    team.team_sum: _team_sum,
    team.team_max: _team_max,
}
