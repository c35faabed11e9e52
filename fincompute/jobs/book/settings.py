"""What a book's valuation reads, and its backtest too. The settings of its risks are in book/."""

from datetime import date
from typing import Annotated, Any, Self

import pandas as pd
import xarray as xr
from pydantic import Field, NonNegativeFloat, field_validator

from fincompute.calibration import Fitted
from fincompute.core.settings import InMemory, InputPath, Option, StorePath
from fincompute.jobs.book.fits import FitHistory
from fincompute.jobs.job import Job
from fincompute.market.portfolio import Portfolio
from fincompute.market.prices import PriceHistory
from fincompute.market.settings import Rate
from fincompute.market.tables.cells import DateOrder

Correlation = Annotated[float, Field(ge=-1, le=1)]


class BookInputs(Job):
    trades: Annotated[
        InputPath | InMemory[Portfolio] | InMemory[pd.DataFrame], Option(positional=True, several=True)
    ]
    """A file with a row a trade. Several files, or a folder of them, give a result for each."""
    calibration: StorePath | InMemory[xr.Dataset] | list[InMemory[Fitted]] | None = None
    """A store of fits, which give each underlying's spot, curves and vols."""
    model: str | None = None
    """Which of its models to use. By default the surface, or else the one that fits best."""
    prices: InputPath | InMemory[PriceHistory] | InMemory[pd.DataFrame] | None = None
    """Unadjusted daily closes, for past fixings, barriers and correlations. The fits' spots add to them."""
    cash_dividends: InputPath | dict[str, dict[date, NonNegativeFloat]] | InMemory[pd.DataFrame] | None = None
    """A file with the columns symbol, ex date and amount, or each symbol's amounts by ex-date."""
    borrow: dict[str, Rate] = Field(default_factory=dict)
    """Yearly fees by symbol, as in GME=0.05. They lower the forwards, beyond what a fit has."""
    correlation: Correlation | InputPath | InMemory[pd.DataFrame] | None = None
    """One number, or a matrix that names the underlyings. By default, that of the last year of prices."""
    by: tuple[str, ...] = ("product",)
    """Columns by which to sum, such as desk. There are also product, kind, expiry, currency and trade."""
    exchange: str = "XNYS"
    """The exchange whose hours and holidays apply, such as XLON or 24/7."""
    date_order: DateOrder | None = None
    """Whether 01/02/2024 has its day or its month first, if a file does not show it."""

    @field_validator("calibration", mode="before")
    @classmethod
    def _as_list_of_fits(cls, given: Any) -> Any:
        return [given] if isinstance(given, Fitted) else list(given) if isinstance(given, tuple) else given

    @field_validator("by", mode="before")
    @classmethod
    def _as_columns(cls, given: Any) -> Any:
        return (given,) if isinstance(given, str) else given

    @property
    def without_fits(self) -> Self:
        """For a worker that is to read the job's files."""
        return self.model_copy(update={"calibration": None})

    def history_of(self, trades: Portfolio) -> FitHistory:
        return FitHistory([] if self.calibration is None else self.calibration, trades.symbols, self.model)
