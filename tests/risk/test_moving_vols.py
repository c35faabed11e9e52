"""Vols that follow surfaces, an index or prices alone: what they do to a book, and how they are read."""

import numpy as np
import pandas as pd
import pytest

import fincompute as fc
from benchmarks.vol_books import SURFACE_BOOKS, black, loss_ratios, made_market, struck_daily
from fincompute.market.synthetic import made_series
from fincompute.risk.scenarios.replayed_vols import COPIES

MARKET = made_market(620)
PRICES = MARKET.prices.to_frame()
INDEX = MARKET.vols["VIX"]
SURFACE = MARKET.vols.drop(columns="VIX")
SPOT = PRICES["SPX"].iloc[-1]


def straddle(tau=0.25, quantity=100, **terms):
    legs = pd.DataFrame({"symbol": "SPX", "kind": ["call", "put"], "quantity": quantity, "strike": SPOT})
    return legs.assign(**{"tau": tau, "vol": 0.2} | terms)


def risk(book=None, **settings):
    return fc.value_at_risk(straddle() if book is None else book, **{"prices": PRICES} | settings)


@pytest.mark.parametrize("method", ["surfaces", "index", "prices"])
def test_a_hedged_straddle_seldom_breaks_its_var(method):
    ratios = loss_ratios(MARKET, SURFACE_BOOKS["long 3m straddle"], vol_moves=method)
    assert (ratios > 1).mean() <= 0.02
    assert ratios.quantile(0.99) > 0.4


def test_with_vols_held_still_it_often_does_and_the_backtest_sees_that():
    positions, profit = struck_daily(MARKET, SURFACE_BOOKS["calendar"], MARKET.days(1)[-60:], 1)
    result = fc.backtest_var(positions=positions, prices=PRICES, vols=MARKET.vols, vol_moves="none", last=60)
    np.testing.assert_allclose(result["loss"], -profit, atol=1e-6 * SPOT)
    positions, _ = struck_daily(MARKET, SURFACE_BOOKS["long 3m straddle"], MARKET.days(1)[-60:], 1)
    result = fc.backtest_var(positions=positions, prices=PRICES, vols=MARKET.vols, vol_moves="none", last=60)
    assert result["exceptions"] > 10


def test_a_backtests_loss_over_ten_days_is_the_real_one():
    positions, profit = struck_daily(MARKET, SURFACE_BOOKS["risk reversal"], np.arange(500, 600, 10), 10)
    settings = {"vols": SURFACE, "horizon": 10, "start": 500, "trials": 500}
    result = fc.backtest_var(positions=positions, prices=PRICES[:601], **settings)
    np.testing.assert_allclose(result["loss"], -profit, atol=1e-6 * SPOT)


def test_a_backtest_without_vols_says_what_it_cannot_test():
    result = fc.backtest_var(straddle(), PRICES, vols=INDEX[:-3], last=10)
    [repair] = result.attrs["repairs"]
    assert repair.startswith("For 3 of 10 losses, no history shows how the vols of 'SPX' moved")


@pytest.mark.parametrize("model", ["historical", "gbm"])
def test_a_forecast_is_that_days_var_and_sees_no_later_vols(model):
    settings = {"model": model, "trials": 2**13, "vols": MARKET.vols}
    backtest = fc.backtest_var(straddle(vol=None), PRICES, last=3, **settings)
    settings["vols"] = MARKET.vols[:-3]
    eve = risk(straddle(vol=None), prices=PRICES[:-3], seed=len(PRICES) - 4, **settings)
    assert float(backtest["var"][0]) == pytest.approx(float(eve["var"]), rel=1e-6)
    assert "took theirs from the history of vols" in eve.attrs["repairs"][0]


