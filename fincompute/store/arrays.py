"""One Zarr 3 array, chunked along its first axis: its metadata, and its chunks as bytes.

Chunks are encoded here because a commit touches the last chunk of some fifty arrays, and zarr-python's cost
for each would be most of a calibration's time. Nothing here touches a file, so workers can encode too.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from isal.isal_zlib import crc32
from numcodecs import VLenUTF8, Zstd
from numpy.typing import NDArray

from fincompute.store.files import Draft

GROWING_CHUNK_BYTES = 2**17  # each commit rewrites the last chunk
FIXED_CHUNK_BYTES = 2**22
PACKED = ("byte",)
"""The dimensions of an array of packed records. They are bulky, and mostly numbers that do not compress."""
PACKED_CHUNK_BYTES = 2**20
TEXT_BYTES = 16  # a typical string's, for sizing chunks
COUNT_BYTES = 4  # a chunk of text begins with the number of its strings
TEXT_CODEC = {"configuration": {}, "name": "vlen-utf8"}
NUMBER_CODEC = {"configuration": {"endian": "little"}, "name": "bytes"}
ZSTD_CODEC = {"name": "zstd", "configuration": {"level": 1, "checksum": True}}
COMPRESSOR = Zstd(level=1, checksum=True)
PACKED_COMPRESSOR = Zstd(level=-1, checksum=True)
# With xarray's own choice of units, a time appended later may not be a whole number of them.
TIME_ATTRIBUTES = {
    "M": {"units": "nanoseconds since 1970-01-01", "calendar": "proleptic_gregorian"},
    "m": {"units": "nanoseconds", "dtype": "timedelta64[ns]"},
}


def stored_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Text is held as objects, and time in nanoseconds."""
    if dtype.kind in "OUT":
        return np.dtype(object)
    return np.dtype(f"{dtype.kind}8[ns]") if dtype.kind in "Mm" else dtype


