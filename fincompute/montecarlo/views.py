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
    fixed: Array | None = None
    """For a theta, under the models as they are: 0, and the times that the contracts fix."""
    mixing: Array | None = None
    """What `drivers.mixing_of` gives, if the correlations are not the task's."""


class View(NamedTuple):
    """A scenario's paths, from other spots. It takes no steps of its own."""

    scenario: int | tuple[int, ...] = 0
    """Or one for each asset."""
    spot_factors: Sequence[float] | None = None
    """By asset."""
    nudge: int = 0
    """1 or -1 moves a spot by the small step that suits each contract's Greeks, and 2 or -2 by a wider."""
    smooth: bool = False
    """Whether jumps in payoffs are smoothed. Only like views should be compared."""
    control: bool = False
    """Whether each contract's control variate takes its place."""
    nudged: int = 0
    """The asset whose spot that is."""

    def scenario_of(self, asset: int) -> int:
        return self.scenario if isinstance(self.scenario, int) else self.scenario[asset]


class Difference(NamedTuple):
    """A term of a quantity: a weight times one view less another, path by path."""

    quantity: int
    view: int
    base: int
    weight: float = 1.0


class Views:
    """Those of a price: its own, and then any control variate's.

    The first `direct` views are quantities as they stand. Later quantities are sums of `differences`.
    """

    def __init__(self, controlled: bool) -> None:
        self.views = [View(), View(control=True)] if controlled else [View()]
        self.direct = self.quantity_count = len(self.views)
        self.differences: list[Difference] = []
        self.scenario_count = 1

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
        return [Scenario(assets)]

    def nudges(self, bump: float) -> Array:
        """By group and view, the share of the spot by which its `nudge` moves it."""
        return np.zeros((0, 0))

    def spans(self, bump: float) -> Array | float:
        """By contract and quantity after the direct ones: what its differences are divided by."""
        return 1.0

    def rows(self) -> Array:
        """By view, its row of a tile's `values`, which start with the quantities."""
        numbers = np.arange(len(self.views))
        return np.where(numbers < self.direct, numbers, numbers - self.direct + self.quantity_count)
