"""float32 leaves no more bias than the error that it adds to a result, however many steps there are."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import fincompute as fc
from fincompute.models.bates import THRESHOLDS
from tests.gpu import opcodes, run_emulated
from tests.montecarlo.tasks import task_of

SPOT = 100
HARD_HESTON = fc.Heston(0.04, 0.5, 0.04, 1.0, -0.9)
MODELS = [
    fc.BlackScholes(0.2),
    HARD_HESTON,
    fc.Heston(0.09, 2.0, 0.05, 0.05, -0.7),
    fc.Bates(0.04, 2.0, 0.05, 0.6, -0.7, 1.0, -0.1, 0.1),
    fc.Bates(0.0, 1.0, 0.0, 0.5, -0.5, 2.0, -0.1, 0.1),
    fc.VarianceGamma(0.2, 0.2, -0.15),
    fc.VarianceGamma(0.2, 1e-3, -0.3),
]


def stated_error(model):
    task = task_of(model, [fc.European(SPOT, 1.0)], dtype="float32")
    return task.rounding_errors().item()


def final_prices(model, steps, dtype, device="cpu"):
    paths = min(2**15, 2**22 // steps)
    settings = {"dates": 1, "paths": paths, "steps": steps, "seed": 0, "dtype": dtype, "device": device}
    return fc.simulate_paths(model, 1.0, SPOT, 0.05, **settings).prices.values[:, -1].astype(float)


def assert_unbiased(singles, model, steps):
    """A few paths part, where rounding tips a jump or a branch. That is noise, which more paths lessen."""
    doubles = final_prices(model, steps, "float64")
    together = abs(singles - doubles) < 3e-3
    assert together.mean() > 0.99
    for strike in (0, SPOT):
        errors = (np.maximum(singles - strike, 0) - np.maximum(doubles - strike, 0))[together]
        assert abs(errors.mean()) + 2 * stats.sem(errors) < stated_error(model)


@pytest.mark.parametrize("steps", [16, 256, 2048])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_paths_have_no_bias_beyond_the_stated_error(model, steps):
    assert_unbiased(final_prices(model, steps, "float32"), model, steps)


def lean_one_way():
    """Give the stand-in's approximate instructions errors that do not average out."""
    leans = {"rcp": f"fmul double %true, {1 + 2**-23:.17e}", "sqrt": f"fmul double %true, {1 - 2**-23:.17e}"}
    leans |= {"lg2": f"fadd double %true, {2**-22:.17e}", "cos": f"fadd double %true, {2**-21:.17e}"}
    for name, lean in leans.items():
        rule = opcodes.APPROXIMATE[f"{name}.approx.f32"]
        exact, rounding = rule.split(";")
        opcodes.APPROXIMATE[f"{name}.approx.f32"] = (
            f"{exact.replace('%exact', '%true')}; %exact = {lean};{rounding}"
        )


@pytest.mark.cuda
def test_nor_have_they_under_a_gpu_s_approximate_instructions():
    cases = [(model, steps) for model in MODELS for steps in (16, 1024)]

    def on_a_leaning_gpu():
        lean_one_way()
        return [final_prices(model, steps, "float32", "cuda") for model, steps in cases]

    for singles, case in zip(run_emulated(on_a_leaning_gpu).result, cases, strict=True):
        assert_unbiased(singles, *case)


@pytest.mark.parametrize("steps", [16, 256, 2048])
def test_rounded_poisson_thresholds_keep_the_forward_within_the_stated_error(steps):
    """Too few paths are tipped for a run to show this bias, so it is taken from the normal law."""
    model = fc.Bates(*HARD_HESTON.values(), 10.0, -0.1, 0.1)
    exact = np.ravel(model.step_constants(np.array([1 / steps])))[THRESHOLDS:]
    rounded = exact[np.isfinite(exact)].astype(np.float32)
    passed_at = (rounded.astype(float) + np.nextafter(rounded, np.float32(np.inf))) / 2
    extra_jumps = steps * (stats.norm.sf(passed_at).sum() - stats.norm.sf(exact).sum())
    assert abs(SPOT * extra_jumps * model.compensator() / model.lam) < stated_error(model)


def test_prices_agree_within_the_error_that_float32_adds():
    contracts = [
        fc.European(100, 1.0),
        fc.Asian(100, 1.0, dates=256),
        fc.Asian(100, 1.0, dates=256, average="geometric"),
        fc.Barrier(100, 1.0, barrier=80, style="down-and-out"),
        fc.Lookback(tau=1.0),
    ]
    model = fc.Heston(0.04, 2.0, 0.05, 0.3, -0.7)
    price = partial(fc.simulate_price, model, contracts, SPOT, 0.05, paths=2**15, steps=256, seed=0)
    assert stated_error(model) == SPOT * 2**-23
    np.testing.assert_allclose(price(dtype="float32").price, price().price, rtol=0, atol=stated_error(model))


@pytest.mark.parametrize("sigma", [0.01, 0.2, 1.0])
def test_a_lone_european_option_s_own_kernel_keeps_within_it(sigma):
    model = fc.BlackScholes(sigma)
    price = partial(fc.simulate_price, model, fc.European(90, 1.0), SPOT, 0.05, paths=2**22, seed=0)
    assert abs(price(dtype="float32").price - price().price) < stated_error(model)


def test_the_standard_error_includes_it():
    model = fc.BlackScholes(1e-6)  # which leaves almost no error of sampling
    result = fc.simulate_price(model, fc.European(90, 1.0), SPOT, dtype="float32")
    assert result.stderr == pytest.approx(stated_error(model), rel=1e-3)
