"""Every option of reading and cleaning option files."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fincompute.core.settings import KeyedIfSet, Moment, Settings
from fincompute.market.layouts import Exercise, Layout, Positive, Prices, Role, TimeZone
from fincompute.market.tables.cells import DateOrder

Rate = Annotated[float, Field(gt=-1, lt=1)]

USUAL_WINGS = 2.5


class ReadSettings(Settings):
    """How option files are read. What is left unset comes from the file."""

    clean: bool = True
    """Drop unusable quotes and take forwards from put-call parity. If false, keep every row as given."""
    rate: Rate | dict[Positive, Rate] | None = None
    """A continuously compounded rate (0.05 is 5%), or zero rates by years to maturity."""
    dividend: Rate | None = None
    """A continuous dividend yield. With it, forwards come from the spot and the rate, not from parity."""
    cash_dividends: dict[date, Positive] | None = None
    """Cash dividends by ex-date. With them, forwards come from the spot and the rate, not from parity."""
    spot: Positive | None = None
    """The price of the underlying."""
    symbol: str | None = None
    """The underlying's name, for a file that has none."""
    quote_time: Moment | None = None
    """When the quotes were taken: a date, a time of day, or both."""
    expiry: Moment | None = None
    """The expiry, for a file that holds one and does not name it."""
    option_type: Annotated[Literal["call", "put"] | None, KeyedIfSet] = None
    """The kind of every option, for a file that holds one kind and does not name it."""
    prices: Annotated[Prices | None, KeyedIfSet] = None
    """What to fit: bids and asks, last prices, or implied vols. Last prices are used only if asked for."""
    time_zone: TimeZone | None = None
    """The zone of stamps that name none, such as America/Chicago. By default, the exchange's."""
    exchange: str | None = None
    """The exchange whose hours and holidays apply, such as XNYS (the default), XLON or 24/7."""
    exercise: Exercise | None = None
    """The exercise style."""
    futures: bool | None = None
    """The options are on futures, so the spot says nothing of the forward."""
    date_order: DateOrder | None = None
    """Whether 01/02/2024 has its day first (dmy) or its month (mdy)."""
    wings: float = Field(default=USUAL_WINGS, gt=0, allow_inf_nan=True)
    """Keep strikes within this many at-the-money standard deviations of the forward.

    At the default, a surface of American quotes keeps the others too.
    """
    min_days: float | None = Field(default=None, ge=0)
    """Leave out nearer expiries. By default 7, or 1 if fewer than three would remain; for a surface, 0."""
    sides: Literal["otm", "both"] = "otm"
    """Keep only the out-of-the-money option of each strike, or both the call and the put."""
    layout: Layout | None = None
    """The columns and conventions of a file that is not recognised."""

    @property
    def has_dividends(self) -> bool:
        return self.dividend is not None or self.cash_dividends is not None

    @property
    def declared(self) -> list[Role]:
        """The roles whose columns the layout names."""
        return [role for role, names in self.layout.columns.items() if names] if self.layout else []

    @model_validator(mode="after")
    def _carry_is_whole(self) -> Self:
        if self.rate == {} or (self.clean and self.has_dividends and self.rate is None):
            raise ValueError("set rate to a number or a curve: dividends alone do not give a forward")
        return self
