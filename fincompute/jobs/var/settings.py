"""What a value at risk reads. The settings of its model and its trials are beside their code, in risk/."""

from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from fincompute.core.settings import InMemory, InputPath, KeyedIfSet, Option, Settings, StorePath
from fincompute.jobs.job import Job
from fincompute.jobs.var.stress_settings import StressSettings
from fincompute.market.portfolio import Portfolio, read_portfolio
from fincompute.market.prices import PriceHistory, symbols_in
from fincompute.market.tables.cells import DateOrder
from fincompute.risk import FactorModel, FilteredHistorical
from fincompute.risk.book.spots import UnderlyingFit
from fincompute.risk.markets.screening import Verdicts
from fincompute.risk.markets.settings import ModelName
from fincompute.risk.simulation.settings import VarSettings, VolSettings


def _as_day(given: Any) -> str | None:
    try:
        return None if given is None else str(datetime.strptime(str(given)[:10], "%Y-%m-%d").date())
    except ValueError:
        raise ValueError(f"should be written like 2024-06-28, not {given!r:.60}") from None


Day: TypeAlias = Annotated[str | None, BeforeValidator(_as_day)]


class ActualPnl(Settings):
    pnl: Annotated[InputPath | InMemory[pd.DataFrame] | None, KeyedIfSet] = None
    """The actual profit and loss, for a backtest to test: a file with the columns date and pnl."""

    @field_validator("pnl", mode="before")
    @classmethod
    def _from_series(cls, given: Any) -> Any:
        if not isinstance(given, pd.Series):
            return given
        return given.rename_axis("date").to_frame("loss" if given.name == "loss" else "pnl")


class MadeMarket(Settings):
    stocks: int = Field(default=20, ge=1, le=20_000)
    """How many stocks. Without a portfolio, 10,000 is held in each."""
    days: int = Field(default=1500, ge=2, le=20_000)
    """How many days of prices."""
    seed: int = Field(default=0, ge=0)
    """Of the made prices."""


class MarketHistory(Settings):
    """What options and foreign positions need, beside prices."""

    date: Annotated[Day, KeyedIfSet] = None
    """Ignore the prices after this day."""
    vols: Annotated[InputPath | InMemory[pd.DataFrame] | None, KeyedIfSet] = None
    """Daily implied vols, in columns such as VIX, AAA for 30 days, AAA 3m, or AAA 3m 95 for a strike."""
    vol_index: Annotated[str | list[str] | None, KeyedIfSet] = None
    """An underlying and its vol index's column of vols or prices: AAA:VAAA, or with a tenor AAA:V3M:93d."""
    calibration: Annotated[StorePath | None, KeyedIfSet] = None
    """A store of daily surfaces, which value the options that have no vol and move all options' vols."""
    calibration_model: Annotated[str | None, KeyedIfSet] = None
    """Which of that store's models to use."""
    fits: Annotated[tuple[InMemory[UnderlyingFit], ...], KeyedIfSet] = ()
    """In place of that store: a calibration's result, or one of those or a fit for each underlying."""
    currency: Annotated[str | None, KeyedIfSet] = None
    """The one in which to count risk, such as USD. Others need columns of prices such as EURUSD."""

    @field_validator("vols", mode="before")
    @classmethod
    def _vols_from_series(cls, given: Any) -> Any:
        return given.to_frame(str(given.name or "vol")) if isinstance(given, pd.Series) else given

    @field_validator("vol_index", mode="before")
    @classmethod
    def _from_mapping(cls, given: Any) -> Any:
        return (
            [f"{symbol}:{column}" for symbol, column in given.items()] if isinstance(given, dict) else given
        )

    @field_validator("currency")
    @classmethod
    def _is_code(cls, given: str | None) -> str | None:
        if given is not None and not (len(given) == 3 and given.isalpha()):
            raise ValueError(f"should be three letters, such as USD, not {given!r:.40}")
        return given and given.upper()

    @model_validator(mode="before")
    @classmethod
    def _sorts_fits_from_stores(cls, given: Any) -> Any:
        """A store is the `calibration`, and a result holds `fits`, under whichever name either is given."""
        fits, calibration = (
            given.get(name) if isinstance(given, dict) else None for name in ("fits", "calibration")
        )
        if isinstance(fits, str | Path) and calibration is None:
            return given | {"fits": (), "calibration": fits}
        if isinstance(calibration, xr.Dataset) and fits is None:
            return given | {"fits": calibration, "calibration": None}
        return given

    @field_validator("fits", mode="before")
    @classmethod
    def _are_fits(cls, given: Any, settings: ValidationInfo) -> Any:
        is_one = isinstance(given, xr.Dataset | UnderlyingFit) or not np.iterable(given)
        fits: list[UnderlyingFit] = []
        for each in [given] if is_one else given:
            if isinstance(each, xr.Dataset | str | Path):
                fits += _fits_in(each, settings.data.get("calibration_model"), settings.data.get("date"))
            elif isinstance(each, UnderlyingFit):
                fits.append(each)
            else:
                raise ValueError("should be a calibration's result or store, or what fitted_model gives")
        counts = Counter(fit.symbol for fit in fits)
        days = Counter(
            symbol for symbol, _ in {(fit.symbol, str(fit.time)[:10]) for fit in fits if is_surface(fit)}
        )
        if repeated := [symbol for symbol, count in counts.items() if count > max(1, days[symbol])]:
            raise ValueError(
                f"has more than one fit for {repeated[0]!r}; give one for each underlying, or a surface a day"
            )
        return tuple(fits)

    @model_validator(mode="after")
    def _has_one_calibration(self) -> Self:
        if self.fits and self.calibration:
            raise ValueError("give fits or a calibration, not both")
        return self


