"""Fit a batch of runs: the pure computation behind every job that calibrates."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fincompute import __version__
from fincompute.calibration.by_expiry import BY_EXPIRY
from fincompute.calibration.columns import Columns, quote_columns
from fincompute.calibration.diagnostics import Residuals, diagnose
from fincompute.calibration.quotes import Fault, refusal_of
from fincompute.calibration.search.clocks import FreeClocks
from fincompute.calibration.search.least_squares import LeastSquares
from fincompute.calibration.search.warm_starts import Fits, Previous, fit_series
from fincompute.calibration.settings import FitSettings, fittable
from fincompute.calibration.standard_errors import describe_parameters
from fincompute.calibration.stored_clock import StoredClock, expiries_of, on_clocks
from fincompute.calibration.surfaces import surface_columns
from fincompute.calibration.usable import Runs, Usable, load_usable
from fincompute.calibration.verdicts import UNSOUND, judge
from fincompute.core.registry import revision_of
from fincompute.core.statuses import Status
from fincompute.device.base import Device
from fincompute.device.choice import Work
from fincompute.device.jit import Array
from fincompute.market import Chain
from fincompute.market.trading_time import trading_clock

RUN_LENGTH = 32
"""A symbol's series is cut into runs of this many snapshots, which start cold and so can be fitted apart."""


class Run(NamedTuple):
    """One symbol's snapshots in order of time, each to be started from the fit before it."""

    chains: Sequence[Chain]
    previous: Previous | None = None


def fitting_work(settings: FitSettings, quotes: float, runs: float, longest_run: float) -> Work:
    """The size of fitting so many quotes. It takes a fit to be among the quicker, which favours the CPU."""
    if settings.is_surface:  # a GPU gives each run one small team, so it gains only on hundreds
        seconds = 1.5e-6 * quotes
        return Work(seconds, runs, 30 * seconds / min(max(runs, 1), 500) + seconds / 10)
    difficulty = max(1.0, len(settings.limits.free) / 5) ** 3
    searched = {"local": 0.0, "auto": 1 / longest_run, "global": 1.0}[settings.search]
    local_fits = difficulty * (1 + 15 * searched)  # a global search costs about 15 local ones
    seconds = 1e-6 * quotes * local_fits
    launches = 3e-3 * longest_run * local_fits  # a run's steps wait for each other
    if settings.model_type.has_clock():  # the host takes each step of each fit
        return Work(seconds, runs, seconds + launches)
    return Work(seconds, runs, launches + seconds / 60 + 3e-8 * quotes)


def count_quotes(runs: Iterable[Run], settings: FitSettings) -> int:
    """The most quotes that the result of fitting these can have."""
    chains = [chain for run in runs for chain in run.chains if chain.status == Status.OK]
    return sum(map(len, chains)) + settings.is_surface * sum(chain.spare.shape[1] for chain in chains)


def fit_runs(
    runs: Sequence[Run], settings: FitSettings, device: Device, room: Columns | None = None
) -> Columns:
    """The result's columns, with a row for each chain in the order given.

    The quotes' columns are the first part of `room`, if given, so that a large result is written once.
    """
    given = [chain for run in runs for chain in run.chains]
    chains = [chain.for_surface() for chain in given] if settings.is_surface else given
    room = room or quote_columns(count_quotes(runs, settings))
    faults = [refusal_of(chain) for chain in chains]
    usable = load_usable(chains, faults, settings, device, room)
    columns = _blank_columns(chains, faults, settings, device)
    columns["quotes_hash"][:] = [chain.digest for chain in given]  # the same for every model
    if usable is None:
        return columns | quote_columns(0)

    rows, snapshots = usable.rows, usable.snapshots
    run_ends = np.searchsorted(rows, np.cumsum([len(run.chains) for run in runs]))
    shunned = np.zeros(len(rows), bool)
    series = Runs(run_ends, [run.previous for run in runs], columns["time"][rows], shunned)
    fit = surface_columns if settings.is_surface else _parameter_columns
    quotes = {name: column[: len(snapshots.quotes.vol)] for name, column in room.items()}
    residuals = Residuals(device.room_for(quotes["residual"]), device.room_for(quotes["residual_vol"]))

    # A fit is judged only after its whole run. If a later one started from it and it is unsound, go again.
    while True:
        found = fit(usable, settings, series, residuals)
        found |= judge(settings, {"at_bound": columns["at_bound"]} | found, found.pop("mean_vol"))
        unsound = [row for row, status in enumerate(found["status"]) if status in UNSOUND]
        if not (misleading := [row for row in unsound if row + 1 not in run_ends and not shunned[row]]):
            break
        shunned[misleading] = True
    found["quotes_used"] = [len(chains[row]) for row in rows.tolist()]
    for name, column in found.items():
        columns[name][rows] = column

    computed = {"residual": residuals.price, "residual_vol": residuals.vol}
    for name, column in (computed | {"implied_vol": snapshots.quotes.vol}).items():
        device.get_into(column, quotes[name])
        if snapshots.order is not None:
            quotes[name][snapshots.order] = quotes[name].copy()
    return columns | quotes


