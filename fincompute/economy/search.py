"""A fixed point of a small system, one evaluation at a time: Broyden's method, safeguarded.

Damped iteration follows the residual, which is slow but points the right way even where the system is flat.
Newton's method is fast, but only nearby. A step here solves (damping - J) step = residual with the least
damping that keeps it stable and within reach, and so moves from the one to the other (pseudo-transient
continuation). The state is plain arrays, so any search can be stored and resumed.
"""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array

FIRST_REACH, LONGEST_REACH, SHORTEST_REACH = 0.5, 2.0, 1e-8


class Search(NamedTuple):
    best: Array
    residual: Array
    """At `best`; infinite until that is evaluated."""
    jacobian: Array
    probes: int
    """How many columns of the Jacobian are still to be measured."""
    reach: float
    """The longest step allowed."""

    @classmethod
    def starting_at(cls, point: Array) -> "Search":
        return cls(point, np.full(len(point), np.inf), -np.eye(len(point)), len(point), FIRST_REACH)

    def restarted(self, measure: bool) -> "Search":
        """For a system that has changed a little. Its Jacobian is measured again, or else kept."""
        return self.starting_at(self.best)._replace(jacobian=self.jacobian, probes=measure * len(self.best))

    @property
    def started(self) -> bool:
        return bool(np.isfinite(self.residual[0]))

    @property
    def stalled(self) -> bool:
        return self.reach < SHORTEST_REACH

    def next_step(self, probe: Array) -> Array:
        """From `best` to the point to evaluate next. `probe` has a finite difference's step for each axis."""
        identity = np.eye(len(self.best))
        if not self.started:
            return np.zeros(len(self.best))
        if self.probes:
            return np.asarray(identity[self.probes - 1] * probe)
        damping = max(2 * np.linalg.eigvals(self.jacobian).real.max(), 0) + 1e-12
        for _ in range(100):
            step = np.linalg.solve(damping * identity - self.jacobian, self.residual)
            if np.abs(step).max() <= self.reach:
                break
            damping = max(1.5 * damping, 0.05 * np.abs(self.residual).max() / self.reach)
        return step

    def after(self, step: Array, residual: Array) -> "Search":
        """The search, given the residual a step from `best`: NaN if it has none."""
        length = float(np.abs(step).max())
        if not np.isfinite(residual).all():
            if self.started and not self.probes:
                return self._replace(reach=length / 4)
            # Lower is the safe side. Retreat by ever more, while the reach counts the attempts down.
            retreat = min(1e-3 / self.reach, 0.5)
            return self.restarted(measure=True)._replace(best=self.best - retreat, reach=self.reach / 4)
        if not self.started:
            return self._replace(residual=residual)
        # Along an axis, Broyden's update is a finite difference.
        surprise = residual - self.residual - self.jacobian @ step
        jacobian = self.jacobian + np.outer(surprise, step) / (step @ step)
        if self.probes:
            return self._replace(jacobian=jacobian, probes=self.probes - 1)
        size, size_before = np.linalg.norm(residual), np.linalg.norm(self.residual)
        if size < size_before:
            reach = min(max(self.reach, 2 * length), LONGEST_REACH)
            return Search(
                self.best + step, residual, jacobian, 0 if size < 0.7 * size_before else len(step), reach
            )
        if (
            residual @ self.residual > 0.9 * size * size_before and step @ self.residual > 0
        ):  # further the same way
            return Search(self.best + step, residual, jacobian, len(step), self.reach)
        return self._replace(probes=len(step), reach=length / 4)
