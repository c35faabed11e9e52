"""Settings that are checked before any work starts."""

import difflib
import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Any, Final

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError

MISSING_PATH: Final = "missing_path"

_folder: ContextVar[Path] = ContextVar("job_folder", default=Path())


@contextmanager
def relative_to(folder: Path) -> Iterator[None]:
    """Settings made within the block take their relative paths from this folder."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def resolve(path: Path | str) -> Path:
    """A setting's path, made absolute. A link keeps its own name, which may say what the file holds."""
    path = _folder.get() / Path(path).expanduser()
    return path.parent.resolve() / path.name


def _existing(path: Path) -> Path:
    if not (path := resolve(path)).exists():
        raise PydanticCustomError(MISSING_PATH, "{path} does not exist", {"path": str(path)})
    return path


def absolute_location(value: Any) -> Any:
    return str(resolve(value)) if isinstance(value, str | Path) and "://" not in str(value) else value


InputPath = Annotated[Path, AfterValidator(_existing)]
"""A file or folder that must exist. In a job file it is relative to that file."""

StorePath = Annotated[str, BeforeValidator(absolute_location)]
"""A store's folder, made absolute in the same way, or its `s3://` address."""


class Settings(BaseModel):
    """The base of a job, and of each table within one: frozen, finite, and with no unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _suggest_spelling(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known and (close := difflib.get_close_matches(str(key), known, n=1)):
                raise ValueError(f"unknown setting {key!r}; did you mean {close[0]!r}?")
        return given


def explain(error: ValidationError) -> str:
    """pydantic's findings, as one message that names each setting."""
    findings = []
    for finding in error.errors():
        setting = ".".join(map(str, finding["loc"]))
        cause = {
            "extra_forbidden": "unknown setting",
            "missing": "this setting is required",
            MISSING_PATH: finding["msg"],
            "value_error": finding["msg"].removeprefix("Value error, "),
        }.get(finding["type"], f"{finding['msg']}, not {finding['input']!r:.60}")
        findings.append(f"{setting}: {cause}" if setting else cause)
    return "; ".join(findings)


def content_hash(value: Any) -> str:
    """A hash of plain values and arrays, in which a `Path` stands for what it holds, or a glob matches."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=_contents).encode()).hexdigest()[:32]


def matches(pattern: Path) -> list[Path]:
    return sorted(Path(pattern.anchor).glob(str(pattern.relative_to(pattern.anchor))))


def _contents(value: Any) -> Any:
    if isinstance(value, Path):
        if value.is_dir():
            return {entry.name: entry for entry in value.iterdir() if not entry.name.startswith(".")}
        if not value.exists():
            return matches(value)
        with value.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    if isinstance(value, np.ndarray):
        numeric = value.dtype.kind in "biuf"
        return [value.shape, hashlib.sha256(value.tobytes()).hexdigest()] if numeric else value.tolist()
    return str(value)
