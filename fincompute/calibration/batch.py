"""Fit a batch of runs: the pure computation behind `calibrate` and the calibration jobs."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fincompute import __version__
from fincompute.calibration.book import Quotes, build_book, fault_of, gather, informative_points
from fincompute.calibration.diagnostics import diagnose
from fincompute.calibration.refine import Problem
from fincompute.calibration.series import Previous, fit_series
from fincompute.calibration.settings import FitSettings
from fincompute.calibration.variables import PER_QUOTE
from fincompute.device.choice import Device
from fincompute.device.jit import Array
from fincompute.market import Chain

RUN_LENGTH = 32
"""A symbol's series is cut into runs of this many snapshots, which start cold and so can be fitted apart."""

BATCH_QUOTES = {"cpu": 2**16, "cuda": 2**23}
"""About how many quotes are fitted together. A fit does not depend on which others share its batch."""

REASONS = {
    "not_converged": "the local search ran out of steps, or stalled where the model cannot be priced",
    "inaccurate": "the fit's prices do not hold up when checked; leave `terms` unset, or narrow the bounds",
    "failed": "no parameters that were tried could be priced; give another start or other bounds",
}

Columns = dict[str, Array]


class Run(NamedTuple):
    """One symbol's snapshots in order of time, each to be started from the fit before it."""

    chains: Sequence[Chain]
    previous: Previous | None = None


def in_batches(runs: Iterable[Run], device_kind: str) -> Iterator[list[Run]]:
    batch: list[Run] = []
    quotes = 0
    for run in runs:
        batch.append(run)
        quotes += sum(map(len, run.chains))
        if quotes >= BATCH_QUOTES[device_kind]:
            yield batch
            batch, quotes = [], 0
    if batch:
        yield batch


def fit_runs(runs: Sequence[Run], settings: FitSettings, device: Device) -> Columns:
    """The result's columns, with a row for each chain in the order given."""
    chains = [chain for run in runs for chain in run.chains]
    faults = [fault_of(chain) for chain in chains]
    while True:  # a second time only if the book shows that a snapshot has too little to fit
        rows = np.flatnonzero([fault is None for fault in faults])
        quotes = gather([chains[row] for row in rows])
        book, point = build_book(quotes, len(rows), settings.loss)
        points, needed = informative_points(book), max(len(settings.limits.free), 1)
        if (points >= needed).all():
            break
        for row, found in zip(rows[points < needed], points[points < needed], strict=True):
            faults[row] = ("too_few_quotes", f"{found} distinct usable quotes cannot fix {needed} parameters")

    columns = _blank_columns(chains, faults, quotes, settings, device)
    if len(rows):
        ends = np.searchsorted(rows, np.cumsum([len(run.chains) for run in runs]))
        members = [range(start, end) for start, end in zip([0, *ends[:-1]], ends, strict=True)]
        problem = Problem(device, settings.model_type, *device.put((book, settings.limits)))
        fits = fit_series(problem, settings, members, [run.previous for run in runs], columns["time"][rows])
        found = diagnose(device, settings, quotes, book, point, fits) | {
            "search": np.where(
                fits.searched, "global", np.where(np.isnat(fits.started_from), "local", "warm")
            ),
            "started_from": fits.started_from,
            "steps": fits.steps,
            "quotes_used": np.bincount(quotes.snapshot),
        }
        found["reason"] = [REASONS.get(status, "") for status in found["status"]]
        for name, column in found.items():
            columns[name][slice(None) if name in PER_QUOTE else rows] = column
    return columns


def _blank_columns(
    chains: Sequence[Chain], faults: list[Any], quotes: Quotes, settings: FitSettings, device: Device
) -> Columns:
    """Every column, as it stands for a snapshot that has no fit."""
    count, names = len(chains), settings.model_type.parameter_names()

    def each(values: Any) -> Array:
        return np.array(list(values), object)

    def same(text: str) -> Array:
        return np.full(count, text, object)

    numbers = (*names, "loss", "rmse_vol", "inside_spread", *(f"{name}_stderr" for name in names))
    return {
        "symbol": each(chain.symbol for chain in chains),
        "time": np.array([chain.time for chain in chains], "datetime64[ns]"),
        "stamp": np.array([chain.stamp or chain.time for chain in chains], "datetime64[ns]"),
        "model": same(settings.model_type.name),
        "status": each(fault[0] if fault else "" for fault in faults),
        "reason": each(fault[1] if fault else "" for fault in faults),
        **{name: np.full(count, np.nan) for name in numbers},
        **{name: same("") for name in ("at_bound", "unidentified", "search")},
        "started_from": np.full(count, "NaT", "datetime64[ns]"),
        "steps": np.zeros(count, np.int64),
        "spot": np.array([chain.spot for chain in chains], float),
        "quotes_used": np.zeros(count, np.int64),
        "quotes_dropped": np.array([sum(chain.dropped.values()) for chain in chains], np.int64),
        "dropped": each(json.dumps(dict(chain.dropped)) for chain in chains),
        "notes": each("\n".join(chain.notes) for chain in chains),
        "source": each(chain.source for chain in chains),
        "settings": same(json.dumps(settings.description)),
        "settings_hash": same(settings.digest),
        "quotes_hash": each(chain.digest for chain in chains),
        "fingerprint": each(chain.fingerprint for chain in chains),
        "device": same(device.label),
        "version": same(__version__),
        **{name: getattr(quotes, name) for name in PER_QUOTE if name in Quotes._fields},
        "implied_vol": quotes.vol,
        **{name: np.full(len(quotes.tau), np.nan) for name in ("residual", "residual_vol")},
    }


def select_rows(columns: Columns, rows: Array) -> Columns:
    """These rows, with their quotes."""
    counts = columns["quotes_used"]
    kept = counts[rows]
    if "strike" not in columns:
        return {name: column[rows] for name, column in columns.items()}
    quotes = np.repeat(counts.cumsum()[rows] - kept.cumsum(), kept) + np.arange(kept.sum())
    return {name: column[quotes if name in PER_QUOTE else rows] for name, column in columns.items()}


def join(parts: Sequence[Columns]) -> Columns:
    """One after the other. A parameter that a part's model lacks is NaN there."""
    if len(parts) == 1:
        return parts[0]
    # A history's rows come without their quotes.
    names = dict.fromkeys(
        name for part in parts for name in part if name in parts[0] or name not in PER_QUOTE
    )
    blanks = [np.full(len(part["status"]), np.nan) for part in parts]
    return {
        name: np.concatenate([part.get(name, blank) for part, blank in zip(parts, blanks, strict=True)])
        for name in names
    }
