"""Sleeps in place of reading, fitting and encoding option quotes.

The process that plans is told the real sizes. The quotes themselves are left out, since two cores cannot move
as many between 64 workers as those would on their own nodes.
"""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

import fincompute as fc
from benchmarks.scaling.sleeps import Sleeps, nap, timed
from fincompute.calibration.batch import Run, fit_runs
from fincompute.calibration.columns import QUOTE_COLUMNS, select_rows
from fincompute.calibration.scores import score_runs
from fincompute.core.held import Held, HeldBytes
from fincompute.core.inputs import listed_hash
from fincompute.device.base import CPU
from fincompute.jobs.calibration.fitting import HeldFits
from fincompute.jobs.calibration.listing import Snapshot
from fincompute.jobs.calibration.piece_log import as_column
from fincompute.jobs.calibration.reading import _list_portion
from fincompute.market.chains.stamps import first_stamp
from fincompute.market.tables.listing import list_files
from fincompute.store import Append, Writer, encode_rows

LAST_DAY = np.datetime64("2019-06-19T20:00", "ns")
CALIBRATION = "fincompute.jobs.calibration"


def for_files(job, real_files: Path) -> Sleeps:
    """Of a calibration or its backtest, on files whose names count the days before `LAST_DAY`."""
    chains = fc.read_chains(real_files)
    file = list_files(real_files)[0]
    read = partial(_list_portion, job.read, False, file)
    [listing] = read()
    reading = timed(read)
    stamping = timed(partial(first_stamp, job.read, file))
    replacements = {
        f"{CALIBRATION}.reading._list_portion": partial(_listings, reading, replace(listing, held=None)),
        "fincompute.market.chains.stamps.first_stamp": partial(_first_stamp, stamping),
    }
    if job.kind != "calibration":
        score = partial(score_runs, models=job.fit_settings, device=CPU)
        real = score([chains[:2]])
        scoring = timed(partial(score, [chains]), warm=False) / (len(chains) - 1)
        replacements[f"{CALIBRATION}_backtest.plan.score_runs"] = partial(_scores, scoring, real)
        replacements["fincompute.core.inputs.listed_hash"] = partial(_hash, timed(partial(listed_hash, file)))
        return Sleeps(reading + scoring, replacements)

    [model] = job.fit_settings
    fit = partial(fit_runs, settings=model, device=CPU)
    rows = fit([Run(chains[:1])])
    quotes = {name: rows.pop(name) for name in QUOTE_COLUMNS}
    fitting = timed(partial(fit, [Run(chains)]), warm=False) / len(chains)
    encoding = _encoding_seconds(quotes) + _encoding_seconds(as_column([listing.piece.packed]))
    replacements[f"{CALIBRATION}.fitting.fit_and_hold"] = partial(_fits, fitting, rows)
    replacements[f"{CALIBRATION}.storing._encode"] = partial(_encoded, encoding / listing.size)
    return Sleeps(reading + fitting + encoding, replacements)


def _encoding_seconds(columns) -> float:
    rows = len(next(iter(columns.values())))
    with tempfile.TemporaryDirectory() as scratch, Writer(f"{scratch}/s.zarr", "calibration") as writer:
        like = xr.Dataset({name: ("row", column[:0]) for name, column in columns.items()})
        layout = writer.layout("rows", Append(like, "row", rows))
        return timed(partial(encode_rows, layout._replace(drafts=None), 0, [columns]))


def _day_of(file) -> np.datetime64:
    return LAST_DAY - np.timedelta64(int(Path(file.name).name.partition(".")[0]), "D")


def _listings(seconds, real, _settings, hold_pieces, file):
    nap(seconds)
    day = _day_of(file)
    number = int(day.astype(int))
    packed = HeldBytes(Held(b""), len(real.piece.packed)) if hold_pieces else real.piece.packed
    own = {
        "source": file.name,
        "fingerprint": str(day),
        "piece": real.piece._replace(digest=number, packed=packed),
        "held": Held(fc.Chain.refused(real.symbol, day, "ok", "", source=file.name)),
        "snapshot": Snapshot(real.symbol, number),
    }
    return [replace(real, time=day, stamp=day, **own)]


def _first_stamp(seconds, _settings, file):
    nap(seconds)
    return int(_day_of(file).astype("datetime64[s]").astype(int))


def _hash(seconds, file):
    nap(seconds)
    return file.name


def _fits(seconds, real, _models, _device, batch):
    times = np.array([placed.chain().time for run in batch for placed in run.chains])
    nap(seconds * len(times))
    rows = select_rows(real, np.zeros(len(times), int)) | {"time": times, "stamp": times}
    return HeldFits(rows, Held(None))


def _encoded(seconds, layouts, batch):
    """Zeros, in as many chunks as the real rows would fill."""
    nap(seconds * (batch[0].spans[-1].stop - batch[0].start))
    encoded = []
    for layout, rows in zip(layouts, batch, strict=True):
        count = rows.spans[-1].stop - layout.lead_in(rows.start).start
        zeros = {name: np.zeros(count, array.dtype) for name, array in layout.arrays.items()}
        encoded.append(encode_rows(layout, rows.start, [zeros]))
    return encoded


def _scores(seconds, real, runs, *_):
    times = np.array([chain.time for run in runs for chain in run[:-1]])
    nap(seconds * len(times))
    totals = {name: real[name] for name in ("squares", "quotes")}
    return {name: rows.repeat(len(times), axis=0) for name, rows in real.items()} | totals | {"time": times}
