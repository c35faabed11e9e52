"""How an economy is to be solved."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fincompute.core.settings import KeyedIfSet, Seed, Settings


class Solver(Settings):
    """How to solve an economy."""

    method: Literal["agents", "histogram"] = "agents"
    """Simulate a finite population, or a continuum by Young's histogram, which is the default with capital.
    With no aggregate risk either gives the stationary equilibrium, which needs no draws."""
    rule: Literal["auto", "current", "last_and_current"] = "auto"
    """What the forecast of a price depends on: as much of the past as it needs, or only these regimes."""
    periods: int = Field(default=1200, ge=10, le=10**7)
    """The length of the simulation, with its burn-in. With capital the default is 11,000."""
    burn_in: int | None = Field(default=None, ge=0)
    """Periods to discard. By default 200, or 1,000 with capital, or a sixth of a shorter simulation."""
    agents: int = Field(default=5120, ge=10, le=2 * 10**7)
    """The size of the population."""
    seed: Seed | None = 0
    """Economies with the same seed and chain of regimes live through the same history."""
    wealth_points: int = Field(default=1000, ge=10, le=10**5)
    """The size of the wealth grid. With capital the default is 500."""
    wealth_max: float | None = Field(default=None, gt=0)
    """The top of the wealth grid, which otherwise sizes itself."""
    aggregate_points: Annotated[int, Field(ge=2, le=9), KeyedIfSet] = 4
    """At how many values of the aggregate, in each regime, the policy is solved."""
    price_points: int = Field(default=0, ge=0, le=10**5)
    """If not zero, the result has consumption on the full grid, at this many values of the aggregate."""
    sample_agents: int = Field(default=5, ge=0, le=10**5)
    """How many households' paths the result has. With capital the default is 1."""
    tolerance: float = Field(default=1e-6, gt=1e-12, lt=0.1)
    """The largest relative gap between the rule's forecasts and what they lead to."""
    max_passes: int = Field(default=300, ge=1, le=10**4)
    """How many passes of policy and simulation to allow."""

    @model_validator(mode="after")
    def _keeps_some_periods(self) -> Self:
        if self.burn_in is not None and self.burn_in > self.periods - 5:
            raise ValueError(
                f"burn_in must leave 5 or more of the {self.periods} periods, not {self.burn_in}"
            )
        return self

    def as_table(self) -> dict[str, Any]:
        """With the defaults too, which the stores of sweeps are keyed on."""
        table = dict(vars(self))
        if self.aggregate_points == self.__pydantic_fields__["aggregate_points"].default:
            del table["aggregate_points"]
        return table
