"""Forwards and discount factors at any time."""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array


class Quoted(Protocol):
    """A market as a calibration gives it. The arrays have one entry an expiry."""

    @property
    def spot(self) -> float: ...
    @property
    def tau(self) -> Array: ...
    @property
    def forward(self) -> Array: ...
    @property
    def discount(self) -> Array: ...


class Curve(NamedTuple):
    """Logs of forward / spot and of the discount factor: linear between nodes, at flat zero rates beyond."""

    spot: float
    nodes: Array
    growths: Array
    log_discounts: Array

    @classmethod
    def flat(cls, spot: float, rate: float, dividend: float) -> Self:
        return cls(spot, np.array([0.0, 1.0]), np.array([0.0, rate - dividend]), np.array([0.0, -rate]))

    @classmethod
    def of(cls, fit: Quoted, spot: float | None) -> Self:
        """A calibration's curve. With another spot, its forwards move in proportion."""
        points = np.array([fit.tau, np.divide(fit.forward, fit.spot), fit.discount], dtype=float)
        if not (points.size and fit.spot > 0 and np.isfinite(points).all() and (points > 0).all()):
            raise InputError(
                "the calibration's spot, times, forwards and discount factors must all be above 0"
            )
        tau, ratio, discount = np.insert(points[:, np.argsort(points[0])], 0, [0, 1, 1], axis=1)
        return cls(float(fit.spot if spot is None else spot), tau, np.log(ratio), np.log(discount))

    def growth(self, times: Array | float) -> Array:
        """ln(forward / spot)."""
        return self._at(times, self.growths)

    def discount(self, times: Array | float) -> Array:
        return np.exp(self.log_discount(times))

    def log_discount(self, times: Array | float) -> Array:
        return self._at(times, self.log_discounts)

    def zero_rates(self, tau: Array | float) -> tuple[Array, Array]:
        """The flat rate and dividend yield that give the same discount factor and forward at `tau`."""
        tau = _at_least(tau, self.nodes[1])
        rate = 0.0 - self._at(tau, self.log_discounts) / tau
        return rate, rate - self.growth(tau) / tau

    def _at(self, times: Array | float, logs: Array) -> Array:
        beyond = _at_least(times / self.nodes[-1], 1.0)
        return np.interp(times, self.nodes, logs) * beyond  # type: ignore[no-any-return]


def _at_least(values: Any, lowest: float) -> Any:
    """NumPy is slow with one number."""
    return max(values, lowest) if isinstance(values, float) else np.maximum(values, lowest)
