"""Estimation by simulated moments: a scan of the bounds, then Gauss-Newton steps within a trust region.

Every trial lives through the same draws, so the moments are smooth in the parameters. The search has no state
to store: given the same moments again, it takes the same steps.
"""

from collections.abc import Generator, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from fincompute.core.errors import InputError
from fincompute.core.statuses import Status
from fincompute.device.jit import Array

SCAN_POINTS = 6  # for each parameter
MOST_STEPS = 40
REPLICATES = 12
# These three are shares of the bounds.
FINITE_DIFFERENCE = 2e-3
SHORTEST_STEP = 1e-5
FIRST_RADIUS = 0.25
UNMOVED = 1e-4
"""A moment that varies by less than this share over the bounds is one that the parameters do not move."""

T = TypeVar("T")
Simulating: TypeAlias = Generator[Any, None, T]
"""Yields whatever the `MomentSimulator` does, such as a job's rounds."""


class MomentSimulator(Protocol):
    def __call__(self, message: str, parameters: Array, *, redrawn: bool = False) -> Simulating[Array]:
        """A row of moments, or of NaN, for each row of parameters. If `redrawn`, each has a new history."""


class Linearisation(NamedTuple):
    """A point, in shares of the bounds, with its moments and their derivatives."""

    point: Array
    moments: Array
    jacobian: Array


