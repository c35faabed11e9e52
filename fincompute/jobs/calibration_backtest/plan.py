"""Fit and score each symbol's series in short runs, which overlap by a snapshot."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial

import numpy as np
from pydantic import field_validator

from fincompute.calibration.scores import score_runs
from fincompute.calibration.settings import FitSettings
from fincompute.core.addresses import is_address
from fincompute.core.checkpoints import Arrays, Checkpoints
from fincompute.core.errors import InputError
from fincompute.core.inputs import listed_hash
from fincompute.core.runner import Plan, Round
from fincompute.core.statuses import Status
from fincompute.device.choice import choose_device
from fincompute.jobs.calibration.joining import complete_groups
from fincompute.jobs.calibration.listing import Listing, PlacedChain
from fincompute.jobs.calibration.reading import Groups, of_each_file
from fincompute.jobs.calibration.runs import Load, RunCutter, in_batches
from fincompute.jobs.calibration.settings import ChainsJob, Models
from fincompute.jobs.calibration_backtest.results import BASELINE, rank_models, scores_checkpoint
from fincompute.market import Chain, Repeats

RUN_LENGTH = 8
"""Shorter than a calibration's, since a batch fits every model."""


class CalibrationBacktestJob(ChainsJob):
    """Rank models, against one flat vol, by how each fit prices the snapshot after it."""

    kind = "calibration-backtest"
    reads_as_it_goes = True

    model: Models = ("heston", "bates", "vg", "cgmy", BASELINE)
    """The models to rank."""

    @field_validator("model")
    @classmethod
    def _with_baseline(cls, models: tuple[str, ...]) -> tuple[str, ...]:
        return (*models, BASELINE)

    @cached_property
    def fit_settings(self) -> list[FitSettings]:
        """The baseline takes none of the limits that are meant for the models."""
        baseline = FitSettings(model=BASELINE, loss=self.loss)
        return [baseline if each.model == BASELINE else each for each in super().fit_settings]

    def plan(self) -> Plan:
        with self.opened_input(in_time_order=True) as (files, groups):
            # S3 has a hash of each object already, which spares this process from fetching them all.
            contents = [file.version if is_address(file.name) else file.path for file in files]
            whole = complete_groups(groups, files, self.read) if len(files) > 1 else groups
            hashed = of_each_file(listed_hash, [file for file in files if not is_address(file.name)])
            return (yield from self.resumable(partial(self._score, whole), contents, hashed=hashed))

    def _score(self, groups: Groups, checkpoints: Checkpoints) -> Plan:
        checkpoint = scores_checkpoint(self.fit_settings)
        stored = checkpoints.load(checkpoint)
        scores = [stored] if stored else []
        refused: list[Chain] = []

        def combine(_runs: list[list[PlacedChain]], scored: Arrays) -> None:
            scores.append(scored)
            checkpoints.save({checkpoint: scored})

        device = self.settled_device
        runs = _after(len(stored.get("time", ())), self._runs(groups, refused))
        full = partial(Load.of_a_batch, self.work().cpu_seconds, device)
        batches = (list(map(_placed, batch)) for batch in in_batches(runs, self._load_of, full))
        compute = partial(_score_batch, device, self.fit_settings)
        yield Round("Fitting and scoring", compute, batches, combine, device, activity="fitting")
        if not scores:
            cause = f" {refused[0].reason}" if refused else ""
            raise InputError(f"A backtest needs two or more usable snapshots of one symbol.{cause}")
        joined = {name: np.concatenate([part[name] for part in scores]) for name in checkpoint.dims}
        return rank_models(joined, self.fit_settings, refused)

    def _runs(self, groups: Groups, refused: list[Chain]) -> Iterator[list[Listing]]:
        cutter = RunCutter(None if self.tie else RUN_LENGTH, overlap=1)
        repeats = Repeats()
        latest: dict[str, np.datetime64] = {}
        for listings, last in groups:
            usable = []
            for each in map(repeats.check, listings):
                fault = each.fault if each.status == Status.OK else (each.status, each.reason)
                if not fault and each.symbol in latest and each.time <= latest[each.symbol]:
                    fault = Status.OUT_OF_ORDER.value, Status.OUT_OF_ORDER.reason
                if fault:
                    refused.append(Chain.refused(each.symbol, each.time, *fault, source=each.source))
                else:
                    usable.append(each)
                    latest[each.symbol] = each.time
            yield from cutter.cut(usable, last)

    def _load_of(self, run: list[Listing]) -> Load:
        return Load.of_run(sum(map(len, run)), len(run), self.fit_settings)


def _placed(run: list[Listing]) -> list[PlacedChain]:
    return [listing.placed() for listing in run]


def _score_batch(device: str, models: list[FitSettings], runs: list[list[PlacedChain]]) -> Arrays:
    return score_runs([[placed.chain() for placed in run] for run in runs], models, choose_device(device))


def _after(scored: int, runs: Iterable[list[Listing]]) -> Iterator[list[Listing]]:
    """The runs beyond so many scored snapshots. Batches are not counted: their size follows the workers."""
    for run in runs:
        scored -= len(run) - 1
        if scored < 0:
            yield run
