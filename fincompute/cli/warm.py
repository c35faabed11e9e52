"""`fincompute warm`."""

import json as json_text
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Annotated, Any, NamedTuple

from cyclopts import Parameter, validators

from fincompute.cli.running import JSON
from fincompute.device.cache import cache_folder
from fincompute.device.choice import DeviceName
from fincompute.device.threads import thread_count
from fincompute.jobs.warming import Warmed, features_of, warm_all, workloads_of
from fincompute.report.terminal import notice, print_json, print_table, printable, progress_bar, stdout


class Host(NamedTuple):
    name: str
    cache: str
    features: Sequence[Warmed]
    error: str = ""

    @property
    def problems(self) -> list[str]:
        failed = [f"{each.kind}, {each.feature}: {each.error}" for each in self.features if each.error]
        return [f"{self.name}: {problem}" for problem in [self.error, *failed] if problem]

    def as_json(self) -> dict[str, Any]:
        return self._asdict() | {"features": [each._asdict() for each in self.features]}


def warm(
    *kinds: str,
    device: DeviceName = "auto",
    cluster: str | None = None,
    processes: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    json: JSON = False,
) -> None:
    """Compile the kernels now, for an image or a cluster, so that no job has to wait for them.

    Parameters
    ----------
    kinds
        Only these kinds of job, as a job file names them. By default, all.
    device
        Whose kernels to compile. auto is the CPU's, and the GPU's too if there is one.
    cluster
        Compile on each host of this cluster, and not here: a scheduler's address.
    processes
        How many compile at once on a host. By default, one a core.
    """
    workloads_of(kinds)
    if cluster:
        hosts = list(_on_cluster(cluster, kinds, device, processes))
    else:
        hosts = [_here(kinds, device, processes or thread_count())]
    if json:
        print_json([host.as_json() for host in hosts])
    else:
        _show(hosts)
    if problems := [problem for host in hosts for problem in host.problems]:
        notice("\n".join(problems))
        sys.exit(1)


def _here(kinds: Sequence[str], device: DeviceName, processes: int) -> Host:
    features = features_of(kinds, device)
    done: dict[tuple[str, ...], Warmed] = {}
    with progress_bar() as progress:
        progress("Compiling", 0, len(features))
        for each in warm_all(features, processes):
            done[each.kind, each.feature, each.device] = each
            progress("Compiling", len(done), len(features))
    in_order = [done[each.workload.kind, each.name, each.device] for each in features]
    return Host(socket.gethostname(), str(cache_folder().absolute()), in_order)


def _on_cluster(name: str, kinds: Sequence[str], device: DeviceName, processes: int | None) -> Iterator[Host]:
    from fincompute.cluster.connection import connect
    from fincompute.cluster.embedded import EMBEDDED, start_cluster
    from fincompute.cluster.hosts import run_on_each_host

    options = ["--device", device, "--json", *(["--processes", str(processes)] if processes else [])]
    with ExitStack() as held:
        address = held.enter_context(start_cluster(name)).address if name in EMBEDDED else name
        client = held.enter_context(connect(address))
        held.enter_context(progress_bar())("Compiling on each host", 0, None)
        outputs = client.sync(run_on_each_host, client, ["warm", *kinds, *options])
    for host, output in outputs.items():
        if output.stdout:
            [found] = json_text.loads(output.stdout)
            yield Host(found["name"], found["cache"], [Warmed(**each) for each in found["features"]])
        else:
            yield Host(host, "", [], output.stderr.strip().removeprefix("Error: ") or "it gave no answer")


def _show(hosts: Sequence[Host]) -> None:
    if len(hosts) == 1 and hosts[0].features:
        rows = [
            (*each[:3], "failed" if each.error else each.compiled, f"{each.seconds:.1f}")
            for each in hosts[0].features
        ]
        print_table(["kind", "feature", "device", "compiled", "seconds"], rows)
    for host in hosts:
        if not host.error:
            compiled = sum(each.compiled for each in host.features)
            outcome = f"Kernels compiled: {compiled}" if compiled else "Nothing was compiled"
            stdout.print(printable(f"{outcome}. The cache on {host.name} is {host.cache}"), soft_wrap=True)
