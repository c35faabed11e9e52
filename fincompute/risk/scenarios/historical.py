"""A block's shocks under filtered historical simulation."""

import math
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.device.launch import TeamKernel
from fincompute.device.maths import log
from fincompute.device.philox import WORD_BITS, random_words
from fincompute.device.team import lanes
from fincompute.risk.markets.historical import PastDays
from fincompute.risk.scenarios.draws import Draws
from fincompute.risk.scenarios.replayed_vols import COPIES, ReplayedVols
from fincompute.risk.slabs import SlabWorkspace

LEAST_GROWTH = 1e-12
"""A scaled return can wipe a stock out, but no more."""


class HistoricalScenarios:
    """Over one day, trial t is past day t // `copies`. Over more, it is a path of days drawn at random.

    The stocks' shocks are followed by the vols', if those move.
    """

    dtype = "float64"
    gains_from_tf32 = False

    def __init__(self, days: PastDays, horizon: int, vols: ReplayedVols | None = None) -> None:
        self.days = days if horizon == 1 else days.without_drift()
        self.horizon = horizon
        self.copies = COPIES if vols else 1
        self._vol_moves = vols.moves if vols else np.empty((0, len(days.ratio)), np.float32)
        if horizon > 1:  # as for returns, the window's drift is no forecast
            self._vol_moves = self._vol_moves - self._vol_moves.mean(axis=1, keepdims=True)
        self.rows = len(days.returns) + len(self._vol_moves)
        self.walks = self.rows * horizon

    def shocks(self, workspace: SlabWorkspace, draws: Draws, trials: Array) -> Array:
        slabs = len(trials)
        shocks = workspace.slabs("shocks", slabs, self.rows, np.float64)
        state = ReplayState(
            workspace.array("drawn days", trials.shape, np.uint32),
            workspace.array("drawn copies", trials.shape, np.uint32),
            workspace.array("variances", trials.shape, np.float64),
            workspace.array("ratios", trials.shape, np.float64),
        )
        days = workspace.put("days", self.days)
        vol_moves = workspace.put("vol moves", self._vol_moves)
        which = draws.seed, draws.stream, self.horizon, trials
        workspace.launch(_replay, slabs, *which, days, vol_moves, state, shocks)
        return shocks


class ReplayState(NamedTuple):
    """Each trial's state, with a row a slab."""

    day: Array
    copy: Array
    """Its column of the vols' moves."""
    variance: Array
    ratio: Array


@TeamKernel
def _replay(
    slab: int,
    _slot: int,
    seed: int,
    stream: int,
    steps: int,
    trials: Array,
    days: PastDays,
    vol_moves: Array,
    state: ReplayState,
    out: Array,
) -> None:
    numbers = trials[slab]
    day = state.day[slab]
    copy = state.copy[slab]
    variance = state.variance[slab]
    ratio = state.ratio[slab]
    choices = np.uint64(vol_moves.shape[1])
    is_copied = vol_moves.shape[1] > len(days.ratio)
    for step in range(steps):
        for i in lanes(len(day)):
            drawn = np.uint64(random_words(seed, numbers[i], step, stream)[0]) * choices >> WORD_BITS
            copy[i] = drawn if steps > 1 else min(np.uint64(numbers[i]), choices - np.uint64(1))
            day[i] = copy[i] // np.uint32(COPIES) if is_copied else copy[i]
        for i in lanes(len(day)):
            current = variance[i] if step else 1.0
            ratio[i] = math.sqrt(current) * days.ratio[day[i]]
            variance[i] = current * days.next_variance[day[i]]
        for stock in range(len(days.returns)):
            growth = out[slab, stock]
            own = days.returns[stock]
            for i in lanes(len(day)):
                growth[i] = max((growth[i] if step else 1.0) * (1.0 + ratio[i] * own[day[i]]), LEAST_GROWTH)
        for node in range(len(vol_moves)):
            total = out[slab, len(days.returns) + node]
            moves = vol_moves[node]
            for i in lanes(len(day)):
                total[i] = (total[i] if step else 0.0) + moves[copy[i]]
    for stock in range(len(days.returns)):
        growth = out[slab, stock]
        for i in lanes(len(day)):
            growth[i] = log(growth[i])
