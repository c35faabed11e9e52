"""The tutorials, followed step by step in an empty folder, give the figures that they quote."""

import re
import runpy
import shlex
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

import fincompute as fc
from fincompute.cli import main
from tests.processes import FINCOMPUTE, wait_until

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"(?:Save\sit\sas\s`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def commands_in(page):
    """Each line of its shell blocks. The files that come before it are saved first."""
    for name, language, text in BLOCK.findall(page):
        if name:
            Path(name).write_text(text)
        else:
            assert language == "sh", text
            yield from text.splitlines()


@contextmanager
def first_terminal(arguments):
    """A command that runs until Ctrl-C. This gives a function that waits for it to print some text."""
    log = Path("terminal.log")
    with log.open("w") as out, subprocess.Popen([FINCOMPUTE, *arguments], stdout=out, stderr=out) as process:

        def wait_for(text):
            wait_until(lambda: text in log.read_text() or process.poll() is not None)
            assert text in log.read_text()

        try:
            yield wait_for
        finally:
            process.send_signal(signal.SIGINT)


def assert_has_its_pictures(page):
    pictures = re.findall(r"\]\((\S+\.png)\)", page)
    assert pictures and all(Path(picture).is_file() for picture in pictures)


def test_option_files_lead_to_a_scheduled_risk_run(cluster):
    page = (DOCS / "tutorial.md").read_text()
    with ExitStack() as serving:
        # The tests' own cluster saves starting another.
        for line in commands_in(page.replace("--cluster local", f"--cluster {cluster}")):
            match words := shlex.split(line):
                case ["python", script]:
                    runpy.run_path(script)
                case ["fincompute", "serve", *_]:
                    wait_for = serving.enter_context(first_terminal(words[1:]))
                    wait_for("2025-03-07")  # the first run's alert
                case ["fincompute", *arguments]:
                    main(arguments)
                case ["cp", *_]:
                    subprocess.run(words, check=True)
                    wait_for("2025-03-10")
                    serving.close()
                case _:
                    subprocess.run(line, shell=True, check=True)

    book = fc.open_results("book.zarr")
    friday = fc.open_results("var.zarr", time="2025-03-07")
    monday = fc.open_results("var.zarr")
    assert monday.sizes["day"] == 2
    assert (book["status"] == "ok").all()
    for figure in (
        book["total_value"],
        friday["var"],
        friday["es"],
        -friday["stress_worst_pnl"],
        monday["var"],
    ):
        assert f"about {round(figure.item(), -3):,.0f}" in page
    assert fc.open_results("fits.zarr").sizes["snapshot"] == 6
    assert "2025-03-10" in Path("var.html").read_text()
    assert_has_its_pictures(page)


def test_krusell_and_smiths_economy_leads_to_a_reforms_winners():
    page = (DOCS / "tutorial-economists.md").read_text()
    session = {}
    for _, _, code in BLOCK.findall(page):
        exec(code, session)

    result, swept, reform = (session[name] for name in ("result", "swept", "reform"))
    assert result["caution"] == reform["caution"] == ""
    assert f"by {result['den_haan_max_percent'].item():.2f}% at worst" in page
    assert f"to {-session['percent'].min().item():.1f}% below" in page
    assert (swept["mean_capital"].diff("replacement") < 0).all()
    assert (swept["wealth_gini"].diff("replacement") > 0).all()
    assert f"it is {reform['path_mean_welfare_gain'].item():.2%}" in page
    assert f"only {reform['path_share_better_off'].item():.0%} of households" in page
    assert_has_its_pictures(page)
