import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import fincompute as fc
from fincompute.cli import main
from fincompute.jobs import load_job, run_job
from fincompute.jobs.calibration import CalibrationJob
from fincompute.jobs.var import VarJob
from fincompute.jobs.var_backtest import VarBacktestJob
from fincompute.market.synthetic import made_series
from tests.risk.cases import BOOK, BOOK_PRICES, heston_fit, made_prices

PRICES = made_prices(3, 4500).rename(columns={"S0000": "[red]A"})
VALUES = dict(zip(PRICES, [5e4, -2e4, 1e4], strict=True))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("book")
    PRICES.to_csv(folder / "prices.csv")
    pd.Series(VALUES, name="value").rename_axis("symbol").to_csv(folder / "book.csv")
    return {"portfolio": folder / "book.csv", "prices": folder / "prices.csv"}


def printed(capsys, *arguments):
    main([str(argument) for argument in arguments])
    return capsys.readouterr().out


def stopped_and_resumed(job):
    """The result, and how many batches the second run was left."""

    def stop(_message, done, _total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_job(job, progress=stop)
    totals = []
    return run_job(job, progress=lambda _message, _done, total: totals.append(total)), totals[0]


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "gbm", "horizon": [1, 5], "level": [0.99, 0.999], "trials": 9_000_000},
        {"horizon": [1, 2, 3], "trials": 50_000},
    ],
)
def test_a_stopped_run_resumes_to_the_answer_of_the_python_call(files, tmp_path, settings):
    result, left = stopped_and_resumed(VarJob(**files, **settings, store=tmp_path / "var.zarr"))
    assert left == 1
    xr.testing.assert_equal(result, fc.value_at_risk(VALUES, prices=PRICES, **settings))
    xr.testing.assert_equal(fc.open_results(tmp_path / "var.zarr"), result)


def test_a_stopped_backtest_resumes_to_the_answer_of_the_python_call(files, tmp_path):
    result, left = stopped_and_resumed(VarBacktestJob(**files, store=tmp_path / "backtest.zarr"))
    assert left == 1
    xr.testing.assert_equal(result, fc.backtest_var(VALUES, PRICES))
    xr.testing.assert_equal(fc.open_results(tmp_path / "backtest.zarr"), result)


def test_flows_give_the_same_answers(files, flow_session):
    for job in (VarJob(**files, model="t", trials=9_000_000), VarBacktestJob(**files)):
        xr.testing.assert_identical(flow_session.run(job), run_job(job))


def test_the_commands_print_json(files, capsys):
    inputs = [files["portfolio"], "--prices", files["prices"], "--json"]
    expected = fc.value_at_risk(VALUES, prices=PRICES, level=[0.95, 0.99])
    assert json.loads(printed(capsys, "var", *inputs))["var"] == float(expected["var"][1])
    several = json.loads(printed(capsys, "var", *inputs, "--level", 0.95, 0.99))
    assert several["positions"][1]["es_contribution"] == expected["es_contribution"][:, 1].values.tolist()
    backtest = json.loads(printed(capsys, "backtest", "var", *inputs))
    assert (backtest["days"], backtest["exceptions"]) == (4249, len(backtest["exception_dates"]))
    assert backtest["kupiec_p"] == fc.backtest_var(VALUES, PRICES)["kupiec_p"]


def test_the_commands_print_tables(files, capsys):
    inputs = [files["portfolio"], "--prices", files["prices"]]
    table = printed(capsys, "var", *inputs, "--horizon", 1, 10)
    assert "[red]A" in table
    assert f"{float(fc.value_at_risk(VALUES, prices=PRICES)['var']):,.0f}" in table
    assert "passes at 5%" in printed(capsys, "backtest", "var", *inputs)


def test_given_vols_and_correlations_need_no_prices(tmp_path, capsys):
    (tmp_path / "book.csv").write_text("symbol,value,vol\nA,100,0.2\nB,-50,0.3\n")
    (tmp_path / "matrix.csv").write_text(",B,C,A\nB,1,,\nC,0.1,1,\nA,0.4,0.2,1\n")
    expected = float(fc.value_at_risk([100, -50], fc.GBM([0.2, 0.3], 0.4))["var"])
    for correlation in (0.4, tmp_path / "matrix.csv"):
        output = printed(capsys, "var", tmp_path / "book.csv", "--correlation", correlation, "--json")
        assert json.loads(output)["var"] == expected
    with pytest.raises(SystemExit):
        printed(capsys, "var", tmp_path / "book.csv")
    assert "need prices, or a correlation" in capsys.readouterr().err


def test_python_takes_a_correlation_in_any_form(tmp_path):
    book = pd.DataFrame({"symbol": ["A", "B"], "value": [100, -50], "vol": [0.2, 0.3]})
    labelled = pd.DataFrame([[1, 0.1, 0.4], [0.1, 1, 0.2], [0.4, 0.2, 1]], list("BCA"), list("BCA"))
    labelled.to_csv(tmp_path / "matrix.csv")
    matrix = [[1, 0.4], [0.4, 1]]
    expected = fc.value_at_risk(book, fc.StudentT([0.2, 0.3], 0.4, dof=4), trials=1e3)
    for correlation in (0.4, matrix, np.array(matrix), labelled, str(tmp_path / "matrix.csv")):
        result = fc.value_at_risk(book, "t", dof=4, correlation=correlation, trials=1e3)
        xr.testing.assert_identical(result, expected)


