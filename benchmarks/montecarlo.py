"""Monte Carlo prices against NumPy, MKL, JAX, PyFENG and QuantLib, and the longer statistical checks."""

import itertools
import json
import math
import os
import tracemalloc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

import fincompute as fc
from benchmarks.harness import Figure, best_time, duration, run_command, speedup
from fincompute.device.choice import has_gpu
from fincompute.jobs import run_job
from fincompute.jobs.price import PriceJob
from fincompute.montecarlo.method import Sampling

VOL, SPOT, RATE, DIVIDEND = 0.2, 100.0, 0.05, 0.02
BLACK, CALL = fc.BlackScholes(VOL), fc.European(100, 1.0)
HESTON = fc.Heston(0.04, 0.5, 0.04, 1.0, -0.9)
BARRIER = fc.Barrier(100, 1.0, barrier=130, style="up-and-out")
DRIFT = RATE - DIVIDEND - VOL**2 / 2
TOO_SHORT_TO_MATTER = 2e-4  # seconds; such a call is mostly its checks and its Dataset
CHUNK = 2**14  # the fastest for NumPy and MKL: it stays in the cache

simulate = partial(fc.simulate_price, spot=SPOT, rate=RATE, dividend=DIVIDEND, seed=0, device="cpu")


def measure() -> Iterator[Figure]:
    with one_core():  # JAX heeds no other limit
        yield from european_paths()
    yield from stepped_paths()
    yield from resources()
    yield from honesty()
    yield from interfaces()


def measure_gpu() -> Iterator[Figure]:
    if not has_gpu():
        return
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the card with CuPy
    from benchmarks import montecarlo_peers as peers

    market = peers.Market(SPOT, RATE, DIVIDEND)
    for dtype, european_target, heston_target in (("float32", 6e11, 1.4e11), ("float64", 2.1e11, 5.4e10)):
        on_gpu = partial(simulate, dtype=dtype, device="cuda")
        ours = best_time(partial(on_gpu, BLACK, CALL, paths=2**37)) / 2**37
        peer = partial(peers.european, BLACK, CALL, market)
        theirs = jax_path_time(peer, BLACK, dtype, paths=2**32, chunks=(2**22, 2**25, 2**28))
        yield Figure(f"European paths, {dtype}", 1 / ours, "a second", european_target)
        yield speedup(f"10^10 European paths, {dtype}", 1e10 * ours, 1e10 * theirs, "JAX")

        ours = best_time(partial(on_gpu, HESTON, CALL, paths=2**27, steps=256)) / 2**27
        peer = partial(peers.heston, HESTON, CALL, market, steps=256)
        theirs = jax_path_time(peer, HESTON, dtype, paths=2**24, chunks=(2**20, 2**22, 2**24))
        yield Figure(f"Heston steps, {dtype}", 256 / ours, "a second", heston_target)
        yield speedup(f"10^7 Heston paths of 256 steps, {dtype}", 1e7 * ours, 1e7 * theirs, "JAX")


def jax_path_time(
    peer: Callable[..., Any], model: Any, dtype: str, paths: int, chunks: Iterable[int]
) -> float:
    """JAX's seconds a path on the GPU, with its best generator and size of chunk."""
    import jax

    from benchmarks.montecarlo_peers import Run

    exact = fc.price(model, spot=SPOT, strike=CALL.strike, tau=CALL.tau, rate=RATE, dividend=DIVIDEND)
    best = math.inf
    with jax.default_device(jax.devices("gpu")[0]):
        for chunk, generator in itertools.product(chunks, ("threefry2x32", "unsafe_rbg")):
            pricer = peer(Run(paths, chunk, dtype, generator))
            price, stderr = pricer()
            assert abs(price - exact) < 6 * stderr + 2e-3, (model, dtype, price)  # its float32 has a bias
            best = min(best, best_time(pricer, budget=0.5, warm=False))
    return best / paths


@contextmanager
def one_core() -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def in_chunks(normals: Callable[[int], Any], paths: int) -> tuple[float, float]:
    """The sum of the call's payoffs and of their squares, with every operation in place."""
    total = squares = 0.0
    for start in range(0, paths, CHUNK):
        x = normals(min(CHUNK, paths - start))
        x *= VOL
        x += DRIFT + math.log(SPOT)
        np.exp(x, out=x)
        x -= CALL.strike
        np.maximum(x, 0, out=x)
        total, squares = total + float(x.sum()), squares + float(x @ x)
    return total, squares


