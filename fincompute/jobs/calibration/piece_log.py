"""The pieces of snapshots that a history has been given, by which files, and whether they still stand.

The group `pieces` is a log, in which the last entry for a piece says how things are. `piece_bytes` has their
quotes, so that a later piece can be joined to them when their files have gone.
"""

import os
import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from fincompute.core.addresses import is_address
from fincompute.core.held import HeldBytes
from fincompute.core.identity import content_hash
from fincompute.core.paths import expanded
from fincompute.core.runner import on_a_worker
from fincompute.jobs.calibration.listing import Snapshot, as_stored
from fincompute.market import ReadSettings
from fincompute.market.chains.chain import Piece
from fincompute.store import Append, EncodedRows, Reader
from fincompute.store.writer import Change

ENTRIES = "pieces"
BYTES = "piece_bytes"
BYTES_IN_CHUNK = 2**20
KEYS = ("snapshot_key", "path_key", "name_key")
TIMES = ("stamp", "taken")
CLEANING = {"rate", "dividend", "cash_dividends", "exercise", "futures", "wings", "min_days", "sides"}


class Owner(NamedTuple):
    """A file. It is the same one if either of these is, so a store may be moved with it or without."""

    path: str
    name: str
    """Its path from the folder that holds the store."""

    def is_at(self, other: "Owner") -> bool:
        return self.path == other.path or self.name == other.name


class Entry(NamedTuple):
    snapshot: Snapshot
    owner: Owner
    """The file whose correction withdraws it."""
    piece: Piece
    """Without its bytes."""
    start: int
    """Of its bytes, and so its place in the order in which pieces came."""
    length: int
    taken: int
    fits_before: int
    """How many rows the history had when it came."""
    stands: bool = True
    is_copied: bool = False
    """Whether another file has been seen to hold it too."""
    rolled_at: int = 0
    """The number of the first entry since its owner last rolled on to later snapshots."""


