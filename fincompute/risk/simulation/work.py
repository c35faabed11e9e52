"""How long a simulation takes, estimated from its input, so that `auto` can choose a device."""

import numpy as np

from fincompute.device.choice import Work
from fincompute.market.portfolio import Portfolio
from fincompute.risk.simulation.settings import VarSettings
from fincompute.risk.simulation.setup import DIFFUSION_TRIALS, HISTORICAL_TRIALS
from fincompute.risk.slabs import block_size

# What each costs one core in a trial.
WALK_SECONDS = 1e-9
LOADING_SECONDS = 7e-12
OPTION_SECONDS = {"float32": 1.2e-9, "float64": 3.3e-9}

GPU_SPEEDUP = 100
GPU_CALL_SECONDS = 3e-3


def diffusion_work(portfolio: Portfolio, factors: int, settings: VarSettings) -> Work:
    stocks = len(portfolio.symbols)
    loadings = factors * max(stocks - factors / 2, stocks / 2)  # a square factor is triangular
    in_float32 = stocks * WALK_SECONDS + loadings * LOADING_SECONDS
    shocks = in_float32 * (2 if settings.dtype == "float64" else 1)
    trials = settings.trials or DIFFUSION_TRIALS
    return _work(
        trials * (shocks + len(settings.horizons) * _option_seconds(portfolio, settings.dtype)),
        trials,
        stocks,
    )


def estimated_work(portfolio: Portfolio, returns: int, settings: VarSettings) -> Work:
    """With a model that is yet to be estimated from so many daily returns."""
    stocks = len(portfolio.symbols)
    must_replay = settings.is_historical and settings.model != "auto"
    if not (must_replay or settings.replays(returns, max(settings.levels))):
        return diffusion_work(portfolio, settings.factor_count(stocks, returns), settings)
    days = int(settings.replayed_days(returns))
    trials = {each: days if each == 1 else settings.trials or HISTORICAL_TRIALS for each in settings.horizons}
    valuing = 2 * stocks * WALK_SECONDS + _option_seconds(portfolio, "float64")
    seconds = sum(count * (horizon * stocks * WALK_SECONDS + valuing) for horizon, count in trials.items())
    return _work(seconds, max(trials.values()), stocks)


def _option_seconds(portfolio: Portfolio, dtype: str) -> float:
    return int(np.count_nonzero(portfolio.strike > 0)) * OPTION_SECONDS[dtype]


def _work(cpu_seconds: float, trials: int, stocks: int) -> Work:
    blocks = trials / block_size("cpu", stocks)
    return Work(cpu_seconds, blocks, GPU_CALL_SECONDS + cpu_seconds / GPU_SPEEDUP)
