"""The root's `zarr.json`, which describes every group and array, so that replacing it is a commit."""

import json
import zlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from fincompute.core.errors import InputError
from fincompute.store.arrays import Checksum
from fincompute.store.errors import DamageError
from fincompute.store.files import ROOT, File, Files
from fincompute.store.stored import StoredArray

FORMAT_VERSION = 2
FORMAT = "fincompute_format"
HISTORY_GROUPS = "fincompute_history_groups"
"""If the root has this attribute, only the groups that it lists are sure never to be replaced."""
UNFINISHED_BACKUP = b'{"fincompute": "This backup has not finished."}'


class Root(NamedTuple):
    """What one commit left: the attributes of each group (`""` is the root), and each group's arrays."""

    attrs: dict[str, dict[str, Any]]
    arrays: dict[str, dict[str, StoredArray]]

    @property
    def all_arrays(self) -> list[StoredArray]:
        return [array for group in self.arrays.values() for array in group.values()]

    @property
    def is_protected(self) -> bool:
        """Format 1 has no checksums, and another program that rewrites the root leaves them out."""
        has_checksums = all(array.checksums is not None for array in self.all_arrays)
        return has_checksums and self.attrs[""][FORMAT] == FORMAT_VERSION

    def without(self, groups: Collection[str]) -> "Root":
        """A copy that lacks these groups. The root group keeps the attributes that say what the store is."""
        own = {
            name: value for name, value in self.attrs[""].items() if name.startswith(("fincompute_", "job_"))
        }
        return Root(
            {"": own} | {group: attrs for group, attrs in self.attrs.items() if group not in groups},
            {group: dict(arrays) for group, arrays in self.arrays.items() if group not in groups},
        )

    def nodes(self) -> dict[str, dict[str, Any]]:
        """The Zarr metadata of all that lies below the root, by path."""
        nodes = {path: _group(attrs) for path, attrs in self.attrs.items() if path}
        nodes |= {array.path: array.metadata for array in self.all_arrays}
        # Sorted by group, as zarr-python expects; arrays stay in the order that they were given.
        return dict(sorted(nodes.items(), key=lambda item: item[0].rpartition("/")[0]))

    def encode(self) -> bytes:
        nodes = self.nodes()
        consolidated = {"kind": "inline", "must_understand": False, "metadata": nodes}
        if self.is_protected:
            chunks = dict(sorted((array.path, array.checksums) for array in self.all_arrays))
            consolidated["checksums"] = {"metadata": zlib.crc32(to_json(nodes)), "chunks": chunks}
        return to_json(_group(self.attrs[""]) | {"consolidated_metadata": consolidated})


def read_root(files: Files) -> Root:
    try:
        [contents] = files.get([ROOT])
    except (FileNotFoundError, NotADirectoryError):
        with suppress(OSError):
            if not files.is_empty():
                raise _no_store(files, f" If it is a copy of one, it is damaged: it has no {ROOT}.") from None
        raise _no_store(files) from None
    if contents.rstrip() == UNFINISHED_BACKUP:
        raise InputError(f"{files} is a backup that has not finished. Run `fincompute store backup` again.")
    try:
        root = json.loads(contents)
        version = int(root["attributes"][FORMAT])
    except ValueError:
        raise DamageError(str(files), f"{ROOT} is corrupt or cut short") from None
    except (KeyError, TypeError):
        raise _no_store(files) from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{files} has store format {version}, and this fincompute knows formats up to "
            f"{FORMAT_VERSION}. Upgrade fincompute."
        )
    try:
        decoded = _decoded(files, root)
    except (KeyError, TypeError, ValueError):
        raise DamageError(str(files), f"{ROOT} is not as it was committed") from None
    if version == 1:
        _check_lengths(files, decoded.all_arrays)
    return decoded


def node_files(nodes: dict[str, dict[str, Any]]) -> Iterator[File]:
    return (File(f"{path}/{ROOT}", to_json(node)) for path, node in nodes.items())


def to_json(value: Any) -> bytes:
    return json.dumps(value, default=lambda array: array.tolist()).encode()


def _no_store(files: Files, remark: str = "") -> InputError:
    return InputError(
        f"{files} is not a fincompute store. To read, give the path that a run stored its results at; "
        f"to write, give a new path or an empty folder.{remark}"
    )


def _check_lengths(files: Files, arrays: list[StoredArray]) -> None:
    """Format 1 wrote an array's own metadata before the root, so one that is shorter was copied too early."""
    try:
        shapes = [
            json.loads(each)["shape"] for each in files.get([f"{array.path}/{ROOT}" for array in arrays])
        ]
    except (FileNotFoundError, KeyError, ValueError):
        return  # no row depends on these files
    for array, shape in zip(arrays, shapes, strict=True):
        if tuple(shape) < array.shape:
            raise DamageError(str(files), f"{array.path} is older than {ROOT}")


def _decoded(files: Files, root: dict[str, Any]) -> Root:
    nodes = root["consolidated_metadata"]["metadata"]
    recorded = root["consolidated_metadata"].get("checksums")
    if recorded and recorded["metadata"] != zlib.crc32(to_json(nodes)):
        raise ValueError
    decoded = Root({"": root["attributes"]}, {})
    for path, node in nodes.items():
        if node["node_type"] == "group":
            decoded.attrs[path] = node["attributes"]
        else:
            group, _, name = path.rpartition("/")
            checksums = [Checksum(*pair) for pair in recorded["chunks"][path]] if recorded else None
            decoded.arrays.setdefault(group, {})[name] = StoredArray(files, path, node, checksums)
    return decoded


def _group(attrs: dict[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attrs}
