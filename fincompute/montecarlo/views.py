"""The views in which contracts are valued on the same draws, and the quantities that those give."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.montecarlo.curve import Asset

SMALLEST_VOL = 1e-3  # bumps are sized as if there were at least this much, total or yearly


class Scenario(NamedTuple):
    """Models and curves that have paths of their own."""

    assets: Sequence[Asset]
    elapsed: float = 0.0
    """The years by which every date is nearer. One that has come fixes at the spot."""


class View(NamedTuple):
    """A scenario's paths, from other spots. It takes no steps of its own."""

    scenario: int = 0
    spot_factors: Sequence[float] | None = None
    """By asset."""
    nudge: int = 0
    """1 or -1 moves the spot by the small step that suits each contract's Greeks."""
    smooth: bool = False
    """Whether jumps in payoffs are smoothed. Only like views should be compared."""
    control: bool = False
    """Whether each contract's control variate takes its place."""


class Difference(NamedTuple):
    """A term of a quantity: a weight times one view less another, path by path."""

    quantity: int
    view: int
    base: int
    weight: float = 1.0


class Views:
    """Those of a price: its own, then any control variate's, then any bumps for delta, gamma and vega.

    The first `direct` views are quantities as they stand. Later quantities are sums of `differences`.
    """

    def __init__(self, controlled: bool, greeks: bool, has_jumps: bool) -> None:
        self.views = [View(), View(control=True)] if controlled else [View()]
        self.direct = self.quantity_count = len(self.views)
        self.differences: list[Difference] = []
        self.scenario_count = 3 if greeks else 1
        self.has_greeks = greeks
        if greeks:
            middle = self.add(View(smooth=True)) if has_jumps else 0
            up, down = (self.add(View(nudge=nudge, smooth=has_jumps)) for nudge in (1, -1))
            vol_up, vol_down = (self.add(View(scenario, smooth=has_jumps)) for scenario in (1, 2))
            self.estimate((up, down))
            self.estimate((up, middle), (down, middle))
            self.estimate((vol_up, vol_down))

    def add(self, view: View) -> int:
        """Return its number."""
        self.views.append(view)
        return len(self.views) - 1

    def estimate(self, *pairs: tuple[int, int]) -> None:
        """Add a quantity: the sum of each pair's first view less its second."""
        self.differences += [Difference(self.quantity_count, *pair) for pair in pairs]
        self.quantity_count += 1

    def scenarios(self, assets: Sequence[Asset], bump: float) -> list[Scenario]:
        """`bump` sizes the moves behind the Greeks, as a share of the vol."""
        if not self.has_greeks:
            return [Scenario(assets)]
        shifted = [
            [asset._replace(model=asset.model.with_vol_shift(shift)) for shift in vol_shifts(asset, bump)]
            for asset in assets
        ]
        return [Scenario(assets), *map(Scenario, zip(*shifted, strict=True))]

    def rows(self) -> Array:
        """By view, its row of a tile's `values`, which start with the quantities."""
        numbers = np.arange(len(self.views))
        return np.where(numbers < self.direct, numbers, numbers - self.direct + self.quantity_count)


def vol_shifts(asset: Asset, bump: float) -> tuple[float, float]:
    """Up, and down as far as that or to a vol of 0."""
    vols = asset.model.vols().values()
    size = bump * max(*vols, SMALLEST_VOL)
    return size, -min(size, *vols)
