"""Rows that a worker encodes, so that the process that holds the store has only to commit them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fincompute.store.arrays import Array, Checksum, Chunk
from fincompute.store.folder import drafted


class Layout(NamedTuple):
    """How the arrays along one dimension of a group are cut into chunks. `Writer.layout` gives it."""

    arrays: dict[str, Array]
    length: int
    """How many rows were stored when it was made."""
    drafts: str | None
    """Where a worker that shares the writer's disk writes whole chunks, for the commit to move into place."""

    @property
    def height(self) -> int:
        """Every array has a chunk that begins at each multiple of this."""
        return math.lcm(*(array.height for array in self.arrays.values()))

    def lead_in(self, start: int) -> slice:
        """The rows before `start` that `encode_rows` needs too, since they share chunks with it."""
        return slice(start - start % self.height, start)


class EncodedColumn(NamedTuple):
    lead_in: Checksum
    """Of the rows that it takes to be in its first chunk already."""
    chunks: list[Chunk]


class EncodedRows(NamedTuple):
    """Rows `start` to `stop` of a group, for `Writer.commit`."""

    start: int
    stop: int
    columns: dict[str, EncodedColumn]


def encode_rows(layout: Layout, start: int, parts: Sequence[Mapping[str, NDArray[Any]]]) -> EncodedRows:
    """Encode new rows, the first of which is to be row `start`.

    End to end, the parts have the rows `layout.lead_in(start)` and then the new ones.
    """
    first = layout.lead_in(start).start
    [count] = {sum(len(part[name]) for part in parts) for name in parts[0]}
    encoded = {}
    for name in parts[0]:
        array = layout.arrays[name]
        column = [part[name] for part in parts]
        for values in column:
            array.check_fits(values, array.dims)
        known = start - first
        lead_in = b"".join(map(array.to_bytes, _between(column, known - start % array.height, known)))
        chunks = list(array.chunks(start, lead_in, _between(column, known, count)))
        if layout.drafts:  # the last may not be full, and then the next rows replace it
            chunks[:-1] = [_on_disk(layout.drafts, chunk) for chunk in chunks[:-1]]
        encoded[name] = EncodedColumn(Checksum.of(lead_in), chunks)
    return EncodedRows(start, first + count, encoded)


def _between(parts: Iterable[NDArray[Any]], start: int, stop: int) -> Iterator[NDArray[Any]]:
    """These rows of the parts, as if they were joined."""
    for part in parts:
        if len(taken := part[max(start, 0) : max(stop, 0)]):
            yield taken
        start -= len(part)
        stop -= len(part)


def _on_disk(drafts: str, chunk: Chunk) -> Chunk:
    assert isinstance(chunk.contents, bytes)
    return chunk._replace(contents=drafted(drafts, chunk.contents))
