"""What commands print: results on standard output, and everything else on standard error."""

import json
import logging
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.console import Console
from rich.text import Text

from fincompute.errors import FincomputeError

if TYPE_CHECKING:
    import xarray as xr

    from fincompute.jobs.runner import Progress

# Without markup, a symbol or file name such as "[red]" stays text.
stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)


def plain(value: Any) -> Any:
    """A value as JSON's own types. NaN, NaT and infinity are None, and times are ISO 8601."""
    if isinstance(value, Mapping):
        return {str(key): plain(member) for key, member in value.items()}
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        array = np.asarray(value)
        return [plain(member) for member in array] if array.ndim else plain(array[()])
    if isinstance(value, list | tuple):
        return [plain(member) for member in value]
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]")
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, date):
        return value.isoformat() if value == value else None
    return value if value is None or isinstance(value, int | str) else str(value)


def print_json(value: Any) -> None:
    """Print strict JSON. The value may hold NumPy and xarray values; a Dataset gives its data variables."""
    print(json.dumps(plain(value), indent=2, allow_nan=False))


def as_text(value: Any) -> str:
    """A value for people: six significant digits, and no control characters for a terminal to obey."""
    value = plain(value)
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:,.6g}"
    return "" if value is None else re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", str(value))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    """Print a table. Cells are text, numbers or times; columns of numbers, formatted or not, align right."""
    from rich import box
    from rich.table import Table

    cells = [[as_text(value) for value in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_header=any(columns), pad_edge=False, collapse_padding=True)
    for place, name in enumerate(columns):
        numeric = all(re.fullmatch(r"[-+\d.,e% ±]*", row[place]) for row in cells)
        table.add_column(Text(as_text(name)), justify="right" if numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    if title:
        stdout.print(as_text(title), style="bold", soft_wrap=True)
    if not stdout.is_terminal:  # a file or pipe has no width to fold numbers at
        table.width = stdout.measure(table, options=stdout.options.update_width(10_000)).maximum
    stdout.print(table, crop=False)


def print_fields(fields: Mapping[str, Any], title: str = "") -> None:
    """Print names beside their values."""
    print_table(["", ""], fields.items(), title)


def notice(message: str) -> None:
    """Tell the user something, on standard error."""
    stderr.print(as_text(message), soft_wrap=True)


def show_any(result: "xr.Dataset", as_json: bool) -> None:
    """Show a result of any kind: its scalars, and the shapes of the rest."""
    if as_json:
        print_json(result.variables)
    else:
        print_fields(
            {
                str(name): " x ".join(f"{size} {dim}" for dim, size in array.sizes.items()) or array
                for name, array in result.data_vars.items()
            }
        )


def explain_error(error: Exception) -> str:
    """The message for a user's mistake. Any other error is a fault of ours, and is raised again."""
    if isinstance(error, FincomputeError):
        return as_text(str(error))
    if isinstance(error, OSError):
        return as_text(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    from pydantic import ValidationError

    from fincompute.jobs.settings import explain

    if isinstance(error, ValidationError):
        return as_text(explain(error))
    raise error


class _Notices(logging.Handler):
    """The library's warnings, and the first of its reports that it is compiling."""

    compiling = False

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != "fincompute.compile":
            notice(record.getMessage())
        elif not self.compiling:
            self.compiling = True
            notice("Compiling kernels for this machine; later runs load them from the cache.")


logging.getLogger("fincompute").addHandler(_Notices())
logging.getLogger("fincompute.compile").setLevel(logging.INFO)


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """A bar on standard error, if that is a terminal. It is gone when the block ends."""
    if not stderr.is_terminal:
        yield lambda *_: None
        return
    from rich import progress as bars

    columns = (
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=stderr, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None)

        def update(message: str, done: int, total: int | None) -> None:
            bar.tasks[0].total = total  # `update` cannot set it back to unknown
            bar.tasks[0].finished_time = None
            bar.update(task, description=as_text(message), completed=done)

        yield update
