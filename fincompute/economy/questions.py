"""What may be asked of an economy once it is solved: an impulse response, and a transition."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from fincompute.core.errors import InputError
from fincompute.core.settings import Settings
from fincompute.economy.income import JobFlows
from fincompute.economy.model import EconomyModel

MOST_PERIODS = 5000
FIXED_ALONG_A_PATH = {
    *JobFlows._fields,
    "gamma",
    "transition",
    "regime_transition",
    "beta_spread",
    "beta_shares",
    "beta_transition",
}


class Impulse(Settings):
    """The mean response to a change of regime, or to a shock that nobody foresaw."""

    periods: int = Field(default=40, ge=1, le=MOST_PERIODS)
    """How long to follow the response."""
    regime: NonNegativeInt = 0
    """The regime that the economy falls into, unless there is a shock."""
    from_regime: NonNegativeInt | None = None
    """The regime that it was in, or stays in under a shock. By default, the commonest other one."""
    shock: dict[str, float] | None = None
    """What is added to some parameters in the first period, such as productivity=0.01."""
    persistence: float = Field(default=0.0, ge=0, lt=1)
    """The share of the shock that is left from one period to the next."""

    def check_for(self, economy: EconomyModel) -> None:
        regimes = len(economy.risk.income)
        _check_regimes("impulse", [self.regime, self.from_regime or 0], regimes)
        if self.shock:
            shocked(economy, self.shock)
        elif regimes == 1:
            raise InputError("with no aggregate risk an impulse needs a shock, such as {'beta': 0.001}")
        elif self.persistence:
            raise InputError("impulse.persistence is that of a shock; a regime lasts as its chain says")
        elif self.regime == self.from_regime:
            raise InputError("impulse.regime and impulse.from_regime must differ")


class Path(Settings):
    """A transition, from some distribution and along some regimes and shocks."""

    periods: int | None = Field(default=None, ge=1, le=MOST_PERIODS)
    """How long to follow the transition. By default as long as its regimes, or else 200."""
    regimes: tuple[NonNegativeInt, ...] = Field(default=(), max_length=MOST_PERIODS)
    """Each period's, from the first. The last lasts to the end. By default it is the commonest throughout."""
    before: dict[str, Any] | None = None
    """Start from the long run of the economy that had these parameters, as after a sudden reform."""
    wealth: tuple[float, ...] | None = None
    """Start from households with these holdings, in the shares that `distribution` gives."""
    distribution: tuple[tuple[NonNegativeFloat, ...], ...] | None = None
    """A row for each income state, with a share for each of `wealth`. By default they are equally common."""
    wealth_scale: PositiveFloat = 1.0
    """What everyone's wealth is multiplied by at the start."""
    shocks: dict[str, tuple[float, ...] | float] | None = None
    """What is added to some parameters in each period. It is news in the first, and certain from then on."""

    @model_validator(mode="before")
    @classmethod
    def _from_arrays(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        lists = {
            name: np.asarray(each).tolist()
            for name, each in given.items()
            if isinstance(each, np.ndarray | xr.DataArray)
        }
        return given | lists

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.before and self.wealth:
            raise ValueError("before and wealth each say where to start; give only one")
        if self.wealth == () or (self.distribution is not None and self.wealth is None):
            raise ValueError("a distribution needs the wealth at each of its points")
        rows = self.distribution
        if rows is not None and ({len(row) for row in rows} != {len(self.wealth or ())} or not np.any(rows)):
            raise ValueError("each row of distribution must have a share for each of wealth, and not all 0")
        if self.periods and len(self.regimes) > self.periods:
            raise ValueError(
                f"there are {len(self.regimes)} regimes for {self.periods} periods; omit periods"
            )
        if max(map(np.size, (self.shocks or {}).values()), default=0) > MOST_PERIODS:
            raise ValueError(f"shocks may last {MOST_PERIODS:,} periods at most")
        return self

    @property
    def length(self) -> int:
        return self.periods or (len(self.regimes) if len(self.regimes) > 1 else 200)

    def check_for(self, economy: EconomyModel) -> None:
        regimes, states = economy.risk.income.shape
        _check_regimes("path", self.regimes, regimes)
        for name, changes in (self.shocks or {}).items():
            for extreme in (np.min(changes, initial=0), np.max(changes, initial=0)):
                shocked(economy, {name: extreme})
        if self.distribution is not None and len(self.distribution) != states:
            raise InputError(f"path.distribution must have a row for each of {states} income states")
        if self.before:
            try:
                earlier = economy.model_copy(update=self.before)
            except InputError as error:
                raise InputError(f"path.before: {error}") from None
            if earlier.risk.income.shape[1] != states or len(earlier.risk.income) not in (1, regimes):
                raise InputError(
                    "the economy of path.before must have the same income states, and the same regimes or one"
                )


class Questions(NamedTuple):
    welfare: bool = False
    impulse: Impulse | None = None
    path: Path | None = None


def _check_regimes(table: str, numbers: Any, regimes: int) -> None:
    if max(numbers, default=0) >= regimes:
        raise InputError(
            f"{table}: regimes are numbered from 0 to {regimes - 1}, so there is no {max(numbers)}"
        )


def shocked(economy: EconomyModel, changes: Mapping[str, float]) -> EconomyModel:
    """With these added to its parameters, in every regime."""
    values = {
        name: getattr(economy, name) for name in type(economy).model_fields if name not in FIXED_ALONG_A_PATH
    }
    allowed = [name for name, value in values.items() if isinstance(value, float | tuple)]
    if unknown := changes.keys() - set(allowed):
        raise InputError(f"no shock can move {min(unknown)!r}; the choices are {', '.join(allowed)}")
    if not any(changes.values()):
        return economy
    try:
        return economy.model_copy(
            update={name: np.add(values[name], change).tolist() for name, change in changes.items()}
        )
    except InputError as error:
        raise InputError(f"after the shock, {error}") from None
