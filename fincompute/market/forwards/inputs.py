"""The spot, the rates and the dividends that the user and the file give, laid out by slice."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fincompute.market.arrays import Floats, run_medians, run_starts
from fincompute.market.forwards.carry import Carry
from fincompute.market.forwards.parity import ForwardCurve
from fincompute.market.quotes.snapshots import FileSnapshots
from fincompute.market.sessions import YEAR

NEAR_TAU = 15 / 365
"""A forward this near gives a spot that is in step with the quotes, as the file's own may not be."""


@dataclass(frozen=True)
class CarryInputs:
    """What is known of each slice's carry before put-call parity is fitted."""

    snapshots: FileSnapshots
    corrected_spot: Floats | None = None

    @property
    def spot(self) -> Floats:
        return self.snapshots.spot if self.corrected_spot is None else self.corrected_spot

    @cached_property
    def tau(self) -> Floats:
        return np.maximum(self.snapshots.tau, 1 / YEAR)

    @cached_property
    def rate(self) -> Floats | None:
        sheet = self.snapshots.sheet
        given = 0.0 if sheet.layout.coin_prices else sheet.settings.rate  # such prices are not discounted
        if isinstance(given, dict):
            years, rates = np.array(sorted(given.items())).T
            return np.asarray(np.interp(self.tau, years, rates))
        return None if given is None else np.full(len(self.tau), given)

    @cached_property
    def dividends(self) -> tuple[Floats, Floats]:
        """Years from each slice's snapshot to each ex-date's open, and the amounts."""
        sheet = self.snapshots.sheet
        cash = sheet.settings.cash_dividends or {}
        days = np.array(list(cash), "datetime64[D]").view(np.int64)
        opens = sheet.sessions.opens[sheet.sessions.on_or_before(days)]
        years = (opens - self.snapshots.time[self.snapshots.snapshot_of, None]) / YEAR
        return years, np.array([*cash.values()], float)

    @cached_property
    def stated_curve(self) -> ForwardCurve:
        """The file's forwards, or else those from the spot. A rate that is not set is zero."""
        rate = np.zeros(len(self.tau)) if self.rate is None else self.rate
        return ForwardCurve(np.where(self.stated > 0, self.stated, self.forwards_from_spot(rate)), rate)

    @cached_property
    def vol_curve(self) -> ForwardCurve:
        """What vols are priced on. With no rate the spot will not serve, since it would shift the smile."""
        if self.rate is not None or not self.snapshots.sheet.settings.clean:
            return self.stated_curve
        return self.stated_curve._replace(forward=np.where(self.stated > 0, self.stated, math.nan))

    @cached_property
    def stated(self) -> Floats:
        """Each slice's forward in the file."""
        return run_medians(self.snapshots.quotes.forward, self.snapshots.slice_starts)

    def escrow(self, rate: Floats) -> Floats:
        """The present value of the cash dividends before each expiry."""
        when, cash = self.dividends
        due = (when > 0) & (when <= self.tau[:, None])
        return np.asarray((due * cash * np.exp(-rate[:, None] * when)).sum(axis=1))

    def forwards_from_spot(self, rate: Floats) -> Floats:
        """The forwards that the spot, the rate and the given dividends imply."""
        spot = self.spot[self.snapshots.snapshot_of] - self.escrow(rate)
        growth = rate - (self.snapshots.sheet.settings.dividend or 0.0)
        forward = spot * np.exp(growth * self.tau)
        return np.asarray(np.where(forward > 0, forward, math.nan))

    def implied_spot(self, curve: ForwardCurve) -> tuple[Floats, Floats]:
        """Each snapshot's forwards followed back to now, and the years to the first of them."""
        known = np.flatnonzero(curve.forward > 0)
        snapshot_of = self.snapshots.snapshot_of[known]
        starts = run_starts(snapshot_of)
        first = known[starts]
        last = known[np.append(starts, len(known))[1:] - 1]
        span = self.tau[last] - self.tau[first]
        growth = np.log(curve.forward[last] / curve.forward[first]) / np.maximum(span, NEAR_TAU)
        snapshot = snapshot_of[starts]
        growth = np.where(span > NEAR_TAU, growth, curve.rate[first]) * ~self.snapshots.on_futures[snapshot]
        spot, first_tau = np.full((2, len(self.snapshots.starts)), math.nan)
        spot[snapshot] = curve.forward[first] * np.exp(-growth * self.tau[first])
        first_tau[snapshot] = self.tau[first]
        return spot, first_tau

    def exercise_spot(self, curve: ForwardCurve) -> Floats:
        """The spot that an American option is exercised against."""
        implied, first_tau = self.implied_spot(curve)
        is_surer = (first_tau < NEAR_TAU) & (not self.snapshots.sheet.settings.has_dividends)
        return np.where(is_surer | np.isnan(self.spot), implied, self.spot)

    def carry(self, curve: ForwardCurve, spot: Floats) -> Carry:
        snapshot_of = self.snapshots.snapshot_of
        underlying = np.where(self.snapshots.on_futures[snapshot_of], curve.forward, spot[snapshot_of])
        return Carry(self.tau, underlying, curve.forward, curve.rate, *self.dividends)
