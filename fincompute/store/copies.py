"""Checking and copying a store. Neither takes its lock, so a run may be writing to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from fincompute.core.errors import InputError
from fincompute.store.errors import DamageError, explaining_errors
from fincompute.store.files import ROOT, File, Files, Location
from fincompute.store.reader import files_at
from fincompute.store.root import (
    FORMAT,
    FORMAT_VERSION,
    HISTORY_GROUPS,
    UNFINISHED_BACKUP,
    Root,
    node_files,
    read_root,
)
from fincompute.store.stored import StoredArray

FAULTS_NAMED = 3


class StoreSummary(NamedTuple):
    """What a store held when it was checked or copied."""

    arrays: int
    chunks: int
    has_checksums: bool
    """Without them, as in format 1, a chunk that is older than the root may pass for a sound one."""

    @classmethod
    def of(cls, root: Root) -> "StoreSummary":
        arrays = root.all_arrays
        return cls(len(arrays), sum(array.chunk_count for array in arrays), root.is_protected)


def verify_store(path: Location) -> StoreSummary:
    """Read all of a store's last commit, and raise an `InputError` that names the files at fault, if any are.

    Parameters
    ----------
    path
        A folder or an `s3://` address. A run may be writing to it.
    """
    files = files_at(path)
    root = read_root(files)
    faults = []
    for array in root.all_arrays:
        try:
            for _ in array.committed_chunks():
                pass
        except DamageError as error:
            faults.append(error.fault)
    if faults:
        more = (
            [f"{len(faults)} of its {len(root.all_arrays)} arrays are at fault"]
            if faults[FAULTS_NAMED:]
            else []
        )
        raise DamageError(str(files), "; ".join(faults[:FAULTS_NAMED] + more))
    return StoreSummary.of(root)


def backup_store(path: Location, destination: Location) -> StoreSummary:
    """Copy a store's last commit, checking each chunk. The copy is a store like any other.

    Parameters
    ----------
    path
        A folder or an `s3://` address. A run may be writing to it.
    destination
        Likewise. It must be new, empty, or an earlier backup of this store, to which what it lacks is added.
    """
    origin, files = files_at(path), files_at(destination)
    if str(origin) == str(files):
        raise InputError(f"{destination} is the store itself. Give the backup another path.")
    read_root(origin)  # nothing is made for a path that is no store
    with explaining_errors(destination), _sparing_damaged(files):
        if files.is_empty():
            files.create(UNFINISHED_BACKUP)
        _earlier_backup(files)  # and no lock is put in a folder that is none
        with files.lock(wait=10):
            source, earlier = read_root(origin), _earlier_backup(files)
            if earlier and not _follows(source, earlier):
                raise InputError(
                    f"{destination} holds results that {path} does not, so it is no earlier backup of it. "
                    "Nothing was overwritten. Give the backup a new path."
                )
            if earlier and (replaced := _replaceable(earlier)):  # so that none is ever half overwritten
                earlier = earlier.without(replaced)
                files.commit(earlier.encode())
            copy = Root(source.attrs | {"": source.attrs[""] | {FORMAT: FORMAT_VERSION}}, {})
            files.put(_copying(source, earlier, copy, files))
            files.commit(copy.encode())
    return StoreSummary.of(copy)


@contextmanager
def _sparing_damaged(destination: Files) -> Iterator[None]:
    try:
        yield
    except DamageError as error:
        if error.location != str(destination):
            raise
        raise InputError(
            f"{destination} is damaged ({error.fault}), so it cannot be told from another store. "
            "Move it aside, or give the backup a new path."
        ) from None


def _earlier_backup(files: Files) -> Root | None:
    try:
        [contents] = files.get([ROOT])
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{files} holds something else. Give the backup a new path or an empty folder."
        ) from None
    return None if contents.rstrip() == UNFINISHED_BACKUP else read_root(files)


def _follows(source: Root, earlier: Root) -> bool:
    """Whether the source has all that the earlier copy has."""
    arrays = {array.path: array for array in source.all_arrays}
    replaced = _replaceable(earlier)
    identity = ["fincompute_kind"] if replaced else ["fincompute_kind", "job_key"]
    return all(source.attrs[""].get(name) == earlier.attrs[""].get(name) for name in identity) and all(
        array.path in arrays and arrays[array.path].begins_with(array)
        for array in earlier.without(replaced).all_arrays
    )


def _replaceable(root: Root) -> list[str]:
    """The groups that hold only a copy of part of the history, or the checkpoints of a run."""
    return [group for group in root.attrs if group not in root.attrs[""].get(HISTORY_GROUPS, root.attrs)]


def _copying(source: Root, earlier: Root | None, copy: Root, files: Files) -> Iterator[File]:
    """The files that the earlier copy lacks. `copy` gains their arrays."""
    kept = {array.path: array for array in earlier.all_arrays} if earlier and earlier.is_protected else {}
    for group, arrays in source.arrays.items():
        for name, array in arrays.items():
            target = kept.get(array.path)
            if not (earlier and name in earlier.arrays.get(group, ())):
                files.clear(array.path)
            if not target or target.length < array.length:
                first = target.length // target.height if target else 0
                target = target or StoredArray(files, array.path, array.metadata)
                target = yield from target.extending(array.length, array.committed_chunks(first))
            copy.arrays.setdefault(group, {})[name] = target
    yield from node_files(copy.nodes())
