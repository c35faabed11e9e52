"""The forward and the rate of every slice, and the exercise style of every snapshot."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fincompute.market import products
from fincompute.market.american import Carry, exercise_premiums
from fincompute.market.black import total_vols
from fincompute.market.parity import PRIOR_RATE, Curve, Gaps, Pairs, european_gaps, fit_parity
from fincompute.market.quotes import Flags, Floats
from fincompute.market.sessions import YEAR
from fincompute.market.snapshots import Snapshots, starts_of, typical

EUROPEAN_PASSES, AMERICAN_PASSES = 4, 6
PARITY_STEPS, SLOPE_STEPS = 64, 16
AMERICAN_PAIRS = 16
"""American parity needs lattices, so it takes this many strikes an expiry, within a deviation of the money."""
RATE_BUMP, FORWARD_BUMP = 5e-3, 2e-3
LEAST_SLOPE = 0.2
"""A pair with one option all but exercised hardly moves with the forward, and must not be divided by that."""
NEAR_TAU = 15 / 365
"""A forward this near gives a spot that is in step with the quotes, as the file's own may not be."""


class Forwards(NamedTuple):
    carry: Carry
    """A forward is NaN where nothing sound gives it."""
    spot: Floats
    american: Flags
    notes: list[tuple[Flags, str]]
    """Notes, each with the snapshots that it applies to."""


@dataclass(frozen=True)
class Terms:
    """What is known of each slice before parity is asked."""

    snapshots: Snapshots

    @cached_property
    def tau(self) -> Floats:
        return np.maximum(self.snapshots.tau, 1 / YEAR)

    @cached_property
    def rate(self) -> Floats | None:
        given = self.snapshots.sheet.settings.rate
        if isinstance(given, dict):
            return np.asarray(np.interp(self.tau, *np.array(sorted(given.items())).T))
        return None if given is None else np.full(len(self.tau), given)

    @cached_property
    def dividends(self) -> tuple[Floats, Floats]:
        """Years from each slice's snapshot to each ex-date's open, and the amounts."""
        sheet, cash = self.snapshots.sheet, self.snapshots.sheet.settings.cash_dividends or {}
        days = np.array(list(cash), "datetime64[D]").view(np.int64)
        opens = sheet.sessions.opens[sheet.sessions.on_or_before(days)]
        return (opens - self.snapshots.time[self.snapshots.owner, None]) / YEAR, np.array(
            [*cash.values()], float
        )

    def carried(self, rate: Floats) -> Floats:
        """The forwards that the file's spot, the rate and the given dividends imply."""
        when, cash = self.dividends
        due = (when > 0) & (when <= self.tau[:, None])
        spot = self.snapshots.spot[self.snapshots.owner] - (due * cash * np.exp(-rate[:, None] * when)).sum(
            axis=1
        )
        growth = rate - (self.snapshots.sheet.settings.dividend or 0.0)
        forward = spot * np.exp(growth * self.tau)
        return np.asarray(np.where(forward > 0, forward, math.nan))

    def implied_spot(self, curve: Curve) -> tuple[Floats, Floats]:
        """Each snapshot's forwards followed back to now, and the years to the first of them."""
        known = np.flatnonzero(curve.forward > 0)
        owner = self.snapshots.owner[known]
        starts = starts_of(owner)
        first, last = known[starts], known[np.append(starts, len(known))[1:] - 1]
        span = self.tau[last] - self.tau[first]
        growth = np.log(curve.forward[last] / curve.forward[first]) / np.maximum(span, NEAR_TAU)
        growth = (
            np.where(span > NEAR_TAU, growth, curve.rate[first]) * ~self.snapshots.on_futures[owner[starts]]
        )
        spot, lead = np.full((2, len(self.snapshots.starts)), math.nan)
        spot[owner[starts]], lead[owner[starts]] = (
            curve.forward[first] * np.exp(-growth * self.tau[first]),
            self.tau[first],
        )
        return spot, lead

    def exercise_spot(self, curve: Curve) -> Floats:
        implied, lead = self.implied_spot(curve)
        return np.where((lead < NEAR_TAU) | np.isnan(self.snapshots.spot), implied, self.snapshots.spot)

    def carry(self, curve: Curve, spot: Floats) -> Carry:
        settings, owner = self.snapshots.sheet.settings, self.snapshots.owner
        if settings.has_dividends:
            growth = curve.rate - (settings.dividend or 0.0)
        else:
            growth = np.log(curve.forward / spot[owner]) / self.tau
        growth = np.where(self.snapshots.on_futures[owner], 0.0, growth)
        return Carry(self.tau, spot[owner], curve.forward, curve.rate, growth, *self.dividends)


