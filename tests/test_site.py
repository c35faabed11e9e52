"""What `make docs` is made from. The build itself fails on any warning."""

import fincompute as fc
from docs.site.names import public_names
from docs.site.navigation import SECTIONS
from docs.site.sources import ROOT, gather
from fincompute.core.options import options_of
from fincompute.core.registry import WORKLOADS


def test_every_public_name_has_a_docstring():
    names = public_names()
    assert {f"fincompute.{name}" for name in fc.__all__} <= names.keys()
    # A dataclass or a named tuple that has none is given its signature.
    assert [
        name
        for name, each in names.items()
        if not each.__doc__ or each.__doc__.startswith(f"{each.__name__}(")
    ] == []


def test_every_setting_has_help():
    jobs = [each.job() for each in WORKLOADS if each.command]
    assert [(job.kind, each.path) for job in jobs for each in options_of(job) if not each.help] == []


def test_every_page_is_in_the_navigation_once():
    listed = [name for names in SECTIONS.values() for name in names]
    assert sorted(listed) == sorted(path.stem for path in (ROOT / "docs").glob("*.md"))


def test_a_job_s_page_has_its_command_settings_and_result(tmp_path):
    gather(tmp_path)
    page = (tmp_path / "reference" / "jobs" / "var.md").read_text(encoding="utf-8")
    assert "`fincompute var PORTFOLIO [OPTIONS]`" in page
    assert "| `confidence`<br>`--confidence` | `0.95` |" in page
    assert "| `es` | horizon, level | currency | expected shortfall |" in page


def test_the_other_commands_and_a_schedule_s_settings_have_pages(tmp_path):
    gather(tmp_path)
    commands = (tmp_path / "reference" / "commands.md").read_text(encoding="utf-8")
    assert "Usage: fincompute store retract [OPTIONS] STORE" in commands
    assert "--overwrite" in commands
    schedule = (tmp_path / "reference" / "schedule.md").read_text(encoding="utf-8")
    assert "| `overtime_minutes` | `30` |" in schedule
