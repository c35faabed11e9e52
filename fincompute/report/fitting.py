"""Fitting a table to a terminal: words wrap, numbers do not, and columns that are left over go beneath."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from fincompute.report.page import is_numeric

GAP = 2
"""What each column takes beyond its text."""
SHORT_PHRASE = 16
"""Text no longer than this, such as a date with its time, stays on one line."""


class Column(NamedTuple):
    name: str
    cells: Sequence[str]

    def least_width(self, room: int) -> int:
        """A word is cut only if it would take over half of the room."""
        longest = _widest(self.cells)
        words = [word for text in (self.name, *self.cells) for word in text.split()]
        unbroken = longest if is_numeric(self.cells) else min(longest, SHORT_PHRASE)
        return max(1, unbroken, min(_widest(words), room // 2))


def fitted(columns: Sequence[Column], room: int) -> Iterator[list[tuple[Column, int]]]:
    """Tables that each fit in the room, as columns with their widths. All repeat those that name the rows."""
    least = [column.least_width(room) for column in columns]

    def taken(places: Iterable[int]) -> int:
        return sum(least[place] + GAP for place in places)

    labels = 1
    while _has_twins(columns[:labels]) and labels < len(columns) and taken(range(labels + 1)) <= room // 2:
        labels += 1
    blocks = [list(range(labels))]
    for place in range(labels, len(columns)):
        if len(blocks[-1]) > labels and taken([*blocks[-1], place]) > room:
            blocks.append(list(range(labels)))
        blocks[-1].append(place)
    for block in blocks:
        own = [columns[place] for place in block]
        widths = _widened(own, [least[place] for place in block], room - taken(block))
        yield list(zip(own, widths, strict=True))


def _widened(columns: Sequence[Column], widths: list[int], spare: int) -> list[int]:
    """Spare room goes first to the narrowest column whose cells wrap, and then likewise to headings."""
    for wanted in ([_widest(each.cells) for each in columns], [_widest([each.name]) for each in columns]):
        while spare > 0 and (short := [place for place, width in enumerate(widths) if width < wanted[place]]):
            widths[min(short, key=widths.__getitem__)] += 1
            spare -= 1
    return widths


def _has_twins(columns: Sequence[Column]) -> bool:
    rows = list(zip(*(column.cells for column in columns), strict=True))
    return len(set(rows)) < len(rows)


def _widest(texts: Iterable[str]) -> int:
    return max((cell_len(line) for text in texts for line in text.splitlines()), default=0)
