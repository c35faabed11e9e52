"""The settings of a recalibration."""

from functools import lru_cache
from pathlib import Path
from typing import Annotated, Self

import pandas as pd
from pydantic import Field, model_validator

from fincompute.calibration.settings import fittable
from fincompute.core.identity import content_hash, identifying
from fincompute.core.outputs import check_outside
from fincompute.core.registry import revision_of
from fincompute.core.settings import Option, OutputPath, StorePath
from fincompute.jobs.calibration.deliveries import HistoryJob
from fincompute.jobs.calibration.settings import MadeQuotes
from fincompute.jobs.recalibration.alerts import Thresholds
from fincompute.jobs.var import VarJob
from fincompute.jobs.var.reading import read_with_prices
from fincompute.market import ReadSettings
from fincompute.market.synthetic import made_series


class MadeFeed(MadeQuotes):
    inbox: OutputPath
    """Each run first drops the next made snapshot here."""

    def deliver(self, number: int) -> None:
        self.inbox.mkdir(parents=True, exist_ok=True)
        path = self.inbox / f"generated-{number:05}.csv"
        if number < self.snapshots and not path.exists():
            _made_snapshots(self.snapshots, self.every, self.seed)[number].to_csv(path, index=False)


@lru_cache(1)
def _made_snapshots(snapshots: int, every: str, seed: int) -> list[pd.DataFrame]:
    return [quotes for _, quotes in made_series(snapshots, every, seed)[0].groupby("timestamp")]


class RecalibrationSettings(HistoryJob):
    store: StorePath = Field(exclude=True)
    """The history, a folder or s3:// address."""
    inbox: Annotated[OutputPath | None, Option(positional=True)] = None
    """The folder into which a feed drops its files."""
    generated: MadeFeed | None = None
    """A feed to try the job on, in place of an inbox."""
    settle_seconds: float = Field(default=5, ge=0, le=3600)
    """How long a file must stand unchanged before it is taken."""
    archive: OutputPath | None = None
    """Where taken files go after a day. By default they stay, and each run looks at every one."""
    alerts: Thresholds = Thresholds()
    """What raises an alert."""
    var: VarJob | None = None
    """A value at risk from the newest fits, whenever a run adds or retracts one."""
    var_store: StorePath | None = Field(default=None, exclude=True)
    """A store of its own for that value at risk, which keeps its whole results as a daily history."""

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if bool(self.inbox) == bool(self.generated):
            raise ValueError("give either an inbox or a [generated] table")
        if self.inbox and not self.inbox.is_dir():
            raise ValueError(f"inbox: {self.inbox} is not a folder. Make it, or give another.")
        if self.archive and self.archive.resolve().is_relative_to(self.folder.resolve()):
            raise ValueError("archive must lie outside the inbox")
        if Path(self.store).is_relative_to(self.folder.resolve()) and not self.store.endswith(".zarr"):
            raise ValueError("store must lie outside the inbox, or have a name that ends in .zarr")
        check_outside(self.store, self.folder, self.archive)
        if self.var_store and (not self.var or self.var_store == self.store):
            raise ValueError("var_store needs a [var] table, and another path than store")
        if self.var:
            if self.var.store:
                raise ValueError("var.store cannot be set. Name its store var_store, outside the table")
            if own := self.var.model_fields_set & {"calibration", "fits", "device", "schedule"}:
                raise ValueError(f"var.{min(own)} cannot be set: it is the recalibration's own")
            if self.var_model not in [settings.model for settings in self.fit_settings]:
                raise ValueError(f"var.calibration_model must be one of {', '.join(self.model)}")
            read_with_prices(self.var)  # to check its files now
        return self

    @property
    def folder(self) -> Path:
        folder = self.generated.inbox if self.generated else self.inbox
        assert folder
        return folder

    @property
    def digest(self) -> str:
        """A hash of what decides the fits. When it changes, the files in the inbox are taken again."""
        unkeyed = ReadSettings.model_fields.keys() - identifying(self.read).keys()
        read = self.read.model_dump_json(exclude=unkeyed)
        return content_hash([read, [each.digest for each in self.fit_settings], revision_of("calibration")])

    @property
    def var_model(self) -> str:
        return fittable((self.var and self.var.calibration_model) or self.model[0]).name
