"""What is to be priced, and in what market. `montecarlo.method` has the settings of the simulation."""

from dataclasses import MISSING, fields, replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias, cast

import numpy as np
import xarray as xr
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from fincompute.core.errors import InputError
from fincompute.core.files import UnseenFileError
from fincompute.core.inputs import note_read
from fincompute.core.settings import (
    InMemory,
    InputPath,
    KeyedIfSet,
    Moment,
    Option,
    Settings,
    StorePath,
    resolve,
)
from fincompute.jobs.price import stochastic_local_vol as slv
from fincompute.jobs.price.assets import Assets, Market, discounted_by, distinct_names, matrix_for, symbol_of
from fincompute.jobs.price.origin import NO_FIT, Origin, origin_of
from fincompute.jobs.price.stochastic_local_vol import Mixing, StochasticLocalVol
from fincompute.models import MODELS, Model, model_class
from fincompute.models.curve import Curve
from fincompute.models.model import Dynamics
from fincompute.montecarlo.contracts import CONTRACTS, Contract, ContractTerms, ContractType
from fincompute.montecarlo.curve import Asset, Calibrated
from fincompute.montecarlo.local_vol import LocalVol
from fincompute.surface import Surface

MethodName: TypeAlias = Literal["monte-carlo", "fourier", "implied-vol", "pde"]
"""Each has a row in `methods.METHODS`."""
BOTH_SOURCES = "give the model's parameters or a calibration, not both"
OWN_CURVE = "a calibration brings its own forward curve, so leave out rate and dividend"
LISTED = ("spot", "dividend", "symbol")
"""The settings that may have an entry for each of several assets."""
SOURCE = ("model", "parameters", "calibration", "symbol", "time", "mixing")


class ContractTable(ContractTerms):
    """A contract as a file or a command gives it, or several if `strike` is a list."""

    type: Annotated[ContractType, Option(aliases=("contract",))] = "european"
    """path is a function of your own."""
    strike: NonNegativeFloat | list[NonNegativeFloat] | None = None  # type: ignore[assignment]
    """One, or several to price on the same paths."""
    file: InputPath | None = None
    """For the type path: a Python file, which is run, and which defines the payoff."""
    function: str | None = None
    """The name of that function."""

    @model_validator(mode="after")
    def _fits_type(self) -> Self:
        known = fields(CONTRACTS[self.type])
        file = ["file"] if self.type == "path" else []
        given = self.model_dump(exclude={"type"}, exclude_none=True)
        if extra := sorted(given.keys() - {*file, *(field.name for field in known)}):
            raise ValueError(f"a contract of the type {self.type} takes no {' or '.join(extra)}")
        needed = file + [field.name for field in known if field.default is MISSING]
        if missing := [name for name in needed if name not in given]:
            raise ValueError(f"a contract of the type {self.type} needs {' and '.join(missing)}")
        return self

    def contracts(self) -> list[Contract]:
        given = self.model_dump(exclude={"type", "file"}, exclude_none=True)
        if self.file:
            given["function"] = self._payoff_in(self.file)
        strikes = [{"strike": strike} for strike in self.strike] if isinstance(self.strike, list) else [{}]
        return [CONTRACTS[self.type](**given | strike) for strike in strikes]

    def _payoff_in(self, path: Path) -> Any:
        """The file is run from its bytes, which a sweep may have sent to a worker."""
        from fincompute.market.tables.listing import one_file

        scope = {"__name__": "<payoff>", "__file__": str(path)}
        try:
            with one_file(path).opened() as file:
                note_read(path, source := file.read())
            exec(compile(source, path, "exec"), scope)
            return scope[str(self.function)]
        except UnseenFileError:
            raise
        except Exception as error:
            raise InputError(f"{path} did not give a function {self.function}: {error!r}") from None


class AssetTable(Settings):
    """With neither parameters nor a calibration, an asset takes those of the job."""

    name: str | None = None
    """Its label in the results."""
    model: str | None = None
    parameters: dict[str, float] | None = None
    spot: PositiveFloat | None = None
    dividend: float | None = None
    calibration: StorePath | None = None
    symbol: str | None = None
    time: Moment | None = None
    mixing: Mixing | None = None


