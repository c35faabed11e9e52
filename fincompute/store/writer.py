"""Commits. New rows are written first, and the root's consolidated metadata last, in one atomic write.

Until then readers see the old shapes, and the next commit overwrites whatever a crash left beyond them.
"""

import json
import posixpath
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import xarray as xr

from fincompute import __version__
from fincompute.core.errors import InputError
from fincompute.store.arrays import Array, Checksum, Chunk, new_metadata
from fincompute.store.encoding import EncodedRows, Layout
from fincompute.store.errors import explaining_errors
from fincompute.store.files import File, Location
from fincompute.store.reader import Reader, files_at
from fincompute.store.root import FORMAT, FORMAT_VERSION, Root, node_files, read_root, to_json
from fincompute.store.stored import StoredArray


class Append(NamedTuple):
    """What one commit adds to one group.

    Variables on a dimension in `along` are appended, with that dimension first. One that is new, or is
    missing here, is filled with NaN, NaT, "" or 0 in the rows that lack it. Any other variable is written
    the first time that it is given, and never again. The Dataset's attributes update the group's.
    """

    data: xr.Dataset
    along: str | tuple[str, ...] = ()
    chunk_rows: int | None = None
    """For growing arrays that are new. Tall chunks make fewer files, but a commit rewrites the last whole."""


Change: TypeAlias = Append | Sequence[EncodedRows]
Arrays: TypeAlias = dict[str, StoredArray]


def provenance(kind: str) -> dict[str, Any]:
    """The attributes that every store, and every job's result, carries."""
    return {FORMAT: FORMAT_VERSION, "fincompute_kind": kind, "fincompute_version": __version__}


class Writer(Reader):
    """The one writer of a store, which it creates, with `attrs`, if there is none. Use it in a `with` block.

    A second writer waits `wait` seconds and is then refused. So is anything but a store of this `kind`.
    """

    text_rows: int | None = None
    """In a chunk of a new growing array of text, for a writer that makes many small commits."""

    def __init__(
        self, location: Location, kind: str, attrs: Mapping[str, Any] | None = None, wait: float = 10
    ) -> None:
        self.location = location
        self._files = files_at(location)
        with explaining_errors(location):
            if self._files.is_empty():
                self._files.create(Root({"": provenance(kind) | dict(attrs or {})}, {}).encode())
        self._root = read_root(self._files)
        if self.kind != kind:
            raise InputError(
                f"{location} holds {self.kind} results, not {kind}. Give this job another store."
            )
        with explaining_errors(location), ExitStack() as held:
            was_killed = held.enter_context(self._files.lock(wait))
            self._root = read_root(self._files)  # the writer before may have added to it
            self._described = {} if was_killed else self._root.nodes()
            held.callback(self._describe_nodes)
            self._held = held.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def layout(self, group: str, like: Append) -> Layout:
        """For `encode_rows`. `like` has no rows, and any array that the group lacks is made from it."""
        if not like.data.variables.keys() <= self._arrays(group).keys():
            self.commit({group: like})
        [dim] = like.data.dims
        arrays = {name: array for name, array in self._arrays(group).items() if array.dims[:1] == (dim,)}
        return Layout(
            {name: Array(array.path, array.metadata) for name, array in arrays.items()},
            self.size(str(dim), group),
            self._files.drafts,
        )

    def commit(self, changes: Mapping[str, Change], forget: Collection[str] = ()) -> None:
        """Add to these groups (`""` is the root): to all of them or, after any failure, to none.

        A change is an `Append`, or runs from `encode_rows` that follow on from the stored rows. The groups to
        `forget` leave the store, and a later commit may write them afresh.
        """
        if not self._root.is_protected:
            root = self._root.without(())
            self._publish(root, _protecting(root))
        root = self._root.without(forget)
        names = set(root.arrays.get("", ()))
        if isinstance(change := changes.get(""), Append):
            names.update(map(str, change.data.variables))
        if clash := names.intersection([*root.attrs, *changes]):
            raise ValueError(f"A variable at the root and a group cannot both be named {clash.pop()!r}")
        self._publish(root, self._changing(root, changes))

    def _publish(self, root: Root, files: Iterator[File]) -> None:
        """`root` becomes, as the files are drawn, what they leave."""
        with explaining_errors(self.location):
            self._files.put(files)
            self._files.commit(root.encode())
        self._root = root

    def _describe_nodes(self) -> None:
        """A node's own metadata serves only readers that ignore the root's, so it waits till the end."""
        changed = {
            path: node for path, node in self._root.nodes().items() if node != self._described.get(path)
        }
        with suppress(OSError):
            self._files.put(node_files(changed), synced=False)

    def _changing(self, root: Root, changes: Mapping[str, Change]) -> Iterator[File]:
        for group, change in changes.items():
            arrays = root.arrays.setdefault(group, {})
            for parent in PurePosixPath(group).parents[:-1]:
                root.attrs.setdefault(str(parent), {})
            if isinstance(change, Append):
                arrays |= yield from self._appending(group, arrays, change)
                root.attrs[group] = _updated_attrs(root.attrs.get(group, {}), change.data)
            elif change:
                arrays |= yield from _extending(arrays, change)
        # A new node is described at once, so that it can be opened by its own path.
        known = self._root.nodes()
        new = {path: node for path, node in root.nodes().items() if path not in known}
        self._described |= new
        yield from node_files(new)

    def _appending(self, group: str, stored: Arrays, change: Append) -> Generator[File, None, Arrays]:
        variables = change.data.variables
        along = {change.along} if isinstance(change.along, str) else set(change.along)
        lengths = {dim: self.size(dim, group) for dim in along}
        added = {dim: change.data.sizes.get(dim, 0) for dim in along}
        changed = {}
        for name in dict.fromkeys([*stored, *map(str, variables)]):
            array = stored.get(name)
            variable = variables.get(name)
            dims = stored[name].dims if variable is None else variable.dims
            dim = next((str(dim) for dim in dims if dim in along), None)
            if variable is None:
                if array and dim and added[dim]:
                    changed[name] = yield from array.appending([array.blank_rows(added[dim])])
            elif dim:
                variable = variable if dims[0] == dim else variable.transpose(dim, ...)
                rows = change.chunk_rows or (self.text_rows if variable.dtype.kind in "OUT" else None)
                array = array or self._new_array(group, name, new_metadata(variable, True, rows))
                values = np.asarray(variable.values)
                array.check_fits(values, variable.dims)
                if added[dim] or name not in stored:
                    # A new variable is blank in the rows that came before it.
                    gap = array.blank_rows(lengths[dim] - array.length)
                    changed[name] = yield from array.appending([gap, values])
            elif not array:  # it does not grow, so it is written once
                array = self._new_array(group, name, new_metadata(variable, growing=False))
                chunks = array.chunks(0, b"", [np.asarray(variable.values)])
                changed[name] = yield from array.extending(array.length, chunks)
        return changed

    def _new_array(self, group: str, name: str, metadata: dict[str, Any]) -> StoredArray:
        self._files.clear(path := posixpath.join(group, name))
        return StoredArray(self._files, path, _as_read(metadata))


