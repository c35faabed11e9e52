"""Input files as a job read them. By the time that it is keyed, or commits, another may be in their place."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar, cast

from fincompute.core.errors import InputError
from fincompute.core.files import InputFile, version_of

T = TypeVar("T")

_LATEST: ContextVar[dict[str, Any] | None] = ContextVar("latest_read", default=None)
_READ: ContextVar[dict[Path, str] | None] = ContextVar("hashes_of_inputs", default=None)


@contextmanager
def noting_reads(wanted: bool) -> Iterator[None]:
    """Within the block, a file's hash is that of the bytes that `note_read` was last given for it."""
    token = _READ.set({} if wanted else None)
    try:
        yield
    finally:
        _READ.reset(token)


def hashes_read() -> dict[Path, str] | None:
    """Those noted so far, if they are wanted."""
    return _READ.get()


def note_read(path: Path, contents: bytes) -> None:
    if (read := _READ.get()) is not None:
        read[path] = hashlib.sha256(contents).hexdigest()


@contextmanager
def sharing_reads() -> Iterator[None]:
    """Within the block, jobs that follow one another share what `read_once` gives."""
    token = _LATEST.set({})
    try:
        yield
    finally:
        _LATEST.reset(token)


def read_once(key: object, read: Callable[[], T]) -> T:
    """`read()`, which must not be changed. Only the latest is kept, so memory does not grow."""
    if (latest := _LATEST.get()) is None:
        return read()
    if latest.get("key") != key:
        latest.clear()
        latest.update(key=key, value=read())
    return cast(T, latest["value"])


def file_hash(path: Path) -> str:
    if read := (_READ.get() or {}).get(path):
        return read
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def listed_hash(file: InputFile) -> str:
    """`file_hash`, for a worker."""
    with file.opened() as stream:
        return hashlib.file_digest(cast(Any, stream), "sha256").hexdigest()


class WatchedFiles:
    """Hashes files that are yet to be read, and can tell later whether they have stayed as they were.

    Workers may have `hashed` some already.
    """

    def __init__(self, hashed: Iterable[tuple[InputFile, str]] = ()) -> None:
        self._hashed = {file.path: (file.version, contents) for file, contents in hashed}

    def hash(self, path: Path) -> str:
        return self._hashed[path][1] if path in self._hashed else self._hash_anew(path)

    def check(self) -> None:
        for path, (version, contents) in self._hashed.items():
            if _version(path) != version and not (path.is_file() and self._hash_anew(path) == contents):
                raise InputError(
                    f"{path} changed while the job ran, so nothing more was stored. Put it back and run "
                    "again, or give the job another store."
                )

    def _hash_anew(self, path: Path) -> str:
        with noting_reads(False):
            self._hashed[path] = _version(path), file_hash(path)
        return self._hashed[path][1]


def _version(path: Path) -> str:
    try:
        return version_of(path.stat())
    except FileNotFoundError:
        return ""
