"""A book through the command, a job file, a store, a page, a sweep and a cluster."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fincompute as fc
from fincompute.book import batches
from fincompute.cli import main
from fincompute.fourier.pricing import time_values
from fincompute.jobs import load_job, run_job, sweep_of
from fincompute.market.synthetic import made_quotes
from tests.book.markets import CLOSE, FEW, HESTON, book_of, fit_of, made_fits
from tests.toy.watching import interrupt_after

BOOK = book_of(
    {"trade": "stock", "desk": "<b>Cash", "expiry": None, "quantity": 100},
    {"trade": "put", "desk": "Flow", "kind": "put", "strike": 95, "quantity": -200},
    {"trade": "index", "desk": "Flow", "symbol": "^SPX", "kind": "call", "strike": 5100},
    {"trade": "pair", "symbol": "AAA;^SPX", "product": "worst-of put", "strike": "90%", "quantity": 1e4},
    {"trade": "old", "desk": "Flow", "kind": "put", "strike": 95, "expiry": "2025-02-21"},
    {"trade": "early", "desk": "Flow", "kind": "put", "strike": 95, "trade date": "2025-03-04"},
    {"trade": "far", "desk": "Flow", "kind": "put", "strike": 95, "expiry": "2030-12-20"},
    {"trade": "unfitted", "desk": "Flow", "symbol": "BBB", "kind": "put", "strike": 95},
    {"trade": "odd", "desk": "Flow", "kind": "put", "strike": "high"},
).assign(multiplier=1)
STATUSES = ["ok"] * 4 + ["expired", "not_started", "extrapolated", "no_market", "unreadable"]
SETTINGS = {"correlation": 0.5, "by": ["desk"], "paths": 2**13}


@pytest.fixture(scope="module")
def result():
    return fc.value_book(BOOK, made_fits(), **SETTINGS)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("book")
    BOOK.to_csv(folder / "trades.csv", index=False)
    quotes = [made_quotes(HESTON, CLOSE), made_quotes(HESTON, CLOSE, 100.0, "AAA", tick=0.001)]
    fc.calibrate(pd.concat(quotes), ["surface", "heston"], store=folder / "fits.zarr")
    return folder


def test_a_trade_that_cannot_be_valued_leaves_the_rest_and_an_incomplete_total(result):
    assert result["status"].values.tolist() == STATUSES
    assert (result["total_status"], result["total_unvalued"]) == ("incomplete", 2)
    assert np.isnan(result["value"][-2:]).all() and not result["value"][4:6].any()
    alone = fc.value_book(BOOK[:4], made_fits(), **SETTINGS)
    xr.testing.assert_allclose(alone["shock_gain"], result["shock_gain"][:4])
    assert alone["total_status"] == "ok"


@pytest.mark.parametrize("name", ["value", "cash_delta", "vega", "theta", "vega_by_tenor", "shock_gain"])
def test_sums_by_trade_underlying_and_group_make_the_total(result, name):
    for prefix, dim in (("", "trade"), ("underlying_", "underlying"), ("group_", "group")):
        np.testing.assert_allclose(result[prefix + name].sum(dim), result[f"total_{name}"], atol=1e-8)
    np.testing.assert_allclose(result[f"group_{name}"].sel(group="desk=<b>Cash"), result[name][0])


def test_the_command_gives_the_same_and_keeps_a_store_a_page_and_exports(result, files, tmp_path, capsys):
    store = tmp_path / "book.zarr"
    options = ["--calibration", files / "fits.zarr", "--correlation", 0.5, "--by", "desk", "--paths", 2**13]
    with pytest.raises(SystemExit) as exit:
        main(list(map(str, ["book", files / "trades.csv", *options, "--store", store, "--json"])))
    printed = json.loads(capsys.readouterr().out)
    assert (exit.value.code, printed["total_value"]) == (3, pytest.approx(result["total_value"].item()))
    assert [trade["status"] for trade in printed["trades"]] == STATUSES
    xr.testing.assert_allclose(fc.open_results(store).drop_vars("reason"), result.drop_vars("reason"))

    page = fc.write_report(store, tmp_path / "book.html").read_text()
    assert "2 trades could not be valued" in page and "&lt;b&gt;Cash" in page and "image/svg" in page
    trades = pd.read_csv(*fc.export_results(store, tmp_path / "trades.csv"))
    np.testing.assert_allclose(trades["value"], result["value"])
    assert trades["desk"][1] == "Flow" and len(fc.export_results(store, tmp_path / "tables")) > 8
    assert (
        "Only some trades" in fc.write_report(result.isel(trade=[0, 1]), tmp_path / "some.html").read_text()
    )


def test_a_stopped_run_resumes_and_a_cluster_gives_the_same_bits(result, tmp_path, flow_session, monkeypatch):
    monkeypatch.setattr(batches, "SHORTEST_SECONDS", 1e-3)
    everything = []
    whole = fc.value_book(BOOK, made_fits(), progress=lambda *news: everything.append(news), **SETTINGS)
    with pytest.raises(KeyboardInterrupt):
        fc.value_book(BOOK, made_fits(), store=tmp_path / "s", progress=interrupt_after(2), **SETTINGS)
    seen = []
    settings = SETTINGS | {"store": tmp_path / "s", "progress": lambda *news: seen.append(news)}
    xr.testing.assert_equal(fc.value_book(BOOK, made_fits(), cluster=flow_session, **settings), whole)
    assert seen[-1][2] == everything[-1][2] - 2 > 0
    xr.testing.assert_allclose(whole, result)


def test_a_store_is_refused_once_its_fits_have_moved(tmp_path):
    fits = tmp_path / "fits.zarr"
    fc.calibrate(made_quotes(HESTON, CLOSE), "surface", store=fits)
    fc.value_book(BOOK[2:3], fits, store=tmp_path / "s")
    fc.calibrate(made_quotes(HESTON, CLOSE + pd.Timedelta(days=1), 5050), "surface", store=fits)
    with pytest.raises(fc.FincomputeError, match="job"):
        fc.value_book(BOOK[2:3], fits, store=tmp_path / "s")
    assert fc.value_book(BOOK[2:3], fits, time="2025-03-03")["underlying_spot"] == 5000


def test_an_older_fit_is_rolled_forward_and_called_stale():
    now, later = (fc.value_book(BOOK[1:2], fit_of("AAA"), time=time, **FEW) for time in (None, "2025-03-04"))
    assert (now["status"].item(), later["status"].item()) == ("ok", "stale_fit")
    a_day = fit_of("AAA").model.clock.at(1 / 365)
    assert later["value"] - now["value"] == pytest.approx(now["theta"] * a_day, rel=0.2)


def test_the_example_job_runs_and_can_be_swept():
    job = load_job(Path(__file__).parents[2] / "conf" / "book.toml").model_copy(update={"store": None})
    swept = run_job(sweep_of(job, {"correlation": [0.2, 0.8]}))
    assert (swept["total_status"] == "ok").all() and swept["total_value"][0] != swept["total_value"][1]


def test_dividends_and_correlations_may_be_files_and_correlations_come_from_prices(tmp_path):
    (tmp_path / "dividends.csv").write_text(
        "Ticker;Ex-Date;Amount\nAAA;15.09.2025;1,25\naaa;15.09.2025;0,25\nZZZ;15.09.2025;9\n"
    )
    given = ({"AAA": {"2025-09-15": 1.5}}, tmp_path / "dividends.csv", None)
    by_hand, from_file, without = (
        fc.value_book(BOOK[1:2], made_fits(), cash_dividends=each)["value"] for each in given
    )
    assert by_hand == from_file != without

    returns = np.random.default_rng(0).normal(0, 0.01, (300, 2)) @ [[1, 0.6], [0, 0.8]]
    prices = pd.DataFrame(
        np.exp(returns.cumsum(axis=0) - returns.sum(axis=0)) * [100, 5000], columns=["AAA", "^SPX"]
    )
    prices.index = pd.bdate_range(end="2025-03-03", periods=300)
    matrix = np.log(prices).diff()[-252:].corr()
    estimated = fc.value_book(BOOK[3:4], made_fits(), prices=prices, **FEW)
    assert estimated["value"] == pytest.approx(
        fc.value_book(BOOK[3:4], made_fits(), correlation=matrix, **FEW)["value"]
    )
    assert "correlations" in fc.value_book(BOOK[3:4], made_fits(), **FEW)["reason"].item()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by": "sector"}, "no column 'sector'.*'desk'"),
        ({"model": "bates"}, "only of 'heston', 'surface'"),
        ({"time": "2020-01-01"}, "no good fit .* up to 2020-01-01"),
        ({"tenors": ["1y", "1m"]}, "rising"),
        ({"spot_shocks": [-10]}, "spot_shocks"),
    ],
)
def test_a_bad_setting_is_explained(settings, message):
    with pytest.raises(fc.InputError, match=message):
        fc.value_book(BOOK, made_fits(), **settings)


def test_a_symbol_that_is_named_in_vain_is_reported():
    [repair] = fc.value_book(BOOK[:1], made_fits(), borrow={"AAB": 0.1}).attrs["repairs"]
    assert repair == "The setting borrow names 'AAB', on which the book has no trade"


def test_value_at_risk_reads_the_same_trades_and_gives_them_the_same_values():
    trades = BOOK[:4].replace({"^SPX": "SPXW", "AAA;^SPX": "AAA;SPXW"})
    book = fc.value_book(trades, made_fits(), correlation=0.5, **FEW)
    fits = [fit_of("AAA"), fit_of("SPXW")]
    risk = fc.value_at_risk(trades, fits=fits, correlation=0.5, trials=2**12)
    np.testing.assert_allclose(risk["value"], book["value"], rtol=0.03)


def test_an_expiry_that_a_model_cannot_price_fails_alone(monkeypatch):
    def only_long(model, options, *others):
        if options.tau.min() < 0.1:
            raise fc.AccuracyError("It cannot be priced")
        return time_values(model, options, *others)

    monkeypatch.setattr("fincompute.book.underlyings.time_values", only_long)
    book = book_of({}, {"expiry": "2025-04-04"}, kind="put", strike=95)
    both, alone = (fc.value_book(each, fit_of("AAA", "heston")) for each in (book, book[:1]))
    assert both["status"].values.tolist() == ["ok", "failed"] and both["total_vega"] == alone["total_vega"]


def test_several_books_say_which_are_incomplete(tmp_path):
    swept = fc.value_book({"whole": BOOK[:2], "lacking": BOOK[4:]}, made_fits())
    assert swept["total_status"].values.tolist() == ["ok", "incomplete"]
    assert "1 of 2 points: incomplete" in fc.write_report(swept, tmp_path / "page.html").read_text()


def test_a_price_gives_a_vol_or_a_spot_only_where_there_is_no_fit():
    put = {"kind": "put", "strike": 95, "symbol": "BBB", "rate": 0.05}
    stock = {"expiry": None, "price": 90}
    book = book_of(stock, stock | {"symbol": "BBB"}, put | {"price": 8}, put | {"price": 99})
    result = fc.value_book(book, made_fits())
    np.testing.assert_allclose(result["value"], [100, 90, 8, np.nan], rtol=1e-3)
    assert "no vol gives" in result["reason"].values[3]


def test_currencies_are_converted_or_refused():
    book = BOOK[1:3].assign(currency=["USD", "EUR"])
    with pytest.raises(fc.InputError, match="fx rate to base"):
        fc.value_book(book, made_fits())
    plain, converted = (
        fc.value_book(each, made_fits()) for each in (BOOK[1:3], book.assign(fx_rate_to_base=[1, 2]))
    )
    np.testing.assert_allclose(converted["value"], plain["value"] * [1, 2])
    np.testing.assert_allclose(converted["delta"], plain["delta"])
