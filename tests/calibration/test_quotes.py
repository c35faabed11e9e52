"""The kernels that work on each quote before and after a fit, against plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import fincompute as fc
from fincompute.calibration.columns import QUOTE_COLUMNS
from fincompute.jobs.calibration import in_memory
from tests.calibration.chains import HESTON, exact_chain, reordered, shuffled

RATES = {"spot": 100, "rate": 0.03, "dividend": 0.01}


def messy_chain(seed, strikes):
    """Repeated quotes that disagree, a locked one, and one below its intrinsic value, in any order."""
    random = np.random.default_rng(seed)
    chain = exact_chain(expiries=(0.1, 1.0), strikes=strikes)
    chain = reordered(chain, random.permutation(np.r_[: len(chain), random.choice(len(chain), 5)]))
    bid = chain.bid * random.uniform(0.95, 1.0, len(chain))
    ask = chain.ask.copy()
    ask[0] = bid[0]
    is_call = chain.is_call.copy()
    deepest = chain.strike.argmin()
    is_call[deepest] = True
    return replace(chain, bid=bid, ask=ask, is_call=is_call)


@pytest.mark.filterwarnings("ignore:No vol for")
@pytest.mark.parametrize("loss", ["vol", "price"])
@given(seed=st.integers(0, 1000), strikes=st.sampled_from([5, 20, 600]))
def test_the_loss_and_residuals_follow_their_definitions(loss, seed, strikes):
    chain = messy_chain(seed, strikes)
    terms = RATES | {"strike": chain.strike, "tau": chain.tau, "kind": np.where(chain.is_call, "call", "put")}
    prices = fc.price(HESTON, tolerance=1e-11, **terms)
    vols = fc.implied_vol(chain.mid, **terms)
    vol_errors = fc.implied_vol(prices, **terms) - vols
    spread = chain.ask - chain.bid
    shares = 1 / np.where(spread > 0, spread, spread[spread > 0].min())
    rmse_vol = np.sqrt(np.nanmean(vol_errors**2))
    expected = rmse_vol if loss == "vol" else np.sqrt(np.average((prices - chain.mid) ** 2, weights=shares))

    fit = fc.calibrate(chain, loss=loss, fixed=vars(HESTON))
    assert np.isnan(vols).any()
    np.testing.assert_array_equal(fit["strike"], chain.strike)
    np.testing.assert_allclose(fit["implied_vol"], vols, rtol=1e-9)
    np.testing.assert_allclose(fit["residual"], prices - chain.mid, atol=1e-6)
    np.testing.assert_allclose(fit["residual_vol"], vol_errors, atol=1e-6)
    np.testing.assert_allclose([fit["loss"], fit["rmse_vol"]], [expected, rmse_vol], rtol=1e-5)
    assert fit["inside_spread"] == pytest.approx(np.mean((chain.bid <= prices) & (prices <= chain.ask)))
    assert fc.objective(chain, loss=loss)(HESTON.values()) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("with_gap", [False, True])
def test_batches_write_the_result_that_one_batch_gives(with_gap, monkeypatch):
    chains = [exact_chain(minute=minute, symbol=symbol) for symbol in "CAB" for minute in (1, 0)]
    chains[2] = shuffled(chains[2])
    chains[3] = chains[3].refuse("stale", "")
    if with_gap:
        chains[0] = replace(chains[0], forward=-chains[0].forward)
    whole = fc.calibrate(chains, search="local")
    monkeypatch.setattr(in_memory, "LARGEST_CPU_BATCH", 1)
    xr.testing.assert_identical(fc.calibrate(chains, search="local"), whole)
    assert whole["symbol"].values.tolist() == list("CCAABB")
    assert all(len(whole[name]) == 60 * (5 - with_gap) for name in QUOTE_COLUMNS)
