"""Value functions: households' expected discounted utility, and the sure consumption that would give it."""

import math

import numpy as np

from fincompute.device.jit import Array, cpu_kernel
from fincompute.device.team import lanes
from fincompute.economy.choices import Occasions, Solutions, choices_at
from fincompute.economy.grid import position_among, value_at
from fincompute.economy.household import Outlook, least_consumption
from fincompute.economy.nodes import node_weight, place_among
from fincompute.economy.passes import outlook_of
from fincompute.economy.statistics import Equilibria

NEGLIGIBLE_DISCOUNT = 1e-9


class Valuation:
    """Of one economy. Its arrays run over regime, node, income state and point, as its policy does."""

    def __init__(self, equilibrium: Equilibria) -> None:
        cohort = equilibrium.cohort
        self.gamma = cohort.gamma[0]
        self.outlook = outlook_of(cohort, equilibrium.beliefs.law, equilibrium.solved.markets)
        self._equilibrium = equilibrium
        steps = math.ceil(math.log(NEGLIGIBLE_DISCOUNT) / math.log(cohort.beta.max()))
        nodes = self.at_nodes(equilibrium.solved, 0)
        self.values = self.step_back(
            equilibrium.solved,
            nodes,
            np.zeros(equilibrium.outcome.policy.shape[1:]),
            self.outlook._replace(iterations=steps),
        )
        discounted = (cohort.beta[0, :, None, None] * cohort.risk.transition[0]).reshape(
            cohort.risk.income.size, -1
        )
        self.annuity = np.linalg.solve(
            np.eye(len(discounted)) - discounted, np.ones(len(discounted))
        ).reshape(cohort.regimes, -1)
        """The value of one unit of utility in every period, by regime and income state."""

    def at_nodes(self, solved: Solutions, period: int) -> Occasions:
        """Those of a course's period, where each aggregate is as was forecast."""
        cohort = self._equilibrium.cohort
        regimes = period * cohort.regimes + np.arange(cohort.regimes)
        first, step = solved.markets.nodes[0, regimes].T[..., None]
        states = (first + step * np.arange(cohort.nodes))[None]
        return Occasions.of(regimes[:, None], states, np.exp(states))

    def step_back(self, solved: Solutions, occasions: Occasions, tomorrow: Array, outlook: Outlook) -> Array:
        """The values on these occasions, the outlook's `iterations` before tomorrow's."""
        wealth = solved.households.wealth[0]
        choices = choices_at(solved, occasions)
        consumption = np.maximum(choices.consumption, least_consumption(wealth)).reshape(tomorrow.shape)
        with np.errstate(over="ignore"):
            utility = (
                np.log(consumption) if self.gamma == 1 else consumption ** (1 - self.gamma) / (1 - self.gamma)
            )
        values = tomorrow.copy()
        _discount(outlook, wealth, choices.savings.reshape(values.shape), np.maximum(utility, -1e290), values)
        return values

    def between_nodes(self, values: Array, nodes: Array, state: float) -> Array:
        """One regime's, at a state."""
        place = place_among(nodes, len(values), state)
        return np.asarray(sum(node_weight(node, len(values), place) * row for node, row in enumerate(values)))

    def typical(self) -> Array:
        """By regime, at its mean state."""
        nodes = self._equilibrium.beliefs.nodes[0]
        return np.array(
            list(map(self.between_nodes, self.values, nodes, self._equilibrium.typical.states[0]))
        )

    def as_consumption(self, values: Array, annuity: Array) -> Array:
        """The sure and constant consumption that has these values."""
        utility = values / annuity
        return np.asarray(
            np.exp(utility if self.gamma == 1 else np.log((1 - self.gamma) * utility) / (1 - self.gamma))
        )


@cpu_kernel
def _discount(outlook: Outlook, wealth: Array, savings: Array, utility: Array, values: Array) -> None:
    """Bellman's equation for one economy, in place. `savings` are turned into positions on the grid."""
    regimes, nodes, states, points = values.shape
    flat = savings.reshape(savings.size)
    for i in range(len(flat)):
        flat[i] = position_among(wealth, flat[i])
    tomorrow = np.empty(points)
    expected = np.empty(values.shape)
    for _ in range(outlook.iterations):
        expected.fill(0.0)
        for z, node, z_next, e_next in np.ndindex((regimes, nodes, regimes, states)):
            tomorrow.fill(0.0)
            for other in range(nodes):
                weight = outlook.weights[0, z, node, z_next, other]
                row = values[z_next, other, e_next]
                for j in lanes(points):
                    tomorrow[j] += weight * row[j]
            for e in range(states):
                weight = outlook.beta[0, e] * outlook.transition[0, z, e, z_next, e_next]
                row = expected[z, node, e]
                for j in lanes(points):
                    row[j] += weight * tomorrow[j]
        for z, node, e in np.ndindex((regimes, nodes, states)):
            row = expected[z, node, e]
            for j in range(points):
                values[z, node, e, j] = utility[z, node, e, j] + value_at(row, savings[z, node, e, j])
