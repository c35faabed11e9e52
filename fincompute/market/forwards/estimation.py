"""The forward and the rate of every slice, and the exercise style of every snapshot."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from fincompute.fourier.vols import implied_total_vols
from fincompute.market.arrays import Flags, Floats, run_starts
from fincompute.market.forwards.carry import Carry
from fincompute.market.forwards.inputs import CarryInputs
from fincompute.market.forwards.parity import ForwardCurve, Gaps, ParityPairs, european_gaps, fit_parity
from fincompute.market.forwards.rates import PRIOR_RATE
from fincompute.market.forwards.staleness import at_the_money, checked_spot, drawn_to_the_money, stale_pairs
from fincompute.market.quotes import products
from fincompute.market.quotes.snapshots import FileSnapshots, StyleVerdict

EUROPEAN_PASSES = 4
AMERICAN_PASSES = 4
SLOPE_PASSES = 2
"""Later passes move the curve too little to change the premiums' slopes."""
AMERICAN_PAIRS = 16
"""American parity needs premiums, so it takes at most this many strikes an expiry, near the money."""
RATE_BUMP = 5e-3
FORWARD_BUMP = 2e-3
EUROPEAN_MISFIT = 0.6
"""Quotes are European if their gaps from parity are less than this share of their gaps as Americans."""
LEAST_SLOPE = 0.2
"""A floor on a pair's slope in the forward, which is a divisor, and nears zero where exercise is certain."""


class Forwards(NamedTuple):
    carry: Carry
    """A forward is NaN where nothing sound gives it."""
    spot: Floats
    american: Flags
    from_vols: Flags
    notes: dict[str, Flags]
    """Notes, each with the snapshots that it applies to."""


def find_forwards(snapshots: FileSnapshots, usable: Flags, from_vols: Flags) -> Forwards:
    """Forwards from the user's dividends, or else from the file's own column, or else from parity.

    Prices that were made from vols are European, and keep the forwards that they were made on.
    """
    inputs = CarryInputs(snapshots)
    is_priced = from_vols[snapshots.snapshot_of]
    pairs = _pairs(snapshots, usable & ~is_priced[snapshots.slice_of] if from_vols.any() else usable)
    curve = _fit_european(inputs, pairs)
    american, notes = _exercise_styles(inputs, pairs, curve)
    american &= ~from_vols
    european = ~american[snapshots.snapshot_of]
    money = at_the_money(pairs, curve, inputs.tau, european)
    if (stale := stale_pairs(pairs, curve, inputs.tau, money)).any():
        pairs = pairs.take(~stale)
        curve = _fit_european(inputs, pairs)
        money = at_the_money(pairs, curve, inputs.tau, european)
    curve = drawn_to_the_money(curve, inputs.tau, money)
    spot, spot_notes = checked_spot(inputs, pairs, curve)
    inputs = CarryInputs(snapshots, spot) if spot is not None else inputs
    notes = {note: applies & ~from_vols for note, applies in (notes | spot_notes).items()}
    if snapshots.sheet.settings.has_dividends:
        curve = ForwardCurve(inputs.forwards_from_spot(curve.rate), curve.rate)
    else:
        if american.any():
            curve = _fit_american(inputs, pairs, curve, american)
        curve, from_spot = _fill_forwards(inputs, curve)
        notes["No put-call pairs: forwards from the spot, with no dividends (set dividend)."] = from_spot
    if from_vols.any():
        curve = ForwardCurve(*np.where(is_priced, inputs.vol_curve, curve))
    missing = np.isnan(snapshots.spot)
    notes["No spot: taken from the nearest forward (set spot)."] = missing
    implied_spot, _ = inputs.implied_spot(curve)
    spot = np.where(missing, implied_spot, inputs.spot)
    return Forwards(inputs.carry(curve, inputs.exercise_spot(curve)), spot, american, from_vols, notes)


