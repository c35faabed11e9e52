"""What an estimation is to match, and with which parameters."""

from typing import Annotated, Any, Literal, Self

import xarray as xr
from pydantic import Field, PositiveFloat, field_validator, model_validator

from fincompute.core.settings import InMemory, KeyedIfSet, Option
from fincompute.economy.bond import Economy
from fincompute.economy.capital import CapitalEconomy
from fincompute.economy.model import ClearingPrice
from fincompute.economy.settings import Solver
from fincompute.jobs.economy.settings import ModelSettings
from fincompute.jobs.economy.users_code import UsersCode
from fincompute.jobs.economy.variables import moments_of, public_name

USUAL_BOUNDS = {
    "beta": (0.9, 0.999),
    "gamma": (0.5, 8.0),
    "borrowing_limit": (0.05, 3.0),  # in mean incomes
    "replacement": (0.05, 0.9),
    "alpha": (0.2, 0.5),
    "delta": (0.005, 0.15),
}


class TrialSolver(Solver):
    method: Literal["agents", "histogram"] = "histogram"
    """Simulate a continuum by Young's histogram, or a finite population."""


class EstimationSettings(ModelSettings):
    moments: dict[str, float]
    """Values of any of the moments that a solved economy reports, such as mean_interest_rate and wealth_gini,
    or of own_moments; at least one for each parameter. In Python, a Dataset gives all that it holds."""
    parameters: dict[str, tuple[float, float]] | tuple[str, ...] = ("beta", "borrowing_limit")
    """What to estimate: names with their lowest and highest values, or names alone for the usual bounds."""
    stderr: dict[str, PositiveFloat] | None = None
    """The standard error of each moment, whose inverse is its weight. Without them, a moment is weighted by
    its spread over the bounds, and the data are taken to be a sample as long as the simulation."""
    own_moments: Annotated[dict[str, str | InMemory[UsersCode]] | None, KeyedIfSet] = None
    """Your own moments by name: each a function from an economy's result to a number, or file.py:name."""
    economy: Annotated[Economy | CapitalEconomy, Option(flat=True)] = Field(default={}, validate_default=True)
    """The parameters that stay fixed."""
    solver: Annotated[TrialSolver, Option(flat=True)] = Field(default={}, validate_default=True)
    """The solver of each trial."""

    @field_validator("moments", mode="before")
    @classmethod
    def _from_a_result(cls, given: Any) -> Any:
        if not isinstance(given, xr.Dataset):
            return given
        aggregate = ClearingPrice(given.attrs.get("aggregate", "price"))
        names = [public_name(aggregate, name) for name in moments_of(aggregate)]
        return {
            name: given[name].values.tolist()
            for name in names
            if name in given and given[name].notnull().all()
        }

    @field_validator("own_moments", mode="plain")
    @classmethod
    def _are_functions(cls, given: Any) -> Any:
        if not isinstance(given, dict | None):
            raise ValueError(f"must map names to functions, not {given!r:.60}")
        functions = {name: UsersCode.of(each) for name, each in (given or {}).items()}
        for name, code in functions.items():
            if not callable(code.value):
                raise ValueError(
                    f"{name} must be a function of a result, or file.py:name; not {code.value!r:.60}"
                )
        return functions or None

    @field_validator("parameters", mode="before")
    @classmethod
    def _listed(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _can_be_estimated(self) -> Self:
        known = [*self.built_in_moments, *(self.own_moments or ())]
        if self.moments.keys() - set(known):
            raise ValueError(f"moments must give values for some of {', '.join(known)}; not {self.moments}")
        if unused := (self.own_moments or {}).keys() - self.moments.keys():
            raise ValueError(f"own_moments has {min(unused)}, so moments must give its value in the data")
        estimable = [
            name for name in type(self.economy).model_fields if type(getattr(self.economy, name)) is float
        ]
        for name in self.parameters:
            if name not in estimable:
                raise ValueError(f"cannot estimate {name!r}; the choices are {', '.join(estimable)}")
            if not isinstance(self.parameters, dict) and name not in USUAL_BOUNDS:
                raise ValueError(f"{name} needs bounds, (lowest, highest), as it has no usual ones")
        for name, (lowest, highest) in self.bounds.items():
            if lowest >= highest:
                raise ValueError(f"{name} needs bounds, (lowest, highest), not {(lowest, highest)}")
        if not 0 < len(self.bounds) <= len(self.moments):
            counts = f"{len(self.moments)} moments cannot identify {len(self.bounds)} parameters"
            raise ValueError(f"{counts}; give one or more each")
        if self.stderr is not None and self.stderr.keys() != self.moments.keys():
            raise ValueError(f"stderr must have an entry for each moment: {', '.join(self.moments)}")
        return self

    @property
    def built_in_moments(self) -> dict[str, str]:
        """The solver's name for each."""
        aggregate = self.economy.aggregate
        return {public_name(aggregate, name): name for name in moments_of(aggregate)}

    @property
    def bounds(self) -> dict[str, tuple[float, float]]:
        if isinstance(self.parameters, dict):
            return self.parameters
        lowest, highest = (self.economy.risk.mean_income * end for end in USUAL_BOUNDS["borrowing_limit"])
        usual = USUAL_BOUNDS | {"borrowing_limit": (lowest, highest)}
        return {name: usual[name] for name in self.parameters}
