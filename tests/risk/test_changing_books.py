"""Backtests of positions that change, and of actual profit and loss."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fincompute as fc
from fincompute.report.opening import report_of
from tests.risk.cases import made_prices

PRICES = made_prices(3, 420).set_axis(list("ABC"), axis=1)
DAYS = PRICES.index
BOOKS = {
    DAYS[300]: pd.DataFrame({"symbol": ["B", "A"], "quantity": [3, -2]}),
    DAYS[310]: pd.DataFrame({"symbol": ["B", "A"], "quantity": [1, 5]}),
    DAYS[334] + pd.Timedelta(days=1): pd.DataFrame({"symbol": ["C"], "quantity": [4]}),  # a Saturday
}
TABLE = pd.concat(BOOKS, names=["date", None]).reset_index("date").reset_index(drop=True)


@pytest.mark.parametrize("horizon", [1, 5])
def test_each_forecast_is_of_the_book_that_was_held(horizon):
    result = fc.backtest_var(positions=BOOKS, prices=PRICES, horizon=horizon, trials=20_000)
    assert result["date"][0] == DAYS[300 + horizon]
    for day, book in zip((305, 310, 330, 335), (0, 1, 1, 2), strict=True):
        then = fc.value_at_risk(list(BOOKS.values())[book], prices=PRICES[: day + 1], horizon=horizon)
        forecast = result.sel(date=DAYS[day + horizon])
        assert float(forecast["var"]) == pytest.approx(float(then["var"]), rel=1e-6 if horizon == 1 else 0.06)
        moves = (PRICES.iloc[day + horizon] / PRICES.iloc[day] - 1)[then["symbol"].values]
        assert float(forecast["loss"]) == pytest.approx(-then["value"].values @ moves)
        dated = fc.value_at_risk(positions=BOOKS, prices=PRICES, date=DAYS[day], horizon=horizon)
        xr.testing.assert_equal(dated, then)


def test_a_table_a_folder_and_a_mapping_give_the_same_backtest(tmp_path):
    (folder := tmp_path / "books").mkdir()
    for date, book in BOOKS.items():
        book.to_csv(folder / f"desk7-{date:%Y%m%d}.csv", index=False)
    TABLE[::-1].to_csv(tmp_path / "all.csv", index=False)
    expected = fc.backtest_var(positions=BOOKS, prices=PRICES)
    for positions in (folder, tmp_path / "all.csv", TABLE):
        xr.testing.assert_identical(fc.backtest_var(positions=positions, prices=PRICES), expected)


def test_an_option_takes_its_vol_on_its_own_date_and_is_held_until_it_expires():
    terms = {"symbol": ["A"], "kind": "call", "shares": -1, "strike": PRICES["A"].iloc[400]}
    call = pd.DataFrame(terms).assign(expiry=DAYS[405], price=0.02 * terms["strike"], exercise="european")
    result = fc.backtest_var(positions={DAYS[400]: call}, prices=PRICES)
    assert list(result["date"].values) == list(DAYS[401:406])
    then = fc.value_at_risk(call, prices=PRICES[:401])
    assert float(result["var"][0]) == pytest.approx(float(then["var"]), rel=0.05)


def test_last_and_date_choose_the_forecasts():
    whole = fc.backtest_var([1, 2, -1], PRICES)
    some = fc.backtest_var([1, 2, -1], PRICES, last=30, date=DAYS[400])
    xr.testing.assert_allclose(some["var"], whole["var"].sel(date=DAYS[371:401].values))


@pytest.mark.parametrize("horizon", [1, 2])
def test_actual_profit_and_loss_is_what_is_tested(tmp_path, horizon):
    pnl = (PRICES.pct_change() @ [1, 2, -1]).rename("P&L").drop(DAYS[300])
    pnl[DAYS[351]] = -10.0
    pnl.to_csv(tmp_path / "pnl.csv")
    run = {"portfolio": [1, 2, -1], "prices": PRICES, "horizon": horizon, "trials": 1000}
    hypothetical = fc.backtest_var(**run).drop_sel(date=DAYS[300])
    for given in (pnl, -pnl.rename("loss"), tmp_path / "pnl.csv"):
        result = fc.backtest_var(**run, pnl=given)
        np.testing.assert_allclose(result["loss"], -pnl.rolling(horizon).sum()[result["date"].values])
    np.testing.assert_equal(result["hypothetical_loss"].values, hypothetical["loss"].values)
    assert result["exception"].sel(date=DAYS[350 + horizon])
    assert result["es_p"] < 1e-6
    assert "no actual figure" in result.attrs["repairs"][0]
    assert "the actual loss exceeded" in report_of(result).page().answer


def test_a_profit_and_loss_of_the_wrong_sign_is_flagged():
    result = fc.backtest_var([1, 2, -1], PRICES, pnl=-PRICES.pct_change() @ [1, 2, -1])
    assert "correlation of -1.00" in result.attrs["repairs"][0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"portfolio": TABLE}, "as positions"),
        ({"portfolio": [1], "positions": TABLE}, "not both"),
        ({"positions": TABLE.drop(columns="date")}, "column 'date'"),
        ({"positions": {"2030-01-01": {"A": 1}}}, "no position is held"),
        ({"positions": {"desk": {"A": 1}}}, "like 2024-06-28"),
        ({"positions": {}}, "holds no book"),
        ({"positions": TABLE, "pnl": PRICES}, "a column 'pnl'"),
        ({"positions": TABLE, "pnl": pd.Series(1.0, DAYS[[5, 5]])}, "line 2.*total once"),
        ({"positions": TABLE, "pnl": pd.Series(1.0, DAYS[:9])}, "no figures"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(fc.InputError, match=message):
        fc.backtest_var(prices=PRICES, **given)
