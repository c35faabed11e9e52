"""What a result is shown as, on a terminal and in HTML, and the words for its numbers."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Panel(NamedTuple):
    title: str
    draw: Callable[["Axes"], None]
    wide: bool = False
    """A long series takes a whole row, where there is room."""


class Chart(NamedTuple):
    """Panels that belong together: one figure in Python, and a grid that folds to the screen on a page."""

    name: str
    note: str
    panels: Sequence[Panel]
    precedes: str = ""
    """The name of a table, if it is to stand just above that and not after them all."""


class Table(NamedTuple):
    name: str
    note: str
    rows: pd.DataFrame


class Page(NamedTuple):
    title: str
    answer: str
    headlines: Mapping[str, Any]
    flags: Sequence[str]
    """Whatever puts the answer in doubt."""
    tables: Sequence[Table] = ()
    """The answer in full. They come before the charts."""
    details: Sequence[Table] = ()
    """These come after the charts, and a terminal leaves out both."""


def as_text(value: Any, digits: int = 4) -> str:
    """A value for people. What is missing is blank."""
    if isinstance(value, str):
        return value
    value = np.asarray(value)[()]
    if pd.isna(value):
        return ""
    if isinstance(value, np.datetime64 | pd.Timestamp):
        return f"{pd.Timestamp(value):%Y-%m-%d %H:%M:%S}".removesuffix(":00").removesuffix(" 00:00")
    if isinstance(value, np.integer):
        return f"{value:,}"
    if isinstance(value, np.floating):
        return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:,.{digits}g}"
    return str(value)


def amount(value: Any) -> str:
    """Of currency: to cents, unless it is tiny or in the thousands."""
    value = float(value)
    return f"{value:,.{2 if abs(value) < 1000 else 0}f}" if abs(value) >= 1 else as_text(value + 0.0)


def is_numeric(cells: Iterable[str]) -> bool:
    """Whether a column should align right."""
    return all(re.fullmatch(r"([-+\d.,e%±*?\s]|to|inf)*", cell) for cell in cells)


def with_error(value: Any, stderr: Any) -> str:
    """A value to as many places as two digits of its standard error take."""
    value = float(value)
    stderr = float(stderr)
    if not 1e-9 * abs(value) < stderr < np.inf:
        return as_text(value, 6)
    places = max(0, 1 - int(np.floor(np.log10(stderr))))
    return f"{value:,.{places}f} ± {stderr:,.{places}f}"


def formatted(values: Any, form: str) -> list[str]:
    """A table's column, in one format."""
    return ["" if np.isnan(value) else format(value, form) for value in np.asarray(values)]


def sentence(text: str) -> str:
    return f"{text.rstrip('.: ')}."


def percent(share: Any) -> str:
    return f"{100 * float(share):.4g}%"


def counted(count: Any, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if int(count) == 1 else 's'}"


def spread_over(count: int, most: int) -> list[int]:
    """At most `most` of `count` places, evenly spaced, with both ends."""
    return [round(place) for place in np.linspace(0, count - 1, min(count, most))]
