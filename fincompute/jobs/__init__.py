"""Each workload's settings, and its plan -> compute a batch -> combine. `job.py` says how to write one."""

from fincompute.jobs.job import Job, Plan, Round
from fincompute.jobs.kinds import job_class, load_job
from fincompute.jobs.runner import run_job
from fincompute.jobs.settings import InputPath, Settings, StorePath
from fincompute.jobs.sweep import sweep_of

__all__ = [
    "InputPath",
    "Job",
    "Plan",
    "Round",
    "Settings",
    "StorePath",
    "job_class",
    "load_job",
    "run_job",
    "sweep_of",
]