def test_an_option_at_the_indexs_tenor_takes_the_indexs_filtered_moves():
    tau = 30 / 365
    call = straddle(tau)[:1]
    result = risk(call, vols=INDEX, model="historical", scenarios=True)
    moves = np.log(INDEX).diff().dropna()
    moves += 0.5 * np.log((tau - INDEX.index.diff().days[1:] / 365) / (tau - 1 / 252))
    vols = np.sqrt((moves**2).ewm(alpha=0.06).mean())
    moves *= np.maximum(1, vols.iloc[-1] / vols.shift())
    still = risk(call, vol_moves="none", scenarios=True)["scenario_pnl"].to_numpy()
    grid = SPOT * np.linspace(0.7, 1.3, 60_001)
    today = black("call", SPOT, SPOT, tau, 0.2)[0]
    spots = np.interp(still / 100 + today, black("call", grid, SPOT, tau - 1 / 252, 0.2)[0], grid)
    expected = 100 * (black("call", spots, SPOT, tau - 1 / 252, 0.2 * np.exp(moves[20:]))[0] - today)
    np.testing.assert_allclose(result["scenario_pnl"], expected.repeat(COPIES), atol=1e-5 * SPOT)


@pytest.mark.parametrize("horizon", [1, 10])
def test_a_diffusions_vols_are_fitted_to_their_history(horizon):
    """This index moves three times as far as the rule has it."""
    wild = 20 * (INDEX / 20) ** 3
    settings = {"book": straddle(0.5), "horizon": horizon, "trials": 2**14, "level": 0.95}
    by_rule = risk(model="gbm", **settings)["es_vol_contribution"].sum()
    fitted, replayed = (
        risk(model=model, vols=wild, **settings)["es_vol_contribution"].sum() for model in ("gbm", "auto")
    )
    assert fitted > 2 * by_rule
    assert float(fitted) == pytest.approx(float(replayed), rel=0.15)


@pytest.mark.parametrize("settings", [{}, {"model": "t", "sampling": "importance", "trials": 2**14}])
def test_contributions_split_into_spot_and_vol(settings):
    book = pd.concat([straddle(1.0), pd.DataFrame({"symbol": ["SPX"], "quantity": -8})])
    result = risk(book, **settings)
    for name in ("var", "es"):
        spot, vol = (result[f"{name}_{part}_contribution"] for part in ("spot", "vol"))
        np.testing.assert_allclose(spot + vol, result[f"{name}_contribution"])
        assert vol[2] == 0
        assert 0.9 < vol.sum() / result[name] < 1.2
    assert "es_vol_contribution" not in risk({"SPX": 1.0})


def test_noise_does_not_depend_on_the_other_positions():
    prices = PRICES.assign(AAA=PRICES["SPX"] * 2)
    nothing = straddle(quantity=0, symbol="AAA")
    assert risk(pd.concat([nothing, straddle()]), prices=prices)["es"] == pytest.approx(float(risk()["es"]))


def long_form(surface):
    rows = surface.stack().rename("IV").reset_index().rename(columns={"level_1": "point"})
    rows[["Tenor", "Moneyness"]] = rows.pop("point").str.split("_", expand=True)
    return rows.assign(Symbol="spx")


@pytest.mark.parametrize(
    ("given", "same"),
    [
        ({"prices": PRICES.assign(VIX=INDEX)}, INDEX),
        ({"prices": PRICES.assign(**{"^VIX": INDEX})}, INDEX),
        ({"prices": PRICES.assign(FEAR=INDEX), "vol_index": "spx:FEAR"}, INDEX),
        ({"prices": PRICES.assign(FEAR=INDEX, VIX=INDEX**2), "vol_index": {"SPX": "FEAR:30d"}}, INDEX),
        ({"vols": PRICES.assign(VIX=INDEX)}, INDEX),
        ({"vols": INDEX.rename("SPX") / 100}, INDEX),
        ({"vols": INDEX.rename("anything")}, INDEX),
        ({"vols": MARKET.vols, "vol_moves": "index"}, INDEX),
        ({"vols": MARKET.vols}, SURFACE),
        ({"vols": SURFACE.add_prefix("SPX ")}, SURFACE),
        ({"vols": long_form(SURFACE)}, SURFACE),
    ],
)
def test_vols_are_found_however_they_are_given(given, same, tmp_path):
    expected = float(risk(vols=same)["es"])
    assert expected != float(risk()["es"])
    assert float(risk(**given)["es"]) == pytest.approx(expected)
    name = "vols" if "vols" in given else "prices"
    given[name].to_csv(path := tmp_path / "table.csv", index="date" not in given[name])
    assert float(risk(**given | {name: path})["es"]) == pytest.approx(expected)


