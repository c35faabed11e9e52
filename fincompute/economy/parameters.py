"""An economy's parameters, and the incomes and transitions that they imply."""

import json
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fincompute.device.jit import Array
from fincompute.economy.chains import MOST_STATES, stationary_shares
from fincompute.economy.checks import number, numbers, stochastic_matrix
from fincompute.errors import InputError

PREFERENCES = ("beta", "gamma", "borrowing_limit")
OWN_CHAIN = ("income", "transition", "regime_transition")


class Risk(NamedTuple):
    """What households face. Axes run over regimes z and income states e; a prime is tomorrow."""

    income: Array
    """[z, e]"""
    transition: Array
    """[z, e, z', e']"""
    regime_transition: Array
    """[z, z']"""
    shares: Array
    """[z, e]: the long-run share of each state."""

    @property
    def mean_income(self) -> float:
        return float((self.shares * self.income).sum())

    @property
    def income_transition(self) -> Array:
        """[z, z', e, e']: the chances of tomorrow's income states, given both regimes."""
        chances = np.maximum(self.regime_transition, np.finfo(float).tiny)
        return np.asarray(self.transition.transpose(0, 2, 1, 3) / chances[:, :, None, None])


@dataclass(frozen=True)
class Economy:
    """Households that trade one riskless bond in zero net supply: c + q b = x + y, and tomorrow's x is b.

    With no arguments it is Greenwald and Mullin's (2012) quarterly economy, whose chain of recession and
    expansion, unemployment and employment is Krusell and Smith's (1998). Pairs are (recession, expansion).
    For any other chain give `income` and `transition`, in place of `productivity` to `labour_exponent`.

    Parameters
    ----------
    beta
        The discount factor a period.
    gamma
        Relative risk aversion; 1 is log utility.
    borrowing_limit
        B, in b >= -B.
    productivity
        The wage is `productivity * (1 - unemployment) ** labour_exponent`.
    unemployment
        The share of households out of work.
    regime_duration
        Its mean, in periods.
    unemployment_spell
        Its mean, in periods.
    spell_ratio_recession_to_expansion
        The chance of staying unemployed as a recession ends, over that chance within an expansion.
    spell_ratio_expansion_to_recession
        The chance of staying unemployed as a recession starts, over that chance within a recession.
    replacement
        Income when unemployed, as a share of the wage.
    labour_exponent
        See `productivity`.
    income
        A level for each income state, which means no aggregate risk; or a row of levels for each regime.
    transition
        A row for each of today's states, in the order of `income` read row by row.
    regime_transition
        The regimes' own chain, if incomes move independently of it. `transition` is then among income states.
    """

    beta: float = 0.9**0.25
    gamma: float = 2.0
    borrowing_limit: float = 0.5
    productivity: tuple[float, float] = (0.99, 1.01)
    unemployment: tuple[float, float] = (0.1, 0.04)
    regime_duration: tuple[float, float] = (8.0, 8.0)
    unemployment_spell: tuple[float, float] = (2.5, 1.5)
    spell_ratio_recession_to_expansion: float = 0.75
    spell_ratio_expansion_to_recession: float = 1.25
    replacement: float = 0.3
    labour_exponent: float = 0.36
    income: ArrayLike | None = None
    transition: ArrayLike | None = None
    regime_transition: ArrayLike | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) is not None or field.name not in OWN_CHAIN:
                array = numbers(field.name, value)
                paired = isinstance(field.default, tuple)
                if field.name not in OWN_CHAIN and array.shape != ((2,) if paired else ()):
                    wanted = "a pair, (recession, expansion)" if paired else "one number"
                    raise InputError(f"{field.name} must be {wanted}, not {value!r:.80}")
                object.__setattr__(self, field.name, _frozen(array.tolist()))
        number("beta", self.beta, 0, 1)
        number("gamma", self.gamma, 0, 50)
        number("borrowing_limit (B, in b >= -B)", self.borrowing_limit)
        lifetime_income = self.risk.income.max() / (1 - self.beta)
        if self.borrowing_limit >= lifetime_income:
            raise InputError(
                f"a borrowing_limit of {self.borrowing_limit:g} cannot be repaid: even the highest income, "
                f"for ever, is worth only {lifetime_income:.4g}. Lower it; the lowest income is worth "
                f"{self.risk.income.min() / (1 - self.beta):.4g}."
            )

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @cached_property
    def risk(self) -> Risk:
        """The incomes and transitions."""
        given = any(getattr(self, name) is not None for name in OWN_CHAIN)
        income, joint = self._own_chain() if given else self._employment_chain()
        if income.min() < 0 or income.max() <= 0:
            raise InputError(
                f"income cannot be negative, or zero for everyone, and here it falls to {income.min():g}. "
                f"Check {'income' if given else 'productivity and replacement'}."
            )
        transition = joint.reshape(*income.shape, *income.shape)
        by_income_state = transition.sum(axis=3)
        if np.ptp(by_income_state, axis=1).max() > 1e-6:
            raise InputError(
                "in transition, the chance of tomorrow's regime depends on a household's own income state. "
                "Order the states by regime first, as in income read row by row."
            )
        shares = stationary_shares(joint).reshape(income.shape)
        if (output := (shares * income).sum(axis=1)).min() < 1e-12 * output.max():
            raise InputError(f"regime {output.argmin()} has no income or no place in the long run; remove it")
        return Risk(income, transition, by_income_state[:, 0], shares)

    def _own_chain(self) -> tuple[Array, Array]:
        if self.income is None or self.transition is None:
            raise InputError("a chain of your own needs both income and transition")
        for field in fields(self):
            if field.name not in PREFERENCES + OWN_CHAIN and getattr(self, field.name) != field.default:
                raise InputError(f"{field.name} has no effect when income and transition are given; omit it")
        income, joint = np.atleast_2d(self.income), stochastic_matrix("transition", self.transition)
        if income.ndim > 2 or income.size > MOST_STATES:
            raise InputError(
                f"income must be a list, or a row for each regime, of {MOST_STATES} levels at most"
            )
        if self.regime_transition is not None:
            regimes = stochastic_matrix("regime_transition", self.regime_transition)
            if (len(regimes), len(joint)) != income.shape:
                raise InputError(
                    f"income must have a row for each of {len(regimes)} regimes and a column for each of "
                    f"{len(joint)} income states, not the shape {income.shape}"
                )
            joint = np.kron(regimes, joint)
        if len(joint) != income.size:
            raise InputError(f"income has {income.size} states and transition {len(joint)}; they must match")
        return income, joint

    def _employment_chain(self) -> tuple[Array, Array]:
        """The chain whose flows keep unemployment at each regime's own rate. State 0 is unemployed."""
        for name in ("regime_duration", "unemployment_spell"):
            if min(getattr(self, name)) < 1:
                raise InputError(f"{name} must be one period or more, not {getattr(self, name)}")
        rate = np.array([number("unemployment", each, 0, 1) for each in self.unemployment])
        leave = 1 / np.array(self.regime_duration)
        regimes = np.array([[1 - leave[0], leave[0]], [leave[1], 1 - leave[1]]])
        ratios = [[1, self.spell_ratio_recession_to_expansion], [self.spell_ratio_expansion_to_recession, 1]]
        stay_out = np.array(ratios) * (1 - 1 / np.array(self.unemployment_spell))
        lose_job = (rate - rate[:, None] * stay_out) / (1 - rate[:, None])
        jobless = np.stack([stay_out, lose_job], axis=1)  # [z, e, z']
        if jobless.min() < 0 or jobless.max() > 1:
            raise InputError(
                f"no flows in and out of work give unemployment {self.unemployment} with unemployment_spell "
                f"{self.unemployment_spell} and these spell ratios. Bring the rates closer."
            )
        joint = regimes[:, None, :, None] * np.stack([jobless, 1 - jobless], axis=3)
        wage = self.productivity * (1 - rate) ** self.labour_exponent
        return np.outer(wage, [self.replacement, 1]), joint.reshape(4, 4)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
