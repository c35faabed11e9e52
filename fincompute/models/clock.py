"""Trading time, in which variance accrues evenly."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array

EVENT_LENGTH = 1 / (365 * 24)
USUAL_EVENT = 10 / 365
"""The weight of an event, where the quotes show that of none."""
QUIET_GAPS = 3


class Clock(NamedTuple):
    """Its `readings` at these years from now. It is linear between them, and keeps calendar time beyond."""

    tau: Array
    readings: Array

    @classmethod
    def of(cls, given: Any) -> "Clock":
        """From a user's readings by years from now, such as {0.25: 0.3, 1: 1.05}."""
        if isinstance(given, Clock):
            return given
        try:
            table = (
                np.array([(0.0, 0.0), *sorted(given.items())], float) if isinstance(given, Mapping) else None
            )
        except (TypeError, ValueError):
            table = None
        if table is not None and len(table) > 1 and not table[1].any():
            table = table[1:]
        if table is None or not (np.isfinite(table).all() and (np.diff(table, axis=0) > 0).all()):
            raise InputError(
                "clock: should be rising readings by years from now, such as {0.25: 0.3, 1: 1.05}, "
                f"not {given!r:.60}"
            )
        return cls(*table.T.copy())

    def __repr__(self) -> str:
        """Short, but it tells clocks apart: a job knows its model by this."""
        digest = hashlib.sha256(self.tau.tobytes() + self.readings.tobytes()).hexdigest()[:16]
        return f"<clock {digest}, which reads {float(self.at(1.0)):.4f} in a year>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Clock) and repr(self) == repr(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(repr(self))

    def at(self, tau: Array | float) -> Array:
        return np.asarray(np.interp(tau, self.tau, self.readings) + np.maximum(tau - self.tau[-1], 0.0))

    @property
    def inverse(self) -> "Clock":
        """Its `at` gives the time at which this one has a reading."""
        return Clock(self.readings, self.tau)

    def pace(self, tau: Array) -> Array:
        """Its slope just before each time."""
        slopes = np.append(np.diff(self.readings) / np.diff(self.tau), 1.0)
        return np.asarray(slopes[np.maximum(self.tau.searchsorted(tau - 1e-12) - 1, 0)])

    def through(self, tau: Array, readings: Array) -> "Clock":
        """Made faster or slower between these times, so that it has these readings at them."""
        times = np.union1d(self.tau, tau)
        return Clock(times, Clock(np.append(0.0, self.at(tau)), np.append(0.0, readings)).at(self.at(times)))

    def after(self, years: float) -> "Clock":
        """As it stands so much later: each date to come keeps its pace."""
        tau = np.append(years, self.tau[self.tau > years])
        return Clock(tau - years, self.at(tau) - self.at(years))

    def with_events(self, events: Array, weights: Array) -> "Clock":
        """It gains each of these weights, in years, over the hour from that event's time."""
        if not len(events):
            return self
        tau = np.union1d(self.tau, [events, events + EVENT_LENGTH])
        passed = np.clip((tau[:, None] - events) / EVENT_LENGTH, 0.0, 1.0)
        return Clock(tau, self.at(tau) + (passed * weights).sum(axis=1))

    def weigh_events(self, events: Array, tau: Array, variance: Array) -> Array:
        """From at-the-money total variances: how long nearby quiet gaps take to gain a gap's excess."""
        gaps = tau.searchsorted(events + EVENT_LENGTH / 2)
        levels = np.diff(variance, prepend=0.0)
        lengths = np.diff(self.at(tau), prepend=0.0)
        quiet = np.setdiff1d(np.arange(len(tau)), gaps)
        weights = np.full(len(events), np.nan)
        for gap in np.unique(gaps[gaps < len(tau)]) if len(quiet) else ():
            near = quiet[np.abs(quiet - gap).argsort(kind="stable")[:QUIET_GAPS]]
            excess = levels[gap] * lengths[near].sum() / levels[near].sum() - lengths[gap]
            weights[gaps == gap] = max(excess, 0.0) / np.count_nonzero(gaps == gap)
        known = ~np.isnan(weights)
        return np.where(known, weights, weights[known][0] if known.any() else USUAL_EVENT)


CALENDAR = Clock(np.zeros(1), np.zeros(1))
