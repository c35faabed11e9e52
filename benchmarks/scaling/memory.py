"""Peak memory, as a job grows tenfold."""

from collections.abc import Iterator

from benchmarks.harness import Figure
from benchmarks.scaling.inputs import Inputs
from benchmarks.scaling.timed import Trial, time_jobs
from fincompute.jobs.calibration import CalibrationJob

MOST_GROWTH = 1.1


def measure(inputs: Inputs) -> Iterator[Figure]:
    """In threads, so one process holds all that the workers do too."""
    warm_up = CalibrationJob(paths=inputs.warm_up, device="cpu")
    for folder in (inputs.daily, inputs.years):
        files = sorted(folder.iterdir())
        tenth = files[: max(len(files) // 10, 1)]
        trials = [Trial(warm_up, CalibrationJob(paths=some, device="cpu")) for some in (tenth, files)]
        few, many = (timing.peak_megabytes for timing in time_jobs(trials, cores=2))
        name = f"Peak memory, {len(files):,} files over {len(tenth):,}"
        yield Figure(name, many / few, "x", MOST_GROWTH, True, f"{many:.0f} MB; {few:.0f} MB")
