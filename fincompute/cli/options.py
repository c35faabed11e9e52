"""What the commands that run a job share. Such a command, with its way of showing a result, is::

def price(strike: float, *, options: Options = DEFAULTS) -> None:
    job = PriceJob(strike=strike, store=options.store, device=options.device)
    show(execute(job, options.cluster), options.json)

def show(result: xr.Dataset, as_json: bool) -> None: ...

`fincompute run` shows each kind's result with the function that `cli/run.py` names for it.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import xarray as xr
from cyclopts import Parameter

from fincompute.cli.output import progress_bar
from fincompute.device.choice import DeviceName
from fincompute.jobs import Job, run_job

if TYPE_CHECKING:
    from fincompute.flows import Session


@Parameter(name="*", group="Where it runs, and where results go")
@dataclass(frozen=True, kw_only=True)
class Options:
    cluster: str | None = None
    """Run as a Prefect flow on Dask: local, cuda, or a scheduler's address."""
    store: str | None = None
    """Keep the results in this Zarr store, a folder or s3:// address, and carry on from what it holds."""
    device: DeviceName = "auto"
    """Where to compute. An explicit cuda never falls back to the CPU."""
    json: Annotated[bool, Parameter(negative="")] = False
    """Print only JSON on standard output."""


DEFAULTS = Options()


def execute(job: Job, cluster: "str | Session | None" = None) -> xr.Dataset:
    """Run a job with a progress bar: in this process or, given a cluster or an open session, as a flow."""
    with progress_bar() as progress:
        if cluster is None:
            return run_job(job, progress=progress)
        from fincompute.flows import run_flow

        return run_flow(job, cluster, progress) if isinstance(cluster, str) else cluster.run(job, progress)
