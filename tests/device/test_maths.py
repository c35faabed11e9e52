import numpy as np
import pytest

from fincompute.device import maths
from fincompute.device.jit import cpu_kernel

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


def test_limits_are_libm_s():
    np.testing.assert_equal(apply(maths.exp, [-np.inf, -1e4, 1e4, np.nan]), [0, 0, np.inf, np.nan])
    np.testing.assert_equal(apply(maths.log, [0, -1, np.inf, np.nan]), [-np.inf, np.nan, np.inf, np.nan])


def test_angles_survive_a_round_trip():
    angles = RANDOM.uniform(-50, 50, 2000)
    sines, cosines = np.transpose([maths.sincos(angle) for angle in angles])
    np.testing.assert_allclose([sines, cosines], [np.sin(angles), np.cos(angles)], atol=4e-15, rtol=0)
    recovered = [maths.atan2(sine, cosine) for sine, cosine in zip(sines, cosines, strict=True)]
    np.testing.assert_allclose(recovered, np.arctan2(sines, cosines), rtol=1e-15)
