"""A cleaned file's chains, each with its status, and the table of the rows that they leave out."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fincompute.market.arrays import Integers
from fincompute.market.chains.chain import Chain
from fincompute.market.chains.cleaning import KEPT, LAST_MINUTES, Cleaned, Drop
from fincompute.market.chains.duplicates import MOST_CONFLICTS
from fincompute.market.quotes.reader import QuoteRows
from fincompute.market.quotes.snapshots import FileSnapshots
from fincompute.market.sessions import YEAR
from fincompute.market.settings import USUAL_WINGS, ReadSettings
from fincompute.market.tables.cells import format_utc

FEWEST_QUOTES = 5
FEWEST_BIDS = 0.2
"""The share of live contracts that must have a bid. While a market is open, all those in the money do."""
MOST_ARBITRAGE = 0.25
DROP_NOTES = {
    Drop.conflicting: "Some contracts have several rows whose prices conflict: they are left out.",
    Drop.stale: "Some quotes are stale, since they allow arbitrage against the rest: they are left out.",
}
CHECK_UNITS = "Check the units of its vols, and that its strikes are in money or their column is 'moneyness'."
REASONS = [reason.name for reason in Drop]


class CleanedFile(NamedTuple):
    snapshots: FileSnapshots
    cleaned: Cleaned
    unreadable: QuoteRows


def to_chains(file: CleanedFile) -> Iterator[Chain]:
    snapshots = file.snapshots
    sheet = snapshots.sheet
    drop, _, _, forwards, vol_notes = file.cleaned
    notes_by_snapshot = vol_notes | forwards.notes
    kept = _columns_by_snapshot(file, np.flatnonzero(drop == KEPT))
    spare_rows = _set_aside(file)
    spare = _columns_by_snapshot(file, spare_rows)
    in_wing = np.split(drop[spare_rows] == Drop.wing.value, spare_rows.searchsorted(snapshots.starts[1:]))
    # The number of quotes, with a row a snapshot and a column a reason.
    cell = snapshots.snapshot_of[snapshots.slice_of] * len(Drop) + drop
    counts = np.bincount(cell, minlength=len(snapshots.starts) * len(Drop)).reshape(-1, len(Drop))
    # A row that cannot be read may belong to any snapshot, so it is counted in the file's first.
    unread = sorted([*file.unreadable.line.tolist(), *sheet.table.ragged])
    counts[0, Drop.unreadable] = len(unread)
    time = snapshots.time.view("M8[s]").astype("M8[ns]")
    stamp = snapshots.stamp.view("M8[s]").astype("M8[ns]")
    for index, count in enumerate(counts.tolist()):
        notes = [*sheet.notes, *(note for note, applies in notes_by_snapshot.items() if applies[index])]
        if snapshots.time[index] != snapshots.stamp[index]:
            when = format_utc(time[index])
            notes.append(f"Stamped while {sheet.sessions.name} was closed: valued at {when} (set exchange).")
        elif snapshots.in_extended_hours[index]:
            notes.append("Stamped in extended hours: valued at its stamp, not at the close (set quote_time).")
        notes += [note for reason, note in DROP_NOTES.items() if count[reason]]
        if count[Drop.unreadable]:
            first = unread[0]
            notes.append(f"{len(unread)} rows of {sheet.source} cannot be read, the first on line {first}.")
        chain = Chain(
            symbol=snapshots.symbols[snapshots.symbol[index]],
            time=time[index],
            spot=float(forwards.spot[index]),
            **kept(index),
            dropped={reason: many for reason, many in zip(REASONS[1:], count[1:], strict=True) if many},
            notes=tuple(notes),
            source=sheet.source,
            fingerprint=snapshots.fingerprints[index],
            stamp=stamp[index],
            exchange=sheet.sessions.name,
        )
        if len(in_wing[index]):
            chain.set_aside(spare(index), in_wing[index])
        yield _with_status(chain, count, sheet.settings, bool(forwards.from_vols[index]))


def _set_aside(file: CleanedFile) -> Integers:
    """The rows that only the defaults for `min_days` and `wings` leave out, short of their last minutes.

    Wings count only among American quotes: a stock lists few strikes, and a book may hold any of them.
    """
    snapshots = file.snapshots
    settings = snapshots.sheet.settings
    drop = file.cleaned.drop
    is_spare = (drop == Drop.near_expiry.value) & (settings.min_days is None)
    if settings.wings == USUAL_WINGS and (american := file.cleaned.forwards.american).any():
        is_wanted = american[snapshots.snapshot_of] & (snapshots.tau * 365 >= (settings.min_days or 0))
        is_spare |= (drop == Drop.wing.value) & is_wanted[snapshots.slice_of]
    rows = np.flatnonzero(is_spare)
    return np.asarray(rows[snapshots.tau[snapshots.slice_of[rows]] * YEAR >= 60 * LAST_MINUTES])


def _columns_by_snapshot(file: CleanedFile, rows: Integers) -> Callable[[int], dict[str, Any]]:
    """It gives one snapshot's part of these rows, as a chain's arrays."""
    drop, quotes, shift, forwards, _ = file.cleaned
    slices = file.snapshots.slice_of[rows]
    columns = {
        "tau": forwards.carry.tau[slices],
        "strike": quotes.strike[rows],
        "is_call": quotes.is_call[rows],
        "bid": quotes.bid[rows] + shift[rows],
        "ask": quotes.ask[rows] + shift[rows],
        "forward": forwards.carry.forward[slices],
        "discount": forwards.carry.discount[slices],
    }
    bounds = np.searchsorted(rows, np.append(file.snapshots.starts, len(drop))).tolist()
    return lambda index: {name: column[bounds[index] : bounds[index + 1]] for name, column in columns.items()}


def _with_status(chain: Chain, count: list[int], settings: ReadSettings, from_vols: bool) -> Chain:
    """The chain, refused if it is not fit to calibrate. `count` is its number of quotes for each `Drop`."""
    live = count[KEPT] + sum(count[Drop.no_bid :])  # earlier reasons mark rows that are not live contracts
    conflicting = count[Drop.conflicting]
    if conflicting > MOST_CONFLICTS * (live + conflicting):
        return chain.refuse(
            "conflicting_quotes",
            f"{conflicting} of its rows share contracts with others at other prices, so it seems to mix "
            "times, expiries or underlyings. Set layout.columns to name the column that tells them apart.",
        )
    if live + count[Drop.not_traded] == 0:
        return chain.refuse("expired", "All its options have expired. Check the dates, or set quote_time.")
    if live - count[Drop.no_bid] < FEWEST_BIDS * live:
        reason = f"{count[Drop.no_bid] / live:.0%} of its options have no bid."
        remedy = "Save it while the market is open, or set prices to last if it has last prices."
        return chain.refuse("no_bids", f"{reason} {CHECK_UNITS if from_vols else remedy}")
    # A rate and dividends that are a little off put many quotes in the money below their exercise value.
    excused = len(chain) / 2 if settings.has_dividends else 0
    if count[Drop.arbitrage] > max(MOST_ARBITRAGE * live, FEWEST_QUOTES, excused):
        reason = f"{count[Drop.arbitrage]} of its {live} quotes allow arbitrage."
        remedy = (
            "Check its spot, that its calls and puts are not swapped, and the units of its strikes and "
            "prices. If those are implied vols, set prices to vols."
        )
        return chain.refuse("arbitrage", f"{reason} {CHECK_UNITS if from_vols else remedy}")
    if count[Drop.stale] > max(len(chain), FEWEST_QUOTES):
        reason = f"{count[Drop.stale]} of its quotes are out of step with the {len(chain)} that are left."
        return chain.refuse("stale_quotes", f"{reason} Save it while the market is open.")
    enough = FEWEST_QUOTES if settings.clean else 1
    if len(chain) >= enough:
        return chain
    if count[Drop.no_forward] >= enough:
        return chain.refuse("no_forward", _why_no_forward(chain, settings, from_vols))
    reason = f"Only {len(chain)} of its {live} live quotes can be used, and a fit needs {FEWEST_QUOTES}."
    return chain.refuse("too_few_quotes", f"{reason} {CHECK_UNITS}" if from_vols else reason)


def _why_no_forward(chain: Chain, settings: ReadSettings, from_vols: bool) -> str:
    if np.isnan(chain.spot) and (settings.rate is not None or not settings.clean):
        return "It has no spot to take a forward from. Set spot."
    needed = "spot, rate and dividend" if np.isnan(chain.spot) else "rate and dividend"
    if from_vols:
        return f"Its vols need forwards. Add a column 'forward', or set {needed}."
    return f"No strike has both a call and a put bid, so parity gives no forward. Set {needed}."


def to_dropped_rows(file: CleanedFile) -> pd.DataFrame:
    sheet = file.snapshots.sheet
    dropped = file.cleaned.drop != KEPT
    quotes = file.snapshots.quotes.take(dropped).join(file.unreadable)
    reason = np.append(file.cleaned.drop[dropped], np.full(len(file.unreadable.line), Drop.unreadable))
    frame = pd.DataFrame(
        {
            "line": quotes.line,
            "reason": np.array(REASONS)[reason],
            "symbol": np.array([*file.snapshots.symbols, ""])[quotes.symbol],
            "stamp": quotes.stamp.view("M8[s]"),
            "expiry": quotes.expiry.view("M8[s]"),
            "strike": quotes.strike,
            "kind": np.where(reason == Drop.unreadable, "", np.where(quotes.is_call, "call", "put")),
            "bid": quotes.bid,
            "ask": quotes.ask,
        }
    )
    if ragged := sheet.table.ragged:
        frame = pd.concat([frame, pd.DataFrame({"line": ragged, "reason": Drop.unreadable.name})])
    frame.insert(0, "source", sheet.source)
    return frame.sort_values(["line", "kind"], ignore_index=True)
