"""Which device a call runs on, and how arrays get there and back."""

import math
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from types import ModuleType
from typing import Any, Literal, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fincompute.errors import DeviceError, InputError

DeviceName: TypeAlias = Literal["auto", "cpu", "cuda"]
T = TypeVar("T")
CACHE_LINE = 64


@dataclass(frozen=True)
class Device:
    """A place to compute. Host code takes its array module, NumPy or CuPy, from `xp`."""

    kind: Literal["cpu", "cuda"]
    label: str
    """What a result records as its device: `cpu`, or `cuda` with the card's name."""
    xp: ModuleType

    def scratch(self, shape: tuple[int, ...], dtype: DTypeLike = float) -> NDArray[Any]:
        """An empty array that starts on a cache line: vectors that straddle two take twice as long."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        raw = self.xp.empty(size + CACHE_LINE, np.uint8)
        start = -raw.ctypes.data % CACHE_LINE if self.xp is np else 0  # CuPy's are aligned
        return cast(NDArray[Any], raw[start : start + size].view(dtype).reshape(shape))

    def put(self, value: T) -> T:
        """An array, or a tuple that holds arrays, on this device."""
        return value if self.xp is np else cast(T, map_arrays(self.xp.asarray, value))

    def get(self, value: T) -> T:
        """An array of this device, or a tuple that holds some, on the host."""
        return value if self.xp is np else cast(T, map_arrays(self.xp.asnumpy, value))


CPU = Device("cpu", "cpu", np)


def choose_device(name: str) -> Device:
    """The device for `auto`, `cpu` or `cuda`. An explicit `cuda` never falls back to the CPU."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"device must be 'auto', 'cpu' or 'cuda', not {name!r}")
    if name == "cpu" or (name == "auto" and not has_gpu()):
        return CPU
    return _checked_gpu()


@cache
def has_gpu() -> bool:
    """Whether a real GPU and the libraries that drive it are present."""
    if not (find_spec("cupy") and find_spec("numba_cuda")):
        return False
    from fincompute.device import cuda

    return cuda.is_available() and not cuda.SIMULATED


@cache
def _checked_gpu() -> Device:
    if find_spec("numba_cuda"):
        from fincompute.device import cuda, known_answer

        if cuda.SIMULATED or has_gpu():
            device = Device("cuda", f"cuda ({cuda.card_name()})", cuda.array_module())
            known_answer.check(device)
            return device
    raise DeviceError(
        "No CUDA GPU is usable here. It takes an NVIDIA card, its driver, and fincompute's "
        "'cuda12' or 'cuda13' extra. To run without one, choose the device 'cpu'."
    )


def map_arrays(convert: Any, value: Any) -> Any:
    """Convert every array in a value, looking inside tuples and keeping their names."""
    if isinstance(value, tuple):
        members = [map_arrays(convert, member) for member in value]
        return type(value)(*members) if hasattr(value, "_fields") else tuple(members)
    return convert(value) if getattr(value, "ndim", 0) else value
