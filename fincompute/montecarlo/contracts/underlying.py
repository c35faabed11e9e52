"""What a contract is written on: one asset, or the best, the worst or a basket of several."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.montecarlo.contracts.terms import Leader


class Underlying(NamedTuple):
    """Its level is found from each asset's price over that asset's `initial` one."""

    on: int | Leader | tuple[float, ...] | Literal["each"]
    """The number of an asset, which of them leads, or their weights.

    A user's function may see each of them. Where one level is needed, the best then stands in.
    """
    initial: tuple[float, ...]
    """By asset."""
    size: float = 0.0
    """Of a spread, which has a weight below 0: what its legs are worth today, all counted as long."""

    @classmethod
    def among(cls, count: int, on: Any, initial: Any) -> Self:
        """From a contract's fields, in a market of so many assets."""
        levels = initial if isinstance(initial, tuple) else (initial or 1.0,) * count
        for name, values in (("on", on), ("initial", levels)):
            if isinstance(values, tuple) and len(values) != count:
                raise InputError(f"{name} must have a number for each asset, so {count}, not {len(values)}")
        if isinstance(on, tuple) and not any(on):
            raise InputError("on must have a weight other than 0")
        if isinstance(on, int) and on >= count:
            raise InputError(f"on is an asset's number, from 0 to {count - 1}, so it cannot be {on}")
        if count == 1:
            weight = on[0] if isinstance(on, tuple) else 1.0
            if weight < 0:
                raise InputError("on must have a weight above 0")
            return cls(0, (levels[0] / weight,))
        if on is None:
            raise InputError(f"on must say what it watches of the {count} assets: best, worst, or weights")
        return cls(on, levels)

    @property
    def members(self) -> list[int]:
        """The assets that bear on it."""
        if isinstance(self.on, tuple):
            return [asset for asset, weight in enumerate(self.on) if weight]
        return [self.on] if isinstance(self.on, int) else list(range(len(self.initial)))

    def level(self, prices: Sequence[float]) -> float:
        """When the assets have these prices."""
        if isinstance(self.on, int):
            return prices[self.on] / self.initial[self.on]
        shares = [price / initial for price, initial in zip(prices, self.initial, strict=True)]
        if isinstance(self.on, tuple):
            return sum(weight * share for weight, share in zip(self.on, shares, strict=True))
        return min(shares) if self.on == "worst" else max(shares)

    def sized(self, spots: Sequence[float]) -> Self:
        is_spread = isinstance(self.on, tuple) and min(self.on) < 0
        return self._replace(size=float(np.abs(self.legs(spots)).sum())) if is_spread else self

    def legs(self, prices: Array | Sequence[float]) -> Array:
        """Each asset's price over its initial one, times any weight. The last axis is the asset."""
        legs: Array = np.divide(prices, self.initial)
        if isinstance(self.on, int):
            return np.where(np.arange(len(self.initial)) == self.on, legs, 0.0)
        return legs * self.on if isinstance(self.on, tuple) else legs

    def shares(self, prices: Sequence[float]) -> Array:
        """The legs, as shares of them all."""
        legs = self.legs(prices)
        return np.asarray(legs / np.abs(legs).sum())

    def distance(self, start: float, end: float) -> float:
        """From one level to another, as the rows of its paths measure it: a log return, if it has one."""
        if self.size:
            return (end - start) / self.size
        return math.log(end / start) if end > 0 else -math.inf

    def level_at(self, fixing: float | Sequence[float]) -> float:
        """One number is its asset's price or, if several assets count as they are, the level itself."""
        count = len(self.initial)
        if not isinstance(fixing, Sequence):
            if isinstance(self.on, int):
                return fixing / self.initial[self.on]
            if set(self.initial) == {1.0} and self.on != "each":
                return fixing
        elif len(fixing) == count:
            return self.level(fixing)
        raise InputError(f"fixings must each list a price for each of the {count} assets, not {fixing}")
