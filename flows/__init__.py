"""Prefect: each job as a flow, whose rounds are tasks and whose batches are Dask futures.

Prefect itself is imported only after its server and the cluster have been set starting.
"""

import os

from fincompute.flows.session import Session, run_flow

os.environ.setdefault("DO_NOT_TRACK", "1")  # or Prefect's client reports its usage to an outside host

__all__ = ["Session", "run_flow"]
