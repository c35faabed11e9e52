"""Prices whose changes are no returns: those that were filled forward, and those that a split broke."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fincompute.core.errors import InputError
from fincompute.device.jit import Array, cpu_kernel, formula
from fincompute.market.prices import PriceHistory
from fincompute.market.symbols import spelling_key
from fincompute.risk.markets.returns import STALE_DAYS

NEARBY_DAYS = 125
"""So many to each side of a day show how the stock usually moves."""
WEEK = 5
FEWEST_REPEATS = 3
MOST_REPEATS = 20
"""A price that repeats so often is stale. Fewer repeats are, only if `RAREST_RUN` says so."""
RAREST_RUN = 1e-7
"""The chance of a run, at the rate at which the stock's price stays put on nearby days."""
SMALLEST_JUMP = 1.2
LARGEST_MOVE = 10.0
"""A price that changes by more than this factor is in other units, whatever the ratio."""
MOST_LISTED = 10
CHEAP = 5.0
VOLATILE = 0.02
"""No company splits its shares to below `CHEAP`, so a volatile stock that falls there has crashed."""


class SplitKind(NamedTuple):
    ratios: tuple[float, ...]
    """New shares for each old one."""
    tolerance: float
    """How far the day's own return may take the move from that ratio."""
    highest_vol: float
    """The daily vol above which such a move is more likely a true one. Good and bad news often make 25%."""
    most_turbulence: float
    """Likewise, the vol of the week before or after, over the usual. News has a wake, unlike a split."""


_WHOLE = (2, 2.5, *range(3, 11), 12, 15, 20, 25, 30, 35, 40, 50, 60, 75, 80, 100)
SPLIT_KINDS = (
    SplitKind((5 / 4, 4 / 3), 0.02, 0.016, 2.0),
    SplitKind((3 / 2,), 0.04, 0.05, 2.5),
    SplitKind((*_WHOLE, *(1 / ratio for ratio in _WHOLE)), 0.12, 0.15, 4.0),
)
_LOG_RATIOS = np.log([ratio for kind in SPLIT_KINDS for ratio in kind.ratios])
_TOLERANCES = np.array([kind.tolerance for kind in SPLIT_KINDS for _ in kind.ratios])


class Jump(NamedTuple):
    """A move that looks like a split."""

    symbol: str
    date: np.datetime64
    change: float
    ratio: float

    def __str__(self) -> str:
        shares = f"{self.ratio:.4g} for 1" if self.ratio > 1 else f"1 for {1 / self.ratio:.4g}"
        return f"{self.symbol!r} moves by {self.change:+.0%} on {self.date}, as in a split of {shares}"


class Verdicts(NamedTuple):
    """The user's word on such moves: symbols, each for all its days or as `AAA:2024-04-03`, or `all`."""

    splits: Collection[str] = ()
    real_moves: Collection[str] = ()


def screened(history: PriceHistory, days: int, verdicts: Verdicts) -> PriceHistory:
    """With stale prices missing and splits undone. Only the last so many days are used, and so reported."""
    by_stock = np.ascontiguousarray(history.prices.T)
    first_day = max(0, len(history.dates) - days)
    has_run, jumps = _runs_and_jumps(by_stock, first_day)
    mended = {}
    repairs = []
    for stock in np.flatnonzero(has_run).tolist():
        stale = _stale_days(by_stock[stock])
        if len(used := history.dates[first_day:][stale[first_day:]]):
            mended[stock] = np.where(stale, np.nan, by_stock[stock])
            repairs.append(
                f"{history.symbols[stock]}: {len(used)} prices from {used[0]} to {used[-1]} only repeat the "
                "one before, and were taken as missing"
            )
    doubts = []
    for stock, eve, day in jumps.tolist():
        symbol = history.symbols[stock]
        date = history.dates[day]
        prices = mended.get(stock, by_stock[stock])
        verdict = (
            "real" if spelling_key(symbol) in history.adjusted else _verdict(verdicts, symbol, str(date))
        )
        if verdict == "real" or (ratio := _split_ratio(prices, eve, day)) is None:
            continue
        if verdict is None:
            doubts.append(Jump(symbol, date, prices[day] / prices[eve] - 1, ratio))
        else:
            mended[stock] = np.append(prices[:day] / ratio, prices[day:])
            repairs.append(f"{symbol}: prices before {date} were divided by {ratio:.4g}, for a split")
    if doubts:
        raise InputError(_refusal(history.source, doubts))
    if not mended:
        return history
    by_stock = by_stock.copy()
    by_stock[list(mended)] = list(mended.values())
    return replace(history, prices=by_stock.T, repairs=(*history.repairs, *repairs))


