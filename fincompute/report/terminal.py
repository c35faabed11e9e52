"""A page on a terminal: results on standard output, and everything else on standard error."""

import json
import logging
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from fincompute.report.fitting import Column, fitted
from fincompute.report.page import Page, as_text, is_numeric

if TYPE_CHECKING:
    from fincompute.core.runner import Progress

MOST_ROWS = 40
MOST_FLAGS = 12
NO_LIMIT = 10_000
"""The width of a file or a pipe."""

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


def printable(value: Any) -> str:
    """A value as text, with no control characters for a terminal to obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", as_text(value, digits=6))


def print_page(page: Page) -> None:
    """All that the page has but its details. Its flags go to standard error."""
    _say(page.title, "bold")
    _say(page.answer)
    if page.headlines:
        print_table(["", ""], page.headlines.items())
    for name, note, rows in page.tables:
        if len(rows) > MOST_ROWS:
            note = f"{note} These are {MOST_ROWS} of {len(rows):,} rows; an export has them all.".lstrip()
        if len(rows):
            heading = name[:1].upper() + name[1:]
            print_table(list(rows), rows[:MOST_ROWS].itertuples(index=False), heading, note)
    notify(page.flags)


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "", note: str = ""
) -> None:
    """Print a table. Cells are text, numbers or times; columns of numbers, formatted or not, align right."""
    cells = [[printable(value) for value in row] for row in rows]
    table = [Column(printable(name), [row[place] for row in cells]) for place, name in enumerate(columns)]
    if title:
        _say(title, "bold")
    if note:
        _say(note, "dim")
    for block in fitted(table, stdout.width if stdout.is_terminal else NO_LIMIT):
        _print_block(block)


def _print_block(block: Sequence[tuple[Column, int]]) -> None:
    from rich import box
    from rich.table import Table

    has_names = any(column.name for column, _ in block)
    table = Table(box=box.SIMPLE_HEAD, show_header=has_names, pad_edge=False, collapse_padding=True)
    for column, width in block:
        table.add_column(
            _wrapped(column.name, width), justify="right" if is_numeric(column.cells) else "left"
        )
    for row in zip(
        *([_wrapped(cell, width) for cell in column.cells] for column, width in block), strict=True
    ):
        table.add_row(*row)
    table.width = stdout.measure(table, options=stdout.options.update_width(2 * NO_LIMIT)).maximum
    stdout.print(table, crop=False)


def _wrapped(text: str, width: int) -> Text:
    """Its own line breaks stand, unless a line is too long."""
    if all(cell_len(line) <= width for line in text.splitlines()):
        return Text(text)
    lines = Text(text.replace("\n", " ")).wrap(stdout, width, overflow="fold")
    return Text("\n".join(line.plain.rstrip() for line in lines))


def _say(text: str, style: str | None = None) -> None:
    """A terminal would break the lines in the middle of a word or a number."""
    stdout.print(printable(text), style=style, soft_wrap=not stdout.is_terminal)


def notice(message: str) -> None:
    """Tell the user something, on standard error."""
    stderr.print(printable(message), soft_wrap=True)


def notify(flags: Sequence[str]) -> None:
    for flag in flags[:MOST_FLAGS]:
        stderr.print(printable(flag), soft_wrap=not stderr.is_terminal)
    if len(flags) > MOST_FLAGS:
        notice(f"... and {len(flags) - MOST_FLAGS:,} more, which a report lists.")


def explain_error(error: Exception) -> str:
    """The message for a user's mistake."""
    if isinstance(error, OSError) and error.filename:
        return printable(f"{error.filename}: {error.strerror}")
    return printable(str(error))


class _Notices(logging.Handler):
    """The library's warnings, a run's account of its time, and the first report that it is compiling."""

    compiling = False

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != "fincompute.compile":
            notice(record.getMessage())
        elif not self.compiling:
            self.compiling = True
            notice("Compiling kernels for this machine; later runs load them from the cache.")


@cache
def show_notices() -> None:
    """From now on. It is for commands: a program has its own handlers."""
    logging.getLogger("fincompute").addHandler(_Notices())
    logging.raiseExceptions = False  # or Prefect prints each failure to send a log to its server
    for name in ("fincompute.compile", "fincompute.run"):
        logging.getLogger(name).setLevel(logging.INFO)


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
            bar.update(task, description=printable(message), completed=done)

        yield update
