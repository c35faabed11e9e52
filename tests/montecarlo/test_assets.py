"""Several assets in one simulation, each watched by its own contracts."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import fincompute as fc
from fincompute.device.base import CPU
from fincompute.device.choice import choose_device
from fincompute.models.curve import Curve
from fincompute.montecarlo.curve import Asset
from fincompute.montecarlo.method import SimulationSettings
from fincompute.montecarlo.moments import estimate
from fincompute.montecarlo.sampler import PathBatch, compute, log_returns
from fincompute.montecarlo.task import PricingTask
from tests.gpu import run_emulated

RATE = 0.03
CURVES = [Curve.flat(100.0, RATE, 0.0), Curve.flat(50.0, RATE, 0.06)]
BLACK = [fc.BlackScholes(0.2), fc.BlackScholes(0.45)]
# Their rates of jumps give them rows of different lengths.
BATES = [fc.Bates(0.04, 2, 0.05, 0.5, -0.7, 0.2, -0.1, 0.1), fc.Bates(0.16, 1, 0.1, 0.3, 0.2, 9, 0.02, 0.05)]
GAMMA = [fc.VarianceGamma(0.2, 0.2, -0.1), fc.VarianceGamma(0.4, 0.1, 0.05)]


def book(spot):
    return [
        fc.European(spot, 1.0),
        fc.Asian(spot, 1.0, dates=2),
        fc.Barrier(spot, 1.0, barrier=0.8 * spot, style="down-and-out"),
        fc.Lookback(tau=1.0),
    ]


def task_for(models, curves, device="cpu", **settings):
    contracts = [replace(each, on=asset) for asset, curve in enumerate(curves) for each in book(curve.spot)]
    method = SimulationSettings(**{"seed": 1, "steps": 8} | settings)
    return PricingTask(list(map(Asset, models, curves)), contracts, method, device)


def estimates(models, curves=CURVES, device="cpu", paths=2**16, **settings):
    """The means and their errors, by asset, contract and quantity."""
    task = task_for(models, curves, device, paths=paths, **settings)
    mean, stderr, _ = estimate(compute(task, PathBatch(0, paths)).moments, task.control_means)
    return [part[-1].reshape(len(models), 4, -1) for part in (mean, stderr)]


@pytest.mark.parametrize("sampling", ["plain", "antithetic+control", "sobol"])
@pytest.mark.parametrize("models", [BLACK, BATES, GAMMA], ids=lambda models: models[0].name)
def test_each_asset_has_the_prices_and_greeks_that_it_has_alone(models, sampling):
    means, errors = estimates(models, sampling=sampling, greeks=True)
    for asset, (model, curve) in enumerate(zip(models, CURVES, strict=True)):
        [alone], [error] = estimates([model], [curve], sampling=sampling, greeks=True)
        assert (abs(means[asset] - alone) <= 4.5 * np.hypot(errors[asset], error) + 1e-9).all()
        if asset == 0 and sampling != "sobol":  # it has the same draws
            np.testing.assert_allclose(means[asset], alone, rtol=1e-9, atol=1e-12)
    exact = fc.price(models[1], spot=50, strike=50, tau=1.0, rate=RATE, dividend=0.06)
    assert abs(means[1, 0, 0] - exact) < 4 * errors[1, 0, 0]


@pytest.mark.parametrize("sampling", ["plain", "sobol"])
@pytest.mark.parametrize("model", [BLACK[0], GAMMA[0]], ids=lambda model: model.name)
def test_like_assets_move_independently(model, sampling):
    task = task_for([model] * 2, CURVES[:1] * 2, sampling=sampling)
    first, second = np.diff(log_returns(CPU, task, 2**14)).reshape(2, -1)
    for power in (1, 2):
        assert abs(stats.spearmanr(first**power, second**power).statistic) < 4 / np.sqrt(len(first))


@pytest.mark.cuda
def test_a_gpu_moves_them_as_the_cpu_does():
    cpu, gpu = (estimates(BATES, device=device, paths=512, steps=2) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu, cpu, rtol=1e-9)


@pytest.mark.cuda
def test_and_so_does_its_machine_code():
    def run(device):
        bridged = log_returns(choose_device(device), task_for(GAMMA, CURVES, sampling="sobol", steps=36), 600)
        return bridged, estimates(
            GAMMA, device=device, paths=1024, sampling="antithetic+control", greeks=True
        )

    for gpu, cpu in zip(run_emulated(lambda: run("cuda")).result, run("cpu"), strict=True):
        np.testing.assert_allclose(gpu, cpu, rtol=1e-8, atol=1e-10)
