"""The boundary's kernel against the CPU: on a GPU or in the simulator, and as PTX on the stand-in."""

from functools import partial

import numpy as np
import pytest

import fincompute as fc
from tests.gpu import run_emulated

pytestmark = pytest.mark.cuda

# Two that share a boundary, one exercised, a call, one with two boundaries, and one never exercised.
OPTIONS = {
    "strike": [95, 110, 160, 90, 105, 100],
    "kind": ["put", "put", "put", "call", "put", "call"],
    "rate": [0.05, 0.05, 0.05, 0.02, -0.01, 0.05],
    "dividend": [0.01, 0.01, 0.01, 0.06, -0.02, 0.0],
}


def priced(device, copies=1):
    options = {name: column * copies for name, column in OPTIONS.items()}
    return fc.price(fc.BlackScholes(0.2), spot=100, tau=3, **options, exercise="american", device=device)


def test_prices_agree():
    np.testing.assert_allclose(priced("cuda"), priced("cpu"), atol=1e-9)


def test_the_ptx_agrees_over_several_blocks():
    on_gpu, kernels = run_emulated(partial(priced, "cuda", 7))
    np.testing.assert_allclose(on_gpu, priced("cpu", 7), atol=1e-9)
    assert max(kernel.spilled_bytes for kernel in kernels) <= 500
