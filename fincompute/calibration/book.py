"""Many snapshots' quotes, reduced to what the loss needs: a target and a weight at each point of a grid."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fincompute.calibration.settings import Loss
from fincompute.device.jit import Array
from fincompute.fourier.grid import Grid, arrange
from fincompute.fourier.vols import implied_total_vols
from fincompute.market import Chain

SMALLEST_VALUE = 1e-7
"""Below this share of the forward, a time value is too near the pricer's error to have a vol of its own."""


class Quotes(NamedTuple):
    """Snapshots laid end to end, with one entry a quote."""

    snapshot: Array
    tau: Array
    strike: Array
    is_call: Array
    bid: Array
    ask: Array
    forward: Array
    discount: Array
    log_moneyness: Array
    time_value: Array
    """Of the mid, over the discounted forward."""
    vol: Array
    """Of the mid; NaN outside the no-arbitrage bounds."""


class Book(NamedTuple):
    """A snapshot's squared loss is its `remainder` plus the sum of (weight * (model - target))^2."""

    grid: Grid
    first_slice: Array
    """Snapshot s has the slices from `first_slice[s]` up to `first_slice[s + 1]`."""
    target: Array
    weight: Array
    remainder: Array
    """What no model can fit: the disagreement of quotes, such as a call and its put, at one point."""
    in_vols: bool
    """Whether the targets are total vols, not time values."""


def fault_of(chain: Chain) -> tuple[str, str] | None:
    """The status and reason of a snapshot that must not be priced at all."""
    if chain.status != "ok":
        return chain.status, chain.reason
    if not len(chain):
        return "too_few_quotes", "the snapshot has no quotes"
    for name in ("tau", "strike", "forward", "discount", "bid", "ask"):
        column, is_price = getattr(chain, name), name in ("bid", "ask")
        least, most = column.min(), column.max()
        if not ((least >= 0 if is_price else least > 0) and most < np.inf):
            culprit = least if most < np.inf else most
            return "invalid_quotes", f"a quote's {name} is {culprit:g}; cleaning drops such rows"
    return None


def gather(chains: Sequence[Chain]) -> Quotes:
    snapshot = np.repeat(np.arange(len(chains)), [len(chain) for chain in chains])
    tau, strike, is_call, bid, ask, forward, discount = (
        np.concatenate([np.empty(0, kind), *(getattr(chain, name) for chain in chains)])
        for name, kind in zip(
            Quotes._fields[1:8], (float, float, bool, float, float, float, float), strict=True
        )
    )
    moneyness = strike / forward
    intrinsic = np.maximum(np.where(is_call, 1 - moneyness, moneyness - 1), 0)
    time_value = (bid + ask) / (2 * discount * forward) - intrinsic
    log_moneyness = np.log(moneyness)
    vol = resolved_vols(log_moneyness, np.where(time_value > 0, time_value, np.nan), tau)
    return Quotes(snapshot, tau, strike, is_call, bid, ask, forward, discount, log_moneyness, time_value, vol)


def resolved_vols(log_moneyness: Array, time_value: Array, tau: Array) -> Array:
    return implied_total_vols(log_moneyness, np.maximum(time_value, SMALLEST_VALUE)) / np.sqrt(tau)


def build_book(quotes: Quotes, snapshots: int, loss: Loss) -> tuple[Book, Array]:
    """The book, and each quote's point in it. Every snapshot must have a quote."""
    grid, point = arrange(quotes.tau, quotes.log_moneyness, quotes.snapshot)
    first_quote = np.searchsorted(quotes.snapshot, np.arange(snapshots))
    if loss == "vol":
        has_vol = np.isfinite(quotes.vol)
        share, unit_squared = has_vol.astype(float), 1 / quotes.tau
        target = np.where(has_vol, quotes.vol * np.sqrt(quotes.tau), 0.0)
    else:
        share, unit_squared = 1 / _spreads(quotes, first_quote), (quotes.discount * quotes.forward) ** 2
        target = quotes.time_value
    total_share = np.add.reduceat(share, first_quote)[quotes.snapshot]
    weight = np.divide(share * unit_squared, total_share, out=np.zeros_like(share), where=share > 0)

    point_weight = np.bincount(point, weight)
    point_target = np.bincount(point, weight * target) / np.where(point_weight > 0, point_weight, 1)
    remainder = np.add.reduceat(weight * (target - point_target[point]) ** 2, first_quote)
    first_point = np.append(np.minimum.reduceat(point, first_quote), len(point_weight))
    first_slice = np.searchsorted(grid.edges, first_point)
    return Book(grid, first_slice, point_target, np.sqrt(point_weight), remainder, loss == "vol"), point


def informative_points(book: Book) -> Array:
    """How many distinct strikes and expiries count towards each snapshot's loss."""
    return np.add.reduceat(book.weight > 0, book.grid.edges[book.first_slice[:-1]], dtype=np.int64)


def _spreads(quotes: Quotes, first_quote: Array) -> Array:
    """A locked or crossed quote takes its snapshot's tightest true spread, not an infinite weight."""
    spread = quotes.ask - quotes.bid
    tightest = np.minimum.reduceat(np.where(spread > 0, spread, np.inf), first_quote)
    return np.maximum(spread, np.where(tightest < np.inf, tightest, 1.0)[quotes.snapshot])  # type: ignore[no-any-return]
