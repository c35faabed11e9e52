"""American options under Black-Scholes, against QuantLib's engine for the same method.

Every option has its own vol, rate, yield and expiry, so no two share a boundary. QuantLib runs the quickest
of several schemes that keeps 99% of its prices within 1e-6 of the spot, where we keep all. Its time leaves
out building its objects.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import QuantLib as ql

import fincompute as fc
from benchmarks.harness import Figure, best_time, duration, speedup
from fincompute import american
from fincompute.american import Vanillas
from fincompute.american.kernel import ACCURACY
from fincompute.device.choice import choose_device
from tests.american.oracle import SPOT, high_precision, quantlib_options, seeded_grid

COUNT = 500
SCHEMES = [
    (points, passes, nodes, final)
    for points, nodes, final in ((11, 7, 27), (15, 9, 41), (21, 11, 51), (25, 13, 61), (35, 16, 81))
    for passes in (3, 4, 5, 6, 8, 10)
]
"""Of `QdFpLegendreScheme`."""


def recalculated(instruments: list) -> np.ndarray:
    for each in instruments:
        each.recalculate()
    return np.array([each.NPV() for each in instruments])


def best_peer(options: Vanillas, vol: np.ndarray, exact: np.ndarray) -> tuple[float, str]:
    """Its seconds an option, and its name. Schemes are tried in the order of their work."""
    for sizes in sorted(SCHEMES, key=lambda sizes: np.prod(sizes[:3])):
        scheme = ql.QdFpLegendreScheme(*sizes)
        instruments = quantlib_options(options, vol, partial(engine, scheme))
        errors = np.abs(recalculated(instruments) - exact) / SPOT
        if np.quantile(errors, 0.99) <= ACCURACY:
            break
    seconds = best_time(partial(recalculated, instruments), warm=False) / len(vol)
    return seconds, f"QuantLib's scheme {sizes}, at worst {errors.max():.1e},"


def engine(scheme: ql.QdFpIterationScheme, process: ql.BlackScholesMertonProcess) -> ql.PricingEngine:
    return ql.QdFpAmericanEngine(process, scheme)


def measure() -> Iterator[Figure]:
    options, vol = seeded_grid(COUNT, seed=0, years=3, vols=(0.1, 0.6))
    exact = high_precision(options, vol)
    prices = american.prices(options, vol)
    error = np.abs(prices - exact).max() / SPOT
    yield Figure("Worst error against QuantLib's high precision", error, "of spot", ACCURACY, at_most=True)

    theirs, peer = best_peer(options, vol, exact)
    ours = best_time(partial(american.prices, options, vol))
    yield speedup(f"{COUNT:,} options", ours, COUNT * theirs, peer, target=10)

    keywords = options.as_keywords()
    for count in (1, 10):
        calls = [
            {name: column[first : first + count].squeeze().tolist() for name, column in keywords.items()}
            for first in range(0, 200, count)
        ]
        ours = best_time(partial(price_each, calls)) / len(calls)
        yield speedup(f"A call of fc.price for {count}", ours, count * theirs, peer, target=10)

    chain = options.take(np.zeros(COUNT, int))._replace(strike=options.strike, is_call=np.zeros(COUNT, bool))
    chain.rate[:] = 0.05
    for name, work in {
        "An option on a shared boundary": partial(american.prices, chain, np.full(COUNT, 0.25)),
        "An option's price with five Greeks": partial(american.sensitivities, options, vol),
        "An implied vol": partial(american.implied_vols, options, prices),
    }.items():
        yield Figure(name, best_time(work) / COUNT * 1e6, "µs")


def price_each(calls: list[dict]) -> None:
    model = fc.BlackScholes(0.3)
    for keywords in calls:
        fc.price(model, **keywords, exercise="american")


def measure_gpu() -> Iterator[Figure]:
    options, vol = seeded_grid(1_000_000, seed=0)
    seconds = best_time(partial(american.prices, options, vol, device=choose_device("cuda")))
    yield Figure("American options a second, with copies", len(vol) / seconds, "", detail=duration(seconds))
