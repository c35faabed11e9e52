"""`simulate_agents` over a whole GPU: many teams share each population, in three launches a period.

Tallies are whole numbers, so the result does not depend on how many teams there are.
"""

import math
from typing import NamedTuple

from fincompute.device.atomics import add_whole
from fincompute.device.jit import Array
from fincompute.device.launch import TeamKernel
from fincompute.device.maths import quotient
from fincompute.device.team import lanes, leads, sync
from fincompute.economy.agents import Part, Population, Shuffles, apply_savings, draw_incomes, shuffle_blocks
from fincompute.economy.clearing import Markets, clear_market, market_of
from fincompute.economy.grid import collect, grid_of
from fincompute.economy.history import MOVE
from fincompute.economy.household import Households, set_to_zero
from fincompute.economy.simulation import Populations, Records, Shocks, moment_of, record, record_histogram

FEWEST_AGENTS = 32_768
AGENTS_PER_PART = 2048
MOST_PARTS = 128


class Relay(NamedTuple):
    """What one launch leaves for the next, by economy."""

    counts: Array
    savings: Array
    surprise: Array
    """The last price over its guess."""


def part_count(agents: int) -> int:
    """How many of a GPU's teams share a population."""
    return min(agents // AGENTS_PER_PART, MOST_PARTS) if agents >= FEWEST_AGENTS else 1


@TeamKernel
def draw_and_tally(
    item: int,
    slot: int,
    parts: int,
    period: int,
    shocks: Shocks,
    populations: Populations,
    totals: Array,
    errors: Array,
    count_scratch: Array,
    shuffle_scratch: Shuffles,
) -> None:
    economy = item // parts
    if math.isnan(errors[economy]):
        return
    counts = count_scratch[slot]
    shuffles = Shuffles(shuffle_scratch.shift[slot], shuffle_scratch.stride[slot], shuffle_scratch.cuts[slot])
    agents = Population(populations.positions[economy], populations.starts[economy])
    drawn = Population(populations.drawn_positions[economy], populations.drawn_starts[economy])
    for e in range(len(counts)):
        set_to_zero(counts[e])
    chances = shocks.income_transition[economy, shocks.timeline[economy, period, MOVE]]
    shuffle_blocks(shocks.seed[economy], period, chances, agents.starts, shuffles)
    draw_incomes(shuffles, agents, drawn, counts, Part(item % parts, parts))
    sync()
    for e in range(len(counts)):
        for j in lanes(counts.shape[1]):
            add_whole(totals[economy, e], j, counts[e, j])


@TeamKernel
def clear_period(
    economy: int,
    slot: int,
    period: int,
    households: Households,
    markets: Markets,
    shocks: Shocks,
    records: Records,
    relay: Relay,
    market_scratch: Array,
) -> None:
    if math.isnan(records.clearing_error[economy]):
        return
    market = market_of(market_scratch[slot])
    collect(relay.counts[economy], market.mass)
    guess = records.aggregates[economy, period]
    now = moment_of(shocks, economy, economy, period, guess * relay.surprise[economy])
    clearing = clear_market(market, households, markets, now)
    record(records, economy, period, clearing)
    if leads():
        relay.surprise[economy] = quotient(clearing.aggregate, guess)
    for e in range(len(market.savings)):
        for j in lanes(market.savings.shape[1]):
            relay.savings[economy, e, j] = market.savings[e, j]
    record_histogram(records, shocks, economy, period, market.mass)


@TeamKernel
def move_agents(
    item: int, _slot: int, parts: int, populations: Populations, wealth: Array, savings: Array, errors: Array
) -> None:
    economy = item // parts
    if math.isnan(errors[economy]):
        return
    agents = Population(populations.positions[economy], populations.starts[economy])
    drawn = Population(populations.drawn_positions[economy], populations.drawn_starts[economy])
    apply_savings(grid_of(wealth[economy]), savings[economy], drawn, agents, Part(item % parts, parts))
