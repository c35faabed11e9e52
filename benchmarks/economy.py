"""The bond economy, against its paper's algorithm and sequence-jacobian."""

import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from numba.core.registry import CPUDispatcher

import fincompute as fc
from benchmarks.harness import Figure, best_time, duration, speedup
from fincompute.device.launch import TeamKernel
from fincompute.economy import EconomyModel, Solver
from fincompute.economy.cohort import Specification, form_cohort
from fincompute.jobs import load_job, run_job
from fincompute.jobs.economy import EconomyJob
from fincompute.jobs.sweep import sweep_of
from fincompute.store.writer import Writer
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
SWEEP_FILE = """
kind = "economy"
device = "cpu"

[solver]
method = "histogram"
rule = "current"

[sweep]
"economy.gamma" = { start = 1, stop = 5, count = 10 }
"economy.borrowing_limit" = { start = 0.2, stop = 2, count = 10 }
"economy.beta" = { start = 0.95, stop = 0.99, count = 10 }
"""
solve = partial(fc.solve_economy, device="cpu")


def measure() -> Iterator[Figure]:
    yield from against_the_paper()
    yield from the_default_rule()
    yield from against_sequence_jacobian()
    yield from sizes()
    yield from accuracy()
    yield from uses()
    yield from sweep_overhead()
    yield from interfaces()


def against_the_paper() -> Iterator[Figure]:
    economy = fc.Economy()
    rules = []
    regimes = form_cohort([Specification(economy, Solver())]).history.regimes[0].astype(int)
    paper.solve(paper.model_of(economy, 30, 10), regimes, agents=50, tolerance=1)  # compiles it
    theirs = best_time(
        lambda: rules.append(paper.solve(paper.model_of(economy), regimes)), budget=0, warm=False
    )
    for method, target in (("agents", 50), ("histogram", 250)):
        ours = best_time(partial(solve, method=method, rule="current"))
        yield speedup(
            f"Fixed point at the paper's sizes, {method}", ours, theirs, "the paper's algorithm", target
        )
    yield Figure(
        "Gap between the two rules",
        np.abs(solve(rule="current")["rule"].values - rules[0]).max(),
        "",
        3e-4,
        True,
    )


def the_default_rule() -> Iterator[Figure]:
    for method in ("agents", "histogram"):
        yield Figure(f"The default rule, {method}", best_time(partial(solve, method=method)), "s", 1, True)
    runs = [solve(seed=seed, welfare=True) for seed in range(10)]
    gaps = [100 * abs(run["interest_rate_sd"].item() / 0.00953 - 1) for run in runs]
    yield Figure("Gap to the interest rate's true deviation, worst of ten seeds", max(gaps), "%", 3, True)
    costs = 100 * np.array([run["cost_of_cycles"].item() for run in runs])
    detail = f"from {costs.min():.3f}% to {costs.max():.3f}%"
    yield Figure("Range of the cost of cycles over ten seeds", np.ptp(costs), "points", 0.1, True, detail)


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
    for axis in ("wealth_points", "price_points", "agents", "periods"):
        small, large = (best_time(partial(solve, **{axis: size}), budget=0.5) for size in (4000, 16000))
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
        result = solve(method=method, periods=50_000, rule="current")
        misses = np.abs(result["rule"] - reference["long_run"]) / np.hypot(
            result["rule_stderr"], reference["uncertainty"]
        )
        yield Figure(f"Gap to the reference rule, {method}", float(misses.max()), "standard errors", 4, True)
    runs = [solve(method="histogram", wealth_points=160, rule="current", seed=seed) for seed in range(200)]
    stated = (
        np.mean([run["rule_stderr"] ** 2 for run in runs])
        / np.var([run["rule"] for run in runs], axis=0).mean()
    )
    yield Figure("Stated error of the rule over its spread across 200 seeds", stated**0.5, "x", 0.85)


def sweep_figure(economies: Sequence[EconomyModel], threads: int, **settings: Any) -> Figure:
    results = []
    seconds = best_time(
        lambda: results.append(solve(economies, **settings)), budget=0, threads=threads, warm=False
    )
    detail = f"{duration(seconds)}, with threads={threads}; {int(results[0]['passes'].max())} passes at most"
    solved = int((results[0]["status"] == "ok").sum())
    return Figure("Economies of the sweep that converge", solved, "", len(economies), detail=detail)


