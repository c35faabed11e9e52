"""A store on S3.

Each put of a chunk or of the root is conditional on a version that was seen before the lease was last
checked, and makes a version that never was before. So a put from a writer that has lost its lease, however
late it lands, cannot replace what the next writer has put.
"""

import struct
import uuid
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress

from fincompute.core.errors import InputError
from fincompute.core.outputs import InsideStoreError
from fincompute.store.files import LOCK, ROOT, File, in_batches
from fincompute.store.lease import Lease
from fincompute.store.s3 import ATTEMPTS, REQUESTS_AT_ONCE, ConflictError, Objects

SKIPPABLE_FRAME = struct.pack("<II", 0x184D2A50, 16)  # Zstandard passes over the next 16 bytes (RFC 8878)


class Bucket:
    drafts = None

    def __init__(self, address: str) -> None:
        self._objects = Objects(address)
        self._lease = BucketLease(self._objects)
        self._root = b""  # as it was last read or written
        self._has_claimed_root = False
        self._is_behind = False
        self._last_chunks: dict[str, tuple[str, bytes]] = {}  # by array, since the next commit extends it

    def __str__(self) -> str:
        return self._objects.address

    def get(self, names: Sequence[str]) -> Iterator[bytes]:
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            for start in range(0, len(names), REQUESTS_AT_ONCE):
                yield from pool.map(self._get, names[start : start + REQUESTS_AT_ONCE])

    def is_empty(self) -> bool:
        return self._objects.first_names(2) in ([], [""])  # a console makes a folder as an empty object

    def create(self, root: bytes) -> None:
        if store := self._objects.enclosing(ROOT):
            raise InsideStoreError(str(self), store)
        self._objects.replace(ROOT, root)

    def lock(self, wait: float) -> AbstractContextManager[bool]:
        return self._lease.held(wait)

    def put(self, files: Iterable[File], synced: bool = True) -> None:
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            for batch in in_batches(files, 4 * REQUESTS_AT_ONCE):
                self._claim_root()
                for _ in range(ATTEMPTS):  # a chunk that a crash left is seen, and then replaced
                    self._lease.check()
                    were_put = pool.map(self._put, batch)
                    if not (
                        batch := [file for file, is_put in zip(batch, were_put, strict=True) if not is_put]
                    ):
                        break
                else:
                    raise OSError(f"something else keeps changing {batch[0].name}")

    def clear(self, path: str) -> None:
        """No object is in another's way."""

    def commit(self, root: bytes) -> None:
        self._lease.check()
        self._has_claimed_root = False
        self._replace_root(root)

    def _claim_root(self) -> None:
        """Give the root a new version, so that no commit that was given up can land over new chunks."""
        if not self._has_claimed_root:
            self._lease.check()
            self._replace_root(self._root + b" ")

    def _replace_root(self, root: bytes) -> None:
        if self._is_behind or not self._objects.replace(ROOT, root):
            self._is_behind = True
            raise OSError("a commit has landed that this run does not know of")
        self._root = root
        self._has_claimed_root = True

    def _get(self, name: str) -> bytes:
        kept_name, contents = self._last_chunks.get(_array_of(name), ("", b""))
        if kept_name == name:
            return contents
        contents = self._objects.get(name)
        if name == ROOT:
            self._root = contents
        return contents

    def _put(self, file: File) -> bool:
        name, contents = file
        assert isinstance(contents, bytes)
        if name.endswith(f"/{ROOT}"):  # no row depends on it
            self._objects.put(name, contents)
            return True
        # A version's tag is a hash of its bytes, which rows that are all blank would leave as they were.
        is_put = self._objects.replace(name, contents + SKIPPABLE_FRAME + uuid.uuid4().bytes)
        if is_put:
            self._last_chunks[_array_of(name)] = (name, contents)
        return is_put


class BucketLease(Lease):
    def __init__(self, objects: Objects) -> None:
        super().__init__(objects.address)
        self._objects = objects

    @contextmanager
    def held(self, wait: float) -> Iterator[bool]:
        with super().held(wait) as was_left:
            for condition in ({"IfNoneMatch": "*"}, {"IfMatch": f'"{uuid.uuid4().hex}"'}):
                with suppress(ConflictError):
                    self._objects.put(LOCK, self.new_text(), **condition)
                    raise InputError(
                        f"The server of {self._objects.address} ignores the conditions If-Match and "
                        "If-None-Match, so two runs could overwrite each other's rows. Use a server that "
                        "honours them, or a folder."
                    )
            yield was_left

    def read(self) -> bytes | None:
        return self._objects.find(LOCK)

    def take(self, seen: bytes | None, has_lapsed: bool) -> bool:
        return (seen is None or has_lapsed) and self._objects.replace(LOCK, self.new_text())

    def renew(self) -> None:
        self._objects.replace(LOCK, self.new_text())

    def remove(self) -> None:
        self._objects.delete(LOCK)


def _array_of(name: str) -> str:
    """The path of the array that a chunk belongs to, or "" for a scalar's and for any other file."""
    return name.rpartition("/c/")[0]
