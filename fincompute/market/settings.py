"""Every option of reading and cleaning option files."""

from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, field_validator

from fincompute.market.cells import DateOrder

Rate = Annotated[float, Field(gt=-1, lt=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class ReadSettings(BaseModel):
    """How option files are read. What is left unset comes from the file."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    clean: bool = True
    """Drop unusable quotes and take forwards from put-call parity. If false, keep every row as given."""
    rate: Rate | dict[Positive, Rate] | None = None
    """A continuously compounded rate (0.05 is 5%), or zero rates by years to maturity."""
    dividend: Rate | None = None
    """A continuous dividend yield. With it, forwards come from the spot and not from parity."""
    spot: Positive | None = None
    """The price of the underlying."""
    symbol: str | None = None
    """The underlying's name, for a file that has none."""
    quote_time: str | None = None
    """When the quotes were taken: a date, a time of day, or both."""
    time_zone: str | None = None
    """The zone of stamps that name none, such as America/Chicago."""
    exercise: Literal["european", "american"] | None = None
    """The exercise style."""
    date_order: DateOrder | None = None
    """Whether 01/02/2024 has its day first (dmy) or its month (mdy)."""

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone; use a name such as America/New_York") from None
