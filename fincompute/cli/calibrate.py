"""`fincompute calibrate`."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fincompute.cli.chain_options import (
    DEFAULT_FITTING,
    DEFAULT_READING,
    Fitting,
    Reading,
    Repeated,
    job_settings,
)
from fincompute.cli.options import DEFAULTS, Options, execute
from fincompute.cli.output import notice, print_json, print_table
from fincompute.errors import InputError
from fincompute.jobs.calibration import CalibrationJob
from fincompute.market import dropped_rows, find_files
from fincompute.models import MODELS

MOST_ROWS = 40
MOST_NOTES = 8
PARTLY_DONE = 3
"""The exit status when some snapshots were fitted and others were not."""


def calibrate(
    paths: list[Path],
    /,
    *,
    model: Repeated = ("heston",),
    dropped: Path | None = None,
    reading: Reading = DEFAULT_READING,
    fitting: Fitting = DEFAULT_FITTING,
    options: Options = DEFAULTS,
) -> None:
    """Fit a model to option chains.

    The exit status is 3 if some snapshot has no good fit or some row cannot be read, and 1 if nothing fitted.

    Parameters
    ----------
    paths
        Files, folders and globs.
    model
        heston, bates, vg, cgmy or bs. Repeat it for several.
    dropped
        Write the rows that cleaning leaves out, with their reasons, to this CSV file.
    """
    settings = job_settings(paths, model, reading, fitting)
    job = CalibrationJob(**settings, store=options.store, device=options.device)
    if dropped and dropped.exists() and any(map(dropped.samefile, find_files(job.paths))):
        raise InputError(f"{dropped} is one of the input files. Give --dropped another path.")
    result = execute(job, options.cluster)
    if dropped:
        from fincompute.report.export import write_csv

        write_csv(dropped_rows(job.paths, job.read), dropped)
    show(result, options.json)


def show(result: xr.Dataset, as_json: bool) -> None:
    """Print the fits, then end with an exit status that tells of any failure."""
    rows = _rows(result)
    if as_json:
        print_json(rows)
    else:
        for model in dict.fromkeys(row["model"] for row in rows):
            _print_fits(model, [row for row in rows if row["model"] == model and row["quotes_used"]])
        _print_remarks(rows)
    failed = [row for row in rows if row["status"] != "ok"]
    if failed:
        _print_failures(failed, len(rows))
    if failed or any("unreadable" in row["dropped"] for row in rows):
        sys.exit(1 if len(failed) == len(rows) else PARTLY_DONE)


def _rows(result: xr.Dataset) -> list[dict[str, Any]]:
    columns = {name: result[name].values for name in result.drop_dims("quote", errors="ignore")}
    names = {name: model.parameter_names() for name, model in MODELS.items()}
    rows = []
    for values in zip(*columns.values(), strict=True):
        row = dict(zip(map(str, columns), values, strict=True))
        fitted = names[row["model"]] if np.isfinite(row["loss"]) else ()
        rows.append(
            {name: row[name] for name in ("symbol", "time", "model", "status", "reason")}
            | {"params": {name: row[name] for name in fitted} or None}
            | {"stderr": {name: row[f"{name}_stderr"] for name in fitted} or None}
            | {
                name: row[name]
                for name in ("loss", "rmse_vol", "inside_spread", "quotes_used", "quotes_dropped")
            }
            | {name: row[name].split() for name in ("at_bound", "unidentified")}
            | {"dropped": json.loads(row["dropped"]), "notes": row["notes"].splitlines()}
            | {name: row[name] for name in ("spot", "search", "source", "device")}
        )
    return rows


def minute(time: np.datetime64) -> str:
    """A time for a table, to the second only if it needs that."""
    return "" if np.isnat(time) else str(time.astype("datetime64[s]")).replace("T", " ").removesuffix(":00")


def _print_fits(model: str, rows: list[dict[str, Any]]) -> None:
    rows = [row for row in rows if row["params"]]
    if not rows:
        return
    shown = rows if len(rows) <= MOST_ROWS else rows[:: len(rows) // 20]

    def cells(row: dict[str, Any]) -> list[str]:
        marks = dict.fromkeys(row["unidentified"], "?") | dict.fromkeys(row["at_bound"], "*")
        values = [f"{value:.4g}{marks.get(name, '')}" for name, value in row["params"].items()]
        quality = [f"{100 * row['rmse_vol']:.2f}", f"{row['inside_spread']:.0%}", f"{row['quotes_used']:,}"]
        return [row["symbol"], minute(row["time"]), *values, *quality, row["status"]]

    title = model if shown is rows else f"{model}: {len(shown)} of {len(rows):,} fits (--json lists all)"
    header = ["symbol", "time (UTC)", *rows[0]["params"], "vol points", "in spread", "quotes", "status"]
    print_table(header, map(cells, shown), title)


def _print_remarks(rows: list[dict[str, Any]]) -> None:
    for column, meaning in (
        ("at_bound", "* On a bound"),
        ("unidentified", "? Not pinned down by the quotes"),
    ):
        if counts := Counter(name for row in rows for name in row[column]):
            names = ", ".join(
                name if len(rows) == 1 else f"{name} ({n:,} of {len(rows):,})" for name, n in counts.items()
            )
            print(f"{meaning}: {names}. See --bound, --fix and --tie.")
    snapshots = [row for row in rows if row["model"] == rows[0]["model"]]
    dropped: Counter[str] = Counter()
    for row in snapshots:
        dropped.update(row["dropped"])
    if dropped:
        reasons = ", ".join(
            f"{count:,} {reason.replace('_', ' ')}" for reason, count in dropped.most_common()
        )
        print(f"Dropped {dropped.total():,} rows: {reasons}.")
    notify(list(dict.fromkeys(note for row in snapshots for note in row["notes"])))


def _print_failures(failed: list[dict[str, Any]], total: int) -> None:
    counts = ", ".join(f"{n:,} {status}" for status, n in Counter(row["status"] for row in failed).items())
    notice(f"{len(failed):,} of {total:,} fits failed or were refused: {counts}.")
    lines = (
        f"{row['symbol']} {minute(row['time'])}".strip() + f": {row['status']}. {row['reason']}"
        for row in failed
    )
    notify(list(dict.fromkeys(lines)))


def notify(lines: list[str]) -> None:
    for line in lines[:MOST_NOTES]:
        notice(line)
    if len(lines) > MOST_NOTES:
        notice(f"... and {len(lines) - MOST_NOTES:,} more, which --json lists.")
