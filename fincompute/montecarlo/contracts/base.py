"""What every contract has: checked fields, an underlying, and the fixings that it has seen."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import Field, dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeAlias

from fincompute.core.errors import InputError
from fincompute.montecarlo.contracts.monitoring import Monitoring
from fincompute.montecarlo.contracts.terms import MOST_STEPS, ContractTerms, Dates, Leader
from fincompute.montecarlo.contracts.underlying import Underlying
from fincompute.montecarlo.payoffs import Claim
from fincompute.montecarlo.statistics import FINAL, ON_RATIOS

TRADING_DAYS = 252
SIGNS = {"call": 1, "put": -1}

KEYED_IF_SET = {"keyed_if_set": True}
"""Marks a field that is newer than some stores: at its default, it is no part of a job's identity."""

Terms: TypeAlias = tuple[Monitoring, Claim]


@dataclass(frozen=True, repr=False)
class Contract:
    """The base of the contracts, which are frozen dataclasses. These parameters mean the same in each.

    Parameters
    ----------
    tau
        Years to expiry.
    kind
        "call" or "put".
    dates
        How many evenly spaced dates there are up to `tau`, or the dates in years from now.
    on
        What it watches of several assets: "best", "worst", a weight for each, or the number of one.
    initial
        A price, or one for each asset. The contract then watches prices as shares of these, and its strike
        and barrier are such shares too.
    """

    on: Leader | int | Sequence[float] | None = field(default=None, kw_only=True, metadata=KEYED_IF_SET)
    initial: float | Sequence[float] | None = field(default=None, kw_only=True, metadata=KEYED_IF_SET)

    if TYPE_CHECKING:  # each contract declares it, in its own place among the fields

        @property
        def tau(self) -> float: ...

    def __post_init__(self) -> None:
        given = vars(self).copy()
        given.pop("function", None)
        try:
            for name, value in given.items():
                if value is None and self.__dataclass_fields__[name].default is not None:
                    raise InputError(f"{name} cannot be None")
            checked = vars(ContractTerms.checked(given))
            vars(self).update({name: checked[name] for name in given})
            self._check()
        except InputError as error:
            raise InputError(f"{self.name}'s {error}") from None

    @property
    def name(self) -> str:
        return type(self).__name__

    def terms(self, spots: Sequence[float]) -> Terms:
        """What the engine is to watch and pay, when the assets stand at these prices."""
        try:
            underlying = self.underlying(spots).sized(spots)
            monitoring, claim = self._terms(underlying, underlying.level(spots))
            if underlying.size and monitoring.statistic in ON_RATIOS:
                raise InputError("level must stay above 0, so on can have no weight below 0")
            return monitoring, claim
        except InputError as error:
            raise InputError(f"{self.name}'s {error}") from None

    def underlying(self, spots: Sequence[float]) -> Underlying:
        return Underlying.among(len(spots), self.on, self.initial)

    def levels(self) -> tuple[float, float]:
        """Its strike and its barrier, as levels of its underlying, or NaN for what it lacks."""
        return getattr(self, "strike", None) or math.nan, getattr(self, "barrier", None) or math.nan

    def watched_assets(self, spots: Sequence[float]) -> list[int]:
        return self.terms(spots)[0].underlying.members

    def price_levels(self, spots: Sequence[float], asset: int) -> list[float]:
        """Its `levels` as prices of that asset, if all the assets move in proportion. A spread's are NaN."""
        underlying = self.underlying(spots).sized(spots)
        if isinstance(underlying.on, int):
            scale = underlying.initial[asset] if underlying.on == asset else math.nan
        else:
            scale = math.nan if underlying.size else spots[asset] / underlying.level(spots)
        return [scale * level for level in self.levels()]

    def describe(self) -> str:
        """Like its repr, but short: no defaults other than the kind, and no long lists."""
        parts = []
        for declared, value in self._values():
            if declared.name == "kind":
                parts.append(value)
            elif value != declared.default:
                parts.append(_described(declared.name, value))
        return f"{self.name}({', '.join(parts)})"

    def identifying_parts(self) -> list[Any]:
        """For a store."""
        values = [value for declared, value in self._values() if not declared.metadata]
        return [self.name, values, *self._newer_parts()]

    def __repr__(self) -> str:
        shown = [f"{declared.name}={value!r}" for declared, value in self._values()]
        return f"{self.name}({', '.join(shown)})"

    def _check(self) -> None:
        """Refuse fields that are each within their limits, but do not go together."""

    def _terms(self, underlying: Underlying, level: float) -> Terms:
        """`level` is the underlying's today."""
        raise NotImplementedError

    def _values(self) -> Iterator[tuple[Field[Any], Any]]:
        """The fields and their values, with the newer ones last, and only if they are set."""
        for declared in sorted(fields(self), key=lambda each: bool(each.metadata)):
            value = getattr(self, declared.name)
            if not declared.metadata or value != declared.default:
                yield declared, value

    def _newer_parts(self) -> list[Any]:
        return [[declared.name, value] for declared, value in self._values() if declared.metadata]


def fixed_payment(underlying: Underlying, tau: float, amount: float) -> Terms:
    """The terms of a contract whose past has settled what it pays."""
    return Monitoring(FINAL, underlying, tau, 1), Claim.fixed(amount)


def or_daily(dates: Dates | None, years: float, days_a_year: float = TRADING_DAYS) -> Dates:
    if dates is not None:
        return dates
    days = max(1, round(days_a_year * years))
    if days > MOST_STEPS:
        raise InputError(f"dates would be {days:,} days, and the most is {MOST_STEPS:,}. Set dates.")
    return days


def _described(name: str, value: Any) -> str:
    if not isinstance(value, tuple):
        text = f"{value:.10g}" if isinstance(value, float) else getattr(value, "__name__", value)
        return f"{name}={text}"
    if name == "fixings" or not value:
        return f"{len(value)} {name.removesuffix('s') if len(value) == 1 else name}"
    if name == "dates" and len(value) > 1:
        return f"{len(value)} dates from {value[0]:g} to {value[-1]:g}"
    shown = [f"{each:g}" for each in value]
    return f"{name}=[{', '.join(shown if len(shown) <= 5 else [shown[0], '...', shown[-1]])}]"