def _pairs(snapshots: FileSnapshots, usable: Flags) -> ParityPairs:
    """In sorted quotes, a pair is a put and the row after it."""
    quotes = snapshots.quotes
    rows = np.flatnonzero(usable)
    slices = snapshots.slice_of[rows]
    strike = quotes.strike[rows]
    matched = np.flatnonzero((strike[1:] == strike[:-1]) & (slices[1:] == slices[:-1]))
    put = rows[matched]
    call = rows[matched + 1]
    width = quotes.ask - quotes.bid
    spread = np.sqrt(width[call] ** 2 + width[put] ** 2) + 1e-5 * strike[matched]
    return ParityPairs(slices[matched], strike[matched], snapshots.mid[call], snapshots.mid[put], spread)


def _fit_european(inputs: CarryInputs, pairs: ParityPairs) -> ForwardCurve:
    gaps_at = partial(european_gaps, pairs, tau=inputs.tau)
    paired = np.bincount(pairs.slice, minlength=len(inputs.tau)) > 0
    rate = np.full(len(paired), PRIOR_RATE) if inputs.rate is None else inputs.rate
    fit = partial(fit_parity, gaps_at, pairs, inputs.tau, inputs.snapshots.snapshot_of)
    start = fit(ForwardCurve(np.where(paired, 0.0, math.nan), rate), free_rate=False, passes=1)
    return fit(start, free_rate=inputs.rate is None, passes=EUROPEAN_PASSES)


def _fit_american(
    inputs: CarryInputs, pairs: ParityPairs, european: ForwardCurve, chosen: Flags
) -> ForwardCurve:
    """The curve with the chosen snapshots fitted again, their premiums allowed for."""
    snapshot_of = inputs.snapshots.snapshot_of
    free_rate = inputs.rate is None
    pairs = _near_the_money(pairs.take(chosen[snapshot_of][pairs.slice]), european, inputs.tau)
    # Premiums bias a European fit's rates down. Below zero puts have no premium, so the fit would stay there.
    start = european._replace(rate=european.rate.clip(min=PRIOR_RATE)) if free_rate else european
    gaps_at = _AmericanGaps(inputs, pairs)
    fitted = fit_parity(
        gaps_at, pairs, inputs.tau, snapshot_of, start, free_rate=free_rate, passes=AMERICAN_PASSES
    )
    return ForwardCurve(*np.where(chosen[snapshot_of], fitted, european))


def _near_the_money(pairs: ParityPairs, curve: ForwardCurve, tau: Floats) -> ParityPairs:
    """An even sample of each slice's pairs, within one standard deviation of the one nearest the money."""
    deviations = np.abs(np.log(pairs.strike / curve.forward[pairs.slice])) / _otm_vols(pairs, curve, tau, 0.0)
    nearest = np.full(len(tau), math.inf)
    np.fmin.at(nearest, pairs.slice, deviations)
    pairs = pairs.take(deviations < nearest[pairs.slice] + 1)
    rank = np.arange(len(pairs.slice)) - np.searchsorted(pairs.slice, pairs.slice)
    return pairs.take(rank % np.ceil(np.bincount(pairs.slice) / AMERICAN_PAIRS)[pairs.slice] == 0)


def _otm_vols(pairs: ParityPairs, curve: ForwardCurve, tau: Floats, premium: Floats | float) -> Floats:
    """The total vol of each pair's out-of-the-money option, less its premium."""
    forward = curve.forward[pairs.slice]
    price = np.where(pairs.strike > forward, pairs.call, pairs.put) - premium
    time_value = price * np.exp(curve.rate * tau)[pairs.slice] / forward
    return implied_total_vols(np.log(pairs.strike / forward), time_value)


