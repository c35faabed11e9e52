"""Paths under a surface's local vol, and under stochastic-local vol."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import xarray as xr

import fincompute as fc
from benchmarks.local_vol import vanillas, vol_misses
from fincompute.cli import main
from fincompute.device.threads import limit_threads
from fincompute.jobs import load_job, run_job
from fincompute.jobs.price import PriceJob
from fincompute.market.synthetic import made_quotes
from fincompute.models.curve import Curve
from fincompute.montecarlo import particles
from fincompute.montecarlo.local_vol import LocalVol
from fincompute.montecarlo.stochastic_local_vol import LeveredHeston
from tests.gpu import run_emulated
from tests.montecarlo.local_vol_equation import exact_price
from tests.montecarlo.tasks import task_of
from tests.montecarlo.test_cuda import assert_agree
from tests.toy.watching import interrupt_after

HESTON = fc.Heston(0.03, 3.0, 0.04, 0.9, -0.7)
OTHER_HESTON = fc.Heston(0.09, 1.0, 0.02, 0.7, -0.2)  # which leaves the leverage much to do
PUT = fc.European(4900, 0.25, "put")
QUICK = {"paths": 2000, "steps": 8, "seed": 1}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surface")
    made_quotes(HESTON).to_csv(folder / "quotes.csv", index=False)
    fc.calibrate(folder / "quotes.csv", ["surface", "heston"], store=folder / "fits.zarr")
    return folder / "fits.zarr"


@pytest.fixture(scope="module")
def surface(store):
    return fc.fitted_model(store, model="surface")


@pytest.fixture(params=["local", "stochastic-local"])
def model(request, surface):
    return surface if request.param == "local" else fc.StochasticLocalVol(surface, OTHER_HESTON)


def test_paths_reprice_the_surface_s_vanillas_between_and_beyond_its_expiries(model, surface):
    contracts = vanillas(surface, [1 / 12, 2.0])
    result = fc.simulate_price(model, contracts, paths=2**17, sampling="antithetic", seed=0)
    misses, errors = vol_misses(surface, contracts, result)
    assert (abs(misses) < 3.5 * errors).all()
    assert errors.max() < 0.15


def test_few_steps_leave_little_bias(surface):
    """Euler's scheme misses by a third of a point here."""
    contracts = vanillas(surface, [0.25])
    result = fc.simulate_price(surface, contracts, paths=2**18, steps=24, sampling="sobol", seed=0)
    assert abs(vol_misses(surface, contracts, result)[0]).max() < 0.06


def test_greeks_are_the_surface_s(model, surface):
    terms = {"strike": [4500, 5000, 5300], "tau": 0.25, "kind": "put"}
    contracts = [fc.European(strike, 0.25, "put") for strike in terms["strike"]]
    result = fc.simulate_price(model, contracts, paths=2**17, steps=24, greeks=True, seed=0)
    exact = fc.greeks(surface, **terms)
    for name in ("delta", "gamma", "vega"):
        assert (abs(result[name].values - exact[name].values) < 3.5 * result[f"{name}_stderr"].values).all()
    assert (result["vega_stderr"] < 0.02 * result["vega"]).all()


@pytest.mark.parametrize("mixing", [None, 0.0])
def test_barriers_near_the_spot_meet_their_equation(surface, mixing):
    contracts = [
        fc.Barrier(5000, 0.25, "call", barrier=4985, style="down-and-out"),
        fc.Barrier(5000, 0.25, "put", barrier=5015, style="up-and-out"),
        fc.Barrier(5000, 0.25, "put", barrier=4700, style="down-and-out"),
    ]
    model = surface if mixing is None else fc.StochasticLocalVol(surface, HESTON, mixing)
    result = fc.simulate_price(model, contracts, paths=2**16, sampling="control", seed=0)
    exact = [exact_price(surface, contract) for contract in contracts]
    assert (abs(result.price - exact) < 3.5 * result.stderr).all()


def test_the_heston_behind_a_surface_keeps_its_forward_smile_and_local_vol_does_not(surface):
    def forward_start_put(model, **market):
        paths = fc.simulate_paths(model, 0.75, **market, dates=[0.5, 0.75], paths=2**16, seed=0)
        _, start, end = paths.prices.values.T
        return np.maximum(1 - end / start, 0).mean()

    heston = forward_start_put(HESTON, spot=5000, rate=0.04, dividend=0.015)
    assert forward_start_put(fc.StochasticLocalVol(surface, HESTON)) == pytest.approx(heston, rel=0.03)
    assert forward_start_put(surface) > 1.08 * heston


def test_the_stated_error_includes_the_leverage_s(surface, monkeypatch):
    monkeypatch.setattr(particles, "MOST_PARTICLES", 1)
    model = fc.StochasticLocalVol(surface, HESTON)
    results = [fc.simulate_price(model, PUT, paths=2**19, steps=4, seed=seed) for seed in range(16)]
    sampling_error = fc.simulate_price(surface, PUT, paths=2**19, steps=4, seed=0).stderr
    assert 1.3 * sampling_error < np.std([each.price for each in results], ddof=1) < 1.3 * results[0].stderr

    capped = fc.simulate_price(model, PUT, target_stderr=0.01, steps=4, seed=0)
    assert capped.status == "target_not_reached"


def test_the_particles_are_no_matter_of_threads(surface):
    run = partial(particles.log_mean_variances, LeveredHeston(surface.model, heston=HESTON), np.full(4, 0.01))
    with limit_threads(1):
        alone = run(particles.FEWEST_PARTICLES, seed=0)
    np.testing.assert_array_equal(run(particles.FEWEST_PARTICLES, seed=0), alone)