class PieceLog:
    """It reads entries as they are recalled, and holds new ones until a commit. With no store, it holds all.

    Pieces that were read under other `settings` are passed over, unless only those for cleaning differ.
    """

    def __init__(self, store: Reader | None = None, settings: ReadSettings | None = None) -> None:
        self._store = store
        self._reading = (
            content_hash(settings.model_dump(mode="json", exclude=CLEANING, exclude_defaults=True))[:16]
            if settings
            else ""
        )
        self._folder = Path(store.location).parent if store and not is_address(str(store.location)) else None
        self._way_to = cache(partial(os.path.relpath, start=self._folder))  # many files share a folder
        self._stored = self._count = store.size("piece", ENTRIES) if store else 0
        self._byte_count = store.size("byte", BYTES) if store else 0
        self._mark = f"unsettled_{self._reading}"
        self._unsettled_from: int | None = store.read(ENTRIES, ()).attrs.get(self._mark) if store else None
        self._entries: dict[Snapshot, list[Entry]] = {}
        self._rolled_at: dict[Owner, int] = {}
        self._unsaved: list[Entry] = []
        self._unsaved_bytes: dict[int, bytes | HeldBytes] = {}

    @property
    def has_past(self) -> bool:
        return self._stored > 0

    def owner(self, path: str) -> Owner:
        path = as_stored(path)
        if not self._folder or is_address(path):
            return Owner(path, path)
        folder, name = os.path.split(path)
        return Owner(path, os.path.normpath(f"{self._way_to(folder or os.curdir)}/{name}"))

    def exists(self, owner: Owner) -> bool:
        return expanded(owner.path).exists() or bool(self._folder and (self._folder / owner.name).exists())

    def recall(self, snapshots: Iterable[Snapshot]) -> None:
        """Read the entries of these snapshots, before anything is asked about them."""
        if self._stored and (wanted := {each for each in snapshots if each not in self._entries}):
            for entry in self._read(self._numbers("snapshot_key", map(self._key, wanted))).values():
                if entry.snapshot in wanted:
                    self._entries.setdefault(entry.snapshot, []).append(entry)

    def entries(self, snapshot: Snapshot) -> list[Entry]:
        """All that has happened to its pieces, in order."""
        return self._entries.get(snapshot, [])

    def latest(self, snapshot: Snapshot) -> dict[int, Entry]:
        """How each of its pieces stands, by digest."""
        return {entry.piece.digest: entry for entry in self.entries(snapshot)}

    def standing(self, snapshot: Snapshot) -> list[Entry]:
        """In the order in which they came."""
        standing = [entry for entry in self.latest(snapshot).values() if entry.stands]
        return sorted(standing, key=lambda entry: entry.start)

    def owned(self, files: Collection[Owner]) -> dict[Owner, list[Entry]]:
        """The standing pieces that earlier runs took from each file, since it last rolled on."""
        if not (numbers := self._numbers_by_file(files) if self._stored else {}):
            return {}
        for file, own in numbers.items():
            self._rolled_at[file] = int(self._rolls[own].max())
            numbers[file] = [number for number in own if number >= self._rolled_at[file]]
        recent = self._read(number for own in numbers.values() for number in own)
        self.recall(entry.snapshot for entry in recent.values())
        return {
            file: [
                entry
                for snapshot in dict.fromkeys(recent[number].snapshot for number in own if number in recent)
                for entry in self.standing(snapshot)
                if entry.owner.is_at(file)
            ]
            for file, own in numbers.items()
        }

    def has_rolled(self, file: Owner) -> bool:
        return self._rolled_at.get(file, 0) > 0

    def roll(self, file: Owner) -> None:
        """What earlier runs took from the file stays, whatever becomes of it."""
        self._rolled_at[file] = self._stored

    def add(self, snapshot: Snapshot, owner: Owner, piece: Piece) -> None:
        start = self._byte_count
        if piece.packed:
            self._unsaved_bytes[start] = piece.packed
            self._byte_count += len(piece.packed)
        bare = Piece(piece.digest, piece.size, piece.ending, b"")
        fits = self._store.size("snapshot") if self._store else 0
        self.amend(Entry(snapshot, owner, bare, start, len(piece.packed), time.time_ns(), fits))

    def amend(self, entry: Entry) -> None:
        if (rolled_at := self._rolled_at.get(entry.owner, 0)) != entry.rolled_at:
            entry = entry._replace(rolled_at=rolled_at)
        entries = self._entries.setdefault(entry.snapshot, [])
        if entries and self._unsettled_from is None:
            self._unsettled_from = self._count
        entries.append(entry)
        self._unsaved.append(entry)
        self._count += 1

    def piece(self, entry: Entry) -> Piece:
        """With its bytes."""
        if (packed := self._unsaved_bytes.get(entry.start)) is None:
            assert self._store
            rows = {"byte": slice(entry.start, entry.start + entry.length)}
            packed = self._store.read(BYTES, rows=rows)["packed"].values.tobytes()
        return entry.piece._replace(packed=packed)

    def unsettled(self) -> set[Snapshot]:
        """Those whose pieces were changed by a run that did not end, so that their fits may not agree."""
        first = self._stored if self._unsettled_from is None else self._unsettled_from
        snapshots = {entry.snapshot for entry in self._read(range(first, self._stored)).values()}
        self.recall(snapshots)
        return {snapshot for snapshot in snapshots if len(self.entries(snapshot)) > 1}

    def bytes_from(self, start: int) -> list[bytes | HeldBytes]:
        """Those of the pieces that have come since the log had so many."""
        return [packed for place, packed in self._unsaved_bytes.items() if place >= start]

    def changes(self, settled: bool = False, encoded: Sequence[EncodedRows] = ()) -> dict[str, Change]:
        """What the next commit must add. It is `settled` if every fit then agrees with the pieces.

        Where workers have `encoded` the bytes, entries whose bytes are not among those wait.
        """
        stop = encoded[-1].stop if encoded else self._byte_count
        entries = list(takewhile(lambda entry: entry.start + entry.length <= stop, self._unsaved))
        del self._unsaved[: len(entries)]
        packed = [self._unsaved_bytes.pop(start) for start in list(self._unsaved_bytes) if start < stop]
        changes: dict[str, Change] = {}
        if entries or (settled and self._unsettled_from is not None):
            self._unsettled_from = None if settled else self._unsettled_from
            mark = {self._mark: self._unsettled_from}
            changes[ENTRIES] = Append(_along("piece", self._columns(entries), mark), "piece")
        if packed:
            changes[BYTES] = encoded or appended_bytes(_fetched(packed))
        return changes

    def _key(self, part: Snapshot | str) -> int:
        """A short hash, since a column of numbers is quick to read and to search."""
        text = part if isinstance(part, str) else f"{part.symbol} {part.stamp}"
        return zlib.crc32(f"{self._reading} {text}".encode())

    @cached_property
    def _keys(self) -> dict[str, np.ndarray]:
        assert self._store
        stored = self._store.read(ENTRIES, KEYS)
        return {name: stored[name].values[: self._stored] for name in KEYS}

    @cached_property
    def _rolls(self) -> np.ndarray:
        assert self._store
        return self._store.read(ENTRIES, ["rolled_at"])["rolled_at"].values

    def _numbers(self, column: str, keys: Iterable[int]) -> list[int]:
        matching = pd.Index(self._keys[column], copy=False).isin(np.fromiter(keys, np.uint32))
        return list(np.flatnonzero(matching).tolist())

    def _numbers_by_file(self, files: Collection[Owner]) -> dict[Owner, list[int]]:
        numbers: dict[Owner, set[int]] = defaultdict(set)
        for column, field in zip(KEYS[1:], Owner._fields, strict=True):
            by_key = {self._key(getattr(file, field)): file for file in files}
            found = self._numbers(column, by_key)
            for number, key in zip(found, self._keys[column][found].tolist(), strict=True):
                numbers[by_key[key]].add(number)
        return {file: sorted(own) for file, own in numbers.items()}

    def _read(self, numbers: Iterable[int]) -> dict[int, Entry]:
        if not (rows := sorted(set(numbers))):
            return {}
        assert self._store
        stored = self._store.read(ENTRIES, rows={"piece": np.array(rows)}).variables
        lists = {
            str(name): each.values.view(np.int64) if name in TIMES else each.values
            for name, each in stored.items()
        }

        def tuples(*names: str) -> Iterator[tuple[Any, ...]]:
            return zip(*(lists[name].tolist() for name in names), strict=True)

        parts = (
            tuples(*kind) for kind in (Snapshot._fields, Owner._fields, Piece._fields[:-1], Entry._fields[3:])
        )
        return {
            number: Entry(Snapshot(*snapshot), Owner(*owner), Piece._make((*piece, b"")), *rest)
            for number, reading, snapshot, owner, piece, rest in zip(
                rows, lists["reading"], *parts, strict=True
            )
            if reading == self._reading
        }

    def _columns(self, entries: list[Entry]) -> dict[str, np.ndarray]:
        if not entries:
            return {}
        fields = _by_field(entries)
        snapshots, owners, pieces = (fields.pop(name) for name in Entry._fields[:3])
        fields = _by_field(snapshots) | _by_field(owners) | _by_field(pieces) | fields
        fields["reading"] = [self._reading] * len(entries)
        del fields["packed"]
        columns = {
            name: np.array(each, object if isinstance(each[0], str) else None)
            for name, each in fields.items()
        }
        for key, keyed in zip(KEYS, (snapshots, fields["path"], fields["name"]), strict=True):
            columns[key] = np.fromiter(map(self._key, keyed), np.uint32)
        return columns | {name: columns[name].view("M8[ns]") for name in TIMES}


def as_column(packed: Iterable[bytes | HeldBytes]) -> dict[str, np.ndarray]:
    return {"packed": np.frombuffer(b"".join(map(bytes, packed)), np.uint8)}


def appended_bytes(column: dict[str, np.ndarray]) -> Append:
    return Append(_along("byte", column, {}), "byte", BYTES_IN_CHUNK)


def _fetched(packed: list[bytes | HeldBytes]) -> dict[str, np.ndarray]:
    """Workers still hold those that came after a large job's last new fit."""
    if all(isinstance(each, bytes) for each in packed):
        return as_column(packed)
    return on_a_worker("encoding", as_column, packed)


def _by_field(rows: Any) -> dict[str, Any]:
    return dict(zip(rows[0]._fields, zip(*rows, strict=True), strict=True))


def _along(dim: str, columns: dict[str, np.ndarray], attrs: dict[str, Any]) -> xr.Dataset:
    return xr.Dataset(
        {name: xr.Variable(dim, each, fastpath=True) for name, each in columns.items()}, attrs=attrs
    )
