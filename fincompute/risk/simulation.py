"""One run of trials: a pilot that finds the tail, batches that keep only it, and the positions' parts."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from fincompute.device.choice import Device
from fincompute.device.jit import Array
from fincompute.errors import AccuracyError
from fincompute.risk.book import Book
from fincompute.risk.revaluation import Valuation, losses
from fincompute.risk.scenarios import Draws, Scenarios
from fincompute.risk.slabs import Workspace, as_matrix, map_blocks
from fincompute.risk.strata import PLAIN, exploring, focused
from fincompute.risk.tail import RankedTail, Tail, merge, stratum_sizes

SAMPLE = 2**15
"""So many of the first trials are kept whatever their loss, for the histogram."""
MOST_REGENERATED = 2**15
PILOT_STREAM, PILOT_TRIALS, PILOT_TAIL = 2, (2**11, 2**17), 40
BINS = 120


class Shares(NamedTuple):
    """Weighted means of the positions' losses, a row for each set of weights."""

    mean: Array
    stderr: Array


@dataclass(frozen=True)
class Simulation:
    scenarios: Scenarios
    valuations: tuple[Valuation, ...]
    """One for each horizon. They share the scenarios."""
    trials: int
    draws: Draws
    floors: tuple[float, ...]
    """For each horizon, a loss that is safely below any that the estimates read."""

    @classmethod
    def of(cls, scenarios: Scenarios, book: Book, horizons: tuple[int, ...], trials: int, seed: int) -> Self:
        """A plain run that keeps every trial."""
        valuations = tuple(scenarios.valuation(book, horizon) for horizon in horizons)
        return cls(scenarios, valuations, trials, Draws(seed), (-math.inf,) * len(horizons))

    def after_pilot(
        self, device: Device, levels: tuple[float, ...], reach: float, direction: Array | None
    ) -> Self:
        """With its floors set and, given a direction, its strata."""
        if direction is None and self.trials <= SAMPLE:
            return self
        size = int(np.clip(self.trials // 256, *PILOT_TRIALS))
        strata = PLAIN if direction is None else exploring(direction, size)
        pilot = replace(self, trials=size, draws=Draws(self.draws.seed, PILOT_STREAM, strata))
        tails = [RankedTail(tail, size, strata.probabilities) for tail in pilot.tails(device, range(size))]
        safe = (math.sqrt(reach) + 4 / math.sqrt(size)) ** 2  # eight standard errors of the pilot further in
        # The margin keeps a loss that many trials share, such as a premium, however a device rounds it.
        floors = tuple(tail.quantile(safe) - 1e-4 * np.abs(tail.losses).max() for tail in tails)
        if direction is not None:
            ends = [
                (tail, max(PILOT_TAIL, len(tail.shortfall_weights(level))))
                for tail in tails
                for level in levels
            ]
            strata = focused(
                strata, [(tail.trials[:end], tail.weights[:end]) for tail, end in ends], self.trials
            )
        return replace(
            self, draws=self.draws._replace(strata=strata), floors=floors if safe < 0.9 else self.floors
        )

    def tails(self, device: Device, trials: range) -> list[Tail]:
        """For each horizon, those of the trials that reach its floor or belong to the sample."""
        valuations = device.put(self.valuations)

        def block_tails(workspace: Workspace, block: slice) -> list[Tail]:
            numbers, found = trials[block], []
            shocks = self.scenarios.shocks(workspace, self.draws, workspace.numbered(numbers))
            for valuation, floor in zip(valuations, self.floors, strict=True):
                loss = losses(workspace, valuation, shocks, by_position=False).reshape(-1)[: len(numbers)]
                dropped = loss < floor
                dropped[: max(0, SAMPLE - numbers.start)] = False
                kept = device.xp.flatnonzero(~dropped)
                found.append(device.get(Tail((kept + numbers.start).astype(np.uint32), loss[kept])))
            return found

        blocks = map_blocks(device, block_tails, len(trials), self.scenarios.rows)
        return [merge(each) for each in zip(*blocks, strict=True)]

    def ranked(self, tail: Tail, floor: float, reach: float) -> RankedTail:
        if not np.isfinite(tail.losses).all():
            raise AccuracyError("Some trials' losses overflow. Check the vols, the horizon and the values.")
        needed = math.ceil(reach * self.trials)
        if len(self.draws.strata.probabilities) == 1 and needed < len(tail.losses):
            floor = max(floor, np.partition(tail.losses, -needed)[-needed])
        kept = ~(tail.losses < floor)
        return RankedTail(
            Tail(tail.trials[kept], tail.losses[kept]), self.trials, self.draws.strata.probabilities
        )

    def histogram(self, tail: Tail, worst: float) -> tuple[Array, Array]:
        """Bin centres and densities, from the lowest thousandth of the losses to past `worst`."""
        sample, probabilities = tail.losses[:SAMPLE].astype(np.float64), self.draws.strata.probabilities
        each = probabilities / stratum_sizes(len(sample), len(probabilities))
        weights = np.tile(each, len(sample) // len(each) + 1)[: len(sample)]
        lowest = np.partition(sample, len(sample) // 1000)[len(sample) // 1000]
        span = 1.25 * (worst - lowest) if worst - lowest > 1e-9 * abs(worst) else max(1.0, abs(worst))
        mass, edges = np.histogram(sample, BINS, (lowest, lowest + span), weights=weights)
        return (edges[1:] + edges[:-1]) / 2, mass * BINS / span

    def shares(
        self, device: Device, valuation: Valuation, tail: RankedTail, weightings: list[Array]
    ) -> Shares:
        """The tail's trials are made again from their numbers, so no position's loss is ever stored."""
        trials, weights = _thinned(tail.trials, weightings, self.trials)
        valuation, placed = device.put((valuation, weights))

        def block_sums(workspace: Workspace, block: slice) -> Array:
            shocks = self.scenarios.shocks(workspace, self.draws, workspace.numbered(trials[block]))
            weight = placed[:, block]
            slabs = losses(workspace, valuation, shocks, by_position=True)
            loss = as_matrix(slabs)[:, : weight.shape[1]].astype(np.float64).T
            sums: Array = device.get(device.xp.stack([weight @ loss, weight**2 @ loss, weight**2 @ loss**2]))
            return sums

        rows = max(self.scenarios.rows, len(valuation.stocks.row) + len(valuation.options.row))
        mean, first, second = sum(map_blocks(device, block_sums, len(trials), rows), np.zeros(()))
        variance = second - 2 * mean * first + mean**2 * (weights**2).sum(axis=1, keepdims=True)
        return Shares(mean, np.sqrt(np.maximum(variance, 0)))


def _thinned(trials: Array, weightings: list[Array], total: int) -> tuple[Array, Array]:
    """The trials to make again, and their weights. Of a long tail, only the earliest are."""
    chosen = []
    for weights in weightings:
        used = weights > 0
        chosen.append(np.flatnonzero(used & (trials[: len(used)] < total * MOST_REGENERATED / used.sum())))
    ranks = np.flatnonzero(np.bincount(np.concatenate(chosen)))
    matrix = np.zeros((len(weightings), len(ranks)))
    for row, weights, own in zip(matrix, weightings, chosen, strict=True):
        row[np.searchsorted(ranks, own)] = weights[own] / weights[own].sum()
    return trials[ranks], matrix
