"""A CPU's screen changes no figure."""

import numpy as np
import pytest
import xarray as xr

import fincompute as fc
from fincompute.device.threads import limit_threads
from fincompute.risk.simulation import trials

STOCKS = 160
RANDOM = np.random.default_rng(0)
FACTORS = fc.FactorModel(RANDOM.normal(0.01, 0.03, (600, 32)), RANDOM.uniform(0.1, 0.4, 600), drift=0.1)
DENSE = fc.GBM(RANDOM.uniform(0.1, 0.8, STOCKS), 0.4)
LONG = RANDOM.uniform(1, 2, STOCKS)


@pytest.fixture
def screens(monkeypatch):
    """Those that were made."""
    made = []
    monkeypatch.setattr(
        trials,
        "linear_screen",
        lambda *given, make=trials.linear_screen: made.append(make(*given)) or made[-1],
    )
    return made


@pytest.mark.parametrize(
    ("values", "model", "settings"),
    [
        (LONG, DENSE, {"trials": 2**18}),
        (-LONG, DENSE, {"horizon": [1, 10], "level": [0.95, 0.999], "dtype": "float64"}),
        (RANDOM.normal(size=STOCKS), DENSE, {}),
        (RANDOM.normal(size=600), FACTORS, {"horizon": 5}),
    ],
)
def test_the_figures_are_those_of_valuing_every_trial(screens, monkeypatch, values, model, settings):
    settings = {"trials": 40_000} | settings
    screened = fc.value_at_risk(values, model, **settings)
    with limit_threads(3):
        xr.testing.assert_identical(fc.value_at_risk(values, model, **settings), screened)
    assert screens[0] is not None
    monkeypatch.setattr(trials, "linear_screen", lambda *_: None)
    whole = fc.value_at_risk(values, model, **settings)
    histogram = ["bin_loss", "bin_density"] if settings["trials"] < 2**18 else []
    xr.testing.assert_identical(screened.drop_vars(histogram), whole.drop_vars(histogram))
    shares = [
        each["bin_density"].cumsum("bin") / each["bin_density"].sum("bin") for each in (screened, whole)
    ]
    np.testing.assert_allclose(*shares, atol=0.02)


@pytest.mark.parametrize(
    ("values", "model", "horizon"),
    [
        (np.resize([1.0, -2.0], STOCKS), fc.GBM(np.resize([0.4, 0.2], STOCKS), 0.99999), 1),  # a tight hedge
        (LONG, DENSE, 250),
        (LONG, fc.StudentT(DENSE.vol, 0.4), 1),
    ],
)
def test_a_book_whose_loss_is_far_from_linear_is_not_screened(screens, values, model, horizon):
    fc.value_at_risk(values, model, horizon=horizon, trials=8192)
    assert not any(screens)
