"""A store on a file system.

A writer drafts each file in a folder of its own, syncs it, and renames it into place. The next writer first
removes that folder, so one that has lost its lock has nothing left to rename, however long it has stalled.
"""

# A commit names some hundreds of files, and pathlib would be a fifth of its cost.
# ruff: noqa: PTH103, PTH104, PTH105, PTH112, PTH120, PTH123

import errno
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from fincompute.core.outputs import InsideStoreError, enclosing_store
from fincompute.store.files import LOCK, ROOT, Draft, File, in_batches
from fincompute.store.folder_lease import FolderLease
from fincompute.store.lease import LostLockError

DRAFTS = ".partial"
FILES_AT_ONCE = 64
SYNCS_AT_ONCE = 8  # a disk serves several in the time of one

T = TypeVar("T")


class Folder:
    _drafts: Path  # these two are there while it is locked
    _threads: ThreadPoolExecutor

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        self._lease = FolderLease(self.path)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def drafts(self) -> str:
        return str(self._drafts)

    def get(self, names: Sequence[str]) -> Iterator[bytes]:
        for name in names:
            with open(f"{self}/{name}", "rb", buffering=0) as file:
                contents = file.readall()
            yield contents

    def is_empty(self) -> bool:
        if not self.path.is_dir():
            return not self.path.exists()
        return all(entry.name == LOCK or entry.name.startswith(DRAFTS) for entry in self.path.iterdir())

    def create(self, root: bytes) -> None:
        if store := enclosing_store(self.path.parent):
            raise InsideStoreError(self.path, store)
        if self.path.is_dir():
            with self.lock(wait=10):
                if not (self.path / ROOT).exists():
                    self.commit(root)
            return
        draft = f"{self.path.parent}/.{self.path.name}.{uuid.uuid4().hex}"
        try:
            changed = _make_folder(draft)
            with _written(f"{draft}/{ROOT}", root) as descriptor:
                _sync(descriptor)
            _sync_folder(draft)
            with suppress(OSError):  # another writer was first
                os.rename(draft, self.path)
            for folder in changed:
                _sync_folder(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    @contextmanager
    def lock(self, wait: float) -> Iterator[bool]:
        with self._lease.held(wait) as was_left, ThreadPoolExecutor(SYNCS_AT_ONCE) as self._threads:
            # Of two writers that both think that they hold the lock, at least one sees the other's folder.
            self._drafts = self.path / f"{DRAFTS}-{uuid.uuid4().hex}"
            self._drafts.mkdir()
            try:
                self._shut_out_others()
                yield was_left
            finally:
                shutil.rmtree(self._drafts, ignore_errors=True)

    def put(self, files: Iterable[File], synced: bool = True) -> None:
        folders: set[str] = set()
        for batch in in_batches(files, FILES_AT_ONCE):
            for draft, file in zip(self._drafted(batch, synced), batch, strict=True):
                target = f"{self}/{file.name}"
                if (folder := os.path.dirname(target)) not in folders:
                    folders |= {folder, *_make_folder(folder)}
                self._publish(draft, target)
        if synced:
            self._each(_sync_folder, list(folders))

    def clear(self, path: str) -> None:
        with suppress(FileNotFoundError):  # by way of the drafts, which a writer that lost its lock lacks
            shutil.rmtree((self.path / path).rename(self._drafts / "forgotten"))

    def commit(self, root: bytes) -> None:
        [draft] = self._drafted([File(ROOT, root)], synced=True)
        try:
            self._publish(draft, f"{self}/{ROOT}")
            _sync_folder(str(self))
        except BaseException:  # it may have been made, and then this writer would write over its rows
            shutil.rmtree(self._drafts, ignore_errors=True)
            raise

    def _shut_out_others(self) -> None:
        for drafts in list(self.path.glob(f"{DRAFTS}*")):
            if drafts != self._drafts:
                with suppress(FileNotFoundError):
                    # Moved first, so that its owner cannot go on filling it.
                    shutil.rmtree(drafts.rename(self._drafts / drafts.name), ignore_errors=True)

    def _drafted(self, files: list[File], synced: bool) -> list[str]:
        drafts = []
        descriptors = []
        with ExitStack() as opened:
            try:
                for number, (_, contents) in enumerate(files):
                    if isinstance(contents, Draft):
                        drafts.append(contents.path)
                    else:
                        drafts.append(f"{self._drafts}/{number}")
                        descriptors.append(opened.enter_context(_written(drafts[-1], contents)))
            except FileNotFoundError:
                raise LostLockError from None
            if synced:
                self._each(_sync, descriptors)
        self._lease.check()
        return drafts

    def _publish(self, draft: str, target: str) -> None:
        try:
            os.replace(draft, target)
        except FileNotFoundError:
            raise LostLockError from None

    def _each(self, action: Callable[[T], None], items: Sequence[T]) -> None:
        """On several threads. None is still at work when this ends."""

        def act_on_share(first: int) -> None:
            for item in items[first::SYNCS_AT_ONCE]:
                action(item)

        with ExitStack() as others:
            for first in range(1, min(len(items), SYNCS_AT_ONCE)):
                others.callback(self._threads.submit(act_on_share, first).result)
            act_on_share(0)


def drafted(drafts: str, contents: bytes) -> Draft | bytes:
    """On a worker. One that cannot write there leaves that to the writer, which reports any fault."""
    path = f"{drafts}/{uuid.uuid4().hex}"
    try:
        with _written(path, contents) as descriptor:
            _sync(descriptor)
    except OSError:
        return contents
    return Draft(path)


def _make_folder(folder: str) -> list[str]:
    """Returns the folders that gained an entry."""
    if os.path.isdir(folder):
        return []
    parent = os.path.dirname(folder)
    changed = _make_folder(parent)
    os.makedirs(folder, exist_ok=True)
    return [*changed, parent]


@contextmanager
def _written(path: str, contents: bytes) -> Iterator[int]:
    with open(path, "wb") as file:
        file.write(contents)
        file.flush()
        yield file.fileno()


def _sync_folder(folder: str) -> None:
    with suppress(PermissionError):  # one that may be written but not listed, or any on Windows
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # not every file system can
            raise
