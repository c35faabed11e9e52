"""Autocallables, cliquets, variance swaps and seasoned trades, against NumPy at its best and QuantLib."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import fincompute as fc
from benchmarks.harness import Figure, best_time, speedup
from tests.second_opinion import DIVIDEND, MARKET, RATE, SPOT, TODAY, process

VOL = 0.2
BLACK = fc.BlackScholes(VOL)
NOTE = fc.Autocallable(3, 12, coupon=0.02, coupon_barrier=0.7, memory=True, barrier=0.6, initial=SPOT)
CLIQUET = fc.Cliquet(1, 12, local_floor=-0.02, local_cap=0.02, global_floor=0)
SWAP = fc.VarianceSwap(0.19, 1, cap=2.5)
CHUNKS = (2**12, 2**14)  # paths at a time; the best of them counts

simulate = partial(fc.simulate_price, **MARKET, seed=0, device="cpu")
random = np.random.Generator(np.random.SFC64(0))


def measure() -> Iterator[Figure]:
    yield from against_numpy()
    yield from against_quantlib()
    yield from greeks()


def log_returns(paths: int, years: float, vol: float = VOL) -> Any:
    moves = random.standard_normal(paths)
    moves *= vol * math.sqrt(years)
    moves += (RATE - DIVIDEND - vol**2 / 2) * years
    return moves


def note_values(paths: int, spot: float = SPOT) -> Any:
    """A path that is called is dropped, so it takes no more normals."""
    values = np.empty(paths)
    ended = 0
    level = np.full(paths, math.log(spot / SPOT))
    paid = np.zeros(paths)
    owed = np.zeros(paths)
    for date in range(1, 13):
        discount = math.exp(-RATE * date / 4)
        level += log_returns(len(level), 1 / 4)
        owed += 2
        earned = level >= math.log(0.7)
        paid += discount * (owed * earned)
        owed *= ~earned
        called = paid.compress(level >= 0)
        values[ended : ended + len(called)] = called + 100 * discount
        ended += len(called)
        alive = np.flatnonzero(level < 0)
        level, paid, owed = level.take(alive), paid.take(alive), owed.take(alive)
    values[ended:] = paid + 100 * discount * np.where(level <= math.log(0.6), np.exp(level), 1)
    return values


def cliquet_values(paths: int) -> Any:
    total = np.full(paths, -12.0)
    for _ in range(12):
        moves = log_returns(paths, 1 / 12)
        total += np.exp(moves, out=moves).clip(0.98, 1.02, out=moves)
    return 100 * math.exp(-RATE) * np.maximum(total, 0)


def swap_values(paths: int) -> Any:
    total = np.zeros(paths)
    for _ in range(252):
        moves = log_returns(paths, 1 / 252)
        moves *= moves
        total += moves
    return math.exp(-RATE) * SWAP.variance_amount * (np.minimum(total, (2.5 * 0.19) ** 2) - 0.19**2)


def in_chunks(values: Callable[[int], Any], paths: int, chunk: int) -> tuple[float, float]:
    """The mean and its standard error."""
    total = squares = 0.0
    for _ in range(paths // chunk):
        some = values(chunk)
        total += some.sum()
        squares += some @ some
    return total / paths, math.sqrt((squares / paths - (total / paths) ** 2) / paths)


def against_numpy() -> Iterator[Figure]:
    cases = [(NOTE, note_values, 2**20), (CLIQUET, cliquet_values, 2**19), (SWAP, swap_values, 2**15)]
    for contract, values, paths in cases:
        ours = partial(simulate, BLACK, contract, paths=paths)
        price, stderr = in_chunks(values, paths, CHUNKS[0])
        assert abs(ours().price - price) < 6 * stderr, contract
        theirs = min(best_time(partial(in_chunks, values, paths, chunk), budget=0.3) for chunk in CHUNKS)
        yield speedup(
            f"{contract.name}, {paths:,} paths", best_time(ours, budget=0.3), theirs, "NumPy in chunks"
        )


def against_quantlib() -> Iterator[Figure]:
    """It has no autocallable, and its variance swap integrates the model's variance, with no returns."""
    import QuantLib as ql

    paths = 2**14
    dates = [TODAY + 5 * day for day in range(1, 74)]
    expiry = ql.EuropeanExercise(dates[-1])
    fixings = [95.0, 99.0, 104.0]
    call = ql.PlainVanillaPayoff(ql.Option.Call, 100)
    asian = ql.DiscreteAveragingAsianOption(ql.Average.Arithmetic, sum(fixings), 3, dates, call, expiry)
    cliquet = ql.CliquetOption(ql.PercentageStrikePayoff(ql.Option.Call, 1.0), expiry, dates[:-1])
    # Its cliquet pays each gain at once, and none for the time before its first date.
    notional = np.exp(RATE * (1 - np.arange(2, 74) / 73)).mean()
    ratchet = fc.Cliquet(1, 72, start=1 / 73, local_floor=0, notional=notional)
    cases = [
        (
            "An Asian with fixings",
            fc.Asian(100, 1, dates=73, fixings=fixings),
            asian,
            ql.MCDiscreteArithmeticAPEngine,
        ),
        ("A cliquet", ratchet, cliquet, ql.MCPerformanceEngine),
    ]
    for name, contract, option, engine in cases:
        option.setPricingEngine(engine(process(BLACK), "pseudorandom", requiredSamples=paths, seed=1))
        ours = partial(simulate, BLACK, contract, paths=paths)
        assert abs(ours().price - option.NPV()) < 6 * option.errorEstimate(), name
        theirs = best_time(option.recalculate, budget=0.3, warm=False)
        yield speedup(f"{name}, {paths:,} paths", best_time(ours, budget=0.3), theirs, "QuantLib", 10)


def greeks() -> Iterator[Figure]:
    from tests.montecarlo.term_sheets import bumped, note_by_quadrature

    exact = bumped(partial(note_by_quadrature, NOTE, rate=RATE, dividend=DIVIDEND))
    result = simulate(BLACK, NOTE, paths=2**23, greeks=True)
    for name, value in zip(("delta", "gamma", "vega"), exact[1:], strict=True):
        error = result[f"{name}_stderr"].item()
        detail = f"{result[name].item():.4g} ± {error:.2g}; by quadrature {value:.4g}"
        miss = abs(result[name].item() - value) / error
        yield Figure(f"The autocallable's {name} at 2^23 paths: its miss", miss, "errors", 4, True, detail)