class _AmericanGaps:
    """Parity gaps net of premiums. Both options of a pair take the vol of the one out of the money.

    Cash dividends count as a yield here. Where they are known, parity serves only to tell the exercise style.
    """

    def __init__(self, inputs: CarryInputs, pairs: ParityPairs) -> None:
        self.inputs = inputs
        self.pairs = pairs
        self.vol = self.call_premium = self.put_premium = np.zeros(len(pairs.slice))
        self.slopes: list[tuple[Floats, Floats]] = []

    def __call__(self, curve: ForwardCurve) -> Gaps:
        gap = self.gap(curve)
        if len(self.slopes) < SLOPE_PASSES:
            self.slopes.append(self._slopes(curve))
        in_forward, in_rate = self.slopes[-1]
        _, by_forward, by_rate = european_gaps(self.pairs, curve, self.inputs.tau)
        return Gaps(gap, np.fmax(by_forward + in_forward, LEAST_SLOPE), by_rate + in_rate)

    def gap(self, curve: ForwardCurve) -> Floats:
        """The vols are found with the premiums of the call before."""
        pairs = self.pairs
        tau = self.inputs.tau
        otm_premium = np.where(pairs.strike > curve.forward[pairs.slice], self.call_premium, self.put_premium)
        self.vol = _otm_vols(pairs, curve, tau, otm_premium) / np.sqrt(tau[pairs.slice])
        spot = self.inputs.exercise_spot(curve)
        self.call_premium, self.put_premium = self._premiums(curve, spot, self.vol)
        return np.asarray(european_gaps(pairs, curve, tau).gap - (self.call_premium - self.put_premium))

    def _slopes(self, curve: ForwardCurve) -> tuple[Floats, Floats]:
        """Of the call's premium less the put's. At their mean vol, a slice's options share a boundary."""
        slices = self.pairs.slice
        has_vol = self.vol > 0
        total = np.bincount(slices, np.where(has_vol, self.vol, 0.0))
        vol = (total / np.bincount(slices, has_vol).clip(min=1))[slices]
        spot = self.inputs.exercise_spot(curve)
        bump = FORWARD_BUMP * curve.forward * np.sqrt(self.inputs.tau)
        net = np.subtract(*self._premiums(curve, spot, vol))
        at_forward = np.subtract(*self._premiums(curve._replace(forward=curve.forward + bump), spot, vol))
        at_rate = np.subtract(*self._premiums(curve._replace(rate=curve.rate + RATE_BUMP), spot, vol))
        return (at_forward - net) / bump[slices], (at_rate - net) / RATE_BUMP

    def _premiums(self, curve: ForwardCurve, spot: Floats, vol: Floats) -> Floats:
        """A row for the calls, and one for the puts. A pair that has no vol has no premiums."""
        from fincompute.american import premiums  # European quotes need not wait for it

        slices = np.tile(self.pairs.slice, 2)
        is_call = np.repeat([True, False], len(vol))
        options = self.inputs.carry(curve, spot).options(slices, np.tile(self.pairs.strike, 2), is_call)
        return np.nan_to_num(premiums(options.with_cash_as_yield(), np.tile(vol, 2))).reshape(2, -1)


def _exercise_styles(
    inputs: CarryInputs, pairs: ParityPairs, european: ForwardCurve
) -> tuple[Flags, dict[str, Flags]]:
    """Which snapshots are American: by the setting, the file, the symbol, or else the quotes themselves."""
    snapshots = inputs.snapshots
    sheet = snapshots.sheet
    if given := sheet.settings.exercise or sheet.layout.exercise:
        return np.full(len(snapshots.starts), given == "american"), {}
    american, unknown = _stated_styles(snapshots)
    verdicts = snapshots.verdicts
    if verdicts is None:
        verdicts = _judge_styles(inputs, pairs, european, unknown)
    european_symbols = [symbol for symbol, verdict in verdicts.items() if verdict.is_european]
    american &= ~(unknown & np.isin(snapshots.symbol, european_symbols))
    return american, {
        "No exercise style: taken as American (set exercise).": unknown & american,
        "No exercise style: European, by put-call parity (set exercise).": unknown & ~american,
    }


