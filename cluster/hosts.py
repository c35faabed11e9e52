"""Running one of fincompute's commands once on each host of a cluster."""

import asyncio
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from distributed import Client

from fincompute.cluster.examination import Verdict, examine_all
from fincompute.cluster.service import ClusterError


class Output(NamedTuple):
    stdout: str
    stderr: str


async def run_on_each_host(client: Client, arguments: Sequence[str]) -> dict[str, Output]:
    """By host. The command has the environment of a worker there, and as many threads as they all have."""
    workers = (await client.scheduler.identity(n_workers=-1))["workers"]  # type: ignore[union-attr]
    hosts: dict[str, dict[str, Verdict]] = defaultdict(dict)
    for worker, verdict in (await examine_all(client, sorted(workers))).items():
        hosts[workers[worker]["host"]][worker] = verdict
    if not hosts:
        raise ClusterError("The cluster has no workers. Start them first.")

    async def run_on(verdicts: dict[str, Verdict]) -> Output:
        worker = max(verdicts, key=lambda each: (not verdicts[each].refusal, verdicts[each].was_given_a_gpu))
        if refusal := verdicts[worker].refusal:
            return Output("", f"its workers are refused: {refusal}")
        threads = sum(workers[each]["nthreads"] for each in verdicts)
        answer = (await client.run(_run, arguments, threads, workers=[worker], on_error="return"))[worker]
        return Output("", f"its worker failed: {answer}") if isinstance(answer, Exception) else answer

    return dict(zip(hosts, await asyncio.gather(*map(run_on, hosts.values())), strict=True))


async def _run(arguments: Sequence[str], threads: int) -> Output:
    """In a new process, since a worker's own may have no children, and has heartbeats to send."""
    command = [sys.executable, "-m", "fincompute.cli", *arguments]
    environment = os.environ | {"NUMBA_NUM_THREADS": str(threads)}
    done = await asyncio.to_thread(subprocess.run, command, env=environment, capture_output=True, text=True)
    return Output(done.stdout, done.stderr)
