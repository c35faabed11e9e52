import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import norm

import fincompute as fc
from fincompute.cli import main
from tests.risk.cases import made_prices

PRICES = made_prices(3, 400).set_axis(list("ABC"), axis=1)
DAYS = PRICES.index
STOCKS = pd.DataFrame(
    {
        "symbol": list("CAB"),
        "value": [50.0, 100, -40],
        "Sector": ["Banks", "Banks", "Oil"],
        "desk": ["x", "y", ""],
    }
)
VALUES = STOCKS.set_index("symbol")["value"]
PUT = pd.DataFrame(
    {"symbol": ["A"], "kind": "put", "quantity": -10, "spot": 100, "strike": 90, "tau": 0.5, "vol": 0.2}
)


def put_price(spot, vol):
    total = vol * np.sqrt(0.5)
    d = np.log(spot / 90) / total + total / 2
    return 90 * norm.cdf(total - d) - spot * norm.cdf(-d)


def test_a_grid_prices_options_anew():
    result = fc.stress_test(PUT, spot_shocks=[-0.9, -0.2, 0, "30%"], vol_shocks=np.array([-0.1, 0, 1.5]))
    moved = put_price(100 * (1 + result["spot_shock"]), 0.2 + result["vol_shock"])
    np.testing.assert_allclose(result["pnl"], -10 * (moved - put_price(100, 0.2)), atol=1e-9)
    assert result["stress"][3] == "spot -20%, vol -10 points"
    gone = fc.stress_test(PUT, spot_shocks=[-1, 0], vol_shocks=-0.5)["pnl"]
    np.testing.assert_allclose(gone, -10 * (np.array([90, 0]) - put_price(100, 0.2)), atol=1e-6)


def test_the_more_particular_row_of_a_file_wins(tmp_path):
    (tmp_path / "shocks.csv").write_text(
        "Scenario,Symbol,sector,Spot (%),note\ncrash,c,,5,a haven\n,,banks,-35,\n,*,,-20,\n"
        "squeeze,B,,50%,\n,Z,,1,\n"
    )
    result = fc.stress_test(STOCKS, shocks=tmp_path / "shocks.csv", group_by=["sector", "desk"])
    np.testing.assert_allclose(result["position_pnl"], [[2.5, -35, 8], [0, 0, -20]])
    assert result["group"].values.tolist() == ["Banks", "Oil", "(none)", "x", "y"]
    np.testing.assert_allclose(result["group_pnl"].sel(stress="crash"), [-32.5, 8, 8, 2.5, -35])
    assert result["worst_pnl"] == pytest.approx(-24.5)
    assert result.attrs["repairs"] == ["The portfolio holds nothing for the shocks to 'Z'"]


def test_a_file_moves_vols_by_a_factor_and_then_by_points():
    shocks = pd.DataFrame({"spot": [-0.1], "vol": [0.05], "relative vol": [0.5]})
    expected = -10 * (put_price(90, 0.35) - put_price(100, 0.2))
    assert fc.stress_test(PUT, shocks=shocks)["pnl"].item() == pytest.approx(expected)


def test_a_currency_moves_only_when_it_is_named():
    book = pd.DataFrame({"symbol": ["A"], "value": 100, "currency": "EUR"})
    shocks = pd.DataFrame({"scenario": ["stocks", "euro"], "symbol": ["", "eur"], "spot": [-0.2, -0.1]})
    result = fc.stress_test(
        book, PRICES.assign(EURUSD=1.25 * PRICES["B"] / PRICES["B"].iloc[-1]), shocks=shocks, currency="USD"
    )
    np.testing.assert_allclose(result["pnl"], [-25, -12.5])


def test_past_dates_are_replayed_as_they_were():
    saturday = DAYS[99] + pd.Timedelta(days=1)
    result = fc.stress_test(STOCKS, PRICES, replay=[DAYS[1], (DAYS[10], saturday)], worst_days=4)
    daily = (PRICES.pct_change() @ VALUES).dropna()
    expected = [daily.iloc[0], (PRICES.iloc[99] / PRICES.iloc[10] - 1) @ VALUES, *daily.nsmallest(4)]
    np.testing.assert_allclose(result["pnl"], expected)
    assert list(result["end"].values) == [DAYS[1], DAYS[99], *daily.nsmallest(4).index]


