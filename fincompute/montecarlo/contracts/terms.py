"""The limits and the help of every contract's fields, for Python, job files and the command alike."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, field_validator, model_validator

from fincompute.core.settings import KeyedIfSet, Settings

OptionKind: TypeAlias = Literal["call", "put"]
Average: TypeAlias = Literal["arithmetic", "geometric"]
BarrierStyle: TypeAlias = Literal["up-and-out", "up-and-in", "down-and-out", "down-and-in"]
KnockIn: TypeAlias = Literal["expiry", "dates", "daily", "continuous"]
Leader: TypeAlias = Literal["best", "worst"]
Dates: TypeAlias = int | Sequence[float]
"""How many evenly spaced dates there are, the last at `tau`; or the dates themselves, in years."""
Fixings: TypeAlias = Sequence[float | Sequence[float]]
"""The price on each date that has passed, oldest first; or for each date a price an asset."""

MOST_STEPS = 50_000

StepCount: TypeAlias = Annotated[int, Field(ge=1, le=MOST_STEPS)]
_Dates: TypeAlias = StepCount | tuple[NonNegativeFloat, ...]
_Prices: TypeAlias = PositiveFloat | tuple[PositiveFloat, ...]
_ByDate: TypeAlias = NonNegativeFloat | tuple[NonNegativeFloat, ...]


class ContractTerms(Settings):
    """The limits of every contract's fields. None stands for a contract's own default."""

    strike: NonNegativeFloat | None = None
    tau: NonNegativeFloat
    """Years to expiry."""
    kind: OptionKind | None = None
    """A call, if left out."""
    cash: NonNegativeFloat | None = None
    """What a digital pays; 1 if left out."""
    dates: _Dates | None = None
    """How many evenly spaced dates are still to come, or those dates in years. If left out, averages and
    variance are daily, and barriers and lookbacks continuous."""
    average: Average | None = None
    """Of an Asian option; arithmetic if left out."""
    barrier: PositiveFloat | None = None
    """A barrier's level. An autocallable's is its knock-in, as a share of the initial level."""
    style: BarrierStyle | None = None
    """What touching the barrier does."""
    rebate: NonNegativeFloat | None = None
    """What a barrier option that ends void pays at expiry."""

    on: Annotated[Leader | NonNegativeInt | tuple[float, ...] | None, KeyedIfSet] = None
    """Of several assets: best, worst, a weight for each, or the number of one, counted from 0."""
    initial: Annotated[_Prices | None, KeyedIfSet] = None
    """The price, or each asset's, of which strikes and barriers are shares."""

    notional: Annotated[PositiveFloat | None, KeyedIfSet] = None
    """Of an autocallable or a cliquet; 100 if left out."""
    coupon: Annotated[_ByDate | None, KeyedIfSet] = None
    """What an autocallable pays on each date, as a share of its notional; or one for each date."""
    coupon_barrier: Annotated[_ByDate | None, KeyedIfSet] = None
    """The share of the initial level from which the coupon is paid. If left out, it is the call level."""
    memory: Annotated[bool | None, KeyedIfSet] = None
    """Pay missed coupons with the next one that is earned."""
    call_level: Annotated[_ByDate | None, KeyedIfSet] = None
    """The share of the initial level from which the note is repaid early, 1 if left out; or one a date."""
    non_call: Annotated[NonNegativeInt | None, KeyedIfSet] = None
    """On so many of its first dates it is not called."""
    knock_in: Annotated[KnockIn | _Dates | None, KeyedIfSet] = None
    """When an autocallable's barrier is watched: expiry (the default), dates, daily, continuous, or on dates
    of its own."""

    local_floor: Annotated[float | None, KeyedIfSet] = None
    """The least that each of a cliquet's returns counts for."""
    local_cap: Annotated[float | None, KeyedIfSet] = None
    """The most that each counts for."""
    global_floor: Annotated[float | None, KeyedIfSet] = None
    """The least that their sum counts for."""
    global_cap: Annotated[float | None, KeyedIfSet] = None
    """The most that their sum counts for."""
    start: Annotated[NonNegativeFloat | None, KeyedIfSet] = None
    """Years until the first return of a cliquet or a variance swap begins."""
    vega_notional: Annotated[PositiveFloat | None, KeyedIfSet] = None
    """About what a variance swap pays for each vol point above its strike; 1 if left out."""
    variance_notional: Annotated[PositiveFloat | None, KeyedIfSet] = None
    """In place of that, what it pays for each squared vol point."""
    cap: Annotated[Annotated[float, Field(ge=1)] | None, KeyedIfSet] = None
    """The most that its realised vol counts for, as a multiple of the strike, such as 2.5."""
    days_a_year: Annotated[PositiveFloat | None, KeyedIfSet] = None
    """What annualises the mean of its squared returns; 252 if they are daily."""

    fixings: Annotated[tuple[_Prices, ...] | None, KeyedIfSet] = None
    """The prices on the dates that have passed, oldest first."""
    hit: Annotated[bool | None, KeyedIfSet] = None
    """The barrier has already been touched."""
    extreme: Annotated[PositiveFloat | None, KeyedIfSet] = None
    """A lookback's highest or lowest level so far."""
    missed_coupons: Annotated[NonNegativeInt | None, KeyedIfSet] = None
    """How many coupons an autocallable with memory owes, from before any fixings."""
    realised_vol: Annotated[NonNegativeFloat | None, KeyedIfSet] = None
    """A variance swap's vol so far, from before any fixings."""
    realised_returns: Annotated[NonNegativeInt | None, KeyedIfSet] = None
    """How many returns that vol is of."""

    @field_validator(
        "dates",
        "on",
        "initial",
        "coupon",
        "coupon_barrier",
        "call_level",
        "knock_in",
        "fixings",
        mode="before",
    )
    @classmethod
    def _as_python(cls, values: Any) -> Any:
        """An array of one number could pass for a count."""
        return np.asarray(values).tolist() if hasattr(values, "__array__") else values

    @field_validator("dates", mode="before")
    @classmethod
    def _none_has_passed(cls, dates: Any) -> Any:
        first = next(iter(dates), 0) if np.iterable(dates) else 0
        if isinstance(first, float | int) and first < 0:
            raise ValueError("list only those still to come, and give the prices on the others as fixings")
        return dates

    @model_validator(mode="after")
    def _dates_rise(self) -> Self:
        has_past = self.fixings or self.hit or self.extreme or self.realised_returns
        if self.dates == () and not has_past:
            raise ValueError("dates must list at least one time, unless fixings give those that have passed")
        for name, dates in (("dates", self.dates), ("knock_in", self.knock_in)):
            if dates and isinstance(dates, tuple) and (dates[-1] > self.tau + 1e-12 or _fall(dates)):
                raise ValueError(f"{name} must be years that rise, up to its tau of {self.tau:g}")
        return self


def _fall(dates: tuple[float, ...]) -> bool:
    return bool((np.diff(dates) <= 0).any())
