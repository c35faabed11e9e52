"""`fincompute doctor`."""

import os
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from importlib import metadata
from typing import Annotated, NamedTuple

from cyclopts import Parameter

from fincompute import __version__
from fincompute.core.errors import FincomputeError
from fincompute.device.cache import writable_cache_folder
from fincompute.device.choice import choose_device, has_gpu
from fincompute.device.threads import thread_count
from fincompute.report.terminal import print_json, print_table

LIBRARIES = ("numpy", "scipy", "numba", "xarray", "zarr", "distributed", "prefect")
GPU_LIBRARIES = ("numba-cuda", "cupy-cuda12x", "cupy-cuda13x", "dask-cuda")


class Finding(NamedTuple):
    subject: str
    detail: str
    ok: bool = True


def doctor(*, cluster: str | None = None, json: Annotated[bool, Parameter(negative="")] = False) -> None:
    """Report devices, versions and a cluster's health. The exit status is 1 if anything needs mending.

    Parameters
    ----------
    cluster
        Check this cluster too: local, cuda, or a scheduler's address.
    json
        Print only JSON on standard output.
    """
    checks: dict[str, Callable[[], Iterator[Finding]]] = {
        "versions": _versions,
        "devices": _devices,
        "kernel cache": _kernel_cache,
        "Prefect server": _prefect_server,
    }
    if cluster:
        checks["cluster"] = partial(_cluster, cluster)
    findings: list[Finding] = []
    for subject, check in checks.items():
        try:
            findings.extend(check())
        except (FincomputeError, OSError) as error:
            findings.append(Finding(subject, str(error), ok=False))
    if json:
        print_json([finding._asdict() for finding in findings])
    else:
        print_table(["", "", ""], [("ok" if ok else "PROBLEM", *finding) for *finding, ok in findings])
    if not all(finding.ok for finding in findings):
        sys.exit(1)


def _versions() -> Iterator[Finding]:
    yield Finding("fincompute", __version__)
    yield Finding("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    for name in LIBRARIES + GPU_LIBRARIES:
        if found := next(iter(metadata.distributions(name=name)), None):
            yield Finding(name, found.version)


def _devices() -> Iterator[Finding]:
    from llvmlite import binding

    vectors = [name for name in ("avx2", "avx512f", "neon") if binding.get_host_cpu_features().get(name)]
    yield Finding("CPU", ", ".join([binding.get_host_cpu_name(), f"{thread_count()} threads", *vectors]))
    if has_gpu():
        yield Finding("GPU", f"{choose_device('cuda').label} gives the known answer")
    elif os.access("/dev/nvidiactl", os.F_OK) and os.environ.get("CUDA_VISIBLE_DEVICES") != "":
        yield Finding("GPU", "present but not usable; install the 'cuda12' or 'cuda13' extra", ok=False)
    else:
        yield Finding("GPU", "none; work runs on the CPU")


def _kernel_cache() -> Iterator[Finding]:
    yield Finding("kernel cache", str(writable_cache_folder()))


def _prefect_server() -> Iterator[Finding]:
    from fincompute.flows.session import users_server

    if url := users_server():
        from fincompute.flows.workload import reporting_to

        with reporting_to(url):
            yield Finding("Prefect server", f"{url} answers")
    else:
        yield Finding("Prefect server", "none is set; a flow starts its own")


def _cluster(name: str) -> Iterator[Finding]:
    from fincompute.cluster.connection import connect
    from fincompute.cluster.embedded import EMBEDDED, start_cluster
    from fincompute.cluster.examination import examine_all

    with ExitStack() as held:
        address = held.enter_context(start_cluster(name)).address if name in EMBEDDED else name
        client = held.enter_context(connect(address))
        threads = client.nthreads()
        yield Finding("scheduler", f"{address}, with {len(threads)} workers", ok=bool(threads))
        for worker, (name, device, refusal, *_) in client.sync(examine_all, client, sorted(threads)).items():
            detail = f"is refused: {refusal}" if refusal else f"has {threads[worker]} threads on {device}"
            yield Finding("worker", f"{name} {detail}", ok=not refusal)
