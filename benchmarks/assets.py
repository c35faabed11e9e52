"""Baskets and Bermudan options against QuantLib, and a job of the shape of STAC-A2."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import QuantLib as ql

import fincompute as fc
from benchmarks.harness import Figure, best_time, duration, speedup
from fincompute.device.choice import has_gpu
from tests.montecarlo.baskets import MAX_CALL, Market, andersen_broadie, basket_option, basket_price

TARGET = 30
FIVE = Market((100.0,) * 5, (0.15, 0.2, 0.25, 0.3, 0.35), (0.02,) * 5, 0.05, 0.4)
BASKETS = [fc.European(strike, 1.0, on=(0.2,) * 5) for strike in (90, 100, 110, 120)]
MANY_BASKETS = [
    fc.European(strike, quarters / 4, on=(0.2,) * 5) for quarters in range(1, 9) for strike in range(88, 113)
]
FINEST_ERROR = 1e-9
"""The reference is no more accurate."""
ROUGH_ERROR = 1e-3
ROUGH_TOLERANCE = 1e-3
"""Our coarsest grid meets it, and is then far more accurate than `ROUGH_ERROR`."""
MAX_CALL_VALUE = 13.902  # Andersen and Broadie (2004), of two assets
MAX_CALL_ERROR = 0.01

STAC_ASSETS = fc.Assets([fc.Heston(0.03 + 0.005 * each, 1.5, 0.04, 0.5, -0.7) for each in range(5)], 0.5)
STAC_OPTION = fc.American(100, 1.0, "call", dates=252, on="best")
stac = partial(
    fc.simulate_price,
    STAC_ASSETS,
    STAC_OPTION,
    100,
    0.05,
    0.05,
    paths=25_000,
    steps=252,
    all_greeks=True,
    seed=0,
)


def measure() -> Iterator[Figure]:
    yield from european_baskets()
    yield from max_calls()
    for dtype in ("float64", "float32"):
        yield stac_figure(dtype, "cpu", None)


def measure_gpu() -> Iterator[Figure]:
    for dtype in ("float64", "float32") if has_gpu() else ():
        yield stac_figure(dtype, "cuda", 18)


def european_baskets() -> Iterator[Figure]:
    """An error is the root mean square over four strikes, against Choi's quadrature at its finest."""
    exact = np.array([basket_price(each, FIVE.choi(40.0)) for each in BASKETS])

    def error_of(price) -> float:
        return float(np.sqrt(np.mean((np.array([float(price(each)) for each in BASKETS]) - exact) ** 2)))

    def sampled(basket, seed=0):
        return FIVE.simulate(basket, paths=2**18, sampling="sobol+control", seed=seed, device="cpu").price

    def by_sobol(power, basket):
        engine = ql.MCEuropeanBasketEngine(
            FIVE.process_array(), "ld", timeSteps=1, requiredSamples=2**power - 1
        )
        return basket_price(basket, engine)

    error = math.sqrt(np.mean([error_of(partial(sampled, seed=seed)) ** 2 for seed in range(8)]))
    power = next((each for each in range(16, 21) if error_of(partial(by_sobol, each)) <= error), 21)
    theirs = best_time(partial(by_sobol, power, BASKETS[1]), budget=0.2, warm=False)
    name = f"A basket of 5 by Sobol paths, to {error:.0e}"
    yield speedup(name, best_time(partial(sampled, BASKETS[1])), theirs, "QuantLib's paths", TARGET)

    for tolerance in (None, ROUGH_TOLERANCE):
        integrated = partial(FIVE.quadrature(), tolerance=tolerance)
        reached = error_of(lambda basket, integrated=integrated: integrated(basket).price)
        error = max(reached, ROUGH_ERROR if tolerance else FINEST_ERROR)
        engines = map(FIVE.choi, range(2, 40))
        engine = next(each for each in engines if error_of(partial(basket_price, engine=each)) <= error)
        for baskets in (BASKETS[1:2], MANY_BASKETS):
            options = [basket_option(each) for each in baskets]
            for option in options:
                option.setPricingEngine(engine)
            theirs = best_time(lambda options=options: [each.recalculate() for each in options], budget=0.3)
            name = f"Baskets of 5 by quadrature, {len(baskets):,} a call, to {error:.0e}"
            ours = best_time(partial(integrated, baskets), budget=0.3)
            yield speedup(name, ours, theirs, "QuantLib's Choi engine", TARGET)


