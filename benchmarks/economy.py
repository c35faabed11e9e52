"""The bond economy, against its paper's algorithm and sequence-jacobian."""

import itertools
import json
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fincompute as fc
from benchmarks.harness import Figure, best_time, duration, speedup
from fincompute.economy.problem import Problem, Solver
from fincompute.jobs import run_job
from fincompute.jobs.economy import EconomyJob
from fincompute.jobs.sweep import sweep_of
from tests.economy import paper

REFERENCE = json.loads((Path(__file__).parents[1] / "tests/reference/economy.json").read_text())
SWEEP: dict[str, list[Any]] = {
    "gamma": [1, 2, 3, 4, 5],
    "borrowing_limit": [0.2, 0.35, 0.5, 0.75, 1, 1.3, 1.6, 2],
    "beta": [0.95, 0.96, 0.97, 0.98, 0.99],
}
ECONOMIES = [
    fc.Economy(**dict(zip(SWEEP, point, strict=True))) for point in itertools.product(*SWEEP.values())
]
solve = partial(fc.solve_economy, device="cpu")


def measure() -> Iterator[Figure]:
    yield from against_the_paper()
    yield from against_sequence_jacobian()
    yield from sizes()
    yield from accuracy()
    yield from uses()
    yield from interfaces()


def against_the_paper() -> Iterator[Figure]:
    economy, rules = fc.Economy(), []
    regimes = Problem(economy, Solver()).regimes
    paper.solve(paper.model_of(economy, 30, 10), regimes, agents=50, tolerance=1)  # compiles it
    theirs = best_time(
        lambda: rules.append(paper.solve(paper.model_of(economy), regimes)), budget=0, warm=False
    )
    for method, target in (("agents", 50), ("histogram", 250)):
        ours = best_time(partial(solve, method=method))
        yield speedup(
            f"Fixed point at the paper's sizes, {method}", ours, theirs, "the paper's algorithm", target
        )
    yield Figure("Gap between the two rules", np.abs(solve()["rule"].values - rules[0]).max(), "", 3e-4, True)


def sequence_jacobian_price(economy: fc.Economy, wealth: Any) -> float:
    """Its standard household and Brent's method, given our grid and a close bracket."""
    from scipy.optimize import brentq
    from sequence_jacobian.hetblocks.hh_sim import hh

    beta, limit, risk = economy.beta, economy.borrowing_limit, economy.risk
    fixed = {"Pi": risk.transition[0, :, 0], "beta": beta, "eis": 1 / economy.gamma}

    def demand(q: float) -> Any:  # its first guess needs assets that are not negative: they are q (b + limit)
        shifted = {"a_grid": q * (wealth + limit), "y": risk.income[0] - (1 - q) * limit, "r": 1 / q - 1}
        return hh.steady_state(fixed | shifted)["A"] / q - limit

    return float(brentq(demand, beta + 0.1 * (1 - beta), 1.05, xtol=1e-6))


def against_sequence_jacobian() -> Iterator[Figure]:
    huggett = {name: REFERENCE["huggett_1993"][name] for name in ("beta", "income", "transition")}
    recession = REFERENCE["no_aggregate_risk"]["permanent_recession"]
    cases = {
        "permanent recession": fc.Economy(income=recession["income"], transition=recession["transition"]),
        "Huggett, limit 2": fc.Economy(gamma=1.5, borrowing_limit=2, **huggett),
        "Huggett, limit 8": fc.Economy(gamma=3, borrowing_limit=8, **huggett),
        "7 income states": fc.Economy(0.96, 2, 1, **fc.rouwenhorst(7, 0.9, 0.2)._asdict()),
    }
    for name, economy in cases.items():
        result = solve(economy)
        peer = partial(sequence_jacobian_price, economy, result["wealth"].values)
        assert abs(peer() - result["rule"].item()) < 1e-5
        ours, theirs = best_time(partial(solve, economy), budget=0.5), best_time(peer, budget=0.5, warm=False)
        yield speedup(f"No aggregate risk, {name}", ours, theirs, "sequence-jacobian", 5)


