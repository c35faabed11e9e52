"""Contracts' values in many scenarios, on common random numbers. Arrays go in and come out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fincompute.device.choice import DeviceName
from fincompute.device.jit import Array
from fincompute.montecarlo.contracts import Contract
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.doubts import statuses
from fincompute.montecarlo.method import SimulationSettings
from fincompute.montecarlo.regression import learn_policies
from fincompute.montecarlo.sampler import compute
from fincompute.montecarlo.simulation import PriceSimulation
from fincompute.montecarlo.task import PricingTask
from fincompute.montecarlo.views import Difference, Scenario, View, Views

__all__ = ["Revaluation", "Scenario", "View", "revalue"]


class Revaluation(NamedTuple):
    """By contract."""

    price: Array
    stderr: Array
    change: Array
    """And by view, or by combination."""
    change_stderr: Array
    status: Array


class Shocks(Views):
    """Given scenarios and views, each of which is compared with the first scenario as it stands."""

    def __init__(
        self, controlled: bool, scenarios: Sequence[Scenario], views: Sequence[View], combinations: Array
    ) -> None:
        super().__init__(controlled)
        self._scenarios = list(scenarios)
        self.scenario_count = len(scenarios)
        base = self.add(View(smooth=True))
        # Neighbours of one scenario share their passes over the dates.
        order = sorted(range(len(views)), key=lambda place: np.ravel(views[place].scenario).tolist())
        numbers = [self.add(views[place]._replace(smooth=True)) for place in order]
        for weights in combinations[:, order].tolist():
            terms = [(number, weight) for number, weight in zip(numbers, weights, strict=True) if weight]
            for number, weight in terms or [(base, 0.0)]:
                self.differences.append(Difference(self.quantity_count, number, base, weight))
            self.quantity_count += 1

    def scenarios(self, assets: Sequence[Asset], bump: float) -> list[Scenario]:
        return self._scenarios


def revalue(
    contracts: Sequence[Contract],
    scenarios: Sequence[Scenario],
    views: Sequence[View],
    method: SimulationSettings,
    combinations: Array | None = None,
    device: DeviceName = "cpu",
    correlation: Array | float | None = None,
) -> Revaluation:
    """Price the contracts in the first scenario, and find how each view changes that, path by path.

    Jumps in payoffs are smoothed for the changes, so that those stay accurate however small a shock is.
    Early exercise follows one rule, which is learnt in the first scenario.

    Parameters
    ----------
    scenarios
        Each asset keeps its kind of model. The first alone sets the time steps, so all take the same draws.
    combinations
        By quantity and view: weights on the changes, such as those of a gamma. Their sums, each with its own
        standard error, then take the place of the changes.
    correlation
        Of the assets' Brownian motions: a number or a matrix.
    """
    weights = np.eye(len(views)) if combinations is None else np.asarray(combinations, float)
    shocks = Shocks(method.controlled, scenarios, views, weights)
    task = PricingTask(scenarios[0].assets, contracts, method, device, shocks, correlation)
    learn_policies(task)
    simulation = PriceSimulation(task)
    for batches in simulation.plan(on_gpu=task.device != "cpu"):
        for batch in batches:
            simulation.combine(compute(task, batch))
    assert simulation.estimate is not None
    means, errors, _ = simulation.estimate
    trace = simulation.trace
    return Revaluation(
        trace.price[-1], trace.stderr[-1], means[-1, :, 1:], errors[-1, :, 1:], statuses(simulation)
    )
