"""The job that backtests value at risk."""

from functools import partial

import xarray as xr

from fincompute.jobs.job import Plan, Round
from fincompute.jobs.var import RiskJob
from fincompute.risk.backtest import DEFAULT_TRIALS, Backtest, Forecasts
from fincompute.risk.inputs import market_of
from fincompute.risk.plan import Request


class VarBacktestJob(RiskJob):
    kind = "var-backtest"

    level: float = 0.99
    horizon: int = 1
    start: int | None = None
    trials: int = DEFAULT_TRIALS

    def plan(self) -> Plan:
        request = Request.checked(self.level, self.horizon, self.trials, self.seed, "float32", self.sampling)
        with self.open_store() as store:
            if (result := store.result) is not None:
                return result
            portfolio, history = self.read()
            backtest = Backtest(
                market_of(portfolio, self.model, history, self.estimation), request, self.start
            )
            stored = store.read("forecasts")
            parts = [Forecasts._make(stored[name].values for name in Forecasts._fields)] if stored else []
            missing = [batch for batch in backtest.batches() if batch.start >= stored.sizes.get("day", 0)]

            def keep(_batch: range, part: Forecasts) -> None:
                parts.append(part)
                columns = {name: ("day", column) for name, column in part._asdict().items()}
                store.append("forecasts", xr.Dataset(columns), along="day")

            yield Round("Forecasting", partial(backtest.compute, self.device), missing, keep)
            return store.finish(backtest.combine(parts))
