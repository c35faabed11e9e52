"""A job of each kind, of any size."""

from pathlib import Path

import numpy as np
import pandas as pd

import fincompute as fc
from fincompute.jobs import Job, sweep_of
from fincompute.jobs.economy import EconomyJob
from fincompute.jobs.estimation import EstimationJob
from fincompute.jobs.price import PriceJob
from fincompute.jobs.var import VarJob
from fincompute.jobs.var_backtest import VarBacktestJob
from fincompute.risk.synthetic import garch_market

STOCKS_A_BOOK = 20


def price(paths: float) -> Job:
    option = {"parameters": {"sigma": 0.2}, "spot": 100, "contract": {"strike": 100, "tau": 1.0}}
    return PriceJob(**option, paths=round(paths), seed=0, device="cpu")


def prices(count: float, paths: float) -> Job:
    return sweep_of(price(paths), {"spot": np.linspace(80, 120, max(round(count), 1))})


def value_at_risk(trials: float, model: str = "gbm") -> Job:
    return VarJob(model=model, generated={"stocks": 1024}, trials=round(trials), device="cpu")


def var_backtest(forecasts: float, trials: int) -> Job:
    market = {"stocks": 100, "days": 1001 + max(round(forecasts), 4)}
    return VarBacktestJob(model="t", generated=market, start=1000, trials=trials, device="cpu")


def books(count: float, folder: Path, **settings: object) -> Job:
    """Backtests over ten years, each of some of a file's hundred stocks."""
    market = garch_market(100, 2500)
    pd.DataFrame(market.prices, market.dates, market.symbols).rename_axis("date").to_csv(
        folder / "prices.csv"
    )
    generator = np.random.default_rng(0)
    files = [folder / f"book-{number}.csv" for number in range(max(round(count), 1))]
    for file in files:
        held = generator.choice(market.symbols, STOCKS_A_BOOK, replace=False)
        file.write_text("symbol,value\n" + "".join(f"{symbol},10000\n" for symbol in held))
    settings |= {"prices": folder / "prices.csv", "real_moves": "all", "device": "cpu"}
    job = VarBacktestJob(portfolio=files[0], **settings)
    return sweep_of(job, {"portfolio": files})


def economy(**solver: object) -> Job:
    return EconomyJob(solver=solver, device="cpu")


def economies(count: float, **solver: object) -> Job:
    return EconomyJob(
        economy=[fc.Economy(gamma=gamma) for gamma in _gammas(count)], solver=solver, device="cpu"
    )


def swept_economies(count: float, **solver: object) -> Job:
    return sweep_of(economy(**solver), {"economy.gamma": _gammas(count)})


def estimation(**solver: object) -> Job:
    return EstimationJob(moments={"wealth_sd": 0.2, "mean_interest_rate": -0.01}, solver=solver, device="cpu")


def estimations(count: float, **solver: object) -> Job:
    return sweep_of(estimation(**solver), {"economy.gamma": _gammas(count)})


def _gammas(count: float) -> list[float]:
    return np.linspace(1, 5, max(round(count), 1)).tolist()
