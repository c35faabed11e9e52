"""A tiny job that reaches the kernels of scoring fits."""

from fincompute.core.registry import WarmUp
from fincompute.device.choice import DeviceName
from fincompute.jobs.calibration_backtest.api import backtest_calibration


def _rank(device: DeviceName) -> None:
    models = ["heston", "bates", "vg", "cgmy", "surface"]
    backtest_calibration(model=models, generated={"snapshots": 3, "every": "B"}, device=device)


WARM_UPS: dict[str, WarmUp] = {"ranking": _rank}
