"""The views behind the Greeks: central differences in each spot, vol and correlation, the rate and time.

A view takes each asset from a scenario of its own. So one scenario with every vol raised serves all the
vegas, and one with each asset drawn nearer to the next serves as many correlations.
"""

import math
from collections.abc import Sequence

import numpy as np

from fincompute.device.jit import Array
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.drivers import correlation_bump, mixing_of, movable_pairs, nearer
from fincompute.montecarlo.groups import Groups
from fincompute.montecarlo.method import SimulationSettings
from fincompute.montecarlo.statistics import EXERCISE
from fincompute.montecarlo.together import level_vol
from fincompute.montecarlo.views import SMALLEST_VOL, Scenario, View, Views

WAYS = (1, -1)
LEAST_NUDGE = 1 / 16
"""A quiet asset's spot is moved less than the others', down to this share."""
WIDER = 4
WIDEST = 0.25
"""A bump changes when some paths are exercised, which makes a gamma noisy unless its bump is wider."""


class Greeks(Views):
    """`places` gives each Greek's quantities, counted from the first: by asset, or by entry of `pairs`."""

    def __init__(
        self,
        assets: Sequence[Asset],
        correlation: Array,
        groups: Groups,
        dates: Array,
        method: SimulationSettings,
    ) -> None:
        """`dates` are 0 and the times that the contracts fix."""
        super().__init__(method.controlled)
        self._assets = assets
        self._correlation = correlation
        self._groups = groups
        self._dates = dates
        self._first_date = min(dates[:2].max(), *(model.own_time(dates[:2]).max() for model, _ in assets))
        self._smooth = smooth = groups.has_jumps
        count = len(assets)
        self.pairs = movable_pairs(correlation, [model for model, _ in assets]) if count > 1 else []
        self.places: dict[str, slice] = {}

        middle = self.add(View(smooth=True)) if smooth else 0
        self._is_exercised = np.array([each.statistic == EXERCISE for each in groups.monitorings])
        nudged = self._add_nudges(1)
        self._name("delta", [[(up, down)] for up, down in nudged])
        nudged = self._add_nudges(2) if self._is_exercised.any() else nudged
        self._name("gamma", [[(up, middle), (down, middle)] for up, down in nudged])
        first = self._add_scenarios()
        self._name("vega", [[self._moved(first, asset)] for asset in range(count)])
        if self.pairs:
            firsts = {gap: self._add_scenarios() for gap in self._gaps()}
            moved = [self._moved(firsts[gap], asset) for asset, gap in map(self._mover, self.pairs)]
            self._name("pair_correlation_vega", [[each] for each in moved])
            self._name("correlation_vega", [moved])
            # Each pair has a bump of its own size, and these are in proportion to one another.
            sizes = self._correlation_bumps(1.0)
            self.differences[-len(moved) :] = [
                each._replace(weight=1 / size)
                for each, size in zip(self.differences[-len(moved) :], sizes, strict=True)
            ]
        if method.all_greeks:
            self._name("rho", [[self._moved(self._add_scenarios())]])
            self._name("theta", [[self._moved(self._add_scenarios())]])

    def scenarios(self, assets: Sequence[Asset], bump: float) -> list[Scenario]:
        shifted = [
            [asset._replace(model=asset.model.with_vol_shift(shift)) for shift in vol_shifts(asset, bump)]
            for asset in assets
        ]
        found = [Scenario(assets), *map(Scenario, zip(*shifted, strict=True))]
        found += [
            Scenario(assets, mixing=self._mixing(gap, way * bump)) for gap in self._gaps() for way in WAYS
        ]
        if "rho" in self.places:
            found += [
                Scenario([_at_rate(each, way * self._rate_bump(bump)) for each in assets]) for way in WAYS
            ]
            found += [Scenario(assets, way * bump * self._first_date, self._dates) for way in WAYS]
        return found

    def nudges(self, bump: float) -> Array:
        narrow, wide = self._spot_moves(bump)
        moves = np.array([0 * narrow, narrow, wide, -wide, -narrow])
        return np.asarray(
            moves[[view.nudge for view in self.views], :, [view.nudged for view in self.views]].T
        )

    def spans(self, bump: float) -> Array:
        spots = [curve.spot for _, curve in self._assets]
        narrow, wide = (each[self._groups.group_of] * spots for each in self._spot_moves(bump))
        spans = np.empty((len(narrow), self.quantity_count - self.direct))
        spans[:, self.places["delta"]] = 2 * narrow
        spans[:, self.places["gamma"]] = wide**2
        spans[:, self.places["vega"]] = [np.subtract(*vol_shifts(each, bump)) for each in self._assets]
        if self.pairs:
            spans[:, self.places["pair_correlation_vega"]] = 2 * self._correlation_bumps(bump)
            spans[:, self.places["correlation_vega"]] = 2 * bump
        if "rho" in self.places:
            spans[:, self.places["rho"]] = 2 * self._rate_bump(bump)
            spans[:, self.places["theta"]] = 2 * bump * self._first_date or 1.0
        return spans

    def _name(self, greek: str, quantities: Sequence[Sequence[tuple[int, int]]]) -> None:
        first = self.quantity_count - self.direct
        for pairs in quantities:
            self.estimate(*pairs)
        self.places[greek] = slice(first, first + len(quantities))

    def _add_nudges(self, size: int) -> list[list[int]]:
        """Add a view up and one down for each asset."""
        return [
            [self.add(View(nudge=way * size, smooth=self._smooth, nudged=asset)) for way in WAYS]
            for asset in range(len(self._assets))
        ]

    def _spot_moves(self, bump: float) -> tuple[Array, Array]:
        """By group and asset: the shares of the spot behind a delta, and behind a gamma."""
        moves = self._groups.spot_bumps(bump)[:, None]
        if len(self._assets) > 1:
            vols = np.array([max(level_vol(model), SMALLEST_VOL) for model, _ in self._assets])
            most = np.array([vols[each.underlying.members].max() for each in self._groups.monitorings])
            moves = moves * 2 ** np.log2(np.clip(vols / most[:, None], LEAST_NUDGE, 1)).round()
        return moves, np.where(self._is_exercised[:, None], np.minimum(WIDER * moves, WIDEST), moves)

    def _add_scenarios(self) -> int:
        """Count two more, up and down, and return the number of the first."""
        self.scenario_count += 2
        return self.scenario_count - 2

    def _moved(self, first: int, asset: int | None = None) -> tuple[int, int]:
        """Add a view of that scenario and one of the next, for all the assets or for only one."""

        def view_of(scenario: int) -> int:
            own = tuple(scenario if asset in (each, None) else 0 for each in range(len(self._assets)))
            return self.add(View(own, smooth=self._smooth))

        return view_of(first), view_of(first + 1)

    def _mover(self, pair: tuple[int, int]) -> tuple[int, int]:
        """Which of a pair moves, and how many places after it the other is, going round."""
        one, other = pair
        count = len(self._assets)
        return (one, other - one) if other - one <= count // 2 else (other, count + one - other)

    def _gaps(self) -> list[int]:
        return sorted({gap for _, gap in map(self._mover, self.pairs)})

    def _correlation_bumps(self, bump: float) -> Array:
        return correlation_bump(self._correlation, self.pairs, bump)

    def _mixing(self, gap: int, bump: float) -> Array:
        """With each asset that is to move so far round drawn nearer to the one there."""
        mixing = mixing_of(self._correlation)
        changes = np.zeros(mixing.shape)
        for (asset, own), size in zip(
            map(self._mover, self.pairs), self._correlation_bumps(bump), strict=True
        ):
            if own == gap:
                changes[asset, (asset + gap) % len(mixing)] = size
        return nearer(mixing, changes)

    def _rate_bump(self, bump: float) -> float:
        vol = max(min(level_vol(model) for model, _ in self._assets), 0.05)
        return bump * vol / 2 / math.sqrt(max(self._dates[-1], 1.0))


def vol_shifts(asset: Asset, bump: float) -> tuple[float, float]:
    """Up, and down as far as that or to a vol of 0."""
    vols = asset.model.vols().values()
    size = bump * max(*vols, SMALLEST_VOL)
    return size, -min(size, *vols)


def _at_rate(asset: Asset, shift: float) -> Asset:
    """With every zero rate so much higher."""
    curve = asset.curve
    logs = shift * curve.nodes
    return asset._replace(
        curve=curve._replace(growths=curve.growths + logs, log_discounts=curve.log_discounts - logs)
    )