def find_forwards(snapshots: Snapshots, usable: Flags) -> Forwards:
    """Forwards from the user's dividends, or else from the file's own column, or else from parity."""
    terms, settings, owner = Terms(snapshots), snapshots.sheet.settings, snapshots.owner
    pairs = _pairs(snapshots, usable)
    paired = np.bincount(pairs.of, minlength=len(owner)) > 0
    solver = _Solver(terms, pairs, paired)
    curve = solver.european()
    american, notes = _exercise_styles(solver, curve)
    if settings.has_dividends:
        curve = Curve(terms.carried(curve.rate), curve.rate)
    else:
        if american.any():
            curve = solver.american(curve, american)
        stated = typical(snapshots.quotes.forward, snapshots.slice_starts)
        curve = _fill(Curve(np.where(stated > 0, stated, curve.forward), curve.rate), solver, notes)
    missing = np.isnan(snapshots.spot)
    notes.append((missing, "No spot: taken from the nearest forward (set spot)."))
    spot = np.where(missing, terms.implied_spot(curve)[0], snapshots.spot)
    return Forwards(terms.carry(curve, terms.exercise_spot(curve)), spot, american, notes)


def _pairs(snapshots: Snapshots, usable: Flags) -> Pairs:
    quotes, rows = snapshots.quotes, np.flatnonzero(usable)
    of, strike = snapshots.slice_of[rows], quotes.strike[rows]
    matched = np.flatnonzero((strike[1:] == strike[:-1]) & (of[1:] == of[:-1]))
    put, call = rows[matched], rows[matched + 1]
    width = quotes.ask - quotes.bid
    spread = np.sqrt(width[call] ** 2 + width[put] ** 2) + 1e-5 * strike[matched]
    return Pairs(of[matched], strike[matched], snapshots.mid[call], snapshots.mid[put], spread)


def _some(pairs: Pairs, chosen: Flags) -> Pairs:
    return Pairs._make(column[chosen] for column in pairs)


