"""The command line. A command's module is imported only when it runs; `options.py` says how to write one."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from cyclopts import App

from fincompute import __version__
from fincompute.errors import FincomputeError

COMMANDS = {
    "demo": ("demo:demo", "Run the main job on data that it makes."),
    "calibrate": ("calibrate:calibrate", "Fit a model to option chains."),
    "price": ("price:price", "Price an option."),
    "var": ("var:var", "Compute a portfolio's value at risk and expected shortfall."),
    "economy": ("economy:economy", "Solve the heterogeneous-agent bond economy."),
    "run": ("run:run", "Run a job file or a sweep, as a flow."),
    "serve": ("serve:serve", "Run a job file on its schedule."),
    "report": ("report:report", "Write a store's results as one HTML page."),
    "export": ("export:export", "Write a store's results as CSV or Parquet."),
    "doctor": ("doctor:doctor", "Report devices, versions and a cluster's health."),
}
BACKTESTS = {
    "calibration": ("backtest_calibration:backtest_calibration", "Rank models over a history of chains."),
    "var": ("var:backtest_var", "Count the days on which a portfolio lost more than its VaR."),
}

app = App(
    name="fincompute",
    help="Option calibration, Monte Carlo, value at risk and economies, on CPUs, GPUs and Dask clusters.",
    version=__version__,
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
backtest = App(name="backtest", help="Test calibrations or value at risk against history.")
app.command(backtest)
for parent, commands in ((app, COMMANDS), (backtest, BACKTESTS)):
    for name, (target, summary) in commands.items():
        parent.command(f"fincompute.cli.{target}", name=name, help=summary)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. A user's mistake is one message on standard error, and exit status 1."""
    gc.set_threshold(50_000)  # importing makes a great many objects, and little garbage
    atexit.register(gc.freeze)  # and nothing needs collecting on the way out
    # Failures reach the user as our one message. Prefect's server still gets its full logs.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    try:
        app(arguments)
    except KeyboardInterrupt:
        print("Interrupted. A run with a store carries on from there when started again.", file=sys.stderr)
        os._exit(130)  # a usual exit would wait for the kernels that threads are running
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os._exit(141)
    except (FincomputeError, OSError, ValueError) as error:
        from fincompute.cli.output import explain_error

        print(f"Error: {explain_error(error)}", file=sys.stderr)
        sys.exit(1)
