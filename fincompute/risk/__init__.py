"""Value at risk: market models, revaluation, tail estimates and backtests."""

from fincompute.risk.backtest import backtest_var
from fincompute.risk.diffusions import GBM, FactorModel, StudentT
from fincompute.risk.historical import FilteredHistorical
from fincompute.risk.var import value_at_risk

__all__ = ["GBM", "FactorModel", "FilteredHistorical", "StudentT", "backtest_var", "value_at_risk"]