def test_a_replay_moves_vols_as_their_history_did():
    vols = pd.DataFrame({"A 6m": 0.2}, DAYS)
    vols.iloc[100:150] = 0.3
    result = fc.stress_test(PUT, PRICES, vols=vols, replay={"jump": (DAYS[90], DAYS[120])})
    spot = 100 * PRICES["A"].iloc[120] / PRICES["A"].iloc[90]
    assert result["pnl"].item() == pytest.approx(-10 * (put_price(spot, 0.3) - put_price(100, 0.2)), rel=0.02)


def test_a_stock_that_was_not_listed_follows_the_others_by_its_beta():
    prices = PRICES[["A"]].assign(B=PRICES["A"][200:] ** 2)
    result = fc.stress_test({"A": 0, "B": 1}, prices, replay=(DAYS[20], DAYS[60]))
    assert result["pnl"].item() == pytest.approx((PRICES["A"].iloc[60] / PRICES["A"].iloc[20]) ** 2 - 1)
    assert "'B' follows the other stocks" in result.attrs["repairs"][0]


def test_an_old_split_is_refused_only_if_it_is_replayed():
    prices = PRICES.copy()
    prices.iloc[:50, 0] *= 2
    fc.stress_test(STOCKS, prices, replay=DAYS[60])
    for stresses in ({"replay": DAYS[50]}, {"worst_days": 1}):
        with pytest.raises(fc.InputError, match="split of 2 for 1"):
            fc.stress_test(STOCKS, prices, **stresses)


def test_the_command_runs_the_standard_stresses_or_those_named(tmp_path, capsys):
    STOCKS.to_csv(tmp_path / "book.csv", index=False)
    PRICES.to_csv(tmp_path / "prices.csv")
    command = ["stress", str(tmp_path / "book.csv"), "--prices", str(tmp_path / "prices.csv")]
    main([*command, "--store", str(tmp_path / "s.zarr")])
    assert (
        "The worst of 18 stress tests is “spot -30%”, in which the portfolio loses 33.00"
        in capsys.readouterr().out
    )
    xr.testing.assert_allclose(fc.open_results(tmp_path / "s.zarr"), fc.stress_test(STOCKS, PRICES))
    main([*command, "--spot-shocks", "-0.1", "0.2", "--replay", "june=2000-06-01:2000-06-30", "--json"])
    assert json.loads(capsys.readouterr().out)["stress"] == ["june", "spot -10%", "spot +20%"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"spot_shocks": [-20]}, "-0.2 or -20%"),
        ({"vol_shocks": [5]}, "five points"),
        ({"shocks": pd.DataFrame({"spot": [-20]})}, "line 1, column 'spot'.*-0.2 or -20%"),
        ({"shocks": pd.DataFrame({"spot": [-0.2, -0.1]})}, "line 2.*same thing"),
        ({"shocks": pd.DataFrame({"spot": [-0.2], "rate": [0.01]})}, "'rate', which the portfolio lacks"),
        ({"shocks": pd.DataFrame({"symbol": ["A", "B"], "spot": [-0.2, None]})}, "line 2.*moves nothing"),
        ({"shocks": pd.DataFrame({"move": [-0.2]})}, "under the columns"),
        ({"replay": "16/03/2020"}, "such as 2020-03-16"),
        ({"replay": "2000-06-30:2000-06-01"}, "a first and a last"),
        ({"replay": "2000-06-03"}, "no prices for '2000-06-03'.*2000-06-02"),
        ({"replay": "2000-01-03"}, "runs from 2000-01-03"),
        ({"replay": "2001-06-01:2002-06-03"}, "runs from 2000-01-03"),
        ({"replay": "2000-06-01", "prices": None}, "need prices"),
        ({"group_by": "region"}, "no column 'region'"),
        ({"date": "2020-03-16"}, "ends on"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(fc.InputError, match=message):
        fc.stress_test(**{"portfolio": STOCKS, "prices": PRICES} | given)
