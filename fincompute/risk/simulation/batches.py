"""Cutting simulations into batches, and ranking the tails that come back. Any cut gives the same answer."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np

from fincompute.core.cutting import Cut, tapered
from fincompute.core.errors import AccuracyError
from fincompute.core.timesheet import Capacity
from fincompute.device.base import Device
from fincompute.device.choice import choose_device
from fincompute.device.jit import Array
from fincompute.risk.simulation.tail import RankedTail, Tail, merge, stratum_sizes
from fincompute.risk.simulation.trials import LossSimulation

BATCH_WALKS = (2**26, 2**29)
"""The least and the most of a batch. The least takes a third of a second on a core."""
GPU_BATCH_WALKS = (2**30, 2**35)
FEWEST_WALKS = 16
"""A trial costs at least as much as this many walks, however few its stocks."""
FEWEST_TRIALS = 1024
SCREEN_GAIN = 4
"""About how many times faster a CPU is with a screen."""


class TrialBatch(NamedTuple):
    simulation: int
    trials: range


class BatchTails(NamedTuple):
    tails: list[Tail]
    """As `LossSimulation.tails` gives them."""
    device: str


Finished: TypeAlias = list[tuple[TrialBatch, BatchTails]]


class HorizonLosses(NamedTuple):
    """All that one horizon's trials left."""

    simulation: LossSimulation
    horizon: int
    """Its place among the simulation's."""
    kept: Tail
    """In the order of their numbers."""
    worst: RankedTail
    probabilities: Array | None = None
    """Those of the kept trials, if they differ within a stratum."""

    def sample_weights(self, count: int) -> Array:
        """The probability that each of the first so many trials stands for among them."""
        of_strata = self.simulation.draws.strata.probabilities
        strata = np.arange(count) % len(of_strata)
        probabilities = of_strata[strata] if self.probabilities is None else self.probabilities[:count]
        weights: Array = probabilities / stratum_sizes(count, len(of_strata))[strata]
        return weights


def cut_batches(
    simulations: Sequence[LossSimulation], workers: Callable[[], Capacity], done: int = 0
) -> Cut[TrialBatch]:
    """Of the simulations' trials, end to end, after the first so many."""
    starts = [0, *accumulate(each.trials for each in simulations)]

    def batch_of(items: range) -> TrialBatch:
        index = bisect_right(starts, items.start) - 1
        trials = range(simulations[index].trials)
        return TrialBatch(index, trials[items.start - starts[index] : items.stop - starts[index]])

    def size_of(left: range) -> int:
        index, trials = batch_of(left)
        present = workers()
        bounds = GPU_BATCH_WALKS if present.gpus else BATCH_WALKS
        gain = SCREEN_GAIN if simulations[index].screen and not present.gpus else 1
        least, most = (
            max(FEWEST_TRIALS, gain * walks // _walks_per_trial(simulations[index])) for walks in bounds
        )
        return min(len(trials), tapered(len(left), present.slots, least, most))

    return Cut(range(done, starts[-1]), size_of, batch_of)


def _walks_per_trial(simulation: LossSimulation) -> int:
    return max(FEWEST_WALKS, simulation.scenarios.walks, simulation.valuations[0].positions)


def simulate_batch(device_name: str, simulations: Sequence[LossSimulation], batch: TrialBatch) -> BatchTails:
    device = choose_device(device_name)
    return BatchTails(simulations[batch.simulation].tails(device, batch.trials), device.label)


def simulate_whole(device: Device, simulations: Sequence[LossSimulation]) -> Finished:
    """Each simulation as one batch."""
    batches = [TrialBatch(index, range(each.trials)) for index, each in enumerate(simulations)]
    return [(batch, simulate_batch(device.kind, simulations, batch)) for batch in batches]


def rank_losses(simulations: Sequence[LossSimulation], finished: Finished) -> Iterator[HorizonLosses]:
    """For each horizon, in the order of the settings."""
    for index, simulation in enumerate(simulations):
        floors = simulation.selection.floors or [-np.inf] * len(simulation.valuations)
        parts = [found.tails for batch, found in finished if batch.simulation == index]
        own = merge([tails[-1] for tails in parts]).losses if simulation.draws.centres else None
        for horizon, floor in enumerate(floors):
            kept = merge([tails[horizon] for tails in parts])
            yield HorizonLosses(simulation, horizon, kept, _ranked(simulation, kept, floor, own), own)


def _ranked(simulation: LossSimulation, kept: Tail, floor: float, own: Array | None) -> RankedTail:
    """Only above the floor was every trial kept."""
    if not np.isfinite(kept.losses).all():
        raise AccuracyError("Some trials' losses overflow. Check the vols, the horizon and the values.")
    probabilities = simulation.draws.strata.probabilities
    size = simulation.tail_size
    if len(probabilities) == 1 and size < len(kept.losses):
        floor = max(floor, np.partition(kept.losses, -size)[-size])
    worst = np.flatnonzero(kept.losses >= floor)
    tail = Tail(kept.trials[worst], kept.losses[worst])
    return RankedTail(tail, simulation.trials, probabilities, None if own is None else own[worst])