def jax_pricer(paths: int) -> Callable[[], object]:
    import jax

    @jax.jit
    def chunk_sums(key: Any) -> Any:
        payoffs = jax.numpy.maximum(
            SPOT * jax.numpy.exp(DRIFT + VOL * jax.random.normal(key, (2**16,))) - 100, 0
        )
        return payoffs.sum(), payoffs @ payoffs

    run = jax.jit(lambda key: jax.lax.map(chunk_sums, jax.random.split(key, paths >> 16)))
    return lambda: run(jax.random.key(0))[0].block_until_ready()


def european_paths() -> Iterator[Figure]:
    import mkl_random

    paths, random = 2**25, np.random.Generator(np.random.SFC64(0))
    ours = {}
    for dtype, target in ((np.float64, 6), (np.float32, 13)):
        ours[dtype] = best_time(partial(simulate, BLACK, CALL, paths=paths, dtype=dtype))
        theirs = best_time(partial(in_chunks, partial(random.standard_normal, dtype=dtype), paths))
        yield speedup(
            f"2^25 European paths, {dtype.__name__}", ours[dtype], theirs, "NumPy in chunks", target
        )
    mkl = mkl_random.MKLRandomState(0, brng="SFMT19937")
    theirs = min(
        best_time(partial(in_chunks, partial(mkl.standard_normal, method=method), paths), budget=0.5)
        for method in ("ICDF", "BoxMuller2")
    )
    yield speedup("2^25 European paths, float64", ours[np.float64], theirs, "mkl_random")
    yield speedup("2^25 European paths, float32", ours[np.float32], best_time(jax_pricer(paths)), "JAX")
    for few in (10**4, 10**5, 10**6):
        seconds = best_time(partial(simulate, BLACK, CALL, paths=few), budget=0.2)
        theirs = best_time(partial(in_chunks, random.standard_normal, few), budget=0.2)
        target = None if seconds < TOO_SHORT_TO_MATTER else 2
        yield speedup(f"{few:,} European paths", seconds, theirs, "NumPy in chunks", target)


def stepped_paths() -> Iterator[Figure]:
    import pyfeng
    import QuantLib as ql

    from tests.second_opinion import priced, process

    theirs = math.inf
    for paths in (2**13, 2**15):  # PyFENG holds all its paths at once, and is fastest with few
        peer = pyfeng.HestonMcAndersen2008(0.04, vov=1.0, mr=0.5, rho=-0.9)
        peer.configure(n_path=paths, dt=1 / 8, rn_seed=0)
        theirs = min(theirs, best_time(partial(peer.price, 100.0, SPOT, 10.0), budget=0.5) * 2**17 / paths)
    seconds = best_time(partial(simulate, HESTON, fc.European(100, 10.0), paths=2**17, steps=80))
    yield speedup("2^17 Heston paths of 80 steps", seconds, theirs, "PyFENG", 5)

    asian = fc.Asian(100, 1.0, dates=73)
    exotics = [
        ("Arithmetic Asian", BLACK, asian, ql.MCDiscreteArithmeticAPEngine, {}),
        (
            "Geometric Asian",
            BLACK,
            replace(asian, average="geometric"),
            ql.MCDiscreteGeometricAPEngine,
            {},
        ),
        (
            "Discrete barrier",
            BLACK,
            replace(BARRIER, dates=73),
            ql.MCBarrierEngine,
            {"timeSteps": 73, "isBiased": True},
        ),
        (
            "Continuous barrier",
            BLACK,
            BARRIER,
            ql.MCBarrierEngine,
            {"timeSteps": 1},
        ),
        ("Asian under Heston", HESTON, asian, ql.MCDiscreteArithmeticAPHestonEngine, {"timeSteps": 73}),
    ]
    for name, model, contract, engine, settings in exotics:
        steps = settings.get("timeSteps", 73)
        paths = 2**14 if steps > 1 else 2**19
        option = priced(
            contract, engine(process(model), "pseudorandom", requiredSamples=paths, seed=1, **settings)
        )
        ours = partial(simulate, model, contract, paths=paths, steps=steps)
        seconds, theirs = best_time(ours, budget=0.3), best_time(option.recalculate, budget=0.3, warm=False)
        assert abs(ours().price - option.NPV()) < 6 * option.errorEstimate(), name
        yield speedup(f"{name}, {paths:,} paths", seconds, theirs, "QuantLib", 10)


