"""What is to be priced, and in what market. `montecarlo.method` has the settings of the simulation."""

from dataclasses import MISSING, fields
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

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
)
from fincompute.jobs.price.assets import Assets
from fincompute.jobs.price.sources import Source, is_store
from fincompute.jobs.price.stochastic_local_vol import Mixing, StochasticLocalVol
from fincompute.models import Model
from fincompute.montecarlo.contracts import CONTRACTS, Contract, ContractTerms, ContractType
from fincompute.montecarlo.curve import Calibrated

MethodName: TypeAlias = Literal["monte-carlo", "fourier", "implied-vol", "pde", "quadrature"]
"""Each has a row in `methods.METHODS`."""
LISTED = ("spot", "dividend", "symbol")
"""The settings that may have an entry for each of several assets."""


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
        InMemory[Model] | str | InMemory[Assets] | InMemory[Calibrated] | InMemory[StochasticLocalVol] | None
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
    exercise; auto takes it for other early exercise. With paths, a seed or the like set, it takes neither.
    quadrature prices options on several Black-Scholes assets with no sampling error."""
    tolerance: Annotated[Annotated[float, Field(ge=1e-8, le=0.01)] | None, KeyedIfSet] = None
    """For pde, implied-vol and quadrature, the error allowed, as a share of the spot; 2e-5 if left out."""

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
        if type(model) in (list, tuple):
            raise ValueError(
                "several models go in Assets(models, correlation), or in a job's tables of assets"
            )
        if calibration is None and (isinstance(model, xr.Dataset) or is_store(model)):
            model, calibration = None, model
        if isinstance(calibration, xr.Dataset):
            source = Source(
                model, given.get("parameters"), calibration, given.get("symbol"), given.get("time")
            )
            if isinstance(source.symbol, list | tuple):
                fits = [source._replace(symbol=each).found() for each in source.symbol]
                fit = Assets(fits, given.get("correlation"))
            else:
                fit = source.found()
            return given | {"model": fit, "calibration": None, "symbol": None, "time": None, "parameters": {}}
        return given if calibration is None else given | {"model": model, "calibration": calibration}

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.assets is None:
            self.source.check()
        elif not self.assets or not isinstance(self.model, str | None):
            raise ValueError("assets must list at least one table, and model can then only be a name")
        return self

    @property
    def source(self) -> Source:
        return Source(self.model, self.parameters, self.calibration, self.symbol, self.time, self.mixing)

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
