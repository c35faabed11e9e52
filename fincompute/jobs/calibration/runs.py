"""Cutting each symbol's series into runs, and runs into batches."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self, TypeVar

from fincompute.calibration.batch import fitting_work
from fincompute.calibration.settings import FitSettings
from fincompute.core.runner import capacity
from fincompute.jobs.calibration.listing import Listing

T = TypeVar("T")

LONGEST_WAIT = 2**20
"""The most quotes that wait for their runs to fill. Past it, runs are cut short."""
CPU_BATCH_SECONDS = (0.02, 0.3)
"""The least and the most, by `fitting_work`, which is hopeful."""
MOST_QUOTES_A_BATCH = 2**21
FEWEST_QUOTES = 500
"""A snapshot with fewer takes as long to fit as one with so many."""


class RunCutter:
    """Cuts each symbol's series into runs of one length, whatever groups its files were read in."""

    def __init__(self, length: int | None, overlap: int = 0) -> None:
        self._length = length
        self._overlap = overlap
        self._waiting: dict[str, list[Listing]] = {}
        self._waiting_quotes = 0

    def cut(self, listings: list[Listing], last: bool) -> list[list[Listing]]:
        """The runs that are complete. Each also ends with the first `overlap` chains of the next, if any."""
        is_crowded = self._waiting_quotes > LONGEST_WAIT
        for listing in listings:
            self._waiting.setdefault(listing.symbol, []).append(listing)
        runs = []
        for series in filter(None, self._waiting.values()):
            length = self._length or len(series)
            needed = self._overlap + (1 if last or is_crowded or not self._length else length)
            while len(series) >= needed:
                runs.append(series[: length + self._overlap])
                del series[: len(runs[-1]) - self._overlap]
        self._waiting_quotes = sum(len(listing) for series in self._waiting.values() for listing in series)
        return runs


class Load(NamedTuple):
    """How much there is to fit. No fit depends on which others share its batch."""

    quotes: float
    seconds: float
    """On one core."""

    @classmethod
    def of_run(cls, quotes: int, length: int, models: Iterable[FitSettings]) -> Self:
        costed = max(quotes, FEWEST_QUOTES * length)
        return cls(quotes, sum(fitting_work(each, costed, 1, length).cpu_seconds for each in models))

    @classmethod
    def of_a_batch(cls, seconds_in_all: float, device: str, seconds_done: float) -> Self:
        """Small enough that every worker gets some. On a CPU, the first and the last batches are short."""
        workers = capacity(device)
        least, most = CPU_BATCH_SECONDS
        if workers.gpus:
            return cls(MOST_QUOTES_A_BATCH, max(seconds_in_all / workers.gpu_slots, least))
        left = abs(
            seconds_in_all - seconds_done
        )  # a job that overruns its estimate may do so by as much again
        return cls(MOST_QUOTES_A_BATCH, max(min(left / (4 * workers.slots), seconds_done, most), least))


def in_batches(
    runs: Iterable[T], load_of: Callable[[T], Load], full_after: Callable[[float], Load]
) -> Iterator[list[T]]:
    """`full_after` gives the load that fills a batch, from the seconds of those before it."""
    batch: list[T] = []
    quotes = seconds = seconds_done = 0.0
    for run in runs:
        if not batch:
            full = full_after(seconds_done)
        batch.append(run)
        load = load_of(run)
        quotes += load.quotes
        seconds += load.seconds
        if quotes >= full.quotes or seconds >= full.seconds:
            yield batch
            batch = []
            seconds_done += seconds
            quotes = seconds = 0.0
    if batch:
        yield batch