def is_surface(fit: UnderlyingFit) -> bool:
    return fit.model.name == "surface"


def _fits_in(results: Any, model: str | None, date: str | None) -> list[Any]:
    """Each symbol's newest good fit and, if that is a surface, its surfaces of earlier days."""
    from fincompute.jobs.calibration.fitted import fitted_models  # slow to import
    from fincompute.jobs.calibration.surfaces import daily_surfaces

    newest = fitted_models(results, model, date)
    days = {fit.symbol: fit.time.astype("datetime64[D]") for fit in newest if is_surface(fit)}
    past = daily_surfaces(results, list(days), date) if days else []
    return [*(fit for fit in past if fit.symbol in days and fit.time < days[fit.symbol]), *newest]


class PortfolioJob(MarketHistory, VolSettings, Job):
    """The input that a value at risk shares with its backtest."""

    portfolio: Annotated[
        InputPath | InMemory[Portfolio] | InMemory[pd.DataFrame] | None, Option(positional=True, several=True)
    ] = None
    """A broker's export of positions, or a file with the columns symbol, and value or quantity.

    Several files, or a folder of them, give a result for each, along the dimension `portfolio`.
    """
    positions: Annotated[InputPath | InMemory[pd.DataFrame] | InMemory[dict] | None, KeyedIfSet] = None  # type: ignore[type-arg]
    """A book that changes, in place of portfolio: a file with a column date, or files named for dates."""
    prices: InputPath | InMemory[PriceHistory] | InMemory[pd.DataFrame] | None = None
    """Daily prices: a file with a column a stock or a row a stock and day, or a folder of a file a stock."""
    generated: MadeMarket | None = None
    """A made market, in place of prices."""
    date_order: DateOrder | None = None
    """Whether 01/02/2024 has its day or its month first, if the file does not show it."""
    splits: Annotated[str | list[str] | None, KeyedIfSet] = None
    """Where a price's jump looks like a split and is one: AAA, AAA:2024-04-03 or all. It is adjusted for."""
    real_moves: Annotated[str | list[str] | None, KeyedIfSet] = None
    """The same, where the jump was a true gain or loss. It is kept as a return."""

    @model_validator(mode="before")
    @classmethod
    def _unpack_model(cls, given: Any) -> Any:
        model = given.get("model") if isinstance(given, dict) else None
        if isinstance(model, pd.DataFrame | PriceHistory | Path):
            raise ValueError(f"model cannot be a {type(model).__name__}. A price history goes in `prices`.")
        return given | model.as_settings() if isinstance(model, FilteredHistorical) else given

    @field_validator("portfolio", mode="before")
    @classmethod
    def _from_values(cls, given: Any) -> Any:
        return given if isinstance(given, str | Path | pd.DataFrame | None) else read_portfolio(given)

    @model_validator(mode="after")
    def _has_input(self) -> Self:
        if self.generated and self.prices is not None:
            raise ValueError("give prices or a [generated] table, not both")
        if self.portfolio is not None and self.positions is not None:
            raise ValueError("give a portfolio or positions, not both")
        if not self.generated and self.portfolio is None and self.positions is None:
            raise ValueError("give a portfolio, or a [generated] table")
        return self

    @property
    def verdicts(self) -> Verdicts:
        named = (self.splits, self.real_moves)
        return Verdicts(*([each] if isinstance(each, str) else each or [] for each in named))

    @property
    def has_prices(self) -> bool:
        return self.prices is not None or self.generated is not None

    def modelled_symbols(self, held: list[str]) -> list[str]:
        """All that its market could move, beside those that are held."""
        return [] if self.prices is None else symbols_in(self.prices, held)


