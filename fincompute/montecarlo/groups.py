"""Contracts, grouped by what they look at, and laid out as the arrays that `valuing` reads."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import Array
from fincompute.montecarlo.autocall import NoteTerms
from fincompute.montecarlo.contracts import Monitoring, Underlying
from fincompute.montecarlo.contracts.base import Terms
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.grid import TimeGrid
from fincompute.montecarlo.hooks import PayoffFunction
from fincompute.montecarlo.outlook import Outlook
from fincompute.montecarlo.payoffs import AMOUNTS, Claim
from fincompute.montecarlo.smoothing import (
    Sharpness,
    barrier_sharpness,
    note_sharpness,
    sharpness_of,
    widths_on,
)
from fincompute.montecarlo.statistics import AUTOCALL, CASH_FLOWS
from fincompute.montecarlo.valuing import ContractGroup, Payoffs
from fincompute.montecarlo.views import View


class Valuation(NamedTuple):
    """How a launch values the contracts."""

    grid: TimeGrid
    views: Sequence[View]
    discounts: Array
    """By view and date."""
    controls: Sequence[tuple[int, Claim]]
    """By contract, if a view is of control variates: the statistic, and the claim on it."""
    bump: float
    """The move behind a Greek, as a share of the vol."""
    dtype: str


class Groups:
    """The kernel takes the contracts grouped by their monitoring; `places` finds each one there.

    `watched` gives each underlying as an asset, whose spot is its level today.
    """

    def __init__(self, terms: Sequence[Terms], watched: Mapping[Underlying, Asset], is_sobol: bool) -> None:
        self.is_sobol = is_sobol
        self.watched = watched
        self.outlooks = [Outlook(*each, watched[each[0].underlying]) for each in terms]
        """By contract."""
        members: dict[Monitoring, list[Outlook]] = {}
        for outlook in self.outlooks:
            members.setdefault(outlook.monitoring, []).append(outlook)
        self.members = list(members.values())
        """By group."""
        self.monitorings = list(members)
        numbers = {monitoring: number for number, monitoring in enumerate(members)}
        self.group_of = np.array([numbers[monitoring] for monitoring, _ in terms])
        self.places = self.group_of.argsort(kind="stable").argsort()
        self.functions = list(dict.fromkeys(_function_of(each) for each in members if each.function))

    @property
    def has_jumps(self) -> bool:
        return any(outlook.is_digital or outlook.has_steps for outlook in self.outlooks)

    def clearances(self) -> dict[Monitoring, float]:
        """The least of each group's contracts'."""
        return {each[0].monitoring: min(one.clearance() for one in each) for each in self.members}

    def spot_bumps(self, bump: float) -> Array:
        """By group, the share of the spot by which a view's `nudge` moves it."""
        return np.array(
            [min(one.spot_bump(self._bump_for(one, bump)) for one in each) for each in self.members]
        )

    def listed_count(self, grid: TimeGrid) -> int:
        """The most numbers that a user's function reads and writes for a path."""
        return max(
            (
                (len(each.terms) + grid.date_count(each)) * (2 if each.statistic == CASH_FLOWS else 1)
                for each in self.monitorings
                if each.function
            ),
            default=0,
        )

    def payoffs(self, valuation: Valuation) -> Payoffs:
        views = valuation.views
        dtype = valuation.dtype
        statistics = np.array([[each.statistic] * len(views) for each in self.monitorings])
        for number, view in enumerate(views):
            if view.control:
                statistics[self.group_of, number] = [statistic for statistic, _ in valuation.controls]
        groups, dates, leans, sharpness, terms = self._laid_out(valuation)
        return Payoffs(
            groups=np.array(groups, np.int32),
            spots=np.array([each[0].asset.curve.spot for each in self.members], dtype),
            log_barriers=np.array([each[0].log_barrier() for each in self.members]),
            statistics=statistics,
            smooth=np.array([view.smooth for view in views], np.int32),
            discounts=valuation.discounts.astype(dtype),
            dates=np.concatenate(dates),
            leans=np.concatenate(leans, dtype=dtype),
            sharpness=np.concatenate(sharpness, dtype=dtype),
            terms=np.array(terms, dtype),
            claims=self._claims(valuation, np.array([group.expiry for group in groups])),
        )

    def _bump_for(self, outlook: Outlook, bump: float) -> float:
        """Sobol points gain little on jumps at many dates, so the bump there is that of plain paths."""
        dates = len(outlook.monitoring.schedule) + len(outlook.monitoring.times())
        return 0.5 * (2 * bump) ** (3 / 5) if self.is_sobol and outlook.has_steps and dates > 2 else bump

    def _claims(self, valuation: Valuation, expiries: Array) -> Array:
        """Each view's are scaled, so that the first view's discount factor at expiry serves for all."""
        claims = np.empty((len(self.outlooks), len(valuation.views), len(Claim._fields)))
        claims[:] = np.array([outlook.claim for outlook in self.outlooks])[:, None]
        for number, view in enumerate(valuation.views):
            if view.control:
                claims[:, number] = [claim for _, claim in valuation.controls]
            elif view.nudge:
                claims[:, number] = [outlook.claim_as_it_stands() for outlook in self.outlooks]
        if len(valuation.views) > 1:
            smooth = [view.smooth for view in valuation.views]
            for number, outlook in enumerate(self.outlooks):
                if outlook.is_digital and any(smooth):
                    claims[number, smooth, -1] = _digital_sharpness(outlook, valuation.bump)
            at_expiry = valuation.discounts[:, expiries[self.group_of]]
            claims[..., AMOUNTS] *= (at_expiry / at_expiry[0]).T[..., None]
        placed = np.empty(claims.shape, valuation.dtype)
        placed[self.places] = claims
        return placed

    def _laid_out(
        self, valuation: Valuation
    ) -> tuple[list[ContractGroup], list[Array], list[Array], list[Array], list[float]]:
        """A `ContractGroup` for each monitoring, and the dates, leans, sharpness and terms of them all."""
        grid = valuation.grid
        smooths = any(view.smooth for view in valuation.views)
        groups = []
        dates = []
        leans: list[Array] = []
        sharpness = []
        terms: list[float] = []
        first_claim = 0
        first_date = 0
        for members in self.members:
            monitoring, _, (model, _) = members[0]
            continuous = monitoring.dates is None
            extrapolated = continuous and not model.lognormal
            fine = grid.monitored_dates(monitoring)
            coarse = fine[::-2][::-1] if extrapolated else fine[:0]
            first_term = len(terms)
            terms += monitoring.terms
            steps = Sharpness(np.zeros(0), np.zeros(len(monitoring.schedule)))
            if smooths and members[0].has_steps:
                steps = _sharpness(members, self._bump_for(members[0], valuation.bump))
            if monitoring.schedule:
                terms += _schedule(members[0], grid, steps.schedule)
            group = ContractGroup(
                first_claim=first_claim,
                end_claim=first_claim + len(members),
                first_date=first_date,
                first_coarse_date=first_date + len(fine),
                end_date=first_date + len(fine) + len(coarse),
                first_term=first_term,
                end_term=len(terms),
                expiry=int(grid.dates(monitoring.tau)),
                side=monitoring.side,
                continuous=continuous,
                error_order=model.bridge_order if extrapolated else 0,
                function=self.functions.index(_function_of(monitoring)) if monitoring.function else 0,
            )
            groups.append(group)
            dates += [fine, coarse]
            unused = np.zeros(len(fine) + len(coarse))
            leans += (
                [_leans(members[0], grid.kept[each]) for each in (fine, coarse)] if continuous else [unused]
            )
            sharpness.append(steps.barrier if len(steps.barrier) else unused)
            first_claim = group.end_claim
            first_date = group.end_date
        return groups, dates, leans, sharpness, terms


