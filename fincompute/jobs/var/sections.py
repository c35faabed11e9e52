"""The other jobs whose results a value at risk can hold: its backtest and its stress tests.

Each is a workload of its own, which is built on this one's settings and so is known here only by its kind.
"""

from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import xarray as xr

from fincompute.core.errors import InputError
from fincompute.core.inputs import file_hash, hashes_read
from fincompute.core.registry import job_class
from fincompute.core.results import KIND
from fincompute.core.runner import Round
from fincompute.jobs.job import Job
from fincompute.jobs.var.settings import VarJobSettings
from fincompute.risk.backtest.coverage import BASEL_DAYS

SHARED = ("position", "symbol", "value", "portfolio_value", "group", "group_column", "group_value")
"""These are the same in every section, and are held once."""


class Section(NamedTuple):
    kind: str
    prefix: str

    def within(self, result: xr.Dataset, own: xr.Dataset) -> xr.Dataset:
        """The value at risk with this section's `own` result, whose names gain the prefix."""
        own = own.drop_vars([*SHARED, "status"], errors="ignore")
        own = own.rename({name: f"{self.prefix}_{name}" for name in own.variables if name != self.prefix})
        repairs = list(dict.fromkeys([*result.attrs["repairs"], *own.attrs["repairs"]]))
        result = result.assign_coords(own.coords).assign({name: own[name].variable for name in own})
        model = {f"{self.prefix}_model": own.attrs["model"]} if "model" in own.attrs else {}
        return result.assign_attrs(model, repairs=repairs)

    def out_of(self, result: xr.Dataset) -> xr.Dataset | None:
        """The reverse, if the result has this section. Its repairs stay with the value at risk."""
        names = {name: str(name).removeprefix(f"{self.prefix}_") for name in result.variables}
        if not (names := {name: bare for name, bare in names.items() if bare != name}):
            return None
        own = result[[*names, *(name for name in SHARED if name in result)]]
        own = own.drop_vars(["horizon", "level"], errors="ignore").rename(names)
        model = result.attrs.get(f"{self.prefix}_model")
        return own.assign_attrs({KIND: self.kind}, model=model, repairs=[], vol_moves=[])


BACKTEST = Section("var-backtest", "backtest")
STRESS = Section("stress", "stress")


def computed_sections(
    job: VarJobSettings, seed: int
) -> Generator[Round[Any, Any], None, dict[Section, xr.Dataset]]:
    """Each reads the job's files again, and must find them as the value at risk did."""
    first_read = dict(hashes_read() or {})
    results = {}
    for section, own in _section_jobs(job, seed):
        results[section] = yield from own.plan()
    for path, contents in first_read.items():
        if file_hash(path) != contents:
            raise InputError(f"{path} changed while the job ran, so nothing was stored. Run it again.")
    return results


def _section_jobs(job: VarJobSettings, seed: int) -> Iterator[tuple[Section, Job]]:
    """Those that the job asks for, with as many of its settings as they take."""

    def with_settings(section: Section, **own: object) -> tuple[Section, Job]:
        kind = job_class(section.kind)
        shared = {name: value for name, value in job.as_table().items() if name in kind.model_fields}
        shared.pop("trials", None)
        return section, kind.checked(shared | own)

    if job.stress or job.names_stresses:
        yield with_settings(STRESS, standard=job.stress)
    if job.is_backtested:
        case = {"level": max(job.levels), "horizon": min(job.horizons)}
        yield with_settings(BACKTEST, **case, last=job.backtest or BASEL_DAYS, seed=seed, device=job.device)
