"""Results as plain Zarr 3 that `xarray.open_zarr` opens: append-only, and whole after any crash.

`History` keeps calibrations from many runs. `JobStore` keeps one job's checkpoints and result. Both stand
on `Writer`, and `open_results` reads either.
"""

from fincompute.store.history import History, RowKey
from fincompute.store.job_store import JobStore
from fincompute.store.reader import Reader
from fincompute.store.results import open_results
from fincompute.store.writer import Append, Writer

__all__ = ["Append", "History", "JobStore", "Reader", "RowKey", "Writer", "open_results"]
