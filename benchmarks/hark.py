"""Krusell and Smith's 1998 economy, against HARK's. That takes minutes, so name this area to run it."""

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

import fincompute as fc
from benchmarks.harness import Figure, best_time, speedup
from tests.economy import krusell_smith

OPT_IN = True
CASE = "krusell_smith_1998"


def by_hark(periods: int) -> tuple[float, float]:
    """Its seconds on its own defaults, and its mean capital."""
    from HARK.ConsumptionSaving.ConsAggShockModel import KrusellSmithEconomy, KrusellSmithType

    started = time.process_time()
    market = KrusellSmithEconomy(agents=[KrusellSmithType()], act_T=periods, T_discard=periods // 11)
    market.make_Mrkv_history()
    market.give_agent_params()
    market.solve()
    return time.process_time() - started, float(np.mean(market.history["Aprev"][periods // 11 :]))


def measure(periods: int = 11_000) -> Iterator[Figure]:
    """HARK 0.17.2 keeps its households' first expectations, so it stops too soon, at a wrong answer."""
    solve = partial(fc.solve_economy, krusell_smith.economy_of(CASE), periods=periods, device="cpu")
    seconds, capital = by_hark(periods)
    yield speedup(f"The 1998 economy, {periods:,} periods", best_time(solve), seconds, "HARK", 500)
    expected = krusell_smith.REFERENCE[CASE]["results"]["mean_capital"]
    detail = f"the reference has {expected:.4g}, and HARK {capital:.4g}"
    yield Figure("Mean capital", solve()["mean_capital"].item(), "", detail=detail)
