"""The GPU's route on the stand-in for CuPy, which executes the real PTX and really rounds to TF32."""

import sys
from unittest.mock import patch

import numpy as np
import pytest
import xarray as xr

import fincompute as fc
from fincompute.device import choice
from fincompute.jobs import run_job
from fincompute.jobs.var import VarJob
from fincompute.jobs.var_backtest import VarBacktestJob
from fincompute.risk.markets.garch import GarchFit
from fincompute.risk.scenarios.matmul import tf32_products
from fincompute.risk.simulation.selection import SAMPLE, TailSelection
from fincompute.risk.simulation.trials import LossSimulation
from tests.gpu import run_emulated
from tests.risk.cases import BOOK, BOOK_PRICES, heston_fit, made_prices

MODELS = {
    f"{model}, {dtype}": {"model": model, "dtype": dtype, "factors": 1, "sampling": sampling}
    for model, sampling in (("gbm", "plain"), ("factor", "importance"), ("t", "importance"))
    for dtype in ("float32", "float64")
} | {"historical": {"horizon": [1, 3], "group_by": "kind"}}

TRIALS = 70_000
RANDOM = np.random.default_rng(0)
LOADINGS = RANDOM.normal(0.01, 0.02, (6, 128))
LONG_SHORT = (RANDOM.normal(size=6), fc.FactorModel(LOADINGS, 0.05))
HEDGES = {
    "blurred": ([1, -1], fc.FactorModel([LOADINGS[0], LOADINGS[0] + 1e-3 * LOADINGS[1]])),
    "erased": ([1, -1], fc.FactorModel(np.outer([1, 1.0002], np.full(128, 2.0**-6)))),  # alike in TF32
}


def every_kernel(device):
    shared = {"prices": BOOK_PRICES, "fits": [heston_fit()], "level": 0.9, "trials": 3000, "device": device}
    results = {name: fc.value_at_risk(BOOK, **shared, **settings) for name, settings in MODELS.items()}
    results["rolling"] = fc.backtest_var(BOOK[:2], BOOK_PRICES, level=0.9, start=110, device=device)
    panels = fc.GBM(np.linspace(0.1, 0.4, 259), 0.2)
    results["panels"] = fc.value_at_risk(np.arange(259), panels, level=0.9, trials=600, device=device)
    return results


@pytest.fixture(scope="module")
def launched():
    return run_emulated(lambda: every_kernel("cuda"))


def test_the_machine_code_agrees_with_the_cpu(launched):
    for name, on_cpu in every_kernel("cpu").items():
        on_gpu = launched.result[name]
        assert on_gpu.attrs["device"].startswith("cuda")
        single = on_cpu.attrs.get("dtype") == "float32"
        for variable in on_cpu.drop_vars(["symbol", "status", "basel_zone", "bin_density"], errors="ignore"):
            ours, theirs = (np.asarray(each[variable], float) for each in (on_gpu, on_cpu))
            tolerance = (2e-3 if "stderr" in variable else 1e-4) if single else 1e-9
            np.testing.assert_allclose(ours, theirs, atol=tolerance * abs(theirs).max(), err_msg=name)


def test_every_kernel_is_launched_and_none_spills(launched):
    assert {kernel.name for kernel in launched.kernels} - {"gaussian_transform"} == {
        *("draw_normals", "stratify", "scale_to_student_t", "replay", "filter"),
        *("sum_stock_losses", "each_stock_loss", "add_option_losses", "sum_moments", "sum_members"),
        *("derive_vol_shocks", "recentre", "add_table_losses"),
    }
    assert [kernel.name for kernel in launched.kernels if kernel.spilled_bytes] == []


def test_the_garch_models_agree_with_the_cpu():
    def sums(device):
        return np.array(GarchFit(choice.choose_device(device), np.diff(BOOK_PRICES["A"])).sums)

    np.testing.assert_allclose(run_emulated(lambda: sums("cuda")).result, sums("cpu"), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "registers", "instructions", "opcode", "count"),
    [("draw_normals", 47, 122, "MUFU.LG2", 2), ("sum_stock_losses", 49, 189, "MUFU.EX2", 4)],
)
def test_the_float32_kernels_stay_small(launched, name, registers, instructions, opcode, count):
    [kernel] = [each for each in launched.kernels if each.name == name and ".f64" not in each.ptx]
    [loop] = kernel.loops(innermost=True)
    assert loop.count(opcode) == count  # a pass makes four values
    assert kernel.registers <= 1.25 * registers
    assert len(loop) <= 1.25 * instructions
    assert sum(each.startswith("ST") for each in loop) == (4 if name == "draw_normals" else 0)