def test_each_day_takes_the_best_source_and_the_result_says_which():
    vols = pd.concat([SURFACE[-101:], INDEX[-401:]], axis=1, sort=True)
    book = pd.concat([straddle(), straddle(symbol="AAA")])
    result = risk(
        book,
        prices=PRICES.assign(AAA=PRICES["SPX"]),
        vols=vols.add_prefix("SPX ").rename(columns={"SPX VIX": "VIX"}),
    )
    assert result.attrs["vol_moves"] == [
        "The vols of 'AAA' move by a rule from prices alone.",
        "The vols of 'SPX' move with its past surfaces on 100 of 599 past days, and with VIX on 300, and by "
        "a rule from prices alone on 199.",
    ]
    assert risk(vol_moves="none").attrs["repairs"] == ["Vols were held still, so their risk is not measured"]


def test_an_index_that_was_filled_forward_does_not_hold_vols_still():
    stale = INDEX.mask(np.arange(len(INDEX)) >= 120).ffill()
    assert "with VIX on 100 of 599 past days" in risk(vols=stale).attrs["vol_moves"][0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vol_moves": "index"}, "none of 'SPX' has a vol index"),
        ({"vol_moves": "surfaces", "vols": INDEX}, "none of 'SPX' has past surfaces"),
        ({"vol_index": "SPX:VIX"}, "nothing for 'VIX'"),
        ({"vol_index": "VIX"}, "as in SPX:VIX"),
        ({"vols": pd.DataFrame({"A": INDEX, "B": INDEX})}, "has no vols of 'SPX'"),
        ({"vols": 100 * INDEX}, "which is no vol"),
        ({"vols": INDEX.rename("3m 2900")}, "a share of the spot"),
        ({"vols": INDEX.shift(4000, freq="D")}, "no day in common"),
        ({"vols": INDEX, "prices": None}, "Give prices"),
    ],
)
def test_vols_that_cannot_be_used_are_explained(settings, message):
    with pytest.raises(fc.InputError, match=message):
        risk(**settings)


@pytest.mark.parametrize("symbol", ["SPXW", "SPX"])  # the quotes' root, and its index
def test_a_store_of_surfaces_values_the_options_and_moves_their_vols(tmp_path, symbol):
    quotes, _ = made_series(6, "B")
    fits = fc.calibrate(quotes, "surface", store=(store := tmp_path / "fits.zarr"))
    days = fits["time"].to_numpy().astype("datetime64[D]")
    dates = pd.bdate_range(end=days[-1], periods=300)
    closes = PRICES["SPX"].to_numpy()[-295:] / SPOT * float(fits["spot"][0])
    prices = pd.DataFrame({symbol: np.append(closes, fits["spot"][1:])}, dates)
    expiry = days[-1] + 90
    put = pd.DataFrame({"symbol": [symbol], "kind": "put", "quantity": 1, "strike": 4900, "expiry": expiry})

    stored, held = (
        fc.value_at_risk(put, prices=prices, **each) for each in ({"calibration": store}, {"fits": fits})
    )
    assert stored["es"] == held["es"]
    assert "with its fitted surfaces on 5 of 279 past days" in stored.attrs["vol_moves"][0]
    earlier = fc.value_at_risk(put, prices=prices, calibration=store, date=str(days[-2]))
    assert "on 4 of 278" in earlier.attrs["vol_moves"][0]

    backtest = fc.backtest_var(put, prices, calibration=store)
    assert float(backtest["var"][-1]) == pytest.approx(float(earlier["var"]), rel=0.01)
    tau = (expiry - days) / np.timedelta64(365, "D")
    marks = [
        fc.price(fc.fitted_model(fits, time=str(day)), strike=4900, tau=years, kind="put")
        for day, years in zip(days, tau, strict=True)
    ]
    np.testing.assert_allclose(
        backtest["loss"], -np.diff(marks), atol=0.25
    )  # interest accrues by the trading day
