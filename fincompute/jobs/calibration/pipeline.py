"""From listings to stored fits. Reading, fitting, encoding and committing all go on at once."""

from collections.abc import Generator, Iterable, Iterator
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from fincompute.calibration.batch import RUN_LENGTH
from fincompute.calibration.by_expiry import BY_EXPIRY
from fincompute.calibration.columns import Columns
from fincompute.calibration.search.warm_starts import Previous
from fincompute.calibration.settings import FitSettings
from fincompute.core.runner import Plan, Round, computed, on_a_worker
from fincompute.device.choice import DeviceName, settle_device
from fincompute.jobs.calibration.fitting import HeldFits, PlannedRun, fit_and_hold, fit_batch
from fincompute.jobs.calibration.joining import Restated, restated_groups
from fincompute.jobs.calibration.ledger import Ledger, StoredLedger
from fincompute.jobs.calibration.listing import Listing, Snapshot
from fincompute.jobs.calibration.reading import FEW_QUOTES, Groups
from fincompute.jobs.calibration.results import as_result
from fincompute.jobs.calibration.runs import Load, RunCutter, in_batches
from fincompute.jobs.calibration.settings import FittingJob
from fincompute.jobs.calibration.storing import Committer, Encoder


def fit_groups(job: FittingJob, groups: Groups, ledger: Ledger, follow_on: bool, quotes: float) -> Plan:
    """Fit what the ledger lacks. `quotes` is about how many there are in all.

    With `follow_on`, a symbol's series is one run that starts from its last stored fit, so each group's fits
    wait for those of the group before. Otherwise it is cut into runs that start cold.
    """
    work = job.work_of(quotes, follow_on)
    planner = _Planner(job, ledger, follow_on, settle_device(job.device, work))
    restated = restated_groups(groups, ledger.deliveries, job.read)
    for group in restated:
        runs = planner.runs(group)
        if not (follow_on or group.is_last):  # one round takes all the groups, as they come
            later = chain.from_iterable(map(planner.runs, restated))
            yield from planner.fit(planner.batches(chain(runs, later), work.cpu_seconds), quotes)
        elif runs:
            batches = planner.batches(runs, sum(run.load.seconds for run in runs))
            yield from planner.fit(list(batches), max(quotes, sum(run.load.quotes for run in runs)))
    return as_result(ledger.result(), store=job.store)


class _Planner:
    def __init__(self, job: FittingJob, ledger: Ledger, follow_on: bool, device: DeviceName) -> None:
        self._models = job.fit_settings
        self._message = f"Fitting {', '.join(job.model)}"
        self._ledger = ledger
        self._follow_on = follow_on
        self._device = device
        self._cutter = RunCutter(None if follow_on else RUN_LENGTH)
        self._usable: set[tuple[str, np.datetime64]] = set()
        self._last_fit: dict[tuple[str, str], Previous] = {}

    def runs(self, group: Restated) -> list[PlannedRun]:
        """Those that a group completes, and in which the ledger lacks a fit."""
        listings = self._ledger.admit(group.listings, group.changed)
        series = self._cutter.cut(self._screened(listings, group.changed), group.is_last)
        return [
            run for model in range(len(self._models)) for each in series for run in self._runs(each, model)
        ]

    def batches(self, runs: Iterable[PlannedRun], seconds_in_all: float) -> Iterator[list[PlannedRun]]:
        return in_batches(runs, attrgetter("load"), partial(Load.of_a_batch, seconds_in_all, self._device))

    def fit(
        self, batches: Iterable[list[PlannedRun]], quotes: float
    ) -> Generator[Round[Any, Any], None, None]:
        if not isinstance(self._ledger, StoredLedger):
            yield self._fitting(batches, self._ledger)
            return
        with Committer(self._ledger) as committer:
            if quotes <= FEW_QUOTES:
                yield self._fitting(batches, committer)
            else:
                yield Encoder(committer).round(self._message, self._held_fits(batches))

    def _fitting(
        self, batches: Iterable[list[PlannedRun]], keeper: Ledger | Committer
    ) -> Round[Any, Columns]:
        def combine(_batch: list[PlannedRun], fits: Columns) -> None:
            keeper.add(fits)
            self._remember(fits)

        compute = partial(fit_batch, self._models, self._device)
        return Round(self._message, compute, batches, combine, self._device, activity="fitting")

    def _held_fits(self, batches: Iterable[list[PlannedRun]]) -> Iterator[HeldFits]:
        compute = partial(fit_and_hold, self._models, self._device)
        for _, fits in computed(compute, batches, self._device, "fitting"):
            self._remember(fits.rows)
            yield fits

    def _screened(self, listings: list[Listing], changed: set[Snapshot]) -> list[Listing]:
        """With repeats refused. A second copy is reported but not stored: its row exists."""
        kept: list[Listing] = []
        copies: list[Listing] = []
        self._usable -= {(symbol, np.datetime64(stamp, "ns")) for symbol, stamp in changed}
        for listing in map(self._ledger.repeats.check, listings):
            if listing.status == "ok":
                self._usable.add((listing.symbol, listing.time))
            is_copy = listing.status != "ok" and (listing.symbol, listing.time) in self._usable
            (copies if is_copy else kept).append(listing)
        if copies:
            runs = [self._planned(model, copies, [True] * len(copies)) for model in range(len(self._models))]
            self._ledger.add_unstored(on_a_worker("fitting", fit_batch, self._models, "cpu", runs))
        return kept

    def _runs(self, series: list[Listing], model: int) -> list[PlannedRun]:
        settings = self._models[model]
        wanted = [self._ledger.lacks(listing, settings) for listing in series]
        if not self._follow_on:
            return [self._planned(model, series, wanted)] if any(wanted) else []
        lacking = [listing for listing, is_wanted in zip(series, wanted, strict=True) if is_wanted]
        return [
            self._planned(model, run, [True] * len(run), previous)
            for run, previous in self._following_on(lacking, settings)
        ]

    def _following_on(
        self, series: list[Listing], settings: FitSettings
    ) -> list[tuple[list[Listing], Previous | None]]:
        runs: list[tuple[list[Listing], Previous | None]] = []
        for listing in series:
            stored = self._ledger.stored_before(listing, settings)
            # After a snapshot that came late, the next may have a stored fit that is nearer to it.
            if not runs or (stored and stored.time > runs[-1][0][-1].time):
                runs.append(([], stored or self._last_fit.get((listing.symbol, settings.model))))
            runs[-1][0].append(listing)
        return runs

    def _planned(
        self, model: int, run: list[Listing], wanted: list[bool], previous: Previous | None = None
    ) -> PlannedRun:
        load = Load.of_run(sum(map(len, run)), len(run), [self._models[model]])
        return PlannedRun(model, [listing.placed() for listing in run], wanted, load, previous)

    def _remember(self, fits: Columns) -> None:
        """Each symbol's last good fit, from which its next group follows on."""
        for settings in self._models if self._follow_on else ():
            for row in np.flatnonzero((fits["status"] == "ok") & (fits["model"] == settings.model)):
                parameters = np.array([fits[name][row] for name in settings.names])
                by_expiry = fits[BY_EXPIRY][row] if settings.is_surface else ""
                fit = Previous(parameters, fits["loss"][row], fits["time"][row], by_expiry)
                self._last_fit[fits["symbol"][row], settings.model] = fit
