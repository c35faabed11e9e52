"""All that Sphinx reads: the written pages, the files that they link to, and the reference."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from docs.site.commands import command_pages
from docs.site.jobs import job_pages
from docs.site.markup import directive, page
from docs.site.names import name_pages
from docs.site.navigation import SECTIONS

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
LINK = re.compile(r"\]\((?!https?:|#)([^)#]+)")
PICTURES = (".png", ".svg", ".jpg")
LANGUAGES = {".py": "python", ".toml": "toml", ".sh": "bash"}


def gather(folder: Path) -> None:
    """Lay the sources out as the repository is, so that a link means the same in both."""
    names = name_pages()
    jobs = job_pages() | command_pages()
    pages = {_name_of(path).removesuffix(".md"): _text_of(path) for path in PAGES} | names | jobs
    sections = {title: [f"docs/{name}" for name in listed] for title, listed in SECTIONS.items()}
    sections |= {"Python reference": [*names], "Job reference": [*jobs], "Releases": ["CHANGELOG"]}
    pages["index"] = "\n\n".join([pages.pop("README"), *(_contents(*each) for each in sections.items())])
    for path in set(_linked_files()) - set(PAGES):
        if path.suffix in PICTURES:
            shutil.copy(path, _place(folder, _name_of(path)))
        elif path.exists():  # Sphinx reports a link to one that does not
            pages[_name_of(path)] = _listing(path)
    for name, text in pages.items():
        _place(folder, f"{name}.md").write_text(text, encoding="utf-8")


def _name_of(path: Path) -> str:
    return path.relative_to(ROOT).as_posix()


def _text_of(path: Path) -> str:
    return (
        path.read_text(encoding="utf-8").replace("README.md)", "index.md)").replace("README.md#", "index.md#")
    )


def _place(folder: Path, name: str) -> Path:
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    return folder / name


def _contents(title: str, names: Iterable[str]) -> str:
    return directive("toctree", "", ":hidden:", f":caption: {title}", "", *names)


def _linked_files() -> Iterator[Path]:
    for path in PAGES:
        for target in LINK.findall(path.read_text(encoding="utf-8")):
            yield Path(os.path.normpath(path.parent / target))


def _listing(path: Path) -> str:
    """A page that shows a file, or each file of a folder, as a git host would."""
    if path.is_dir():
        blocks = [
            f"## `{each.name}`\n\n{_code(each)}" for each in sorted(path.glob("[!.]*")) if each.is_file()
        ]
    else:
        blocks = [_code(path)]
    return "---\norphan: true\nnosearch: true\n---\n" + page(f"`{_name_of(path)}`", *blocks)


def _code(path: Path) -> str:
    return f"````{LANGUAGES.get(path.suffix, 'text')}\n{path.read_text(encoding='utf-8')}````"