@cpu_kernel
def _runs_and_jumps(prices: Array, first_day: int) -> tuple[Array, Array]:
    """Whether each stock has a run of one price; and each jump's stock, the day of its old price and its own.

    Few stocks have either, and a loop that vectorises passes over the rest.
    """
    has_run = np.zeros(len(prices), np.bool_)
    jumps = [(0, 0, 0)]  # this one tells numba their type
    for stock in range(len(prices)):
        own = prices[stock, first_day:]
        oddities = 0
        for day in range(len(own) - 1):
            oddities += (own[day] == own[day + 1]) | (not _is_ordinary(own[day], own[day + 1]))
        eve = 0
        repeats = 0
        for day in range(1, len(own) if oddities else 0):
            if np.isnan(own[day]):
                continue
            repeats = repeats + 1 if own[day] == own[eve] else 0
            has_run[stock] |= repeats >= FEWEST_REPEATS
            if (
                day - eve <= STALE_DAYS + 1
                and not np.isnan(own[eve])
                and not _is_ordinary(own[eve], own[day])
            ):
                jumps.append((stock, first_day + eve, first_day + day))
            eve = day
    return has_run, np.array(jumps)[1:]


@formula
def _is_ordinary(before: float, after: float) -> bool:
    """No move to or from a missing price is."""
    return (before < SMALLEST_JUMP * after) & (after < SMALLEST_JUMP * before)


def _stale_days(prices: Array) -> Array:
    """A price that never moves at all, as a money fund's, is not stale."""
    stale = np.zeros(len(prices), bool)
    priced = np.flatnonzero(~np.isnan(prices))
    repeats = np.diff(prices[priced]) == 0
    edges = np.flatnonzero(np.diff(repeats, prepend=False, append=False)).reshape(-1, 2)
    for start, end in edges[np.diff(edges)[:, 0] >= FEWEST_REPEATS].tolist() if not repeats.all() else ():
        nearby = np.append(repeats[max(0, start - NEARBY_DAYS) : start], repeats[end : end + NEARBY_DAYS])
        chance = ((nearby.sum() + 1) / (len(nearby) + 2)) ** (end - start)
        if end - start >= MOST_REPEATS or chance < RAREST_RUN:
            # Prices at the very start were filled backward, from the last of them.
            stale[priced[start + 1 : end + 1] if start else priced[:end]] = True
    return stale


def _split_ratio(prices: Array, eve: int, day: int) -> float | None:
    """Of a split that would explain the move between these days. One beyond them all is taken as it is."""
    move = np.log(prices[day] / prices[eve])
    if abs(move) <= np.log(LARGEST_MOVE) and not (np.abs(move + _LOG_RATIOS) <= _TOLERANCES).any():
        return None  # as most jumps are, which spares them the study of their vols
    before = _ordinary_moves(prices[eve::-1][: NEARBY_DAYS + 1])
    after = _ordinary_moves(prices[day:][: NEARBY_DAYS + 1])
    vol = _vol(np.append(before, after)) or VOLATILE
    turbulence = max(_vol(before[:WEEK]), _vol(after[:WEEK])) / (_vol(before[WEEK:]) or vol)
    if move < 0 and prices[day] < CHEAP and vol >= VOLATILE:
        return None
    for kind in SPLIT_KINDS:
        misses = np.abs(move + np.log(kind.ratios))
        if misses.min() <= kind.tolerance and vol <= kind.highest_vol and turbulence <= kind.most_turbulence:
            return kind.ratios[int(misses.argmin())]
    return float(np.exp(-move)) if abs(move) > np.log(LARGEST_MOVE) else None


def _ordinary_moves(prices: Array) -> Array:
    moves = np.diff(np.log(prices))
    ordinary: Array = moves[np.abs(moves) < np.log(SMALLEST_JUMP)]
    return ordinary


def _vol(moves: Array) -> float:
    """0 if there are too few."""
    return float(np.sqrt(np.mean(moves**2))) if len(moves) > WEEK // 2 else 0.0


def _verdict(verdicts: Verdicts, symbol: str, date: str) -> str | None:
    """The most particular word wins."""
    for name in (spelling_key(f"{symbol}:{date}"), spelling_key(symbol), "all"):
        for verdict, named in (("split", verdicts.splits), ("real", verdicts.real_moves)):
            if name in (each if each == "all" else spelling_key(each) for each in named):
                return verdict
    return None


def _refusal(source: str, jumps: list[Jump]) -> str:
    more = f"; and {len(jumps) - MOST_LISTED} more" if len(jumps) > MOST_LISTED else ""
    symbol = jumps[0].symbol
    return (
        f"{source}: {'; '.join(map(str, jumps[:MOST_LISTED]))}{more}. Give prices that are adjusted for "
        f"splits, or set splits to {symbol} to adjust them here. If it was a true gain or loss, set "
        f"real_moves to {symbol}. Each takes several symbols, or all."
    )