class Grouping(Settings):
    group_by: Annotated[str | list[str] | None, KeyedIfSet] = None
    """Add the positions' figures up by these columns of the portfolio, such as desk or sector."""

    @property
    def groupings(self) -> list[str]:
        return [self.group_by] if isinstance(self.group_by, str) else list(dict.fromkeys(self.group_by or ()))


class ReportedVar(Grouping, VarSettings):
    """What to estimate, and in how much detail."""

    scenarios: Annotated[bool, KeyedIfSet] = False
    """Keep each scenario's profit and loss, with the date of the past day that it replays."""
    position_scenarios: Annotated[bool, KeyedIfSet] = False
    """Keep each position's too."""

    @property
    def keeps_scenarios(self) -> bool:
        return self.scenarios or self.position_scenarios


class Sections(StressSettings, ActualPnl):
    """What a value at risk's result holds of other jobs'."""

    backtest: Annotated[int, KeyedIfSet] = Field(default=0, ge=0, le=10**6)
    """Add a backtest of so many of the latest forecasts. With pnl, 250 by default."""
    stress: Annotated[bool, KeyedIfSet] = False
    """Add the standard stress tests: a grid of shocks, and the ten worst past days."""

    @property
    def is_backtested(self) -> bool:
        return bool(self.backtest) or self.pnl is not None


class VarJobSettings(Sections, ReportedVar, PortfolioJob):
    model: ModelName | InMemory[FactorModel] = VarSettings.model_fields["model"]  # type: ignore[assignment]
    date: Day = None
    """Value the portfolio on this day, and ignore later prices. By default, the day of the newest price."""
    correlation: (
        float | InputPath | list[list[float]] | InMemory[np.ndarray] | InMemory[pd.DataFrame] | None
    ) = None
    """One number, a matrix or its file. With it, or without prices, vols are the portfolio's or the fits'."""
    # A value at risk's store is keyed on these even at their defaults.
    calibration: StorePath | None = None
    """A store whose newest good fits value the options that have no vol. Its surfaces move vols."""
    calibration_model: str | None = None
    """Which of that store's models to use."""

    @model_validator(mode="after")
    def _says_each_thing_once(self) -> Self:
        if isinstance(self.model, FactorModel) and self.correlation is not None:
            raise ValueError(f"correlation cannot be set, since the {self.model.name} model has its own")
        if self.is_backtested and (isinstance(self.model, FactorModel) or self.correlation is not None):
            raise ValueError("a backtest needs a model that is estimated from prices, and no correlation")
        return self

    def modelled_symbols(self, held: list[str]) -> list[str]:
        if isinstance(self.model, FactorModel):
            return self.model.symbols or []
        return super().modelled_symbols(held) if self.correlation is None else []