def _protecting(root: Root) -> Iterator[File]:
    """Bring a store to today's format. Its chunks stay as they are."""
    root.attrs[""] = root.attrs[""] | {FORMAT: FORMAT_VERSION}
    for arrays in root.arrays.values():
        for name, array in arrays.items():
            arrays[name] = yield from array.protecting()


def _extending(stored: Arrays, runs: Sequence[EncodedRows]) -> Generator[File, None, Arrays]:
    names = runs[0].columns.keys()
    dim = stored[next(iter(names))].dims[0]
    changed = {}
    for name, array in stored.items():
        if name in names:
            changed[name] = yield from array.extending(runs[-1].stop, _joined(array, name, runs))
        elif array.dims[:1] == (dim,):
            changed[name] = yield from array.appending([array.blank_rows(runs[-1].stop - array.length)])
    return changed


def _joined(array: StoredArray, name: str, runs: Sequence[EncodedRows]) -> list[Chunk]:
    """A column's chunks. Where two runs share one, the later has the rows of both."""
    length = array.length
    last = array.checksums[0] if array.checksums else None
    chunks = {}
    for run in runs:
        column = run.columns[name]
        if run.start != length or column.lead_in != (last if length % array.height else Checksum.of(b"")):
            raise ValueError(f"Rows encoded from {run.start} on do not follow the {length} of {array.path}")
        for chunk in column.chunks:
            chunks[chunk.number] = chunk
            last = chunk.checksum
        length = run.stop
    return list(chunks.values())


def _updated_attrs(stored: dict[str, Any], data: xr.Dataset) -> dict[str, Any]:
    """A group's attributes with the data's, and its coordinates named as xarray expects."""
    attrs = stored | _as_read(data.attrs)
    labels = {str(name) for name in data.coords if name not in data.dims}
    if coordinates := sorted(labels.union(attrs.get("coordinates", "").split())):
        attrs["coordinates"] = " ".join(coordinates)
    return attrs


def _as_read(value: dict[Any, Any]) -> dict[str, Any]:
    """Through JSON, so that a writer sees what a reader would."""
    return dict(json.loads(to_json(value)))
