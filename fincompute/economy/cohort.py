"""Economies that can share their launches, as arrays, with the draws that every pass of theirs shares."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.economy.budgets import (
    CELLS,
    INCOME,
    REACH,
    SUPPLY,
    evaluate,
    fit_table,
    lowest_aggregates,
    table_points,
)
from fincompute.economy.history import MOST_BLOCKS, SNAPSHOTS, History, draw_history
from fincompute.economy.income import IncomeRisk
from fincompute.economy.model import (
    Calibrations,
    EconomyModel,
    MeanWealth,
    calibrations_of,
    numeric_parameters,
    structure_of,
)
from fincompute.economy.representative import FirstRule, first_rule
from fincompute.economy.settings import Solver

LARGEST_ARRAY = 2**27  # numbers: 1 GiB
T = TypeVar("T", bound=tuple[Any, ...])

_all_but_seed = attrgetter(*(name for name in Solver.model_fields if name != "seed"))


class Specification(NamedTuple):
    """An economy, and how it is to be solved."""

    economy: EconomyModel
    solver: Solver

    @property
    def breadth(self) -> int:
        """About how many numbers a period works through."""
        agents = self.solver.agents if self.solver.method == "agents" else 0
        return self.economy.risk.income.size * self.solver.wealth_points + agents

    @property
    def burn_in(self) -> int:
        if self.solver.burn_in is None:
            return min(self.economy.usual_burn_in, self.solver.periods // 6)
        return self.solver.burn_in


class Cohort(NamedTuple):
    """Economies with one structure, the same numbers of states, and one solver but for its seed.

    They lie along the first axis of each array.
    """

    model: EconomyModel
    """One of them, for its equations."""
    solver: Solver
    seed: Array
    beta: Array
    """By income state."""
    gamma: Array
    borrowing_limit: Array
    risk: IncomeRisk
    calibrations: Calibrations
    history: History
    table: Array
    origin: Array
    """The log of the aggregate at which the table starts."""
    lowest: Array
    """For each regime, the aggregate below which the limit cannot be repaid."""
    first: FirstRule
    mean_income: Array
    mean_wealth: Array
    """These two are at the economy's guess, and set the scale of its grid."""

    @property
    def size(self) -> int:
        return len(self.gamma)

    @property
    def regimes(self) -> int:
        return int(self.lowest.shape[1])

    @property
    def stationary(self) -> bool:
        """Whether there is no aggregate risk. The aggregate is then constant, and nothing needs drawing."""
        return self.regimes == 1

    @property
    def predetermined(self) -> bool:
        """Whether the aggregate is mean wealth, and not a price that clears the market."""
        return isinstance(self.model.aggregate, MeanWealth)

    @property
    def kept_periods(self) -> int:
        """How long a result's series are."""
        return self.solver.periods - Specification(self.model, self.solver).burn_in

    @property
    def nodes(self) -> int:
        """Of the aggregate state, in each regime. With no aggregate risk, one must lie at the equilibrium."""
        if self.predetermined:
            return 3 if self.stationary else self.solver.aggregate_points
        return 1 if self.stationary or self.solver.rule == "current" else self.solver.aggregate_points

    @property
    def at_the_guess(self) -> Array:
        """By regime, the table's columns in its middle."""
        return self.table[:, :, CELLS // 2, :, 0]

    @property
    def overextended(self) -> Array:
        """Where the limit is above both a period's mean income and the lowest income's present value."""
        above_present_value = (self.lowest > self.first.resting).any(axis=1)
        return np.asarray((self.borrowing_limit > self.mean_income) & above_present_value)

    def budgets_along(self, regimes: Array, aggregates: Array) -> tuple[Array, dict[str, Array]]:
        """From the equations themselves: the table's columns by economy and period, and the reports."""
        batch = self.model.as_batch(self.calibrations.along(regimes))
        columns, reported = evaluate(batch, aggregates[:, :, None, None])
        return columns[..., 0], {name: values[..., 0] for name, values in reported.items()}


def rows_of(batch: T, rows: Array) -> T:
    """Copies of these rows of a named tuple's arrays, and of those of the named tuples within it."""
    members = list(batch)
    for place, member in enumerate(batch):
        if type(member) is np.ndarray:
            members[place] = member.take(rows, 0)
        elif isinstance(member, tuple):
            members[place] = rows_of(member, rows)
    return type(batch)(*members)


def set_rows(batch: T, rows: Array, values: T) -> None:
    """The reverse of `rows_of`. Values that are shorter than a row, as on a coarser grid, fill its start."""
    for target, source in zip(batch, values, strict=True):
        if isinstance(target, tuple):
            set_rows(target, rows, source)
        else:
            target[rows, *map(slice, source.shape[1:])] = source


def group_alike(specifications: Sequence[Specification]) -> list[list[int]]:
    """The places of those that can form a cohort together."""
    groups = defaultdict(list)
    for place, (economy, solver) in enumerate(specifications):
        structure = structure_of(type(economy))(economy), economy.risk.income.shape, len(economy.betas)
        groups[structure, _all_but_seed(solver)].append(place)
    return list(groups.values())


def check_size(names: str, numbers: float) -> None:
    if numbers > LARGEST_ARRAY:
        raise InputError(f"{names} ask for an array of {numbers / LARGEST_ARRAY:.3g} GiB; the limit is 1 GiB")


def check_result_size(specification: Specification) -> None:
    economy, solver = specification
    regimes, states = economy.risk.income.shape
    check_size(
        "wealth_points and price_points", regimes * states * solver.wealth_points * solver.price_points
    )
    check_size("periods and sample_agents", 3 * solver.periods * solver.sample_agents)
    if regimes > 1:
        check_size(
            "wealth_points and the states",
            (MOST_BLOCKS * regimes + SNAPSHOTS) * states * solver.wealth_points,
        )


def risks_of(economies: Sequence[EconomyModel]) -> tuple[IncomeRisk, Calibrations, Array]:
    """Of economies of one structure. The last is each one's discount factor by income state."""
    risk = IncomeRisk(*map(np.array, zip(*[economy.risk for economy in economies], strict=True)))
    betas = np.array([economy.betas for economy in economies])
    beta = betas.repeat(risk.income.shape[2] // betas.shape[1], axis=1)
    return risk, calibrations_of(economies, risk.income, risk.unemployed, risk.shares), beta


def form_cohort(alike: Sequence[Specification]) -> Cohort:
    seed = np.array([each.solver.seed for each in alike])
    return _cohort_of(alike[0], seed, *risks_of([each.economy for each in alike]))


def without_cycles(cohort: Cohort) -> Cohort:
    """Each economy with its parameters, its endowments and the chain of its income states at their means."""
    shares = cohort.risk.shares
    by_state = shares.sum(axis=1, keepdims=True)
    regimes_of_state = shares / np.maximum(by_state, 1e-300)
    income, unemployed = ((regimes_of_state * each).sum(axis=1, keepdims=True) for each in cohort.risk[:2])
    moves = (regimes_of_state[..., None] * cohort.risk.transition.sum(axis=3)).sum(axis=1)
    risk = IncomeRisk(
        income,
        unemployed,
        moves[:, None, :, None],
        np.ones((cohort.size, 1, 1)),
        moves[:, None, None],
        by_state,
    )
    parameters = (shares.sum(axis=2)[..., None] * cohort.calibrations.parameters).sum(axis=1, keepdims=True)
    calibrations = Calibrations(parameters, income, unemployed, by_state)
    return _cohort_of(
        Specification(cohort.model, cohort.solver), cohort.seed, risk, calibrations, cohort.beta
    )


def _cohort_of(
    specification: Specification, seed: Array, risk: IncomeRisk, calibrations: Calibrations, beta: Array
) -> Cohort:
    model, solver = specification
    names = ("beta", *numeric_parameters(type(model)))
    gamma, limit = (
        calibrations.parameters[:, 0, names.index(name)].copy() for name in ("gamma", "borrowing_limit")
    )
    regime_shares = risk.shares.sum(axis=2)

    batch = model.as_batch(calibrations, risk.regime_transition)
    first = first_rule(batch, risk, beta, gamma)
    origin = np.log(first.resting).mean(axis=1) - REACH
    columns, _ = evaluate(batch, table_points(origin))
    at_the_guess = columns[..., columns.shape[-1] // 2]
    return Cohort(
        model=model,
        solver=solver,
        seed=seed,
        beta=beta,
        gamma=gamma,
        borrowing_limit=limit,
        risk=risk,
        calibrations=calibrations,
        history=draw_history(
            risk.regime_transition, regime_shares, seed, solver.periods, specification.burn_in
        ),
        table=fit_table(columns),
        origin=origin,
        lowest=lowest_aggregates(columns, origin, limit),
        first=first,
        mean_income=np.abs(risk.shares * at_the_guess[:, :, INCOME:]).sum(axis=(1, 2)),
        mean_wealth=(regime_shares * at_the_guess[:, :, SUPPLY]).sum(axis=1),
    )