def blank(dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """A read-only array of what stands for no value: NaN, NaT, "" or 0."""
    value = {"f": np.nan, "c": np.nan, "M": "NaT", "m": "NaT", "O": ""}.get(dtype.kind, 0)
    return np.broadcast_to(np.array(value, dtype), shape)


@cache
def _blank_bytes(dtype: np.dtype[Any]) -> bytes:
    """One blank value, as it lies in a chunk. Of text, only its length does."""
    return bytes(COUNT_BYTES) if dtype.kind == "O" else blank(dtype, ()).tobytes()


class Checksum(NamedTuple):
    """Of the rows in a chunk, before compression. Rows that are added behind them leave it true."""

    size: int
    crc: int

    @classmethod
    def of(cls, rows: bytes | memoryview) -> "Checksum":
        return cls(len(rows), crc32(rows))


class Chunk(NamedTuple):
    number: int
    contents: bytes | Draft
    checksum: Checksum


class Array:
    """An array as its metadata describes it. A scalar counts as one row."""

    def __init__(self, path: str, metadata: dict[str, Any]) -> None:
        self.path = path
        self.metadata = metadata
        self.dims: tuple[str, ...] = tuple(metadata["dimension_names"])
        self.shape: tuple[int, ...] = tuple(metadata["shape"])
        self.chunk_shape: tuple[int, ...] = tuple(metadata["chunk_grid"]["configuration"]["chunk_shape"])
        self.length = self.shape[0] if self.shape else 1
        self.height = self.chunk_shape[0] if self.shape else 1
        self.chunk_count = 0 if 0 in self.shape else math.ceil(self.length / self.height)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        for kind, attributes in TIME_ATTRIBUTES.items():
            if attributes.items() <= self.metadata["attributes"].items():
                return np.dtype(f"{kind}8[ns]")
        return np.dtype(str(self.metadata["data_type"]).replace("string", "O"))

    def blank_rows(self, count: int) -> NDArray[Any]:
        return blank(self.dtype, (count, *self.shape[1:]))

    def check_fits(self, values: NDArray[Any], dims: tuple[Any, ...]) -> None:
        dtype = stored_dtype(values.dtype)
        holds = dtype == self.dtype or (self.dtype.kind != "O" and np.can_cast(dtype, self.dtype))
        if dims != self.dims or values.shape[1:] != self.shape[1:] or (values.size and not holds):
            raise ValueError(
                f"Cannot append {dtype} {dims} {values.shape} to {self.path}, "
                f"which is {self.dtype} {self.dims} {self.shape}"
            )

    def chunk_name(self, number: int) -> str:
        """A chunk's file: `path/c/3/0` for the fourth chunk of a matrix, and `path/c` for a scalar."""
        return f"{self.path}/c/{number}" + "/0" * (len(self.shape) - 1) if self.shape else f"{self.path}/c"

    def chunks(self, start: int, lead_in: bytes, parts: Iterable[NDArray[Any]]) -> Iterator[Chunk]:
        """The chunks that put these runs of rows, one after another, from row `start` on.

        `lead_in` has the rows that come before `start` in its chunk.
        """
        if 0 in self.shape[1:]:
            return
        number, used = divmod(start, self.height)
        rows = [lead_in]
        for part in map(np.atleast_1d, parts):
            while len(part):
                taken = min(self.height - used, len(part))
                rows.append(self.to_bytes(part[:taken]))
                part = part[taken:]
                used += taken
                if used == self.height:
                    yield self.compressed(number, b"".join(rows), used)
                    number += 1
                    used = 0
                    rows = []
        if used:
            yield self.compressed(number, b"".join(rows), used)

    def to_bytes(self, values: NDArray[Any]) -> bytes:
        """Rows as they lie in a chunk. Those of two runs of rows can be joined."""
        values = values.astype(self.dtype, copy=False)
        if self.dtype.kind != "O":
            return values.tobytes()
        try:
            raw = VLenUTF8().encode(values.ravel())
        except UnicodeEncodeError:  # a file's name need not be UTF-8
            raw = VLenUTF8().encode([text.encode(errors="backslashreplace").decode() for text in values.flat])
        return bytes(raw[COUNT_BYTES:])

    def from_bytes(self, rows: memoryview, count: int) -> NDArray[Any]:
        shape = (count, *self.shape[1:])
        if self.dtype.kind != "O":
            return np.frombuffer(rows, self.dtype, math.prod(shape)).reshape(shape)
        # Equal strings share one object: most columns hold few, and a history has many rows.
        codes, distinct = pd.factorize(VLenUTF8().decode(self._header(count) + rows))
        return np.asarray(distinct[codes], object).reshape(shape)

    def decompressed(self, contents: bytes) -> memoryview:
        """A chunk's rows, and the padding behind them. A corrupt one raises `RuntimeError`."""
        return memoryview(COMPRESSOR.decode(contents))[len(self._header(0)) :]

    def compressed(self, number: int, rows: bytes, count: int) -> Chunk:
        padding = _blank_bytes(self.dtype) * ((self.height - count) * math.prod(self.shape[1:]))
        compressor = PACKED_COMPRESSOR if self.dims == PACKED else COMPRESSOR
        contents = compressor.encode(self._header(self.height) + rows + padding)
        return Chunk(number, bytes(contents), Checksum.of(rows))

    def _header(self, count: int) -> bytes:
        if self.dtype.kind != "O":
            return b""
        return (count * math.prod(self.shape[1:])).to_bytes(COUNT_BYTES, "little")


def new_metadata(variable: xr.Variable, growing: bool, chunk_rows: int | None = None) -> dict[str, Any]:
    """That of an array for this variable: of no rows if it is to grow."""
    values = np.asarray(variable.values)
    dtype = stored_dtype(values.dtype)
    is_text = dtype.kind == "O"
    is_time = dtype.kind in "Mm"
    chunk = [max(size, 1) for size in values.shape]
    if chunk:
        # Narrow numbers count as wide ones, so that a table's columns are cut at the same rows.
        row_bytes = math.prod(chunk[1:]) * (TEXT_BYTES if is_text else max(dtype.itemsize, 8))
        most_rows = max((GROWING_CHUNK_BYTES if growing else FIXED_CHUNK_BYTES) // row_bytes, 1)
        most_rows = PACKED_CHUNK_BYTES if variable.dims == PACKED else most_rows
        chunk[0] = chunk_rows or (most_rows if growing else min(chunk[0], most_rows))
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [0, *values.shape[1:]] if growing else list(values.shape),
        "dimension_names": list(variable.dims),
        "data_type": "string" if is_text else "int64" if is_time else dtype.name,
        "fill_value": {"O": "", "f": "NaN", "c": ["NaN", "NaN"], "b": False}.get(dtype.kind, 0),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "codecs": [TEXT_CODEC if is_text else NUMBER_CODEC, ZSTD_CODEC],
        "attributes": variable.attrs | TIME_ATTRIBUTES.get(dtype.kind, {}),
    }
