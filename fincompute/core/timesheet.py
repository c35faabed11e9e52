"""Where a run's time goes, and how long it will take. Both are told to the logger `fincompute.run`."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

R = TypeVar("R")

log = logging.getLogger("fincompute.run")

FORECAST_AFTER_SECONDS = 5
LONG_SECONDS = 20
"""A run with this long still to go says so."""


class Capacity(NamedTuple):
    slots: int
    """How many batches are computed at once: one for each CPU thread, and a few for each GPU."""
    gpus: int = 0
    gpu_slots: int = 0
    """Those of `slots` that are on GPUs."""
    are_threads: bool = False
    """Whether they are threads of the process that plans, to which a batch costs next to nothing to send."""


class Timed(NamedTuple, Generic[R]):
    """A batch's result, and for how long it kept a slot busy."""

    result: R
    seconds: float
    on_gpu: bool
    is_inline: bool = False
    """Whether the thread that plans computed it."""


@dataclass(eq=False)
class Count:
    """How far a round or stage of known size has come."""

    total: int
    started_at: float
    done: int = 0


class _Pool:
    """The CPU threads, or the GPUs, whose number may change during a run."""

    def __init__(self, noun: str, now: float) -> None:
        self.busy: dict[str, float] = defaultdict(float)
        self._noun = noun
        self._members = 0
        self._slots = 0
        self._since = now
        self._slot_seconds = 0.0

    def resize(self, members: int, slots: int) -> None:
        if self._slots not in (0, slots):
            now = time.perf_counter()
            self._slot_seconds += self._slots * (now - self._since)
            self._since = now
        self._members = members
        self._slots = slots

    def describe(self) -> str:
        offered = self._slot_seconds + self._slots * (time.perf_counter() - self._since)
        offered = max(offered, sum(self.busy.values()))
        who = f"1 {self._noun} was" if self._members == 1 else f"{self._members} {self._noun}s were"
        shares = ", ".join(f"{activity} {seconds / offered:.0%}" for activity, seconds in self.busy.items())
        detail = f" ({shares})" if len(self.busy) > 1 else ""
        return f"{who} {sum(self.busy.values()) / offered:.0%} busy{detail}."


class Timesheet:
    """`guess` gives the whole run's seconds from its input alone, for workers of some capacity, or NaN."""

    def __init__(self, guess: Callable[[Capacity], float] | None = None) -> None:
        self.combining = 0.0
        self._guess = guess
        self._started_at = time.perf_counter()
        self._waited = 0.0
        self._capacity = Capacity(0)
        self._cpus = _Pool("CPU thread", self._started_at)
        self._gpus = _Pool("GPU", self._started_at)
        self._counts: list[Count] = []
        self._has_forecast = False

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started_at

    def notice(self, capacity: Capacity) -> None:
        if capacity == self._capacity:
            return
        self._capacity = capacity
        if capacity.gpus:
            self._gpus.resize(capacity.gpus, capacity.gpu_slots)
        if threads := capacity.slots - capacity.gpu_slots:
            self._cpus.resize(threads, threads)

    def book(self, activity: str, timed: Timed[R]) -> None:
        (self._gpus if timed.on_gpu else self._cpus).busy[activity] += timed.seconds
        if timed.is_inline:
            self._waited += timed.seconds
        self._forecast_if_due()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._waited += time.perf_counter() - started
        self._forecast_if_due()

    @contextmanager
    def following(self, total: int | None) -> Iterator[Count]:
        count = Count(total or 0, time.perf_counter())
        self._counts.append(count)
        try:
            yield count
        finally:
            self._counts.remove(count)

    def likely_total(self, done: int) -> int | None:
        """Of a round whose batches come from an earlier stage, by how far that has come."""
        count = self._leading_count()
        return math.ceil(done * count.total / count.done) if count else None

    def account(self, aloud: bool = True) -> str:
        """Say where the time went, and return what was said."""
        planning = max(self.elapsed - self._waited - self.combining, 0)
        sentences = [
            f"Took {in_words(self.elapsed)}.",
            *(pool.describe() for pool in (self._cpus, self._gpus) if pool.busy),
            f"Planning took {in_words(planning)}, and combining and storing {in_words(self.combining)}.",
        ]
        said = " ".join(sentences)
        if aloud:
            log.info("%s", said)
        return said

    def _leading_count(self) -> Count | None:
        return next((count for count in self._counts if count.total and count.done), None)

    def _forecast_if_due(self) -> None:
        """By the pace of the round at hand. Where more rounds follow, the guess from the input is longer."""
        if self._has_forecast or self.elapsed < FORECAST_AFTER_SECONDS:
            return
        left = 0.0
        if (count := self._leading_count()) and count.done >= self._capacity.slots:
            left = (time.perf_counter() - count.started_at) * (count.total / count.done - 1)
        if self._guess:
            guessed = self._guess(self._capacity) - self.elapsed
            self._guess = None
            left = guessed if guessed > 2 * left + LONG_SECONDS else left
        if left > LONG_SECONDS:
            self._has_forecast = True
            log.info("This will take about %s more.", in_words(left))


def in_words(seconds: float) -> str:
    for unit, length in (("years", 365 * 86_400), ("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.{0 if seconds >= 20 else 1 if seconds >= 1 else 2}f} s"
