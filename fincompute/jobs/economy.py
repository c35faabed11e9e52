"""Economies' fixed points as a job: a round for each pass, with every economy's state stored after each."""

import io
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
import xarray as xr
from pydantic import PlainSerializer, PlainValidator

from fincompute.device.choice import choose_device, has_gpu
from fincompute.economy.checks import from_table
from fincompute.economy.fixed_point import advance
from fincompute.economy.iterate import RUNNING, Iterate, first_iterate
from fincompute.economy.parameters import Economy
from fincompute.economy.passes import Outcome
from fincompute.economy.problem import Problem, Solver
from fincompute.economy.results import as_dataset, economy_values, pass_history, stack_values
from fincompute.economy.search import Search
from fincompute.economy.solve import batch_size, single_result, solved_values
from fincompute.errors import FincomputeError
from fincompute.jobs.job import Job, Plan, Round
from fincompute.store import Append, JobStore

CPU_BATCH_STEPS = 2**26  # grid points and agents, times periods: a few tenths of a second a pass
MOST_IN_A_GPU_BATCH = 512


def _economies(given: Any) -> Economy | list[Economy]:
    several = isinstance(given, list | tuple) and len(given) > 0
    return [from_table(Economy, table) for table in given] if several else from_table(Economy, given)


def _tables(value: Any) -> Any:
    return [asdict(each) for each in value] if isinstance(value, list) else asdict(value)


EconomyTable = Annotated[Economy, PlainValidator(partial(from_table, Economy)), PlainSerializer(_tables)]
SolverTable = Annotated[Solver, PlainValidator(partial(from_table, Solver)), PlainSerializer(_tables)]


def economies_per_batch(problem: Problem, device: str) -> int:
    """Enough to fill a GPU, or to outweigh a task's cost on a CPU. No result depends on it."""
    if device == "cuda" or (device == "auto" and has_gpu()):
        return min(batch_size(problem), MOST_IN_A_GPU_BATCH)
    return max(1, CPU_BATCH_STEPS // (problem.breadth * problem.solver.periods))


class State(NamedTuple):
    iterate: Iterate
    device: str


class EconomyJob(Job):
    """One economy, or a list of them, solved as by `solve_economy`."""

    kind = "economy"

    economy: Annotated[Economy | list[Economy], PlainValidator(_economies), PlainSerializer(_tables)] = (
        Economy()
    )
    solver: SolverTable = Solver()

    def plan(self) -> Plan:
        problems = self._problems()
        with self.open_store() as store:
            if (result := store.result) is not None:
                return result
            stored = _stored_states(store)
            states = [stored.get(i) or State(first_iterate(each), "") for i, each in enumerate(problems)]

            def combine(batch: list[tuple[int, Problem, Iterate]], found: list[State]) -> None:
                advanced = {i: state for (i, _, _), state in zip(batch, found, strict=True)}
                for i, state in advanced.items():
                    states[i] = state
                if self.store:
                    store.commit(_checkpoint(problems, advanced))

            size = min(economies_per_batch(problem, self.device) for problem in problems)
            while running := [
                (i, problems[i], state.iterate)
                for i, state in enumerate(states)
                if state.iterate.status == RUNNING
            ]:
                batches = [running[start : start + size] for start in range(0, len(running), size)]
                message = _describe_pass([iterate for _, _, iterate in running])
                yield Round(message, partial(_run_pass, self.device), batches, combine)
            if isinstance(self.economy, Economy):
                return store.finish(single_result(problems[0], *states[0]))
            values = [
                economy_values(problem, *state) for problem, state in zip(problems, states, strict=True)
            ]
            return store.finish(as_dataset(problems[0], stack_values(values), ("economy",)))

    def points_per_batch(self) -> int:
        return economies_per_batch(self._problems()[0], self.device)

    @classmethod
    def compute_points(cls, points: Sequence[Self]) -> list[xr.Dataset | FincomputeError]:
        if any(isinstance(point.economy, list) for point in points):
            return super().compute_points(points)
        problems = [point._problems()[0] for point in points]
        return list(map(as_dataset, problems, solved_values(problems, choose_device(points[0].device))))

    def _problems(self) -> list[Problem]:
        economies = self.economy if isinstance(self.economy, list) else [self.economy]
        return [Problem(economy, self.solver) for economy in economies]


def _run_pass(device_name: str, batch: list[tuple[int, Problem, Iterate]]) -> list[State]:
    device, (_, problems, iterates) = choose_device(device_name), zip(*batch, strict=True)
    return [State(iterate, device.label) for iterate in advance(problems, iterates, device, passes=1)]


def _describe_pass(running: Sequence[Iterate]) -> str:
    message = f"Pass {min(len(iterate.history) for iterate in running) + 1}"
    if len(running) > 1:
        message += f" of {len(running):,} economies"
    gaps = [np.abs(iterate.search.residual).max() for iterate in running if iterate.search.started]
    return f"{message}: rule and prices {max(gaps):.0e} apart" if gaps else f"{message}: a new grid"


def _checkpoint(problems: Sequence[Problem], advanced: dict[int, State]) -> dict[str, Append]:
    """A row of `history` for each economy, for people to read, and in `states` what its next pass needs."""
    packed = [_pack(state) for state in advanced.values()]
    latest = [pass_history(problems[i], state.iterate.history[-1:]) for i, state in advanced.items()]
    columns = {name: [row[name][0] for row in latest] for name in ("pass_gap", "pass_points", "pass_agents")}
    columns |= {
        "economy": list(advanced),
        "pass_number": [len(state.iterate.history) for state in advanced.values()],
        "status": [state.iterate.status for state in advanced.values()],
        "state_bytes": list(map(len, packed)),
    }
    return {
        "history": Append(xr.Dataset({name: ("row", column) for name, column in columns.items()}), "row"),
        "states": Append(xr.Dataset({"packed": ("byte", np.frombuffer(b"".join(packed), np.uint8))}), "byte"),
    }


def _stored_states(store: JobStore) -> dict[int, State]:
    """Each economy's latest."""
    if not (history := store.read("history")):
        return {}
    sizes = history["state_bytes"].values
    spans = dict(
        zip(history["economy"].values, map(slice, sizes.cumsum() - sizes, sizes.cumsum()), strict=True)
    )
    return {
        i: _unpack(store.read("states", {"byte": span})["packed"].values.tobytes())
        for i, span in spans.items()
    }


def _pack(state: State) -> bytes:
    arrays = state.iterate._asdict()
    arrays |= arrays.pop("search")._asdict() | arrays.pop("outcome")._asdict()
    np.savez(file := io.BytesIO(), device=state.device, **arrays)
    return file.getvalue()


def _unpack(packed: bytes) -> State:
    arrays = {
        name: array if array.ndim else array.item() for name, array in np.load(io.BytesIO(packed)).items()
    }
    arrays["search"] = Search(*map(arrays.pop, Search._fields))
    arrays["outcome"] = Outcome(*map(arrays.pop, Outcome._fields))
    return State(Iterate(*map(arrays.pop, Iterate._fields)), arrays["device"])
