"""Which economies a job solves, how, and what it asks of them."""

from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, Self

from pydantic import Field, TypeAdapter, ValidationInfo, field_validator, model_validator

from fincompute.core.settings import InMemory, KeyedIfSet, Option, Settings
from fincompute.economy.bond import Economy
from fincompute.economy.capital import CapitalEconomy
from fincompute.economy.cohort import Specification
from fincompute.economy.model import EconomyModel, MeanWealth
from fincompute.economy.questions import Impulse, Path, Questions
from fincompute.economy.settings import Solver
from fincompute.jobs.economy.users_code import UsersCode
from fincompute.jobs.job import Job

MODELS: dict[str, type[EconomyModel]] = {"bond": Economy, "capital": CapitalEconomy}


def with_its_model(given: dict[str, Any]) -> dict[str, Any]:
    """An economy that is given as an object says which model it is. Its table would not."""
    economy = given.get("economy")
    if economy is None or type(economy) is dict:
        return given
    if isinstance(economy, Iterable) and not isinstance(economy, list | str | EconomyModel):
        given = given | {"economy": (economy := list(economy))}
    first = economy[0] if isinstance(economy, list) and economy else economy
    if "model" in given or not isinstance(first, EconomyModel) or type(first) is Economy:
        return given
    return {"model": type(first), **given}


def _class_of(model: str | UsersCode) -> type[EconomyModel]:
    return MODELS[model] if isinstance(model, str) else model.value


@cache
def _list_of(model: type[EconomyModel]) -> TypeAdapter[Any]:
    return TypeAdapter(list[model])  # type: ignore[valid-type]


class ModelSettings(Settings):
    """What solving and estimating share. A subclass has `economy` and `solver`, which `model` governs."""

    model: Annotated[str | InMemory[UsersCode], KeyedIfSet] = "bond"
    """The kind of economy: bond, capital, or a class of your own as file.py:Name."""

    @model_validator(mode="before")
    @classmethod
    def _with_its_model(cls, given: Any) -> Any:
        """Its tables then count as given, since their defaults are its own."""
        if isinstance(given, dict) and "model" in (given := with_its_model(given)):
            return {"economy": {}, "solver": {}} | given
        return given

    @field_validator("model", mode="plain")
    @classmethod
    def _is_a_model(cls, given: Any) -> Any:
        if isinstance(given, str) and given in MODELS:
            return given
        code = UsersCode.of(given)
        if not (isinstance(code.value, type) and issubclass(code.value, EconomyModel)):
            raise ValueError(f"must be bond, capital, or file.py:Name for an EconomyModel; not {given!r:.60}")
        return next((name for name, model in MODELS.items() if model is code.value), code)

    @field_validator("economy", mode="plain", check_fields=False)
    @classmethod
    def _of_that_model(cls, given: Any, info: ValidationInfo) -> Any:
        if "model" not in info.data:
            return given
        model = _class_of(info.data["model"])
        if type(given) is dict:
            for stray in given.keys() - model.__pydantic_fields__:
                if owners := [name for name, other in MODELS.items() if stray in other.model_fields]:
                    raise ValueError(
                        f"{stray} is a parameter of the model {owners[0]}; set model, or omit it"
                    )
            return model.model_validate(given)
        is_list = isinstance(given, list) and issubclass(cls, EconomySettings)
        if others := set(map(type, given if is_list else [given])) - {model, dict}:
            kind = others.pop().__name__
            raise ValueError(
                f"must be a table, or an instance of {model.__name__} like the rest, not of {kind}"
            )
        return _list_of(model).validate_python(given) if is_list else given

    @field_validator("solver", mode="before", check_fields=False)
    @classmethod
    def _with_that_models_defaults(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, Solver):
            given = {name: getattr(given, name) for name in given.model_fields_set}
        if "model" not in info.data or not isinstance(given, dict):
            return given
        model = _class_of(info.data["model"])
        is_wealth = isinstance(getattr(model, "aggregate", None), MeanWealth)
        if is_wealth and given.get("rule") == "last_and_current":
            raise ValueError(f"rule is for a price; the forecast of {model.aggregate.name} has one form")
        return {**model.solver_defaults, **given}


class EconomySettings(ModelSettings, Job):
    economy: Annotated[Economy | CapitalEconomy | list[Economy], Option(flat=True)] = Field(
        default={}, validate_default=True
    )
    """The economy, or several to solve together."""
    solver: Annotated[Solver, Option(flat=True)] = Field(default={}, validate_default=True)
    """The solver."""
    welfare: Annotated[bool, KeyedIfSet] = False
    """Also give each household's value and welfare, and the cost of cycles."""
    impulse: Annotated[Impulse | None, KeyedIfSet] = None
    """An impulse response."""
    path: Annotated[Path | None, KeyedIfSet] = None
    """A transition."""

    @model_validator(mode="after")
    def _has_an_economy_that_fits(self) -> Self:
        if not self.economy:
            raise ValueError("there are no economies to solve")
        for question in [each for each in (self.impulse, self.path) if each]:
            for each in self.specifications():
                question.check_for(each.economy)
        return self

    @property
    def questions(self) -> Questions:
        return Questions(self.welfare, self.impulse, self.path)

    def specifications(self, solver: Solver | None = None) -> list[Specification]:
        economies = self.economy if isinstance(self.economy, list) else [self.economy]
        return [Specification(economy, solver or self.solver) for economy in economies]