def _stated_styles(snapshots: FileSnapshots) -> tuple[Flags, Flags]:
    """The snapshots that are American unless their quotes say otherwise, and those whose quotes may."""
    stated = snapshots.quotes.american[snapshots.starts]
    european = snapshots.quotes.european[snapshots.starts] | snapshots.is_one_of(products.EUROPEAN)
    return stated | ~european, ~stated & ~european


def style_verdicts(snapshots: FileSnapshots, usable: Flags, from_vols: Flags) -> dict[int, StyleVerdict]:
    """What these snapshots alone say of the symbols whose exercise style is not known."""
    inputs = CarryInputs(snapshots)
    pairs = _pairs(snapshots, usable & ~from_vols[snapshots.snapshot_of][snapshots.slice_of])
    return _judge_styles(inputs, pairs, _fit_european(inputs, pairs), _stated_styles(snapshots)[1])


def _judge_styles(
    inputs: CarryInputs, pairs: ParityPairs, european: ForwardCurve, unknown: Flags
) -> dict[int, StyleVerdict]:
    """Each symbol is judged by its fullest snapshot, or the first of several."""
    snapshots = inputs.snapshots
    counts = np.bincount(snapshots.snapshot_of[pairs.slice], minlength=len(unknown)) * unknown
    if not counts.any():
        return {}
    fullest = np.lexsort((-counts, snapshots.symbol))[run_starts(snapshots.symbol)]
    tried = np.zeros(len(unknown), bool)
    tried[fullest] = counts[fullest] > 0
    looks_european = _look_european(inputs, pairs, european, tried)
    return {
        int(snapshots.symbol[at]): StyleVerdict(int(counts[at]), bool(looks_european[at]))
        for at in np.flatnonzero(tried)
    }


def _look_european(inputs: CarryInputs, pairs: ParityPairs, european: ForwardCurve, tried: Flags) -> Flags:
    """Whether parity holds far better without premiums than with them."""
    snapshot_of = inputs.snapshots.snapshot_of
    pairs = pairs.take(tried[snapshot_of][pairs.slice])
    curve = _fit_american(inputs, pairs, european, tried)
    american_gaps = _AmericanGaps(inputs, pairs)
    american_gaps.gap(curve)  # finds the premiums, which the next call takes off the prices
    as_european, as_american = (
        np.bincount(snapshot_of[pairs.slice], np.fmin(np.abs(gap) / pairs.spread, 1.0), len(tried))
        for gap in (european_gaps(pairs, european, inputs.tau).gap, american_gaps.gap(curve))
    )
    return as_european < EUROPEAN_MISFIT * as_american


def _fill_forwards(inputs: CarryInputs, parity: ForwardCurve) -> tuple[ForwardCurve, Flags]:
    """Prefer the file's own forwards, interpolate missing ones, and in a snapshot with none use the spot.

    Returns the curve, and the snapshots that used the spot.
    """
    snapshots = inputs.snapshots
    snapshot_of = snapshots.snapshot_of

    def any_slice(slices: Flags) -> Flags:
        return np.logical_or.reduceat(slices, run_starts(snapshot_of))

    stated = inputs.stated
    rate_is_known = any_slice(parity.forward > 0)[snapshot_of] | (inputs.rate is not None)
    forward = np.where((stated > 0) & rate_is_known, stated, parity.forward)
    known = forward > 0
    lacking = any_slice((snapshots.tau > 0) & ~known) & ~snapshots.on_futures
    for snapshot in np.flatnonzero(lacking & any_slice(known)):
        slices = np.arange(*np.searchsorted(snapshot_of, [snapshot, snapshot + 1]))
        have = slices[known[slices]]
        need = slices[~known[slices]]
        between = np.interp(inputs.tau[need], inputs.tau[have], np.log(forward[have]), math.nan, math.nan)
        forward[need] = np.exp(between)
    from_spot = lacking & ~any_slice(known) & (inputs.rate is not None)
    forward = np.where(from_spot[snapshot_of], inputs.forwards_from_spot(parity.rate), forward)
    return ForwardCurve(forward, parity.rate), from_spot