def _function_of(monitoring: Monitoring) -> PayoffFunction:
    assert monitoring.function
    return PayoffFunction(monitoring.function, sees_each=monitoring.underlying.on == "each")


def _leans(outlook: Outlook, times: Array) -> Array:
    """See `watched.Interval`. They are taken at the barrier, or for a lookback at the spot."""
    monitoring, _, (model, curve) = outlook
    lengths = np.diff(model.own_time(times), prepend=0.0)
    level = outlook.distance_to(monitoring.barrier or curve.spot) - curve.growth(times)
    return np.asarray(monitoring.side * model.variance_slopes(lengths, level) / 4 * lengths)


def _schedule(outlook: Outlook, grid: TimeGrid, sharpness: Array) -> list[float]:
    """The fields of each `autocall.Observed` in turn."""
    dates = grid.dates(outlook.monitoring.schedule_times())
    fields = []
    for date, observation, own in zip(dates, outlook.monitoring.schedule, sharpness, strict=True):
        levels = map(outlook.distance_to, (observation.call_level, observation.coupon_barrier))
        fields += [date, *levels, observation.coupon, own]
    return fields


def _digital_sharpness(outlook: Outlook, bump: float) -> float:
    """In price, as its `Claim` has it."""
    monitoring, claim, (model, _) = outlook
    widths = widths_on(np.array([monitoring.tau]), model, bump)
    return float(sharpness_of((monitoring.underlying.size or claim.strike) * widths)[0])


def _sharpness(members: Sequence[Outlook], bump: float) -> Sharpness:
    monitoring, _, (model, _) = outlook = members[0]
    # With no barrier there is no loss, and so nothing for a step to overlap.
    barrier = outlook.distance_to(monitoring.barrier) if monitoring.barrier else -1e9
    if monitoring.statistic == AUTOCALL:
        watched = None if monitoring.dates is None else monitoring.times()
        calls = np.array([outlook.distance_to(each.call_level) - barrier for each in monitoring.schedule])
        strike = NoteTerms(*monitoring.terms).log_strike - barrier
        return note_sharpness(model, monitoring.schedule_times(), watched, calls, strike, bump)
    strikes = [each.distance_to(each.claim.strike) for each in members if monitoring.sees_expiry]
    room = min((abs(strike - barrier) for strike in strikes), default=math.inf)
    return Sharpness(barrier_sharpness(model, monitoring.times(), room, bump), np.empty(0))
