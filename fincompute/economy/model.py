"""What makes an economy: a budget, one aggregate that sets it, and where the search for that starts.

Every household maximises expected discounted CRRA utility subject to

    c + price * savings = payoff * wealth + income,    savings >= -B,    tomorrow's wealth = savings.

An economy says how price, payoff and income depend on the regime and on one positive aggregate, which
households forecast. Its equations are plain NumPy. The solver tabulates them, so no kernel knows of any
economy.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from operator import attrgetter
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from pydantic import model_validator

from fincompute.device.jit import Array
from fincompute.economy.parameters import HouseholdParameters

ByRegime: TypeAlias = float | tuple[float, ...]
"""The type of a parameter that has one value, or one for each regime."""


class Budget(NamedTuple):
    """The terms of c + price * savings = payoff * wealth + income."""

    income: Any
    payoff: Any = 1.0
    price: Any = 1.0
    reported: Mapping[str, Any] = MappingProxyType({})
    """Further aggregates by name, such as output, for the result's series and responses."""


class ClearingPrice(NamedTuple):
    """The aggregate is the price at which households' mean savings equal the economy's `supply`."""

    name: str
    asset: str = "savings"
    """What a result calls households' savings."""


class MeanWealth(NamedTuple):
    """The aggregate is the mean wealth that households bring into the period, as capital is."""

    name: str
    asset: str = "savings"
    """What a result calls households' savings."""


class Calibrations(NamedTuple):
    """Economies' numbers. Each array runs over economies and then regimes, or any series of regimes."""

    parameters: Array
    """Beta, and then each of the `numeric_parameters`."""
    endowment: Array
    unemployed: Array
    shares: Array
    """Of the income states, within each regime."""

    def along(self, regimes: Array) -> "Calibrations":
        return Calibrations(*(by_period(array, regimes) for array in self))


def by_period(table: Array, rows: Array) -> Array:
    """`table[economy, rows[economy, period]]`. Periods are adjacent in memory, for NumPy to loop over."""
    count, size, width = table.shape
    starts = np.arange(count)[:, None] * size * width + np.arange(width)
    return np.asarray(table.take(starts[..., None] + rows[:, None].astype(np.intp) * width).swapaxes(1, 2))


class EconomyModel(HouseholdParameters):
    """The base of an economy. A subclass declares its parameters as fields, and writes its equations.

    It sets `aggregate`, and defines `budget`, `guess` and, if a price clears its market, `supply`. These
    three are called once for a whole batch, on a copy in which each `float` or `ByRegime` parameter is an
    array. The arrays broadcast, so the equations read as if for one economy, one regime and one household.

    Attributes
    ----------
    endowment
        A household's level in `income`. With the built-in chain it is 0 out of work and 1 in work.
    unemployed
        1 for a household that is out of work, or whose level in `income` is 0; and else 0.
    """

    aggregate: ClassVar[ClearingPrice | MeanWealth]
    solver_defaults: ClassVar[Mapping[str, Any]] = {}
    """Settings of the solver that suit this economy better than its own defaults."""
    usual_burn_in: ClassVar[int] = 200

    def budget(self, aggregate: Array, /) -> Budget:
        """A household's budget, when the aggregate has this value. It must be smooth in that."""
        raise NotImplementedError

    def supply(self, price: Array, /) -> Any:
        """The savings a household at which a `ClearingPrice` clears the market."""
        return 0.0

    def guess(self) -> Any:
        """The aggregate, within a factor of ten, as in an economy of one household.

        `beta` is here that of the most patient type. For a price, too low is the safe side.
        """
        raise NotImplementedError

    def mean(self, values: Any) -> Array:
        """Over the households of a regime."""
        return np.asarray((vars(self)["_shares"] * values).sum(axis=2, keepdims=True))

    def expected(self, values: Array) -> Array:
        """Over tomorrow's regimes. Only `guess` may use it."""
        return np.asarray((vars(self)["_chances"] * values.swapaxes(1, 2)).sum(axis=2, keepdims=True))

    @property
    def endowment(self) -> Array:
        return np.asarray(vars(self)["_endowment"])

    @property
    def unemployed(self) -> Array:
        return np.asarray(vars(self)["_unemployed"])

    @model_validator(mode="after")
    def _has_equations_and_a_value_a_regime(self) -> Self:
        model = type(self)
        if not hasattr(model, "aggregate") or model.budget is _BUDGET or model.guess is _GUESS:
            raise ValueError(f"{model.__name__} must set aggregate, and define budget and guess")
        regimes = len(self.risk.income)
        values = vars(self)
        for name in numeric_parameters(model):
            if type(value := values[name]) is tuple and len(value) not in (1, regimes):
                raise ValueError(
                    f"{name} must be one number, or one for each of {regimes} regimes, not {value}"
                )
        return self

    def as_batch(self, calibrations: Calibrations, regime_transition: Array | None = None) -> Self:
        """The copy that the equations are called on. Its arrays run over economy, regime, state and value."""
        batch = self.__copy__()
        columns = calibrations.parameters.transpose(2, 0, 1)[..., None, None]
        vars(batch).update(
            zip(("beta", *numeric_parameters(type(self))), columns, strict=True),
            _endowment=calibrations.endowment[..., None],
            _unemployed=calibrations.unemployed[..., None],
            _shares=calibrations.shares[..., None],
            _chances=None if regime_transition is None else regime_transition[..., None],
        )
        return batch


_BUDGET = EconomyModel.budget
_GUESS = EconomyModel.guess


@cache
def numeric_parameters(model: type[EconomyModel]) -> tuple[str, ...]:
    """Those that may differ within a batch."""
    return tuple(name for name, field in model.model_fields.items() if field.annotation in (float, ByRegime))


@cache
def structure_of(model: type[EconomyModel]) -> Any:
    """Gives an economy's other parameters of its own, such as switches, which a batch must share."""
    unshared = {*HouseholdParameters.model_fields, *numeric_parameters(model), *model.employment_parameters()}
    return attrgetter("__class__", *(name for name in model.model_fields if name not in unshared))


def calibrations_of(
    economies: Sequence[EconomyModel], endowment: Array, unemployed: Array, shares: Array
) -> Calibrations:
    """From economies of one structure, and their `IncomeRisk`s' arrays."""
    names = numeric_parameters(type(economies[0]))
    count, regimes, _ = endowment.shape
    parameters = np.empty((count, regimes, 1 + len(names)))
    parameters[:, :, 0] = [[max(economy.betas)] for economy in economies]
    for place, values in enumerate(zip(*map(attrgetter(*names), economies), strict=True), 1):
        if tuple in map(type, values):
            rows = [value if type(value) is tuple else (value,) for value in values]
            parameters[:, :, place] = [(row * regimes)[:regimes] for row in rows]
        else:
            parameters[:, :, place].T[:] = values
    return Calibrations(parameters, endowment, unemployed, shares / shares.sum(axis=2, keepdims=True))
