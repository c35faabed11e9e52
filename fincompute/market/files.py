"""Files, folders and globs to a list of files."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from fincompute.errors import InputError

PathLike = str | os.PathLike[str]
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".gz", ".zip", ".parquet", ".pq", ".json")


def find_files(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """The files named, each once, sorted. A folder gives the data files at any depth that are not hidden."""
    found: dict[Path, Path] = {}
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        path = Path(given).expanduser()
        matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        files = [file for match in matches for file in (_data_files(match) if match.is_dir() else [match])]
        if not files and path.is_dir():
            raise InputError(f"{given} holds no data files (names that end in {', '.join(SUFFIXES)}).")
        if not files:
            raise InputError(f"{given}: no such file or folder, and no file matches it as a pattern.")
        found |= {file.resolve(): file for file in files}
    return sorted(found.values())


def _data_files(folder: Path) -> Iterable[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and not name.endswith(".zarr")]
        yield from (Path(parent, n) for n in names if n.lower().endswith(SUFFIXES) and n[0] not in ".~")
