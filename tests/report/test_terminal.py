"""Tables on a terminal that is narrower than they are."""

import io

import pytest
from rich.cells import cell_len
from rich.console import Console

from fincompute.report import terminal

NAMES = ["symbol", "time", "description", *(f"greek number {place}" for place in range(9))]
ROWS = [
    ["日経", f"2025-03-0{day} 14:35", "worst-of autocallable on two stocks"]
    + [f"-{day}{place},222.5 ± 0.25" for place in range(9)]
    for day in (3, 4)
]


def printed(monkeypatch, width, names, rows):
    screen = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=width, height=24)
    monkeypatch.setattr(terminal, "stdout", screen)
    terminal.print_table(names, rows, note="It lost 1,234,567 in all. " * 9)
    return screen.file.getvalue()


@pytest.mark.parametrize("width", [60, 80, 81, 120, 300])
def test_no_number_or_word_is_cut_and_each_number_stands_by_its_row_s_labels(monkeypatch, width):
    text = printed(monkeypatch, width, NAMES, ROWS)
    lines = text.splitlines()
    assert max(map(cell_len, lines)) <= width
    assert text.count("autocallable") == 2 and text.count("1,234,567") == 9
    for symbol, time, _, *numbers in ROWS:
        for number in numbers:
            [line] = [line for line in lines if number in line]
            assert symbol in line and time in line


def test_a_word_that_is_wider_than_the_terminal_is_folded_and_not_lost(monkeypatch):
    text = printed(monkeypatch, 80, ["file", "rows"], [["x" * 200, 12345]])
    assert max(map(len, text.splitlines())) <= 80 and text.count("x") == 200 and "12,345" in text


def test_a_flag_is_wrapped_between_its_words(monkeypatch):
    screen = Console(file=io.StringIO(), force_terminal=True, color_system=None, width=40, height=24)
    monkeypatch.setattr(terminal, "stderr", screen)
    terminal.notify(["It lost 1,234,567 in all. " * 9])
    text = screen.file.getvalue()
    assert max(map(len, text.splitlines())) <= 40 and text.count("1,234,567") == 9
