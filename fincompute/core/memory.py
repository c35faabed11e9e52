"""How the C library's allocator treats the many large arrays that live only while a file is read."""

from functools import cache

KEPT_BYTES = 2**25


@cache
def keep_freed_memory() -> None:
    """Or glibc returns each file's arrays to the system, and the next file pays to fault them in again.

    Once it has seen a large block freed, it keeps up to twice that size for reuse.
    """
    bytes(KEPT_BYTES // 2)
