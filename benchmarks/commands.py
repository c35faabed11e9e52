"""What a command on a small input spends beyond importing its libraries, with a warm kernel cache."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.harness import Figure, best_time, duration, run_command
from fincompute.market.synthetic import made_series
from fincompute.risk.synthetic import garch_market

LIBRARIES = "import cyclopts, numba, pandas, pyarrow, pydantic, rich.console, xarray"


def measure():
    imports = best_time(partial(subprocess.run, [sys.executable, "-c", LIBRARIES], check=True), budget=3)
    with tempfile.TemporaryDirectory() as folder:
        quotes, book, prices = (Path(folder, f"{name}.csv") for name in ("quotes", "book", "prices"))
        made_series(1)[0].to_csv(quotes, index=False)
        market = garch_market(stocks=20, days=1500)
        pd.DataFrame(market.prices, market.dates, market.symbols).rename_axis("date").to_csv(prices)
        book.write_text("symbol,value\n" + "".join(f"{symbol},1000\n" for symbol in market.symbols))
        for command in (
            ["price", "--sigma", 0.2, "--spot", 100, "--strike", 100, "--tau", 1],
            ["calibrate", quotes],
            ["var", book, "--prices", prices],
            ["economy"],
        ):
            seconds = best_time(partial(run_command, *command), budget=4)
            detail = f"{duration(seconds)} in all; imports {duration(imports)}"
            yield Figure(
                f"`fincompute {command[0]}`, beyond imports", seconds - imports, "s", 1, True, detail
            )
