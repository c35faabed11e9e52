"""Quotes as European vols, and those among them that their neighbours show to be wrong."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fincompute.fourier.vols import black_time_values, implied_total_vols
from fincompute.market.arrays import Flags, Floats, Integers, run_starts
from fincompute.market.forwards.estimation import Forwards
from fincompute.market.quotes.snapshots import FileSnapshots

if TYPE_CHECKING:
    from fincompute.american import Vanillas

SPIKE = 0.1
"""How far, as a share, a vol must stand from both its neighbours' for an arbitrage to be put down to it."""
STEP = 0.05
"""How far, as a share, two neighbours' vols must differ for an arbitrage to show that one side is stale."""
LEAST_EXCESS = 0.3
"""An American quote gives a vol only if it exceeds its exercise value by this share of its time value."""
LAST_VOL_STEP = 3e-4
GRID_TOLERANCE = 1e-2
"""With cash dividends, the coarsest grids will do for a premium."""


class Smile(NamedTuple):
    """The quotes that are not yet dropped. Prices are in units of the discounted forward."""

    slice: Integers
    is_call: Flags
    log_moneyness: Floats
    total_vol: Floats
    time_value: Floats
    half_spread: Floats
    exercised: Flags


def european_smile(snapshots: FileSnapshots, forwards: Forwards, rows: Integers) -> tuple[Smile, Floats]:
    """These quotes as European ones on their slices' forwards, and what that adds to their prices."""
    quotes = snapshots.quotes
    carry = forwards.carry
    slices = snapshots.slice_of[rows]
    strike = quotes.strike[rows]
    is_call = quotes.is_call[rows]
    mid = snapshots.mid[rows]
    forward = carry.forward[slices]
    discount = carry.discount[slices]
    log_moneyness = np.log(strike / forward)
    unit = discount * forward
    sign = np.where(is_call, 1.0, -1.0)

    def time_value_on(level: Floats) -> Floats:
        return np.asarray((mid / discount - np.maximum(sign * (level - strike), 0)) / level)

    quoted = time_value_on(forward)
    time_value = quoted.copy()
    if "forward" in snapshots.sheet.columns:  # a row quoted against a forward of its own keeps its vol
        own = np.where(quotes.forward[rows] > 0, quotes.forward[rows], forward)
        own_vol = implied_total_vols(np.log(strike / own), time_value_on(own))
        time_value = black_time_values(log_moneyness, own_vol)
    total_vol = implied_total_vols(log_moneyness, time_value)
    half_spread = (quotes.ask[rows] - mid) / unit
    exercised = np.zeros(len(rows), bool)
    smile = Smile(slices, is_call, log_moneyness, total_vol, time_value, half_spread, exercised)
    if len(american := np.flatnonzero(forwards.american[snapshots.snapshot_of][slices])):
        options = carry.options(slices[american], strike[american], is_call[american])
        _remove_premiums(smile, options, unit[american], american)
        excess = mid - sign * (carry.spot[slices] - strike)
        smile.exercised[american] |= (excess < LEAST_EXCESS * smile.time_value * unit)[american]
    return smile, (smile.time_value - quoted) * unit


def _remove_premiums(smile: Smile, options: "Vanillas", unit: Floats, rows: Integers) -> None:
    """Give these quotes the vols at which the American pricer reproduces them, in place."""
    from fincompute.american import implied_vols  # European quotes need not wait for it

    price = smile.time_value[rows] * unit + options._replace(is_american=False).least_price
    vol = implied_vols(options, price, tolerance=GRID_TOLERANCE, last_step=LAST_VOL_STEP)
    smile.exercised[rows] = (smile.total_vol[rows] > 0) & ~(vol > 0)
    smile.total_vol[rows] = vol * np.sqrt(options.tau)
    time_value = black_time_values(smile.log_moneyness[rows], smile.total_vol[rows])
    smile.time_value[rows] = np.where(vol > 0, time_value, smile.time_value[rows])


