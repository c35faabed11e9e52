"""Quadrature as a method of the price job."""

from functools import partial

import numpy as np
import pytest
import xarray as xr

import fincompute as fc
from fincompute.device.choice import has_gpu
from fincompute.report.opening import report_of
from tests.gpu import run_emulated
from tests.montecarlo.baskets import Market

THREE = Market((100.0, 90.0, 110.0), (0.2, 0.35, 0.25), (0.01, 0.06, 0.0), 0.04, 0.3)
BOOK = [
    fc.European(100, 1.0, on=[0.3, 0.3, 0.4]),
    fc.Bermudan(95, 0.5, "put", dates=2, on=[0.5, 0.5, 0]),
    fc.European(10, 4.0, "put", on=[1, -1, 0.2]),
    fc.Digital(100, 1.0, on=[0, 0.5, 0.5]),
]


def test_no_result_depends_on_the_other_contracts():
    together = THREE.quadrature()(BOOK, all_greeks=True)
    for place, contract in enumerate(BOOK):
        xr.testing.assert_equal(THREE.quadrature()(contract, all_greeks=True), together.isel(contract=place))


def test_a_flow_stores_the_same_result(cluster, tmp_path):
    price = partial(THREE.quadrature(), BOOK, greeks=True)
    price(cluster=cluster, store=tmp_path / "prices.zarr")
    stored = xr.open_zarr(tmp_path / "prices.zarr")
    for name in ("price", "error", "delta", "pair_correlation_vega"):
        np.testing.assert_array_equal(stored[name], price()[name])
    page = report_of(stored).page()
    assert "by quadrature" in page.answer
    assert "standard error" not in repr(page)


@pytest.mark.parametrize(
    ("models", "correlation", "contract", "message"),
    [
        (
            [fc.Heston(0.04, 2, 0.04, 0.5, -0.7)] * 2,
            0.5,
            fc.European(100, 1, on="best"),
            "only Black-Scholes",
        ),
        (2, 0.5, fc.Asian(100, 1, on="best"), "not Asian"),
        (2, 0.5, fc.Digital(100, 1, on="best"), "no digital on the best"),
        (2, 1.0, fc.European(100, 1, on="best"), "singular"),
        (4, 0.5, fc.European(100, 1, on="best"), "at most 3 assets"),
        (43, 0.5, fc.European(100, 1, on=[1] * 43), "as many as 43"),
        (3, 0.5, fc.Bermudan(100, 1, dates=252, on="best"), "so close together"),
    ],
)
def test_what_it_cannot_price_is_left_to_monte_carlo(models, correlation, contract, message):
    market = fc.Assets([fc.BlackScholes(0.2)] * models if isinstance(models, int) else models, correlation)
    with pytest.raises(fc.InputError, match=f"{message}.*monte-carlo"):
        fc.simulate_price(market, contract, 100, method="quadrature")


def priced_on(device):
    return THREE.quadrature()(BOOK, tolerance=1e-3, device=device).price.values


@pytest.mark.cuda
def test_the_ptx_agrees():
    on_gpu, kernels = run_emulated(partial(priced_on, "cuda"))
    np.testing.assert_allclose(on_gpu, priced_on("cpu"), rtol=1e-10)
    assert not any(kernel.spilled_bytes for kernel in kernels)


@pytest.mark.cuda
@pytest.mark.skipif(not has_gpu(), reason="the stand-in has run its PTX")
def test_a_card_agrees():
    on_gpu, on_cpu = (THREE.quadrature()(BOOK, all_greeks=True, device=name) for name in ("cuda", "cpu"))
    for name in ("price", "delta", "gamma", "vega", "rho", "theta"):
        np.testing.assert_allclose(on_gpu[name], on_cpu[name], rtol=1e-5, atol=1e-7)
