"""Forecast the value at risk of each past day, some days to a batch."""

from functools import partial
from typing import Annotated

from pydantic import Field

from fincompute.core.checkpoints import Arrays, Checkpoint, Checkpoints, join_rows
from fincompute.core.cutting import Cut
from fincompute.core.runner import Plan, Round, capacity
from fincompute.core.settings import KeyedIfSet, draw_seed
from fincompute.device.choice import Work, settle_device
from fincompute.device.jit import Array
from fincompute.jobs.inputs import read_on_a_worker
from fincompute.jobs.var.reading import StoredFits, read_positions, surfaces_of
from fincompute.jobs.var.settings import ActualPnl, PortfolioJob
from fincompute.jobs.var.vols import vol_histories
from fincompute.jobs.var_backtest.reading import marked_on, read_books, stored_surfaces
from fincompute.jobs.var_backtest.results import actual_losses, backtest_dataset
from fincompute.market.pnl import DailyPnl, read_pnl
from fincompute.market.portfolio.dated import joined
from fincompute.market.portfolio.exchange_rates import has_currencies
from fincompute.risk.backtest.forecasts import (
    DEFAULT_START,
    DEFAULT_TRIALS,
    ROLLING_WORK,
    VarBacktest,
    can_roll,
    forecasting_work,
)
from fincompute.risk.backtest.holdings import Holdings
from fincompute.risk.markets.screening import screened
from fincompute.risk.simulation.settings import Horizon, Level, ScenarioSettings, TrialCount, VarSettings

USUAL_DAYS = 2500
FORECASTS = Checkpoint("forecasts", dict.fromkeys(("var", "es", "loss", "device"), ("day",)))


class VarBacktestJob(ScenarioSettings, ActualPnl, PortfolioJob):
    """Count the days on which a portfolio lost more than its VaR."""

    kind = "var-backtest"

    level: Level = 0.99
    """The probability of a loss no greater than the VaR."""
    horizon: Horizon = 1
    """In trading days. Forecasts are this far apart, so that they do not overlap."""
    start: int | None = Field(default=None, ge=1, le=10**6)
    """How many returns precede the first forecast. By default 250, or more if the level needs more."""
    last: Annotated[int | None, KeyedIfSet] = Field(default=None, ge=1, le=10**6)
    """Make only so many forecasts, the latest."""
    trials: TrialCount = DEFAULT_TRIALS
    """For each forecast that is simulated."""

    def work(self) -> Work:
        """Prices are slow to read, so their history is taken to be of a usual length."""
        portfolio = read_positions(self)
        if (
            self.is_historical
            and can_roll(portfolio, self.horizon)
            and not has_currencies(portfolio, self.currency)
        ):
            return ROLLING_WORK
        days = self.generated.days if self.generated else USUAL_DAYS
        forecasts = max(1, (days - (self.start or DEFAULT_START)) // self.horizon)
        forecasts = min(forecasts, self.last or forecasts)
        return forecasting_work(portfolio, days, self._each_day(), forecasts)

    def plan(self) -> Plan:
        stored = stored_surfaces(self)
        backtest, pnl = read_on_a_worker(self, partial(self._backtest, stored))
        actual = actual_losses(backtest, pnl) if pnl else None
        return (yield from self.resumable(partial(self._forecast, backtest, actual), *stored.keys()))

    def _each_day(self) -> VarSettings:
        return VarSettings.checked(
            {name: value for name, value in self if name in VarSettings.__pydantic_fields__}
        )

    def _backtest(self, stored: StoredFits) -> tuple[VarBacktest, DailyPnl | None]:
        books, history = read_books(self, self.date)
        used = len(history.dates) if self.last is None else (self.last + 1) * self.horizon + self.memory
        history = screened(history, used, self.verdicts)
        vols = vol_histories(self, joined(list(books.values())), history, surfaces_of(self, stored), used + 1)
        books = {date: marked_on(date, book, history, vols) for date, book in books.items()}
        backtest = VarBacktest(
            Holdings(books, history, self.window), self._each_day(), self.start, self.last, vols
        )
        return backtest, None if self.pnl is None else read_pnl(self.pnl, self.date_order)

    def _forecast(self, backtest: VarBacktest, actual: Array | None, checkpoints: Checkpoints) -> Plan:
        seed = checkpoints.remember("seed", draw_seed()) if self.seed is None else self.seed
        stored = checkpoints.load(FORECASTS)
        parts = [stored] if stored else []

        def keep(_batch: range, part: Arrays) -> None:
            parts.append(part)
            checkpoints.save({FORECASTS: part})

        device = settle_device(self.device, backtest.work)
        missing = range(len(stored.get("var", ())), len(backtest.days))
        batches = Cut(missing, lambda left: backtest.batch_size(left, capacity(device)), lambda days: days)
        compute = partial(backtest.compute, device, seed)
        yield Round("Forecasting", compute, batches, keep, device, activity="forecasting")
        return backtest_dataset(backtest, join_rows(parts), actual, seed)
