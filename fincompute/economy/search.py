"""Fixed points of small systems, one evaluation at a time: Broyden's method, safeguarded.

Damped iteration follows the residual, which is slow but points the right way even where the system is flat.
Newton's method is fast, but only nearby. A step here solves (damping - J) step = residual with the least
damping that keeps it stable and within the trust radius, and so moves from the one to the other
(pseudo-transient continuation). The state is plain arrays, so any search can be stored and resumed.
"""

import math
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, cpu_kernel, formula

FIRST_RADIUS = 0.5
LARGEST_RADIUS = 2.0
SMALLEST_RADIUS = 1e-8


class RuleSearches(NamedTuple):
    """Independent searches, along the first axis of each array."""

    best: Array
    residual: Array
    """At `best`; infinite until that is evaluated."""
    jacobian: Array
    probes: Array
    """How many columns of the Jacobian are still to be measured."""
    reach: Array
    """The trust radius: the longest step allowed."""
    free: Array
    """How many of the unknowns, from the first, are sought. The others' residuals must be zero."""
    age: Array
    """How many points have been tried since the search last started."""

    @classmethod
    def starting_at(cls, points: Array, free: int) -> "RuleSearches":
        count, size = points.shape
        return cls(
            best=points,
            residual=np.full(points.shape, np.inf),
            jacobian=np.tile(-np.eye(size), (count, 1, 1)),
            probes=np.full(count, free),
            reach=np.full(count, FIRST_RADIUS),
            free=np.full(count, free),
            age=np.zeros(count, np.int64),
        )

    @property
    def started(self) -> Array:
        return np.asarray(self.residual[:, 0] < np.inf)

    @property
    def stalled(self) -> Array:
        return self.reach < SMALLEST_RADIUS

    @property
    def gap(self) -> Array:
        return np.asarray(np.abs(self.residual).max(axis=1))

    def restart(self, rows: Array, measure: bool) -> None:
        """For systems that have changed a little. Their Jacobians are measured again, or else kept."""
        self.residual[rows] = np.inf
        self.probes[rows] = measure * self.free[rows]
        self.reach[rows] = FIRST_RADIUS
        self.age[rows] = 0

    def next_steps(self, probe: Array) -> Array:
        """From `best` to the points to evaluate next. `probe` has each axis's finite difference."""
        started = self.started
        probed_axis = np.arange(1, probe.shape[1] + 1) == (self.probes * started)[:, None]
        steps = np.where(probed_axis, probe, 0.0)
        if len(rows := (started & (self.probes == 0)).nonzero()[0]):
            steps[rows] = _damped_steps(self.jacobian[rows], self.residual[rows], self.reach[rows])
        return steps

    def update(self, steps: Array, residuals: Array, retreat: Array) -> Array:
        """Take in the residuals a step from `best`: NaN where there is none. Says which are the new best.

        `retreat` points to the safe side, where a search goes if its very start fails.
        """
        accepted = np.empty(len(steps), bool)
        _update_each(self, steps, residuals, retreat, accepted)
        return accepted


def _damped_steps(jacobian: Array, residual: Array, reach: Array) -> Array:
    identity = np.eye(residual.shape[1])
    is_scalar = len(identity) == 1
    eigenvalues = jacobian[:, 0] if is_scalar else np.linalg.eigvals(jacobian).real
    damping = np.maximum(2 * eigenvalues.max(axis=1), 0) + 1e-12
    for _ in range(100):
        system = damping[:, None, None] * identity - jacobian
        steps = (
            residual / system[:, 0] if is_scalar else np.linalg.solve(system, residual[:, :, None])[:, :, 0]
        )
        if not (too_long := np.abs(steps).max(axis=1) > reach).any():
            break
        stronger = np.maximum(1.5 * damping, 0.05 * np.abs(residual).max(axis=1) / reach)
        damping = np.where(too_long, stronger, damping)
    return steps


@formula
def _dot(left: Array, right: Array) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@formula
def _update(searches: RuleSearches, row: int, step: Array, residual: Array, retreat: Array) -> bool:
    """Update the Jacobian and the trust radius, and say whether the step leads to a new best point."""
    before = searches.residual[row]
    jacobian = searches.jacobian[row]
    reach = searches.reach[row]
    started = before[0] < math.inf
    size = math.sqrt(_dot(residual, residual))
    length = 0.0
    for i in range(len(step)):
        length = max(length, abs(step[i]))

    if not size < math.inf:  # the pass failed
        if started and not searches.probes[row]:
            searches.reach[row] = length / 4
            return False
        # With no good point to go back to, move to the safe side. Each attempt moves further,
        # and shrinks the radius, so that the search stalls in the end.
        for i in range(len(step)):
            searches.best[row, i] += retreat[i] * min(1e-3 / reach, 0.5)
            before[i] = math.inf
        searches.probes[row] = searches.free[row]
        searches.reach[row] = reach / 4
        return False
    if not started:
        return True

    for i in range(len(step)):  # along an axis, Broyden's update is a finite difference
        correction = (residual[i] - before[i] - _dot(jacobian[i], step)) / _dot(step, step)
        for j in range(len(step)):
            jacobian[i, j] += correction * step[j]
    if searches.probes[row]:
        searches.probes[row] -= 1
        return False

    size_before = math.sqrt(_dot(before, before))
    searches.probes[row] = 0 if size < 0.7 * size_before else searches.free[row]
    if size < size_before:
        searches.reach[row] = min(max(reach, 2 * length), LARGEST_RADIUS)
        return True
    if _dot(residual, before) > 0.9 * size * size_before and _dot(step, before) > 0:  # further the same way
        return True
    searches.reach[row] = length / 4
    return False


@cpu_kernel
def _update_each(
    searches: RuleSearches, steps: Array, residuals: Array, retreat: Array, accepted: Array
) -> None:
    for row in range(len(steps)):
        searches.age[row] += 1
        accepted[row] = _update(searches, row, steps[row], residuals[row], retreat)
        if accepted[row]:
            for i in range(steps.shape[1]):
                searches.best[row, i] += steps[row, i]
                searches.residual[row, i] = residuals[row, i]
