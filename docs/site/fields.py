"""A Sphinx extension that fits autodoc to our classes, whose fields are declared with their help."""

import inspect
from collections.abc import Iterator
from typing import Any

from docs.site.jobs import default_of, help_of
from fincompute.core.options import options_of
from fincompute.core.settings import Settings
from fincompute.models.model import Model


def setup(app: Any) -> dict[str, bool]:
    app.connect("autodoc-process-docstring", _add_fields)
    app.connect("autodoc-process-docstring", _mend_attribute, priority=0)
    app.connect("autodoc-process-signature", _shorten_signature)
    return {"parallel_read_safe": True}


def _add_fields(_app: Any, _what: str, _name: str, member: Any, _options: Any, lines: list[str]) -> None:
    if inspect.isclass(member):
        lines += ["", *(f":param {name}: {' '.join(text.split())}" for name, text in _fields_of(member)), ""]


def _mend_attribute(_app: Any, what: str, _name: str, _member: Any, _options: Any, lines: list[str]) -> None:
    if what not in ("attribute", "property") or not lines:
        return
    if lines[0].startswith("Alias for field number"):  # a named tuple's field that has no docstring
        lines.clear()
    else:  # Napoleon takes all before the first colon for a type, so give it an empty one
        lines[0] = f": {lines[0]}"


def _fields_of(kind: type) -> Iterator[tuple[str, str]]:
    if issubclass(kind, Model):
        for name, each in kind.parameters().items():
            yield name, f"{each.meaning}. Fits look from {each.bounds[0]:g} to {each.bounds[1]:g}."
    elif issubclass(kind, Settings):
        for each in options_of(kind):
            default = f" Default: {shown}." if (shown := default_of(each)) else ""
            yield ".".join(each.path), help_of(each) + default


def _shorten_signature(_app: Any, _what: str, _name: str, member: Any, *_: Any) -> tuple[str, None] | None:
    return ("(**settings)", None) if inspect.isclass(member) and issubclass(member, Settings) else None