def _parameter_columns(
    usable: Usable, settings: FitSettings, runs: Runs, residuals: Residuals
) -> dict[str, Any]:
    device, model = usable.device, settings.model_type
    problem = LeastSquares(device, model, usable.targets, device.put(settings.limits))
    if model.has_clock():
        fits, stored = _fit_with_clocks(problem, usable.chains, settings, runs)
        clocks = [each.clock(chain.time) for each, chain in zip(stored, usable.chains, strict=True)]
        usable = usable._replace(targets=on_clocks(device, usable.targets, clocks))
        by_expiry = {BY_EXPIRY: [each.text() for each in stored]}
    else:
        fits, by_expiry = fit_series(problem, settings, *runs), {}
    local_search = np.where(np.isnat(fits.started_from), "local", "warm")
    return {
        **diagnose(usable, model, fits, residuals),
        **describe_parameters(settings, fits, usable.points),
        "search": np.where(fits.searched, "global", local_search),
        "started_from": fits.started_from,
        "steps": fits.steps,
        **by_expiry,
    }


def _fit_with_clocks(
    problem: LeastSquares, chains: Sequence[Chain], settings: FitSettings, runs: Runs
) -> tuple[Fits, list[StoredClock]]:
    """Each clock starts as trading time."""
    sessions = [trading_clock(chain.exchange, chain.time, chain.tau.max()) for chain in chains]
    clocks = FreeClocks.of(problem._replace(targets=on_clocks(problem.device, problem.targets, sessions)))
    fits = fit_series(clocks.problem, settings, *runs, clocks)
    stored = []
    for snapshot, slices in enumerate(expiries_of(problem.device, problem.targets)):
        tau, first = np.unique(slices, return_index=True)
        stored.append(StoredClock(tau, clocks.readings(snapshot)[first], chains[snapshot].exchange))
    return fits, stored


def _blank_columns(
    chains: Sequence[Chain], faults: list[Fault | None], settings: FitSettings, device: Device
) -> Columns:
    """Every column along `snapshot`, as it stands for one that has no fit."""
    count = len(chains)
    names = settings.names

    def each(values: Any) -> Array:
        return np.array(list(values), object)

    def same(text: str) -> Array:
        return np.full(count, text, object)

    numbers = (*names, "loss", "rmse_vol", "inside_spread", *(f"{name}_stderr" for name in names))
    return {
        "symbol": each(chain.symbol for chain in chains),
        "time": np.array([chain.time for chain in chains], "datetime64[ns]"),
        "stamp": np.array([chain.stamp or chain.time for chain in chains], "datetime64[ns]"),
        "model": same(fittable(settings.model).name),
        "status": each(fault[0] if fault else "" for fault in faults),
        "reason": each(fault[1] if fault else "" for fault in faults),
        **{name: np.full(count, np.nan) for name in numbers},
        **{name: same("") for name in ("at_bound", "unidentified", "search")},
        "started_from": np.full(count, "NaT", "datetime64[ns]"),
        "steps": np.zeros(count, np.int64),
        "spot": np.array([chain.spot for chain in chains], float),
        "quotes_used": np.zeros(count, np.int64),
        "quotes_dropped": np.array([sum(chain.dropped.values()) for chain in chains], np.int64),
        "dropped": each(json.dumps(dict(chain.dropped)) if chain.dropped else "{}" for chain in chains),
        "notes": each("\n".join(chain.notes) for chain in chains),
        "source": each(chain.source for chain in chains),
        "settings": same(json.dumps(settings.description)),
        "settings_hash": same(settings.digest),
        "quotes_hash": same(""),
        "fingerprint": each(chain.fingerprint for chain in chains),
        "device": same(device.label),
        "version": same(__version__),
        "revision": np.full(count, revision_of("calibration")),
        **({BY_EXPIRY: same("")} if settings.is_surface or settings.model_type.has_clock() else {}),
    }
