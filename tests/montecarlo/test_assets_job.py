"""Several assets and early exercise through the command, job files, stores, sweeps and reports."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fincompute as fc
from fincompute.cli import main
from fincompute.jobs import load_job, run_job
from fincompute.market.synthetic import made_quotes
from fincompute.models.curve import Curve
from tests.montecarlo.baskets import MAX_CALL, andersen_broadie
from tests.montecarlo.test_assets import assert_near
from tests.toy.watching import interrupt_after

JOB = """
kind = "price"
rate = 0.05
dividend = 0.1
correlation = 0.0
paths = 20000
seed = 1
greeks = true
parameters = { sigma = 0.2 }
contract = { type = "bermudan", strike = 100, tau = 3, dates = 9, on = "best" }
[[assets]]
name = "ACME"
spot = 100
[[assets]]
name = "BOLT"
spot = 100
parameters = { sigma = 0.2 }
"""


@pytest.fixture
def job_file(tmp_path):
    (path := tmp_path / "job.toml").write_text(JOB)
    return path


def test_the_command_a_job_file_and_python_agree(job_file, capsys):
    called = andersen_broadie(2).simulate(MAX_CALL, paths=20_000, greeks=True)
    market = "--sigma 0.2 --spot 100 100 --correlation 0 --rate 0.05 --dividend 0.1"
    option = "--contract bermudan --strike 100 --tau 3 --dates 9 --on best"
    main(f"price {market} {option} --paths 20000 --seed 1 --greeks --json".split())
    printed = json.loads(capsys.readouterr().out)
    filed = run_job(load_job(job_file))
    for name in ("price", "delta", "pair_correlation_vega"):
        assert printed[name] == called[name].values.tolist() == filed[name].values.tolist()


def test_a_stopped_run_resumes_and_its_report_names_the_assets(job_file, tmp_path, monkeypatch):
    monkeypatch.setattr("fincompute.montecarlo.simulation.BATCH_WORK", 2**20)
    job = load_job(job_file)
    stored = job.model_copy(update={"store": str(tmp_path / "s.zarr")})
    with pytest.raises(KeyboardInterrupt):
        run_job(stored, progress=interrupt_after(3))
    xr.testing.assert_equal(run_job(stored), run_job(job))
    fc.write_report(stored.store, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "ACME" in page and "that price is low" in page
    with pytest.raises(fc.InputError, match="belongs to another"):
        run_job(stored.model_copy(update={"correlation": 0.1}))


def test_a_cluster_gives_the_same_bits(job_file, flow_session):
    job = load_job(job_file)
    xr.testing.assert_equal(flow_session.run(job), run_job(job))


def test_a_sweep_varies_the_correlation_or_one_asset(job_file):
    job_file.write_text(f'{JOB}[sweep]\ncorrelation = [0.0, 0.8]\n"assets.1.parameters.sigma" = [0.2, 0.3]\n')
    result = run_job(load_job(job_file))
    assert result.delta.dims == ("correlation", "sigma", "asset")
    assert (result.price.diff("correlation") < -1).all() and (result.price.diff("sigma") > 1).all()


def test_fits_bring_their_own_spots_and_forwards_and_lend_a_model_their_rates():
    quotes = [made_quotes(fc.BlackScholes(vol), symbol=symbol) for symbol, vol in (("AA", 0.2), ("BB", 0.3))]
    fits = fc.calibrate(pd.concat(quotes), "bs")
    first, second = (fc.fitted_model(fits, symbol) for symbol in ("AA", "BB"))
    settings = {"paths": 2**16, "seed": 1, "sampling": "sobol"}
    options = [fc.European(first.spot, 0.5, on=asset) for asset in (0, 1)]
    result = fc.simulate_price(fits, options, symbol=["AA", "BB"], correlation=0.5, **settings)
    assert_near(result, [float(fc.price(fit, strike=first.spot, tau=0.5)) for fit in (first, second)])
    assert result.attrs["symbol"] == "AA, BB"

    mixed = fc.Assets([fc.BlackScholes(0.2), fits.isel(snapshot=[1])], 0.5)
    forwards = [fc.European(0, 0.5, on=0), fc.European(0, 40.0, on=0), fc.European(0, 40.0, on=1)]
    result = fc.simulate_price(mixed, forwards, spot=70, dividend=0.02, **settings)
    assert_near(result.isel(contract=0), 70 * np.exp(-0.01))
    assert (result.status == "extrapolated").values.tolist() == [False, False, True]


def test_surfaces_and_two_factors_keep_their_vanillas_and_the_correlation():
    """The variances hardly move, so the log returns have the correlation of the Brownian motions."""
    steady = fc.Heston(0.04, 3.0, 0.04, 0.05, -0.7)
    surface = fc.fitted_model(fc.calibrate(made_quotes(steady), "surface"))
    two_factors = fc.TwoFactorBates(0.03, 1.0, 0.03, 0.03, -0.8, 0, 0, 0.1, 0.01, 6.0, 0.01, 0.03, 0.5)
    assets = fc.Assets([surface, fc.StochasticLocalVol(surface, steady), two_factors], 0.7)
    paths = fc.simulate_paths(assets, 0.5, [None, None, 1.0], 0.0, dates=1, paths=2**15, steps=8, seed=1)
    prices = paths.prices.values[:, -1]
    np.testing.assert_allclose(np.corrcoef(np.log(prices.T))[np.triu_indices(3, 1)], 0.7, atol=0.012)
    strike = prices[:, 0].mean()
    calls = np.maximum(prices - [strike, strike, 1], 0).mean(axis=0)
    quoted = fc.price(surface, strike=strike, tau=0.5) / Curve.of(surface, None).discount(0.5)
    np.testing.assert_allclose(
        calls, [quoted, quoted, fc.price(two_factors, spot=1, strike=1, tau=0.5)], rtol=0.03
    )
