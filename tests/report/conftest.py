from functools import cache

import pandas as pd
import pytest

import fincompute as fc
from fincompute.core.registry import job_class
from fincompute.jobs import run_job, sweep_of
from fincompute.market.synthetic import made_series

QUICK = {"method": "histogram", "periods": 300}
CALL = {"spot": 100, "parameters": {"sigma": 0.2}, "contract": {"strike": 100, "tau": 1.0}, "seed": 0}
JOBS = {
    "calibration-backtest": {"generated": {"snapshots": 4}, "model": ["heston"]},
    "price": CALL | {"paths": 50_000, "contract": {"strike": [90, 110], "tau": 1.0}},
    "var": {"generated": {"stocks": 15}, "level": [0.95, 0.99]},
    "var-backtest": {"generated": {"stocks": 3, "days": 900}},
    "stress": {"generated": {"stocks": 3, "days": 300}, "replay": "2000-03-01", "standard": True},
    "economy": {"solver": QUICK},
    "estimation": {
        "moments": {"wealth_sd": 0.15},
        "parameters": {"borrowing_limit": [0.3, 1]},
        "solver": QUICK,
    },
}
TRADES = pd.DataFrame({"symbol": "SPX", "kind": "put", "strike": [4800, 5000], "tau": 1, "quantity": 100})
GRID = {
    "parameters.sigma": [-0.1, 0.1, 0.2],
    "contract.strike": [90, 100, 110, 120],
    "contract.kind": ["call", "put"],
}


@pytest.fixture(scope="session")
def quotes():
    return made_series(4, "1h")[0]


@pytest.fixture(scope="session")
def store_of(tmp_path_factory, quotes):
    """A small store of a kind, made once by its own job.

    The calibration has two symbols and two models. Its third SPXW snapshot is refused, its first was
    corrected, and Heston's kappa is on a bound.
    """
    folder = tmp_path_factory.mktemp("stores")

    def calibrate(frame, store, name="quotes.csv"):
        frame.to_csv(folder / name, index=False)
        settings = {"paths": [folder / name], "model": ["heston", "bs"], "bounds": {"kappa": (3, 9)}}
        run_job(job_class("calibration")(**settings, store=store))

    @cache
    def make(kind):
        store = str(folder / f"{kind}.zarr")
        if kind == "calibration":
            first, _, third, _ = quotes["timestamp"].unique()
            spoilt = quotes.assign(bid=quotes["bid"].mask(quotes["timestamp"] == third, 0))
            calibrate(spoilt[spoilt["timestamp"] == first].assign(ask=lambda rows: rows["ask"] + 0.5), store)
            calibrate(spoilt, store)
            calibrate(quotes[quotes["timestamp"] == first].assign(symbol="XSP"), store, "xsp.csv")
        elif kind.startswith("book"):
            fits = fc.calibrate(made_series(3, "1D")[0], "surface")
            run_job(job_class(kind)(trades=TRADES, calibration=fits, store=store))
        elif kind == "sweep":
            run_job(sweep_of(job_class("price")(**CALL, paths=2000, store=store), GRID))
        else:
            run_job(job_class(kind)(**JOBS[kind], store=store))
        return store

    return make