def uses() -> Iterator[Figure]:
    yield sweep_figure(ECONOMIES, threads=2)

    results = []
    truth = {"beta": 0.965, "borrowing_limit": 1.1}
    data = solve(fc.Economy(**truth), seed=99)[["mean_interest_rate", "wealth_sd", "share_constrained"]]
    seconds = best_time(lambda: results.append(fc.estimate_economy(data, device="cpu")), budget=0, warm=False)
    estimate, stderr = results[0]["estimate"].values, results[0]["stderr"].values
    detail = f"{duration(seconds)}; " + ", ".join(
        f"{name} {value:.5g} for {truth[name]}" for name, value in zip(truth, estimate, strict=True)
    )
    misses = np.abs(estimate - list(truth.values())) / stderr
    yield Figure("Gap between estimates and the truth", misses.max(), "standard errors", 4, True, detail)


def user_seconds(who: int) -> float:
    return resource.getrusage(who).ru_utime


def seconds_by_part(work: Callable[[], object]) -> dict[str, float]:
    """User time in team kernels, in the economy's other compiled loops, in commits, and in the rest; and the
    system's time, which goes on files and on handing out memory."""
    seconds: dict[str, float] = defaultdict(float)

    def timed(part: str, function: Any) -> Any:
        def call(*arguments: Any, **keywords: Any) -> Any:
            started = user_seconds(resource.RUSAGE_THREAD)
            result = function(*arguments, **keywords)
            seconds[part] += user_seconds(resource.RUSAGE_THREAD) - started
            return result

        return call

    loops = "other compiled loops"
    places = [(TeamKernel, "__call__", "team kernels"), (Writer, "commit", "commits")]
    for module in [module for name, module in sys.modules.items() if name.startswith("fincompute.economy.")]:
        compiled = [name for name, value in vars(module).items() if type(value) is CPUDispatcher]
        places += [(module, name, loops) for name in compiled]

    with ExitStack() as patches:
        for owner, name, part in places:
            patches.enter_context(patch.object(owner, name, timed(part, getattr(owner, name))))
        before = resource.getrusage(resource.RUSAGE_SELF)
        best_time(work, budget=0, warm=False)
        after = resource.getrusage(resource.RUSAGE_SELF)
    seconds["rest"] = after.ru_utime - before.ru_utime - sum(seconds.values())
    seconds["system"] = after.ru_stime - before.ru_stime
    return seconds


def sweep_overhead() -> Iterator[Figure]:
    """From the job file to the Dataset. With 1,000 points, seconds in all are milliseconds a point."""
    solve(method="histogram")  # compiles
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sweep.toml")
        path.write_text(SWEEP_FILE)
        for name, store in (("no store", None), ("a store", "sweep.zarr")):
            seconds = seconds_by_part(lambda store=store: run_job(load_job(path, store=store)))  # type: ignore[misc]
            detail = "besides " + ", ".join(
                f"{part} {spent:.3g}" for part, spent in seconds.items() if part != "rest"
            )
            yield Figure(
                f"Python a point in a sweep of 1,000, with {name}", seconds["rest"], "ms", 0.5, True, detail
            )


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
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # it shares the card with CuPy
    many = ECONOMIES * 5
    for method, target in (("histogram", 1250), ("agents", 890)):
        seconds, detail = time_on_gpu(many, method=method)
        yield Figure(f"Economies a second, {method}", len(many) / seconds, "", target, detail=detail)
    for name, agents, limit in (
        ("One economy", 5120, 0.18),
        ("One economy of a million agents", 10**6, 0.52),
    ):
        seconds, detail = time_on_gpu([fc.Economy()], agents=agents)
        yield Figure(name, seconds, "s", limit, True, detail)


def time_on_gpu(economies: list[fc.Economy], **settings: Any) -> tuple[float, str]:
    """Our seconds, and a line that sets them beside JAX's."""
    import jax

    from benchmarks.economy_jax import replay

    settings["rule"] = "current"
    ours = best_time(partial(fc.solve_economy, economies, device="cuda", **settings), threads=4)
    if jax.default_backend() != "gpu":
        return ours, f"{duration(ours)}; JAX has no GPU back end here"
    with jax.enable_x64(True):
        theirs = best_time(replay(economies, **settings))
    return ours, f"{duration(ours)}; JAX {duration(theirs)} for the last stage's passes alone"