class PriceSettings(Settings):
    contract: Annotated[
        InMemory[Contract] | ContractTable | list[InMemory[Contract] | ContractTable],
        Option(aliases=("contracts",), flat=True),
    ]
    """The contract, or a list of them."""
    model: (
        InMemory[Model] | str | InMemory[Calibrated] | InMemory[StochasticLocalVol] | InMemory[Assets] | None
    ) = None
    """bs, heston, bates, bates_clock, two_factor_bates, two_factor_bates_clock, vg or cgmy. By default, the
    one that has these parameters, or the calibration's only one. With a calibration, surface is its local
    vol, and slv adds Heston's variance to that, from its fit or from parameters. It may also be a
    calibration's store, and in Python a model, a fit, a calibration's result or Assets."""
    parameters: Annotated[dict[str, float], Option(catch_all=True)] = Field(default_factory=dict)
    """The model's. Each is an option too, as in --sigma 0.2. bs: sigma. heston: v0, kappa, theta, sigma, rho.
    bates: those and lam, mu_j, sigma_j. two_factor_bates: bates's and v0_2, kappa_2, theta_2, sigma_2, rho_2.
    vg: sigma, nu, theta. cgmy: C, G, M, Y."""
    spot: PositiveFloat | list[PositiveFloat | None] | None = None
    """The price now, or that of each of several assets. A calibration brings its own."""
    rate: float | None = None
    """Yearly and continuously compounded; 0 if left out."""
    dividend: float | list[float | None] | None = None
    """A yield, likewise; or one for each asset."""
    cash_dividends: Annotated[dict[NonNegativeFloat, NonNegativeFloat] | None, KeyedIfSet] = None
    """Amounts by years from now, by which the spot drops. A calibration's forwards already hold them, so
    there they bear only on early exercise."""
    calibration: StorePath | None = None
    """A store whose newest good fit gives the model, spot and forward curve."""
    symbol: str | list[str] | None = None
    """Which of that store's symbols, or several."""
    time: Moment | None = None
    """Take the newest fit up to the end of this day or time (UTC)."""
    mixing: Annotated[Mixing | None, KeyedIfSet] = None
    """Under slv, a factor on Heston's sigma, from 0, which is local vol, to 1, the default."""
    assets: Annotated[list[AssetTable] | None, Option(aliases=("assets",)), KeyedIfSet] = None
    """Several assets, each with its own model or fit."""
    correlation: Annotated[float | list[list[float]] | None, KeyedIfSet] = None
    """Of the Brownian motions of several assets' prices: one number for every pair, or a matrix."""
    method: Literal["auto", MethodName] = "auto"
    """auto is Monte Carlo, unless the model cannot be simulated. fourier prices European options only.
    implied-vol prices American ones too, by Black-Scholes at the vol that the model gives the European; auto
    takes it for those under bs, and under any fit. pde is finite differences, for barriers and early
    exercise; auto takes it for other early exercise. With paths, a seed or the like set, it takes neither."""
    tolerance: Annotated[Annotated[float, Field(ge=1e-8, le=0.01)] | None, KeyedIfSet] = None
    """For pde and implied-vol, the error allowed, as a share of the spot; 2e-5 if left out."""

    @field_validator(*LISTED, "correlation", mode="before")
    @classmethod
    def _as_python(cls, values: Any) -> Any:
        """An array of one number could pass for a number."""
        return np.asarray(values).tolist() if hasattr(values, "__array__") else values

    @model_validator(mode="before")
    @classmethod
    def _takes_any_fit(cls, given: Any) -> Any:
        """A store is the `calibration`, and the fit that a result holds is the `model`, however given."""
        if not isinstance(given, dict):
            return given
        model, calibration = given.get("model"), given.get("calibration")
        if calibration is None and (isinstance(model, xr.Dataset) or _is_store(model)):
            model, calibration = None, model
        if isinstance(calibration, xr.Dataset):
            symbol, time, parameters = (given.get(name) for name in ("symbol", "time", "parameters"))
            fit: Any
            if isinstance(symbol, list | tuple):
                fits = [_from_fits(calibration, model, each, time, parameters) for each in symbol]
                fit = Assets(fits, given.get("correlation"))
            else:
                fit = _from_fits(calibration, model, symbol, time, parameters)
            return given | {"model": fit, "calibration": None, "symbol": None, "time": None, "parameters": {}}
        return given if calibration is None else given | {"model": model, "calibration": calibration}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.assets is not None:
            if not self.assets or not isinstance(self.model, str | None):
                raise ValueError("assets must list at least one table, and model can then only be a name")
            return self  # each is checked on its own
        if self.calibration and self.parameters and self.model != slv.NAME:
            raise ValueError(BOTH_SOURCES)
        if not self.calibration and self.model in (Surface.name, slv.NAME):
            raise ValueError(f"the model {self.model} needs a calibration that holds a fitted surface")
        if self.mixing is not None and not (
            self.model == slv.NAME or isinstance(self.model, StochasticLocalVol)
        ):
            raise ValueError(f"mixing is for stochastic-local vol, the model {slv.NAME}")
        if (self.calibration or self.parameters) and not isinstance(self.model, str | None):
            raise ValueError("with parameters or a calibration, model must be a name, such as heston")
        if not self.calibration and (self.symbol or self.time):
            raise ValueError("symbol and time choose a fit, so they need a calibration")
        return self

    @property
    def entries(self) -> list[Contract | ContractTable]:
        return self.contract if isinstance(self.contract, list) else [self.contract]

    @property
    def is_single(self) -> bool:
        """Whether one contract was given, and not a list, even of one."""
        strike = getattr(self.contract, "strike", None)
        return not (isinstance(self.contract, list) or isinstance(strike, list))

    def contracts(self) -> list[Contract]:
        listed = ([entry] if isinstance(entry, Contract) else entry.contracts() for entry in self.entries)
        return [contract for contracts in listed for contract in contracts]

    def market(self) -> tuple[Market, Origin]:
        """The assets, and the fits that they came from, if any."""
        if (tables := self._asset_tables()) is None:
            source = self._source()
            market = Market([self._asset(source)])
            sources = [source]
        else:
            market, sources = self._several(tables)
        fits = [each.surface if isinstance(each, StochasticLocalVol) else each for each in sources]
        if not any(hasattr(fit, "extrapolates") for fit in fits):
            return market, NO_FIT
        return market, origin_of(fits, self.contracts(), [curve.spot for _, curve in market.assets])

    def _asset_tables(self) -> list[dict[str, Any]] | None:
        """If there are several assets, the settings of each. It takes the job's where it has none."""
        lists = {name: values for name in LISTED if isinstance(values := getattr(self, name), list)}
        if isinstance(self.model, Assets):
            tables = [
                {"model": each, "name": name}
                for each, name in zip(self.model.models, self.model.names, strict=True)
            ]
        elif self.assets:
            tables = [each.model_dump(exclude_defaults=True) for each in self.assets]
        elif lists:
            tables = [{} for _ in max(lists.values(), key=len)]
        elif self.correlation is not None:
            raise InputError("correlation is of several assets. Give assets, or a spot or a symbol for each.")
        else:
            return None
        for name, values in lists.items():
            if len(values) != len(tables):
                raise InputError(
                    f"{name} must have an entry for each of the {len(tables)} assets, not {len(values)}"
                )
            tables = [{name: value} | table for value, table in zip(values, tables, strict=True)]
        shared = {name: getattr(self, name) for name in SOURCE if name not in lists}
        return [
            {"spot": self.spot} | (table if table.keys() & {"parameters", "calibration"} else shared | table)
            for table in tables
        ]

    def _several(self, tables: list[dict[str, Any]]) -> tuple[Market, list[Any]]:
        """A model's forward grows at the `rate` or, if that is left out, at the rates of the first fit."""
        sources = []
        assets = []
        for number, table in enumerate(tables):
            own = {name: value for name, value in table.items() if name != "name"}
            try:
                settings = PriceSettings.checked({"contract": [], **own})
                sources.append(source := settings._source())
                if isinstance(source, Model):
                    dividend = own.get("dividend", self.dividend)
                    settings = settings.model_copy(update={"rate": self.rate, "dividend": dividend})
                assets.append(settings._asset(source))
            except InputError as error:
                raise InputError(f"asset {table.get('name') or number}: {error}") from None
        is_model = [isinstance(source, Model) for source in sources]
        if not any(is_model) and (self.rate is not None or isinstance(self.dividend, float)):
            raise InputError(OWN_CURVE)
        rates = assets[
            is_model.index(True) if all(is_model) or self.rate is not None else is_model.index(False)
        ].curve
        for number, (model, curve) in enumerate(assets):
            common = discounted_by(curve, rates)
            if is_model[number] and self.rate is None:
                common = common._replace(growths=common.growths - common.log_discounts)
            assets[number] = Asset(model, common)
        given = self.model.correlation if isinstance(self.model, Assets) else None
        correlation = matrix_for(given if self.correlation is None else self.correlation, len(assets))
        names = [
            table.get("name") or symbol_of(source) for table, source in zip(tables, sources, strict=True)
        ]
        return Market(assets, correlation, distinct_names(names)), sources

    def _source(self) -> Any:
        """One asset's model or fit."""
        if self.calibration:
            return _from_fits(self.calibration, self.model, self.symbol, self.time, self.parameters)
        if isinstance(self.model, str | None):
            return _named_model(self.model, self.parameters)
        return self.model

    def _asset(self, source: Any) -> Asset:
        spot, dividend = cast(tuple[float | None, float | None], (self.spot, self.dividend))
        if isinstance(source, Model):
            if spot is None:
                raise InputError("spot is required, unless the model comes from a calibration")
            return Asset(source, Curve.flat(spot, self.rate or 0.0, dividend or 0.0))
        model = self._dynamics(source)
        if self.rate is not None or dividend is not None:
            raise InputError(OWN_CURVE)
        return Asset(
            model, Curve.of(source.surface if isinstance(source, StochasticLocalVol) else source, spot)
        )

    def _dynamics(self, source: Calibrated | StochasticLocalVol) -> Dynamics:
        if isinstance(source, StochasticLocalVol):
            return (source if self.mixing is None else replace(source, mixing=self.mixing)).dynamics()
        if isinstance(source.model, Surface):
            return LocalVol(source.model)
        if not isinstance(source.model, Model):
            raise InputError(
                f"model must be one such as Heston(...), or from fitted_model, not {source!r:.60}"
            )
        return source.model


