"""An economy together with how it is to be solved, and the draws that every pass shares."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from fincompute.device.jit import Array
from fincompute.device.philox import choose_seed
from fincompute.economy.chains import walk
from fincompute.economy.checks import count, number
from fincompute.economy.parameters import Economy
from fincompute.errors import InputError

Method = Literal["agents", "histogram"]
Rule = Literal["current", "last_and_current"]
LARGEST_ARRAY = 2**27  # numbers: 1 GiB


@dataclass(frozen=True, kw_only=True)
class Solver:
    """How to solve an economy.

    Parameters
    ----------
    method
        Simulate a finite population, or a continuum by Young's histogram. With no aggregate risk either
        gives the stationary equilibrium, which needs no draws.
    rule
        The regimes that the forecast depends on.
    periods
        The length of the simulation, with its burn-in.
    burn_in
        Periods to discard. By default 200, or a sixth of a shorter simulation.
    agents
        The size of the population.
    seed
        Economies with the same seed and chain of regimes live through the same history.
    wealth_points
        The size of the wealth grid.
    wealth_max
        The top of the wealth grid, which otherwise sizes itself.
    price_points
        If not zero, the result has consumption on the full grid, at this many prices.
    sample_agents
        How many households' paths the result has.
    tolerance
        The largest relative gap between the rule and its mean prices.
    max_passes
        How many passes of policy and simulation to allow.
    """

    method: Method = "agents"
    rule: Rule = "current"
    periods: int = 1200
    burn_in: int | None = None
    agents: int = 5120
    seed: int = 0
    wealth_points: int = 1000
    wealth_max: float | None = None
    price_points: int = 0
    sample_agents: int = 5
    tolerance: float = 1e-6
    max_passes: int = 300

    def __post_init__(self) -> None:
        for name, choices in (("method", get_args(Method)), ("rule", get_args(Rule))):
            if getattr(self, name) not in choices:
                raise InputError(
                    f"{name} must be {' or '.join(map(repr, choices))}, not {getattr(self, name)!r}"
                )
        limits = {
            "periods": (10, 10**7),
            "agents": (10, 2 * 10**7),
            "wealth_points": (10, 10**5),
            "price_points": (0, 10**5),
            "sample_agents": (0, 10**5),
            "max_passes": (1, 10**4),
        }
        checked: dict[str, float] = {name: count(name, getattr(self, name), *limits[name]) for name in limits}
        checked |= {
            "seed": choose_seed(self.seed),
            "tolerance": number("tolerance", self.tolerance, 1e-12, 0.1),
        }
        if self.burn_in is not None:
            checked["burn_in"] = count("burn_in", self.burn_in, 0, self.periods - 5)
        if self.wealth_max is not None:
            checked["wealth_max"] = number("wealth_max", self.wealth_max)
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    @property
    def discarded(self) -> int:
        return min(200, self.periods // 6) if self.burn_in is None else self.burn_in


@dataclass(frozen=True)
class Problem:
    economy: Economy
    solver: Solver

    def __post_init__(self) -> None:
        if not isinstance(self.economy, Economy):
            raise InputError(f"expected an Economy, not {self.economy!r:.80}")
        solver, states = self.solver, self.economy.risk.income.size
        sizes = {
            "wealth_points and price_points": states * solver.wealth_points * solver.price_points,
            "periods and sample_agents": 3 * solver.periods * solver.sample_agents,
        }
        for names, size in sizes.items():
            if size > LARGEST_ARRAY:
                raise InputError(f"{names} ask for a result of {size / 2**27:.3g} GiB; the limit is 1 GiB")

    @property
    def stationary(self) -> bool:
        """Whether there is no aggregate risk. The price is then constant, and nothing needs drawing."""
        return len(self.economy.risk.income) == 1

    @property
    def breadth(self) -> int:
        """About how many numbers a period works through."""
        agents = self.solver.agents if self.solver.method == "agents" else 0
        return self.economy.risk.income.size * self.solver.wealth_points + agents

    @property
    def burn_in(self) -> int:
        return 0 if self.stationary else self.solver.discarded

    @cached_property
    def regimes(self) -> Array:
        """The regime before the first period, and then that of each period."""
        if self.stationary:
            return np.zeros(2, np.int64)
        risk, generator = self.economy.risk, np.random.default_rng(self.solver.seed)
        first = int(risk.shares.sum(axis=1).argmax())
        return walk(
            np.ascontiguousarray(risk.regime_transition), first, generator.random(self.solver.periods)
        )

    @property
    def rule_shape(self) -> tuple[int, int]:
        """Last regimes (one, if the rule ignores them) by regimes. Flattened, these are the rule's cases."""
        regimes = len(self.economy.risk.income)
        return (1 if self.solver.rule == "current" else regimes, regimes)

    @cached_property
    def cases(self) -> Array:
        """Which of the rule's cases forecasts each period."""
        lasts, regimes = self.rule_shape
        return np.asarray(self.regimes[:-1] % lasts * regimes + self.regimes[1:])

    @cached_property
    def visits(self) -> Array:
        """How many periods after the burn-in fall in each case."""
        return np.bincount(self.cases[self.burn_in :], minlength=np.prod(self.rule_shape))

    @cached_property
    def lowest_prices(self) -> Array:
        """For each case, the price at which interest on the limit takes all of the lowest income."""
        lowest = 1 - self.economy.risk.income.min(axis=1) / self.economy.borrowing_limit
        return np.tile(np.maximum(lowest, 0), self.rule_shape[0])

    @property
    def overextended(self) -> bool:
        """Whether the limit is above both a period's mean income and the lowest income's present value."""
        economy = self.economy
        return economy.borrowing_limit > economy.risk.mean_income and self.lowest_prices.max() > economy.beta

    def mean_prices(self, prices: Array) -> Array:
        """The mean price in each case. One that never occurs takes the mean of its regime."""
        sums = np.bincount(self.cases[self.burn_in :], prices[self.burn_in :], len(self.visits))
        sums, visits = sums.reshape(self.rule_shape), self.visits.reshape(self.rule_shape)
        by_regime = sums.sum(axis=0) / visits.sum(axis=0)
        return np.where(visits, sums / np.maximum(visits, 1), by_regime).ravel()
