"""A tiny job that reaches the kernels of stress tests."""

from fincompute.core.registry import WarmUp
from fincompute.device.choice import DeviceName
from fincompute.jobs.stress.api import stress_test
from fincompute.jobs.var.warm import MADE_MARKET, made_portfolio


def _stress(device: DeviceName) -> None:
    stress_test(made_portfolio(with_options=True), generated=MADE_MARKET, device=device)


WARM_UPS: dict[str, WarmUp] = {"stocks and options": _stress}
