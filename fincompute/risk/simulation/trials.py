"""A simulation's trials, from their numbers to the losses that are kept."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fincompute.device.base import CPU, Device
from fincompute.device.blas import one_blas_thread
from fincompute.device.jit import Array
from fincompute.device.threads import thread_count
from fincompute.risk.book.revaluation import Valuation, portfolio_losses
from fincompute.risk.scenarios.diffusion import DiffusionScenarios
from fincompute.risk.scenarios.draws import Draws
from fincompute.risk.scenarios.historical import HistoricalScenarios
from fincompute.risk.simulation.screen import PROBES, LinearScreen, is_screenable, linear_screen
from fincompute.risk.simulation.selection import SAMPLE, TailSelection, sampled
from fincompute.risk.simulation.tail import Tail, merge
from fincompute.risk.slabs import SlabWorkspace, block_size, map_parts

LOSSES_AT_ONCE = {"cpu": 2**15, "cuda": 2**24}
"""About so many losses wait on the device for the tail to be picked from them."""
FEWEST_SCREENED = 2**15
WIDEST_SCREENED = 0.25
"""A screen does not pay if more than this share of the trials must be computed again."""
FEWEST_WITH_EXACT_SAMPLE = 8 * SAMPLE
"""In a shorter run a CPU's screen leaves the histogram's losses rough, or it would save little."""


class LossSimulation(NamedTuple):
    """Its pilot sets the last three. Until then it is plain, and keeps every trial."""

    scenarios: DiffusionScenarios | HistoricalScenarios
    valuations: tuple[Valuation, ...]
    """One for each horizon. They share the scenarios."""
    trials: int
    reach: float
    """The probability of the tail that the estimates read."""
    direction: Array | None = None
    """For importance sampling: that among the normals in which the book loses."""
    scanned: Array | None = None
    """And the stocks that have options, along whose returns it may lose in other ways."""
    draws: Draws = Draws(seed=0)
    selection: TailSelection = TailSelection()
    screen: LinearScreen | None = None
    """Only a CPU uses it."""

    @property
    def copies(self) -> int:
        """How many trials share one past day, and so are not independent."""
        scenarios = self.scenarios
        return (
            scenarios.copies if isinstance(scenarios, HistoricalScenarios) and scenarios.horizon == 1 else 1
        )

    @property
    def tail_size(self) -> int:
        """How many plain trials make up `reach`."""
        return math.ceil(self.reach * self.trials)

    def with_screen(self, reach: float) -> "LossSimulation":
        """With a screen that passes a tail of this probability, if a CPU would gain by one."""
        scenarios = self.scenarios
        if not (
            isinstance(scenarios, DiffusionScenarios)
            and is_screenable(scenarios, self.valuations, self.trials)
        ):
            return self
        exact = self._losses(SlabWorkspace(CPU), PROBES, range(PROBES))
        with one_blas_thread():
            return self._replace(screen=linear_screen(scenarios, self.valuations, self.draws, reach, exact))

    def tails(self, device: Device, trials: range) -> list[Tail]:
        """For each horizon, those of the trials that are selected.

        Under centres one more follows, which has the trials' probabilities in place of losses.
        """
        block = block_size(device.kind, self.scenarios.rows)
        blocks_at_once = LOSSES_AT_ONCE[device.kind] // (block * len(self.valuations))
        if device.kind == "cpu":  # threads finish together if each has several parts
            blocks_at_once = min(blocks_at_once, len(trials) // (16 * block * thread_count()))
        size = block * max(1, blocks_at_once)
        if device.kind == "cuda" and len(trials) < self.trials:
            block //= 4  # it shares the card's memory with three other batches

        def part_tails(workspace: SlabWorkspace, part: slice) -> list[Tail]:
            select = self.selection.screened if self._screens(device, trials[part]) else self.selection.exact
            if self.screen and device.kind == "cpu":
                return select(device, partial(self._screened_losses, workspace, block), trials[part])
            return select(device, partial(self._losses, workspace, block), trials[part])

        return [merge(each) for each in zip(*map_parts(device, part_tails, len(trials), size), strict=True)]

    def _screens(self, device: Device, trials: range) -> bool:
        return (
            device.kind == "cuda"
            and self.scenarios.gains_from_tf32
            and self.selection.share <= WIDEST_SCREENED
            and len(trials) - sampled(trials) >= FEWEST_SCREENED
        )

    def _screened_losses(self, workspace: SlabWorkspace, block: int, trials: range | Array) -> Array:
        """As `_losses` for the trials that pass the screen, and rough for the others."""
        assert self.screen and isinstance(self.scenarios, DiffusionScenarios) and isinstance(trials, range)
        losses = self.screen.rough_losses(workspace, self.scenarios, self.draws, trials)
        passes = self.screen.passes(losses)
        if self.trials >= FEWEST_WITH_EXACT_SAMPLE:
            passes[: sampled(trials)] = True
        if len(places := np.flatnonzero(passes)):
            losses[:, places] = self._losses(workspace, block, trials.start + places)
        return losses

    def _losses(self, workspace: SlabWorkspace, block: int, trials: range | Array) -> Array:
        """The portfolio's, with a row a horizon, made `block` trials at a time."""
        valuations = workspace.put("valuations", self.valuations)
        numbers = workspace.numbered(trials)
        shape = (len(valuations) + bool(self.draws.centres), len(numbers), 1, workspace.width)
        losses = workspace.array("losses", shape, self.scenarios.dtype)
        slabs = block // workspace.width
        for first in range(0, len(numbers), slabs):
            shocks = self.scenarios.shocks(workspace, self.draws, numbers[first : first + slabs])
            for horizon, valuation in enumerate(valuations):
                portfolio_losses(workspace, valuation, shocks, losses[horizon, first : first + slabs])
            if self.draws.centres and isinstance(self.scenarios, DiffusionScenarios):
                probabilities = self.scenarios.probabilities(workspace, numbers[first : first + slabs])
                losses[-1, first : first + slabs, 0] = probabilities
        return losses.reshape(len(losses), -1)[:, : len(trials)]
