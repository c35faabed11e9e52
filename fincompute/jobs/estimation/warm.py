"""A short job that reaches the kernels of an estimation."""

from fincompute.core.registry import WarmUp
from fincompute.device.choice import DeviceName
from fincompute.jobs.estimation.api import estimate_economy


def _estimate(device: DeviceName) -> None:
    sizes = {"periods": 100, "wealth_points": 50, "agents": 200}
    estimate_economy({"mean_interest_rate": -0.01}, {"beta": (0.93, 0.995)}, **sizes, device=device)


WARM_UPS: dict[str, WarmUp] = {"moments": _estimate}
