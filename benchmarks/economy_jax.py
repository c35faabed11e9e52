"""The economy's passes in JAX, vmapped over economies, as a peer on a GPU.

It solves the bond economy under the rule `current`, with our algorithm and tolerances. It is given much for
nothing: it replays only the passes of our last stage, from our grids, rules and policies, with each period's
price already known, and reports no statistics.
"""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np

import fincompute as fc
from fincompute.economy import Solver, fixed_point
from fincompute.economy.agents import place_agents


class Pass(NamedTuple):
    beta: Any
    gamma: Any
    income: Any
    transition: Any
    income_transition: Any
    regimes: Any
    rule: Any
    wealth: Any
    policy: Any
    start: Any
    """The histogram, or the agents' positions on the grid and their income states."""
    prices: Any


def bonds_bought(policy: Any, wealth: Any, income: Any, price: Any, gamma: Any) -> Any:
    """From each point of the grid, in one income state."""
    knots = policy * price ** (1 / gamma) + price * wealth - income
    cell = jnp.clip(jnp.searchsorted(knots, wealth, method="scan_unrolled") - 1, 0, len(wealth) - 2)
    fraction = (wealth - knots[cell]) / (knots[cell + 1] - knots[cell])
    return wealth[cell] + jnp.clip(fraction, 0, 1) * (wealth[cell + 1] - wealth[cell])


by_state = jax.vmap(bonds_bought, (0, None, 0, None, None))
by_regime = jax.vmap(by_state, (0, None, 0, 0, None))


def solve_policy(given: Pass, tolerance: float) -> Any:
    def iterate(state: Any) -> Any:
        policy, _ = state
        bonds = by_regime(policy, given.wealth, given.income, given.rule, given.gamma)
        consumption = given.wealth + given.income[..., None] - given.rule[:, None, None] * bonds
        expected = jnp.einsum("zeyf,yfj->zej", given.transition, consumption**-given.gamma)
        updated = (given.beta * expected) ** (-1 / given.gamma)
        return updated, jnp.abs(policy / updated - 1).max()

    return jax.lax.while_loop(lambda state: state[1] > 0.01 * tolerance, iterate, (given.policy, jnp.inf))[0]


def clear_market(given: Pass, policy: Any, income: Any, mass: Any, guess: Any, tolerance: float) -> Any:
    """Newton's method, with its last step along the tangent. Gives the price, and the bonds bought."""

    def choose(price: Any) -> Any:
        return by_state(policy, given.wealth, income, price, given.gamma)

    def step(state: Any) -> Any:
        price = state[0]
        bonds, slope = jax.jvp(choose, (price,), (jnp.ones_like(price),))
        change = -(mass * bonds).sum() / (mass * slope).sum()
        return price + change, bonds + slope * change, jnp.abs(change / price)

    first = step((guess,))
    price, bonds, _ = jax.lax.while_loop(lambda state: state[2] > 0.1 * tolerance**0.5, step, first)
    return price, jnp.clip(bonds, given.wealth[0], given.wealth[-1])


def locate(wealth: Any, holdings: Any) -> Any:
    last = len(wealth) - 1
    height = ((holdings - wealth[0]) / (wealth[-1] - wealth[0])).astype(jnp.float32)
    cell = jnp.minimum((last * jnp.maximum(height, 0) ** 0.4).astype(jnp.int32), last - 1)
    fraction = (holdings - wealth[cell]) / (wealth[cell + 1] - wealth[cell])
    return jnp.clip(cell + fraction, 0, last * (1 - 1e-15))


def tally(shape: tuple[int, ...], states: Any, positions: Any, weights: Any) -> Any:
    cell = positions.astype(jnp.int32)
    upper = weights * (positions - cell)
    return jnp.zeros(shape).at[states, cell].add(weights - upper).at[states, cell + 1].add(upper)


