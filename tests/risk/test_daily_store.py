"""Tomorrow's run appends to today's store."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import fincompute as fc
from fincompute.jobs import run_job
from fincompute.jobs.var import VarJob
from fincompute.store import Reader, Writer
from tests.risk.cases import made_prices

PRICES = made_prices(3, 400).set_axis(list("ABC"), axis=1)
BOOK = {"A": 100.0, "B": -40.0}


@pytest.fixture
def store(tmp_path):
    return tmp_path / "var.zarr"


def run(day, store=None, book=BOOK, prices=PRICES, **settings):
    return fc.value_at_risk(book, prices=prices[: day + 1], store=store, **settings)


def own(result):
    return result.drop_dims("day", errors="ignore")


def test_each_day_appends_whatever_its_book_and_settings(store):
    days = {390: {}, 391: {"book": {"C": 5.0, "A": 1.0, "B": 2.0}}, 392: {"level": [0.95, 0.99]}}
    alone = [run(day, **settings) for day, settings in days.items()]
    last = [run(day, store, **settings) for day, settings in days.items()][-1]
    xr.testing.assert_identical(fc.open_results(store), last)
    xr.testing.assert_equal(xr.open_zarr(store), alone[-1])
    assert list(last["day"].values) == list(PRICES.index[390:393])
    expected = [[np.nan, alone[0]["var"]], [np.nan, alone[1]["var"]], alone[2]["var"]]
    np.testing.assert_equal(last["history_var"].values, np.array(expected, float))
    for day, result in zip(days, alone, strict=True):
        xr.testing.assert_equal(own(fc.open_results(store, time=PRICES.index[day].date())), result)
    assert fc.open_results(store, time=slice(PRICES.index[391], None)).sizes["day"] == 2
    with pytest.raises(fc.InputError, match="no run at that time"):
        fc.open_results(store, time="1999")


def test_a_rerun_stores_nothing_and_a_correction_takes_the_days_place(store, caplog):
    run(390, store)
    wrong = run(391, store, prices=PRICES.assign(A=PRICES["A"].mask(PRICES.index == PRICES.index[391], 90)))
    fixed = run(391, store)
    assert "replaces that of 2001-07-03" in caplog.text
    committed = (store / "zarr.json").read_bytes()
    xr.testing.assert_identical(run(391, store), fixed)
    assert (store / "zarr.json").read_bytes() == committed
    assert fixed["history_var"][-1] == fixed["var"] == run(391)["var"] != wrong["var"]
    every = fc.open_results(store, superseded=True)
    assert every["history_superseded"].values.tolist() == [False, True, False]
    assert every["history_var"][1] == wrong["var"]


def test_a_missed_day_is_filled_in_and_leaves_the_newest_on_top(store, caplog):
    caplog.set_level(logging.WARNING)
    for day in (390, 392):
        newest = run(day, store)
    assert fc.value_at_risk(BOOK, prices=PRICES, date=PRICES.index[391], store=store).sizes["day"] == 2
    assert fc.open_results(store).sizes["day"] == 3
    assert fc.open_results(store)["var"] == xr.open_zarr(store)["var"] == newest["var"]
    assert not caplog.text


def test_a_stopped_run_hides_no_day_and_lends_its_trials_to_no_other(store):
    def stop(_message, done, _total):
        if done == 2:
            raise KeyboardInterrupt

    settings = {"horizon": [2, 3, 4], "trials": 1000}
    first = run(390, store, **settings)
    with pytest.raises(KeyboardInterrupt):
        run_job(VarJob(portfolio=BOOK, prices=PRICES[:392], store=store, **settings), progress=stop)
    xr.testing.assert_identical(fc.open_results(store), first)
    xr.testing.assert_equal(own(run(392, store, **settings)), run(392, **settings))


def test_a_kill_between_the_roots_two_commits_loses_nothing(store):
    result = run(390, store)
    with Writer(store, "var") as writer:
        writer.commit({}, forget=[""])
    xr.testing.assert_identical(fc.open_results(store), result)
    run(390, store)
    xr.testing.assert_equal(xr.open_zarr(store), result)


def test_a_backup_follows_the_store_and_no_other(store, tmp_path):
    for day, book, level in ((390, BOOK, 0.99), (391, {"C": 1.0}, [0.99])):
        result = run(day, store, book, level=level)
        fc.backup_store(store, tmp_path / "backup")
        fc.verify_store(tmp_path / "backup")
        xr.testing.assert_identical(fc.open_results(tmp_path / "backup"), result)
        xr.testing.assert_equal(xr.open_zarr(tmp_path / "backup"), own(result))
    run(390, tmp_path / "other")
    with pytest.raises(fc.InputError, match="no earlier backup"):
        fc.backup_store(tmp_path / "other", tmp_path / "backup")


@pytest.mark.parametrize("release", [1, 2])
def test_a_released_store_keeps_its_result_and_takes_more_days(tmp_path, release):
    shutil.unpack_archive(Path(__file__).parents[1] / f"store/released/format-{release}.zip", tmp_path)
    store = tmp_path / "var.zarr"
    old = fc.open_results(store)
    prices = PRICES.set_axis(PRICES.index + np.timedelta64(7 * 2000, "D"))
    assert run(390, store, prices=prices).sizes["day"] == 2
    kept = fc.open_results(store, time=old.attrs["date"])
    assert kept.equals(old) and kept.attrs["job_settings"] == old.attrs["job_settings"]
    assert fc.verify_store(store).has_checksums
    assert Reader(store).attrs["fincompute_version"] == fc.__version__
