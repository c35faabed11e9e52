"""The reference's page of the commands that run no job of their own, each with its help."""

import io

from rich.console import Console

from docs.site.markup import page
from fincompute.cli import COMMANDS, build_app
from fincompute.core.registry import OTHER_COMMANDS

WIDTH = 88


def command_pages() -> dict[str, str]:
    sections = [
        f"## fincompute {words}\n\n```text\n{_help_of(words)}\n```" for words in COMMANDS | OTHER_COMMANDS
    ]
    opening = (
        "These run job files, and look after stores, reports and the machine. Each is as `--help` shows it."
    )
    return {"reference/commands": page("Other commands", opening, *sections)}


def _help_of(words: str) -> str:
    text = io.StringIO()
    build_app().help_print(words.split(), console=Console(file=text, width=WIDTH, color_system=None))
    return text.getvalue().strip()
