"""The surface on every day of SPX and every other file, or else on made quotes, and beside its peers."""

from functools import partial

import numpy as np

import fincompute as fc
from benchmarks import surface_checks as checks
from benchmarks.harness import Figure, best_time, market_data, speedup
from benchmarks.surface_peers import fit_andreasen_huge, fit_svi, mid_vols
from fincompute.market.synthetic import made_series

TIMED_QUOTES = 3000
SNAPSHOTS_A_FILE = 12
UNDATED = {"yfinance_aapl_20251006.csv": {"quote_time": "2025-10-06 16:00"}}


def usable(source, **settings):
    return [chain for chain in fc.read_chains(source, **settings) if chain.status == "ok"]


def measure():
    folder = market_data()
    days = usable(folder / "chains" / "spx_daily" if folder else made_series(10, "B")[0])
    yield from accuracy([chain.for_surface() for chain in days])
    if folder:
        yield from other_files(sorted(path for path in (folder / "chains").iterdir() if path.is_file()))
    yield from speed(min(days, key=lambda chain: abs(len(chain) - TIMED_QUOTES)), days)


def accuracy(days):
    def worst(name, scores):
        inside = [100 * each.inside for each in scores]
        return Figure(
            f"Inside bid-ask, worst day: {name}",
            min(inside),
            "%",
            99,
            detail=f"median {np.median(inside):.2f}",
        )

    surfaces = list(map(checks.surface_of, days))
    strikes = [checks.held_out(chain, checks.alternate_strikes(chain)) for chain in days]
    expiries = [100 * checks.held_out(chain, checks.alternate_expiries(chain)).inside for chain in days]
    yield worst(f"all quotes of {len(days)} days", map(checks.score, surfaces, days))
    yield worst("strikes held out", strikes)
    yield Figure("Median error on them", np.median([each.error for each in strikes]), "points", 0.04, True)
    yield Figure("Inside, median day: expiries held out", np.median(expiries), "%", 85)
    yield worst(
        "the rest, with 2% corrupted", [checks.with_bad_quotes(chain, seed=len(chain)) for chain in days]
    )
    yield Figure("Arbitrage violations, on all days", sum(map(checks.violations, surfaces)), "", 0, True)


def other_files(paths):
    """Every snapshot is fitted, and an even choice of them is searched for arbitrage."""
    for path in paths:
        if not (chains := usable(path, **UNDATED.get(path.name, {}))):
            yield Figure(f"Usable snapshots in {path.name}", 0, "", detail="the reader refuses it")
            continue
        fits = fc.calibrate(chains, "surface", device="cpu")
        good = np.flatnonzero(fits["status"] == "ok")
        chosen = good[:: -(-len(good) // SNAPSHOTS_A_FILE)]
        found = sum(checks.violations(fc.fitted_model(fits.isel(snapshot=row))) for row in chosen)
        inside = 100 * fits["inside_spread"].values
        detail = f"{len(good)} of {len(chains)} good; {inside.min():.1f}% inside at worst"
        yield Figure(f"Violations in {path.name}", found, "", 0, True, detail)


def speed(chain, days):
    chain = checks.part(chain, slice(None))  # without its short expiries, which the peers would not get
    fit = partial(fc.calibrate, model="surface", device="cpu")
    ours = best_time(partial(fit, chain))
    yield Figure(f"A cold fit of {len(chain):,} quotes", 1e3 * ours, "ms", 5, True)
    quotes = sum(len(day.for_surface()) for day in days) / len(days)
    yield Figure(
        f"A warm fit in a series, of {quotes:,.0f}", 1e3 * best_time(partial(fit, days)) / len(days), "ms"
    )

    vols = mid_vols(chain)
    for name, bounded in (("within its bounds", True), ("unbounded, by MINPACK", False)):
        peer = partial(fit_svi, chain, vols, bounded)
        error = 100 * np.sqrt(np.mean((peer() - vols) ** 2))
        errors = f"errors {100 * float(fit(chain)['rmse_vol']):.3f} and {error:.3f} points"
        svi = speedup(f"Against SVI {name}", ours, best_time(peer), "SciPy", 5)
        yield svi._replace(detail=f"{svi.detail}; {errors}")
    theirs = best_time(partial(fit_andreasen_huge, chain, vols), budget=0, warm=False)
    yield speedup("Against Andreasen-Huge", ours, theirs, "QuantLib", 500)