def resources() -> Iterator[Figure]:
    for name, model, paths in (("European", BLACK, 5 * 10**7), ("Heston", HESTON, 200_000)):
        one, two = (
            best_time(partial(simulate, model, CALL, paths=paths), threads=n, budget=2) for n in (1, 2)
        )
        yield speedup(f"{name} paths on two cores", two, one, "one core", 1.8)
    peaks = []
    simulate(BLACK, CALL, paths=1, dtype="float32")
    for paths in (10**7, 10**10):
        tracemalloc.start()
        best_time(partial(simulate, BLACK, CALL, paths=paths, dtype="float32"), budget=0, warm=False)
        peaks.append(tracemalloc.get_traced_memory()[1] / 2**20)
        tracemalloc.stop()
    detail = f"{peaks[1]:.2f} MiB against {peaks[0]:.2f}"
    yield Figure("Memory of 10^10 paths beyond 10^7", peaks[1] - peaks[0], "MiB", 0.1, True, detail)


def honesty() -> Iterator[Figure]:
    from tests.second_opinion import closed_form

    contracts = [CALL, fc.Digital(105, 1.0), fc.Asian(100, 1.0, dates=5), BARRIER]
    truth = np.array([closed_form(BLACK, contract) for contract in contracts])
    for sampling in get_args(Sampling):
        results = (
            simulate(BLACK, contracts, paths=2**16, sampling=sampling, seed=seed) for seed in range(1000)
        )
        covered = 100 * np.mean(
            [(each.low.values < truth) & (truth < each.high.values) for each in results], 0
        )
        detail = "call, digital, Asian, barrier: " + ", ".join(f"{share:.1f}%" for share in covered)
        name = f"Coverage of 95% intervals, {sampling}: furthest miss"
        yield Figure(name, abs(covered - 95).max(), "points", 2, at_most=True, detail=detail)

    rows = pd.read_csv(Path(__file__).parents[1] / "tests" / "reference" / "prices.csv")
    for parameters, case in rows[rows.source.str.contains("Andersen")].groupby("params"):
        calls = [fc.European(row.strike, row.tau) for row in case.itertuples()]
        run = partial(
            fc.simulate_price, fc.Heston(**json.loads(parameters)), calls, 100, seed=0, dtype="float32"
        )
        default = run()
        sharp = run(paths=10**7, steps=default.steps, sampling="antithetic+control")
        bias, doubt = (
            each / default.stderr.values for each in (sharp.price.values - case.price, sharp.stderr.values)
        )
        name = f"Bias in Andersen's {case.tau.iloc[0]:g}-year case, in standard errors of 10^6 paths"
        detail = f"{default.steps} steps; measured to within {doubt.max():.2f}"
        yield Figure(name, abs(bias).max(), "", 1, at_most=True, detail=detail)


def interfaces() -> Iterator[Figure]:
    from fincompute.flows import Session

    command = ["price", "--sigma", VOL, "--spot", SPOT, "--strike", 100, "--tau", 1, "--json"]
    for paths in ("1e4", "1e9"):
        seconds = best_time(partial(run_command, *command, "--paths", paths), warm=paths == "1e4")
        yield Figure(f"`fincompute price`, {paths} paths", seconds, "s")
    settings = {"parameters": {"sigma": VOL}, "spot": SPOT, "contract": {"strike": 100, "tau": 1}}
    small, large = (PriceJob.model_validate(settings | {"paths": paths}) for paths in (2**29, 2**32))
    here = best_time(partial(run_job, large), budget=0, threads=2, warm=False)
    with Session("local") as session:
        session.run(small)
        flow = best_time(partial(session.run, large), budget=0, warm=False)
    yield Figure("2^32 paths as a flow", flow, "s", detail=f"in one process {duration(here)}")
