"""The simulation: each period incomes change, the market clears, and wealth moves on.

Each economy has one team, which runs all of its periods. `large_population.py` shares one among many.
"""

import math
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array, formula, on_gpu, routine, summation
from fincompute.device.launch import TeamKernel
from fincompute.device.maths import quotient
from fincompute.device.team import lanes, leads, sync, team_sum
from fincompute.economy.agents import Part, Population, Shuffles, apply_savings, draw_incomes, shuffle_blocks
from fincompute.economy.clearing import Clearing, Market, Markets, Moment, clear_market, market_of
from fincompute.economy.grid import POPULATION, WealthGrid, collect, grid_of, position_of, split, tally
from fincompute.economy.history import BIN, MOVE, REGIME, SNAPSHOT
from fincompute.economy.household import Households, add_scaled, set_to_zero

MOST_STEPS_TO_REST = 200_000


class Shocks(NamedTuple):
    """What befalls a batch of simulations, along the first axis of each array."""

    seed: Array
    timeline: Array
    weights: Array
    forecasts: Array
    """The state in each period, where that is the forecast price."""
    income_transition: Array
    """For each economy and each of the timeline's moves."""


class Records(NamedTuple):
    """What a batch of simulations writes. With one regime they have one period."""

    aggregates: Array
    """Guesses going in, and what clears the market coming out."""
    constrained: Array
    bins: Array
    """The weighted sum of the histograms in each of the timeline's bins."""
    clearing_error: Array
    """The largest excess demand so far. NaN marks a pass that has failed, and ends it."""


class SimulationScratch(NamedTuple):
    """A team's own arrays."""

    counts: Array
    """Tallies, shaped like the histogram."""
    market: Array
    """The arrays of a `Market`, stacked."""


class Populations(NamedTuple):
    """Each economy's agents, as two `Population`s that they move between."""

    positions: Array
    starts: Array
    drawn_positions: Array
    drawn_starts: Array


@formula
def record(records: Records, economy: int, period: int, clearing: Clearing) -> None:
    if leads():
        records.aggregates[economy, period] = clearing.aggregate
        records.constrained[economy, period] = clearing.constrained
        if not abs(clearing.excess) <= records.clearing_error[economy]:
            records.clearing_error[economy] = abs(clearing.excess)


@formula
def record_histogram(records: Records, shocks: Shocks, economy: int, period: int, mass: Array) -> None:
    weight = shocks.weights[economy, period]
    snapshot = shocks.timeline[economy, period, SNAPSHOT]
    for e in range(len(mass) if weight > 0 else 0):
        add_scaled(records.bins[economy, shocks.timeline[economy, period, BIN], e], weight, mass[e])
        if snapshot:
            add_scaled(records.bins[economy, snapshot, e], 1.0, mass[e])


@formula
def moment_of(shocks: Shocks, item: int, economy: int, period: int, guess: float) -> Moment:
    return Moment(economy, int(shocks.timeline[item, period, REGIME]), shocks.forecasts[item, period], guess)


@routine
def _mix_incomes(chances: Array, counts: Array, market: Market) -> None:
    """The histogram after the income shocks, from the tallies before them."""
    sync()
    before = market.knots  # which is free until the market opens
    collect(counts, before)
    for state in range(len(counts)):
        set_to_zero(market.mass[state])
        for origin in range(len(counts)):
            add_scaled(market.mass[state], chances[origin, state], before[origin])


@routine
def _tally_each_afresh(grid: WealthGrid, _wealth: Array, savings: Array, mass: Array, counts: Array) -> None:
    for j in lanes(len(mass)):
        tally(counts, position_of(grid, savings[j]), mass[j])


@on_gpu(_tally_each_afresh)
@routine
def _tally_savings(_grid: WealthGrid, wealth: Array, savings: Array, mass: Array, counts: Array) -> None:
    """Savings all but rise with wealth, so each one's cell is a step or two from the last."""
    cell = np.uint32(0)
    last = len(wealth) - 2
    for j in range(len(mass)):
        saved = savings[j]
        while cell < last and wealth[cell + 1] <= saved:
            cell = np.uint32(cell + 1)
        while cell > 0 and saved < wealth[cell]:
            cell = np.uint32(cell - 1)
        fraction = quotient(saved - wealth[cell], wealth[cell + 1] - wealth[cell])
        split(counts, cell, fraction, mass[j])  # type: ignore[arg-type]


