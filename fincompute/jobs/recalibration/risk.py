"""A run's value at risk, from the newest good fit of each symbol in the feed."""

import json
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np
import xarray as xr

from fincompute.calibration.fitted import Fitted
from fincompute.core.identity import described
from fincompute.core.runner import Round
from fincompute.jobs.calibration.cautions import Neighbours, cautions_of, present, staleness_on
from fincompute.jobs.calibration.fit_finder import FitFinder
from fincompute.jobs.calibration.results import each_fit
from fincompute.jobs.recalibration.alerts import Alert
from fincompute.jobs.recalibration.results import RISK
from fincompute.jobs.recalibration.settings import RecalibrationSettings


def value_at_risk(
    job: RecalibrationSettings, finder: FitFinder, symbols: Iterable[str], new: xr.Dataset
) -> Generator[Round[Any, Any], None, tuple[xr.Dataset, list[Alert]]]:
    """A row for each horizon and level, so that the job's settings may change within a history.

    With it come the doubts about the fits that it used. `new` has the run's own.
    """
    assert job.var
    fits = _newest_fits(job, finder, symbols, new)
    var = job.var.model_copy(update={"device": job.device, "store": job.var_store, "fits": tuple(fits)})
    with var.running():
        result = yield from var.plan()
    day = np.datetime64(result.attrs["date"])
    alerts = [
        Alert("doubtful-fit", fit.symbol, job.var_model, fit.time, " ".join(cautions))
        for fit in fits
        # The result repeats those of the fits that the portfolio needs.
        if (
            cautions := [
                each for each in (*fit.cautions, *staleness_on(day, fit)) if each in result.attrs["repairs"]
            ]
        )
    ]
    made_by = {name: result.attrs[name] for name in ("device", "fincompute_version")}
    newest = max((fit.time for fit in fits), default=np.datetime64("NaT", "ns"))
    found = result[list(RISK)].assign(time=newest, settings=json.dumps(described(job.var)), **made_by)
    grid = found.expand_dims([dim for dim in ("horizon", "level") if dim not in found.dims])
    rows = grid.to_dataframe().reset_index()
    table = {name: ("estimate", rows[name].to_numpy(), found[name].attrs) for name in rows}
    return xr.Dataset(table), alerts


def _newest_fits(
    job: RecalibrationSettings, finder: FitFinder, symbols: Iterable[str], new: xr.Dataset
) -> list[Fitted]:
    """A fit is stale if it is far behind the feed's newest or, for an inbox on a schedule, the clock."""
    [digest] = [settings.digest for settings in job.fit_settings if settings.model == job.var_model]
    now = present()
    chosen = {
        symbol: found
        for symbol in symbols
        if (found := finder.latest_good(symbol, digest, now) or finder.latest_good(symbol, digest))
    }
    times = [found["time"] for found in chosen.values() if found["time"] <= now]
    expected = np.datetime64("now", "ns") if job.schedule and job.inbox else max(times, default=None)
    arrived = {
        fit["symbol"]: fit["time"] for fit in each_fit(new) if fit["status"] == "ok"
    }  # the latest of each
    fits = []
    for symbol, found in chosen.items():
        last_good = finder.latest_good(symbol, digest) or found
        last = finder.latest(symbol, digest, now) or found
        others = Neighbours(
            future=last_good["time"] if last_good["time"] > found["time"] else None,
            failed=last["time"] if last["time"] > found["time"] else None,
            overtaken=arrived.get(symbol),
        )
        is_stale = (
            expected is not None and _minutes_open(job, found["time"], expected) > job.alerts.stale_minutes
        )
        fit = finder.fitted(found, symbol, job.var_model)
        cautions = cautions_of(fit, found.get("revision", 0), others, expected if is_stale else None)
        fits.append(fit._replace(cautions=tuple(cautions)))
    return fits


def _minutes_open(job: RecalibrationSettings, start: np.datetime64, end: np.datetime64) -> float:
    first, last = np.array([start, end], "datetime64[s]").view(np.int64).tolist()
    return (job.schedule.trading_seconds(first, last) if job.schedule else last - first) / 60
