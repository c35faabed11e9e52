"""Which market model to estimate, and how."""

import math
from typing import Any, Literal, TypeAlias

import numpy as np
from pydantic import Field

from fincompute.core.settings import Settings

ModelName: TypeAlias = Literal["auto", "historical", "plain-historical", "gbm", "factor", "t"]

DEFAULT_WINDOW = 1000
DEFAULT_DECAY = 0.94
DEFAULT_DOF = 5.0
WARM_UP = 20
"""A history's first returns only start the vol estimate."""
FORGOTTEN_WEIGHT = 1e-7
"""A day whose weight in the variance has decayed to this is left out."""


class MarketSettings(Settings):
    model: ModelName = "auto"
    """The market model. auto is filtered historical simulation, or t if the history is too short for that.

    historical replays past days at today's vol, and plain-historical replays them as they were.
    """
    window: int = Field(default=DEFAULT_WINDOW, ge=1, le=10**6)
    """How many of the latest days the model uses."""
    decay: float = Field(default=DEFAULT_DECAY, gt=0.5, lt=1)
    """How much of its variance estimate the model historical keeps from day to day."""
    factors: int = Field(default=64, ge=1, le=10**4)
    """The most factors that the model factor has."""
    dof: float = Field(default=DEFAULT_DOF, gt=2, lt=10**6)
    """The degrees of freedom of the model t. Fewer give heavier tails."""

    @property
    def is_filtered(self) -> bool:
        """Whether a replay scales each past day to today's vol."""
        return self.model in ("auto", "historical")

    @property
    def is_historical(self) -> bool:
        """Whether past days are replayed, if there are enough of them."""
        return self.is_filtered or self.model == "plain-historical"

    @property
    def warm_up(self) -> int:
        return WARM_UP if self.is_filtered else 0

    @property
    def memory(self) -> int:
        """The returns that matter: the window, and those that a filter's vol remembers on its first day."""
        if not self.is_filtered:
            return self.window
        return self.window + math.ceil(math.log(FORGOTTEN_WEIGHT) / math.log(self.decay))

    def replayed_days(self, returns: Any) -> Any:
        """Of a history of so many returns."""
        return np.minimum(np.maximum(returns - self.warm_up, 0), self.window)

    def factor_count(self, stocks: int, returns: int) -> int:
        """Of the diffusion that is estimated from a history of so many returns."""
        days = min(returns, self.window)
        return min(self.factors, stocks, max(1, days // 4)) if self.model == "factor" else min(stocks, days)
