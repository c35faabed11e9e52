import numpy as np
import pytest
from scipy import special

from fincompute.device import maths
from fincompute.device.choice import choose_device
from fincompute.device.jit import cpu_kernel
from fincompute.device.launch import TeamKernel
from fincompute.device.maths import exp, log, log1p, quotient, reciprocal, sincos, sqrt
from fincompute.device.team import lanes
from tests.gpu import run_emulated

RANDOM = np.random.default_rng(0)
WIDE = 10.0 ** RANDOM.uniform(-300, 300, 20_000)
SIGNED = RANDOM.choice([-1, 1], 20_000) * 10.0 ** RANDOM.uniform(-20, 2.8, 20_000)


def apply(function, values):
    @cpu_kernel
    def each(values):
        return np.array([function(value) for value in values])

    return each(np.asarray(values, dtype=float))


@pytest.mark.parametrize(
    ("name", "values"),
    [("exp", SIGNED), ("expm1", SIGNED), ("log", WIDE), ("log", 1 + SIGNED / 1e3), ("log1p", SIGNED / 640)],
)
def test_polynomials_match_libm(name, values):
    np.testing.assert_allclose(apply(getattr(maths, name), values), getattr(np, name)(values), rtol=1e-15)


def test_powers_of_two_have_14_digits_and_libm_s_limits():
    np.testing.assert_allclose(apply(maths.exp2, SIGNED), np.exp2(SIGNED), rtol=2e-14)
    np.testing.assert_equal(apply(maths.exp2, [0, -np.inf, 1e4, np.nan]), [1, 0, np.inf, np.nan])


def test_gamma_matches_scipys():
    x = np.r_[10.0 ** RANDOM.uniform(-8, 0, 500), RANDOM.uniform(1, 10, 500)]
    np.testing.assert_allclose(apply(maths.gamma, x), special.gamma(x), rtol=3e-14)


def test_limits_are_libm_s():
    np.testing.assert_equal(apply(maths.exp, [-np.inf, -1e4, 1e4, np.nan]), [0, 0, np.inf, np.nan])
    np.testing.assert_equal(apply(maths.log, [0, -1, np.inf, np.nan]), [-np.inf, np.nan, np.inf, np.nan])


def test_angles_survive_a_round_trip():
    angles = RANDOM.uniform(-50, 50, 2000)
    sines, cosines = np.transpose([maths.sincos(angle) for angle in angles])
    np.testing.assert_allclose([sines, cosines], [np.sin(angles), np.cos(angles)], atol=4e-15, rtol=0)
    recovered = [maths.atan2(sine, cosine) for sine, cosine in zip(sines, cosines, strict=True)]
    np.testing.assert_allclose(recovered, np.arctan2(sines, cosines), rtol=1e-15)


@TeamKernel
def tabulate(_item, _slot, x, table):
    for i in lanes(len(x)):
        table[0, i] = reciprocal(x[i])
        table[1, i] = quotient(3.0, x[i])
        table[2, i] = sqrt(x[i])
        table[3, i] = exp(x[i])
        table[4, i] = log(x[i])
        table[5, i] = log1p(x[i])
        table[6, i] = sincos(x[i])[0]


ARGUMENTS = np.r_[WIDE[:500], SIGNED[:500], 0.0, np.inf, -np.inf, np.nan]


def tabulated_on_gpu():
    device = choose_device("cuda")
    table = device.xp.empty((7, len(ARGUMENTS)))
    tabulate(device, 1, device.put(ARGUMENTS), table)
    return device.get(table)


@pytest.mark.cuda
def test_a_gpus_maths_has_every_digit_the_same_limits_and_no_slow_paths():
    table, kernels = run_emulated(tabulated_on_gpu)
    x = ARGUMENTS
    with np.errstate(all="ignore"):
        expected = [1 / x, 3 / x, np.sqrt(x), np.exp(x), np.log(x), np.log1p(x)]
    np.testing.assert_allclose(table[:6], expected, rtol=1e-15)
    np.testing.assert_allclose(table[6, abs(x) < 50], np.sin(x[abs(x) < 50]), atol=4e-15, rtol=0)
    assert "CALL" not in kernels[-1].sass
