"""The reference's pages of jobs: each one's command, settings and result, from the registry."""

import inspect
import json
from collections.abc import Mapping
from typing import Literal, get_args, get_origin

from docs.site.markup import page, table
from fincompute.core.options import FlatSetting, options_of
from fincompute.core.registry import WORKLOADS, Workload
from fincompute.core.results import SCHEMAS, Variable
from fincompute.core.settings import Settings
from fincompute.core.statuses import Status
from fincompute.economy import Economy
from fincompute.jobs import Job
from fincompute.jobs.economy.variables import Layout, schema_of
from fincompute.jobs.schedule import Schedule

SETTINGS = """Each setting is shown as a [job file](/docs/operations.md) names it, with a dot after its table,
and then as the command takes it."""
RESULT = """The result is an `xarray.Dataset`. The settings decide which of these variables it has, and a
dimension with one entry may be left out."""
RESULT_NOTES = {
    "calibration": "It also has each of the model's parameters, with its standard error.",
    "economy": "These are the bond economy's. Another's are named for its own aggregate and asset.",
    "estimation": "It also has each estimate under its parameter's name.",
}


def job_pages() -> dict[str, str]:
    pages = {f"reference/jobs/{each.kind}": _job_page(each) for each in WORKLOADS if each.command}
    return pages | {"reference/schedule": _schedule_page(), "reference/statuses": _status_page()}


def _job_page(workload: Workload) -> str:
    # Its input comes first, and what every job has comes last.
    settings = sorted(
        options_of(workload.job()),
        key=lambda each: (not each.is_positional, each.path[0] in Job.model_fields),
    )
    arguments = [_option_of(each) for each in settings if each.is_positional]
    ways = [
        ("The command line", f"`{' '.join(['fincompute', str(workload.command), *arguments])} [OPTIONS]`"),
        ("Python", f"{{py:func}}`fincompute.{workload.call}`"),
        ("A job file", f'`kind = "{workload.kind}"`'),
    ]
    variables = [
        (f"`{name}`", ", ".join(each.dims), each.unit, each.meaning)
        for name, each in _variables_of(workload).items()
    ]
    return page(
        f"fincompute {workload.command}",
        workload.summary,
        table(["From", "Run it as"], ways),
        "## Settings",
        SETTINGS,
        table(["Setting", "Default", "Meaning"], map(_setting_row, settings)),
        "## Result",
        f"{RESULT} {RESULT_NOTES.get(workload.kind, '')}",
        table(["Variable", "Dimensions", "Unit", "Meaning"], variables),
    )


def _setting_row(setting: FlatSetting) -> tuple[str, str, str]:
    option = f"`{_option_of(setting)}`" if setting.forms else "Python only"
    return f"`{'.'.join(setting.path)}`<br>{option}", default_of(setting), help_of(setting)


def _option_of(setting: FlatSetting) -> str:
    name = next(iter(setting.option.aliases), ".".join(setting.shown_path))
    return name.upper() if setting.is_positional else f"--{name.replace('_', '-')}"


def default_of(setting: FlatSetting) -> str:
    """As a job file would hold it. One that is unset, or a table of other settings, is blank."""
    default = setting.default
    if default is inspect.Parameter.empty:
        return "required"
    if default is None or isinstance(default, Settings) or default in ("", (), [], {}):
        return ""
    return f"`{default:.10g}`" if isinstance(default, float) else f"`{json.dumps(default)}`"


def help_of(setting: FlatSetting) -> str:
    choices = [
        f"`{each}`" for form in setting.forms if get_origin(form) is Literal for each in get_args(form)
    ]
    return f"{setting.help} Choices: {', '.join(choices)}." if len(choices) > 1 else setting.help


def _variables_of(workload: Workload) -> Mapping[str, Variable]:
    if workload.kind != "economy":
        return SCHEMAS[workload.kind].variables
    everything = dict.fromkeys(("has_table", "has_welfare", "has_impulse", "has_path"), True)
    return schema_of(
        Layout(Economy.aggregate, is_price=True, rule="auto", reported=(), **everything)
    ).variables


def _schedule_page() -> str:
    rows = [(f"`{'.'.join(each.path)}`", default_of(each), help_of(each)) for each in options_of(Schedule)]
    return page(
        "Schedules",
        "A job file's `[schedule]` table tells [`fincompute serve`](/docs/scheduling.md) when to run it.",
        table(["Setting", "Default", "Meaning"], rows),
    )


def _status_page() -> str:
    return page(
        "Statuses",
        "A result, or each row of one, has the `status` `ok` or one of these. Its `reason` says more.",
        table(["Status", "Meaning"], [(f"`{each}`", each.reason) for each in Status if each.reason]),
    )
