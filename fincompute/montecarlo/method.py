"""How a price is to be simulated."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, PositiveFloat, model_validator

from fincompute.core.settings import KeyedIfSet, Precision, Seed, Settings
from fincompute.montecarlo.contracts import StepCount
from fincompute.montecarlo.draws import REPLICATES
from fincompute.montecarlo.sobol import POINT_BITS

Sampling: TypeAlias = Literal[
    "plain", "antithetic", "sobol", "control", "antithetic+control", "sobol+control"
]

GAINS = {"plain": 1, "antithetic": 2, "sobol": 16, "control": 4, "antithetic+control": 8, "sobol+control": 64}
"""About how many plain paths each path is worth."""

GREEKS = ("delta", "gamma", "vega", "rho", "theta")
DEFAULT_PATHS = 10**6
MOST_PATHS = 10**15


class SimulationSettings(Settings):
    paths: Annotated[int, Field(ge=1, le=MOST_PATHS)] | None = None
    """A million if left out; 1e9 will do. With a target, the most that may be run."""
    target_stderr: PositiveFloat | None = None
    """Add paths until every price's standard error is at most this."""
    seed: Seed | None = None
    """If left out, one is drawn, and the result gives it."""
    dtype: Precision = "float64"
    """The precision of the paths."""
    sampling: Sampling = "plain"
    """The others reach the same error from fewer paths."""
    steps: StepCount | None = None
    """The fewest time steps to the last expiry. By default the model chooses."""
    greeks: bool = False
    """Also give delta, gamma and vega, each with its standard error. Several assets each have their own,
    and there are slopes in their correlations too."""
    all_greeks: Annotated[bool, KeyedIfSet] = False
    """Give those Greeks, and rho and theta too."""
    regression_paths: Annotated[Annotated[int, Field(ge=1, le=10**9)] | None, KeyedIfSet] = None
    """On how many other paths early exercise is learnt. By default it grows as the root of paths."""

    @model_validator(mode="after")
    def _has_enough_points(self) -> Self:
        if self.paths and self.paths > self.possible_paths:
            raise ValueError(
                f"with Sobol points, paths must be at most {self.possible_paths:,}, not {self.paths:,}"
            )
        return self

    @property
    def greek_names(self) -> tuple[str, ...]:
        """Those that are asked for."""
        return GREEKS if self.all_greeks else GREEKS[:3] if self.greeks else ()

    @property
    def mirrored(self) -> bool:
        return "antithetic" in self.sampling

    @property
    def controlled(self) -> bool:
        return "control" in self.sampling

    @property
    def replicates(self) -> int:
        return REPLICATES if "sobol" in self.sampling else 1

    @property
    def possible_paths(self) -> int:
        return MOST_PATHS if self.replicates == 1 else REPLICATES * 2**POINT_BITS

    @property
    def most_paths(self) -> int:
        """How many will be run, or with a target how many may be."""
        return self.round_up(self.paths or (MOST_PATHS if self.target_stderr else DEFAULT_PATHS))

    def round_up(self, paths: int) -> int:
        """To whole pairs, or to the same number for each replicate."""
        multiple = self.replicates << self.mirrored
        return -(-paths // multiple) * multiple

    def likely_paths(self, spread: float) -> float:
        """How many will be run. `spread` is a guess at a payoff's standard deviation."""
        return self.plain_paths(spread) / GAINS[self.sampling]

    def refinement(self, spread: float) -> float:
        """How many times finer than for a million plain paths the steps must be, to keep the bias unseen.

        A bias falls as the square of the step.
        """
        return float(max(1.0, self.plain_paths(spread) / DEFAULT_PATHS) ** 0.25)

    def plain_paths(self, spread: float) -> int:
        """How many plain paths would be as accurate as this run."""
        most = GAINS[self.sampling] * self.most_paths
        return most if self.target_stderr is None else int(min(most**0.5, spread / self.target_stderr) ** 2)

    def bump(self, paths: int, smooth: bool = True) -> float:
        """The move behind a Greek, as a share of the vol. It shrinks to keep its bias below the error.

        With Sobol points that falls faster, if the payoffs are `smooth`.
        """
        bump: float = 0.5 * float(paths) ** (-1 / 3 if self.replicates > 1 and smooth else -1 / 5)
        return max(bump, 2.0**-5) if self.dtype == "float32" else bump
