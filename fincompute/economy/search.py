"""A root of a small system, one evaluation at a time: Broyden's method within a trust region.

The state is plain arrays, so many searches advance together and any of them can be stored and resumed.
"""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array

PROBE = 1e-3
FIRST_REACH, LONGEST_REACH, SHORTEST_REACH = 0.5, 2.0, 1e-9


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
        fresh = self.starting_at(self.best)
        return fresh if measure else fresh._replace(jacobian=self.jacobian, probes=0)

    @property
    def started(self) -> bool:
        return bool(np.isfinite(self.residual[0]))

    @property
    def stalled(self) -> bool:
        return self.reach < SHORTEST_REACH

    def next_step(self) -> Array:
        """From `best` to the point to evaluate next."""
        step = np.zeros(len(self.best))
        if self.started and self.probes:
            step[self.probes - 1] = PROBE
        elif self.started:
            step = -np.linalg.lstsq(self.jacobian, self.residual, rcond=1e-12)[0]
            step *= self.reach / max(np.abs(step).max(), self.reach)
        return step

    def after(self, step: Array, residual: Array) -> "Search":
        """The search, given the residual a step from `best`: NaN if it has none."""
        if not self.started:
            return (
                self._replace(residual=residual) if np.isfinite(residual).all() else self._replace(reach=0.0)
            )
        length = float(np.abs(step).max())
        if not np.isfinite(residual).all() or length == 0:
            return self._replace(reach=0.0 if self.probes else length / 4)
        # Along an axis, Broyden's update is a finite difference.
        surprise = residual - self.residual - self.jacobian @ step
        jacobian = self.jacobian + np.outer(surprise, step) / (step @ step)
        if self.probes:
            return self._replace(jacobian=jacobian, probes=self.probes - 1)
        if residual @ residual < self.residual @ self.residual:
            reach = min(max(self.reach, 2 * length), LONGEST_REACH)
            return Search(self.best + step, residual, jacobian, 0, reach)
        return self._replace(probes=len(step), reach=length / 4)
