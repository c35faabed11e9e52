"""A store knows its job again in another process, though the input was Python objects."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fincompute as fc
from fincompute.market.synthetic import made_quotes

HESTON = fc.Heston(0.04, 1.5, 0.04, 0.5, -0.6)
OPTIONS = pd.DataFrame({"symbol": ["SPXW"], "kind": "put", "quantity": 1, "strike": 4900, "tau": 0.5})


def calls(nudge=0.0):
    """Each takes a store. A nudge changes an object that it is given."""
    model = fc.Heston(0.04 + nudge, 1.5, 0.04, 0.5, -0.6)
    quotes = made_quotes(model, symbol="SPXW")
    chains = fc.read_chains(quotes)
    fitted = fc.fitted_model(fc.calibrate(chains, search="local", start=HESTON))
    factors = fc.FactorModel(np.array([[0.1], [0.2 + nudge]]), np.array([0.1, 0.1]))
    few_paths = {"paths": 1000, "seed": 0}
    few_trials = {"trials": 4096, "seed": 0}
    return {
        "model": lambda store: fc.simulate_price(model, fc.European(100, 1.0), 100, store=store, **few_paths),
        "fitted": lambda store: fc.simulate_price(fitted, fc.European(5000, 0.5), store=store, **few_paths),
        "chains": lambda store: fc.calibrate(chains, search="local", start=HESTON, store=store),
        "factors": lambda store: fc.value_at_risk([1.0, 2.0], factors, store=store, **few_trials),
        "fits": lambda store: fc.value_at_risk(OPTIONS, fits=[fitted], store=store, **few_trials),
        "economy": lambda store: fc.solve_economy(fc.Economy(gamma=2 + nudge), periods=60, store=store),
    }


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    subprocess.run([sys.executable, __file__, folder], check=True)
    return folder


def test_the_same_objects_are_the_same_job_before_and_after_use(stores):
    for name, call in calls().items():
        first = call(stores / name)
        call(None)
        assert call(stores / name).equals(first), name


def test_changed_objects_are_another_job(stores):
    for name, call in calls(nudge=0.01).items():
        if name in ("factors", "fits"):  # a value at risk takes them for a correction
            assert fc.open_results(stores / name).attrs["job_key"] != call(stores / name).attrs["job_key"]
        elif name != "chains":  # and a history takes corrected snapshots
            with pytest.raises(fc.InputError, match="belongs to another"):
                call(stores / name)


if __name__ == "__main__":
    for name, call in calls().items():
        call(f"{sys.argv[1]}/{name}")
