"""What every economy's households have: preferences, a borrowing limit, and a chain of incomes."""

import json
from collections.abc import Mapping
from functools import cache, cached_property
from operator import attrgetter
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
from pydantic import Field, NonNegativeFloat, field_validator, model_validator

from fincompute.core.errors import InputError
from fincompute.core.settings import KeyedIfSet, Settings
from fincompute.economy.income import IncomeRisk, JobFlows, employment_risk, own_risk, with_types

PREFERENCES = ("beta", "gamma", "borrowing_limit")
OWN_CHAIN = ("income", "transition", "regime_transition")

Share: TypeAlias = Annotated[float, Field(gt=0, lt=1)]
Matrix: TypeAlias = tuple[tuple[float, ...], ...]

_flows_of = attrgetter(*JobFlows._fields)


class HouseholdParameters(Settings):
    """The chain of recession and expansion, unemployment and employment, is Krusell and Smith's (1998).

    Pairs are (recession, expansion). `income` and `transition` give any other chain in its place.
    """

    beta: Share | tuple[Share, ...] = 0.9**0.25
    """The discount factor a period, or one for each type of household. With capital the default is 0.99."""
    gamma: float = Field(default=2.0, gt=0, lt=50)
    """Relative risk aversion. 1 is log utility, which is the default with capital."""
    borrowing_limit: float = 0.5
    """B, where savings cannot fall below -B. With capital the default is 0."""
    unemployment: tuple[Share, Share] = (0.1, 0.04)
    """The share of households out of work, in recession and expansion."""
    regime_duration: tuple[float, float] = (8.0, 8.0)
    """The mean periods of a recession and of an expansion."""
    unemployment_spell: tuple[float, float] = (2.5, 1.5)
    """The mean periods out of work, in recession and expansion."""
    spell_ratio_recession_to_expansion: float = 0.75
    """The chance of staying unemployed as a recession ends, over that chance within an expansion."""
    spell_ratio_expansion_to_recession: float = 1.25
    """The chance of staying unemployed as a recession starts, over that chance within a recession."""
    income: Matrix | tuple[float, ...] | None = None
    """A level for each income state, which means no aggregate risk; or a row of levels for each regime."""
    transition: Matrix | None = None
    """A row for each of today's states, in the order of `income` read row by row."""
    regime_transition: Matrix | None = None
    """The regimes' own chain, if incomes move independently. `transition` is then among income states."""
    beta_spread: Annotated[NonNegativeFloat, KeyedIfSet] = 0.0
    """If not zero, there are three types of household, with beta less this, beta, and beta plus this."""
    beta_shares: Annotated[tuple[Share, ...] | None, KeyedIfSet] = None
    """The share of each type, if households keep theirs for ever. By default the shares are equal."""
    beta_transition: Annotated[Matrix | None, KeyedIfSet] = None
    """The types' own chain, if households move between them."""

    def __init__(self, *leading: Any, **parameters: Any) -> None:
        """`beta`, `gamma` and `borrowing_limit` may also be given in order, as in `Economy(0.96, 2)`."""
        if len(leading) > len(PREFERENCES):
            raise TypeError(f"only {', '.join(PREFERENCES)} may be given in order; name the other parameters")
        super().__init__(**dict(zip(PREFERENCES, leading, strict=False)), **parameters)

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]  # a table need not pass through it

    @field_validator("unemployment", "regime_duration", "unemployment_spell", mode="before")
    @classmethod
    def _is_a_pair(cls, given: Any) -> Any:
        if type(given) is not tuple and np.array(given, object).shape != (2,):
            raise ValueError(f"must be a pair, (recession, expansion), not {given!r:.80}")
        return given

    @field_validator(*OWN_CHAIN, "beta_shares", "beta_transition", mode="before")
    @classmethod
    def _is_an_array(cls, given: Any) -> Any:
        if given is None:
            return None
        try:
            array = np.asarray(given)
        except ValueError:
            raise ValueError("its rows must all have the same length") from None
        if array.dtype.kind not in "iuf" or not array.size or not np.isfinite(array).all():
            raise ValueError(f"must hold finite numbers, not {given!r:.80}")
        return array.tolist()

    @model_validator(mode="after")
    def _has_a_limit_and_types(self) -> Self:
        if self.borrowing_limit < 0:
            raise ValueError(
                f"borrowing_limit (B, in b >= -B) cannot be negative, as {self.borrowing_limit:g} is"
            )
        if self.beta_spread and isinstance(self.beta, tuple):
            raise ValueError("beta_spread goes with a single beta; give the one or the other")
        if self.beta == () or (self.beta_spread and not 0 < self.betas[0] < self.betas[-1] < 1):
            raise ValueError(
                f"beta and beta_spread must give discount factors between 0 and 1, not {self.betas}"
            )
        return self

    # pydantic's own comparison would take in the cached `risk`, and its copy would keep that.
    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, type(self))
            and type(other) is type(self)
            and self.as_table() == other.as_table()
        )

    def __hash__(self) -> int:
        return hash(tuple(self.as_table().values()))

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """This economy with some parameters changed, and checked again."""
        return self.checked({**self.as_table(), **(update or {})})

    def as_table(self) -> dict[str, Any]:
        """With the defaults too, which the stores of sweeps are keyed on."""
        values = vars(self)
        return {
            name: values[name]
            for name, if_set, default in _fields_of(type(self))
            if not (if_set and values[name] == default)
        }

    def as_json(self) -> str:
        return json.dumps(self.as_table(), default=str)

    @property
    def betas(self) -> tuple[float, ...]:
        """The discount factor of each type."""
        beta: Any = self.beta
        if self.beta_spread:
            return beta - self.beta_spread, beta, beta + self.beta_spread
        return beta if type(beta) is tuple else (beta,)

    @cached_property
    def risk(self) -> IncomeRisk:
        """The endowments and transitions. With several types, the income states are repeated for each."""
        types = len(self.betas)
        if types == 1 and self.beta_shares is None and self.beta_transition is None:
            return self.risk_of_a_type
        return with_types(self.risk_of_a_type, types, self.beta_shares, self.beta_transition)

    @property
    def risk_of_a_type(self) -> IncomeRisk:
        if self.income is None and self.transition is None and self.regime_transition is None:
            flows = JobFlows(*_flows_of(self))
            return employment_risk(flows, self.employment_endowments())
        if self.income is None or self.transition is None:
            raise InputError("a chain of your own needs both income and transition")
        for name in self.employment_parameters():
            if getattr(self, name) != self.__pydantic_fields__[name].default:
                raise InputError(f"{name} has no effect when income and transition are given; omit it")
        return own_risk(self.income, self.transition, self.regime_transition)

    def employment_endowments(self) -> Matrix:
        """In each regime of the built-in chain, what the unemployed and the employed have."""
        return (0.0, 1.0), (0.0, 1.0)

    @classmethod
    def employment_parameters(cls) -> tuple[str, ...]:
        """Those that only the built-in chain uses."""
        return JobFlows._fields


@cache
def _fields_of(parameters: type[Settings]) -> list[tuple[str, bool, Any]]:
    """Each one's name, whether it counts only if it is set, and its default."""
    fields = parameters.model_fields.items()
    return [(name, KeyedIfSet in field.metadata, field.default) for name, field in fields]
