"""Several assets as one, for what is decided before any path is drawn: time steps, bumps and doubts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from fincompute.device.jit import Array
from fincompute.models.clock import Clock
from fincompute.models.curve import Curve
from fincompute.models.model import Dynamics, PathStep
from fincompute.montecarlo.contracts import Underlying
from fincompute.montecarlo.curve import Asset


@dataclass(frozen=True, repr=False)
class Together(Dynamics):
    """It takes no steps itself. Its clock is the mean of its members', and its steps suit them all."""

    members: tuple[Dynamics, ...]
    shrinkage: float = 1.0
    """A factor on their vols, which a basket diversifies."""

    def __repr__(self) -> str:
        return ", ".join(map(repr, self.members))

    @property
    def path_step(self) -> PathStep:  # type: ignore[override]
        return max((each.path_step for each in self.members), key=lambda step: step.tabled)

    def own_time(self, tau: Array) -> Array:
        readings = [each.own_time(tau) for each in self.members]
        return tau if all(each is tau for each in readings) else np.mean(readings, axis=0)

    def clock_knots(self) -> Array:
        return reduce(np.union1d, (each.clock_knots() for each in self.members))

    def breaks(self, reading: float) -> Array:
        broken = [each for each in self.members if len(each.breaks(reading))]
        if not broken:
            return np.empty(0)
        horizon = _calendar(self).at(reading)
        times = [_calendar(each).at(each.breaks(float(each.own_time(horizon)))) for each in broken]
        return self.own_time(np.unique(np.concatenate(times).round(9)))

    def longest_step(self, tau: float) -> float:
        return min(each.longest_step(tau) for each in self.members)

    def longest_bridge(self, tau: float) -> float:
        return min(super().longest_bridge(tau), *(each.longest_bridge(tau) for each in self.members))

    def compensator(self) -> float:
        return max((each.compensator() for each in self.members), key=abs)

    def vols(self) -> dict[str, float]:
        return {str(number): self.shrinkage * level_vol(each) for number, each in enumerate(self.members)}

    def vol(self) -> float:
        return self.shrinkage * max(each.vol() for each in self.members)


def level_vol(model: Dynamics) -> float:
    return max(model.vols().values())


def _calendar(model: Dynamics) -> Clock:
    """The clock that undoes the model's."""
    knots = np.union1d(model.clock_knots(), 0.0)
    return Clock(model.own_time(knots), knots)


def as_asset(underlying: Underlying, assets: Sequence[Asset], correlation: Array) -> Asset:
    """An underlying, as an asset whose spot is its level today. Of several, the curve has no growth."""
    spots = [curve.spot for _, curve in assets]
    level = underlying.level(spots)
    if isinstance(underlying.on, int):
        model, curve = assets[underlying.on]
        return Asset(model, curve._replace(spot=level))
    members = tuple(assets[each].model for each in underlying.members)
    shrinkage = 1.0
    if isinstance(underlying.on, tuple) and (most := max(each.vol() for each in members)):
        risks = underlying.shares(spots) * [model.vol() for model, _ in assets]
        shrinkage = math.sqrt(max(risks @ correlation @ risks, 0.0)) / most
    return Asset(Together(members, max(shrinkage, 1 / 16)), curve_through(assets)._replace(spot=level))


def curve_through(assets: Sequence[Asset]) -> Curve:
    """One with no growth, the nodes of them all, and the first one's discount factors."""
    nodes = reduce(np.union1d, (curve.nodes for _, curve in assets))
    return Curve(1.0, nodes, np.zeros(len(nodes)), np.log(assets[0].curve.discount(nodes)))
