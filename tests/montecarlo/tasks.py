"""Tasks, for tests that go below the Python call."""

from fincompute.models.curve import Curve
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.method import SimulationSettings
from fincompute.montecarlo.task import PricingTask


def task_of(model, contracts, device="auto", **settings):
    asset = Asset(model, Curve.flat(100.0, 0, 0))
    return PricingTask([asset], contracts, SimulationSettings(**settings), device)
