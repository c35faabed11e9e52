"""How a run behaves: its bits, its memory, its stopping, its limits and its errors."""

import math
import tracemalloc

import numpy as np
import pytest
import xarray as xr

import fincompute as fc
from fincompute.device.normals import normals
from fincompute.device.threads import limit_threads
from fincompute.montecarlo.sampler import PathBatch, compute
from tests.montecarlo.tasks import task_of

BLACK, CALL = fc.BlackScholes(0.2), fc.European(100, 1.0)
HESTON = fc.Heston(0.04, 2.0, 0.05, 0.6, -0.7)


@pytest.mark.parametrize(
    ("model", "settings"), [(BLACK, {"paths": 10**6 + 3}), (HESTON, {"paths": 70_000, "sampling": "sobol"})]
)
def test_a_seed_gives_the_same_bits_on_any_number_of_threads(model, settings):
    first = fc.simulate_price(model, CALL, 100, **settings)
    for threads in (1, 3):
        with limit_threads(threads):
            xr.testing.assert_identical(
                first, fc.simulate_price(model, CALL, 100, seed=first.seed, **settings)
            )
    assert fc.simulate_price(model, CALL, 100, **settings).price != first.price


@pytest.mark.parametrize("contracts", [[CALL], [CALL, CALL]])
def test_paths_past_32_bits_are_their_own(contracts):
    start = 2**40
    task = task_of(BLACK, contracts, seed=5)
    moments = compute(task, PathBatch(start, start + 512)).moments
    z = np.array([normals(np.float64, 5, start // 4 + lane, 0, 0) for lane in range(128)])
    np.testing.assert_allclose(moments.mean, np.maximum(100 * np.exp(0.2 * z - 0.02) - 100, 0).mean())


@pytest.mark.parametrize("sampling", ["plain", "antithetic+control", "sobol"])
def test_batches_merge_to_the_answer_of_one(sampling, monkeypatch):
    def run():
        return fc.simulate_price(BLACK, CALL, 100, paths=300_001, seed=0, sampling=sampling)

    whole = run()
    monkeypatch.setattr("fincompute.montecarlo.simulation.BATCH_WORK", 2**16)
    parts = run()
    np.testing.assert_allclose([parts.price, parts.stderr], [whole.price, whole.stderr], rtol=1e-9)
    assert 4 * 2**16 in parts.trace_paths
    assert (parts.trace_paths[-1], parts.trace_price[-1]) == (whole.paths, parts.price)


def test_memory_does_not_grow_with_the_paths():
    def peak(paths):
        tracemalloc.start()
        with limit_threads(1):  # another thread may be slow to let go of the batch before
            fc.simulate_price(BLACK, CALL, 100, paths=paths, dtype="float32")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak(1)
    # The least of three, since servers that other tests left running allocate too.
    large, small = (min(peak(paths) for _ in range(3)) for paths in (10**9, 10**7))
    assert large < 1.1 * small < 2e6


@pytest.mark.parametrize(("sampling", "target"), [("plain", 0.005), ("sobol", 1e-4)])
def test_a_run_stops_soon_after_its_target(sampling, target):
    contracts = [fc.European(130, 1.0), CALL]
    result = fc.simulate_price(BLACK, contracts, 100, target_stderr=target, seed=0, sampling=sampling)
    assert 0.4 * target < result.stderr.max() <= target
    assert (result.status == "ok").all()


def test_numpy_s_types_are_settings_too():
    contract = fc.Asian(np.float32(100), np.int64(2), dates=np.array([1.0]))
    assert contract == fc.Asian(100, 2, dates=[1.0]) != fc.Asian(100, 2, dates=1)
    result = fc.simulate_price(BLACK, contract, 100, paths=np.int64(10), seed=np.int32(7), dtype=np.float32)
    assert (result.paths, result.seed, result.dtype) == (10, 7, "float32")


def test_a_doubtful_result_says_so():
    def status(model, contract, **settings):
        return fc.simulate_price(model, contract, 100, seed=0, **settings).status.item()

    assert status(BLACK, CALL, target_stderr=1e-4, paths=100_001) == "target_not_reached"
    assert status(BLACK, fc.European(500, 1.0)) == "all_paths_equal"
    assert status(BLACK, fc.European(20, 1.0), sampling="control") == "all_paths_equal"
    assert status(BLACK, fc.Barrier(100, 1.0, barrier=90, style="up-and-in"), sampling="control") == "ok"
    assert status(fc.BlackScholes(3.0), fc.European(100, 5.0)) == "heavy_tail"
    assert status(fc.BlackScholes(3.0), fc.European(100, 5.0, "put")) == "ok"


def test_a_target_is_not_met_by_paths_that_all_paid_nothing():
    result = fc.simulate_price(BLACK, fc.European(260, 1.0), 100, target_stderr=1e-5, seed=0)
    assert result.trace_price[0] == 0
    assert abs(result.price - fc.price(BLACK, spot=100, strike=260, tau=1.0)) < 4e-5
    assert result.price > 0


def all_contracts(tau):
    return [
        fc.European(90, tau),
        fc.Digital(110, tau, "put"),
        fc.Asian(90, tau, dates=2),
        fc.Barrier(90, tau, barrier=103, style="up-and-in", rebate=7),
        fc.Lookback(tau=tau),
        fc.Lookback(strike=90, tau=tau),
    ]


@pytest.mark.parametrize("sampling", ["plain", "sobol+control"])
@pytest.mark.parametrize(
    "model", [fc.BlackScholes(0), fc.Heston(0, 1, 0, 0.5, -0.5), fc.VarianceGamma(0, 1, 0)]
)
def test_zero_vol_follows_the_forward(model, sampling):
    result = fc.simulate_price(model, all_contracts(1.0), 100, 0.05, paths=1000, sampling=sampling)
    end = 100 * math.exp(0.05)
    payoffs = [end - 90, 1, (100 * math.exp(0.025) + end) / 2 - 90, end - 90, end - 100, end - 90]
    np.testing.assert_allclose(result.price, math.exp(-0.05) * np.array(payoffs), rtol=1e-12)
    assert (result.stderr == 0).all()
    assert (result.status == "ok").all()


@pytest.mark.parametrize("sampling", ["plain", "sobol+control"])
@pytest.mark.parametrize("model", [BLACK, HESTON, fc.Bates(*HESTON.values(), 1, 0, 0.1)])
def test_zero_time_gives_the_payoff_now(model, sampling):
    result = fc.simulate_price(model, all_contracts(0), 100, 0.05, paths=1000, sampling=sampling, greeks=True)
    np.testing.assert_allclose(
        [result.price, result.delta], [[10, 1, 10, 7, 0, 10], [1, 0, 1, 0, 0, 1]], atol=1e-8
    )
    assert (result.stderr == 0).all()
    assert (result.status == "ok").all()


@pytest.mark.parametrize("dates", [None, [0, 0.5, 1.0]])
@pytest.mark.parametrize(("side", "barrier"), [("up", 100), ("up", 95), ("down", 100), ("down", 105)])
def test_a_barrier_already_crossed(side, barrier, dates):
    out, into = (
        fc.Barrier(100, 1.0, barrier=barrier, style=f"{side}-and-{way}", dates=dates, rebate=2)
        for way in ("out", "in")
    )
    result = fc.simulate_price(BLACK, [out, into, CALL], 100, 0.05, paths=1000, greeks=True)
    assert result.price.values.tolist() == [pytest.approx(2 * math.exp(-0.05)), *[result.price[2]] * 2]
    assert result.delta.values.tolist() == [0, *[result.delta[2]] * 2]
    assert (result.status == "ok").all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"paths": 0}, "paths: should be greater than or equal to 1, not 0"),
        ({"paths": 1.5}, "paths"),
        ({"paths": math.nan}, "paths"),
        ({"paths": 10**400}, "paths"),
        ({"spot": math.nan}, "spot: should be a finite number, not nan"),
        ({"spot": None}, "spot is required"),
        ({"rate": "5%"}, "rate"),
        ({"dtype": "float16"}, "dtype: should be 'float32' or 'float64', not 'float16'"),
        ({"sampling": "halton"}, "sampling: should be 'plain', .*, not 'halton'"),
        ({"sampling": "sobol", "paths": 2**40}, "paths must be at most 549,755,813,888"),
        *(({"seed": bad}, "seed") for bad in (-1, 2**63, 1.5, True)),
        ({"steps": 10**9}, "steps"),
        ({"target_stderr": 0}, "target_stderr"),
        ({"target_stderr": 1e-9}, "would take"),
        ({"target_stderr": 1e-6, "dtype": "float32"}, "use float64"),
        ({"contract": []}, "number of contracts"),
        ({"contract": "call"}, "contract: should be an instance of Contract, not 'call'"),
        ({"model": "heston"}, "heston takes the parameters v0"),
        ({"model": 3}, "model: should be an instance of Model, not 3"),
        ({"parameters": {"sigma": 0.3}}, "model must be a name"),
        ({"strike": 90}, "strike"),
        ({"model": fc.CGMY(1, 5, 5, 0.5), "method": "monte-carlo"}, "Fourier"),
        ({"model": fc.Heston(0.04, 1e5, 0.04, 1, 0)}, "time steps"),
        ({"model": fc.Heston(0.04, 1, 0.04, 3, 0.9), "steps": 1}, "more steps"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(fc.InputError, match=message):
        fc.simulate_price(**{"model": BLACK, "contract": CALL, "spot": 100} | settings)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fc.BlackScholes(-0.2), "sigma"),
        (lambda: fc.European(math.nan, 1), "European's strike"),
        (lambda: fc.European(100, -1), "European's tau"),
        (lambda: fc.Digital(100, 1, "straddle"), "'call' or 'put'"),
        (lambda: fc.European(None, 1), "European's strike"),
        (lambda: fc.simulate_paths(BLACK, 1, 100, sampling="control"), "plain, antithetic or sobol"),
        (lambda: fc.Asian(100, 1, dates=[0.5, 0.25]), "rise"),
        (lambda: fc.Asian(100, 1, dates=[0.5, 1.5]), "up to its tau"),
        (lambda: fc.Barrier(100, 1, barrier=0, style="up-and-out"), "barrier"),
        (lambda: fc.Barrier(100, 1, barrier=120, style="out"), "up-and-out"),
        (lambda: fc.PathPayoff("max", 1), "function"),
        (lambda: fc.simulate_paths(BLACK, 1, 100, paths=10**7), "paths, with 253 times"),
    ],
)
def test_a_bad_contract_is_named(make, message):
    with pytest.raises(fc.InputError, match=message):
        make()


@pytest.mark.parametrize("paths", [2, 4096, 10_000, 2**18 - 1])
@pytest.mark.parametrize(
    "contract",
    [fc.European(95, 0.7), fc.Digital(105, 2.0, "put"), fc.European(900, 1.0), fc.European(1, 200.0)],
)
def test_a_small_call_s_short_way_gives_the_very_result_of_a_job(contract, paths):
    settings = {"spot": 100, "rate": 0.03, "dividend": 0.01, "paths": paths, "seed": paths}
    called = fc.simulate_price(fc.BlackScholes(0.3), contract, **settings)
    in_batches = fc.simulate_price(fc.BlackScholes(0.3), contract, **settings, progress=lambda *_: None)
    xr.testing.assert_identical(called, in_batches)
    assert called.dtypes == in_batches.dtypes
    assert list(called) == list(in_batches)
