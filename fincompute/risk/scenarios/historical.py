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
from fincompute.risk.slabs import SlabWorkspace

LEAST_GROWTH = 1e-12
"""A scaled return can wipe a stock out, but no more."""


class HistoricalScenarios:
    """Over one day, trial t is past day t. Over more, it is a path of days drawn at random."""

    dtype = "float64"
    gains_from_tf32 = False

    def __init__(self, days: PastDays, horizon: int) -> None:
        self.days = days if horizon == 1 else days.without_drift()
        self.horizon = horizon
        self.rows = len(days.returns)
        self.walks = self.rows * horizon

    def shocks(self, workspace: SlabWorkspace, draws: Draws, trials: Array) -> Array:
        slabs = len(trials)
        shocks = workspace.slabs("shocks", slabs, self.rows, np.float64)
        state = ReplayState(
            workspace.array("drawn days", trials.shape, np.uint32),
            workspace.array("variances", trials.shape, np.float64),
            workspace.array("ratios", trials.shape, np.float64),
        )
        days = workspace.put("days", self.days)
        workspace.launch(_replay, slabs, draws.seed, draws.stream, self.horizon, trials, days, state, shocks)
        return shocks


class ReplayState(NamedTuple):
    """Each trial's state, with a row a slab."""

    day: Array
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
    state: ReplayState,
    out: Array,
) -> None:
    numbers = trials[slab]
    day = state.day[slab]
    variance = state.variance[slab]
    ratio = state.ratio[slab]
    choices = np.uint64(len(days.ratio))
    for step in range(steps):
        for i in lanes(len(day)):
            drawn = np.uint64(random_words(seed, numbers[i], step, stream)[0]) * choices >> WORD_BITS
            day[i] = drawn if steps > 1 else min(np.uint64(numbers[i]), choices - np.uint64(1))
        for i in lanes(len(day)):
            current = variance[i] if step else 1.0
            ratio[i] = math.sqrt(current) * days.ratio[day[i]]
            variance[i] = current * days.next_variance[day[i]]
        for stock in range(len(days.returns)):
            growth = out[slab, stock]
            own = days.returns[stock]
            for i in lanes(len(day)):
                growth[i] = max((growth[i] if step else 1.0) * (1.0 + ratio[i] * own[day[i]]), LEAST_GROWTH)
    for stock in range(len(days.returns)):
        growth = out[slab, stock]
        for i in lanes(len(day)):
            growth[i] = log(growth[i])
