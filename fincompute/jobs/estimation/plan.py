"""Estimation by simulated moments as a job: a round for each step, with every trial's moments stored."""

from collections import deque
from collections.abc import Sequence
from functools import partial

import numpy as np

from fincompute.core.checkpoints import Checkpoint, Checkpoints
from fincompute.core.cutting import Cut
from fincompute.core.errors import InputError
from fincompute.core.runner import Plan, Round, capacity
from fincompute.device.choice import Work, choose_device
from fincompute.device.jit import Array
from fincompute.economy.cohort import Specification
from fincompute.economy.estimation import REPLICATES, SCAN_POINTS, MomentSearch, Simulating
from fincompute.economy.settings import Solver
from fincompute.economy.sizing import batch_size, work_of
from fincompute.jobs.economy.plan import with_seed
from fincompute.jobs.economy.results import solver_attrs
from fincompute.jobs.estimation.results import estimation_dataset
from fincompute.jobs.estimation.settings import EstimationSettings
from fincompute.jobs.estimation.trials import Wanted, simulated_moments
from fincompute.jobs.job import Job

USUAL_STEPS = 6
"""Of Gauss-Newton, for an estimate of the work."""

TRIALS = Checkpoint("trials", {"moments": ("trial", "moment"), "device": ("trial",)})


class EstimationJob(EstimationSettings, Job):
    """Find the parameters at which the economy's moments match those given."""

    kind = "estimation"

    def work(self) -> Work:
        """A round for the scan, one for each step, and one for the standard errors."""
        count = len(self.bounds)
        sizes = [SCAN_POINTS * count, *[count + 1] * USUAL_STEPS, REPLICATES]
        rounds = [work_of([Specification(self.economy, self.solver)], size) for size in sizes]
        return Work(
            cpu_seconds=sum(work.cpu_seconds for work in rounds),
            parts=sum(sizes) / len(sizes),
            gpu_seconds=sum(work.gpu_seconds for work in rounds),
        )

    def plan(self) -> Plan:
        # A key ignores a mapping's order, but the stored moments and the search depend on it.
        return self.resumable(self._estimate, list(self.moments), list(self.parameters))

    def _estimate(self, checkpoints: Checkpoints) -> Plan:
        solver = with_seed(self.solver, checkpoints)
        stored = checkpoints.load(TRIALS)
        unread = deque(stored.get("moments", ()))  # the search starts again, and takes these first
        devices = set(stored.get("device", ()))
        device = self.settled_device
        own = self.own_moments or {}
        wanted = [(name, own[name] if name in own else self.built_in_moments[name]) for name in self.moments]
        compute = partial(_solve_trials, wanted, device)

        def size_of(left: range) -> int:
            return batch_size(Specification(self.economy, solver), len(left), left.stop, capacity(device))

        def combine(_trials: object, found: tuple[Array, str]) -> None:
            moments, label = found
            unread.extend(moments)
            devices.add(label)
            checkpoints.save({TRIALS: {"moments": moments, "device": [label] * len(moments)}})

        def simulate(message: str, parameters: Array, *, redrawn: bool = False) -> Simulating[Array]:
            trials = [
                self._trial(values, _reseeded(solver, number) if redrawn else solver)
                for number, values in enumerate(parameters.tolist(), 1)
            ]
            if missing := range(len(unread), len(trials)):
                batches = Cut(missing, size_of, lambda some: trials[some.start : some.stop])
                yield Round(message, compute, batches, combine, device, activity="solving")
            return np.array([unread.popleft() for _ in trials])

        found = yield from MomentSearch(simulate, self.bounds, self.moments, self.stderr).run()
        return estimation_dataset(
            self,
            found,
            solver_attrs(Specification(self.economy, solver)) | {"device": ", ".join(sorted(devices))},
        )

    def _trial(self, values: list[float], solver: Solver) -> Specification | None:
        """None if these parameters are no economy."""
        try:
            return Specification(
                self.economy.model_copy(update=dict(zip(self.bounds, values, strict=True))), solver
            )
        except InputError:
            return None


def _reseeded(solver: Solver, shift: int) -> Solver:
    return solver.model_copy(update={"seed": ((solver.seed or 0) + shift) % 2**63})


def _solve_trials(
    wanted: Wanted, device_name: str, batch: Sequence[Specification | None]
) -> tuple[Array, str]:
    device = choose_device(device_name)
    return simulated_moments(batch, wanted, device), device.label