def in_one_call(values, model):
    return fc.value_at_risk(values, model, horizon=[1, 10], trials=TRIALS, device="cuda")


def after_a_pilot(values, model):
    return run_job(VarJob(portfolio=values, model=model, horizon=[1, 10], trials=TRIALS, device="cuda"))


ROUTES = {"one call": in_one_call, "after a pilot": after_a_pilot}


def observed(route, book):
    """The result with the screen and without, and the trials that each pass computed under the screen."""
    passes = []
    losses = LossSimulation._losses

    def record(self, workspace, block, trials):
        if workspace.device.kind == "cuda":
            passes.append((len(trials), math_mode()))
        return losses(self, workspace, block, trials)

    with patch.object(LossSimulation, "_losses", record):
        screened = route(*book)
    with patch.object(TailSelection, "screened", TailSelection.exact):
        return screened, route(*book), passes


def math_mode():
    import cupy
    from cupy_backends.cuda.libs import cublas

    return cublas.getMathMode(cupy.cuda.get_cublas_handle())


def screens():
    books = {"long-short": LONG_SHORT} | HEDGES
    found = {(route, name): observed(ROUTES[route], book) for route in ROUTES for name, book in books.items()}
    with (
        tf32_products(choice.choose_device("cuda")),
        patch.object(TailSelection, "screened", TailSelection.exact),
    ):
        found["tf32 alone"] = in_one_call(*LONG_SHORT)
    with patch("cupy.cublas.gemm", side_effect=MemoryError), pytest.raises(MemoryError):
        in_one_call(*LONG_SHORT)
    return found | {"mode after a failure": math_mode()}


@pytest.fixture(scope="module")
def screened():
    return run_emulated(screens).result


@pytest.mark.parametrize("route", ROUTES)
def test_tf32_only_picks_the_tail(screened, route):
    result, in_float32, (rough, exact) = screened[route, "long-short"]
    assert rough == (TRIALS - SAMPLE, 3)
    assert exact[1] == 0
    assert SAMPLE < exact[0] < SAMPLE + 0.1 * (TRIALS - SAMPLE)
    xr.testing.assert_allclose(result, in_float32, rtol=1e-6, atol=0)
    assert abs(screened["tf32 alone"]["var"] / in_float32["var"] - 1).max() > 1e-5


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("hedge", HEDGES)
def test_a_tight_hedge_is_computed_again_in_float32(screened, route, hedge):
    result, in_float32, passes = screened[route, hedge]
    assert [mode for _, mode in passes] == [3, 0, 0]
    assert passes[-1] == (TRIALS, 0)
    xr.testing.assert_identical(result, in_float32)


def test_the_screen_agrees_with_the_cpu(screened):
    on_cpu = fc.value_at_risk(*LONG_SHORT, horizon=[1, 10], trials=TRIALS, device="cpu")
    names = ["var", "var_low", "var_high", "es"]
    for route in ROUTES:
        xr.testing.assert_allclose(screened[route, "long-short"][0][names], on_cpu[names], rtol=1e-5, atol=0)


def test_a_failure_restores_the_math_mode(screened):
    assert screened["mode after a failure"] == 0


def devices_under_auto():
    prices = made_prices(3, 256)
    generated = {"stocks": 3, "days": 256}
    calls = [
        lambda: fc.value_at_risk([1, 2, 3], "gbm", prices=prices, trials=2000),
        lambda: run_job(VarJob(generated=generated, model="gbm", trials=2000)),
        lambda: fc.backtest_var([1, 2, 3], prices, "gbm", trials=2000),
        lambda: run_job(VarBacktestJob(generated=generated, model="gbm", trials=2000)),
    ]
    rolling = [
        lambda: fc.backtest_var([1, 2, 3], prices),
        lambda: run_job(VarBacktestJob(generated=generated)),
    ]
    eager = patch.object(choice, "CUDA_START_SECONDS", -1e6)  # so that any work is worth a GPU's start
    small = [call().attrs["device"] for call in calls]
    with eager:
        small += [call().attrs["device"] for call in rolling]
    started = choice.has_gpu.cache_info().misses or "fincompute.device.cuda.gpu" in sys.modules
    with eager:
        return small, started, [call().attrs["device"] for call in calls]


def test_auto_starts_cuda_only_for_work_that_repays_it():
    small, started, large = run_emulated(devices_under_auto).result
    assert small == ["cpu"] * 6
    assert not started
    assert [device.split()[0] for device in large] == ["cuda"] * 4
