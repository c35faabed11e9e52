"""A note that pays coupons, and is repaid early if its underlying stands high enough."""

import inspect
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.montecarlo.autocall import Note, NoteTerms, Outcome, after_observation, redemption
from fincompute.montecarlo.contracts.base import KEYED_IF_SET, Contract, Terms, fixed_payment, or_daily
from fincompute.montecarlo.contracts.monitoring import Monitoring, Observation, times_of
from fincompute.montecarlo.contracts.terms import Dates, Fixings, KnockIn, Leader
from fincompute.montecarlo.contracts.underlying import Underlying
from fincompute.montecarlo.payoffs import Claim
from fincompute.montecarlo.statistics import AUTOCALL

HIGHEST_SHARE = 5.0
"""A level above this share of the initial one, or a coupon above 1, is a price or a percentage by mistake."""
LEAST_RECOVERY = 0.02
"""Likewise, a fixing below this share of today's level is a share by mistake."""

# The kernel's own rules, as plain Python.
_after_observation = inspect.unwrap(after_observation)
_redemption = inspect.unwrap(redemption)


class History(NamedTuple):
    """What a note's fixings have made of it."""

    note: Note
    hit: bool
    payments: list[float]
    """By fixing, as shares of the notional."""


@dataclass(frozen=True, repr=False)
class Autocallable(Contract):
    """A note on one asset or, by default, on the worst of several.

    On each date it pays the coupon if the level is at least the coupon barrier, and ends with the notional
    repaid if it is at least the call level. Otherwise the notional is repaid at `tau`; but if the note has
    knocked in and ends below its strike, only the share level / strike of it is.

    Levels are shares of the `initial` prices. If those are left out they are today's, and Greeks hold them.

    Parameters
    ----------
    dates
        The observations that are still to come. The last is at `tau`.
    coupon
        A share of the notional, for each date and not for a year.
    coupon_barrier
        If left out, it is the call level. With 0, the coupon is paid whatever happens.
    call_level
        It, the coupon and its barrier may each be a list, with an entry for each fixing and each date.
    memory
        Whether a coupon that is earned brings those that were missed.
    non_call
        On so many first dates, those of the fixings included, it is not called.
    barrier
        The knock-in. Without one, the notional is safe.
    knock_in
        When that is watched: at "expiry", on the "dates", "daily", "continuous", or on dates of its own.
    fixings
        The prices on the observations that have passed.
    hit, missed_coupons
        Whether it has knocked in, whatever the fixings show; and the coupons it owes from before them.
    """

    tau: float
    dates: Dates
    _: KW_ONLY
    coupon: float | Sequence[float]
    coupon_barrier: float | Sequence[float] | None = None
    memory: bool = False
    call_level: float | Sequence[float] = 1.0
    non_call: int = 0
    barrier: float | None = None
    knock_in: KnockIn | Dates = "expiry"
    strike: float = 1.0
    notional: float = 100.0
    fixings: Fixings = ()
    hit: bool = False
    missed_coupons: int = 0
    on: Leader | int | Sequence[float] = field(default="worst", kw_only=True, metadata=KEYED_IF_SET)

    def underlying(self, spots: Sequence[float]) -> Underlying:
        return Underlying.among(len(spots), self.on, self.initial or tuple(spots))

    def levels(self) -> tuple[float, float]:
        """The note's exposure to vol is that of the put which it has sold."""
        return self.barrier or math.nan, math.nan

    def past_payments(self) -> Array:
        """What it paid on each of its fixings. If no dates are left, the last of those was its expiry."""
        if not self.fixings:
            return np.empty(0)
        count = max(np.size(self.fixings[0]), np.size(self.initial or 1.0))
        underlying = Underlying.among(count, self.on, self.initial)
        return np.multiply(self.notional, self._history(underlying).payments)

    def _check(self) -> None:
        times = times_of(self.dates, self.tau)
        if len(times) and not math.isclose(times[-1], self.tau):
            raise InputError(f"dates must end at its tau of {self.tau:g}, not at {times[-1]:g}")
        count = len(self.fixings) + len(times)
        for name in ("coupon", "coupon_barrier", "call_level", "barrier", "strike"):
            value = getattr(self, name)
            if isinstance(value, tuple) and len(value) != count:
                raise InputError(f"{name} must be one number, or {count}: one for each fixing and each date")
            if value and np.max(value) > (1.0 if name == "coupon" else HIGHEST_SHARE):
                whole = "notional" if name == "coupon" else "initial level"
                raise InputError(f"{name} is a share of the {whole}, so it cannot be {np.max(value):g}")
        if isinstance(self.on, tuple) and not math.isclose(sum(self.on), 1.0, rel_tol=1e-3):
            raise InputError(f"on must have weights that add up to 1, not {sum(self.on):g}")
        if not self.strike:
            raise InputError("strike must be above 0")
        if not self.barrier and (self.hit or self.knock_in != "expiry"):
            raise InputError(f"{'hit' if self.hit else 'knock_in'} needs a barrier")
        if self.hit and self.knock_in == "expiry":
            raise InputError("barrier is watched only at expiry, so it cannot be hit. Set knock_in.")
        if self.missed_coupons and not self.memory:
            raise InputError("missed_coupons are paid only with memory")
        if (self.fixings or self.hit or self.missed_coupons) and not self.initial:
            raise InputError("initial prices are needed, since it began before today")

    def _schedule(self) -> list[Observation]:
        """Of its whole life. The fixings' times are NaN."""
        times = np.append([math.nan] * len(self.fixings), times_of(self.dates, self.tau))
        barriers = self.call_level if self.coupon_barrier is None else self.coupon_barrier
        calls = np.where(np.arange(len(times)) < self.non_call, math.inf, self.call_level)
        rows = np.column_stack(np.broadcast_arrays(times, calls, barriers, self.coupon))
        return [Observation(*row) for row in rows.tolist()]

    def _history(self, underlying: Underlying) -> History:
        schedule = self._schedule()
        levels = [underlying.level_at(fixing) for fixing in self.fixings]
        note = Note(alive=1.0, owed=self.missed_coupons * schedule[0].coupon, paid=0.0)
        payments = []
        for level, observation in zip(levels, schedule, strict=False):
            called = float(level >= observation.call_level)
            earned = float(level >= observation.coupon_barrier)
            outcome = Outcome(called, earned, max(called, earned))
            note = _after_observation(note._replace(paid=0.0), outcome, observation.coupon, self.memory, 1.0)
            payments.append(note.paid)
        has_expired = self.dates == () and bool(levels)
        watched = levels if self.knock_in in ("dates", "daily", "continuous") else []
        if has_expired and self.knock_in == "expiry":
            watched = levels[-1:]
        hit = self.hit or any(level <= (self.barrier or 0.0) for level in watched)
        if has_expired:
            payments[-1] += note.alive * _redemption(levels[-1] / self.strike, hit)
        return History(note, hit, payments)

    def _terms(self, underlying: Underlying, level: float) -> Terms:
        if self.dates == ():
            return fixed_payment(underlying, self.tau, 0.0)
        if any(underlying.level_at(fixing) < LEAST_RECOVERY * level for fixing in self.fixings):
            raise InputError("fixings are prices, not shares of the initial ones")
        note, hit, _ = self._history(underlying)
        if not note.alive:
            return fixed_payment(underlying, self.tau, 0.0)
        schedule = self._schedule()[len(self.fixings) :]
        if schedule[0].time == 0:
            schedule[0] = _decided(schedule[0], level)
        barrier = self.barrier or 0.0
        watched = self._barrier_dates() if barrier and not hit else ()
        # A call at expiry only rules out the loss, so it can mostly be left out, which is one jump fewer.
        last_call = schedule[-1].call_level
        is_known_at_expiry = hit or isinstance(self.knock_in, str)
        if 0 < last_call <= barrier and is_known_at_expiry:  # every loss has then knocked in
            barrier, watched, hit = last_call, 1, False
        if last_call >= self.strike or (watched == 1 and last_call >= barrier) or not barrier:
            schedule[-1] = schedule[-1]._replace(call_level=math.inf)
        monitoring = Monitoring(
            AUTOCALL,
            underlying,
            self.tau,
            dates=watched,
            side=-1,
            barrier=barrier,
            hit=hit,
            terms=NoteTerms(float(self.memory), note.owed, underlying.distance(level, self.strike)),
            schedule=tuple(schedule),
        )
        return monitoring, Claim(1, 0.0, floor=-math.inf, slope=self.notional)

    def _barrier_dates(self) -> Dates | None:
        match self.knock_in:
            case "expiry":
                return 1
            case "dates":
                return self.dates
            case "daily":
                return or_daily(None, self.tau)
            case "continuous":
                return None
            case dates:
                return dates


def _decided(observation: Observation, level: float) -> Observation:
    """Today's observation has its outcome, whatever the bump."""
    return observation._replace(
        call_level=0.0 if level >= observation.call_level else math.inf,
        coupon_barrier=0.0 if level >= observation.coupon_barrier else math.inf,
    )