def run_pass(given: Pass, tolerance: float) -> Any:
    """Each period's price."""
    policy = solve_policy(given, tolerance)
    shape = policy.shape[1:]

    def histogram_period(mass: Any, period: Any) -> Any:
        last, regime, guess, _ = period
        mass = given.income_transition[last, regime].T @ mass
        price, bonds = clear_market(given, policy[regime], given.income[regime], mass, guess, tolerance)
        return tally(shape, jnp.arange(shape[0])[:, None], locate(given.wealth, bonds), mass), price

    def agents_period(agents: Any, period: Any) -> Any:
        positions, states = agents
        last, regime, guess, key = period
        thresholds = given.income_transition[last, regime].cumsum(axis=1)[:, :-1]
        draws = jax.random.uniform(key, states.shape, jnp.float32)
        states = (draws[:, None] >= thresholds[states]).sum(axis=1, dtype=states.dtype)
        mass = tally(shape, states, positions, 1 / len(states))
        price, bonds = clear_market(given, policy[regime], given.income[regime], mass, guess, tolerance)
        cell = positions.astype(jnp.int32)
        held = bonds[states, cell] + (positions - cell) * (bonds[states, cell + 1] - bonds[states, cell])
        return (locate(given.wealth, held), states), price

    keys = jax.random.split(jax.random.key(0), len(given.prices))
    periods = (given.regimes[:-1], given.regimes[1:], given.prices, keys)
    one_period = agents_period if isinstance(given.start, tuple) else histogram_period
    return jax.lax.scan(one_period, given.start, periods)[1]


def our_last_passes(economies: list[fc.Economy], device: Any, **settings: Any) -> Pass:
    """What the passes of our last stage start from, one after another, with the prices that they find."""
    solver = Solver(**settings)
    passes = []
    ours = fixed_point.run_pass  # type: ignore[attr-defined]

    def recorded(cohort: Any, trials: Any, where: Any) -> Any:
        policy = trials.policy[:, :, 0].copy()
        outcomes, bins = ours(cohort, trials, where)
        if trials.wealth.shape[1] == solver.wealth_points:
            start = trials.mass
            if trials.agents:
                positions, starts = place_agents(trials.mass, trials.agents)
                states = (np.arange(trials.agents)[:, None] >= starts[:, None, 1:]).sum(
                    axis=2, dtype=np.int32
                )
                start = (positions, states)
            risk = cohort.risk
            chain = (risk.income, risk.transition, risk.income_transition, cohort.history.regimes)
            passes.append(
                Pass(
                    cohort.beta[:, 0],
                    cohort.gamma,
                    *chain,
                    np.exp(trials.beliefs.law.intercept[:, 0]),
                    trials.wealth,
                    policy,
                    start,
                    outcomes.aggregates,
                )
            )
        return outcomes, bins

    with patch.object(fixed_point, "run_pass", recorded):
        fc.solve_economy(economies, device=device, **settings)
    joined: Pass = jax.tree.map(lambda *arrays: np.concatenate(arrays), *passes)
    return joined


def replay(economies: list[fc.Economy], device: Any = "cuda", **settings: Any) -> Callable[[], object]:
    """A function that runs as many whole batches of passes as ours fill. It is compiled, and checked.

    Make it and call it within `jax.enable_x64`.
    """
    passes = our_last_passes(economies, device, **settings)
    run = jax.jit(jax.vmap(partial(run_pass, tolerance=Solver(**settings).tolerance)))
    # Each of its agents draws alone, so their number in each state has a sampling error.
    allowed = passes.start[0].shape[1] ** -0.5 if isinstance(passes.start, tuple) else 1e-6
    batches = []
    for end in range(len(economies), len(passes.beta) + 1, len(economies)):
        rows = slice(end - len(economies), end)
        batch = jax.device_put(jax.tree.map(itemgetter(rows), passes))
        prices = run(batch)
        assert jnp.abs(jnp.mean(prices / batch.prices - 1, axis=1)).max() < allowed
        batches.append(batch._replace(prices=prices))
    return lambda: jax.block_until_ready([run(batch) for batch in batches])
