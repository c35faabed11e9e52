"""The command line. A command's module is imported only when it runs."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from cyclopts import App

from fincompute import __version__
from fincompute.core.errors import FincomputeError
from fincompute.core.registry import COMMAND_GROUPS, OTHER_COMMANDS, WORKLOADS

COMMANDS = {
    "demo": ("fincompute.demo:demo", "Run the main job on data that it makes."),
    "run": ("fincompute.cli.run:run", "Run a job file or a sweep, as a flow."),
    "serve": ("fincompute.cli.serve:serve", "Run a job file on its schedule."),
    "report": ("fincompute.cli.report:report", "Write a store's results as one HTML page."),
    "export": ("fincompute.cli.export:export", "Write a store's results as CSV or Parquet."),
    "store verify": ("fincompute.cli.store:verify", "Check a store against its checksums."),
    "store backup": ("fincompute.cli.store:backup", "Copy a store whole, even while a run writes to it."),
    "warm": ("fincompute.cli.warm:warm", "Compile the kernels now, for an image or a cluster."),
    "doctor": ("fincompute.cli.doctor:doctor", "Report devices, versions and a cluster's health."),
}


def build_app() -> App:
    app = App(
        name="fincompute",
        help="Option calibration, Monte Carlo, value at risk and economies, on CPUs, GPUs and Dask clusters.",
        version=__version__,
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    groups = {name: App(name=name, help=summary) for name, summary in COMMAND_GROUPS.items()}
    for group in groups.values():
        app.command(group)
    own = {
        each.command: (f"fincompute.cli.workloads:{each.kind}", each.summary)
        for each in WORKLOADS
        if each.command
    }
    for words, (target, summary) in (own | COMMANDS | OTHER_COMMANDS).items():
        group_name, _, name = words.rpartition(" ")
        groups.get(group_name, app).command(target, name=name, help=summary)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A user's mistake is one message on standard error, and exit status 1."""
    gc.set_threshold(50_000)  # importing makes a great many objects, and little garbage
    atexit.register(gc.freeze)  # and nothing needs collecting on the way out
    # Failures reach the user as our one message. Prefect's server still gets its full logs.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    try:
        build_app()(arguments)
    except KeyboardInterrupt:
        print("Interrupted. A run with a store carries on from there when started again.", file=sys.stderr)
        os._exit(130)  # a usual exit would wait for the kernels that threads are running
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os._exit(141)
    except (FincomputeError, OSError) as error:
        from fincompute.report.terminal import explain_error

        print(f"Error: {explain_error(error)}", file=sys.stderr)
        sys.exit(1)
