"""Filling the kernel cache, from the warm-ups that each workload lists in its warm.py."""

import logging
import multiprocessing
import signal
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from logging.handlers import BufferingHandler
from typing import NamedTuple

from fincompute.core.errors import FincomputeError, InputError
from fincompute.core.registry import WORKLOADS, Workload, find_workload
from fincompute.device.cache import writable_cache_folder
from fincompute.device.choice import DeviceName, choose_device, may_use_gpu
from fincompute.device.threads import limit_threads

MOST_ON_A_GPU = 4
"""Each process takes memory on the card."""


class Feature(NamedTuple):
    workload: Workload
    name: str
    device: str


class Warmed(NamedTuple):
    kind: str
    feature: str
    device: str
    compiled: int
    """How many kernels the cache lacked."""
    seconds: float
    error: str


def workloads_of(kinds: Sequence[str]) -> list[Workload]:
    """Those named, or else all."""
    if unknown := [kind for kind in kinds if not find_workload(kind)]:
        choices = ", ".join(workload.kind for workload in WORKLOADS)
        raise InputError(f"kind must be one of {choices}, not {unknown[0]!r}")
    return [workload for workload in WORKLOADS if workload.kind in kinds or not kinds]


def features_of(kinds: Sequence[str], device: DeviceName) -> list[Feature]:
    """With `auto`, small jobs stay on the CPU, so a machine with a GPU needs the kernels of both."""
    devices = [device] if device != "auto" else ["cpu", "cuda"] if may_use_gpu(device) else ["cpu"]
    choose_device(devices[-1])
    return [
        Feature(workload, name, each)
        for each in devices
        for workload in workloads_of(kinds)
        for name in workload.warm_ups()
    ]


def warm_all(features: Sequence[Feature], processes: int) -> Iterator[Warmed]:
    """Each as it ends. They run in processes, since numba compiles one function at a time in each."""
    writable_cache_folder()
    if any(feature.device == "cuda" for feature in features):
        processes = min(processes, MOST_ON_A_GPU)
    # The others end silently at Ctrl-C, and this one tells of it.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, signal.signal, (signal.SIGINT, signal.SIG_DFL)) as pool:
        try:
            for done in as_completed([pool.submit(_warm, feature) for feature in features]):
                yield done.result()
        except BrokenProcessPool:
            raise FincomputeError(
                "A compiling process was killed, perhaps for lack of memory. Try fewer --processes."
            ) from None
        finally:
            pool.shutdown(cancel_futures=True)


def _warm(feature: Feature) -> Warmed:
    compiles = BufferingHandler(sys.maxsize)
    logging.getLogger("fincompute.compile").setLevel(logging.INFO)
    logging.getLogger("fincompute.compile").handlers = [compiles]
    logging.getLogger("fincompute").handlers = [logging.NullHandler()]
    started = time.perf_counter()
    error = ""
    try:
        with limit_threads(1), warnings.catch_warnings(action="ignore"):  # such small jobs are rough
            feature.workload.warm_ups()[feature.name](feature.device)
    except Exception as failure:
        error = f"{type(failure).__name__}: {failure}"
    seconds = time.perf_counter() - started
    return Warmed(feature.workload.kind, feature.name, feature.device, len(compiles.buffer), seconds, error)
