"""A small run before the real one, which finds where the tail starts and where to crowd the trials."""

import math
from collections.abc import Callable

import numpy as np

from fincompute.device.base import Device
from fincompute.risk.scenarios.draws import Draws
from fincompute.risk.scenarios.strata import PLAIN, exploring, focused, stratum_count
from fincompute.risk.simulation.selection import SAMPLE, TailSelection
from fincompute.risk.simulation.tail import RankedTail, Tail
from fincompute.risk.simulation.trials import LossSimulation
from fincompute.risk.simulation.ways import centres_for

PILOT_STREAM = 2
PILOT_TRIALS = (2**11, 2**17)
"""A pilot is a 256th of the run, within these bounds."""
FEWEST_GUIDING = 40
"""At least so many of the pilot's worst trials place the strata."""
MOST_SORTED = 2**22
"""Up to so many trials, a GPU sorts their losses, which spares it a pilot and the wait for that."""


def piloted(
    device: Device,
    simulation: LossSimulation,
    seed: int,
    levels: list[float],
    run_pilot: Callable[[LossSimulation], list[Tail]] | None = None,
) -> LossSimulation:
    """The simulation with this seed, which keeps only its tail and, if it has a direction, has strata.

    The pilot's trials are made on the device, unless `run_pilot` makes them.
    """
    simulation = simulation._replace(draws=Draws(seed))
    direction = simulation.direction
    if direction is None and device.kind == "cpu":
        simulation = simulation.with_screen(_safe_reach(simulation.reach, simulation.trials))
    if direction is None and simulation.trials <= SAMPLE:
        return simulation
    if direction is None and device.kind == "cuda" and simulation.trials <= MOST_SORTED:
        return simulation._replace(selection=TailSelection(share=simulation.reach, rank=simulation.tail_size))

    size = int(np.clip(simulation.trials // 256, *PILOT_TRIALS))
    strata = PLAIN if direction is None else exploring(direction, size)
    pilot = simulation._replace(trials=size, draws=Draws(seed, PILOT_STREAM, strata))
    found = run_pilot(pilot) if run_pilot else pilot.tails(device, range(size))
    tails = [RankedTail(tail, size, strata.probabilities) for tail in found]
    safe_reach = _safe_reach(simulation.reach, size)
    if safe_reach < 0.9:
        # The margin keeps a loss that many trials share, such as a premium, however a device rounds it.
        floors = tuple(float(tail.quantile(safe_reach) - 1e-4 * np.abs(tail.losses).max()) for tail in tails)
        share = safe_reach if direction is None else 1.0
        simulation = simulation._replace(selection=TailSelection(floors, share))
    if direction is None:
        return simulation
    worst = []
    for tail in tails:
        for level in levels:
            count = max(FEWEST_GUIDING, len(tail.shortfall_weights(level)))
            worst.append((tail.trials[:count], tail.weights[:count]))
    count = stratum_count(simulation.trials)
    if simulation.scanned is not None:
        along = focused(strata, worst, count - count // 2)._replace(centred=count // 2)
        if centres := centres_for(simulation, along, tails, levels):
            return simulation._replace(draws=Draws(seed, strata=along, centres=centres))
    return simulation._replace(draws=Draws(seed, strata=focused(strata, worst, count)))


def _safe_reach(reach: float, trials: int) -> float:
    """Eight standard errors further in."""
    return (math.sqrt(reach) + 4 / math.sqrt(trials)) ** 2
