import numpy as np
import pytest
import xarray as xr

import fincompute as fc
from fincompute.device.choice import choose_device
from fincompute.risk.book.revaluation import StockPositions, Valuation, portfolio_losses
from fincompute.risk.scenarios.draws import draw_normals
from fincompute.risk.simulation.selection import TailSelection
from fincompute.risk.slabs import SlabWorkspace, as_matrix
from tests.risk.cases import BOOK, BOOK_PRICES, Planned, heston_fit

pytestmark = pytest.mark.cuda

SETTINGS = {
    "factors": {"model": "factor", "factors": 1, "dtype": "float64"},
    "stratified t": {"model": "t", "sampling": "importance", "trials": 512},
    "historical": {"horizon": [1, 2], "group_by": "kind", "position_scenarios": True},
}


def run(name, device):
    settings = {"prices": BOOK_PRICES, "fits": [heston_fit()], "level": 0.9, "trials": 300} | SETTINGS[name]
    return fc.value_at_risk(BOOK, device=device, **settings)


@pytest.mark.parametrize("name", SETTINGS)
def test_the_gpu_agrees_with_the_cpu(name):
    on_cpu, on_gpu = run(name, "cpu"), run(name, "cuda")
    assert on_gpu.attrs["device"].startswith("cuda")
    xr.testing.assert_allclose(
        on_gpu.drop_vars("bin_density"), on_cpu.drop_vars("bin_density"), rtol=1e-4, atol=1e-5
    )


def normals_and_losses(device, dtype, stocks):
    """Of 256 scattered trials, with a column each."""
    random = np.random.default_rng(stocks)
    workspace = SlabWorkspace(device)
    trials = workspace.numbered(device.put(random.integers(2**31, size=256)))
    scales = device.put(random.uniform(0.1, 1, (3, 4)).astype(dtype))
    normals = workspace.slabs("normals", len(trials), 12, dtype)
    workspace.launch(draw_normals, len(trials), 2**40 + 7, 1, trials, scales, normals)

    drift, value = random.normal(0, 0.1, (2, stocks)).astype(dtype)
    held = StockPositions(np.arange(stocks), random.integers(12, size=stocks), dtype(0.4), drift, value)
    losses = workspace.array("losses", (len(trials), 1, workspace.width), dtype)
    portfolio_losses(workspace, device.put(Valuation(held, None)), normals, losses)
    return device.get((as_matrix(normals), losses.ravel()))


@pytest.mark.parametrize(("dtype", "stocks"), [(np.float32, 11), (np.float64, 8), (np.float64, 1)])
def test_the_gpus_loops_match_their_cpu_twins(dtype, stocks):
    on_cpu, on_gpu = (normals_and_losses(choose_device(name), dtype, stocks) for name in ("cpu", "cuda"))
    for ours, theirs in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 if dtype is np.float32 else 1e-13)


@pytest.mark.parametrize(
    "model", [fc.GBM(np.full(7, 0.3), 0.2), fc.FactorModel(np.arange(14).reshape(7, 2) / 50, 0.1)], ids=repr
)
def test_the_gpu_multiplies_in_several_panels(model, monkeypatch):
    monkeypatch.setattr("fincompute.risk.scenarios.matmul.GPU_PANEL_ROWS", 4)
    on_cpu, on_gpu = (
        fc.value_at_risk(np.arange(7), model, level=0.9, trials=130, device=device)
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(on_gpu["es_contribution"], on_cpu["es_contribution"], rtol=1e-4)


def test_the_screened_tail_is_the_cpus(monkeypatch):
    limits = {
        "simulation.selection.SAMPLE": 128,
        "simulation.pilot.SAMPLE": 128,
        "estimates.histogram.SAMPLE": 128,
        "simulation.selection.PROBES": 8,
        "simulation.trials.FEWEST_SCREENED": 1,
        "scenarios.diffusion.FEWEST_SCREENED_FACTORS": 1,
    }
    for name, limit in limits.items():
        monkeypatch.setattr(f"fincompute.risk.{name}", limit)
    model = fc.FactorModel(np.random.default_rng(0).normal(0, 0.1, (3, 8)))
    on_cpu = fc.value_at_risk([3, -1, 2], model, trials=1000, device="cpu")
    monkeypatch.delattr(TailSelection, "exact")  # neither a pilot nor the fallback may run
    on_gpu = fc.value_at_risk([3, -1, 2], model, trials=1000, device="cuda")
    names = ["var", "var_low", "var_high", "es", "es_contribution", "bin_loss"]
    xr.testing.assert_allclose(on_gpu[names], on_cpu[names], rtol=1e-5, atol=1e-6)


def test_cpus_and_gpus_share_a_run():
    plan = Planned("plain", 2100)
    shared = plan.result(plan.simulate(1, ["cpu", "cuda", "cpu"]))
    alone = plan.result(plan.simulate(1))
    assert shared.attrs["device"].startswith("cpu, cuda")
    xr.testing.assert_allclose(
        shared[["var", "es", "es_contribution"]], alone[["var", "es", "es_contribution"]]
    )


def test_the_gpu_backtests_as_the_cpu_does():
    on_cpu, on_gpu = (
        fc.backtest_var(BOOK[:2], BOOK_PRICES, level=0.9, start=110, device=each) for each in ("cpu", "cuda")
    )
    xr.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-12)
