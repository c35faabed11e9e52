"""What to estimate, and with which trials."""

from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, Field, field_validator

from fincompute.core.errors import InputError
from fincompute.core.settings import KeyedIfSet, Precision, Seed, Settings
from fincompute.risk.markets.settings import MarketSettings
from fincompute.risk.simulation.reach import enough_scenarios

MOST_TRIALS = 2**31


def _is_level(level: float) -> float:
    if not 0.5 < level < 1:
        raise ValueError(f"should lie between 0.5 and 1, such as 0.99, not {level:g}")
    return level


Level: TypeAlias = Annotated[float, AfterValidator(_is_level)]
Horizon: TypeAlias = Annotated[int, Field(ge=1, le=2520)]
TrialCount: TypeAlias = Annotated[int, Field(ge=1, le=MOST_TRIALS)]


class VolSettings(Settings):
    vol_moves: Annotated[Literal["auto", "surfaces", "index", "prices", "none"], KeyedIfSet] = "auto"
    """How options' vols move: as past surfaces did, as a vol index did, or by a rule from prices alone.

    auto takes the first of those that the input has, for each underlying and day.
    """


class ScenarioSettings(VolSettings, MarketSettings):
    """What a value at risk shares with its backtest."""

    sampling: Literal["plain", "importance"] = "plain"
    """importance crowds the trials into the tail, for the same error from far fewer."""
    seed: Seed | None = 0
    """Of the random numbers."""

    def replays(self, returns: int, level: float) -> bool:
        """Whether the model is historical simulation, given so many returns."""
        enough = bool(self.replayed_days(returns) >= enough_scenarios(level))
        if self.is_historical and self.model != "auto" and not enough:
            before = f" and {self.warm_up} more returns before it" if self.warm_up else ""
            raise InputError(
                f"Historical simulation at level {level:g} needs a window of {enough_scenarios(level):,} "
                f"days{before}, but the window is {self.window:,} and there "
                f"are {returns:,} returns. Give more, lower the level, or choose the model 't'."
            )
        return enough and self.is_historical


class VarSettings(ScenarioSettings):
    level: Level | Annotated[list[Level], Field(min_length=1)] = 0.99
    """The probability of a loss no greater than the VaR. Several make a dimension."""
    horizon: Horizon | Annotated[list[Horizon], Field(min_length=1)] = 1
    """In trading days. Several make a dimension."""
    trials: TrialCount | None = None
    """By default 2^20, or 2^16 paths of past days. One historical day has a scenario for each past day."""
    dtype: Precision = "float32"
    """The precision of the simulation."""
    confidence: float = Field(default=0.95, gt=0, lt=1)
    """Of the intervals."""

    @field_validator("level", "horizon", mode="before")
    @classmethod
    def _from_array(cls, given: Any) -> Any:
        return given.tolist() if hasattr(given, "tolist") else given

    @property
    def levels(self) -> list[float]:
        return list(dict.fromkeys(self.level)) if isinstance(self.level, list) else [self.level]

    @property
    def horizons(self) -> list[int]:
        return list(dict.fromkeys(self.horizon)) if isinstance(self.horizon, list) else [self.horizon]
