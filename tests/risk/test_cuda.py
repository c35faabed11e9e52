import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fincompute as fc
from fincompute.device.choice import CPU
from fincompute.risk.var import combine
from tests.assembly import assemble_launches
from tests.risk.cases import heston_fit, made_prices, planned

pytestmark = pytest.mark.cuda

PRICES = made_prices(3, 120).set_axis(list("ABC"), axis=1)
BOOK = pd.DataFrame(
    [
        {"symbol": "A", "quantity": 5},
        {"symbol": "B", "quantity": -2},
        {"symbol": "A", "quantity": 3, "kind": "put", "strike": 98, "tau": 0.3},
        {"symbol": "C", "quantity": -2, "kind": "call", "strike": 100, "tau": 0.2, "vol": 0.3},
    ]
)
SETTINGS = {
    "factors": {"model": "factor", "factors": 1, "dtype": "float64"},
    "stratified t": {"model": "t", "sampling": "importance"},
    "historical": {"horizon": [1, 2]},
}


def run(name, device):
    settings = {"prices": PRICES, "fits": [heston_fit()], "level": 0.9, "trials": 300} | SETTINGS[name]
    return fc.value_at_risk(BOOK, device=device, **settings)


@pytest.mark.parametrize("name", SETTINGS)
def test_the_gpu_agrees_with_the_cpu(name):
    on_cpu, on_gpu = run(name, "cpu"), run(name, "cuda")
    assert on_gpu.attrs["device"].startswith("cuda")
    xr.testing.assert_allclose(on_gpu.drop_vars("bin_density"), on_cpu.drop_vars("bin_density"), rtol=1e-4)


def test_the_gpu_multiplies_in_several_panels():
    on_cpu, on_gpu = (
        fc.value_at_risk(np.arange(131), fc.GBM(np.full(131, 0.3), 0.2), level=0.9, trials=130, device=device)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu["es_contribution"], on_cpu["es_contribution"], rtol=1e-4)


def test_cpus_and_gpus_share_a_run():
    plan = planned("plain", 2100)
    shared, alone = (
        combine(
            plan,
            [
                (batch, plan.compute(device, batch))
                for batch, device in zip(plan.batches(1), devices, strict=True)
            ],
            CPU,
        )
        for devices in (["cpu", "cuda", "cpu"], ["cpu"] * 3)
    )
    assert shared.attrs["device"].startswith("cpu, cuda")
    xr.testing.assert_allclose(
        shared[["var", "es", "es_contribution"]], alone[["var", "es", "es_contribution"]]
    )


def test_the_gpu_backtests_as_the_cpu_does():
    on_cpu, on_gpu = (
        fc.backtest_var(BOOK[:2], PRICES, level=0.9, start=110, device=each) for each in ("cpu", "cuda")
    )
    xr.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-12)


def launch_all():
    fc.value_at_risk(BOOK.assign(vol=0.3), prices=PRICES, level=0.9)
    fc.value_at_risk(BOOK[:2], "t", prices=PRICES, trials=300, sampling="importance")
    fc.value_at_risk(BOOK[:2], "factor", prices=PRICES, trials=300, factors=1)


def test_kernels_assemble_for_sm_90():
    kernels = assemble_launches(launch_all)
    assert len({kernel.name for kernel in kernels}) == 9
    assert not any(kernel.spilled_bytes for kernel in kernels)
    singles = {kernel.name for kernel in kernels if ".f64" not in kernel.ptx}
    assert singles >= {"draw_uniforms", "to_normals", "_revalue_stocks"}
