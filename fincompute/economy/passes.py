"""One pass for a batch of economies: the policy under a trial rule, and then the simulation."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fincompute.device.base import Device
from fincompute.device.jit import Array
from fincompute.device.launch import slot_count
from fincompute.economy.agents import Shuffles, place_agents
from fincompute.economy.clearing import Market, Markets
from fincompute.economy.cohort import Cohort
from fincompute.economy.history import BIN, MOVE, REGIME, SNAPSHOTS
from fincompute.economy.household import (
    MOST_ITERATIONS,
    POLICY_ROWS,
    Households,
    Outlook,
    PolicyScratch,
    solve_policies,
)
from fincompute.economy.large_population import Relay, clear_period, draw_and_tally, move_agents, part_count
from fincompute.economy.nodes import Law, look_ahead
from fincompute.economy.rules import Beliefs
from fincompute.economy.simulation import (
    Populations,
    Records,
    Shocks,
    SimulationScratch,
    simulate_agents,
    simulate_histogram,
)


class Trials(NamedTuple):
    """What a pass starts from, by economy. Its policy and aggregates may be overwritten."""

    agents: int
    """Zero means Young's histogram."""
    beliefs: Beliefs
    wealth: Array
    policy: Array
    mass: Array
    aggregates: Array
    tolerance: Array


class Outcomes(NamedTuple):
    """What a pass found, by economy. `clearing_error` is NaN where it could not be completed."""

    policy: Array
    aggregates: Array
    constrained: Array
    distribution: Array
    """The long-run share of households in each regime, income state and point of the grid."""
    clearing_error: Array


class Simulations(NamedTuple):
    """The arguments that every simulator takes first, on the device."""

    households: Households
    markets: Markets
    shocks: Shocks
    records: Records


class Journeys(NamedTuple):
    """Simulations along any regimes, by simulation and period. Each economy's follow one another."""

    regimes: Array
    moves: Array
    """Which of the economy's `income_transition`s leads into the period."""
    forecasts: Array
    guesses: Array
    start: Array


def markets_of(cohort: Cohort, beliefs: Beliefs) -> Markets:
    return Markets(cohort.predetermined, cohort.table, cohort.origin, beliefs.nodes)


def outlook_of(cohort: Cohort, law: Law, markets: Markets) -> Outlook:
    count, regimes, _, columns, _ = markets.table.shape
    budgets = np.empty((count, regimes, cohort.nodes, columns))
    weights = np.empty((count, regimes, cohort.nodes, regimes, cohort.nodes))
    look_ahead(law, markets.nodes, markets.table, markets.origin, budgets, weights)
    return Outlook(MOST_ITERATIONS, cohort.beta, cohort.risk.transition, budgets, weights)


def run_pass(cohort: Cohort, trials: Trials, device: Device) -> tuple[Outcomes, Array]:
    """Also gives the histograms in the history's bins."""
    xp = device.xp
    history = cohort.history
    count, regimes, _, states, points = trials.policy.shape
    markets = markets_of(cohort, trials.beliefs)
    outlook = outlook_of(cohort, trials.beliefs.law, markets)
    forecasts = np.ascontiguousarray(trials.beliefs.states[:, 1:])
    moves = cohort.risk.income_transition.reshape(count, -1, states, states)
    households = Households(cohort.gamma, trials.wealth, trials.policy, trials.tolerance)
    shocks = Shocks(cohort.seed, history.timeline, history.weights, forecasts, moves)
    households, markets, shocks, outlook = device.put((households, markets, shocks, outlook))
    in_blocks = history.blocks * regimes
    records = Records(
        aggregates=device.put(trials.aggregates),
        constrained=xp.empty(trials.aggregates.shape),
        bins=xp.zeros((count, in_blocks + (regimes > 1) * SNAPSHOTS, states, points)),
        clearing_error=xp.zeros(count),
    )
    iterate_policies(device, households, outlook, records.clearing_error)

    simulations = Simulations(households, markets, shocks, records)
    if not trials.agents:
        _simulate_histogram(device, simulations, device.put(trials.mass))
    elif device.kind == "cuda" and part_count(trials.agents) > 1:
        _simulate_in_parts(device, simulations, _populations(device, trials))
    else:
        _simulate_agents(device, simulations, _populations(device, trials))

    policy, records = device.get((households.policy, records))
    distribution = records.bins[:, :in_blocks].reshape(count, -1, regimes, states, points).sum(axis=1)
    return Outcomes(
        policy, records.aggregates, records.constrained, distribution, records.clearing_error
    ), records.bins


