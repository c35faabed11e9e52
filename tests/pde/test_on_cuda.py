"""The two kernels against the CPU: on a GPU, and as PTX on the stand-in."""

from functools import partial

import numpy as np
import pytest

from fincompute import pde
from fincompute.device.choice import choose_device, has_gpu
from fincompute.pde.batch import Batch
from fincompute.pde.problems import Problems
from fincompute.pde.schemes import scheme_for
from fincompute.surface import Surface
from fincompute.surface.steps import COEFFICIENTS
from tests.gpu import run_emulated
from tests.pde.test_two_factors import JUMPY

pytestmark = pytest.mark.cuda

SKEWED = Surface(
    np.array([0.5]), np.array([0.02]), np.linspace(1, -1, COEFFICIENTS)[None], np.array([-2.0, 2.0])
)
MARKET = pde.Market(100, 0.05, 0.01, cash_dividends=pde.CashDividends.of({0.1: 2.0}), escrowed=True)
DATES = [None, np.array([0.15]), None, np.array([0.2])]
OPTIONS = pde.Options(
    102, [0.3, 0.2, 0.05, 0.3], [False, True] * 2, [True, False, False, False], DATES, 0, 93, [0, 0, -1, -1]
)


MODELS = (0.3, SKEWED, JUMPY)


def on_the_coarsest_grid(device):
    """The stand-in is slow."""
    schemes = [scheme_for(model, choose_device(device)) for model in MODELS]
    for scheme in schemes:
        scheme.prepare(0.3)
    batches = [Batch(each, Problems.of(OPTIONS, MARKET, each.vol), np.array([1.1])) for each in schemes]
    return [batch.results_at(0, np.arange(4)) for batch in batches]


@pytest.mark.skipif(not has_gpu(), reason="the simulator would take minutes")
@pytest.mark.parametrize("model", MODELS)
def test_a_card_agrees(model):
    on_gpu, on_cpu = (pde.solve(model, OPTIONS, MARKET, choose_device(name)) for name in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu[:4], on_cpu[:4], rtol=1e-6, atol=1e-7)


def test_the_ptx_agrees_under_every_kind_of_model():
    on_gpu, kernels = run_emulated(partial(on_the_coarsest_grid, "cuda"))
    np.testing.assert_allclose(on_gpu, on_the_coarsest_grid("cpu"), rtol=1e-8, atol=1e-9)
    assert max(kernel.spilled_bytes for kernel in kernels) <= 1000