@dataclass(frozen=True)
class _Solver:
    terms: Terms
    pairs: Pairs
    paired: Flags

    @cached_property
    def fixed_rate(self) -> Floats | None:
        if self.terms.rate is None and self.terms.snapshots.sheet.layout.coin_prices:
            return np.zeros(len(self.paired))
        return self.terms.rate

    def european(self) -> Curve:
        tau, pairs = self.terms.tau, self.pairs
        rate = np.full(len(tau), PRIOR_RATE) if self.fixed_rate is None else self.fixed_rate
        start = Curve(np.where(self.paired, 0.0, math.nan), rate)
        gaps_at = partial(european_gaps, pairs, tau=tau)
        return self._fit(gaps_at, pairs, self._fit(gaps_at, pairs, start, 1, False), EUROPEAN_PASSES)

    def american(self, european: Curve, chosen: Flags) -> Curve:
        """The curve with the chosen snapshots fitted again, their premiums allowed for."""
        slices = chosen[self.terms.snapshots.owner]
        pairs = self._near_the_money(_some(self.pairs, slices[self.pairs.of]), european)
        start = european._replace(
            rate=european.rate.clip(min=PRIOR_RATE) if self.fixed_rate is None else european.rate
        )
        fitted = self._fit(_AmericanGaps(self.terms, pairs), pairs, start, AMERICAN_PASSES)
        return Curve(*np.where(slices, fitted, european))

    def _fit(
        self,
        gaps_at: "partial[Gaps] | _AmericanGaps",
        pairs: Pairs,
        start: Curve,
        passes: int,
        free: bool = True,
    ) -> Curve:
        free_rate = free and self.fixed_rate is None
        forward, rate = fit_parity(
            gaps_at,
            pairs,
            start,
            self.terms.tau,
            self.terms.snapshots.owner,
            free_rate=free_rate,
            passes=passes,
        )
        return Curve(np.where(forward > 0, forward, math.nan), rate)

    def _near_the_money(self, pairs: Pairs, curve: Curve) -> Pairs:
        vol = _outer_vols(pairs, curve, self.terms.tau, 0.0)
        distance = np.nan_to_num(np.abs(np.log(pairs.strike / curve.forward[pairs.of])) / vol, nan=math.inf)
        nearest = np.full(len(self.paired), math.inf)
        np.minimum.at(nearest, pairs.of, distance)
        pairs = _some(pairs, distance < nearest[pairs.of] + 1)
        rank = np.arange(len(pairs.of)) - np.searchsorted(pairs.of, pairs.of)
        return _some(pairs, rank % -(-np.bincount(pairs.of) // AMERICAN_PAIRS)[pairs.of] == 0)


def _outer_vols(pairs: Pairs, curve: Curve, tau: Floats, premium: Floats | float) -> Floats:
    """The total vol of each pair's out-of-the-money option, less its premium."""
    forward = curve.forward[pairs.of]
    price = np.where(pairs.strike > forward, pairs.call, pairs.put) - premium
    return total_vols(np.log(pairs.strike / forward), price * np.exp(curve.rate * tau)[pairs.of] / forward)


class _AmericanGaps:
    """Parity gaps net of premiums. Both options of a pair take the vol of the one out of the money."""

    def __init__(self, terms: Terms, pairs: Pairs) -> None:
        self.terms, self.pairs = terms, pairs
        self.premiums = np.zeros((2, len(pairs.of)))

    def __call__(self, curve: Curve) -> Gaps:
        pairs, tau, spot = self.pairs, self.terms.tau, self.terms.exercise_spot(curve)
        outer = np.where(pairs.strike > curve.forward[pairs.of], self.premiums[0], self.premiums[1])
        vol = _outer_vols(pairs, curve, tau, outer)

        def premiums(moved: Curve, steps: int) -> Floats:
            price = partial(exercise_premiums, self.terms.carry(moved, spot), pairs.of, pairs.strike)
            return np.array([price(np.full(len(vol), is_call), vol, steps) for is_call in (True, False)])

        self.premiums = premiums(curve, PARITY_STEPS)
        bump = FORWARD_BUMP * curve.forward * np.sqrt(tau)
        moves = (curve, Curve(curve.forward + bump, curve.rate), Curve(curve.forward, curve.rate + RATE_BUMP))
        net, at_forward, at_rate = (np.subtract(*premiums(moved, SLOPE_STEPS)) for moved in moves)
        gap, by_forward, by_rate = european_gaps(pairs, curve, tau)
        return Gaps(
            gap - np.subtract(*self.premiums),
            np.fmax(by_forward + (at_forward - net) / bump[pairs.of], LEAST_SLOPE),
            by_rate + (at_rate - net) / RATE_BUMP,
        )


def _exercise_styles(solver: _Solver, european: Curve) -> tuple[Flags, list[tuple[Flags, str]]]:
    """Which snapshots are American: by the setting, the file, the symbol, or else the quotes themselves."""
    snapshots = solver.terms.snapshots
    sheet = snapshots.sheet
    if given := sheet.settings.exercise or sheet.layout.exercise:
        return np.full(len(snapshots.starts), given == "american"), []
    styles = sheet.text("exercise")
    rows = np.searchsorted(sheet.table.lines, snapshots.quotes.line[snapshots.starts])
    letter = np.array([style[:1].upper() for style in styles.values])[styles.codes[rows]]
    listed = snapshots.is_one_of(products.EUROPEAN) & (letter != "A")
    american, unknown = ~listed & (letter != "E"), ~listed & ~np.isin(letter, ("A", "E"))
    tried = np.zeros(len(american), bool)
    counts = np.bincount(snapshots.owner[solver.pairs.of], minlength=len(american)) * unknown
    fullest = np.lexsort((-counts, snapshots.symbol))[starts_of(snapshots.symbol)]
    tried[fullest] = counts[fullest] > 0
    if tried.any():
        american &= ~(
            unknown & np.isin(snapshots.symbol, snapshots.symbol[_look_european(solver, european, tried)])
        )
    return american, [
        (unknown & american, "No exercise style: taken as American (set exercise)."),
        (unknown & ~american, "No exercise style: European, by put-call parity (set exercise)."),
    ]


def _look_european(solver: _Solver, european: Curve, tried: Flags) -> Flags:
    """Whether parity holds far better without premiums than with them."""
    terms, owner = solver.terms, solver.terms.snapshots.owner
    pairs = _some(solver.pairs, tried[owner[solver.pairs.of]])
    curve, american_gaps = replace(solver, pairs=pairs).american(european, tried), _AmericanGaps(terms, pairs)
    american_gaps(curve)  # the second call knows the premiums, and so the vols
    plain, net = (
        np.bincount(owner[pairs.of], np.fmin(np.abs(gaps.gap) / pairs.spread, 1.0), len(tried))
        for gaps in (european_gaps(pairs, european, terms.tau), american_gaps(curve))
    )
    return plain < 0.6 * net


def _fill(curve: Curve, solver: _Solver, notes: list[tuple[Flags, str]]) -> Curve:
    """Forwards for expiries that have no pair, from their neighbours or from the spot and a given rate."""
    terms, snapshots = solver.terms, solver.terms.snapshots
    forward, owner, count = curve.forward.copy(), snapshots.owner, len(snapshots.starts)
    if solver.fixed_rate is None:  # without a pair, nothing speaks of the rate
        forward[np.bincount(owner, solver.paired, count)[owner] == 0] = math.nan
    known, live = forward > 0, snapshots.tau > 0
    lacking = (np.bincount(owner, live & ~known, count) > 0) & ~snapshots.on_futures
    bounds = np.searchsorted(owner, np.arange(count + 1))
    for snapshot in np.flatnonzero(lacking & (np.bincount(owner, known, count) > 0)):
        slices = np.arange(bounds[snapshot], bounds[snapshot + 1])
        have, need = slices[known[slices]], slices[~known[slices] & live[slices]]
        need = need[(need > have[0]) & (need < have[-1])]
        forward[need] = np.exp(np.interp(terms.tau[need], terms.tau[have], np.log(forward[have])))
    if terms.rate is not None:
        bare = lacking & (np.bincount(owner, known, count) == 0)
        forward = np.where(bare[owner], terms.carried(terms.rate), forward)
        notes.append((bare, "No put-call pairs: forwards from the spot, with no dividends (set dividend)."))
    return Curve(forward, curve.rate)
