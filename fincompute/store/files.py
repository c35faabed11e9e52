"""Where a store's files are: a folder here, or a bucket."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol, TypeAlias

from fincompute.errors import InputError

Location: TypeAlias = str | os.PathLike[str]
ROOT = "zarr.json"
LOCK = ".lock"
PARTIAL = ".partial"  # one name, so that a crash leaves one stray file at most


class Files(Protocol):
    """What a store needs of its medium. Each file is replaced whole or not at all."""

    def get(self, names: Sequence[str]) -> Iterable[bytes]:
        """The contents of these files, or `FileNotFoundError`."""

    def put(self, files: Iterable[tuple[str, bytes]]) -> None:
        """Write these files, in any order."""

    def commit(self, root: bytes) -> None:
        """Replace the root's metadata."""

    def create(self, root: bytes) -> None:
        """Make the store, unless something is there already."""

    def lock(self, wait: float) -> AbstractContextManager[None]:
        """Be the only writer, or raise `TimeoutError` after `wait` seconds."""


def files_at(location: Location) -> Files:
    if str(location).startswith("s3://"):
        if not find_spec("botocore"):
            raise InputError(f"{location}: a store on S3 takes fincompute's 's3' extra. Install it.")
        from fincompute.store.bucket import Bucket

        return Bucket(str(location))
    if "://" in str(location):
        raise InputError(f"{location}: a store is a folder, or an s3:// address.")
    return Folder(Path(location).expanduser())


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.resolve()

    def get(self, names: Sequence[str]) -> Iterator[bytes]:
        return ((self.path / name).read_bytes() for name in names)

    def put(self, files: Iterable[tuple[str, bytes]]) -> None:
        partial = self.path / PARTIAL
        try:
            for name, contents in files:
                partial.write_bytes(contents)
                target = self.path / name
                target.parent.mkdir(parents=True, exist_ok=True)
                partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def commit(self, root: bytes) -> None:
        self.put([(ROOT, root)])

    def create(self, root: bytes) -> None:
        if self.path.is_dir() and all(entry.name in (LOCK, PARTIAL) for entry in self.path.iterdir()):
            with self.lock(wait=10):
                if not (self.path / ROOT).exists():
                    self.commit(root)
        elif not self.path.exists():
            draft = self.path.with_name(f".{self.path.name}.{uuid.uuid4().hex}")
            try:
                draft.mkdir(parents=True)
                (draft / ROOT).write_bytes(root)
                with suppress(OSError):  # another writer was first
                    draft.rename(self.path)
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    @contextmanager
    def lock(self, wait: float) -> Iterator[None]:
        from filelock import FileLock  # slow to import, and readers do without it

        with FileLock(self.path / LOCK, timeout=wait, thread_local=False):
            yield
