"""The GPU's loops against the CPU's: in the simulator or on a card, and as real PTX on the stand-in."""

from functools import partial

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import fincompute as fc
from fincompute.device.jit import formula
from fincompute.jobs import run_job
from fincompute.jobs.price import PriceJob
from fincompute.models import MODELS
from fincompute.models.heston import advance as heston_step
from fincompute.montecarlo import simulation
from fincompute.montecarlo.sampler import PathBatch, compute
from tests.gpu import run_emulated
from tests.montecarlo.tasks import task_of

pytestmark = pytest.mark.cuda

BLACK = fc.BlackScholes(0.2)
HESTON = fc.Heston(0.04, 0.5, 0.04, 1.0, -0.9)
BATES = fc.Bates(*HESTON.values(), 6.0, -0.05, 0.1)  # so many jumps that counting them takes several attempts
GAMMA = fc.VarianceGamma(0.2, 0.8, -0.1)
TWO_FACTORS = fc.TwoFactorBatesClock(*BATES.values(), 0.01, 6.0, 0.02, 1.2, -0.5, clock={0.3: 0.5, 1: 0.9})
SIMULATED = [BLACK, HESTON, BATES, GAMMA, TWO_FACTORS]
CALL = fc.European(100, 1.0)
BUILT_IN = [
    fc.Digital(100, 0.5),
    fc.Asian(100, 1.0, dates=2),
    fc.Asian(100, 1.0, "put", dates=2, average="geometric"),
    fc.Barrier(100, 1.0, barrier=120, style="up-and-in"),
    fc.Barrier(100, 1.0, barrier=90, style="down-and-out", dates=2),
    fc.Lookback(tau=1.0),
    fc.Lookback(strike=95, tau=1.0, dates=2),
]
STRUCTURED = [
    fc.Autocallable(1.0, 2, coupon=0.03, memory=True, barrier=0.8, knock_in="continuous", initial=102),
    fc.Cliquet(1.0, 2, local_cap=0.05, global_floor=0, fixings=[95, 98]),
    fc.VarianceSwap(0.2, 1.0, 1, cap=1.5, days_a_year=2, start=0.5),
]


def best_gain(prices, payments):
    best = 0.0
    for date in range(1, len(prices)):
        payments[date] = best
        best = max(best, prices[date] - prices[date - 1])
    return best


OWN = fc.PathPayoff(best_gain, 1.0, dates=2, fixings=[90])


def pricing(model, contracts, **settings):
    settings = {"spot": 100, "rate": 0.03, "paths": 700, "seed": 1, "steps": 1} | settings
    return partial(fc.simulate_price, model, contracts, **settings)


def assert_agree(gpu, cpu):
    assert gpu.device.startswith("cuda")
    tolerance = 1e-4 if cpu.dtype == "float32" else 1e-9
    for name in (name for name, array in cpu.items() if array.dtype.kind == "f"):
        np.testing.assert_allclose(gpu[name], cpu[name], rtol=tolerance, atol=tolerance / 10, err_msg=name)


def emulate(calls):
    """Hold each call on the stand-in to the CPU, and return the kernels that they launched."""
    results, kernels = run_emulated(lambda: [call(device="cuda") for call in calls])
    for call, result in zip(calls, results, strict=True):
        assert_agree(result, call(device="cpu"))
    return [kernel for kernel in kernels if kernel.name.startswith("price_")]


@pytest.mark.parametrize(
    "call",
    [
        pricing(BLACK, CALL, paths=1100),
        pricing(BLACK, CALL, paths=1100, dtype="float32"),
        pricing(BLACK, [*BUILT_IN, OWN], sampling="control"),
        pricing(HESTON, [CALL], sampling="antithetic", greeks=True),
        pricing(BATES, BUILT_IN[3], dtype="float32", steps=2),
        pricing(GAMMA, [CALL], steps=2),
    ],
)
def test_the_gpu_agrees_with_the_cpu(call):
    assert_agree(call(device="cuda"), call(device="cpu"))


def test_sobol_points_agree_with_the_cpu_s(monkeypatch):
    monkeypatch.setattr("fincompute.montecarlo.method.REPLICATES", 2)  # the simulator is slow
    monkeypatch.setattr("fincompute.montecarlo.sobol.SEGMENTS", 2)
    call = pricing(BLACK, CALL, paths=600, steps=3, sampling="sobol")
    assert_agree(call(device="cuda"), call(device="cpu"))


def test_every_model_that_can_be_simulated_is_tested():
    steps = {model.path_step.advance for model in MODELS.values() if hasattr(model, "path_step")}
    assert {model.path_step.advance for model in SIMULATED} == steps


@pytest.mark.parametrize("model", SIMULATED, ids=lambda model: model.name)
def test_the_machine_code_s_paths_and_prices_are_the_cpu_s(model):
    """The walk in registers against that over rows, path by path, and then each loop over dates."""
    paths = partial(fc.simulate_paths, model, 1.0, 100, 0.03, dates=3, paths=600, seed=2)
    calls = [
        partial(paths, steps=6),
        partial(paths, steps=6, sampling="antithetic"),
        partial(paths, steps=36, sampling="sobol"),  # more steps than the bridge has segments
        pricing(model, BUILT_IN + STRUCTURED, steps=5, sampling="antithetic+control", greeks=True),
        pricing(model, BUILT_IN[1], steps=2, sampling="sobol", greeks=True),
        pricing(model, BUILT_IN + STRUCTURED, steps=5, dtype="float32"),
    ]
    assert len(emulate(calls)) == 2  # one kernel a precision, whatever the contracts and the sampling


