"""Finite differences against QuantLib's, on one core.

QuantLib is given the fastest of its schemes and grids that brings every option within the tolerance that we
promise, 2e-5 of the spot, although our own worst error is less. Our times are those of the public calls.
"""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import QuantLib as ql

import fincompute as fc
from benchmarks.harness import Figure, best_time, speedup
from fincompute.pde import TOLERANCE
from tests.second_opinion import MARKET, SPOT, TODAY, instrument, process

BLACK_SCHOLES = fc.BlackScholes(0.3)
EX_DAYS = range(40, 731, 91)
AMOUNT = 0.9
COPIES = 100
"""Of the 30 options, so that our call is of a chain's size."""
SPX = fc.Heston(0.018, 3.436, 0.0383, 0.967, -0.663)
BARRIERS = [
    fc.Barrier(99, 1.0, "put", barrier=100.4, style="up-and-out"),
    fc.Barrier(99, 1.0, "call", barrier=99.55, style="down-and-out"),
    fc.Barrier(100, 0.4, "put", barrier=85, style="down-and-out"),
]
CALM = fc.Heston(0.04, 2.0, 0.05, 0.35, -0.6)
"""Feller's condition holds. Under the fit to SPX, QuantLib's American prices converge more slowly still."""
PUTS = [fc.American(100, 1.0, "put"), fc.American(105, 0.4, "put")]

Engine = Callable[[Any], Any]
"""QuantLib's for a contract."""


def their_price(contract: Any, engine: Engine) -> float:
    if isinstance(contract, fc.American):
        payoff = ql.PlainVanillaPayoff(getattr(ql.Option, contract.kind.title()), contract.strike)
        option = ql.VanillaOption(payoff, ql.AmericanExercise(TODAY, TODAY + round(365 * contract.tau)))
    else:
        option = instrument(contract)
    option.setPricingEngine(engine(contract))
    return float(option.NPV())


def fastest(contracts: Sequence[Any], exact: Any, engines: dict[str, Engine]) -> tuple[float, str]:
    """The seconds an option, and the name, of the fastest engine that is accurate enough.

    An engine is dropped at its first miss, and the next one starts with that option.
    """
    order = list(range(len(contracts)))
    best = (np.inf, "")
    for name, engine in engines.items():
        started = time.process_time()
        for place in order:
            is_right = abs(their_price(contracts[place], engine) - exact[place]) <= TOLERANCE * SPOT
            seconds = (time.process_time() - started) / len(contracts)
            if not is_right or seconds > best[0]:
                order.insert(0, order.pop(order.index(place)))
                break
        else:
            best = (seconds, name)
    assert best[1], "none of QuantLib's grids is accurate enough"
    return best


def with_dividends(scheme: str, steps: int, nodes: int, _contract: Any) -> Any:
    schedule = ql.DividendVector([TODAY + day for day in EX_DAYS], [AMOUNT] * len(EX_DAYS))
    chosen = getattr(ql.FdmSchemeDesc, scheme)()
    return ql.FdBlackScholesVanillaEngine(process(BLACK_SCHOLES), schedule, steps, nodes, 0, chosen)


def under_heston(model: Any, scheme: str, steps: int, nodes: int, variances: int, contract: Any) -> Any:
    engine = ql.FdHestonBarrierEngine if isinstance(contract, fc.Barrier) else ql.FdHestonVanillaEngine
    chosen = getattr(ql.FdmSchemeDesc, scheme)()
    return engine(ql.HestonModel(process(model)), steps, nodes, variances, 0, chosen)


def by_size(engine: Any, schemes: Sequence[str], *sizes: Sequence[int]) -> dict[str, Engine]:
    return {
        f"{scheme} on {' x '.join(map(str, grid))}": partial(engine, scheme, *grid)
        for grid in sorted(itertools.product(*sizes), key=np.prod)
        for scheme in schemes
    }


def dividends() -> Iterator[Figure]:
    terms = list(itertools.product((80, 92, 100, 108, 125), (73 / 365, 219 / 365, 2.0), ("call", "put")))
    contracts = [fc.American(*each) for each in terms]
    # QuantLib's error falls as its steps do, so two fine grids give its limit.
    coarse, fine = (
        np.array([their_price(each, partial(with_dividends, "Douglas", steps, 1200)) for each in contracts])
        for steps in (1000, 2000)
    )
    exact = 2 * fine - coarse

    def ours(copies: int, count: int = len(terms)) -> Any:
        strike, tau, kind = (np.tile(column[-count:], copies) for column in zip(*terms, strict=True))
        early = {"exercise": "american", "cash_dividends": {day / 365: AMOUNT for day in EX_DAYS}}
        return partial(fc.price, BLACK_SCHOLES, strike=strike, tau=tau, kind=kind, **MARKET, **early)

    worst = np.abs(ours(1)() - exact).max() / SPOT
    yield Figure("Cash dividends: furthest from QuantLib's limit", worst, "of spot", 3e-5, True, "30 options")
    sizes = (25, 50, 75, 100, 150, 200, 300, 400, 600, 800, 1200)
    theirs, name = fastest(contracts, exact, by_size(with_dividends, ("Douglas", "TrBDF2"), sizes, sizes))
    each = best_time(ours(COPIES)) / (COPIES * len(terms))
    yield speedup("Americans with cash dividends, each of 3,000", each, theirs, f"QuantLib's {name}", 20)
    yield speedup("The same, each of 30", best_time(ours(1)) / len(terms), theirs, "QuantLib")
    yield speedup("The same, one alone", best_time(ours(1, 1)), theirs, "QuantLib")


def heston(label: str, model: Any, contracts: Sequence[Any], *sizes: Sequence[int]) -> Iterator[Figure]:
    """The exact prices are ours at a twentieth of the tolerance, and QuantLib has to confirm them."""
    ours = partial(fc.simulate_price, model, contracts, **MARKET, method="pde")
    exact = ours(tolerance=TOLERANCE / 20)["price"].values
    worst = np.abs(ours()["price"].values - exact).max() / SPOT
    yield Figure(f"Heston {label}: furthest from a far finer grid", worst, "of spot", TOLERANCE, True)
    engines = by_size(partial(under_heston, model), ("Hundsdorfer", "ModifiedCraigSneyd"), *sizes)
    theirs, name = fastest(contracts, exact, engines)
    yield speedup(f"Heston {label}, each", best_time(ours) / len(contracts), theirs, f"QuantLib's {name}", 10)


def measure() -> Iterator[Figure]:
    yield from dividends()
    yield from heston("barriers", SPX, BARRIERS, (25, 50, 100, 200), (50, 100, 200), (25, 50))
    yield from heston("American puts", CALM, PUTS, (300, 700), (200, 400), (100,))
