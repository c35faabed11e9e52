"""Contracts that a snapshot quotes more than once."""

import math
from typing import NamedTuple

import numpy as np

from fincompute.device.jit import cpu_kernel
from fincompute.market.arrays import Flags, Floats, Integers, run_starts
from fincompute.market.quotes.snapshots import FileSnapshots

MOST_CONFLICTS = 0.25
"""If more than this share of an expiry's contracts conflict, none of its quotes is believed."""


class Duplicates(NamedTuple):
    """One entry a quote."""

    spare: Flags
    """All but the tightest sound quote of each contract, so that the order of the rows does not matter."""
    conflicting: Flags
    """One quote's bid is above another's ask, so they are not of one option at one time."""


def find_duplicates(snapshots: FileSnapshots) -> Duplicates:
    quotes = snapshots.quotes
    starts = run_starts(snapshots.slice_of, quotes.strike, quotes.is_call)
    if len(starts) == len(quotes.bid):
        return Duplicates(*np.zeros((2, len(starts)), bool))
    bounds = np.append(starts, len(quotes.bid))
    spare, best_bid, best_ask = _compare(bounds, quotes.bid, quotes.ask, quotes.adjusted)
    conflicts = best_bid > best_ask
    slices = snapshots.slice_of[starts]
    spoilt = np.bincount(slices, conflicts) > MOST_CONFLICTS * np.bincount(slices, best_bid > 0)
    return Duplicates(spare, conflicting=(conflicts | spoilt[slices]).repeat(np.diff(bounds)))


@cpu_kernel
def _compare(bounds: Integers, bid: Floats, ask: Floats, adjusted: Flags) -> tuple[Flags, Floats, Floats]:
    """The spare quotes, and each contract's best sound bid and ask. Of equal quotes, the first is kept."""
    spare = np.ones(len(bid), np.bool_)
    best_bid = np.zeros(len(bounds) - 1)
    best_ask = np.full(len(bounds) - 1, math.inf)
    for contract in range(len(bounds) - 1):
        tightest = (True, math.inf, math.inf, math.inf, bounds[contract])
        for row in range(bounds[contract], bounds[contract + 1]):
            spread = math.inf
            if 0 < bid[row] <= ask[row] and not adjusted[row]:
                spread = ask[row] - bid[row]
                best_bid[contract] = max(best_bid[contract], bid[row])
                best_ask[contract] = min(best_ask[contract], ask[row])
            rank = (adjusted[row], spread, bid[row], ask[row], row)
            if rank < tightest:
                tightest = rank
        spare[tightest[-1]] = False
    return spare, best_bid, best_ask
