"""The history of regimes that a simulation follows, and how its periods count towards the long run.

A sample has too many recessions or too few, and too many switches or too few. The regimes' chain says how
many there are in the long run, so periods are weighted to agree with it. Each of a few blocks of periods is
weighted by itself, and the spread between the blocks gives a moment's standard error.
"""

from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, cpu_kernel
from fincompute.economy.markov import walk

# A timeline's columns.
REGIME = 0
MOVE = 1
"""The last regime and this one, as one number."""
BIN = 2
"""Which sum of histograms the period is added to: one for each block and regime."""
SNAPSHOT = 3
"""A further bin that holds this period alone, or else 0."""

MOST_BLOCKS = 10
SHORTEST_BLOCK = 25
SNAPSHOTS = 8
MEMORIES = (3, 10, 40, 160)  # in periods: how long the running means of the regime remember
MEMORIES_IN_A_BLOCK = 10
RIDGE = 0.01
LEAST_WEIGHT = 0.05  # of the mean


class History(NamedTuple):
    """By economy and period. With one regime there is one period, which repeats."""

    burn_in: int
    regimes: Array
    """The regime before the first period, and then that of each period."""
    timeline: Array
    weights: Array
    """They sum to one, and are zero in the burn-in."""

    @property
    def periods(self) -> int:
        return int(self.weights.shape[1])

    @property
    def blocks(self) -> int:
        return min(max((self.periods - self.burn_in) // SHORTEST_BLOCK, 1), MOST_BLOCKS)

    @property
    def snapshots(self) -> Array:
        """The periods whose histograms are kept, for the Euler errors."""
        kept = self.periods - self.burn_in
        count = min(SNAPSHOTS, kept)
        return np.asarray(self.burn_in + (2 * np.arange(count) + 1) * kept // (2 * count))

    def sums(self, values: Array, column: int, size: int) -> Array:
        """Of each economy's series after the burn-in, by a column of the timeline that has so many values."""
        sums = np.zeros((len(values), size))
        _add_up(self.timeline, column, self.burn_in, np.ascontiguousarray(values), sums)
        return sums

    def look_up(self, table: Array, column: int) -> Array:
        """For each period, its economy's entry for its value in that column."""
        rows = np.arange(0, table.size, table.size // len(table))[:, None]
        return np.asarray(table.take(self.timeline[..., column] + rows))

    def shortened(self, periods: int) -> "History":
        """Its start, with even weights, in one block."""
        burn_in = periods * self.burn_in // self.periods
        timeline = self.timeline[:, :periods].copy()
        timeline[..., BIN] = timeline[..., REGIME]
        timeline[..., SNAPSHOT] = 0
        weights = np.zeros(timeline.shape[:2])
        weights[:, burn_in:] = 1 / (periods - burn_in)
        return History(burn_in, self.regimes[:, : periods + 1].copy(), timeline, weights)


def uniform_draws(seeds: Array, count: int, *stream: int) -> tuple[Array, Array]:
    """A row of draws for each distinct seed, and which row is each seed's."""
    rows = {seed: row for row, seed in enumerate(dict.fromkeys(seeds.tolist()))}
    draws = np.empty((len(rows), count))
    for seed, row in rows.items():
        np.random.default_rng([seed, *stream]).random(out=draws[row])
    return draws, np.array([rows[seed] for seed in seeds.tolist()])


def draw_history(chances: Array, shares: Array, seeds: Array, periods: int, burn_in: int) -> History:
    """From the regimes' chances and long-run shares. Each starts in its commonest regime."""
    count, size = shares.shape
    if size == 1:
        return History(
            0, np.zeros((count, 2), np.uint16), np.zeros((count, 1, 4), np.uint16), np.ones((count, 1))
        )
    # Most economies of a batch share their history.
    keys = np.column_stack(
        [seeds.astype(np.int64), chances.reshape(count, -1).view(np.int64), shares.view(np.int64)]
    )
    _, distinct, rows = np.unique(
        keys.view(f"V{keys.strides[0]}")[:, 0], return_index=True, return_inverse=True
    )
    chances = chances[distinct]
    shares = shares[distinct]

    regimes = np.empty((len(distinct), periods + 1), np.uint16)
    regimes[:, 0] = shares.argmax(axis=1)
    walk(chances, *uniform_draws(seeds[distinct], periods), regimes)
    timeline = np.zeros((len(distinct), periods, 4), np.uint16)
    history = History(burn_in, regimes, timeline, np.zeros(timeline.shape[:2]))
    block = np.arange(periods - burn_in) * history.blocks // (periods - burn_in)
    timeline[..., REGIME] = regimes[:, 1:]
    timeline[..., MOVE] = regimes[:, :-1] * size + regimes[:, 1:]
    timeline[:, burn_in:, BIN] = block * size + regimes[:, 1 + burn_in :]
    timeline[:, history.snapshots, SNAPSHOT] = history.blocks * size + np.arange(len(history.snapshots))
    weights = history.weights
    weights[:, burn_in:] = _weights(history, block, chances, shares)
    weights *= history.look_up(shares / np.maximum(history.sums(weights, REGIME, size), 1e-300), REGIME)
    return History(burn_in, regimes[rows], timeline[rows], weights[rows])


def _weights(history: History, block: Array, chances: Array, shares: Array) -> Array:
    """Near even, and such that in each block some series have their long-run means.

    These are the regime's number, the last one's, whether they differ, and running means of the number.
    """
    count, size = shares.shape
    numbers = history.regimes - (shares * np.arange(size)).sum(axis=1, keepdims=True)
    staying = (shares * chances.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)
    memories = [each for each in MEMORIES if each * MEMORIES_IN_A_BLOCK * history.blocks <= len(block)]
    controls = np.empty((count, 3 + len(memories), history.periods))
    controls[:, 0] = numbers[:, 1:]
    controls[:, 1] = numbers[:, :-1]
    controls[:, 2] = (history.regimes[:, 1:] == history.regimes[:, :-1]) - staying
    _running_means(np.array(memories, float), controls)
    controls = controls[..., history.burn_in :]
    controls /= np.maximum(np.sqrt((controls**2).mean(axis=2, keepdims=True)), 1e-12)

    weights = np.empty((count, len(block)))
    starts = block.searchsorted(np.arange(history.blocks + 1))
    for within in map(slice, starts[:-1], starts[1:]):
        means = controls[..., within].mean(axis=2, keepdims=True)
        deviations = controls[..., within] - means
        covariance = np.einsum("nit,njt->nij", deviations, deviations) / deviations.shape[2]
        tilts = np.linalg.solve(covariance + RIDGE * np.eye(means.shape[1]), means)
        weights[:, within] = np.maximum(1 - (tilts * deviations).sum(axis=1), LEAST_WEIGHT)
    return weights


@cpu_kernel
def _running_means(memories: Array, controls: Array) -> None:
    """Of the first series, into those after the third."""
    for row in range(len(controls)):
        for place in range(len(memories)):
            mean = 0.0
            for period in range(controls.shape[2]):
                mean += (controls[row, 0, period] - mean) / memories[place]
                controls[row, 3 + place, period] = mean


@cpu_kernel
def _add_up(timeline: Array, column: int, first: int, values: Array, sums: Array) -> None:
    for row in range(len(sums)):
        for period in range(first, values.shape[1]):
            sums[row, timeline[row, period, column]] += values[row, period]
