"""One pass for many economies: the policy under a trial rule, and then the simulation, in two launches."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fincompute.device.choice import Device
from fincompute.device.jit import Array
from fincompute.device.launch import slot_count
from fincompute.economy.agents import place_agents
from fincompute.economy.household import Households, solve_policies
from fincompute.economy.market import Markets, Records, Scratch, simulate
from fincompute.economy.problem import Problem

TEAM_SIZE = 256
ENTRIES_PER_LEDGER = 128
T = TypeVar("T", Households, Markets)


class Trial(NamedTuple):
    """What a pass starts from."""

    problem: Problem
    agents: int
    """None of them means Young's histogram."""
    rule: Array
    wealth: Array
    policy: Array
    mass: Array
    prices: Array
    tolerance: float


class Outcome(NamedTuple):
    """What a pass found. Its `clearing_error` is NaN if it could not be completed."""

    policy: Array
    prices: Array
    constrained: Array
    distribution: Array
    """The share of time and households in each regime, income state and point of the grid."""
    clearing_error: float


def run_passes(trials: Sequence[Trial], device: Device) -> list[Outcome]:
    """The outcome of each trial. Those of one shape share their launches."""
    alike = defaultdict(list)
    for place, trial in enumerate(trials):
        alike[trial.agents, len(trial.rule), trial.policy.shape, len(trial.prices)].append(place)
    outcomes: dict[int, Outcome] = {}
    for places in alike.values():
        outcomes |= dict(zip(places, _launch([trials[place] for place in places], device), strict=True))
    return [outcomes[place] for place in range(len(trials))]


def _launch(trials: Sequence[Trial], device: Device) -> list[Outcome]:
    households = device.put(_stacked([_households(trial) for trial in trials]))
    markets = device.put(_stacked([_markets(trial) for trial in trials]))
    xp, count, agents = device.xp, len(trials), trials[0].agents
    slots, (regimes, states, points) = slot_count(device, count), trials[0].policy.shape

    solved = xp.zeros(count, bool)
    marginals = xp.empty((slots, households.rule.shape[1], regimes, states, points))
    solve_policies(
        device,
        count,
        households,
        marginals,
        xp.empty((slots, 4, points)),
        solved,
        slots=slots,
        team_size=TEAM_SIZE,
    )

    ledgers = 1 if device.kind == "cpu" else min(2 + max(agents, points) // ENTRIES_PER_LEDGER, TEAM_SIZE)
    scratch = Scratch(
        rows=xp.zeros((slots, 4, states, points)),
        ledgers=xp.zeros((slots, ledgers, 2 * points)),
        positions=xp.empty((slots, agents)),
        starts=xp.zeros((slots, states + 1), np.int64),
    )
    records = Records(
        xp.full(markets.prices.shape, np.nan),
        xp.zeros(markets.prices.shape),
        xp.zeros(households.policy.shape),
    )
    weights = xp.full(agents, 1 / max(agents, 1))
    simulate(device, count, households, markets, records, scratch, weights, slots=slots, team_size=TEAM_SIZE)

    policy, prices, solved, records = device.get((households.policy, markets.prices, solved, records))
    errors = np.where(solved, np.abs(records.excess).max(axis=1), np.nan)
    totals = records.distribution.sum(axis=(1, 2, 3), keepdims=True)
    distribution = records.distribution / np.where(totals > 0, totals, 1)
    return list(map(Outcome, policy, prices, records.constrained, distribution, errors))


def _stacked(members: Sequence[T]) -> T:
    return type(members[0])(*map(np.array, zip(*members, strict=True)))


def _households(trial: Trial) -> Households:
    economy: Any = trial.problem.economy
    return Households(
        beta=economy.beta,
        gamma=economy.gamma,
        income=economy.risk.income,
        transition=economy.risk.transition,
        wealth=trial.wealth,
        rule=trial.rule.reshape(trial.problem.rule_shape),
        policy=trial.policy,
        tolerance=np.array(trial.tolerance),
    )


def _markets(trial: Trial) -> Markets:
    problem = trial.problem
    return Markets(
        np.array(problem.solver.seed),
        np.array(problem.burn_in),
        problem.regimes,
        problem.economy.risk.income_transition,
        trial.mass,
        *place_agents(trial.mass, trial.agents),
        trial.prices,
    )
