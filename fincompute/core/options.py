"""A job's settings as one flat list, from which its command and its Python call are made."""

import ast
import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from fincompute.core.settings import Option, PythonObject, Settings, option_of, tables_in

_LISTS = (list, tuple, Sequence)


class FlatSetting(NamedTuple):
    path: tuple[str, ...]
    """Its tables in a job file, and then its key."""
    shown_path: tuple[str, ...]
    """The same without the flat tables."""
    field: FieldInfo
    help: str

    @property
    def option(self) -> Option:
        return option_of(self.field)

    @property
    def is_positional(self) -> bool:
        return self.option.positional and len(self.path) == 1

    @property
    def keyword(self) -> str | None:
        """In Python, unless it is given within its table."""
        return self.shown_path[0] if len(self.shown_path) == 1 else None

    @property
    def default(self) -> Any:
        if self.field.is_required():
            return inspect.Parameter.empty if len(self.path) == 1 else None
        return self.field.get_default(call_default_factory=True)

    @property
    def is_table(self) -> bool:
        return any(tables_in(self.field.annotation))

    @property
    def forms(self) -> list[Any]:
        """The types that a file or a command can give it as."""
        return [] if PythonObject in self.field.metadata else list(forms_of(self.field.annotation))

    @property
    def members(self) -> list[Any]:
        """The types in any list that it may be."""
        return [member for form in self.forms for member in members_of(form)]


@cache
def options_of(settings: type[Settings]) -> list[FlatSetting]:
    """Every setting, each table before its own."""
    return list(_flattened(settings, (), ()))


def _flattened(
    settings: type[Settings], path: tuple[str, ...], shown: tuple[str, ...]
) -> Iterator[FlatSetting]:
    for name, field in settings.model_fields.items():
        option = option_of(field)
        is_the_outer_jobs = bool(path and field.exclude)  # such as the store of a job within a job
        if option.file_only or is_the_outer_jobs:
            continue
        yield FlatSetting((*path, name), (*shown, name), field, _help_of(settings, name))
        # A table that comes only in lists has no options of its own, since none could say which is meant.
        # Of tables that may stand for one another, the first to have a setting describes it.
        inner: dict[tuple[str, ...], FlatSetting] = {}
        for table in (form for form in forms_of(field.annotation) if form in tables_in(field.annotation)):
            for each in _flattened(table, (*path, name), shown if option.flat else (*shown, name)):
                inner.setdefault(each.path, each)
        yield from inner.values()


def _help_of(settings: type[Settings], name: str) -> str:
    tables = (each for each in settings.__mro__ if issubclass(each, Settings))
    found = (_docstrings_in(table.__module__).get((table.__name__, name)) for table in tables)
    return next(filter(None, found), "")


@cache
def _docstrings_in(module: str) -> dict[tuple[str, str], str]:
    """By class and field. pydantic can find them too, but takes a twentieth of a second of every start."""
    try:
        source = ast.parse(inspect.getsource(sys.modules[module]))
    except (OSError, TypeError):  # it was typed at a prompt
        return {}
    return {
        (table.name, ast.unparse(field.target)): inspect.cleandoc(str(below.value.value))
        for table in source.body
        if isinstance(table, ast.ClassDef)
        for field, below in pairwise(table.body)
        if isinstance(field, ast.AnnAssign)
        and isinstance(below, ast.Expr)
        and isinstance(below.value, ast.Constant)
    }


def forms_of(annotation: Any) -> Iterator[Any]:
    """The members of a union, without their marks, and without None or what only Python can give."""
    origin = get_origin(annotation)
    if origin is Annotated:
        if PythonObject not in annotation.__metadata__:
            yield from forms_of(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from forms_of(member)
    elif annotation is not NoneType and (members_of(annotation) or origin not in _LISTS):
        yield annotation


def is_text(form: Any) -> bool:
    """Whether a value of this type is written as it is, and not as a number, a list or a table."""
    if get_origin(form) is Literal:
        return isinstance(get_args(form)[0], str)
    return form not in (int, float, bool, Any) and not get_origin(form) and not list(tables_in(form))


def members_of(form: Any) -> list[Any]:
    """The types in a list, or none if it is not one."""
    if get_origin(form) not in _LISTS:
        return []
    return [inner for each in get_args(form) if each is not ... for inner in forms_of(each)]


def is_mapping(form: Any) -> bool:
    return get_origin(form) in (dict, Mapping)