@formula
def advance_two_variances(state, normals, variate, step):
    x, first, second = state
    (x, first), first_variance = heston_step((x, first), normals[:2], variate, step)
    (x, second), second_variance = heston_step((x, second), normals[2:], variate, step)
    return (x, first, second), first_variance + second_variance


def final_prices_with_two_variances():
    """On each device. It adds a model to `MODELS`, so it needs a process of its own."""

    class DoubleHeston(fc.Heston, name="double-heston"):
        path_step = fc.Heston.path_step._replace(advance=advance_two_variances, state_width=3, normals=4)

        def start_state(self):
            return 0.0, self.v0, 2 * self.v0

    model = DoubleHeston(0.02, 2.0, 0.03, 0.5, -0.7)
    paths = partial(fc.simulate_paths, model, 1.0, 100, dates=1, paths=2**15, steps=16, seed=0)
    return [paths(device=device).prices.values[:, -1] for device in ("cpu", "cuda")]


def test_a_model_may_have_a_wider_state():
    cpu, gpu = run_emulated(final_prices_with_two_variances).result
    np.testing.assert_allclose(gpu, cpu, rtol=1e-9)
    summed = fc.Heston(0.06, 2.0, 0.06, 0.5, -0.7)  # two such variances add up to one
    payoffs = np.maximum(cpu - 100, 0)
    assert abs(payoffs.mean() - fc.price(summed, spot=100, strike=100, tau=1.0)) < 4 * stats.sem(payoffs)


def test_a_gpu_s_paths_past_32_bits_are_the_cpu_s():
    def means(device):
        tasks = [task_of(BLACK, [CALL] * count, device, seed=2**62 + 5) for count in (1, 2)]
        return [compute(task, PathBatch(2**40 - 512, 2**40 + 512)).moments.mean.flat[0] for task in tasks]

    np.testing.assert_allclose(run_emulated(partial(means, "cuda")).result, means("cpu"), rtol=1e-12)


def opcodes_named(loop, *names):
    return [opcode for opcode in loop if opcode.startswith(names)]


def drawing_loop(kernel):
    """The longest inner loop that draws float32 normals."""
    return max((loop for loop in kernel.loops(innermost=True) if "MUFU.SIN" in loop), key=len)


def float64_opcodes(loop):
    return [opcode for opcode in loop if "F64" in opcode] + opcodes_named(loop, "DADD", "DMUL", "DFMA")


def test_the_european_kernel_keeps_to_registers():
    calls = [pricing(BLACK, CALL, paths=40_001, dtype=dtype) for dtype in ("float32", "float64")]
    single, double = emulate(calls)
    loop = drawing_loop(single)
    assert single.registers <= 1.25 * 54
    assert single.spilled_bytes == double.spilled_bytes == 0
    assert loop.count("MUFU.EX2") == 4  # paths
    assert len(loop) <= 1.25 * 119
    assert not opcodes_named(loop, "LDG", "LDL", "LDS", "ST", "CALL")
    assert not float64_opcodes(loop)


def test_heston_s_paths_stay_in_registers():
    [kernel] = emulate([pricing(HESTON, CALL, steps=8, dtype="float32")])
    loop = drawing_loop(kernel)
    assert kernel.team_size == 128
    assert kernel.registers <= 128  # so that four teams are resident
    assert kernel.spilled_bytes == 0
    assert loop.count("MUFU.SIN") == 4  # pairs of normals, for four steps
    assert len(loop) <= 1.25 * 670
    assert not opcodes_named(loop, "CALL")
    assert not float64_opcodes(loop)
    # A Sobol run loads its segment, a cosine, a sine and eight moves, and a date its drift.
    assert len(opcodes_named(loop, "LDG")) - 11 - 1 <= 1.25 * 9


def test_a_user_s_payoff_compiles_for_the_gpu_unless_it_makes_arrays():
    emulate([pricing(HESTON, [OWN, CALL], steps=4, greeks=True)])

    def refusal():
        with pytest.raises(fc.InputError) as error:
            pricing(BLACK, fc.PathPayoff(lambda prices: np.diff(prices).max(), 1.0, 2))(device="cuda")
        return str(error.value)

    assert "may not make arrays" in run_emulated(refusal).result


def test_batches_on_several_streams_merge_to_the_cpu_s_answer():
    settings = {"spot": 100, "paths": 5 * 2**14 + 7, "seed": 1}

    def in_small_batches():
        simulation.GPU_BATCH_WORK = 2**14
        job = PriceJob(
            parameters={"sigma": 0.2}, contract={"strike": 100, "tau": 1}, device="cuda", **settings
        )
        return fc.simulate_price(BLACK, CALL, device="cuda", **settings), run_job(job)

    called, job = run_emulated(in_small_batches).result
    xr.testing.assert_equal(called, job)
    assert called.trace_paths[-6:].values.tolist() == [*range(2**14, 6 * 2**14, 2**14), settings["paths"]]
    cpu = fc.simulate_price(BLACK, CALL, device="cpu", **settings)
    np.testing.assert_allclose([called.price, called.stderr], [cpu.price, cpu.stderr], rtol=1e-12)