def follow(
    device: Device, households: Households, markets: Markets, chances: Array, journeys: Journeys, keeps: bool
) -> Records:
    """Young's histogram along journeys of two periods or more. If it `keeps` them, each period is a bin."""
    count, periods = journeys.regimes.shape
    timeline = np.zeros((count, periods, 4), np.uint16)
    timeline[..., REGIME] = journeys.regimes
    timeline[..., MOVE] = journeys.moves
    timeline[..., BIN] = keeps * np.arange(periods)
    forecasts = np.ascontiguousarray(journeys.forecasts)
    shocks = Shocks(
        np.zeros(count, np.int64), timeline, np.full((count, periods), float(keeps)), forecasts, chances
    )
    bins = np.zeros((count, periods if keeps else 0, *journeys.start.shape[1:]))
    records = Records(journeys.guesses.copy(), np.empty((count, periods)), bins, np.zeros(count))
    simulations = device.put(Simulations(households, markets, shocks, records))
    _simulate_histogram(device, simulations, device.put(np.ascontiguousarray(journeys.start)))
    return device.get(simulations.records)


def with_no_move(income_transition: Array) -> Array:
    """Each economy's moves, flattened, and last the one that leaves a journey's start as it is."""
    count, _, _, states, _ = income_transition.shape
    still = np.broadcast_to(np.eye(states), (count, 1, states, states))
    return np.concatenate([income_transition.reshape(count, -1, states, states), still], axis=1)


def _teams(length: int) -> dict[str, int]:
    """The shape of a GPU's launch for rows of this length. More resident teams would spill registers."""
    if length > 128:
        return {"team_size": 256, "resident": 2}
    return {"team_size": 32 if length <= 32 else 64, "resident": 8}


def iterate_policies(device: Device, households: Households, outlook: Outlook, errors: Array) -> None:
    """In place, on arrays that are on the device."""
    count, *shape = households.policy.shape
    states, points = shape[2:]
    slots = slot_count(device, count)
    scratch = PolicyScratch(
        rows=device.shared_scratch(slots, (POLICY_ROWS, points)),
        expected=device.shared_scratch(slots, (states, points)),
        log_marginals=device.shared_scratch(slots, tuple(shape)),
    )
    solve_policies(device, count, households, outlook, scratch, errors, slots=slots, **_teams(points))


def _scratch(device: Device, slots: int, states: int, points: int) -> SimulationScratch:
    return SimulationScratch(
        counts=device.shared_scratch(slots, (states, points), np.int64),
        market=device.shared_scratch(slots, (len(Market._fields), states, points)),
    )


def _shuffle_scratch(device: Device, slots: int, states: int) -> Shuffles:
    return Shuffles(
        shift=device.shared_scratch(slots, (states,), np.int64),
        stride=device.shared_scratch(slots, (states,), np.int64),
        cuts=device.shared_scratch(slots, (states, states + 1), np.int64),
    )


def _populations(device: Device, trials: Trials) -> Populations:
    positions, starts = device.put(place_agents(trials.mass, trials.agents))
    return Populations(
        positions, starts, device.xp.empty(positions.shape), device.xp.zeros(starts.shape, np.int64)
    )


def _simulate_histogram(device: Device, simulations: Simulations, mass: Array) -> None:
    count, states, points = mass.shape
    slots = slot_count(device, count)
    scratch = _scratch(device, slots, states, points)
    simulate_histogram(device, count, *simulations, mass, scratch, slots=slots, **_teams(points))


def _simulate_agents(device: Device, simulations: Simulations, populations: Populations) -> None:
    count, _, _, states, points = simulations.households.policy.shape
    slots = slot_count(device, count)
    scratch = _scratch(device, slots, states, points)
    shuffles = _shuffle_scratch(device, slots, states)
    teams = _teams(max(points, populations.positions.shape[1]))
    simulate_agents(device, count, *simulations, populations, scratch, shuffles, slots=slots, **teams)


def _simulate_in_parts(device: Device, simulations: Simulations, populations: Populations) -> None:
    households, markets, shocks, records = simulations
    count, _, _, states, points = households.policy.shape
    agents = populations.positions.shape[1]
    parts = part_count(agents)
    slots = slot_count(device, count * parts)
    scratch = _scratch(device, slots, states, points)
    shuffles = _shuffle_scratch(device, slots, states)
    relay = Relay(
        counts=device.xp.zeros((count, states, points), np.int64),
        savings=device.xp.empty((count, states, points)),
        surprise=device.xp.ones(count),
    )
    errors = records.clearing_error
    teams = _teams(max(points, agents))
    draw = partial(draw_and_tally, device, count * parts, parts, slots=slots, **teams)
    clear = partial(clear_period, device, count, slots=min(slots, count), **teams)
    move = partial(move_agents, device, count * parts, parts, slots=slots, **teams)
    for period in range(records.aggregates.shape[1]):
        draw(period, shocks, populations, relay.counts, errors, scratch.counts, shuffles)
        clear(period, households, markets, shocks, records, relay, scratch.market)
        move(populations, households.wealth, relay.savings, errors)