def test_python_reads_dates_in_the_order_given(tmp_path):
    prices = PRICES[:400]
    prices = prices[prices.index.day <= 12]
    prices.to_csv(tmp_path / "prices.csv", date_format="%d/%m/%Y")
    with pytest.raises(fc.InputError, match="date_order"):
        fc.value_at_risk(VALUES, prices=tmp_path / "prices.csv")
    result = fc.value_at_risk(VALUES, prices=tmp_path / "prices.csv", date_order="dmy", trials=1000)
    xr.testing.assert_allclose(result, fc.value_at_risk(VALUES, prices=prices, trials=1000))


@pytest.mark.parametrize(
    "change",
    [
        {"portfolio": BOOK.assign(quantity=2 * BOOK["quantity"])},
        {"prices": BOOK_PRICES * 1.01},
        {"model": fc.GBM([0.2, 0.3, 0.4], 0.2)},
        {"fits": [heston_fit()._replace(model=fc.Heston(0.05, 1.5, 0.06, 0.6, -0.7))]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_store_notices_a_change_to_input_in_memory(tmp_path, change):
    def run(**changes):
        given = {"portfolio": BOOK, "model": fc.GBM([0.2, 0.3, 0.4], 0.1), "prices": BOOK_PRICES}
        return fc.value_at_risk(
            **given | {"fits": [heston_fit()]} | changes, trials=1000, store=tmp_path / "s"
        )

    first = run()
    xr.testing.assert_equal(run(), first)
    assert run(**change).attrs["job_key"] != first.attrs["job_key"]
    assert fc.open_results(tmp_path / "s", superseded=True)["history_superseded"].values.tolist() == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("kind", "settings"), [(VarJob, {"horizon": [2, 3, 4]}), (VarBacktestJob, {"horizon": 6, "model": "gbm"})]
)
def test_a_drawn_seed_is_recorded_and_outlives_a_stop(files, tmp_path, kind, settings):
    result, left = stopped_and_resumed(
        kind(**files, **settings, trials=1000, seed=None, store=tmp_path / "s")
    )
    assert left == 1
    xr.testing.assert_equal(
        result, run_job(kind(**files, **settings, trials=1000, seed=result.attrs["seed"]))
    )


def test_a_call_that_shows_progress_gives_the_same_answer():
    call = partial(fc.value_at_risk, [1, -2], fc.GBM([0.2, 0.3], 0.4), trials=5e6)
    totals = []
    xr.testing.assert_identical(call(progress=lambda _message, _done, total: totals.append(total)), call())
    assert totals == [2, 2, 2]


def test_options_take_the_newest_fit_in_a_store(tmp_path):
    made_series(3)[0].to_csv(tmp_path / "quotes.csv", index=False)
    store = tmp_path / "fits.zarr"
    run_job(CalibrationJob(paths=[tmp_path / "quotes.csv"], model=["bs"], store=store))
    fit = fc.fitted_model(fc.open_results(store, quotes=True))
    (tmp_path / "book.csv").write_text(
        f"symbol,kind,shares,strike,tau\n{fit.symbol},call,-1,{fit.spot},0.25\n"
    )
    result = fc.value_at_risk(tmp_path / "book.csv", calibration=store)
    expected = fc.value_at_risk(tmp_path / "book.csv", fc.GBM(fit.model.sigma), fits=[fit])
    np.testing.assert_allclose(
        [result["var"], result["value"][0]], [expected["var"], expected["value"][0]], 1e-5
    )


@pytest.mark.parametrize(
    ("kind", "settings", "device"),
    [
        (VarJob, {}, "cpu"),
        (VarJob, {"horizon": 60, "trials": 2**20}, "auto"),
        (VarJob, {"model": "gbm"}, "cpu"),
        (VarJob, {"model": "gbm", "trials": 2**24}, "auto"),
        (VarJob, {"model": "factor", "factors": 8, "trials": 2**24}, "cpu"),
        (VarJob, {"correlation": 0.3, "trials": 2**24}, "auto"),
        (VarBacktestJob, {}, "cpu"),
        (VarBacktestJob, {"model": "t", "horizon": 100}, "cpu"),
        (VarBacktestJob, {"model": "t", "trials": 2**17}, "auto"),
    ],
)
def test_auto_leaves_a_gpu_open_only_to_large_work(kind, settings, device):
    assert kind(generated={"stocks": 500, "days": 600}, **settings).settled_device == device


@pytest.mark.parametrize(
    ("name", "smaller"), [("var", {"trials": 2000}), ("var-backtest", {}), ("daily-risk", {"store": None})]
)
def test_the_job_files_run(name, smaller):
    result = run_job(load_job(Path(__file__).parents[2] / "conf" / f"{name}.toml", **smaller))
    assert (result["es"] > result["var"]).all()
    assert (result["var"] > 0).all()


def test_later_trades_and_prices_that_lag_a_fit_are_named():
    book = pd.DataFrame(
        {"symbol": list(VALUES), "value": 1e4, "trade date": ["1990-01-02"] * 2 + ["2099-01-02"]}
    )
    [repair] = fc.value_at_risk(book, prices=PRICES).attrs["repairs"]
    assert repair.endswith("are counted as held: 'S0002'")

    fit = fc.calibrate(made_series(1)[0], "bs")
    symbol, day = fit["symbol"].item(), pd.Timestamp(fit["time"].values.ravel()[0]).normalize()
    for lag, is_named in ((1, False), (2, True)):
        days = pd.bdate_range(end=day - pd.offsets.BDay(lag), periods=len(PRICES))
        prices = pd.DataFrame({symbol: 5000 * PRICES["S0001"].to_numpy() / PRICES["S0001"].iloc[-1]}, days)
        repairs = fc.value_at_risk({symbol: 1e4}, prices=prices, fits=[fc.fitted_model(fit)]).attrs["repairs"]
        assert any("is left out" in each for each in repairs) == is_named
