"""Value at risk: the paper's job against NumPy with BLAS, its stages and memory, and statistical checks."""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.linalg.blas import strmm

import fincompute as fc
from benchmarks.harness import Figure, best_time, duration, market_data, run_command, speedup
from fincompute.device.base import CPU
from fincompute.device.jit import Array
from fincompute.market.portfolio import read_portfolio
from fincompute.risk.book.marking import MarkedBook
from fincompute.risk.book.revaluation import portfolio_losses
from fincompute.risk.book.spots import CLOSE
from fincompute.risk.scenarios.diffusion import DiffusionScenarios
from fincompute.risk.scenarios.draws import draw_normals
from fincompute.risk.scenarios.matmul import multiply, pack
from fincompute.risk.slabs import SlabWorkspace
from fincompute.risk.synthetic import garch_market

STOCKS = 1024
TRIALS = 2**20
FACTORS = 64
CHUNK = 2048
STOCK_PRICES = ("pypfopt_stock_prices.csv", "skfolio_sp500_20.csv.gz")
once = partial(best_time, budget=0, warm=False)


def market(stocks: int, factors: int = FACTORS) -> tuple[Array, fc.FactorModel]:
    random = np.random.default_rng(0)
    loadings = random.normal(0.02, 0.02, (stocks, factors))
    return random.uniform(1e3, 2e4, stocks), fc.FactorModel(loadings, random.uniform(0.1, 0.3, stocks))


def dense(model: fc.FactorModel) -> fc.GBM:
    covariance = model.loadings @ model.loadings.T + np.diag(model.specific_vol**2)
    return fc.GBM(model.vol, covariance / np.outer(model.vol, model.vol))


