"""The stages of several assets and of early exercise, as real PTX on the stand-in, against the CPU."""

import os
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest

import fincompute as fc
from fincompute.device.choice import choose_device, has_gpu
from fincompute.jobs.price import PriceJob
from fincompute.montecarlo.joint import launch
from fincompute.montecarlo.sampler import PathBatch, compute
from fincompute.montecarlo.task import PricingTask
from tests.gpu import run_emulated
from tests.montecarlo.test_assets import BLACK, HESTON, dispersion

pytestmark = pytest.mark.cuda

MULTIPROCESSORS = 132  # of an H100
FIVE = fc.Assets([HESTON] * 5, 0.5)
EARLY = fc.American(100, 1.0, on="best", dates=3)
LEVELS = [
    fc.Asian(100, 1.0, dates=2, on=[0.5, 0.5]),
    fc.Barrier(100, 1.0, barrier=80, style="down-and-in", on="worst"),
    fc.Lookback(tau=1.0, on=[1, -1]),
    fc.PathPayoff(dispersion, 1.0, 2),
]


def pricing(assets, contracts, **settings):
    settings = {"paths": 1100, "regression_paths": 2048, "steps": 3, "seed": 1} | settings
    return partial(fc.simulate_price, assets, contracts, 100, 0.05, 0.08, **settings)


CALLS = [
    pricing(FIVE, EARLY, all_greeks=True),
    pricing(fc.Assets([HESTON] * 2, 0.5), LEVELS, greeks=True, sampling="antithetic+control"),
    pricing(fc.Assets([HESTON, BLACK], -0.3), LEVELS[::3], sampling="sobol", paths=128 * 600, steps=2),
]


def teams_for_25_000_paths():
    """Of each launch that prices them. No kernel runs."""

    job = PriceJob(model=FIVE, contract=EARLY, spot=100, paths=25_000, steps=3, all_greeks=True)
    (assets, correlation, _), _ = job.market()
    device = choose_device("cuda")
    launches = []
    device.launch = launches.append
    device.multiprocessors = MULTIPROCESSORS
    compute(PricingTask(assets, job.contracts(), job, "cuda", correlation=correlation), PathBatch(0, 25_000))
    return {each.body.__name__: each.slots for each in launches}


def on_the_stand_in():
    results = [call(device="cuda") for call in CALLS]
    with patch.object(launch, "MOST_PASS_BYTES", 1):  # a tile a pass
        in_passes = CALLS[1](device="cuda")
    return results, in_passes, teams_for_25_000_paths()


@pytest.fixture(scope="module")
def emulated():
    return run_emulated(on_the_stand_in)


def test_prices_and_greeks_are_the_cpu_s(emulated):
    results, in_passes, _ = emulated.result
    for call, gpu in zip(CALLS, results, strict=True):
        cpu = call(device="cpu")
        assert gpu.device.startswith("cuda")
        for name in (name for name, array in cpu.items() if array.dtype.kind == "f"):
            np.testing.assert_allclose(gpu[name], cpu[name], rtol=1e-6, atol=1e-7, err_msg=name)
    assert in_passes.equals(results[1])


def test_paths_and_decisions_stay_in_registers(emulated):
    kernels = {kernel.name: kernel for kernel in reversed(emulated.kernels)}
    for name, spilled in (("step_assets", 160), ("exercise_options", 0), ("design_tiles", 160)):
        assert kernels[name].registers <= 128  # so that 512 threads are resident
        assert kernels[name].spilled_bytes <= spilled
    over_assets = min(kernels["exercise_options"].loops(innermost=True), key=len)
    assert not [opcode for opcode in over_assets if opcode.startswith(("ST", "LDL", "CALL"))]


def test_25_000_paths_of_five_assets_with_greeks_fill_a_card(emulated):
    teams = emulated.result[2]
    assert min(teams["step_assets"], teams["exercise_options"]) >= 4 * MULTIPROCESSORS


@pytest.mark.skipif(
    not (has_gpu() or os.environ.get("FINCOMPUTE_SIMULATE_ASSETS")), reason="the simulator takes a while"
)
def test_the_simulator_or_a_card_agrees_too(monkeypatch):
    monkeypatch.setattr("fincompute.montecarlo.regression.FEWEST_TILES", 1)
    two = fc.Assets([BLACK, BLACK], 0.5)
    for contracts in (replace(EARLY, dates=2), LEVELS[::3]):
        call = pricing(two, contracts, paths=512, regression_paths=512, steps=1)
        np.testing.assert_allclose(call(device="cuda").price, call(device="cpu").price, rtol=1e-6)