class MomentSearch:
    """One estimation. Without `stderr`, moments are weighted by their spread over the scan."""

    def __init__(
        self,
        simulate: MomentSimulator,
        bounds: Mapping[str, tuple[float, float]],
        targets: Mapping[str, float],
        stderr: Mapping[str, float] | None,
    ) -> None:
        self.simulate = simulate
        self.bounds = bounds
        self.moment_names = list(targets)
        self.targets = np.array(list(targets.values()))
        self.stderr = None if stderr is None else np.array([stderr[name] for name in targets])
        self.trials: list[tuple[Array, Array]] = []

    def run(self) -> Simulating[dict[str, Any]]:
        """The estimate with its status and errors, and every trial."""
        start = yield from self._scan()
        best, converged = yield from self._descend(start)
        replicates = self._parameters_at(np.tile(best.point, (REPLICATES, 1)))
        redrawn = yield from self.simulate("Measuring the sampling error", replicates, redrawn=True)
        points, moments = map(np.array, zip(*self.trials, strict=True))
        return self._inference(best, redrawn, converged) | {
            "target": self.targets,
            "fitted": best.moments,
            "loss": self._loss(best.moments),
            "trial": self._parameters_at(points),
            "trial_loss": self._loss(moments),
        }

    def _parameters_at(self, points: Array) -> Array:
        low, high = np.transpose(list(self.bounds.values()))
        return np.asarray(low + (high - low) * points)

    def _loss(self, moments: Array) -> Array:
        return np.asarray(np.linalg.norm(self.weights * (moments - self.targets), axis=-1))

    def _evaluate(self, message: str, points: Array) -> Simulating[Array]:
        moments = yield from self.simulate(message, self._parameters_at(points))
        self.trials.extend(zip(points, moments, strict=True))
        return moments

    def _linearise(self, message: str, point: Array) -> Simulating[Linearisation]:
        probes = np.where(point < 0.5, FINITE_DIFFERENCE, -FINITE_DIFFERENCE)
        moments = yield from self._evaluate(message, np.vstack([point, point + np.diag(probes)]))
        return Linearisation(point, moments[0], (moments[1:] - moments[0]).T / probes)

    def _scan(self) -> Simulating[Array]:
        """Set the weights, and give the best point of a Latin hypercube."""
        count = len(self.bounds)
        levels = (np.arange(SCAN_POINTS * count) + 0.5) / (SCAN_POINTS * count)
        points = np.random.default_rng(0).permuted(np.tile(levels, (count, 1)), axis=1).T
        moments = yield from self._evaluate("Scanning the bounds", points)
        if np.isfinite(moments).all(axis=1).sum() < 2:
            raise InputError(f"almost no economy within {self.bounds} has these moments; check the bounds")
        scale = np.nanstd(moments, axis=0) if self.stderr is None else self.stderr
        is_fixed = (scale <= UNMOVED * np.abs(self.targets)) if self.stderr is None else False
        self.weights = 1 / np.where(is_fixed, np.inf, scale)
        return np.asarray(points[np.nanargmin(self._loss(moments))])

    def _descend(self, start: Array) -> Simulating[tuple[Linearisation, bool]]:
        """The best point, and whether the steps came to rest there."""
        from scipy.optimize import lsq_linear

        best = yield from self._linearise("Step 0", start)
        if not np.isfinite(best.jacobian).all():
            return best, False
        radius = FIRST_RADIUS
        for number in range(1, MOST_STEPS + 1):
            room = np.maximum(-best.point, -radius), np.minimum(1 - best.point, radius)
            gaps = self.weights * (self.targets - best.moments)
            step = lsq_linear(self.weights[:, None] * best.jacobian, gaps, room, "bvls").x
            length = np.abs(step).max()
            if length < SHORTEST_STEP:
                return best, True
            loss = self._loss(best.moments)
            message = f"Step {number}: the loss is {loss:.2g}"
            trial = yield from self._linearise(message, np.clip(best.point + step, 0, 1))
            if self._loss(trial.moments) < loss and np.isfinite(trial.jacobian).all():
                best = trial
                radius = max(radius, 2 * length)
            else:
                radius = length / 4
        return best, False

    def _inference(self, best: Linearisation, redrawn: Array, converged: bool) -> dict[str, Any]:
        """The estimate, its status, and its error by the sandwich formula (Duffie and Singleton, 1993)."""
        solved = np.vstack([best.moments, redrawn[np.isfinite(redrawn).all(axis=1)]])
        simulation = np.atleast_2d(np.cov(solved.T))
        covariance = simulation + (simulation if self.stderr is None else np.diag(self.stderr**2))
        moment_stderr = np.sqrt(np.diag(covariance))
        status, reason = self._verdict(best, moment_stderr, converged)
        estimate, stderr = np.full((2, len(self.bounds)), np.nan)
        if status not in (Status.NOT_CONVERGED, Status.NOT_IDENTIFIED):
            widths = np.ptp(list(self.bounds.values()), axis=1)
            response = widths[:, None] * np.linalg.pinv(self.weights[:, None] * best.jacobian) * self.weights
            estimate = self._parameters_at(best.point)
            stderr = np.sqrt(np.abs(np.diag(response @ covariance @ response.T)))
        verdict = {"status": status.value, "reason": reason}
        return verdict | {"estimate": estimate, "stderr": stderr, "moment_stderr": moment_stderr}

    def _verdict(self, best: Linearisation, moment_stderr: Array, converged: bool) -> tuple[Status, str]:
        if not converged:
            return Status.NOT_CONVERGED, "the search did not settle; narrow the bounds"
        slopes = self.weights[:, None] * best.jacobian
        lengths = np.linalg.norm(slopes, axis=1, keepdims=True)
        if np.linalg.matrix_rank(slopes / np.where(lengths > 0, lengths, 1), rtol=1e-4) < len(self.bounds):
            reason = "these moments do not tell the parameters apart; add a moment, or fix a parameter"
            return Status.NOT_IDENTIFIED, reason
        edges = np.minimum(best.point, 1 - best.point)
        if edges.min() < SHORTEST_STEP:
            return Status.AT_BOUND, f"{list(self.bounds)[edges.argmin()]} is at its bound; widen it"
        allowed = 5 * moment_stderr + FINITE_DIFFERENCE * np.abs(best.jacobian).sum(axis=1)
        allowed += UNMOVED * np.abs(self.targets) * (self.weights == 0)
        misses = np.abs(best.moments - self.targets) > allowed
        if misses.any():
            name = self.moment_names[misses.argmax()]
            return Status.POOR_FIT, f"the best fit misses {name} by far more than its error"
        return Status.OK, ""