def test_steps_follow_the_clock_and_stop_at_each_expiry(surface):
    clock = surface.model.clock.with_events(np.array([0.02]), np.array([0.05]))
    model = LocalVol(replace(surface.model, clock=clock))
    times = task_of(model, [fc.European(100, 0.25)], steps=60).grid.times
    lengths = np.diff(clock.at(times))
    assert lengths.max() < 1.2 * lengths.min()
    assert np.count_nonzero(abs(times - 0.02) < 1 / 365 / 24) >= 9
    assert abs(times - surface.tau[0]).min() < 1e-12


def test_float32_follows_the_same_paths(model):
    paths = partial(fc.simulate_paths, model, 0.5, dates=4, paths=2000, seed=0)
    single, double = paths(dtype="float32").prices, paths().prices
    assert np.quantile(abs(single / double - 1), 0.99) < 1e-4


def test_every_contract_has_a_price_at_any_spot(model, surface):
    contracts = [
        fc.European(4900, 0.0),
        fc.European(0, 0.5),
        fc.Digital(5000, 0.1),
        fc.Asian(5000, 0.5, dates=3),
        fc.Lookback(tau=0.3),
    ]
    result = fc.simulate_price(model, contracts, 5100, **QUICK)
    curve = Curve.of(surface, 5100)
    prepaid = 5100 * np.exp(curve.growth(0.5)) * curve.discount(0.5)
    assert result.price[0] == pytest.approx(200)
    assert abs(result.price[1] - prepaid) < 3.5 * result.stderr[1]
    assert (result.price > 0).all()
    assert fc.simulate_price(model, contracts[0], greeks=True).price == pytest.approx(100)


def test_the_command_takes_both_fits_from_a_store(store, surface, capsys):
    def price(arguments):
        given = "--strike 4900 --tau 0.25 --kind put --paths 2000 --steps 8 --seed 1 --json"
        main(["price", "--calibration", str(store), *given.split(), *arguments.split()])
        return json.loads(capsys.readouterr().out)["price"]

    def expected(model):
        return fc.simulate_price(model, PUT, **QUICK).price

    assert price("--model surface") == expected(surface)
    assert price("--model slv --mixing 0.5") == expected(fc.StochasticLocalVol(store, mixing=0.5))
    parameters = "--v0 0.09 --kappa 1 --theta 0.02 --sigma 0.7 --rho -0.2"
    assert price(f"--model slv {parameters}") == expected(fc.StochasticLocalVol(surface, OTHER_HESTON))
    exact = fc.price(surface, strike=4900, tau=0.25, kind="put")
    assert price("--model surface --method fourier") == pytest.approx(exact)


def test_a_job_file_sweeps_the_mixing(store, tmp_path):
    (tmp_path / "job.toml").write_text(
        f'kind = "price"\ncalibration = "{store}"\nmodel = "slv"\npaths = 20000\nsteps = 16\nseed = 0\n'
        '[contract]\ntype = "barrier"\nstrike = 5000\ntau = 0.5\nbarrier = 5500\nstyle = "up-and-out"\n'
        "[sweep]\nmixing = [0, 1]\n"
    )
    result = run_job(load_job(tmp_path / "job.toml"))
    assert result.price.sel(mixing=1) > result.price.sel(mixing=0) + 4 * result.stderr.sum()


def test_a_run_resumes_with_the_same_leverage_and_a_store_knows_its_model(surface, tmp_path, monkeypatch):
    monkeypatch.setattr("fincompute.montecarlo.simulation.BATCH_WORK", 2**12)
    model = fc.StochasticLocalVol(surface, HESTON)
    stored = partial(fc.simulate_price, contract=PUT, paths=4096, steps=8, store=tmp_path / "s")
    with pytest.raises(KeyboardInterrupt):
        stored(model, progress=interrupt_after(3))
    resumed = stored(model)
    xr.testing.assert_equal(resumed, stored(model, store=None, seed=resumed.seed))
    with pytest.raises(fc.InputError, match="another price job"):
        stored(replace(model, mixing=0.9))


def test_a_flow_gives_the_same_bits(flow_session, store):
    job = PriceJob(calibration=store, model="slv", contract=PUT, greeks=True, **QUICK)
    xr.testing.assert_equal(flow_session.run(job), run_job(job))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda fit: fc.StochasticLocalVol(fit), "a fit of heston or its parameters"),
        (lambda _: fc.StochasticLocalVol(HESTON, HESTON), "takes a fit of surface"),
        (lambda fit: fc.StochasticLocalVol(fit, fc.BlackScholes(0.2)), "must be a Heston"),
        (lambda fit: fc.StochasticLocalVol(fit, replace(HESTON, v0=0, theta=0)), "has no variance"),
        (lambda fit: fc.StochasticLocalVol(fit, HESTON, 1.5), "mixing"),
        (lambda fit: fc.simulate_price(fit, PUT, mixing=0.5), "mixing is for stochastic-local vol"),
        (lambda fit: fc.simulate_price(fit, PUT, rate=0.01), "its own forward curve"),
        (lambda _: fc.simulate_price("slv", PUT, 100), "needs a calibration"),
    ],
)
def test_a_mistake_is_named(surface, attempt, message):
    with pytest.raises(fc.InputError, match=message):
        attempt(surface)


@pytest.mark.cuda
def test_the_gpu_agrees_with_the_cpu(model):
    barrier = fc.Barrier(5000, 0.05, barrier=5200, style="up-and-out")
    call = partial(fc.simulate_price, model, barrier, paths=600, steps=3, seed=0, greeks=True)
    cpu = call(device="cpu")
    assert_agree(call(device="cuda", greeks=False), call(device="cpu", greeks=False))
    assert_agree(run_emulated(partial(call, device="cuda")).result, cpu)
