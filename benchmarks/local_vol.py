"""Simulation under the surfaces of SPX, against their own vanillas and against finite differences.

It takes four days, evenly spread. FINCOMPUTE_DAYS asks for more.
"""

import os
from functools import partial

import numpy as np

import fincompute as fc
from benchmarks.harness import Figure, best_time, market_data, speedup
from fincompute.market.synthetic import made_series
from fincompute.models.curve import Curve

TAUS = (1 / 12, 0.5, 2.0)
DEVIATIONS = (-2.0, -1.0, -0.5, 0.0, 0.5, 1.0)
"""Of strikes from the forward. On SPX they run from a put's delta of about 7% to a call's of about 10%."""
PATHS = 2 * 10**6
BARRIERS = ((0.002, 0.25), (0.01, 1.0), (0.03, 0.1), (0.06, 0.5))
"""A distance from the spot, and an expiry."""


def measure():
    folder = market_data()
    chains = fc.read_chains(folder / "chains" / "spx_daily" if folder else made_series(10, "B")[0])
    chains = [chain for chain in chains if chain.status == "ok"]
    chosen = np.unique(np.linspace(1, len(chains) - 1, int(os.environ.get("FINCOMPUTE_DAYS", 4))).astype(int))
    models = [fc.StochasticLocalVol(fc.calibrate(chains[day], ["surface", "heston"])) for day in chosen]
    yield from repricing(models)
    yield from barriers([model.surface for model in models])
    yield from speed(models[0])


def vanillas(surface, taus):
    """Options that are out of the money."""
    contracts = []
    for tau in taus:
        forward = surface.spot * np.exp(Curve.of(surface, None).growth(tau))
        deviation = surface.model.implied_vol(tau, 0.0) * tau**0.5
        for z in DEVIATIONS:
            contracts.append(fc.European(forward * np.exp(z * deviation), tau, "put" if z < 0 else "call"))
    return contracts


def vol_misses(surface, contracts, result):
    """Each one's miss and its standard error, in vol points."""
    terms = {name: [getattr(each, name) for each in contracts] for name in ("strike", "tau", "kind")}
    quiet = surface._replace(moneyness=(-np.inf, np.inf))
    exact = fc.greeks(quiet, **terms)
    point = exact["vega"].values / 100
    return (result["price"].values - exact["price"].values) / point, result["stderr"].values / point


def repricing(models):
    for name, dynamics in (("Local", [each.surface for each in models]), ("Stochastic-local", models)):
        found = []
        for seed, (model, simulated) in enumerate(zip(models, dynamics, strict=True)):
            contracts = vanillas(model.surface, TAUS)
            result = fc.simulate_price(simulated, contracts, paths=PATHS, seed=seed)
            found.append(vol_misses(model.surface, contracts, result))
        misses, errors = np.hstack(found)
        size = f"{_size(misses):.3f}, or {_size(misses / errors):.2f} standard errors"
        detail = f"{len(misses)} options; root mean square {size}"
        yield Figure(
            f"{name} vol: furthest miss of a vanilla", abs(misses).max(), "points", 0.1, True, detail
        )


def barriers(surfaces):
    from tests.montecarlo.local_vol_equation import exact_price

    found = []
    for seed, (surface, (distance, tau)) in enumerate(zip(surfaces, BARRIERS, strict=False)):
        contracts = [
            fc.Barrier(strike * surface.spot, tau, kind, barrier=(1 + away) * surface.spot, style=style)
            for away, style in ((distance, "up-and-out"), (-distance, "down-and-out"))
            for strike, kind in ((0.95, "call"), (1.05, "put"))
        ]
        result = fc.simulate_price(surface, contracts, seed=seed)
        exact = [exact_price(surface, contract) for contract in contracts]
        found += ((result["price"] - exact) / result["stderr"]).values.tolist()
    detail = f"{len(found)} options; root mean square {_size(found):.2f}"
    yield Figure(
        "Local vol: furthest miss of a barrier", np.abs(found).max(), "standard errors", 4, True, detail
    )


def speed(model):
    def step_time(simulated, dtype):
        call = fc.European(model.surface.spot, 1.0)
        run = partial(
            fc.simulate_price, simulated, call, model.surface.spot, steps=256, dtype=dtype, device="cpu"
        )
        steps = run(paths=1).steps
        return best_time(partial(run, paths=2**19), warm=False) / steps / 2**19 * 1e9

    for dtype in ("float64", "float32"):
        heston = step_time(model.heston, dtype)
        yield speedup(f"10^9 local-vol steps, {dtype}", step_time(model.surface, dtype), heston, "Heston", 1)
        name = f"10^9 stochastic-local steps with their particles, {dtype}"
        yield speedup(name, step_time(model, dtype), heston, "Heston", None)


def _size(values):
    return np.sqrt(np.mean(np.square(values)))
