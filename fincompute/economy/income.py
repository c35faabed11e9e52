"""The incomes and transitions that an economy's parameters imply."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.economy.markov import MOST_STATES, stationary_shares, stochastic_matrix


class IncomeRisk(NamedTuple):
    """What households face. Axes run over regimes z and income states e; a prime is tomorrow."""

    income: Array
    """[z, e]: endowments, which the economy's budget turns into incomes."""
    unemployed: Array
    """[z, e]: 1 or 0."""
    transition: Array
    """[z, e, z', e']"""
    regime_transition: Array
    """[z, z']"""
    income_transition: Array
    """[z, z', e, e']: the chances of tomorrow's income states, given both regimes."""
    shares: Array
    """[z, e]: the long-run share of each state."""

    @property
    def mean_income(self) -> float:
        return float((self.shares * self.income).sum())


class JobFlows(NamedTuple):
    """The parameters that set the chain of regimes and employment."""

    unemployment: tuple[float, float]
    regime_duration: tuple[float, float]
    unemployment_spell: tuple[float, float]
    spell_ratio_recession_to_expansion: float
    spell_ratio_expansion_to_recession: float


# Most economies of a sweep share their chain, and often their incomes. Shared arrays are read-only.
@lru_cache(maxsize=16)
def own_risk(levels: Any, transition: Any, regime_transition: Any) -> IncomeRisk:
    income = np.atleast_2d(levels)
    joint = stochastic_matrix("transition", transition)
    if income.ndim > 2 or income.size > MOST_STATES:
        raise InputError(f"income must be a list, or a row for each regime, of {MOST_STATES} levels at most")
    if regime_transition is not None:
        regimes = stochastic_matrix("regime_transition", regime_transition)
        if (len(regimes), len(joint)) != income.shape:
            raise InputError(
                f"income must have a row for each of {len(regimes)} regimes and a column for each of "
                f"{len(joint)} income states, not the shape {income.shape}"
            )
        joint = np.kron(regimes, joint)
    if len(joint) != income.size:
        raise InputError(f"income has {income.size} states and transition {len(joint)}; they must match")
    chain = _chain(joint.reshape(*income.shape, *income.shape))
    return _checked(IncomeRisk(income, (income == 0).astype(float), *chain), "income")


@lru_cache(maxsize=1024)
def employment_risk(flows: JobFlows, levels: Any) -> IncomeRisk:
    risk = IncomeRisk(np.array(levels), np.array([[1.0, 0.0], [1.0, 0.0]]), *_employment_chain(flows))
    return _checked(risk, "productivity and replacement")


def with_types(risk: IncomeRisk, types: int, shares: Any, transition: Any) -> IncomeRisk:
    """The income states again for each type of household, whose own chain is independent of theirs."""
    if shares is not None and transition is not None:
        raise InputError("beta_transition sets the types' shares; omit beta_shares")
    if types * risk.income.size > MOST_STATES:
        raise InputError(f"{types} types times {risk.income.size} states are more than {MOST_STATES}")
    chances = np.eye(types) if transition is None else stochastic_matrix("beta_transition", transition)
    if len(chances) != types:
        raise InputError(f"beta_transition must have a row for each of {types} betas, not {len(chances)}")
    if transition is not None:
        shares = stationary_shares(chances, "beta_transition")
    shares = np.full(types, 1 / types) if shares is None else np.asarray(shares)
    if len(shares) != types or abs(shares.sum() - 1) > 1e-6:
        raise InputError(f"beta_shares must have a share for each of {types} betas, and sum to one")
    return IncomeRisk(
        income=np.tile(risk.income, types),
        unemployed=np.tile(risk.unemployed, types),
        transition=np.kron(chances[None, :, None], risk.transition),
        regime_transition=risk.regime_transition,
        income_transition=np.kron(chances, risk.income_transition),
        shares=np.kron(shares / shares.sum(), risk.shares),
    )


@lru_cache(maxsize=1024)
def _employment_chain(flows: JobFlows) -> tuple[Array, ...]:
    """The chain whose flows keep unemployment at each regime's own rate. State 0 is unemployed."""
    for name in ("regime_duration", "unemployment_spell"):
        if min(getattr(flows, name)) < 1:
            raise InputError(f"{name} must be one period or more, not {getattr(flows, name)}")
    rate = np.array(flows.unemployment)
    leave = 1 / np.array(flows.regime_duration)
    regimes = np.array([[1 - leave[0], leave[0]], [leave[1], 1 - leave[1]]])
    ratios = [[1, flows.spell_ratio_recession_to_expansion], [flows.spell_ratio_expansion_to_recession, 1]]
    stay_out = np.array(ratios) * (1 - 1 / np.array(flows.unemployment_spell))
    lose_job = (rate - rate[:, None] * stay_out) / (1 - rate[:, None])
    jobless = np.stack([stay_out, lose_job], axis=1)  # [z, e, z']
    if jobless.min() < 0 or jobless.max() > 1:
        raise InputError(
            f"no flows in and out of work give unemployment {flows.unemployment} with unemployment_spell "
            f"{flows.unemployment_spell} and these spell ratios. Bring the rates closer."
        )
    return _chain(regimes[:, None, :, None] * np.stack([jobless, 1 - jobless], axis=3))


def _chain(transition: Array) -> tuple[Array, ...]:
    """The fields of a `IncomeRisk` that follow its levels."""
    regimes, states = transition.shape[:2]
    by_income_state = transition.sum(axis=3)
    if np.ptp(by_income_state, axis=1).max() > 1e-6:
        raise InputError(
            "in transition, the chance of tomorrow's regime depends on a household's own income state. "
            "Order the states by regime first, as in income read row by row."
        )
    regime_transition = by_income_state[:, 0]
    divisor = np.maximum(regime_transition, np.finfo(float).tiny)
    income_transition = transition.transpose(0, 2, 1, 3) / divisor[:, :, None, None]
    shares = stationary_shares(transition.reshape(regimes * states, -1)).reshape(regimes, states)
    return transition, regime_transition, income_transition, shares


def _checked(risk: IncomeRisk, source: str) -> IncomeRisk:
    income = risk.income
    if income.min() < 0 or income.max() <= 0:
        raise InputError(
            f"income cannot be negative, or zero for everyone, and here it falls to {income.min():g}. "
            f"Check {source}."
        )
    if (output := (risk.shares * income).sum(axis=1)).min() < 1e-12 * output.max():
        raise InputError(f"regime {output.argmin()} has no income or no place in the long run; remove it")
    for array in risk:
        array.flags.writeable = False
    return risk