@summation
def _distance_moved(mass: Array, before: Array) -> float:
    """The total change from `before`, which then takes the new values."""
    share = 0.0
    for e in range(len(mass)):
        new = mass[e]
        old = before[e]
        for j in lanes(len(new)):
            share += abs(new[j] - old[j])
            old[j] = new[j]
    return team_sum(share)


@formula
def _is_at_rest(distance: float, ratio: float, tolerance: float) -> bool:
    """A slow drift shows in the aggregate, long after the histogram's fine detail has stopped mattering."""
    return distance * (1 / 3) + 100 * abs(ratio - 1) < tolerance


@TeamKernel
def simulate_histogram(
    item: int,
    slot: int,
    households: Households,
    markets: Markets,
    shocks: Shocks,
    records: Records,
    start: Array,
    scratch: SimulationScratch,
) -> None:
    """Young's histogram, from `start`. A single period repeats until it is at rest.

    Each economy may have several simulations, which follow one another in the batch.
    """
    if math.isnan(records.clearing_error[item]):
        return
    economy = int(np.uint32(item) // (np.uint32(len(start)) // np.uint32(len(households.gamma))))
    counts = scratch.counts[slot]
    market = market_of(scratch.market[slot])
    wealth = households.wealth[economy]
    grid = grid_of(wealth)
    for e in range(len(counts)):
        for j in lanes(counts.shape[1]):
            counts[e, j] = np.int64(start[item, e, j] * POPULATION)
    periods = records.aggregates.shape[1]
    surprise = 1.0  # the last price over its guess, which tends to persist
    for period in range(periods):
        chances = shocks.income_transition[economy, shocks.timeline[item, period, MOVE]]
        guess = records.aggregates[item, period]
        clearing = Clearing(guess * surprise, 0.0, 0.0)
        for _ in range(MOST_STEPS_TO_REST):
            before = clearing.aggregate
            _mix_incomes(chances, counts, market)
            clearing = clear_market(
                market, households, markets, moment_of(shocks, item, economy, period, before)
            )
            if math.isnan(clearing.excess):
                break
            for e in range(len(counts)):
                _tally_savings(grid, wealth, market.savings[e], market.mass[e], counts[e])
            if periods > 1:
                break
            distance = _distance_moved(market.mass, records.bins[item, 0])
            if _is_at_rest(distance, quotient(clearing.aggregate, before), households.tolerance[economy]):
                break
        else:
            clearing = Clearing(clearing.aggregate, math.nan, math.nan)
        record(records, item, period, clearing)
        if math.isnan(clearing.excess):
            return
        if periods > 1:
            record_histogram(records, shocks, item, period, market.mass)
        surprise = quotient(clearing.aggregate, guess)


@TeamKernel
def simulate_agents(
    economy: int,
    slot: int,
    households: Households,
    markets: Markets,
    shocks: Shocks,
    records: Records,
    populations: Populations,
    scratch: SimulationScratch,
    shuffle_scratch: Shuffles,
) -> None:
    if math.isnan(records.clearing_error[economy]):
        return
    counts = scratch.counts[slot]
    market = market_of(scratch.market[slot])
    shuffles = Shuffles(shuffle_scratch.shift[slot], shuffle_scratch.stride[slot], shuffle_scratch.cuts[slot])
    agents = Population(populations.positions[economy], populations.starts[economy])
    drawn = Population(populations.drawn_positions[economy], populations.drawn_starts[economy])
    everyone = Part(0, 1)
    grid = grid_of(households.wealth[economy])
    for e in range(len(counts)):
        set_to_zero(counts[e])
    surprise = 1.0
    for period in range(records.aggregates.shape[1]):
        chances = shocks.income_transition[economy, shocks.timeline[economy, period, MOVE]]
        shuffle_blocks(shocks.seed[economy], period, chances, agents.starts, shuffles)
        draw_incomes(shuffles, agents, drawn, counts, everyone)
        sync()
        collect(counts, market.mass)
        guess = records.aggregates[economy, period]
        now = moment_of(shocks, economy, economy, period, guess * surprise)
        clearing = clear_market(market, households, markets, now)
        record(records, economy, period, clearing)
        if math.isnan(clearing.excess):
            return
        apply_savings(grid, market.savings, drawn, agents, everyone)
        record_histogram(records, shocks, economy, period, market.mass)
        surprise = quotient(clearing.aggregate, guess)