def _from_fits(
    fits: Any, model: Any, symbol: Any, time: Any, parameters: dict[str, float] | None
) -> Calibrated | StochasticLocalVol:
    from fincompute.jobs.calibration.fitted import fitted_model  # slow to import

    if model == slv.NAME:
        return slv.chosen_from(fits, symbol, time, _named_model("heston", parameters) if parameters else None)
    if parameters:
        raise InputError(BOTH_SOURCES)
    return fitted_model(fits, symbol, model, time)


def _named_model(name: str | None, parameters: dict[str, float]) -> Model:
    given = set(parameters)
    closest = min(MODELS, key=lambda each: len(given ^ set(MODELS[each].parameter_names())))
    chosen = model_class(name or (closest if given else "heston"))
    if given != set(names := chosen.parameter_names()):
        raise InputError(
            f"the model {chosen.name} takes the parameters {', '.join(names)}, but got "
            f"{', '.join(parameters) or 'none'}. Give each of them, another model, or a calibration."
        )
    return chosen(**parameters)


def _is_store(model: Any) -> bool:
    """A misspelt model's name is not taken for a path."""
    if not isinstance(model, str):
        return isinstance(model, PathLike)
    is_name = model.lower() in (*MODELS, Surface.name, slv.NAME)
    return not is_name and (not model.isidentifier() or resolve(model).is_dir())