def max_calls() -> Iterator[Figure]:
    result = andersen_broadie(2).simulate(MAX_CALL, seed=0, device="cpu")
    beyond = max(abs(float(result.price) - MAX_CALL_VALUE) - 2 * float(result.stderr), 0.0)
    detail = f"{float(result.price):.4f} ± {float(result.stderr):.4f}, on defaults"
    yield Figure(
        "The max-call's distance from 13.902, beyond two standard errors", beyond, "", 0.03, True, detail
    )

    for count in (2, 5):
        market = andersen_broadie(count)
        ours = partial(
            market.simulate, MAX_CALL, sampling="sobol", target_stderr=MAX_CALL_ERROR, device="cpu"
        )
        seconds = best_time(ours)
        name = f"A Bermudan call on the best of {count}, to {MAX_CALL_ERROR:g}"
        theirs, price = longstaff_schwartz_seconds(market)
        peer = f"QuantLib, whose price is {float(ours().price) - price:.2f} lower,"
        yield speedup(f"{name}, by Longstaff and Schwartz", seconds, theirs, peer, TARGET)
        if count == 2:  # its grids stop at four assets
            integrated = partial(market.quadrature(), MAX_CALL, tolerance=MAX_CALL_ERROR / 100)
            assert abs(integrated().price - MAX_CALL_VALUE) <= MAX_CALL_ERROR
            peer = "QuantLib's finite differences"
            yield speedup(f"{name}, by quadrature", best_time(integrated), grid_seconds(market), peer, TARGET)


def longstaff_schwartz_seconds(market: Market) -> tuple[float, float]:
    """QuantLib's, scaled from a shorter run to the standard error. Its bias is not held against it."""

    def priced():
        option = basket_option(MAX_CALL)
        option.setPricingEngine(
            ql.MCAmericanBasketEngine(
                market.process_array(),
                "pr",
                timeSteps=MAX_CALL.dates,
                antitheticVariate=True,
                requiredSamples=2**16,
                nCalibrationSamples=2**11,
                seed=1,
            )
        )
        found[:] = option.NPV(), option.errorEstimate()

    found: list[float] = []
    seconds = best_time(priced, budget=0, warm=False)
    return seconds * (found[1] / MAX_CALL_ERROR) ** 2, found[0]


def grid_seconds(market: Market) -> float:
    """Of QuantLib's quickest grid that is accurate enough."""

    def price(nodes, steps):
        return basket_price(MAX_CALL, market.differences(nodes, steps))

    def least_nodes(steps):
        accurate = (
            each for each in range(60, 200, 10) if abs(price(each, steps) - MAX_CALL_VALUE) <= MAX_CALL_ERROR
        )
        return next(accurate, None)

    grids = [(nodes, steps) for steps in (18, 36, 54) if (nodes := least_nodes(steps))]
    return min(best_time(partial(price, *grid), budget=0.2, warm=False) for grid in grids)


def stac_figure(dtype: str, device: str, target: float | None) -> Figure:
    """Five deltas, gammas and vegas, ten slopes in the correlations, rho and theta, and the regression."""
    stac(dtype=dtype, device=device, paths=512)
    seconds = best_time(partial(stac, dtype=dtype, device=device), warm=False)
    where = "one core" if device == "cpu" else "a GPU"
    name = f"27 Greeks of an American call on the best of 5 Heston assets, {dtype}, {where}"
    detail = f"25,000 paths of 252 steps, in {duration(seconds)}"
    return Figure(name, 1e3 * seconds, "ms", target, at_most=True, detail=detail)
