"""Importance sampling of books that can lose in several ways."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fincompute as fc
from benchmarks.option_risk import FAR_PUT, covered, random_book
from benchmarks.vol_books import black
from tests.risk.cases import assert_agrees

SETTINGS = {"horizon": 10, "level": 0.975, "sampling": "importance", "trials": 2**14}


def by_quadrature(far_puts):
    """The VaR and the shortfall of `FAR_PUT` with vols held still."""
    normal = np.linspace(-8, 8, 400_001)
    spot = 100 * np.exp(0.3 * np.sqrt(10 / 252) * normal - 0.3**2 * 5 / 252)
    losses = sum(
        quantity * (black(kind, 100, strike, tau, 0.3)[0] - black(kind, spot, strike, tau - 10 / 252, 0.3)[0])
        for kind, quantity, strike, tau in far_puts[["kind", "quantity", "strike", "tau"]].to_numpy()
    )
    order = np.argsort(-losses)
    weights = (stats.norm.pdf(normal) * (normal[1] - normal[0]))[order]
    beyond = weights.cumsum() <= 0.025
    return {
        "var": losses[order][beyond][-1],
        "es": np.average(losses[order][beyond], weights=weights[beyond]),
    }


def test_intervals_cover_a_loss_that_is_rare_and_large():
    truth = by_quadrature(FAR_PUT)
    assert truth["es"] == pytest.approx(1195, abs=1)
    assert covered(FAR_PUT, fc.GBM(0.3), 40, truth, vol_moves="none").mean(axis=0).min() >= 0.85


def test_each_of_many_stocks_far_puts_is_found():
    """Independent puts seldom lose together, so each adds to the shortfall what it adds alone."""
    symbols = list("ABCDEFGH")
    puts = pd.concat([FAR_PUT[1:].assign(symbol=symbol, quantity=-1e6) for symbol in symbols])
    model = fc.GBM(pd.Series(0.3, symbols), 0.0)
    result = fc.value_at_risk(puts, model, vol_moves="none", **SETTINGS)
    premium = -float(result["portfolio_value"])
    assert abs(result["es"] - (premium / 0.025 - premium)) < 4 * result["es_stderr"] < 0.15 * result["es"]


@pytest.mark.parametrize("seed", range(4))
def test_random_books_agree_with_a_long_plain_run(seed):
    book, model = random_book(seed)
    ours = fc.value_at_risk(book, model, **SETTINGS, scenarios=True)
    plain = fc.value_at_risk(book, model, horizon=10, level=0.975, trials=2**19, seed=1, scenarios=True)
    assert_agrees(ours, -plain["scenario_pnl"].to_numpy()[:524_280].astype(float), 0.975)
    assert float(ours["scenario_weight"].sum()) == pytest.approx(1, abs=0.03)


def test_too_many_ways_for_the_trials_are_sampled_plainly():
    symbols = list("ABCDE")
    book = pd.concat([FAR_PUT.assign(symbol=symbol) for symbol in symbols])
    result = fc.value_at_risk(book, fc.GBM(pd.Series(0.3, symbols), 0.2), **SETTINGS | {"trials": 1024})
    assert result.attrs["sampling"] == "plain"
    assert "can follow the options of 4 stocks, and the book has those of 5" in result.attrs["repairs"][0]


def test_batches_and_a_store_give_the_answer_of_one_call(tmp_path, monkeypatch):
    book, model = random_book(1)
    settings = SETTINGS | {"horizon": [1, 10], "trials": 5000}
    whole = fc.value_at_risk(book, model, **settings)
    monkeypatch.setattr("fincompute.risk.simulation.batches.BATCH_WALKS", (1, 1))
    cut = fc.value_at_risk(book, model, **settings, store=tmp_path / "var.zarr")
    for name in ("var", "es", "es_stderr", "bin_density"):
        np.testing.assert_allclose(cut[name], whole[name], rtol=1e-6)
