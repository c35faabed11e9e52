"""A snapshot may be split over files, by expiry or into calls and puts. Its pieces are cleaned as one."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from isal import isal_zlib
from numpy.typing import NDArray

from fincompute.market.arrays import Flags, Integers
from fincompute.market.chains.chain import Piece
from fincompute.market.layouts import Columns, Layout
from fincompute.market.quotes.reader import QuoteRows
from fincompute.market.quotes.sheet import QuoteSheet
from fincompute.market.quotes.snapshots import FileSnapshots, sort_quotes
from fincompute.market.settings import ReadSettings
from fincompute.market.tables.table import InputTable

COLUMNS = (
    dict.fromkeys(("line", "expiry"), np.dtype("<i8"))
    | dict.fromkeys(("strike", "bid", "ask", "spot", "forward"), np.dtype("<f8"))
    | dict.fromkeys(("is_call", "adjusted", "american", "european"), np.dtype(bool))
)
"""Of a packed piece, in order. Histories keep pieces, so this is part of their format."""
SPELLING = {"signature", "contract_form", "columns", "remarks", "file_name"}
"""The parts of a layout that have done their work once a file is read."""
LINES_A_FILE = 2**40
"""In a joined snapshot, a quote's `line` is its own plus this many for each piece before its own."""
_ZSTD = pa.Codec("zstd", 1)


def pieces_of(snapshots: FileSnapshots) -> Iterator[Piece]:
    """One for each snapshot: its rows, and all else that cleaning takes from their file."""
    sheet = snapshots.sheet
    quotes = snapshots.quotes
    shared = {
        "layout": sheet.layout.model_dump(mode="json", exclude=SPELLING, exclude_defaults=True),
        "has_forwards": "forward" in sheet.columns,
        "notes": sheet.notes,
        "prices": sheet.prices,
    }
    steps = quotes._replace(line=np.diff(quotes.line, prepend=0))  # which take next to no room
    steps.line[snapshots.starts] = quotes.line[snapshots.starts]
    columns = [np.ascontiguousarray(getattr(steps, name), dtype) for name, dtype in COLUMNS.items()]
    bounds = [*snapshots.starts.tolist(), len(quotes.line)]
    for index, (start, end) in enumerate(pairwise(bounds)):
        facts = shared | {
            "symbol": snapshots.symbols[snapshots.symbol[index]],
            "times": [int(snapshots.stamp[index]), int(quotes.quoted[start]), int(snapshots.time[index])],
        }
        rows = np.concatenate([column[start:end].view(np.uint8) for column in columns])
        last = start + quotes.line[start:end].argmax()
        ending = f"{quotes.expiry[last]} {quotes.strike[last]} {'PC'[int(quotes.is_call[last])]}"
        unnumbered = rows[COLUMNS["line"].itemsize * (end - start) :].data
        digest = (isal_zlib.adler32(unnumbered) << 31) ^ isal_zlib.crc32(unnumbered)
        packed = json.dumps(facts).encode() + b"\n" + _ZSTD.compress(rows, asbytes=True)
        yield Piece(digest, end - start, ending, packed)


class _Unpacked(NamedTuple):
    piece: Piece
    facts: dict[str, Any]
    quotes: QuoteRows

    @property
    def contracts(self) -> NDArray[np.complex128]:
        """A complex number holds all that names each, so that one sort can match them."""
        quotes = self.quotes
        return np.asarray(4 * quotes.expiry + 2 * quotes.is_call + quotes.adjusted + 1j * quotes.strike)

    def is_news_to(self, other: "_Unpacked") -> Flags:
        """Which of its quotes the other lacks, or has at other prices."""
        known = set(other._priced())
        return np.array([quote not in known for quote in self._priced()])

    def _priced(self) -> Iterator[tuple[complex, float, float]]:
        return zip(self.contracts.tolist(), self.quotes.bid.tolist(), self.quotes.ask.tolist(), strict=True)


def _unpacked(piece: Piece, number: int) -> _Unpacked:
    header, _, body = bytes(piece.packed).partition(b"\n")
    facts = json.loads(header)
    layout = np.dtype([(name, dtype, (piece.size,)) for name, dtype in COLUMNS.items()])
    [rows] = np.frombuffer(_ZSTD.decompress(body, layout.itemsize), layout)
    stamp, quoted, _ = facts["times"]
    constants = {"symbol": 0, "stamp": stamp, "quoted": quoted, "readable": True}
    filled = {name: np.full(piece.size, value) for name, value in constants.items()}
    quotes = QuoteRows(**{name: rows[name] for name in COLUMNS}, **filled)
    return _Unpacked(piece, facts, quotes._replace(line=quotes.line.cumsum() + number * LINES_A_FILE))


@dataclass(frozen=True, kw_only=True)
class JoinedSnapshot(FileSnapshots):
    valued: int
    """When its last piece was valued, which the other snapshots in that file helped to decide."""

    @cached_property
    def time(self) -> Integers:
        return np.array([self.valued])


def joined_snapshot(pieces: Sequence[Piece], source: str, settings: ReadSettings) -> JoinedSnapshot:
    """Each contract as the last of these pieces to have it gives it."""
    unpacked = [_unpacked(piece, number) for number, piece in enumerate(pieces)]
    contracts = np.concatenate([np.unique(each.contracts) for each in unpacked])
    overlap = len(np.unique(contracts)) < len(contracts)
    kept = _prevailing(unpacked) if overlap else unpacked
    quotes = QuoteRows._make(map(np.concatenate, zip(*(each.quotes for each in kept), strict=True)))
    facts = kept[-1].facts
    notes = list(dict.fromkeys(note for each in kept for note in each.facts["notes"]))
    notes += [f"Joined from {len(kept)} files."] if len(kept) > 1 else []
    table = InputTable(source, [], {}, quotes.line)
    columns: Columns = {"kind": 0, "forward": 0} if facts["has_forwards"] else {"kind": 0}
    sheet = QuoteSheet(table, Layout(**facts["layout"]), columns, settings, notes, facts["prices"])
    return JoinedSnapshot(sheet, sort_quotes(quotes), [facts["symbol"]], valued=facts["times"][-1])


def _prevailing(pieces: list[_Unpacked]) -> list[_Unpacked]:
    """What is left of each piece when later ones have had their say."""
    kept: list[_Unpacked] = []
    for place, new in enumerate(pieces):
        if not any(_is_cut_from(new, old) for old in pieces[:place]):
            kept = [left for old in kept if (left := _left_of(old, new))] + [new]
    return kept


def _is_cut_from(new: _Unpacked, old: _Unpacked) -> bool:
    """Whether it says nothing new, or only on a last line that is the other's, torn."""
    if not new.piece.is_fragment_of(old.piece):
        return False
    lines = new.quotes.line % LINES_A_FILE
    is_torn = (lines == lines.max()) & np.isin(
        new.contracts, old.contracts[old.quotes.line % LINES_A_FILE == lines.max()]
    )
    return not new.is_news_to(old)[~is_torn].any()


def _left_of(old: _Unpacked, new: _Unpacked) -> _Unpacked | None:
    requoted = np.isin(old.contracts, new.contracts)
    # Other prices for most of its contracts make a new version of it, which may leave some out on purpose.
    is_restated = (
        requoted.mean() > 1 / 2
        and not new.piece.is_fragment_of(old.piece)
        and old.is_news_to(new)[requoted].any()
    )
    return None if is_restated or requoted.all() else old._replace(quotes=old.quotes.take(~requoted))
