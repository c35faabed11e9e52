"""A tiny job that reaches the kernels of going on from a history."""

from pathlib import Path
from tempfile import TemporaryDirectory

from fincompute.core.registry import WarmUp
from fincompute.device.choice import DeviceName
from fincompute.jobs.recalibration.api import recalibrate


def _refit(device: DeviceName) -> None:
    with TemporaryDirectory(prefix="fincompute-") as folder:
        feed = {"inbox": Path(folder, "inbox"), "snapshots": 2}
        store = Path(folder, "fits.zarr")
        for _ in range(2):
            recalibrate(model="heston,surface", generated=feed, store=store, settle_seconds=0, device=device)


WARM_UPS: dict[str, WarmUp] = {"inbox": _refit}
