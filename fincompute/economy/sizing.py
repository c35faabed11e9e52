"""How long economies take on each device, and how many go into a batch. No result depends on either."""

import math
from collections.abc import Sequence

from fincompute.core.cutting import tapered_by_time
from fincompute.core.timesheet import Capacity
from fincompute.device.choice import Work
from fincompute.economy.cohort import Specification, group_alike
from fincompute.economy.history import MOST_BLOCKS, SNAPSHOTS
from fincompute.economy.iterate import ROUGH_PERIODS
from fincompute.economy.large_population import part_count
from fincompute.economy.model import MeanWealth

# One core's seconds, over all the passes of a solve.
PERIOD_SECONDS = 8e-6  # the rough stages, for each period
ENTRY_SECONDS = 7e-9  # for each period, and each state and point of the grid
AGENT_SECONDS = 9e-9  # for each period and agent
STATIONARY_SECONDS = 4e-6  # for each state and point of the grid
CAPITAL_SECONDS = 2e-5  # more for each, since the policy settles slowly where wealth is large

TEAM_SLOWDOWN = 2.5
"""One of a GPU's teams against one core. A history is serial, so no batch is done sooner than this."""
CARD_SPEEDUP = 55
"""A full card against one core."""
LAUNCHES_SECONDS = 3e-4
"""For each period of a population that is split into parts."""

BATCH_NUMBERS = 2**26  # about what the economies of one launch may hold together
MOST_IN_A_CPU_BATCH = 64
FEWEST_IN_A_GPU_BATCH = 64
MOST_IN_A_GPU_BATCH = 512


def work_of(specifications: Sequence[Specification], copies: float = 1) -> Work:
    """Solving so many copies of each, all at once."""
    total = 0.0
    longest = 0.0
    longest_on_gpu = 0.0
    for places in group_alike(specifications):
        seconds, on_gpu = _seconds_alone(specifications[places[0]])
        total += copies * len(places) * seconds
        longest = max(longest, seconds)
        longest_on_gpu = max(longest_on_gpu, on_gpu)
    return Work(total, total / longest, longest_on_gpu + total / CARD_SPEEDUP)


def _seconds_alone(specification: Specification) -> tuple[float, float]:
    """On a core, and on a GPU."""
    economy, solver = specification
    entries = economy.risk.income.size * solver.wealth_points
    is_capital = isinstance(economy.aggregate, MeanWealth)
    for_policy = CAPITAL_SECONDS * entries * is_capital
    if len(economy.risk.income) == 1:
        seconds = for_policy + STATIONARY_SECONDS * entries
        return seconds, TEAM_SLOWDOWN * seconds
    agents = solver.agents if solver.method == "agents" else 0
    rough_periods = min(solver.periods, ROUGH_PERIODS) if is_capital else solver.periods
    for_grid = for_policy + rough_periods * PERIOD_SECONDS + solver.periods * ENTRY_SECONDS * entries
    for_agents = solver.periods * AGENT_SECONDS * agents
    agents_on_gpu = (
        solver.periods * LAUNCHES_SECONDS if part_count(agents) > 1 else TEAM_SLOWDOWN * for_agents
    )
    return for_grid + for_agents, TEAM_SLOWDOWN * for_grid + agents_on_gpu


def batch_size(specification: Specification, left: int, count: int, workers: Capacity) -> int:
    """How many such economies go into the next batch, when so many of `count` are left.

    However few there are, each GPU or core gets some.
    """
    if workers.gpus:  # a few take a GPU as long as dozens do
        fewest = min(FEWEST_IN_A_GPU_BATCH, count // workers.gpus)
        size = min(max(math.ceil(count / workers.gpu_slots), fewest), MOST_IN_A_GPU_BATCH)
    else:
        seconds, _ = _seconds_alone(specification)
        share = math.ceil(count / workers.slots)
        size = min(tapered_by_time(left, workers.slots, seconds), share, MOST_IN_A_CPU_BATCH)
    return min(size, most_together(specification))


def most_together(specification: Specification) -> int:
    """How many such economies fit in the memory of one launch."""
    solver = specification.solver
    bins = (MOST_BLOCKS + SNAPSHOTS // 2) * specification.economy.risk.income.size * solver.wealth_points
    numbers_held = (
        specification.breadth + bins + solver.periods * (8 + solver.sample_agents) + solver.max_passes
    )
    return max(1, BATCH_NUMBERS // numbers_held)
