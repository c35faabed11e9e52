"""Markov chains of regimes and incomes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from fincompute.core.errors import InputError
from fincompute.core.settings import Settings
from fincompute.device.jit import Array, cpu_kernel, formula

MOST_STATES = 256


class IncomeChain(NamedTuple):
    """The `income` and `transition` of an economy."""

    income: Array
    transition: Array


class _Autoregression(Settings):
    states: int = Field(ge=2, le=MOST_STATES)
    persistence: float = Field(gt=-1, lt=1)
    sigma: float = Field(gt=0)


def rouwenhorst(states: int, persistence: float, sigma: float) -> IncomeChain:
    """Discretise ln y' = persistence * ln y + sigma * N(0, 1) by Rouwenhorst's method.

    Parameters
    ----------
    states
        How many levels of income.
    persistence
        The autocorrelation of log income, which the chain matches exactly.
    sigma
        The standard deviation of the innovation. That of log income, which the chain also matches, is
        `sigma / sqrt(1 - persistence**2)`.

    Returns
    -------
    IncomeChain
        Levels of `income`, scaled to a mean of one, and their `transition` matrix.
    """
    given = {"states": states, "persistence": persistence, "sigma": sigma}
    states, persistence, sigma = vars(_Autoregression.checked(given)).values()
    stay = (1 + persistence) / 2
    # A state counts how many of `states - 1` independent switches are on.
    rows = [np.ones(1)] * states
    for switch in range(states - 1):
        rows = [
            np.convolve(row, (1 - stay, stay) if switch < on else (stay, 1 - stay))
            for on, row in enumerate(rows)
        ]
    transition = np.array(rows)
    income = np.exp(np.linspace(-1, 1, states) * sigma * np.sqrt((states - 1) / (1 - persistence**2)))
    return IncomeChain(income / (stationary_shares(transition) @ income), transition)


def stochastic_matrix(name: str, value: ArrayLike) -> Array:
    """The value as a transition matrix, with its rows' rounding taken out."""
    matrix = np.asarray(value)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} must be a square matrix, not of shape {matrix.shape}")
    for row, chances in enumerate(matrix):
        if chances.min() < 0:
            raise InputError(f"row {row} of {name} has a negative probability, {chances.min():g}")
        if abs(chances.sum() - 1) > 1e-6:
            hint = " Its columns do: transpose it." if np.allclose(matrix.sum(axis=0), 1) else ""
            raise InputError(
                f"row {row} of {name} sums to {chances.sum():.8g}. A row holds the chances of tomorrow's "
                f"states given today's, so each must sum to one.{hint}"
            )
    return np.asarray(matrix / matrix.sum(axis=1, keepdims=True))


def stationary_shares(transition: Array, name: str = "transition") -> Array:
    """The long-run share of each state."""
    states = len(transition)
    system = np.vstack([transition.T - np.eye(states), np.ones(states)])
    shares, _, rank, _ = np.linalg.lstsq(system, np.eye(states + 1)[-1], rcond=1e-13)
    if rank < states:
        raise InputError(
            f"{name} has groups of states that never reach each other, so the long run depends on the "
            "start. Give each group some chance of reaching another."
        )
    return np.asarray(np.maximum(shares, 0))


@cpu_kernel
def walk(transitions: Array, draws: Array, draw_rows: Array, paths: Array) -> None:
    """Carry on each chain's path from its first state, by a step for each of its row of uniform draws."""
    for chain in range(len(paths)):
        for step in range(draws.shape[1]):
            chances = transitions[chain, paths[chain, step]]
            paths[chain, step + 1] = draw_state(chances, draws[draw_rows[chain], step])


@formula
def draw_state(chances: Array, uniform: float) -> int:
    for state in range(len(chances) - 1):
        uniform -= chances[state]
        if uniform < 0:
            return state
    return len(chances) - 1
