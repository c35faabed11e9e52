"""The time steps of a simulation."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array
from fincompute.models.model import Dynamics
from fincompute.montecarlo.contracts import MOST_STEPS, Monitoring, Underlying
from fincompute.montecarlo.curve import Asset

DECIMALS = 12  # dates that differ only by rounding are one date
NEAR = 0.5
"""A barrier is near within so many standard deviations of the log price at expiry."""
EARLY_STEPS = 1 / 24
"""Near a barrier, this share of the even steps is added for each factor of e in the time since today."""
SHORTEST_APPROACH = 1e-5
"""Of the time to expiry. A nearer barrier gets no shorter steps."""
SMILE_ONSET = 1 / 256
SMILE_STEPS = 1 / 16
"""A local vol's features are no wider than the paths have spread, so it too has an `Approach`."""
SAME_TIME = 1e-9
AT_ONCE = 1e-6
"""What is left of the time to a date that has come, as a share. A model cannot take a step of 0."""


class TimeGrid(NamedTuple):
    times: Array
    """0, and the end of each step."""
    kept: Array
    """The dates: 0, and the other times at which a contract looks at the price."""
    continuous: bool
    """Whether some contract is monitored all the time. Every step then ends on a date."""
    marks: Array
    """0, and the times that a contract or a model fixes. The others only divide the gaps."""

    def after(self, elapsed: float, fixed: Array | None = None) -> "TimeGrid":
        """The same steps and dates, so many years later. The times between the `fixed` marks keep in step."""
        if not elapsed:
            return self
        fixed = self.marks if fixed is None else fixed
        moved = np.maximum(fixed - elapsed * (fixed > 0), AT_ONCE * fixed)
        times, kept, marks = (np.interp(each, fixed, moved) for each in (self.times, self.kept, self.marks))
        return TimeGrid(times, kept, self.continuous, marks)

    def dates(self, times: Array | float) -> Array:
        """Where these times are among the kept ones."""
        return self.kept.searchsorted(np.asarray(times).round(DECIMALS))

    def date_count(self, monitoring: Monitoring) -> int:
        if monitoring.dates is None:
            return int(self.dates(monitoring.tau))
        return monitoring.dates if isinstance(monitoring.dates, int) else len(monitoring.dates)

    def monitored_dates(self, monitoring: Monitoring) -> Array:
        if monitoring.dates is None:
            return np.arange(1, self.date_count(monitoring) + 1)
        return self.dates(monitoring.times())


class Approach(NamedTuple):
    """Paths that start near a barrier mostly meet it at once, so the first steps must be short."""

    years: float
    """That a path takes to reach the barrier."""
    steps: float
    """To add for each factor of e in the time beyond that."""


def build_grid(
    watched: Mapping[Underlying, Asset],
    monitorings: Mapping[Monitoring, float],
    steps: int | None,
    refinement: float,
) -> TimeGrid:
    """Every date of every contract, and enough steps between for the models, or for `steps` in all.

    `monitorings` gives each one's log distance to its barrier, or to whatever else makes a kink in its value.
    Steps are even on the model's clock.
    """
    expiries = [monitoring.tau for monitoring in monitorings]
    horizon = max(expiries)
    continuous = any(monitoring.dates is None for monitoring in monitorings)
    dates = [np.array([0.0, *expiries]), *(monitoring.times() for monitoring in monitorings)]
    dates += [monitoring.schedule_times() for monitoring in monitorings if monitoring.schedule]
    assets = list(watched.values())
    if continuous:  # a bridge is exact only while the drift is constant
        dates += [curve.nodes[curve.nodes < horizon] for _, curve in assets if len(curve.nodes) > 2]
    kept = np.array(sorted(set(np.concatenate(dates).round(DECIMALS).tolist())))

    model = assets[0].model  # the assets share its clock
    if not steps and len(kept) <= MOST_STEPS and all(each.lognormal for each, _ in assets):
        return TimeGrid(kept, kept, continuous, kept)  # each step is exact
    marks = _with_breaks(model, kept)
    readings = model.own_time(marks)
    gaps = readings[1:] - readings[:-1]
    parts = np.ones(len(gaps))
    approaches = []
    for monitoring, clearance in monitorings.items():
        own = watched[monitoring.underlying].model
        live = marks.searchsorted(np.round(monitoring.tau, DECIMALS))
        tau = readings[live]
        longest = readings[-1] / steps if steps else _longest_step(own, monitoring, tau, refinement)
        if longest < tau:
            parts[:live] = np.maximum(parts[:live], np.ceil(gaps[:live] / longest - 1e-6))
            is_bridged = monitoring.dates is None and not own.lognormal
            if is_bridged and clearance < NEAR * own.vol() * math.sqrt(tau):
                years = max((clearance / own.vol()) ** 2, SHORTEST_APPROACH * tau)
                approaches.append(Approach(years, EARLY_STEPS * tau / longest))
            if own.path_step.tabled and not steps:
                approaches.append(Approach(SMILE_ONSET * tau, SMILE_STEPS * tau / longest))
    if not approaches and parts.sum() == len(gaps) <= MOST_STEPS:
        return TimeGrid(marks, marks if continuous else kept, continuous, marks)

    nodes, clock = _step_clock(readings, parts, approaches)
    taken = clock[nodes.searchsorted(readings)]
    counts = np.append(0, np.maximum(np.diff(taken).round(), 1).cumsum())
    if counts[-1] > MOST_STEPS:
        raise InputError(
            f"these contracts take {counts[-1]:,.0f} time steps under {model}, and the most is "
            f"{MOST_STEPS:,}. Use fewer dates, or set steps."
        )
    ends = np.interp(np.interp(np.arange(counts[-1] + 1), counts, taken), clock, nodes)
    times = ends if readings is marks else _calendar_time(model, ends, marks)
    times[counts.astype(int)] = marks
    return TimeGrid(times, times if continuous else kept, continuous, marks)


def _with_breaks(model: Dynamics, kept: Array) -> Array:
    """The dates, and the model's breaks that are not all but on one."""
    readings = model.own_time(kept)
    breaks = model.breaks(readings[-1])
    if not len(breaks):
        return kept
    is_apart = readings.searchsorted(breaks - SAME_TIME) == readings.searchsorted(breaks + SAME_TIME)
    return np.union1d(kept, _calendar_time(model, breaks[is_apart], kept))


def _calendar_time(model: Dynamics, readings: Array, marks: Array) -> Array:
    """When the model's clock reads these, or the last of the marks if that is sooner."""
    knots = np.union1d(marks, np.minimum(model.clock_knots(), marks[-1]))
    return np.asarray(np.interp(readings, model.own_time(knots), knots))


def _longest_step(model: Dynamics, monitoring: Monitoring, tau: float, refinement: float) -> float:
    if monitoring.dates is not None:
        return model.longest_step(tau) / refinement
    # What extrapolation leaves of a bridge's error may fall as slowly as the step to the power 1.5.
    return float(model.longest_bridge(tau) / refinement ** (2 / 1.5))


def _step_clock(kept: Array, parts: Array, approaches: list[Approach]) -> tuple[Array, Array]:
    """Some times, with the kept ones among them, and how many steps should have been taken by each."""
    even = np.append(0, parts.cumsum())
    if not approaches:
        return kept, even
    nodes = np.union1d(kept, kept[-1] * np.geomspace(SHORTEST_APPROACH / 100, 0.99, 256))
    early = np.max([each.steps * np.log1p(nodes / each.years) for each in set(approaches)], axis=0)
    return nodes, np.interp(nodes, kept, even) + early
