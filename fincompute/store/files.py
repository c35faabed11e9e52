"""What a store needs of the place that holds its files."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, TypeAlias

from fincompute.core.outputs import STORE_ROOT

Location: TypeAlias = str | os.PathLike[str]
ROOT = STORE_ROOT
LOCK = ".lock"


class Draft(NamedTuple):
    """Contents that a worker has written and synced among a writer's drafts."""

    path: str


class File(NamedTuple):
    name: str
    contents: bytes | Draft


class Files(Protocol):
    """A `Folder` or a `Bucket`, whose `str` is its address. Each file is replaced whole or not at all.

    Once another writer has the lock, no `put` or `commit` of this one's can change a row that it commits.
    """

    @property
    def drafts(self) -> str | None:
        """While it is locked, a folder in which any process that sees it may leave a `Draft`."""

    def get(self, names: Sequence[str]) -> Iterable[bytes]:
        """The contents of these files, or `FileNotFoundError`."""

    def is_empty(self) -> bool:
        """Whether nothing is there, or only what a writer left that was killed before it made the store."""

    def create(self, root: bytes) -> None:
        """Make the store where it `is_empty`, unless another writer is first."""

    def lock(self, wait: float) -> AbstractContextManager[bool]:
        """Be the only writer, or be refused after `wait` seconds. Gives whether the last was killed."""

    def put(self, files: Iterable[File], synced: bool = True) -> None:
        """Write these files, in any order. If `synced`, they outlast a power cut."""

    def clear(self, path: str) -> None:
        """Make way for a new array, where one of another shape may have been forgotten."""

    def commit(self, root: bytes) -> None:
        """Replace the root's metadata, and sync it."""


def in_batches(files: Iterable[File], size: int) -> Iterator[list[File]]:
    remaining = iter(files)
    while batch := list(itertools.islice(remaining, size)):
        yield batch
