"""The kinds of job, and job files. A kind's module is imported only when it is asked for."""

import pkgutil
import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fincompute.errors import InputError
from fincompute.jobs.job import Job
from fincompute.jobs.settings import explain, relative_to
from fincompute.jobs.sweep import SweepJob

KINDS = {
    "calibration": "fincompute.jobs.calibration:CalibrationJob",
    "calibration-backtest": "fincompute.jobs.calibration_backtest:CalibrationBacktestJob",
    "recalibration": "fincompute.jobs.recalibration:RecalibrationJob",
    "price": "fincompute.jobs.price:PriceJob",
    "var": "fincompute.jobs.var:VarJob",
    "var-backtest": "fincompute.jobs.var_backtest:VarBacktestJob",
    "economy": "fincompute.jobs.economy:EconomyJob",
    "estimation": "fincompute.jobs.estimation:EstimationJob",
}


def job_class(kind: str) -> type[Job]:
    if kind not in list(KINDS):
        raise InputError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
    found: type[Job] = pkgutil.resolve_name(KINDS[kind])
    return found


def load_job(path: Path | str, **overrides: Any) -> Job:
    """The job in a TOML file: `kind = "..."`, then that kind's settings. Paths are relative to the file.

    A `[sweep]` table makes it a sweep. `overrides` replace the file's settings.
    """
    path = Path(path)
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig")) | overrides
        with relative_to(path.parent):
            job = job_class(settings.pop("kind", ""))
            if "sweep" not in settings:
                return job.model_validate(settings)
            own = {name: settings.pop(name) for name in ("sweep", *Job.model_fields) if name in settings}
            return SweepJob(job=job, base=settings, **own)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save the job file as UTF-8.") from None
    except (tomllib.TOMLDecodeError, InputError) as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