def spikes(smile: Smile, rows: Integers) -> Integers:
    """Quotes whose vol stands apart from both neighbours', beside a butterfly that is free to buy."""
    vol = smile.total_vol[rows]
    left, middle, right = np.s_[:-2, 1:-1, 2:]
    above = vol[middle] > (1 + SPIKE) * np.maximum(vol[left], vol[right])
    below = vol[middle] < (1 - SPIKE) * np.minimum(vol[left], vol[right])
    slices = smile.slice[rows]
    apart = 1 + np.flatnonzero((above | below) & (slices[left] == slices[right]))
    if not len(apart):
        return apart
    free = _free_butterflies(smile, rows, slices, apart + np.array([[-1], [0], [1]]))
    return np.asarray(rows[apart[free.any(axis=0)]])


def stale_runs(smile: Smile, rows: Integers) -> Integers:
    """Quotes that a step in the smile, with an arbitrage across it, cuts off from the rest.

    Such steps part quotes of different ages. Each slice keeps the run with most quotes out of the money.
    """
    vol = smile.total_vol[rows]
    slices = smile.slice[rows]
    sides = 2 * slices + smile.is_call[rows]  # a step from the puts to the calls is the forward's fault
    is_step = (sides[1:] == sides[:-1]) & (np.abs(np.diff(vol)) > STEP * vol[1:])
    steps = 1 + np.flatnonzero(is_step)
    steps = steps[smile.half_spread[rows[steps]] > 0]  # between last prices, arbitrage is the rule
    if len(steps):
        free = _free_butterflies(smile, rows, sides, steps + np.array([[-1], [0]])).any(axis=0)
        steps = steps[free | _free_verticals(smile, rows[steps - 1], rows[steps])]
    if not len(steps):
        return steps
    starts = np.union1d(run_starts(slices), steps)
    out_of_the_money = smile.is_call[rows] == (smile.log_moneyness[rows] >= 0)
    weight = np.add.reduceat(out_of_the_money, starts, dtype=np.int64)
    distance = np.minimum.reduceat(np.abs(smile.log_moneyness[rows]), starts)
    stale = np.ones(len(starts), bool)
    stale[np.lexsort((distance, -weight, slices[starts]))[run_starts(slices[starts])]] = False
    return np.asarray(rows[stale.repeat(np.diff(starts, append=len(rows)))])


def torn_slices(smile: Smile, rows: Integers) -> Integers:
    """All the quotes of each slice whose puts and calls do not meet at the money, and allow an arbitrage.

    Its forward is then wrong, as when most of the pairs that gave it have a stale option in the money.
    """
    vol = smile.total_vol[rows]
    slices = smile.slice[rows]
    meetings = 1 + np.flatnonzero((slices[1:] == slices[:-1]) & np.diff(smile.is_call[rows]))
    tears = meetings[np.abs(vol[meetings] - vol[meetings - 1]) > SPIKE * vol[meetings]]
    tears = tears[smile.half_spread[rows[tears]] > 0]
    if not len(tears):
        return tears
    free = _free_butterflies(smile, rows, slices, tears + np.array([[-1], [0]])).any(axis=0)
    return np.asarray(rows[np.isin(slices, slices[tears[free]])])


class _Calls(NamedTuple):
    """Quotes as calls, by put-call parity, with their strikes in units of the forward."""

    strike: Floats
    bid: Floats
    ask: Floats


def _as_calls(smile: Smile, rows: Integers) -> _Calls:
    strike = np.exp(smile.log_moneyness[rows])
    mid = smile.time_value[rows] + np.maximum(1 - strike, 0)
    return _Calls(strike, mid - smile.half_spread[rows], mid + smile.half_spread[rows])


def _free_butterflies(smile: Smile, rows: Integers, groups: Integers, centres: Integers) -> Flags:
    """Whether each of these places in `rows` is bid above the asks of the two beside it in its group."""
    inside = centres.clip(1, len(rows) - 2)
    strike, bid, ask = _as_calls(smile, rows.take([inside - 1, inside, inside + 1], mode="clip"))
    weight = (strike[1] - strike[0]) / (strike[2] - strike[0])
    is_whole = (inside == centres) & (inside > 0) & (groups[inside - 1] == groups[inside + 1])
    return np.asarray(is_whole & (bid[1] > (1 - weight) * ask[0] + weight * ask[2]))


def _free_verticals(smile: Smile, lower: Integers, higher: Integers) -> Flags:
    """Whether the spread between each two strikes is free to buy, or sells for more than it can pay."""
    low = _as_calls(smile, lower)
    high = _as_calls(smile, higher)
    return (high.bid > low.ask) | (low.bid - high.ask > high.strike - low.strike)