def sizes() -> Iterator[Figure]:
    solve()
    for axis in ("wealth_points", "price_points", "agents", "periods"):
        small, large = (
            best_time(partial(solve, **{axis: size}), budget=0.5, warm=False) for size in (4000, 16000)
        )
        detail = f"{duration(small)} at 4,000; {duration(large)} at 16,000"
        yield Figure(f"Time for 4 times the {axis}", large / small, "x", 5, True, detail)
    for settings in ("wealth_points=16000", "price_points=16000", "wealth_points=16000, price_points=1000"):
        script = (
            f"import fincompute as fc; assert fc.solve_economy(device='cpu', {settings}).status == 'ok';"
            "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
        )
        kilobytes = int(
            subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
        )
        yield Figure(f"Peak memory, {settings}", kilobytes * 1024 / 1e9, "GB", 1, True)


def accuracy() -> Iterator[Figure]:
    reference = REFERENCE["rule_recession_expansion"]
    for method in ("agents", "histogram"):
        result = solve(method=method, periods=50_000)
        misses = np.abs(result["rule"] - reference["long_run"]) / np.hypot(
            result["rule_stderr"], reference["uncertainty"]
        )
        yield Figure(f"Gap to the reference rule, {method}", float(misses.max()), "standard errors", 4, True)
    runs = [solve(method="histogram", wealth_points=160, seed=seed) for seed in range(200)]
    stated = (
        np.mean([run["rule_stderr"] ** 2 for run in runs])
        / np.var([run["rule"] for run in runs], axis=0).mean()
    )
    yield Figure("Stated error of the rule over its spread across 200 seeds", stated**0.5, "x", 0.85)


def uses() -> Iterator[Figure]:
    results = []
    seconds = best_time(lambda: results.append(solve(ECONOMIES)), budget=0, threads=2, warm=False)
    detail = f"{duration(seconds)} on two threads; {int(results[0]['passes'].max())} passes at most"
    yield Figure(
        "Economies of the sweep that converge",
        int((results[0]["status"] == "ok").sum()),
        "",
        200,
        False,
        detail,
    )

    truth = {"beta": 0.965, "borrowing_limit": 1.1}
    data = solve(fc.Economy(**truth), seed=99)[["mean_interest_rate", "wealth_sd", "share_constrained"]]
    seconds = best_time(lambda: results.append(fc.estimate_economy(data, device="cpu")), budget=0, warm=False)
    estimate, stderr = results[1]["estimate"].values, results[1]["stderr"].values
    detail = f"{duration(seconds)}; " + ", ".join(
        f"{name} {value:.5g} for {truth[name]}" for name, value in zip(truth, estimate, strict=True)
    )
    misses = np.abs(estimate - list(truth.values())) / stderr
    yield Figure("Gap between estimates and the truth", misses.max(), "standard errors", 4, True, detail)


def interfaces() -> Iterator[Figure]:
    from fincompute.flows import Session

    grid = {f"economy.{name}": values[:4] for name, values in SWEEP.items()}
    jobs = {
        "One economy": EconomyJob(device="cpu"),
        "A sweep of 64": sweep_of(EconomyJob(device="cpu"), grid),
    }
    with Session("local") as session:
        session.run(jobs["One economy"])
        for name, job in jobs.items():
            here = best_time(partial(run_job, job), budget=0, threads=2, warm=False)
            flow = best_time(partial(session.run, job), budget=0, warm=False)
            yield Figure(
                f"{name} as a flow, start-up aside", flow, "s", detail=f"{duration(here)} on two threads"
            )


def measure_gpu() -> Iterator[Figure]:
    cases: dict[str, dict[str, Any]] = {
        "1,000 economies, histogram": {"economy": ECONOMIES * 5, "method": "histogram"},
        "1,000 economies, agents": {"economy": ECONOMIES * 5},
    }
    fc.solve_economy(device="cuda", periods=100)
    for name, settings in cases.items():
        gpu = best_time(partial(fc.solve_economy, device="cuda", **settings), budget=0, warm=False)
        core = 20 * best_time(partial(solve, **settings | {"economy": ECONOMIES[::4]}), budget=0, warm=False)
        yield speedup(name, gpu, core, "one core, scaled from 50 of them,")
