import re

import numpy as np
import pytest

import fincompute as fc
from fincompute.device.choice import CPU
from fincompute.device.launch import TeamKernel
from fincompute.models.model import Key
from fincompute.montecarlo.hooks import STEP, plugin_for
from tests.assembly import assemble_launches

pytestmark = pytest.mark.cuda

BLACK, CALL = fc.BlackScholes(0.2), fc.European(100, 1.0)
HESTON = fc.Heston(0.04, 0.5, 0.04, 1.0, -0.9)
BATES, GAMMA = fc.Bates(*HESTON.values(), 1.0, -0.1, 0.1), fc.VarianceGamma(0.2, 0.8, -0.1)


def best_gain(prices):
    best = 0.0
    for date in range(1, len(prices)):
        best = max(best, prices[date] - prices[date - 1])
    return best


BOOK = [
    fc.Digital(100, 0.5),
    fc.Asian(100, 1.0, dates=2),
    fc.Barrier(100, 1.0, barrier=120, style="up-and-in"),
    fc.Barrier(100, 1.0, barrier=90, style="down-and-out", dates=2),
    fc.Lookback(tau=1.0),
    fc.PathPayoff(best_gain, 1.0, dates=2),
]


@pytest.mark.parametrize(
    ("model", "contracts", "settings"),
    [
        (BLACK, CALL, {"paths": 1100}),
        (BLACK, CALL, {"paths": 1100, "dtype": "float32"}),
        (BLACK, BOOK, {"sampling": "control"}),
        (HESTON, [CALL], {"sampling": "antithetic", "greeks": True}),
        (BATES, BOOK[2], {"dtype": "float32", "steps": 2}),
        (GAMMA, [CALL], {"steps": 2}),
    ],
)
def test_the_gpu_agrees_with_the_cpu(model, contracts, settings):
    settings = {"spot": 100, "rate": 0.03, "paths": 700, "seed": 1, "steps": 1} | settings
    assert_devices_agree(model, contracts, settings)


def test_sobol_points_agree_with_the_cpu_s(monkeypatch):
    monkeypatch.setattr("fincompute.montecarlo.method.REPLICATES", 2)  # the simulator is slow
    monkeypatch.setattr("fincompute.montecarlo.sobol.SEGMENTS", 2)
    monkeypatch.setattr("fincompute.montecarlo.sampler.SEGMENTS", 2)
    assert_devices_agree(BLACK, CALL, {"spot": 100, "paths": 600, "seed": 1, "steps": 3, "sampling": "sobol"})


def assert_devices_agree(model, contracts, settings):
    cpu, gpu = (fc.simulate_price(model, contracts, **settings, device=name) for name in ("cpu", "cuda"))
    assert gpu.device.startswith("cuda")
    for name in (name for name, array in cpu.items() if array.dtype.kind == "f"):
        np.testing.assert_allclose(gpu[name], cpu[name], rtol=1e-4 if "dtype" in settings else 1e-9)


@TeamKernel
def take_step(_item, _slot, hooks, constants, normals, state):
    hooks(STEP, Key(0, 0, 0, 0), constants, normals, state)


def launch_everything():
    """The general kernel takes long to assemble, so it gets one model in each precision."""
    for dtype, model, contracts in (("float32", HESTON, [CALL]), ("float64", BLACK, BOOK)):
        fc.simulate_price(BLACK, CALL, 100, paths=10, dtype=dtype)
        fc.simulate_price(model, contracts, 100, paths=10, dtype=dtype)
        for model in (BATES, GAMMA):
            hooks = plugin_for(model.path_step.advance, [], dtype)
            constants = np.array(model.step_constants(np.ones(1)), dtype).ravel()
            take_step(CPU, 1, hooks, constants, *np.zeros((2, 3, 8), dtype))


def test_kernels_assemble_for_sm_90():
    kernels = assemble_launches(launch_everything)
    assert [kernel.spilled_bytes for kernel in kernels] == [0] * 8
    for kernel in kernels[:4]:  # in float32, only the moments are added in float64
        assert not re.search(r"\b(sqrt|div|rcp|mul)\S*\.f64", kernel.ptx), kernel.name
    assert "sin.approx" in kernels[0].ptx
