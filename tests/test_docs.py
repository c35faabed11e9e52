"""The manual's examples, the example scripts and the docstrings' examples all run."""

import doctest
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITHOUT_TUTORIALS = [page for page in PAGES if not page.stem.startswith("tutorial")]  # see test_tutorials.py
WITH_DOCTESTS = [path for path in sorted((ROOT / "fincompute").rglob("*.py")) if ">>> " in path.read_text()]


def python_in(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


def run(script, folder):
    done = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("page", list(filter(python_in, WITHOUT_TUTORIALS)), ids=lambda page: page.name)
def test_a_page_s_examples_run_with_no_warning(page, tmp_path):
    (tmp_path / "example.py").write_text(python_in(page))
    run("example.py", tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_s_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_paper_s_recipe_comes_near_our_fit_and_does_not_beat_it(tmp_path):
    printed = run(ROOT / "examples" / "evolution_then_cobyla.py", tmp_path)
    _, recipe, ours = map(float, re.findall(r"\d+\.\d+", printed.splitlines()[0]))
    assert ours - 1e-5 <= recipe <= 1.1 * ours


@pytest.mark.parametrize("path", WITH_DOCTESTS, ids=lambda path: path.stem)
def test_docstring_examples_hold(path):
    module = importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    assert doctest.testmod(module).failed == 0
