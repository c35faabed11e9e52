"""The economy with capital, against its reference answers and sequence-jacobian. `hark.py` has HARK."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

import fincompute as fc
from benchmarks.economy import sweep_figure
from benchmarks.harness import Figure, best_time, duration, speedup
from tests.economy import aiyagari, krusell_smith

SWEEP = {
    "beta": [0.96, 0.975, 0.985, 0.99, 0.993],
    "gamma": [0.5, 1, 2, 3, 5],
    "replacement": [0, 0.15, 0.4, 0.6],
    "delta": [0.025, 0.08],
}
ECONOMIES = [
    fc.CapitalEconomy(**dict(zip(SWEEP, point, strict=True))) for point in itertools.product(*SWEEP.values())
]
solve = partial(fc.solve_economy, device="cpu")


def measure() -> Iterator[Figure]:
    for case in krusell_smith.REFERENCE:
        economy = krusell_smith.economy_of(case)
        yield Figure(
            f"One economy of 11,000 periods, {case}", best_time(partial(solve, economy)), "s", 0.2, True
        )
        for method in ("histogram", "agents"):
            runs = [
                krusell_smith.misses(case, solve(economy, method=method, seed=seed)) for seed in range(10)
            ]
            miss, name = max((miss, name) for run in runs for name, miss in run.items())
            yield Figure(f"Worst miss on ten seeds, {case}, {method}", miss, "tolerances", 1, True, name)
    yield from against_sequence_jacobian()

    yield sweep_figure(ECONOMIES, threads=1, sample_agents=0)


def against_sequence_jacobian() -> Iterator[Figure]:
    """It has as many points, a grid of the right range, and a close bracket for capital."""
    economy = aiyagari.ECONOMY
    impulse = {"shock": {"productivity": -0.2}, "persistence": aiyagari.PERSISTENCE, "periods": 30}
    result = solve(economy, impulse=impulse)
    peer = aiyagari.Peer(points=500, top=result["wealth"].values[-1])
    for name, ours, theirs in (
        ("Aiyagari's equilibrium", partial(solve, economy), peer.steady_state),
        (
            "The same, and a large shock's response",
            partial(solve, economy, impulse=impulse),
            peer.large_response,
        ),
    ):
        yield speedup(name, best_time(ours), best_time(theirs), "sequence-jacobian")
    gap = abs(result["mean_capital"].item() / aiyagari.ANSWER["steady"]["mean_capital"] - 1)
    yield Figure("Gap to its capital on 2,000 points", 100 * gap, "%", 0.1, True)
    small = (
        solve(economy, impulse=impulse | {"shock": {"productivity": 1e-4}})["impulse_capital"].values / 1e-4
    )
    linear = aiyagari.ANSWER["linear"]["capital"]
    yield Figure(
        "Gap to its linear response, over the peak",
        100 * np.abs(small - linear).max() / max(linear),
        "%",
        0.3,
        True,
    )


def measure_gpu() -> Iterator[Figure]:
    many = [
        fc.CapitalEconomy(beta, replacement=replacement)
        for beta in np.linspace(0.985, 0.99, 50)
        for replacement in np.linspace(0, 0.3, 20)
    ]
    seconds = best_time(partial(fc.solve_economy, many, device="cuda", sample_agents=0), threads=4)
    yield Figure(
        "Economies of 11,000 periods a second", len(many) / seconds, "", 300, detail=duration(seconds)
    )
