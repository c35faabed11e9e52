"""The disk cache of compiled kernels.

numba's own cache watches only a kernel's file, so it returns the old answer after an edit to a callee
elsewhere. This one is keyed on every function and constant that the kernel reaches.
"""

import contextlib
import hashlib
import inspect
import itertools
import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching
from numba.core.bytecode import FunctionIdentity
from numba.core.runtime import rtsys

from fincompute.core.errors import InputError
from fincompute.device.reach import enclosed_values, gpu_version, referenced_globals

log = logging.getLogger("fincompute.compile")


def cache_folder() -> Path:
    """`FINCOMPUTE_CACHE_DIR`, or the user's cache folder. Never the package's, which may be read-only."""
    if chosen := os.environ.get("FINCOMPUTE_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fincompute"


def writable_cache_folder() -> Path:
    """The same, or an `InputError` if no kernel could be kept there."""
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        remedy = "so every run compiles again; set FINCOMPUTE_CACHE_DIR"
        raise InputError(f"{folder} cannot be written, {remedy}") from None
    return folder


def log_compiling(name: str) -> None:
    log.info("Compiling %s; later runs load it from the cache", name)


def fingerprint(function: Any, on_gpu: bool = False) -> str:
    """A hash that changes when the function, or anything that it refers to on that device, changes."""
    digest = hashlib.sha256(f"{sys.version} {numba.__version__}".encode())
    for policy in ("jit.py", "inner.py"):
        digest.update(_source(str(Path(__file__).with_name(policy))))
    for part in _parts(function, set(), on_gpu):
        digest.update(part)
    return digest.hexdigest()[:24]


def _parts(value: Any, seen: set[int], on_gpu: bool) -> Iterator[bytes]:
    if on_gpu and callable(value):
        value = gpu_version(value)
    value = inspect.unwrap(value) if callable(value) else value
    if isinstance(value, FunctionType):
        if id(value) not in seen:
            seen.add(id(value))
            yield _source(value.__code__.co_filename)
            reached = referenced_globals(value).values()
            members = (value.__code__, value.__defaults__, *reached, *enclosed_values(value))
            yield from _parts(members, seen, on_gpu)
    elif isinstance(value, CodeType):
        yield value.co_code
        yield from _parts((value.co_names, value.co_consts), seen, on_gpu)
    elif isinstance(value, tuple):
        yield f"tuple of {len(value)}".encode()
        for member in value:
            yield from _parts(member, seen, on_gpu)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, ModuleType):
        yield value.__name__.encode()
    elif isinstance(value, frozenset):
        yield repr(sorted(map(repr, value))).encode()
    else:
        yield repr((value, getattr(value, "_fields", None))).encode()


@cache
def _source(filename: str) -> bytes:
    path = Path(filename)
    return hashlib.sha256(path.read_bytes()).digest() if path.is_file() else b""


def _field_names(kind: Any) -> tuple[Any, ...]:
    """The field order of named tuples, which compiled code depends on and their numba type omits."""
    return (getattr(kind, "fields", None), *map(_field_names, getattr(kind, "types", ())))


class KernelCache(caching.Cache):  # type: ignore[misc]
    """numba's cache, with one index file for each fingerprint, argument types and kind of CPU."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function
        self._enabled = True
        self._impl = object.__new__(caching.CompileResultCacheImpl)  # its constructor seeks a source file

    def _file(self, signature: Any, codegen: Any) -> Any:
        arguments = getattr(signature, "args", signature)
        key = (fingerprint(self._function), arguments, [*map(_field_names, arguments)], codegen.magic_tuple())
        name = f"{self._function.__name__}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}"
        return caching.IndexDataCacheFile(str(cache_folder()), name, source_stamp=None)

    @property
    def cache_path(self) -> str:
        return str(cache_folder())

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # all that loading needs; numba's own cache imports the whole compiler here
        # An entry may be damaged, or hold a user's function from a module that this process cannot import.
        with contextlib.suppress(Exception):
            if stored := self._file(signature, context.codegen()).load("kernel"):
                return self._impl.rebuild(context, stored)
        log_compiling(self._function.__name__.strip("_"))
        # numba tells closures of one name apart by a count, which starts at 1 in every process. Of two cached
        # kernels with the same counts, the second to be loaded would call the first one's functions.
        FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # it holds addresses that only this process has
            return
        with contextlib.suppress(OSError):  # with nowhere to write, the next process compiles again
            cache_folder().mkdir(parents=True, exist_ok=True)
            self._file(signature, compiled.codegen).save("kernel", self._impl.reduce(compiled))
