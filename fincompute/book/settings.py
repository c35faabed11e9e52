"""Which risks are wanted of a book, and how finely its exotics are simulated."""

from typing import Annotated

import numpy as np
from pydantic import Field, field_validator

from fincompute.core.settings import Seed, Settings
from fincompute.device.jit import Array
from fincompute.market.quotes.terms import tenor_days

FEWEST_PATHS = 2**13
USUAL_PATHS = 2**16
MOST_SHOCKS = 41
DAYS_A_YEAR = 365

SpotShock = Annotated[float, Field(gt=-1, le=2)]
VolShock = Annotated[float, Field(gt=-1, lt=1)]


class GreekSettings(Settings):
    tenors: tuple[str, ...] = Field(default=("1w", "1m", "3m", "6m", "1y", "2y", "5y"), max_length=40)
    """The ends of the ranges of expiries by which vega is given, in days, weeks, months or years."""
    paths: int = Field(default=USUAL_PATHS, ge=FEWEST_PATHS, le=2**26)
    """For each simulated value. Greeks and shocks take a quarter as many, or fewer if it has many dates."""
    seed: Seed = 0
    """Of those paths. Every trade has the same, so its value does not depend on the rest of the book."""

    @field_validator("tenors")
    @classmethod
    def _tenors_rise(cls, tenors: tuple[str, ...]) -> tuple[str, ...]:
        if not (np.diff([0, *map(tenor_days, tenors)]) > 0).all():
            raise ValueError(
                f"should be rising lengths of time, such as 1w, 3m and 2y, not {', '.join(tenors)}"
            )
        return tenors

    @property
    def greek_settings(self) -> "GreekSettings":
        """These alone, without the rest of a job."""
        return GreekSettings(**{name: getattr(self, name) for name in GreekSettings.model_fields})

    @property
    def tenor_ends(self) -> Array:
        """In years."""
        return np.array([tenor_days(tenor) / DAYS_A_YEAR for tenor in self.tenors])

    @property
    def tenor_names(self) -> list[str]:
        """Of each range, the last of which has no end."""
        starts = ["0", *self.tenors]
        return [*map("-".join, zip(starts, self.tenors, strict=False)), f"over {starts[-1]}"]


class RiskSettings(GreekSettings):
    spot_shocks: tuple[SpotShock, ...] = Field(
        default=(-0.2, -0.1, -0.05, 0.0, 0.05, 0.1, 0.2), min_length=1, max_length=MOST_SHOCKS
    )
    """The grid's moves of every spot: -0.1 is a fall of 10%."""
    vol_shocks: tuple[VolShock, ...] = Field(default=(-0.05, 0.0, 0.05), min_length=1, max_length=MOST_SHOCKS)
    """The grid's moves of every implied vol: 0.05 is a rise of five points."""

    @field_validator("spot_shocks", "vol_shocks")
    @classmethod
    def _in_order(cls, shocks: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(shocks)))