def numpy_var(values: Array, model: fc.GBM, trials: int) -> float:
    """The pipeline in float32, in place and in chunks, with NumPy's fastest generator."""
    random = np.random.Generator(np.random.SFC64(0))
    factor = np.asfortranarray(model.loadings / np.sqrt(252), np.float32)
    grown = (values * np.exp(-(model.vol**2) / 504)).astype(np.float32)
    chunk, worth = np.empty((CHUNK, len(values)), np.float32), np.empty((trials // CHUNK, CHUNK), np.float32)
    for row in worth:
        walks = strmm(
            1, factor, random.standard_normal(dtype=np.float32, out=chunk).T, lower=1, overwrite_b=1
        )
        np.matmul(grown, np.exp(walks, out=walks), out=row)
    return float(values.sum() - np.partition(worth.ravel(), trials // 100)[trials // 100])


def trmm_time(model: fc.GBM) -> float:
    """Of the whole job's products, at the best block size."""
    factor = np.asfortranarray(model.loadings, np.float32)
    blocks = [np.zeros((STOCKS, size), np.float32, order="F") for size in (512, 2048, 8192)]
    repeats = 2**15

    def products(block: Array) -> None:
        for _ in range(repeats // block.shape[1]):
            strmm(1, factor, block, lower=1, overwrite_b=1)

    return min(best_time(partial(products, block), budget=0.6) for block in blocks) * TRIALS / repeats


def papers_job() -> Iterator[Figure]:
    values, factors = market(STOCKS)
    model = dense(factors)
    run = partial(fc.value_at_risk, values, device="cpu")
    for each in (model, factors):
        run(each, trials=4096, sampling="importance")
    results = []
    ours = best_time(lambda: results.append(run(model)), budget=3, warm=False)
    theirs = 8 * best_time(partial(numpy_var, values, model, TRIALS // 8), budget=4, warm=False)
    yield speedup("VaR, 1,024 stocks by 2^20 trials", ours, theirs, "NumPy with trmm")
    yield speedup("The same, against every trial's product alone", ours, trmm_time(model), "trmm", 2)
    yield Figure("The same, random walks", STOCKS * TRIALS / ours / 1e6, "million/s")
    yield speedup(
        "The same, 64 factors", best_time(partial(run, factors), budget=3, warm=False), theirs, "NumPy", 6
    )

    with patch("fincompute.risk.simulation.trials.is_screenable", return_value=False):
        whole = once(partial(run, model))
    yield speedup("1,024 stocks with no screen, as for a tight hedge", whole, theirs, "NumPy with trmm", None)

    focused = partial(run, model, sampling="importance")
    target = float(results[0]["var_stderr"])
    trials = next(2**power for power in range(10, 21) if focused(trials=2**power)["var_stderr"] <= target)
    name = f"The same error by importance sampling ({trials:,} trials)"
    yield speedup(
        name, best_time(partial(focused, trials=trials)), whole, "plain sampling with no screen", 20
    )
    yield from stages(values, model, whole)


def stages(values: Array, model: fc.GBM, total: float) -> Iterator[Figure]:
    workspace = SlabWorkspace(CPU)
    slabs = 8
    trials = workspace.numbered(range(slabs * workspace.width))
    factor = pack(CPU, model.loadings, np.float32)
    normals, shocks = (workspace.slabs(str(rows), slabs, rows, np.float32) for rows in (STOCKS, factor.rows))
    book = MarkedBook(read_portfolio(values), np.ones(STOCKS), np.datetime64("today") + CLOSE, {})
    valuation = DiffusionScenarios(model, "float32").valuation(book, 1)
    scales = np.ones((STOCKS // 4, 4), np.float32)
    losses = workspace.slabs("losses", slabs, 1, np.float32)
    work: dict[str, Any] = {
        "normals": partial(workspace.launch, draw_normals, slabs, 0, 0, trials, scales, normals),
        "correlation": partial(multiply, CPU, factor, normals, shocks),
        "walks and losses": partial(portfolio_losses, workspace, valuation, shocks, losses),
    }
    times = {name: best_time(stage, budget=0.3) * TRIALS / trials.size for name, stage in work.items()}
    times["pilot, quantile and contributions"] = max(0.0, total - sum(times.values()))
    for name, seconds in times.items():
        yield Figure(
            f"Stage, with no screen: {name}",
            100 * seconds / sum(times.values()),
            "%",
            detail=duration(seconds),
        )


def peak_memory(name: str, call: str, target: float | None = 500) -> Figure:
    script = (
        "import fincompute as fc; from benchmarks.risk import dense, market\n"
        f"values, factors = market({STOCKS}); {call}\n"
        "print(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"
    )
    started = time.perf_counter()
    printed = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    return Figure(
        name, int(printed) * 1024 / 1e6, "MB", target, True, duration(time.perf_counter() - started)
    )


def memory() -> Iterator[Figure]:
    yield peak_memory("Peak memory of the paper's job", "fc.value_at_risk(values, dense(factors))")
    tenfold = f"fc.value_at_risk(values, dense(factors), trials={10 * TRIALS})"
    yield peak_memory("Peak memory with ten times the trials", tenfold)
    many = "fc.value_at_risk(*market(10_000), trials=2**17)"
    yield peak_memory("Peak memory of 10,000 stocks, 64 factors, 2^17 trials", many, None)


def other_sizes() -> Iterator[Figure]:
    for stocks, trials in ((3, 2**20), (50, 2**20), (300, 2**17), (3000, 2**14)):
        values, factors = market(stocks)
        model = dense(factors)
        ours = best_time(partial(fc.value_at_risk, values, model, trials=trials, device="cpu"), budget=0.5)
        theirs = best_time(partial(numpy_var, values, model, trials), budget=0.5, warm=False)
        yield speedup(f"VaR, {stocks:,} stocks by {trials:,} trials", ours, theirs, "NumPy with trmm")


def made_prices(stocks: int, days: int, seed: int = 0) -> pd.DataFrame:
    history = garch_market(stocks, days, seed)
    return pd.DataFrame(history.prices, pd.Index(history.dates, name="date"), history.symbols)


def pandas_backtest(book: dict[str, float], prices: pd.DataFrame) -> Any:
    loss = -prices.pct_change().dropna() @ pd.Series(book)
    vol = (loss**2).ewm(alpha=0.06).mean().shift() ** 0.5
    windows = np.lib.stride_tricks.sliding_window_view((loss / vol).to_numpy()[1:-1], 1000)
    worst = np.partition(windows, -10, axis=1)[:, -10:]
    return worst.min(axis=1) * vol[1001:], worst.mean(axis=1) * vol[1001:]


def interfaces() -> Iterator[Figure]:
    for stocks in (500, 20):
        prices = made_prices(stocks, 8000)
        book = dict.fromkeys(prices, 1e4)
        ours = best_time(partial(fc.backtest_var, book, prices, start=1000, real_moves="all", device="cpu"))
        theirs = best_time(partial(pandas_backtest, book, prices))
        yield speedup(f"Backtest, {stocks} stocks by 7,000 days", ours, theirs, "pandas and NumPy")
    with tempfile.TemporaryDirectory() as name:
        portfolio, history = Path(name, "portfolio.csv"), Path(name, "prices.csv")
        prices.to_csv(history)
        pd.Series(book, name="value").rename_axis("symbol").to_csv(portfolio)
        for command, where in ((["var"], []), (["backtest", "var"], []), (["var"], ["--cluster", "local"])):
            work = partial(run_command, *command, portfolio, "--prices", history, "--json", *where)
            seconds = best_time(work, budget=0, warm=not where)
            yield Figure(f"`fincompute {' '.join(command + where)}`, 20 stocks by 8,000 days", seconds, "s")


def backtests() -> Iterator[Figure]:
    markets = {f"made market {seed}": made_prices(20, 5000, seed) for seed in range(3)}
    if folder := market_data():
        for path in (folder / "prices" / name for name in STOCK_PRICES):
            markets[path.name] = prices = pd.read_csv(path, index_col=0, parse_dates=True)
            result = fc.backtest_var(dict.fromkeys(prices, 1e4), prices)
            detail = f"{int(result['exceptions'])} exceptions in {int(result['days']):,} days"
            yield Figure(
                f"Kupiec's test of the default, {path.name}",
                float(result["kupiec_p"]),
                "",
                0.05,
                False,
                detail,
            )
    random, passed = np.random.default_rng(0), []
    for prices in markets.values():
        shape = (10, len(prices.columns))
        books = [*random.random(shape), *random.normal(size=shape)]
        singles = [{symbol: random.choice([-1, 1])} for symbol in prices]
        passed += [fc.backtest_var(book, prices)["kupiec_p"] >= 0.05 for book in books + singles]
    detail = f"{len(passed)} long, long-short and one-stock books on {len(markets)} markets"
    yield Figure(
        "Books on which the default passes Kupiec's test",
        100 * float(np.mean(passed)),
        "%",
        95,
        False,
        detail,
    )


def coverage() -> Iterator[Figure]:
    values, factors = market(8, 3)
    run = partial(fc.value_at_risk, values * np.resize([1, -1], 8), factors, horizon=10)
    truth = run(sampling="importance", seed=10**6)
    for sampling in ("plain", "importance"):
        results = [run(trials=8192, seed=seed, sampling=sampling) for seed in range(500)]
        for name in ("var", "es"):
            hits = [bool(each[f"{name}_low"] <= truth[name] <= each[f"{name}_high"]) for each in results]
            yield Figure(
                f"95% intervals of {name} that cover, {sampling}", 100 * float(np.mean(hits)), "%", 92
            )


def measure() -> Iterator[Figure]:
    for part in (papers_job, other_sizes, interfaces, backtests, coverage, memory):
        yield from part()


def jax_var(
    values: Array, model: fc.FactorModel, trials: int, chunk: int, generator: str
) -> Callable[[], float]:
    """The quantile alone, compiled whole, with its products in TF32 and its inputs already on the device."""
    import jax
    import jax.numpy as jnp

    loadings = jnp.asarray(model.loadings / np.sqrt(252), jnp.float32)
    specific = jnp.asarray(model.specific_vol / np.sqrt(252), jnp.float32)
    drift = jnp.asarray(-(model.vol**2) / 504, jnp.float32)
    held = jnp.asarray(values, jnp.float32)

    @jax.jit
    def quantile(key: Any, loadings: Any) -> Any:
        def losses(key: Any) -> Any:
            common, own = jax.random.split(key)
            factors = jax.random.normal(common, (chunk, loadings.shape[1]))
            log_returns = jnp.matmul(factors, loadings.T, precision="tensorfloat32") + drift
            if model.specific_vol.any():
                log_returns += specific * jax.random.normal(own, (chunk, len(values)))
            return -(held * jnp.expm1(log_returns)).sum(axis=1)

        every = jax.lax.map(losses, jax.random.split(key, trials // chunk))
        return jnp.sort(every.ravel())[-(trials // 100)]

    key = jax.random.key(0, impl=generator)
    return lambda: float(quantile(key, loadings))


def jax_time(values: Array, model: fc.FactorModel) -> float:
    """On the GPU, with the best generator and size of chunk."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # it shares the card with CuPy
    import jax

    settings = itertools.product((2**14, 2**17, 2**20), ("threefry2x32", "unsafe_rbg"))
    with jax.default_device(jax.devices("gpu")[0]):
        return min(best_time(jax_var(values, model, TRIALS, *each), budget=0.5) for each in settings)


def measure_gpu() -> Iterator[Figure]:
    values, factors = market(STOCKS)
    for name, model, target in (
        ("VaR, 1,024 stocks by 2^20 trials", dense(factors), 15),
        ("The same, 64 factors", factors, 19),
    ):
        ours = best_time(partial(fc.value_at_risk, values, model, device="cuda"), budget=2)
        yield Figure(name, 1e3 * ours, "ms", target, at_most=True)
        yield speedup(
            f"{name}, against JAX", ours, jax_time(values, model), "JAX in TF32, the quantile alone", 1
        )
