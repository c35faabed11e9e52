"""What a value at risk gives beside its figures: scenarios, groups, and one page with all its sections."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fincompute as fc
from fincompute.cli import main
from fincompute.market.tables import reader
from fincompute.report.opening import report_of
from tests.risk.cases import made_prices

PRICES = made_prices(4, 560).set_axis(list("ABCD"), axis=1)
BOOK = pd.DataFrame({"symbol": list("DABC"), "value": [5e3, 4e3, -3e3, 2e3], "Desk": ["y", "x", "x", ""]})
VALUES = BOOK.set_index("symbol")["value"]


def test_each_past_day_is_a_scenario_with_its_date():
    result = fc.value_at_risk(BOOK, "plain-historical", prices=PRICES, window=300, position_scenarios=True)
    expected = (PRICES.pct_change() * VALUES)[VALUES.index][-300:]
    assert list(result["scenario_date"].values) == list(expected.index)
    np.testing.assert_allclose(result["scenario_position_pnl"], expected, atol=1e-9)
    np.testing.assert_allclose(result["scenario_pnl"], expected.sum(axis=1), atol=1e-9)


def test_an_option_books_scenarios_have_the_dates_of_their_returns():
    call = pd.DataFrame({"symbol": ["A"], "kind": "call", "quantity": 1, "strike": 1, "tau": 0.5, "vol": 0.2})
    result = fc.value_at_risk(call, "plain-historical", prices=PRICES, scenarios=True)
    moves = PRICES["A"].pct_change()[result["scenario_date"].values]
    np.testing.assert_allclose(result["scenario_pnl"], PRICES["A"].iloc[-1] * moves, atol=1e-6)


@pytest.mark.parametrize("settings", [{}, {"model": "t"}, {"model": "gbm", "sampling": "importance"}])
def test_the_scenarios_are_those_that_gave_the_figures(settings):
    settings = {"prices": PRICES, "horizon": [1, 5], "trials": 40_000} | settings
    result = fc.value_at_risk(BOOK, scenarios=True, **settings)
    xr.testing.assert_allclose(result.drop_dims("scenario"), fc.value_at_risk(BOOK, **settings), rtol=1e-4)
    for horizon in (1, 5):
        case = result.sel(horizon=horizon).dropna("scenario", subset=["scenario_pnl"])
        assert case.sizes["scenario"] == case["trials"]
        assert case["scenario_weight"].sum() == pytest.approx(1, abs=0.02)
        excess = (np.maximum(-case["scenario_pnl"] - case["var"], 0) * case["scenario_weight"]).sum()
        assert case["var"] + excess / 0.01 == pytest.approx(case["es"].item(), rel=1e-3)
    assert np.isnat(result["scenario_date"].sel(horizon=5)).all()


def test_contributions_add_up_by_any_column_with_errors_of_their_own():
    twins = pd.DataFrame(
        {"symbol": list("AAB"), "value": [7.0, -7, 3], "desk": list("xxy"), "book": list("pqq")}
    )
    result = fc.value_at_risk(twins, prices=PRICES, level=[0.95, 0.99], group_by=["Desk", "book"])
    assert result["group_column"].values.tolist() == ["Desk", "Desk", "book", "book"]
    members = np.array([[1, 1, 0], [0, 0, 1], [1, 0, 0], [0, 1, 1]])
    for name in ("value", "var_contribution", "es_contribution"):
        np.testing.assert_allclose(result[f"group_{name}"], result[name].values @ members.T, atol=1e-12)
    errors = result["group_es_contribution_stderr"]
    np.testing.assert_allclose(errors.sel(group="x"), 0, atol=1e-7)  # its two positions' errors cancel
    np.testing.assert_allclose(errors.sel(group="p"), result["es_contribution_stderr"][:, 0])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = tmp_path_factory.mktemp("daily") / "var.zarr"
    for day in PRICES.index[-3:]:
        settings = {"backtest": 100, "stress": True, "replay": {"<May>": "2000-05-01:2000-05-31"}}
        fc.value_at_risk(
            BOOK, prices=PRICES, date=day, horizon=[1, 2], group_by="desk", store=store, **settings
        )
    return store


def test_its_sections_are_the_jobs_of_their_own_names(store):
    result = fc.open_results(store)
    backtest = fc.backtest_var(BOOK, PRICES, last=100)
    for name in ("var", "loss", "date", "kupiec_p", "es_p"):
        np.testing.assert_equal(result[f"backtest_{name}"].values, backtest[name].values)
    stresses = fc.stress_test(BOOK, PRICES, group_by="desk")
    for name in ("pnl", "position_pnl", "group_pnl"):
        np.testing.assert_equal(result[f"stress_{name}"][1:].values, stresses[name].values)


def test_one_page_shows_them_all(store, tmp_path):
    assert list(fc.plots(store)) == [
        "history",
        "exceptions",
        "stress tests",
        "loss distribution",
        "contributions",
    ]
    page = report_of(store).page()
    yesterday = fc.value_at_risk(BOOK, prices=PRICES[:-1])
    for words in (
        f"the VaR was {float(yesterday['var']):,.2f}",
        "of 100 forecasts",
        "The worst of 19 stress tests",
    ):
        assert words in page.answer
    assert {"by desk", "latest days", "backtest", "stresses", "stress grid"} <= {
        each.name for each in page.tables
    }
    tables = {file.stem for file in fc.export_results(store, tmp_path)}
    assert {"by_day", "by_group", "by_stress", "by_backtest_date"} <= tables


def test_the_command_prints_scenarios_and_sections(tmp_path, capsys):
    BOOK.to_csv(tmp_path / "book.csv", index=False)
    PRICES.to_csv(tmp_path / "prices.csv")
    (PRICES.pct_change() @ VALUES).rename("pnl").to_csv(tmp_path / "pnl.csv")
    files = [tmp_path / "book.csv", "--prices", tmp_path / "prices.csv", "--pnl", tmp_path / "pnl.csv"]
    main(["var", *map(str, files), "--scenarios", "--worst-days", "2", "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert printed["scenario_date"][-1].startswith(str(PRICES.index[-1].date()))
    assert printed["backtest_days"] == 250
    assert printed["backtest_exceptions"] == printed["backtest_hypothetical_exceptions"]
    assert np.sum([each["stress_position_pnl"] for each in printed["positions"]], 0) == pytest.approx(
        printed["stress_pnl"]
    )


def test_a_file_that_changes_between_sections_stores_nothing(tmp_path, monkeypatch):
    (book := tmp_path / "book.csv").write_text("symbol,value\nA,1\n")

    def read_and_replace(file, read=reader.read_bytes):
        contents = read(file)
        book.write_text("symbol,value\nA,2\n")
        return contents

    PRICES.to_csv(tmp_path / "prices.csv")
    monkeypatch.setattr(reader, "read_bytes", read_and_replace)
    with pytest.raises(fc.InputError, match="changed while the job ran"):
        fc.value_at_risk(book, prices=tmp_path / "prices.csv", stress=True, store=tmp_path / "s")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"group_by": "region", "model": "gbm", "trials": 10**9}, "no column 'region'"),
        ({"scenarios": True, "model": "gbm", "trials": 10**8}, "trials"),
        ({"backtest": 100, "model": fc.GBM([0.2] * 4, 0.3)}, "estimated from prices"),
    ],
)
def test_bad_input_is_named_before_any_trial(given, message):
    with pytest.raises(fc.InputError, match=message):
        fc.value_at_risk(BOOK, prices=PRICES, **given)
